//! The commands that read dumps, as a script sees them: exit codes, folders and JSON.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const HEALTHY: &str = "goroutine 1 [select (no cases)]:\nmain.main()\n\tmain.go:9 +0x1\n";
const LEAKED: &str = "\ngoroutine 7 [chan send (leaked)]:\nmain.fetch.func1()\n\tmain.go:32 +0x1\n\
                      created by main.fetch in goroutine 5\n\tmain.go:31 +0x1\n";

fn folder_of(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// The exit code, and standard output followed by standard error.
fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gmpscope"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn json(folder: &Path, arguments: &str) -> Value {
    let (_, text) = run(folder, &format!("{arguments} --json"));
    serde_json::from_str(text.lines().next().unwrap()).unwrap()
}

#[test]
fn the_gate_fails_on_leaks_and_on_damage() {
    let leaking = format!("{HEALTHY}{LEAKED}");
    let cut = &leaking[..HEALTHY.len() + 50];
    let folder =
        folder_of(&[("healthy", HEALTHY), ("leaking", &leaking), ("cut", cut), ("prose", "Hello")]);
    for (arguments, code) in [
        ("leaks leaking", 0),
        ("leaks healthy --fail-on suspect", 0),
        ("leaks leaking --fail-on likely", 1),
        ("leaks leaking --fail-on likely --ignore main.fetch", 0),
        ("leaks cut --fail-on proven", 1),
        ("leaks healthy --fail-on proven --match nothing", 1),
        ("leaks healthy --fail-on healthy", 2),
        ("leaks healthy --from 1s", 2),
        ("leaks prose", 2),
    ] {
        assert_eq!(run(folder.path(), arguments).0, code, "{arguments}");
    }
    assert!(
        run(folder.path(), "leaks prose")
            .1
            .contains("expected an execution trace, a goroutine dump")
    );
}

#[test]
fn a_folder_adds_its_processes_up_and_an_empty_file_casts_doubt() {
    let leaking = format!("{HEALTHY}{LEAKED}");
    let folder = folder_of(&[("web1", &leaking), ("web2", &leaking), ("notes", "Taken at noon")]);
    let view = json(folder.path(), "leaks .");
    let group = &view["groups"][0];
    assert_eq!([&group["count"], &group["processes"]], [2, 2]);
    assert_eq!([&group["blocked_at"], &group["created_at"]], ["main.go:32", "main.go:31"]);
    assert!(view["conclusive"] == true && view["damage"].is_null());

    fs::write(folder.path().join("web3"), "").unwrap();
    let view = json(folder.path(), "leaks .");
    assert!(view["conclusive"] == false && view["damage"]["reason"].to_string().contains("web3"));
}

#[test]
fn other_commands_read_dumps() {
    let folder = folder_of(&[("dump", &format!("{HEALTHY}{LEAKED}")), ("before", HEALTHY)]);
    let row = &json(folder.path(), "goroutines dump --each")["goroutines"][1];
    assert!(
        row["id"] == 7 && row["end_state"] == "waiting" && row.get("runs") == Some(&Value::Null)
    );
    let folded = |kind| run(folder.path(), &format!("flame dump --format folded --kind {kind}")).1;
    assert_eq!(folded("leaks"), "[proven];[go in main.fetch];main.fetch.func1;[chan send] 1\n");
    assert!(folded("wall").contains("main.main;[select (no cases)] 1\n"));
    assert!(folded("cpu").contains("no CPU samples"));
}
