//! Each demo scenario runs to its end, passing its own checks, and does what its name says.

use std::fs::{self, File};
use std::path::Path;

use gmpscope_rt::{Counters, scenarios};

fn run(name: &str) -> Counters {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scenario-{name}.trace"));
    let stats =
        scenarios::find(name).expect("it is listed").record(File::create(&path).unwrap()).unwrap();
    assert!(fs::read(path).unwrap().starts_with(b"go 1."));
    stats.counters
}

#[test]
fn steal_steals() {
    assert!(run("steal").goroutines_stolen > 0);
}

#[test]
fn hogs_are_preempted() {
    assert!(run("hog").preemptions > 0);
}

#[test]
fn blocking_calls_hand_their_ps_on() {
    assert!(run("syscall").syscall_handoffs > 0);
}

#[test]
fn leak_leaves_goroutines_behind() {
    let counters = run("leak");
    assert!(counters.goroutines_started - counters.goroutines_ended > 6);
}

#[test]
fn the_others_pass_their_own_checks() {
    for name in ["pingpong", "mutex", "select", "net", "stop-the-world"] {
        assert!(run(name).goroutines_ended > 0);
    }
}
