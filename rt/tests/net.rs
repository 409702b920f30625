//! Sockets on loopback: bytes arrive whole, waits end when they should, and errors are errors.
#![cfg(not(loom))]

use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice, IoSliceMut};
use std::net::Shutdown;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_io::{AsyncRead, AsyncWrite};
use gmpscope_rt::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};
use gmpscope_rt::time::{sleep, timeout};
use gmpscope_rt::{Runtime, block_on, fs, go};

const MOMENT: Duration = Duration::from_millis(10);

async fn connected() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (client, listener.accept().await.unwrap().0)
}

fn scratch(name: &str) -> std::path::PathBuf {
    std::env::temp_dir().join(format!("gmpscope-{}-{name}", std::process::id()))
}

#[test]
fn more_than_the_buffers_hold_is_echoed_on_many_connections_at_once() {
    for procs in [1, 4] {
        Runtime::builder().procs(procs).build().unwrap().block_on(async {
            let clients: Vec<_> = (0..8).map(|seed| go(echo_in_bulk(seed))).collect();
            for client in clients {
                client.await.unwrap();
            }
        });
    }
}

async fn echo_in_bulk(seed: usize) {
    let (client, server) = connected().await;
    go(async move {
        let mut buffer = vec![0; 10_000];
        while let count @ 1.. = server.read(&mut buffer).await.unwrap() {
            server.write_all(&buffer[..count]).await.unwrap();
        }
    });
    let pattern: Vec<u8> = (0..251).map(|i| (i + seed) as u8).collect();
    let sent = pattern.repeat(40_000);
    let client = Arc::new(client);
    let (writer, bytes) = (Arc::clone(&client), sent.clone());
    go(async move {
        writer.write_all(&bytes).await.unwrap();
        writer.shut_down(Shutdown::Write).unwrap();
    });
    let mut received = vec![0; sent.len()];
    client.read_exact(&mut received).await.unwrap();
    assert!(received == sent);
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
}

#[test]
fn sockets_are_served_although_the_only_proc_never_runs_out_of_work() {
    let runtime = gmpscope_rt::Runtime::builder().procs(1).build().unwrap();
    runtime.block_on(async {
        go(async {
            loop {
                gmpscope_rt::yield_now().await;
            }
        });
        let (client, server) = connected().await;
        let reader = go(async move { server.read(&mut [0; 8]).await.unwrap() });
        gmpscope_rt::time::sleep(Duration::from_millis(5)).await;
        client.write_all(b"hello").await.unwrap();
        assert_eq!(timeout(Duration::from_secs(60), reader).await.unwrap().unwrap(), 5);
    });
}

#[test]
fn a_hang_up_that_comes_with_the_last_bytes_is_seen() {
    block_on(async {
        for _ in 0..200 {
            let (client, server) = connected().await;
            go(async move { client.write_all(b"bye").await });
            let mut buffer = [0; 16];
            assert_eq!(server.read(&mut buffer).await.unwrap(), 3);
            assert_eq!(server.read(&mut buffer).await.unwrap(), 0);
        }
    });
}

#[test]
fn vectored_calls_gather_and_scatter() {
    block_on(async {
        let (client, server) = UnixStream::pair().unwrap();
        let parts = [IoSlice::new(b"ab"), IoSlice::new(b"cde")];
        assert_eq!(client.write_vectored(&parts).await.unwrap(), 5);
        let (mut head, mut tail) = ([0; 4], [0; 1]);
        let mut buffers = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)];
        assert_eq!(server.read_vectored(&mut buffers).await.unwrap(), 5);
        assert_eq!((&head, &tail), (b"abcd", b"e"));

        let long = [IoSlice::new(&[1; 1000]), IoSlice::new(&[2; 1000])];
        assert_eq!(client.write_vectored(&long).await.unwrap(), 2000);
        let mut received = [0; 2000];
        server.read_exact(&mut received).await.unwrap();
        assert_eq!(received[..], [[1; 1000], [2; 1000]].concat());
    });
}

#[test]
fn a_deadline_ends_a_waiting_read_and_can_be_lifted() {
    block_on(async {
        let (client, server) = connected().await;
        let server = Arc::new(server);
        let reader = Arc::clone(&server);
        let reading = go(async move { reader.read(&mut [0]).await });
        sleep(MOMENT).await;
        let deadline = Instant::now() + MOMENT;
        server.set_read_deadline(Some(deadline));
        assert_eq!(reading.await.unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(Instant::now() >= deadline);

        client.write_all(b"x").await.unwrap();
        assert_eq!(server.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::TimedOut);
        server.set_read_deadline(None);
        assert_eq!(server.read(&mut [0]).await.unwrap(), 1);
    });
}

#[test]
fn a_deadline_ends_a_write_that_nobody_reads() {
    block_on(async {
        let (client, _server) = UnixStream::pair().unwrap();
        client.set_write_deadline(Some(Instant::now() + MOMENT));
        let error = client.write_all(&vec![0; 16 << 20]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_cancelled_read_loses_nothing() {
    block_on(async {
        let (client, server) = connected().await;
        let mut byte = [0];
        for _ in 0..3 {
            assert!(timeout(MOMENT, server.read(&mut byte)).await.is_err());
        }
        client.write_all(b"x").await.unwrap();
        server.read_exact(&mut byte).await.unwrap();
        assert_eq!(&byte, b"x");
    });
}

#[test]
fn goroutines_can_share_a_listener() {
    block_on(async {
        let listener = Arc::new(TcpListener::bind("localhost:0").await.unwrap());
        let accept = |listener: Arc<TcpListener>| go(async move { listener.accept().await });
        let acceptors: Vec<_> = (0..10).map(|_| accept(Arc::clone(&listener))).collect();
        let (port, mut clients) = (listener.local_addr().unwrap().port(), Vec::new());
        for _ in &acceptors {
            clients.push(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap());
        }
        for acceptor in acceptors {
            let (stream, peer) = acceptor.await.unwrap().unwrap();
            assert_eq!(stream.local_addr().unwrap().port(), port);
            clients.retain(|client| client.local_addr().unwrap() != peer);
        }
        assert!(clients.is_empty());
    });
}

#[test]
fn a_refused_connection_is_an_error() {
    block_on(async {
        // A client's own port is taken, and nobody listens on it.
        let (client, _server) = connected().await;
        let refused = TcpStream::connect(client.local_addr().unwrap()).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
        assert_eq!(
            TcpStream::connect("no port").await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    });
}

#[test]
fn udp_datagrams_keep_their_bounds_and_sender() {
    block_on(async {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let client = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        client.connect(server.local_addr().unwrap()).await.unwrap();
        go(async move {
            for _ in 0..2 {
                let (length, peer) = server.recv_from(&mut [0; 64]).await.unwrap();
                server.send_to(&[length as u8], peer).await.unwrap();
            }
        });
        client.send(b"one").await.unwrap();
        client.send(b"three").await.unwrap();
        for expected in [3, 5] {
            let mut length = [0; 8];
            assert_eq!((client.recv(&mut length).await.unwrap(), length[0]), (1, expected));
        }
    });
}

#[test]
fn unix_sockets_meet_at_a_path() {
    block_on(async {
        let (stream_path, datagram_path) = (scratch("stream"), scratch("datagram"));
        let listener = UnixListener::bind(&stream_path).unwrap();
        let client = UnixStream::connect(&stream_path).await.unwrap();
        client.write_all(b"hi").await.unwrap();
        assert_eq!(listener.accept().await.unwrap().0.read(&mut [0; 8]).await.unwrap(), 2);

        let receiver = UnixDatagram::bind(&datagram_path).unwrap();
        let sender = UnixDatagram::unbound().unwrap();
        sender.connect(&datagram_path).unwrap();
        sender.send(b"hello").await.unwrap();
        assert_eq!(receiver.recv_from(&mut [0; 8]).await.unwrap().0, 5);
        fs::remove_file(stream_path).await.unwrap();
        fs::remove_file(datagram_path).await.unwrap();
    });
}

#[test]
fn the_futures_io_traits_read_write_and_close() {
    block_on(async {
        let (mut client, mut server) = connected().await;
        let closer = go(async move {
            sleep(MOMENT).await;
            poll_fn(|cx| Pin::new(&mut client).poll_write(cx, b"abc")).await.unwrap();
            poll_fn(|cx| Pin::new(&mut client).poll_close(cx)).await.unwrap();
            client
        });
        for expected in [3, 0] {
            let read = poll_fn(|cx| Pin::new(&mut server).poll_read(cx, &mut [0; 8]));
            assert_eq!(read.await.unwrap(), expected);
        }
        closer.await.unwrap();
    });
}

#[test]
fn another_runtime_can_wait_on_a_socket_while_its_own_is_idle() {
    let owner = Runtime::builder().build().unwrap();
    let (client, server) = owner.block_on(connected());
    std::thread::sleep(5 * MOMENT);
    block_on(async move {
        go(async move {
            sleep(MOMENT).await;
            client.write_all(b"x").await
        });
        assert_eq!(server.read(&mut [0]).await.unwrap(), 1);
    });
}

#[test]
fn a_socket_without_a_runtime_fails_and_does_not_hang() {
    assert!(UnixStream::pair().unwrap_err().to_string().contains("inside a gmpscope runtime"));
    let (_client, server) = block_on(connected());
    let read = pin!(server.read(&mut [0])).poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(read, Poll::Ready(Err(error)) if error.to_string().contains("shut down")));
}

#[test]
fn files_are_written_and_read_back() {
    block_on(async {
        let path = scratch("file");
        fs::write(&path, "one ").await.unwrap();
        let file = fs::File::open_with(&path, std::fs::File::options().append(true)).await.unwrap();
        file.write_all(b"two").await.unwrap();
        assert_eq!(fs::read_to_string(&path).await.unwrap(), "one two");
        fs::remove_file(&path).await.unwrap();
        assert_eq!(fs::read(&path).await.unwrap_err().kind(), ErrorKind::NotFound);
    });
}
