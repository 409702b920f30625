//! What the scheduler's tests share.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gmpscope_rt::Runtime;

/// Far longer than anything here takes on a loaded machine. Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn runtime(procs: usize) -> Runtime {
    Runtime::builder().procs(procs).ignore_environment().build().unwrap()
}

/// Holds the thread, without telling the runtime, until `done`.
#[track_caller]
pub fn hold_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_micros(100));
    }
}

#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[track_caller]
    pub fn hold(&self) {
        hold_until(|| self.is_raised());
    }
}

/// Counts how many of its tokens have been dropped.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

pub struct Token(Drops);

impl Drops {
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}
