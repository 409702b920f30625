//! The gates of `summary` and `diff`, as a script sees them.

use std::process::Command;

use crate::program::{MS, Program, convoy, lock};

fn service(held: u64, rounds: u64) -> Vec<u8> {
    convoy(&lock("main.client"), held, rounds).bytes()
}

/// Runs a command on files with these contents, and gives its exit code and output.
fn run(command: &str, inputs: &[&[u8]], options: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Command::new(env!("CARGO_BIN_EXE_gmpscope"));
    process.arg(command).current_dir(&folder);
    for (index, input) in inputs.iter().enumerate() {
        std::fs::write(folder.path().join(index.to_string()), input).unwrap();
        process.arg(index.to_string());
    }
    let output = process.args(options).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_condition_fails_the_gate_only_if_it_holds() {
    let (faulty, healthy) = (service(30 * MS, 3), service(50, 3));
    for condition in
        ["warning", "lock_convoy", "region:lookup.p50>10ms", "region:lookup.p99.9 > 29 ms"]
    {
        assert_eq!(run("summary", &[&faulty], &["--fail-on", condition]).0, 1, "{condition}");
        assert_eq!(run("summary", &[&healthy], &["--fail-on", condition]).0, 0, "{condition}");
    }
    let limits = [
        ("critical", 0),
        ("goroutines>6", 0),
        ("goroutines>5", 1),
        ("sched.max>5us", 1),
        ("sched.p99>1ms", 0),
    ];
    for (condition, code) in limits {
        assert_eq!(run("summary", &[&faulty], &["--fail-on", condition]).0, code, "{condition}");
    }
    assert_eq!(run("summary", &[&faulty], &[]).0, 0);
}

#[test]
fn a_condition_that_cannot_be_read_is_wrong_usage() {
    for condition in ["bad", "sched.p99>5", "sched.p42>5ms", "heap.max>1ms", "goroutines>many"] {
        assert_eq!(
            run("summary", &[&service(50, 1)], &["--fail-on", condition]).0,
            2,
            "{condition}"
        );
    }
}

#[test]
fn no_gate_passes_on_what_it_could_not_see() {
    let healthy = service(50, 3);
    let (code, text) = run("summary", &[&healthy], &["--fail-on", "region:lokup.p99>1s"]);
    assert!(code == 1 && text.contains("no region named \"lokup\""), "{text}");
    for doubtful in [&healthy[..healthy.len() - 3], &Program::new(1).bytes()] {
        assert_eq!(run("summary", &[doubtful], &["--fail-on", "critical"]).0, 1);
        assert_eq!(run("diff", &[&healthy, doubtful], &["--max-regression", "1000%"]).0, 1);
    }
}

#[test]
fn diff_is_blind_to_length_and_fails_only_a_regression_past_its_limit() {
    let gate = |before: &[u8], after: &[u8], limit| {
        run("diff", &[before, after], &["--max-regression", limit])
    };
    let (slow, slower) = (service(20 * MS, 3), service(30 * MS, 3));
    let (code, text) = gate(&slow, &service(20 * MS, 30), "0%");
    assert!(code == 0 && text.contains("Nothing changed"), "{text}");
    let (code, text) = gate(&slow, &slower, "25%");
    assert!(
        code == 1 && text.contains("main.culprit holding others up went from 800 ms/s to 1.20 s/s"),
        "{text}"
    );
    assert_eq!(gate(&slow, &slower, "60%").0, 0);
    assert_eq!(gate(&slower, &slow, "0%").0, 0);
}

#[test]
fn diff_compares_dumps_by_their_counts() {
    let dump = |count| -> String {
        (1..=count)
            .map(|g| format!("goroutine {g} [chan send]:\nmain.fetch()\n\tmain.go:9 +0x1\n\n"))
            .collect()
    };
    let (few, many) = (dump(10), dump(100));
    let (code, text) = run(
        "diff",
        &[few.as_bytes(), many.as_bytes()],
        &["--max-regression", "50%", "--flame", "-"],
    );
    assert!(
        code == 1 && text.contains("main.fetch went from 10 to 100") && text.contains("<svg"),
        "{text}"
    );
    assert_eq!(run("diff", &[many.as_bytes(), few.as_bytes()], &["--max-regression", "50%"]).0, 0);
    assert_eq!(run("diff", &[few.as_bytes(), &service(50, 1)], &[]).0, 2);
}
