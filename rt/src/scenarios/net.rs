//! An echo server and its clients, on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use super::{compute, micros, scramble};
use crate::go;
use crate::net::{TcpListener, TcpStream};
use crate::time::sleep;

const CLIENTS: u64 = 16;

pub(super) async fn main() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let server = go(accept_connections(listener));
    let clients: Vec<_> = (0..CLIENTS).map(|client| go(send_requests(client, address))).collect();
    for client in clients {
        client.await.expect("the client ends")?;
    }
    server.await.expect("the server ends")
}

async fn accept_connections(listener: TcpListener) -> io::Result<()> {
    let mut connections = Vec::new();
    for _ in 0..CLIENTS {
        connections.push(go(echo(listener.accept().await?.0)));
    }
    for connection in connections {
        connection.await.expect("the connection ends")?;
    }
    Ok(())
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 256];
    while let count @ 1.. = stream.read(&mut buffer).await? {
        compute(micros(50));
        stream.write_all(&buffer[..count]).await?;
    }
    Ok(())
}

async fn send_requests(client: u64, server: SocketAddr) -> io::Result<()> {
    let stream = TcpStream::connect(server).await?;
    for request in 0..100 {
        let message = scramble(client << 16 | request);
        let mut reply = [0; 8];
        stream.write_all(&message.to_le_bytes()).await?;
        stream.read_exact(&mut reply).await?;
        assert_eq!(u64::from_le_bytes(reply), message);
        sleep(micros(message % 8_000)).await;
    }
    Ok(())
}
