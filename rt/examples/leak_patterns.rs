//! Twelve ways to leak goroutines, each beside its fix.
//!
//! `leak_patterns DIR` records `PATTERN.leaky.trace` and `PATTERN.fixed.trace` there, for
//! `gmpscope leaks` to tell apart. Each serves a request every 10 ms for two seconds.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, thread};

use gmpscope_rt::chan::{self, Receiver, Sender};
use gmpscope_rt::context::Context;
use gmpscope_rt::net::{TcpListener, TcpStream};
use gmpscope_rt::sync::{Cond, Mutex, RwLock, Semaphore, WaitGroup};
use gmpscope_rt::time::{Ticker, sleep, timeout};
use gmpscope_rt::{Runtime, go, select};

const REQUESTS: u32 = 200;
const PAUSE: Duration = Duration::from_millis(10);
const WORK: Duration = Duration::from_millis(2);

#[derive(Clone)]
struct Server {
    fixed: bool,
    context: Context,
    /// Stands for the maps and pools in which a real server forgets things.
    registry: Sender<Box<dyn Any + Send>>,
}

impl Server {
    fn register(&self, entry: impl Any + Send) {
        self.registry.try_send(Box::new(entry)).expect("the registry has no bound");
    }
}

/// The caller gives up, but its end of the channel stays registered.
async fn timed_out_sender(server: Server) {
    async fn query(reply: Sender<()>) {
        sleep(2 * WORK).await;
        reply.send(()).await.ok();
    }
    let (reply, replies) = chan::buffered(usize::from(server.fixed));
    go(query(reply));
    timeout(WORK, replies.recv()).await.ok();
    server.register(replies);
}

/// Only the first replica's answer is read, and the others hold the channel open themselves.
async fn first_answer_wins(server: Server) {
    async fn ask_replica((answer, _answers): (Sender<()>, Receiver<()>)) {
        sleep(WORK).await;
        answer.send(()).await.ok();
    }
    let channel = chan::buffered(if server.fixed { 3 } else { 0 });
    for _ in 0..3 {
        go(ask_replica(channel.clone()));
    }
    channel.1.recv().await;
}

/// The stream is never closed, so its reader never leaves the loop.
async fn unclosed_range(server: Server) {
    async fn read_rows(rows: Receiver<u32>) {
        while rows.recv().await.is_some() {}
    }
    let (stream, rows) = chan::unbuffered();
    go(read_rows(rows));
    for row in 0..3 {
        stream.send(row).await.expect("the reader reads on");
    }
    if server.fixed {
        stream.close();
    }
    server.register(stream);
}

/// The watcher's context is only cancelled with the server.
async fn forgotten_cancel(server: Server) {
    async fn watch(context: Context) {
        context.done().await;
    }
    let (context, cancel) = server.context.with_cancel();
    go(watch(context));
    sleep(WORK).await;
    if !server.fixed {
        server.register(cancel);
    }
}

/// The heartbeat outlives its session.
async fn ticker_loop(server: Server) {
    async fn send_heartbeats(session: Context) {
        let mut ticker = Ticker::new(10 * PAUSE);
        while session.run(ticker.tick()).await.is_ok() {}
    }
    let (session, _end) = server.context.with_cancel();
    go(send_heartbeats(if server.fixed { session } else { server.context }));
    sleep(WORK).await;
}

/// The client never hangs up, so the other side waits for another request.
async fn unclosed_connection(server: Server) {
    async fn serve(stream: TcpStream) {
        while stream.read(&mut [0; 16]).await.is_ok_and(|count| count > 0) {}
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("loopback");
    let client = TcpStream::connect(listener.local_addr().expect("bound")).await.expect("loopback");
    go(serve(listener.accept().await.expect("loopback").0));
    client.write_all(b"hello").await.expect("loopback");
    if !server.fixed {
        server.register(client);
    }
}

/// An early return skips `done`.
async fn missing_done(server: Server) {
    async fn fetch(group: WaitGroup, fails: bool) {
        sleep(WORK).await;
        if !fails {
            group.done();
        }
    }
    let group = WaitGroup::new();
    group.add(2);
    go(fetch(group.clone(), false));
    go(fetch(group.clone(), !server.fixed));
    group.wait().await;
}

/// Two transfers take the same two locks in opposite orders.
async fn lock_cycle(server: Server) {
    async fn transfer(first: Arc<Mutex<()>>, second: Arc<Mutex<()>>) {
        let _first = first.lock().await;
        sleep(WORK).await;
        let _second = second.lock().await;
    }
    let (a, b) = (Arc::new(Mutex::new(())), Arc::new(Mutex::new(())));
    go(transfer(a.clone(), b.clone()));
    go(if server.fixed { transfer(a, b) } else { transfer(b, a) });
}

/// A reader asks to write without letting go.
async fn lock_upgrade(server: Server) {
    let cache = RwLock::new(0);
    let _reading = Some(cache.read().await).filter(|_| !server.fixed);
    *cache.write().await += 1;
}

/// The state changes, and nobody is told.
async fn missing_notify(server: Server) {
    async fn await_result(job: Arc<(Mutex<bool>, Cond)>) {
        drop(job.1.wait_while(job.0.lock().await, |done| !*done).await);
    }
    let job = Arc::new((Mutex::new(false), Cond::new()));
    go(await_result(job.clone()));
    sleep(WORK).await;
    *job.0.lock().await = true;
    if server.fixed {
        job.1.notify_all();
    }
}

/// A failed attempt keeps its permit, and the retry waits for it.
async fn lost_permit(server: Server) {
    let slots = Semaphore::new(1);
    let permit = slots.acquire().await;
    sleep(WORK).await;
    if server.fixed {
        drop(permit)
    } else {
        permit.forget()
    }
    drop(slots.acquire().await);
}

/// Once its input has ended, the loop has no case left.
async fn no_case_left(server: Server) {
    async fn forward(input: Receiver<()>, fixed: bool) {
        let mut open = true;
        while open || !fixed {
            select! { value = input.recv(), if open => open = value.is_some() }
        }
    }
    let (_input, values) = chan::unbuffered();
    go(forward(values, server.fixed));
    sleep(WORK).await;
}

fn record<F>(path: &Path, fixed: bool, request: fn(Server) -> F) -> io::Result<()>
where
    F: Future<Output = ()> + Send + 'static,
{
    let runtime = Runtime::builder().procs(2).build()?;
    let (context, _shut_down) = Context::background().with_cancel();
    let (registry, _entries) = chan::buffered(usize::MAX);
    let server = Server { fixed, context, registry };
    let recording = runtime.trace_to_file(path)?;
    runtime.block_on(async {
        for _ in 0..REQUESTS {
            go(request(server.clone()));
            sleep(PAUSE).await;
        }
    });
    recording.stop().map(drop)
}

fn main() -> io::Result<()> {
    let folder = env::args_os().nth(1).ok_or(io::Error::other("usage: leak_patterns DIR"))?;
    let folder = Path::new(&folder);
    fs::create_dir_all(folder)?;
    macro_rules! record_all {
        ($($pattern:ident),*) => {
            thread::scope(|scope| {
                let runs = [$([("leaky", false), ("fixed", true)].map(|(twin, fixed)| {
                    let path = folder.join(format!("{}.{twin}.trace", stringify!($pattern)));
                    scope.spawn(move || record(&path, fixed, $pattern))
                })),*];
                runs.into_iter().flatten().try_for_each(|run| run.join().expect("no pattern panics"))
            })
        };
    }
    record_all!(
        timed_out_sender,
        first_answer_wins,
        unclosed_range,
        forgotten_cancel,
        ticker_loop,
        unclosed_connection,
        missing_done,
        lock_cycle,
        lock_upgrade,
        missing_notify,
        lost_permit,
        no_case_left
    )
}
