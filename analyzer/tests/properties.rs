//! What holds of every trace, tried on seeded random schedules: whole, cut anywhere, and corrupted.

#[path = "support/exercise.rs"]
mod exercise;

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use gmpscope::analysis::goroutines::Each;
use gmpscope::{Damage, Error, Input, Nanos, Scope, Trace};
use gmpscope_fixtures::{Schedule, Totals};

fn open(bytes: &[u8]) -> Result<Trace, Error> {
    Trace::open(Input::from_bytes(bytes.into()))
}

fn totals(trace: &Trace, to: Option<u64>) -> (BTreeMap<u64, Totals>, Vec<Damage>) {
    let mut each = Each::default();
    let world = trace.run(&Scope { to: to.map(Nanos), ..Scope::everything() }, &mut each).unwrap();
    let view = serde_json::to_value(each.finish(&world)).unwrap();
    let rows = view["goroutines"].as_array().unwrap().iter().map(|row| {
        let number = |key| row[key].as_u64().unwrap();
        let times = ["running_ns", "runnable_ns", "waiting_ns", "syscall_ns"].map(number);
        (number("id"), Totals { times, runs: number("runs") })
    });
    let rows: Vec<_> = rows.collect();
    let by_id = BTreeMap::from_iter(rows.iter().copied());
    assert_eq!(by_id.len(), rows.len(), "a goroutine is listed twice");
    (by_id, world.damage)
}

/// Waiting is left out: a goroutine that a broken generation never mentions is taken to wait on.
fn assert_nothing_is_invented(
    found: &BTreeMap<u64, Totals>,
    truth: &BTreeMap<u64, Totals>,
    case: &str,
) {
    for (g, Totals { times, runs }) in found {
        let truth = truth[g];
        let is_within = *runs <= truth.runs
            && [0, 1, 3].iter().all(|&state| times[state] <= truth.times[state]);
        assert!(is_within, "{case}: G{g} has {times:?} and {runs} runs, of {truth:?}");
    }
}

#[test]
fn a_schedule_survives_writing_and_reading_in_both_formats() {
    for seed in 0..40 {
        let Schedule { trace, legacy, totals: truth, .. } = Schedule::generate(seed, 150);
        for bytes in [trace, legacy] {
            assert_eq!(
                totals(&open(&bytes).unwrap(), None),
                (truth.clone(), vec![]),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn one_thread_and_many_give_identical_output() {
    for seed in 0..6 {
        let whole = Schedule::generate(seed, 300).trace;
        for bytes in [&whole[..], &whole[..whole.len() * 7 / 8]] {
            let [one, many] = [1, 4].map(|workers| {
                exercise::render_all(&Trace {
                    workers: NonZeroUsize::new(workers).unwrap(),
                    ..open(bytes).unwrap()
                })
            });
            assert!(one == many, "seed {seed}");
        }
    }
}

#[test]
fn a_trace_cut_anywhere_reports_damage_and_keeps_its_earlier_generations() {
    for seed in 0..3 {
        let Schedule { trace, totals: truth, generations, .. } = Schedule::generate(seed, 25);
        let whole = open(&trace).unwrap();
        let earlier: Vec<_> =
            generations.iter().map(|&(_, last)| totals(&whole, Some(last)).0).collect();
        for len in 0..trace.len() {
            let case = format!("seed {seed} cut to {len} bytes");
            let complete = generations.iter().rposition(|&(end, _)| end <= len);
            let Ok(cut) = open(&trace[..len]) else {
                assert_eq!(complete, None, "{case}");
                continue;
            };
            let (found, damage) = totals(&cut, None);
            assert_eq!(
                damage.is_empty(),
                complete.is_some_and(|last| generations[last].0 == len),
                "{case}"
            );
            assert_nothing_is_invented(&found, &truth, &case);
            if let Some(last) = complete {
                assert_eq!(totals(&cut, Some(generations[last].1)).0, earlier[last], "{case}");
            }
        }
    }
}

#[test]
fn a_legacy_trace_cut_anywhere_reports_damage() {
    for seed in 0..3 {
        let Schedule { legacy, totals: truth, .. } = Schedule::generate(seed, 25);
        let mut readable = 0;
        for (len, cut) in
            (0..legacy.len()).filter_map(|len| Some((len, open(&legacy[..len]).ok()?)))
        {
            let (found, damage) = totals(&cut, None);
            assert!(!damage.is_empty(), "seed {seed} cut to {len} bytes");
            assert!(
                found.iter().all(|(g, found)| found.runs <= truth[g].runs),
                "seed {seed} cut to {len} bytes"
            );
            readable += 1;
        }
        assert!(readable > legacy.len() * 3 / 4, "seed {seed}: only {readable} cuts are readable");
    }
}

#[test]
fn a_log_line_anywhere_is_reported_and_costs_at_most_its_generation() {
    let Schedule { trace, totals: truth, generations, .. } = Schedule::generate(7, 25);
    let last_runs =
        |totals: &BTreeMap<u64, Totals>| totals.values().map(|totals| totals.runs).sum::<u64>();
    let earlier = last_runs(&totals(&open(&trace).unwrap(), Some(generations[1].1)).0);
    let mut unharmed = 0;
    for at in generations[0].0..generations[1].0 {
        for line in ["404 page not found\n", "12:00:01 listening on :8080\n"] {
            let (found, damage) = totals(
                &open(&[&trace[..at], line.as_bytes(), &trace[at..]].concat()).unwrap(),
                None,
            );
            assert!(!damage.is_empty(), "{line:?} at {at}");
            unharmed += usize::from(found == truth && damage[0].reason.contains(line[1..].trim()));
            assert!(last_runs(&found) >= last_runs(&truth) - earlier, "{line:?} at {at}");
        }
    }
    assert!(unharmed >= 10, "a line between batches costs nothing, but only {unharmed} did");
}

#[test]
fn what_cut_writes_is_whole_and_runs_as_long_as_the_original() {
    let running =
        |totals: BTreeMap<u64, Totals>| totals.values().map(|totals| totals.times[0]).sum::<u64>();
    for seed in 0..30 {
        let Schedule { trace, legacy, .. } = Schedule::generate(seed, 80);
        let len = fastrand::Rng::with_seed(seed).usize(trace.len() / 2..trace.len());
        for bytes in [&trace[..], &trace[..len], &legacy] {
            let (original, mut written) = (open(bytes).unwrap(), Vec::new());
            gmpscope::cut::cut(&original, None, None, &mut written).unwrap();
            let (found, damage) = totals(&open(&written).unwrap(), None);
            assert_eq!(damage, [], "seed {seed}");
            // Each rewritten event takes a nanosecond of its own.
            assert!(
                running(found).abs_diff(running(totals(&original, None).0)) < 1_000,
                "seed {seed}"
            );
        }
    }
}

/// Counts the bytes in use by this whole test program, and the most there have been.
struct Counting;
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request is passed unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller upholds `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller upholds `dealloc`'s contract, and `System` made the allocation.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn changed_bytes_cause_no_panic_no_hang_and_no_gigabyte() {
    const CASES: u64 = 700;
    let (started, cases) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let schedules = [1, 2, 3].map(|seed| Schedule::generate(seed, 40));
        for seed in 0..CASES {
            started.send(seed).unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            let schedule = &schedules[random.usize(..schedules.len())];
            let mut bytes =
                if random.bool() { schedule.trace.clone() } else { schedule.legacy.clone() };
            for _ in 0..random.usize(1..4) {
                let at = random.usize(16..bytes.len() - 10);
                match random.u8(..4) {
                    0 => bytes[at] ^= 1 << random.u8(..8),
                    1 => bytes[at..at + 10].copy_from_slice(&[
                        0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1,
                    ]),
                    2 => bytes[at..at + random.usize(1..10)].fill(0xfe),
                    _ => bytes[at] = random.u8(..),
                }
            }
            exercise::trace_with(&bytes, seed as usize);
        }
    });
    let mut last = None;
    // A case takes milliseconds, so this is a hang on any machine.
    let outcome = loop {
        match cases.recv_timeout(Duration::from_secs(300)) {
            Ok(seed) => last = Some(seed),
            Err(outcome) => break outcome,
        }
    };
    assert_eq!(outcome, mpsc::RecvTimeoutError::Disconnected, "seed {last:?} hangs");
    assert!(worker.join().is_ok(), "seed {last:?} panics");
    assert!(PEAK.load(Relaxed) < 1 << 30, "{} bytes were in use at once", PEAK.load(Relaxed));
}
