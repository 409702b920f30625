//! Every primitive at once, cancelled at random, while GOMAXPROCS changes and tracing goes on and off.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `STRESS_SEED` | the first round's seed; each round adds one | 1 |
//! | `STRESS_SECONDS` | keep starting rounds for this long | one round for each number of Ps |
//! | `STRESS_TRACES` | a folder to keep the traces in | they are thrown away |
//!
//! A seed fixes what each goroutine does, not how the threads interleave.

mod chaos;
mod favours;
mod locks;
mod values;

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, process, thread};

use fastrand::Rng;
use gmpscope_rt::context::Context;
use gmpscope_rt::trace::Recording;
use gmpscope_rt::{Handle, Runtime, go};

const PROCS: [usize; 4] = [1, 2, 8, 64];
/// A round takes well under a second, or some seconds under valgrind.
const HANG: Duration = Duration::from_secs(120);

fn setting<T: FromStr>(name: &str) -> Option<T> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not valid")))
}

#[test]
fn nothing_is_lost_doubled_or_stuck() {
    let first = setting("STRESS_SEED").unwrap_or(1_u64);
    let end = Instant::now() + Duration::from_secs(setting("STRESS_SECONDS").unwrap_or(0));
    let mut rounds = 0;
    while rounds < PROCS.len() as u64 || Instant::now() < end {
        round(first + rounds);
        rounds += 1;
    }
    println!("{rounds} rounds from seed {first}");
}

fn round(seed: u64) {
    let procs = PROCS[seed as usize % PROCS.len()];
    println!("seed {seed}, {procs} Ps");
    let mut random = Rng::with_seed(seed);
    let runtime = Runtime::builder().procs(procs).build().unwrap();
    // The second four of every eight rounds.
    let _sampling = (seed & 4 != 0).then(|| runtime.sample_cpu().unwrap());
    let (running, finished) = mpsc::channel::<()>();
    let (handle, forked) = (runtime.handle().clone(), random.fork());
    let observer = thread::spawn(move || observe(&handle, seed, forked, &finished));
    runtime.block_on(async {
        let (context, stop) = Context::background().with_cancel();
        let chaos = go(chaos::disturb(context, procs, random.fork()));
        let locks = go(locks::contend(random.fork()));
        let favours = go(favours::cut_in(random.fork()));
        values::deliver(random.fork()).await;
        locks.await.unwrap();
        favours.await.unwrap();
        stop.cancel();
        chaos.await.unwrap();
    });
    drop(running);
    observer.join().unwrap();
}

/// Starts and stops traces, takes dumps, and ends the process if the round hangs.
fn observe(handle: &Handle, seed: u64, mut random: Rng, finished: &mpsc::Receiver<()>) {
    let (start, folder) = (Instant::now(), setting::<PathBuf>("STRESS_TRACES"));
    let mut recording: Option<Recording> = None;
    for step in 0.. {
        match recording.take() {
            Some(recording) => _ = recording.stop().unwrap(),
            None => {
                let started = match &folder {
                    Some(folder) => {
                        handle.trace_to_file(folder.join(format!("{seed}-{step}.trace")))
                    }
                    None => handle.trace_to(io::sink()),
                };
                recording = Some(started.unwrap());
            }
        }
        // A second recording ends a generation of the first when it starts, and again when it stops.
        let _overlapping = (random.u8(..3) == 0).then(|| handle.trace_to(io::sink()).unwrap());
        // Everything here ends by itself, so any proof would be a wrong one.
        let proven: Vec<_> = handle.stuck().into_iter().filter(|stuck| stuck.is_proven()).collect();
        assert!(proven.is_empty(), "seed {seed}: {proven:?}");
        if start.elapsed() > HANG {
            let report = format!("seed {seed} hangs\n{:?}\n{}", handle.stats(), handle.dump());
            io::Write::write_all(&mut io::stderr(), report.as_bytes()).unwrap();
            process::exit(1);
        }
        // Ever longer, so that a slow round does not fill the disk with traces.
        let pause = Duration::from_millis(random.u64(..12) + step * step / 4);
        if finished.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    if let Some(recording) = recording {
        recording.stop().unwrap();
    }
}
