//! The report of a total deadlock. It takes a process without other threads, so there is no harness.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, process, thread};

use gmpscope_rt::sync::Mutex;
use gmpscope_rt::time::sleep;
use gmpscope_rt::{Runtime, block_on, blocking, chan, go};

/// Longer than it takes to find a deadlock.
const SLOW: Duration = Duration::from_millis(350);

fn main() {
    // A missed deadlock would hang, and a thread that watched for that would itself hide it.
    // SAFETY: the call takes no pointers.
    unsafe { libc::alarm(300) };
    if cfg!(target_os = "linux") {
        the_report_names_who_waits_for_what(false);
        the_report_names_who_waits_for_what(true);
    }
    whatever_may_still_wake_it_keeps_the_program_going();
}

fn the_report_names_who_waits_for_what(traced: bool) {
    let path = env::temp_dir().join(format!("gmpscope-deadlock-{}.trace", process::id()));
    let runtime = Runtime::builder().procs(2).build().unwrap();
    let recording = traced.then(|| runtime.trace_to_file(&path).unwrap());
    let (lock, (_tx, rx)) = (Arc::new(Mutex::new(())), chan::unbuffered::<()>());
    let waits_at = line!() + 5;
    let program = async {
        let _held = lock.lock().await;
        let lock = lock.clone();
        go(async move { drop(lock.lock().await) });
        go(async move { rx.recv().await }).await.unwrap();
    };
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(program)));
    drop(panic::take_hook());
    if let Some(recording) = recording {
        recording.stop().unwrap();
        fs::remove_file(path).unwrap();
    }
    let report = *outcome.unwrap_err().downcast::<String>().unwrap();
    for expected in [
        "all goroutines are asleep - deadlock!\ngoroutine 2 waits for a lock that goroutine 1 took\n",
        "goroutine 1 waits for goroutine 3 to end\n",
        "goroutine 3 [chan receive]:",
        "goroutine 2 [sync.Mutex.Lock]:",
        &format!("{}:{waits_at}\n", file!()),
    ] {
        assert!(report.contains(expected), "{expected:?} is not in:\n{report}");
    }
}

fn whatever_may_still_wake_it_keeps_the_program_going() {
    block_on(async {
        sleep(SLOW).await;
        blocking(|| thread::sleep(SLOW)).await;
        let (tx, rx) = chan::unbuffered();
        thread::spawn(move || {
            thread::sleep(SLOW);
            tx.blocking_send(1)
        });
        assert_eq!(rx.recv().await, Some(1));
    });
}
