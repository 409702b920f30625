//! The server behind `open`: one file, for one origin, once.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use gmpscope::perfetto::{Server, Ui};

fn get(port: u16, path: &str, origin: Option<&str>) -> String {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    let origin = origin.map(|origin| format!("Origin: {origin}\r\n")).unwrap_or_default();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{origin}Connection: close\r\n\r\n")
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn only_the_ui_gets_the_file_and_then_the_server_ends() {
    let ui = "https://Perfetto.example:443/v2/".parse().unwrap();
    let server = Server::bind(ui, 0, "my trace?").unwrap();
    let (port, link) = (server.port(), server.link());
    let path = link
        .strip_prefix(&format!("https://perfetto.example/v2/#!/?url=http://127.0.0.1:{port}"))
        .unwrap();
    assert!(path.ends_with("/my_trace_.pftrace"), "{link}");
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"the export").unwrap();
    let serving = std::thread::spawn(move || server.serve(&mut file));

    for origin in [None, Some("https://other.example"), Some("http://perfetto.example")] {
        let reply = get(port, path, origin);
        assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("Access-Control"), "{reply}");
    }
    let origin = Some("https://perfetto.example");
    assert!(get(port, "/my_trace_.pftrace", origin).starts_with("HTTP/1.1 404"));
    let reply = get(port, path, origin);
    assert!(reply.contains("Access-Control-Allow-Origin: https://perfetto.example\r\n"), "{reply}");
    assert!(reply.ends_with("\r\n\r\nthe export"), "{reply}");
    serving.join().unwrap().unwrap();
}

#[test]
fn a_ui_is_a_web_address() {
    for wrong in ["perfetto.example", "file:///ui/index.html", "javascript:alert(1)", ""] {
        assert!(wrong.parse::<Ui>().is_err(), "{wrong}");
    }
}
