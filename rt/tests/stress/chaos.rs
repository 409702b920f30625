//! What gets in the workers' way: pauses, hogs, blocking calls, pinned threads, sockets and resizing.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use gmpscope_rt::context::Context;
use gmpscope_rt::net::{TcpListener, TcpStream};
use gmpscope_rt::sync::WaitGroup;
use gmpscope_rt::time::{Ticker, sleep, timeout};
use gmpscope_rt::trace::{Region, Task, log};
use gmpscope_rt::{
    blocking, checkpoint, go, gosched, lock_os_thread, set_gomaxprocs, stop_the_world,
    unlock_os_thread, yield_now,
};

/// About as long as the waits that it races with.
pub fn moment(random: &mut Rng) -> Duration {
    Duration::from_micros(random.u64(..300))
}

/// Sometimes gives way, in one of the ways that there are.
pub async fn dawdle(random: &mut Rng) {
    match random.u8(..40) {
        0 => sleep(moment(random)).await,
        1..4 => gosched().await,
        4..8 => yield_now().await,
        _ => checkpoint().await,
    }
}

/// Polls, gives way, and drops the future without a second look: the harshest cancellation.
pub async fn abandon<F: Future>(future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    let polled = poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await;
    if let Poll::Ready(output) = polled {
        return Some(output);
    }
    yield_now().await;
    None
}

pub async fn disturb(context: Context, procs: usize, mut random: Rng) {
    let (nuisances, mut ticker) = (WaitGroup::new(), Ticker::new(Duration::from_millis(3)));
    let mut started = Vec::new();
    while context.run(ticker.tick()).await.is_ok() {
        match random.u8(..16) {
            0 => _ = set_gomaxprocs(random.usize(1..=2 * procs)).await,
            1 => _ = set_gomaxprocs(procs).await,
            2 => stop_the_world("stress", |_| ()).await,
            _ if started.len() < 200 => started.push(nuisances.go(nuisance(random.fork()))),
            _ => {}
        }
        if let Some(last) = started.last().filter(|_| random.u8(..4) == 0) {
            last.abort();
        }
    }
    nuisances.wait().await;
    for nuisance in started {
        assert!(!nuisance.await.is_err_and(|error| error.is_panic()));
    }
}

async fn nuisance(mut random: Rng) {
    let _task = Task::begin("nuisance");
    let _region = Region::begin("disturb");
    log("seed", &random.get_seed().to_string());
    let (start, long) = (Instant::now(), Duration::from_millis(random.u64(..25)));
    match random.u8(..24) {
        0 => thread::sleep(long),
        1 => {
            while start.elapsed() < long {
                checkpoint().await;
            }
        }
        2..5 => blocking(|| thread::sleep(long)).await,
        5..10 => blocking(|| ()).await,
        10..14 => {
            lock_os_thread();
            let thread = thread::current().id();
            sleep(moment(&mut random)).await;
            gosched().await;
            assert_eq!(thread::current().id(), thread);
            if random.bool() {
                unlock_os_thread();
            }
        }
        14..17 => exchange(&mut random).await,
        _ => {
            let children: Vec<_> =
                (0..random.u32(..400)).map(|child| go(async move { child })).collect();
            for (expected, child) in (0..).zip(children) {
                assert_eq!(child.await.unwrap(), expected);
            }
        }
    }
    // Perhaps without a P by now.
    go(async { log("after", "the nuisance") }).await.unwrap();
}

async fn exchange(random: &mut Rng) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (server, _) = listener.accept().await.unwrap();
    let (byte, delay) = (random.u8(..), moment(random));
    go(async move {
        sleep(delay).await;
        server.write_all(&[byte]).await
    });
    let mut reply = [0];
    let count = loop {
        if let Ok(count) = timeout(moment(random), client.read(&mut reply)).await {
            break count.unwrap();
        }
    };
    assert_eq!((count, reply), (1, [byte]));
}
