//! Signals that the process sends itself: shutdown requests and CPU samples.
#![cfg(not(loom))]

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use gmpscope_rt::{block_on, signal};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::raise;

const CHILD: &str = "GMPSCOPE_TEST_SIGNALS_CHILD";

/// Runs in a process of its own, since it ends by a signal.
#[test]
fn a_signal_is_caught_only_while_a_future_waits_for_it() {
    if std::env::var_os(CHILD).is_none() {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["a_signal_is_caught", "--nocapture"]).env(CHILD, "1").stdin(Stdio::null());
        let output = test.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("caught all"));
        return assert_eq!(output.status.signal(), Some(SIGTERM));
    }
    block_on(async {
        let (interrupted, either) = (signal::interrupt().unwrap(), signal::shutdown().unwrap());
        raise(SIGINT).unwrap();
        interrupted.await;
        either.await;
        let terminated = signal::terminate().unwrap();
        raise(SIGTERM).unwrap();
        terminated.await;
        println!("caught all");
        raise(SIGTERM).unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_function_that_never_waits_is_in_the_trace_only_while_sampling() {
    /// Burns CPU time, however long that takes on a busy machine.
    #[inline(never)]
    fn burn_fifty_periods() {
        let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        while used.tv_sec == 0 && used.tv_nsec < 500_000_000 {
            // SAFETY: the call only writes `used`.
            unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut used) };
        }
    }

    for is_sampled in [true, false] {
        let runtime = gmpscope_rt::Runtime::new().unwrap();
        let path = std::env::temp_dir().join(format!("gmpscope-samples-{}", std::process::id()));
        let recording = runtime.trace_to_file(&path).unwrap();
        let sampling = Some(runtime.sample_cpu().unwrap()).filter(|_| is_sampled);
        runtime.block_on(async { burn_fifty_periods() });
        drop(sampling);
        recording.stop().unwrap();
        let trace = std::fs::read(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        assert_eq!(String::from_utf8_lossy(&trace).contains("burn_fifty_periods"), is_sampled);
    }
}
