//! The cases on tokio. `go/main.go` says what each one does.
//!
//! Tokio has no unbuffered channel, so a capacity of one stands in. Nor has it a channel with many
//! receivers, so `pipeline` uses async-channel.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gmpscope_bench::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{sleep, timeout};
use tokio::{runtime, select, spawn};

static TOTAL: AtomicU64 = AtomicU64::new(0);

fn main() -> std::io::Result<()> {
    let Arguments { case, n, .. } = Arguments::parse();
    let runtime =
        runtime::Builder::new_multi_thread().worker_threads(procs()).enable_all().build()?;
    let start = Instant::now();
    // Spawned, since `block_on` would run it on a thread besides the workers.
    let extra = runtime.block_on(runtime.spawn(async move {
        match &*case {
            "spawn" => spawn_many(n).await,
            "pingpong" => pingpong(n).await,
            "yield" | "yield-local" => take_turns(n).await,
            "select" => select(n).await,
            "pipeline" => pipeline(n).await,
            "mutex" => mutex(n).await,
            "timers" => timers(n).await,
            "echo" => return echo(n).await,
            "parked" => return Ok(parked(n).await),
            _ => panic!("no case is named {case}"),
        }
        Ok(Extra::default())
    }))??;
    extra.report(start.elapsed());
    Ok(())
}

async fn join(tasks: impl Iterator<Item = JoinHandle<()>>) {
    for task in tasks.collect::<Vec<_>>() {
        task.await.unwrap();
    }
}

async fn spawn_many(n: u64) {
    join((0..n).map(|i| {
        spawn(async move {
            TOTAL.fetch_add(i, Relaxed);
        })
    }))
    .await;
    assert_eq!(TOTAL.load(Relaxed), sum_below(n));
}

async fn pingpong(n: u64) {
    let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel::<u64>(1), mpsc::channel(1));
    spawn(async move {
        while let Some(ball) = pinged.recv().await {
            pong.send(ball + 1).await.unwrap();
        }
    });
    let mut ball = 0;
    for _ in 0..n {
        ping.send(ball).await.unwrap();
        ball = ponged.recv().await.unwrap();
    }
    assert_eq!(ball, n);
}

async fn take_turns(n: u64) {
    join((0..CROWD).map(|_| {
        spawn(async move {
            let mut turns = 0;
            while turns < n / CROWD {
                yield_now().await;
                turns += 1;
            }
            TOTAL.fetch_add(turns, Relaxed);
        })
    }))
    .await;
    assert_eq!(TOTAL.load(Relaxed), n);
}

async fn select(n: u64) {
    // Kept open until the end, as Go's are.
    let mut channels: [_; SOURCES as usize] = std::array::from_fn(|_| mpsc::channel(1));
    for (sender, _) in &channels {
        let sender = sender.clone();
        spawn(async move {
            for i in 0..n / SOURCES {
                sender.send(i).await.unwrap();
            }
        });
    }
    let [(_, a), (_, b), (_, c), (_, d)] = &mut channels;
    let mut sum = 0;
    for _ in 0..n {
        let value = select! {
            value = a.recv() => value,
            value = b.recv() => value,
            value = c.recv() => value,
            value = d.recv() => value,
        };
        sum += value.unwrap();
    }
    assert_eq!(sum, SOURCES * sum_below(n / SOURCES));
}

async fn pipeline(n: u64) {
    let (jobs, queued) = async_channel::bounded(BUFFER);
    let (results, done) = async_channel::bounded(BUFFER);
    join((0..STAGE).map(move |_| {
        let (jobs, queued, results, done) =
            (jobs.clone(), queued.clone(), results.clone(), done.clone());
        spawn(async move {
            for i in 0..n / STAGE {
                jobs.send(i).await.unwrap();
            }
        });
        spawn(async move {
            while let Ok(job) = queued.recv().await {
                results.send(2 * job).await.unwrap();
            }
        });
        spawn(async move {
            let mut sum = 0;
            while let Ok(result) = done.recv().await {
                sum += result;
            }
            TOTAL.fetch_add(sum, Relaxed);
        })
    }))
    .await;
    assert_eq!(TOTAL.load(Relaxed), 2 * STAGE * sum_below(n / STAGE));
}

async fn mutex(n: u64) {
    let counter = Arc::new(Mutex::new(0));
    join((0..CROWD).map(|_| {
        let counter = Arc::clone(&counter);
        spawn(async move {
            for _ in 0..n / CROWD {
                *counter.lock().await += 1;
            }
        })
    }))
    .await;
    assert_eq!(*counter.lock().await, n);
}

async fn timers(n: u64) {
    join((0..n).map(|i| {
        spawn(async move {
            let (start, (_sender, silent)) = (Instant::now(), oneshot::channel::<()>());
            sleep(pause(i)).await;
            if timeout(pause(i), silent).await.is_err() && start.elapsed() >= 2 * pause(i) {
                TOTAL.fetch_add(1, Relaxed);
            }
        })
    }))
    .await;
    assert_eq!(TOTAL.load(Relaxed), n);
}

async fn echo(n: u64) -> std::io::Result<Extra> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = Vec::new();
    for _ in 0..CROWD {
        let client = TcpStream::connect(listener.local_addr()?).await?;
        let (mut server, _) = listener.accept().await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        spawn(async move {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = server.read(&mut buffer).await {
                server.write_all(&buffer[..count]).await.unwrap();
            }
        });
        clients.push(client);
    }
    let clients = clients.into_iter().map(|mut client| {
        spawn(async move {
            let (mut latencies, mut reply) = (Vec::new(), [0; MESSAGE]);
            for i in 0..n / CROWD {
                let (start, message) = (Instant::now(), [i as u8; MESSAGE]);
                client.write_all(&message).await.unwrap();
                client.read_exact(&mut reply).await.unwrap();
                latencies.push(start.elapsed());
                assert_eq!(reply, message);
            }
            latencies
        })
    });
    let mut latencies = Vec::new();
    for client in clients.collect::<Vec<_>>() {
        latencies.extend(client.await.unwrap());
    }
    assert_eq!(latencies.len() as u64, n);
    Ok(Extra::latencies(latencies))
}

async fn parked(n: u64) -> Extra {
    let (before, (release, released)) = (resident_bytes(), watch::channel(()));
    for _ in 0..n {
        let mut released = released.clone();
        spawn(async move {
            TOTAL.fetch_add(1, Relaxed);
            released.changed().await.unwrap();
            TOTAL.fetch_sub(1, Relaxed);
        });
    }
    while TOTAL.load(Relaxed) != n {
        sleep(Duration::from_millis(1)).await;
    }
    let extra = Extra::memory_since(before);
    release.send_replace(());
    while TOTAL.load(Relaxed) != 0 {
        sleep(Duration::from_millis(1)).await;
    }
    extra
}
