//! The debug endpoint serves traces and dumps, and refuses the rest.
#![cfg(not(loom))]

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use gmpscope_rt::Runtime;
use gmpscope_rt::debug::{self, Endpoint};

fn ask(endpoint: &Endpoint, request: &str) -> String {
    let mut client = TcpStream::connect(endpoint.local_addr()).unwrap();
    client.write_all(request.as_bytes()).unwrap();
    let mut answer = Vec::new();
    client.read_to_end(&mut answer).unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

fn get(endpoint: &Endpoint, target: &str) -> String {
    ask(endpoint, &format!("GET {target} HTTP/1.1\r\nHost: localhost:6060\r\n\r\n"))
}

#[test]
fn it_answers_while_the_only_thread_is_stuck() {
    async fn stuck(started: mpsc::Sender<()>, released: mpsc::Receiver<()>) {
        started.send(()).unwrap();
        released.recv().unwrap_err();
    }
    let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
    let endpoint = debug::serve(&runtime, "127.0.0.1:0").unwrap();
    let ((started, start), (_release, released)) = (mpsc::channel(), mpsc::channel());
    runtime.go(stuck(started, released));
    start.recv().unwrap();

    let dump = get(&endpoint, "/debug/pprof/goroutine?debug=2");
    assert!(dump.contains("\r\n\r\ngoroutine ") && dump.contains("::stuck"), "{dump}");
    let trace = get(&endpoint, "/debug/pprof/trace?seconds=0.05");
    assert!(trace.contains("\r\n\r\ngo 1.23 trace\0\0\0") && trace.contains("::stuck"));
}

#[test]
fn wrong_requests_are_told_why() {
    let runtime = Runtime::new().unwrap();
    let endpoint = debug::serve(&runtime, "127.0.0.1:0").unwrap();
    for (target, status) in [
        ("/debug/pprof/", "200"),
        ("/debug/pprof/heap", "404"),
        ("/debug/pprof/goroutine", "400"),
        ("/debug/pprof/trace?seconds=NaN", "400"),
        ("/debug/pprof/trace?seconds=1e300", "400"),
    ] {
        assert_eq!(&get(&endpoint, target)[9..12], status, "{target}");
    }
    for (request, status) in [
        ("\0\0\r\n\r\n", "400"),
        ("POST /debug/pprof/ HTTP/1.1\r\n\r\n", "405"),
        ("GET /debug/pprof/ HTTP/1.1\r\nHost: rebound.example\r\n\r\n", "403"),
        ("GET /debug/pprof/ HTTP/1.1\r\nHost: [::1]:6060\r\n\r\n", "200"),
    ] {
        assert_eq!(&ask(&endpoint, request)[9..12], status, "{request:?}");
    }
}

#[test]
fn only_loopback_is_bound() {
    let refused = debug::serve(&Runtime::new().unwrap(), "0.0.0.0:0").err().unwrap();
    assert_eq!(refused.kind(), ErrorKind::InvalidInput);
}
