//! A small HTTP/1.1 server on the bare sockets, with a goroutine for each connection.
//!
//! ```text
//! GMPSCOPE_TRACE=http.trace cargo run --release --example http -- 127.0.0.1:8080
//! wrk -c 10000 -d 10s http://127.0.0.1:8080/
//! ```

use std::io;
use std::time::{Duration, Instant};

use gmpscope_rt::net::{TcpListener, TcpStream};
use gmpscope_rt::{go, select, signal, time};

const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n";
const IDLE_LIMIT: Duration = Duration::from_secs(60);

#[gmpscope_rt::main]
async fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    let listener = TcpListener::bind(address).await?;
    let shutdown = signal::shutdown()?;
    println!("listening on http://{}", listener.local_addr()?);
    select! {
        () = shutdown => {}
        () = accept(&listener) => {}
    }
    Ok(())
}

async fn accept(listener: &TcpListener) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(go(converse(client))),
            Err(error) => {
                eprintln!("cannot accept: {error}");
                time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Answers requests without a body until the client leaves, stalls or sends something else.
async fn converse(client: TcpStream) -> io::Result<()> {
    let (mut buffer, mut length) = (vec![0; 4096], 0);
    client.set_deadline(Some(Instant::now() + IDLE_LIMIT));
    loop {
        if let Some(head) = head_length(&buffer[..length])? {
            buffer.copy_within(head..length, 0);
            length -= head;
            client.write_all(RESPONSE).await?;
            client.set_deadline(Some(Instant::now() + IDLE_LIMIT));
            continue;
        }
        match client.read(&mut buffer[length..]).await? {
            0 => return Ok(()),
            count => length += count,
        }
    }
}

fn head_length(bytes: &[u8]) -> io::Result<Option<usize>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    match httparse::Request::new(&mut headers).parse(bytes).map_err(io::Error::other)? {
        httparse::Status::Complete(length) => Ok(Some(length)),
        httparse::Status::Partial => Ok(None),
    }
}
