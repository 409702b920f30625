//! The cases on gmpscope's runtime. `go/main.go` says what each one does.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gmpscope_bench::*;
use gmpscope_rt::net::{TcpListener, TcpStream};
use gmpscope_rt::sync::WaitGroup;
use gmpscope_rt::time::{sleep, timeout};
use gmpscope_rt::{Runtime, chan, go, gosched, scenarios, yield_now};

static TOTAL: AtomicU64 = AtomicU64::new(0);

fn main() -> std::io::Result<()> {
    let Arguments { case, n, trace } = Arguments::parse();
    let runtime = Runtime::builder().build()?;
    let recording = trace.map(|path| runtime.trace_to_file(path)).transpose()?;
    let start = Instant::now();
    let mut extra = Extra::default();
    match &*case {
        "spawn" => runtime.block_on(spawn(n)),
        "pingpong" => runtime.block_on(scenarios::pingpong::rally(n)),
        "yield" => runtime.block_on(take_turns(n, gosched)),
        "yield-local" => runtime.block_on(take_turns(n, yield_now)),
        "select" => runtime.block_on(scenarios::select::fan_in(n / SOURCES)),
        "pipeline" => runtime.block_on(pipeline(n)),
        "mutex" => runtime.block_on(scenarios::mutex::contend(n / CROWD)),
        "timers" => runtime.block_on(timers(n)),
        "echo" => extra = runtime.block_on(echo(n))?,
        "parked" => extra = runtime.block_on(parked(n)),
        _ => panic!("no case is named {case}"),
    }
    if let Some(recording) = recording {
        recording.stop()?;
    }
    extra.report(start.elapsed());
    Ok(())
}

async fn spawn(n: u64) {
    let group = WaitGroup::new();
    for i in 0..n {
        group.go(async move {
            TOTAL.fetch_add(i, Relaxed);
        });
    }
    group.wait().await;
    assert_eq!(TOTAL.load(Relaxed), sum_below(n));
}

async fn take_turns<F: Future + Send>(n: u64, give_way: impl Fn() -> F + Copy + Send + 'static) {
    let group = WaitGroup::new();
    for _ in 0..CROWD {
        group.go(async move {
            let mut turns = 0;
            while turns < n / CROWD {
                give_way().await;
                turns += 1;
            }
            TOTAL.fetch_add(turns, Relaxed);
        });
    }
    group.wait().await;
    assert_eq!(TOTAL.load(Relaxed), n);
}

async fn pipeline(n: u64) {
    let ((jobs, queued), (results, done)) = (chan::buffered(BUFFER), chan::buffered(BUFFER));
    let consumers = WaitGroup::new();
    for _ in 0..STAGE {
        let (jobs, queued, results, done) =
            (jobs.clone(), queued.clone(), results.clone(), done.clone());
        go(async move {
            for i in 0..n / STAGE {
                jobs.send(i).await.unwrap();
            }
        });
        go(async move {
            while let Some(job) = queued.recv().await {
                results.send(2 * job).await.unwrap();
            }
        });
        consumers.go(async move {
            let mut sum = 0;
            while let Some(result) = done.recv().await {
                sum += result;
            }
            TOTAL.fetch_add(sum, Relaxed);
        });
    }
    drop((jobs, results));
    consumers.wait().await;
    assert_eq!(TOTAL.load(Relaxed), 2 * STAGE * sum_below(n / STAGE));
}

async fn timers(n: u64) {
    let group = WaitGroup::new();
    for i in 0..n {
        group.go(async move {
            let (start, (_sender, silent)) = (Instant::now(), chan::unbuffered::<()>());
            sleep(pause(i)).await;
            if timeout(pause(i), silent.recv()).await.is_err() && start.elapsed() >= 2 * pause(i) {
                TOTAL.fetch_add(1, Relaxed);
            }
        });
    }
    group.wait().await;
    assert_eq!(TOTAL.load(Relaxed), n);
}

async fn echo(n: u64) -> std::io::Result<Extra> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = Vec::new();
    for _ in 0..CROWD {
        let client = TcpStream::connect(listener.local_addr()?).await?;
        let (server, _) = listener.accept().await?;
        go(async move {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = server.read(&mut buffer).await {
                server.write_all(&buffer[..count]).await.unwrap();
            }
        });
        clients.push(client);
    }
    let clients = clients.into_iter().map(|client| {
        go(async move {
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
    let (before, (release, released)) = (resident_bytes(), chan::unbuffered::<()>());
    for _ in 0..n {
        let released = released.clone();
        go(async move {
            TOTAL.fetch_add(1, Relaxed);
            released.recv().await;
            TOTAL.fetch_sub(1, Relaxed);
        });
    }
    while TOTAL.load(Relaxed) != n {
        sleep(Duration::from_millis(1)).await;
    }
    let extra = Extra::memory_since(before);
    release.close();
    while TOTAL.load(Relaxed) != 0 {
        sleep(Duration::from_millis(1)).await;
    }
    extra
}
