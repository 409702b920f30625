//! Steals, preemptions and `SCHED` lines on small traces whose answers can be worked out by hand.

use gmpscope::analysis::load::Load;
use gmpscope::analysis::preemptions::{ByCause, Preemptions, PreemptionsView, Voluntary};
use gmpscope::analysis::schedtrace::{Sample, Schedtrace, SchedtraceView, log};
use gmpscope::analysis::steals::{Estimate, Pair, Steals, StealsView};
use gmpscope::timeline::{Analysis, World};
use gmpscope::{Input, Nanos, Scope, Trace};

/// Two Ps. `main` runs on P0, and M2 holds P1 and looks for work.
const START: &str = "
    0 M1 ProcStatus p=0 status=running
    0 M1 GoStatus g=1 status=running
    0 M1 ProcsChange procs=2
    0 M2 ProcStatus p=1 status=running
";

fn run(events: &str, analysis: &mut impl Analysis) -> World {
    let bytes = gmpscope_fixtures::assemble(&format!("{START}{events}"));
    let trace = Trace::open(Input::from_bytes(bytes)).unwrap();
    let world = trace.run(&Scope::default(), analysis).unwrap();
    assert!(world.damage.is_empty(), "{:?}", world.damage);
    world
}

fn steals(events: &str) -> StealsView {
    let mut steals = Steals::default();
    let world = run(events, &mut steals);
    steals.finish(&world)
}

fn spawn(ids: impl Iterator<Item = u64>) -> String {
    ids.map(|g| format!("{g} M1 GoCreate g={g} start_stack=main.worker\n")).collect()
}

/// Each goroutine runs to its end on the thread, one after another from `time` on.
fn finish(thread: &str, time: u64, ids: impl IntoIterator<Item = u64>) -> String {
    let run = |(g, at)| format!("{at}us {thread} GoStart g={g}\n{at}us {thread} GoDestroy\n");
    ids.into_iter().zip(time..).map(run).collect()
}

#[test]
fn a_thief_takes_half_of_a_ring() {
    // G8 is in runnext, and G2 to G7 in the ring.
    let thief = finish("M2", 1, [4, 2, 3]);
    let view =
        steals(&(spawn(2..9) + &thief + "9us M1 GoDestroy\n" + &finish("M1", 10, [8, 5, 6, 7])));
    assert_eq!(view.stolen, Estimate { min: 3, estimate: 3, max: 3 });
    assert_eq!(view.matrix, [Pair { thief: 1, victim: Some(0), stolen: 3 }]);
    assert_eq!((view.exact, view.starts, view.migrations), (false, 7, 3));
}

#[test]
fn an_overflow_reaches_the_other_p_without_a_steal() {
    // The 258th goroutine sends G2 to G129, and G258, to the global queue. P1 takes 65 of them at once.
    let view = steals(&(spawn(2..260) + &finish("M2", 1, 2..60)));
    assert_eq!(view.stolen, Estimate { min: 0, estimate: 0, max: 58 });
    assert_eq!((view.migrations, view.through_global_queue), (58, 58));
}

#[test]
fn a_share_of_the_global_queue_can_be_stolen() {
    // P1 takes G2 to G66. P0 empties its own queue and the global one, then takes half of P1's.
    let own = [259].into_iter().chain(130..258).chain(67..130).chain([258]);
    let events = spawn(2..260)
        + "1us M2 GoStart g=2\n2us M1 GoDestroy\n"
        + &finish("M1", 3, own.chain([34]).chain(3..34));
    let view = steals(&events);
    assert_eq!((view.stolen.min, view.stolen.estimate), (0, 32));
    assert_eq!(view.matrix, [Pair { thief: 0, victim: Some(1), stolen: 32 }]);
}

#[test]
fn a_yield_and_a_retaken_p_are_no_steals() {
    let view = steals(
        "1us M1 GoStop reason=runtime.Gosched
         2us M2 GoStart g=1
         3us M2 GoSyscallBegin
         4us M3 ProcSteal p=1 m=2",
    );
    assert_eq!(view.stolen, Estimate { min: 0, estimate: 0, max: 0 });
    assert_eq!((view.migrations, view.through_global_queue, view.procs_retaken), (1, 1, 1));
}

#[test]
fn recorded_steals_count_unless_the_goroutine_moves_on() {
    let view = steals(&format!(
        "0 M1 Clock seconds=1\n{}
         1us M2 StealFailed thief=1 attempts=3
         2us M2 Steal thief=1 victim=0 count=2
         2us M2 Stolen g=2
         2us M2 Stolen g=3
         3us M2 Placed g=2 queue=2\n{}",
        spawn(2..6),
        finish("M2", 5, [3, 2])
    ));
    assert_eq!((view.exact, view.stolen), (true, Estimate { min: 1, estimate: 1, max: 1 }));
    let operations = view.operations.unwrap();
    assert_eq!((operations.attempts, operations.succeeded, operations.goroutines), (4, 1, 2));
    assert_eq!(operations.delay_after.max_ns, Some(Nanos::micros(3)));
}

fn preemptions(events: &str) -> PreemptionsView {
    let mut preemptions = Preemptions::default();
    let world = run(events, &mut preemptions);
    preemptions.finish(&world)
}

#[test]
fn each_kind_of_stop_is_told_apart() {
    let view = preemptions(
        "0    M2 GoStatus g=2 status=running
         1ms  M1 GoStop reason=runtime.Gosched stack=main.main
         1ms  M1 GoStart g=1
         2ms  M1 GoStop reason=preempted stack=runtime.goyield<main.main
         2ms  M1 GoStart g=1
         14ms M1 GoStop reason=preempted stack=runtime.asyncPreempt2<main.main
         17ms M1 GoStart g=1
         19ms M1 GoStop reason=preempted stack=main.main
         19ms M1 GoStart g=1
         40ms M2 STWBegin kind=GC
         41ms M1 GoStop reason=preempted stack=main.main",
    );
    assert_eq!(view.all.by_cause, ByCause { time_slice: 1, stop_the_world: 1, runtime_request: 1 });
    assert_eq!(view.voluntary, Voluntary { r#yield: 1, handoff: 1 });
    assert_eq!(
        (view.all.total, view.all.by_signal, view.all.ran_before.total_ns),
        (3, 1, Nanos::millis(36))
    );
    assert_eq!(
        (view.all.delay_after.count, view.all.delay_after.max_ns),
        (2, Some(Nanos::millis(3)))
    );
}

#[test]
fn a_goroutine_from_runnext_inherits_the_time_slice() {
    let view = preemptions(
        "1ms  M1 GoStop reason=runtime.Gosched
         1ms  M1 GoStart g=1
         9ms  M1 GoCreate g=2 start_stack=main.worker
         9ms  M1 GoBlock reason=sync
         9ms  M1 GoStart g=2
         12ms M1 GoStop reason=preempted stack=main.worker",
    );
    assert_eq!(
        (view.all.by_cause.time_slice, view.all.ran_before.max_ns),
        (1, Some(Nanos::millis(3)))
    );
}

#[test]
fn a_recorded_cause_wins() {
    let view = preemptions(
        "0 M1 Clock seconds=1\n20ms M1 GoStop reason=preempted\n20ms M1 Preempted cause=2\n21ms M1 GoStart g=1",
    );
    assert_eq!((view.exact, view.all.by_cause.runtime_request), (true, 1));
}

const BUSY: &str = "
    1ms  M2 ProcStop
    2ms  M1 GoCreate g=2 start_stack=main.worker
    3ms  M1 GoCreate g=3 start_stack=main.worker
    12ms M1 GoBlock reason=sleep stack=main.main
    13ms M1 GoStart g=3
    14ms M1 ProcsChange procs=1
    20ms M1 GoSyscallBegin
";

#[test]
fn a_line_shows_the_moment_before_the_next_event() {
    let mut lines = Schedtrace::new(Some(Nanos::millis(10)), true);
    let world = run(BUSY, &mut lines);
    let samples = lines.finish(&world).unwrap().samples;
    expect_test::expect![[r#"
        SCHED 10ms: gomaxprocs=2 idleprocs=1 threads=3 spinningthreads=0 needspinning=? idlethreads=1 runqueue=0 gcwaiting=false running=1 runnable=2 waiting=0 syscall=0
          P0: status=1 schedtick=0 syscalltick=0 m=1 runqsize=1
          P1: status=0 schedtick=0 syscalltick=0 m=nil runqsize=0
          M1: p=0 curg=1 spinning=false blocked=false
          M2: p=nil curg=nil spinning=false blocked=true
          G1: status=2() m=1 function=main.main
          G2: status=1() m=nil function=main.worker
          G3: status=1() m=nil function=main.worker"#]]
    .assert_eq(&samples[1].lines().join("\n"));
    let key = |sample: &Sample| (sample.gomaxprocs, sample.idleprocs, sample.runnable);
    assert_eq!(
        samples.iter().map(key).collect::<Vec<_>>(),
        [(Some(2), Some(0), 0), (Some(2), Some(1), 2), (Some(1), Some(0), 1)]
    );
}

#[test]
fn an_interval_too_short_for_memory_is_refused() {
    let mut lines = Schedtrace::new(Some(Nanos(1)), false);
    let world = run(BUSY, &mut lines);
    assert!(lines.finish(&world).is_err());
}

#[test]
fn load_adds_up_to_the_spans() {
    let mut load = Load::default();
    let world = run(BUSY, &mut load);
    let view = load.finish(&world);
    assert_eq!(
        view.procs.iter().map(|proc| proc.busy_ns).collect::<Vec<_>>(),
        [Nanos::millis(19), Nanos::ZERO]
    );
    assert_eq!(view.capacity_ns, Some(Nanos::millis(2 * 14 + 6)));
    let middle = view.bins.iter().find(|bin| bin.start_ns > Nanos::millis(5)).unwrap();
    assert_eq!(
        (middle.running, middle.runnable, middle.most_runnable, middle.gomaxprocs),
        (1.0, 2.0, 2, Some(2.0))
    );
}

fn read(log: &str) -> SchedtraceView {
    SchedtraceView::of_log(log::read(log.as_bytes()).unwrap())
}

#[test]
fn logs_of_every_release_and_wrapping_read_alike() {
    let start = "SCHED 1004ms: gomaxprocs=2 idleprocs=0 threads=5 spinningthreads=1";
    for line in [
        format!("{start} idlethreads=1 runqueue=3 [4 5]\n"),
        format!("{start} needspinning=0 idlethreads=1 runqueue=3 [4 5]\r\n"),
        format!("{start} needspinning=0 idlethreads=1 runqueue=3 [ 4 5 ] schedticks=[ 9 9 ]"),
        format!(
            "2026-05-01T14:03:07Z stderr F {start} idlethreads=1 runqueue=3 [4 5]\nother output\n"
        ),
        format!(r#"{{"log":"{start} idlethreads=1 runqueue=3 [4 5]\n","stream":"stderr"}}"#),
        format!(
            "{start} idlethreads=1 runqueue=3 gcwaiting=false\n  P0: status=1 runqsize=4\n  P1: status=1 runqsize=5\n"
        ),
    ] {
        let view = read(&line);
        let [sample] = &view.samples[..] else { panic!("{line}") };
        assert_eq!(
            (sample.time_ns, sample.threads, sample.idlethreads),
            (Nanos::millis(1004), 5, 1)
        );
        assert_eq!(
            (&sample.local_queues[..], sample.runnable, view.saturated),
            (&[4, 5][..], 12, 1)
        );
    }
}

#[test]
fn broken_lines_and_restarts_are_counted() {
    let line = |ms| {
        format!("SCHED {ms}ms: gomaxprocs=1 idleprocs=1 threads=3 idlethreads=1 runqueue=0 [0]\n")
    };
    let view = read(&[line(0), line(100), line(200).replace(" [0]", "panic: x"), line(0)].concat());
    assert_eq!((view.samples.len(), view.broken_lines, view.restarts), (3, 1, 1));
    assert_eq!(view.interval_ns, Some(Nanos::millis(100)));
}
