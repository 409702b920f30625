//! The command on input as users bring it, and on output that cannot be written.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;

use gmpscope_fixtures::Schedule;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::Value;

fn gmpscope(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gmpscope"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn piped(args: &[&str], input: &[u8]) -> Output {
    let mut child = gmpscope(args).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// `--match` takes a pass of its own, so the input is read twice.
fn goroutines(input: &str, stdin: &[u8]) -> Value {
    let output = piped(&["goroutines", input, "--each", "--match", "work", "--json"], stdin);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn refusal(output: Output) -> String {
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn trace() -> Vec<u8> {
    Schedule::generate(1, 300).trace
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// A server on loopback that gives every request the same answer, and reports what was asked.
fn serve(answer: Vec<u8>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (asked, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            _ = asked
                .send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
            _ = stream.write_all(&answer);
        }
    });
    (address.to_string(), requests)
}

fn answer(status: &str, declared: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nContent-Length: {declared}\r\n\r\n").as_bytes(), body].concat()
}

#[test]
fn every_packing_and_route_gives_the_plain_file_s_result() {
    let (trace, folder) = (trace(), tempfile::tempdir().unwrap());
    let (first, second) = trace.split_at(1_000);
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab";
    let through_terminal =
        trace.iter().flat_map(|&byte| (byte == b'\n').then_some(b'\r').into_iter().chain([byte]));
    let variants = [
        trace.clone(),
        gzip(&trace),
        zstd(&trace),
        gzip(&zstd(&trace)),
        [gzip(first), gzip(second)].concat(),
        [skippable.into(), zstd(first), zstd(second)].concat(),
        through_terminal.collect(),
        [&trace[..], b"\n"].concat(),
        answer("200 OK", trace.len(), &trace),
    ];
    let expected = goroutines("-", &trace);
    assert!(expected["damage"].is_null() && expected["goroutines"].as_array().unwrap().len() > 10);
    for (index, variant) in variants.iter().enumerate() {
        let file = folder.path().join("any name");
        fs::write(&file, variant).unwrap();
        let url =
            format!("http://{}/saved/trace", serve(answer("200 OK", variant.len(), variant)).0);
        assert_eq!(goroutines("-", variant), expected, "variant {index} from a pipe");
        for input in [file.to_str().unwrap(), folder.path().to_str().unwrap(), &url] {
            assert_eq!(goroutines(input, b""), expected, "variant {index} from {input}");
        }
    }
}

#[test]
fn an_archive_or_a_download_that_breaks_off_is_damage_even_between_generations() {
    let Schedule { trace, generations, .. } = Schedule::generate(1, 300);
    let (kept, rest) = trace.split_at(generations[1].0);
    let expected = &goroutines("-", kept)["goroutines"];
    let url = format!("http://{}/trace.out", serve(answer("200 OK", trace.len(), kept)).0);
    let cases = [
        (
            goroutines("-", &[&gzip(kept), &gzip(rest)[..5]].concat()),
            "compressed file is cut short",
        ),
        (
            goroutines("-", &[&zstd(kept), &zstd(rest)[..20]].concat()),
            "compressed file is cut short",
        ),
        (goroutines(&url, b""), "the connection broke"),
    ];
    for (found, cause) in cases {
        assert!(found["damage"]["reason"].as_str().unwrap().contains(cause), "{}", found["damage"]);
        assert_eq!(&found["goroutines"], expected);
    }
}

#[test]
fn what_is_not_a_trace_is_named() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "an empty file"),
        (b"go 1.26 tr", "cut short inside its header"),
        (b"go 1.7 trace\0\0\0\0", "from Go 1.7"),
        (&gzip(b"\x0a\x04\x08\x01\x10\x022\x002\x03cpu2\x0bnanoseconds"), "a CPU profile"),
        (b"goroutine 1 [running]:\nmain.main()\n\t/main.go:1\n", "a goroutine dump"),
        (b"<html>Sign in \x1b[2J</html>", "a web page: \"<html>Sign in \\u{1b}[2J</html>\""),
        (b"\xff\xfeg\0o\0 \x001\0.\0", "PowerShell"),
    ];
    for (input, cause) in cases {
        let said = refusal(piped(&["check", "-"], input));
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_decompression_bomb_is_refused_by_name() {
    // A frame with a window of 128 KiB, then blocks that repeat one byte as often as that.
    let blocks = [0x02, 0x00, 0x10, b'x'].repeat(1 << 20);
    let bomb = [&zstd(&trace()), &b"\x28\xb5\x2f\xfd\x00\x38"[..], &blocks].concat();
    assert!(refusal(piped(&["check", "-"], &bomb)).contains("expansion by decompression"));
    let nested = (0..4).fold(trace(), |bytes, _| gzip(&bytes));
    assert!(refusal(piped(&["check", "-"], &nested)).contains("3 layers of compression"));
}

#[test]
fn credentials_reach_their_own_server_and_nothing_else() {
    let text = b"who is Bearer sesame, or hunter2?";
    let (other, asked_other) = serve(answer("403 Forbidden", text.len(), text));
    let (own, asked_own) =
        serve(answer(&format!("302 Found\r\nLocation: http://{other}/elsewhere"), 0, b""));
    let url = format!("http://ann:hunter2@{own}/debug/pprof?key=swordfish");
    let said =
        refusal(piped(&["check", &url, "--no-cpu", "--seconds", "2", "-H", "X-Key: sesame"], b""));
    let (own, other) = (asked_own.recv().unwrap(), asked_other.recv().unwrap());
    assert!(own.starts_with("GET /debug/pprof/trace?key=swordfish&seconds=2 "), "{own}");
    assert!(own.contains("x-key: sesame") && own.contains("authorization: Basic"), "{own}");
    assert!(said.contains("answered 403: \"who is Bearer ***, or ***?\""), "{said}");
    for secret in ["sesame", "hunter2", "swordfish", "Basic"] {
        assert!(!other.contains(secret) && !said.contains(secret), "{secret} in {other} or {said}");
    }
}

#[test]
fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/trace.out", silent.local_addr().unwrap());
    assert!(
        refusal(piped(&["check", &url, "--timeout", "100ms"], b""))
            .contains("did not answer in time")
    );
}

#[test]
fn an_output_never_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.out");
    fs::write(&file, trace()).unwrap();
    for input in [".", "trace.out"] {
        let cut = gmpscope(&["cut", input, "-o", "./trace.out"]).current_dir(&folder).output();
        assert!(refusal(cut.unwrap()).contains("is an input"));
    }
    assert_eq!(
        (names_in(folder.path()), fs::read(file).unwrap()),
        (vec!["trace.out".into()], trace())
    );
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    for args in [&["events", "-"][..], &["cut", "-", "-o", "-"], &["goroutines", "-", "--json"]] {
        let mut child = gmpscope(args).spawn().unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(&trace()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
}

/// A limit on file size fails a write just as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_output_and_nothing_else() {
    let (input, folder) = (tempfile::NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
    fs::write(&input, trace()).unwrap();
    fs::write(folder.path().join("out"), "old").unwrap();
    for (command, output) in
        [("cut", "out"), ("perfetto", "out"), ("flame", "out"), ("export", "new/tables")]
    {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            "ulimit -f 1 && exec \"$@\"",
            "-",
            env!("CARGO_BIN_EXE_gmpscope"),
            command,
        ]);
        let said = refusal(
            shell.arg(input.path()).args(["-o", output]).current_dir(&folder).output().unwrap(),
        );
        assert!(said.contains("cannot write"), "{command}: {said}");
        assert_eq!(names_in(folder.path()), ["out"], "{command}");
        assert_eq!(fs::read(folder.path().join("out")).unwrap(), b"old");
    }
}
