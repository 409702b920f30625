//! Latency, tasks, regions and the collector on small traces whose answers can be worked out by hand.

use gmpscope::analysis::gc::{Gc, GcView, Options, Work};
use gmpscope::analysis::latency::{Latency, LatencyView, Measure};
use gmpscope::analysis::requests::{Filter, Regions, Tasks};
use gmpscope::analysis::select::Selection;
use gmpscope::timeline::{Analysis, World};
use gmpscope::{Input, Nanos, Scope, Trace};
use regex::bytes::Regex;

const fn ms(count: u64) -> Nanos {
    Nanos::millis(count)
}

fn open(events: &str) -> Trace {
    let start = "0 M1 ProcStatus p=0 status=running\n0 M1 GoStatus g=1 status=running\n0 M1 ProcsChange procs=2\n";
    let bytes = gmpscope_fixtures::assemble(&format!("{start}{events}"));
    Trace::open(Input::from_bytes(bytes)).unwrap()
}

fn run(events: &str, analysis: &mut impl Analysis) -> World {
    let world = open(events).run(&Scope::default(), analysis).unwrap();
    assert!(world.damage.is_empty(), "{:?}", world.damage);
    world
}

const REQUESTS: &str = "
    1ms  M1 UserRegionEnd name=early
    2ms  M1 UserTaskBegin task=1 name=request
    2ms  M1 UserLog task=1 key=path value=/cart
    3ms  M1 UserRegionBegin task=1 name=query
    4ms  M1 GoBlock reason=network stack=main.query:5<main.main:9
    9ms  M1 GoUnblock g=1
    11ms M1 GoStart g=1
    12ms M1 UserRegionEnd task=1 name=query
    13ms M1 UserTaskEnd task=1
    14ms M1 UserTaskBegin task=2 name=request
    14ms M1 UserLog task=2 key=path value=/health
    15ms M1 UserTaskEnd task=2
    16ms M1 GoCreate g=2 start_stack=main.starved
    40ms M1 GoBlock reason=select
";

fn latency(mut latency: Latency) -> LatencyView {
    let world = run(REQUESTS, &mut latency);
    latency.finish(&world)
}

fn measure<'a>(view: &'a LatencyView, name: &str) -> &'a Measure {
    &view.measures[view.find(name).unwrap()]
}

#[test]
fn unfinished_durations_are_named_but_in_no_percentile() {
    let view = latency(Latency::default());
    let sched = measure(&view, "sched");
    assert_eq!((sched.times.count, sched.times.max_ns, sched.unfinished), (1, Some(ms(2)), 1));
    assert_eq!(
        (sched.worst[0].function.as_deref(), sched.worst[0].duration_ns),
        (Some("main.starved"), ms(24))
    );
    let early = measure(&view, "region:early");
    assert_eq!((early.times.p50_ns, early.unfinished), (None, 1));
    assert_eq!(measure(&view, "network").worst[0].site.as_ref().unwrap().line, 5);
}

#[test]
fn a_duration_counts_in_the_interval_where_it_ends() {
    let view = latency(Latency::over_time(ms(7)));
    let requests = measure(&view, "task:request");
    let rows: Vec<_> = requests
        .intervals
        .iter()
        .map(|interval| (interval.start_ns, interval.times.max_ns))
        .collect();
    assert_eq!(rows, [(ms(7), Some(ms(11))), (ms(14), Some(ms(1)))]);
    assert_eq!(requests.times, measure(&latency(Latency::default()), "task:request").times);
}

fn logging(pattern: &str) -> Filter {
    Filter { log: Regex::new(pattern).ok(), ..Filter::default() }
}

#[test]
fn tasks_are_filtered_and_sorted() {
    let ids = |filter| {
        let mut tasks = Tasks::new(filter);
        let world = run(REQUESTS, &mut tasks);
        tasks.finish(&world).tasks.iter().map(|task| task.id.0).collect::<Vec<_>>()
    };
    assert_eq!(ids(Filter::default()), [1, 2]);
    assert_eq!(ids(Filter { slower_than: Some(ms(1)), ..Filter::default() }), [1]);
    assert_eq!(ids(Filter { faster_than: Some(ms(2)), ..Filter::default() }), [2]);
    assert_eq!(ids(Filter { name: Regex::new("other").ok(), ..Filter::default() }), [0; 0]);
    assert_eq!((ids(logging("^/health")), ids(logging("path=/cart"))), (vec![2], vec![1]));
}

#[test]
fn selecting_a_region_selects_the_task_around_it() {
    let trace = open(REQUESTS);
    let selection = Selection { matching: None, task: None, region: Some("query".into()) };
    let mut tasks = Tasks::new(Filter::default());
    let world =
        trace.run(&selection.narrow(&trace, Scope::default()).unwrap(), &mut tasks).unwrap();
    assert_eq!(tasks.finish(&world).tasks.iter().map(|task| task.id.0).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_region_is_found_by_its_tasks_log_and_split_by_state() {
    let mut regions = Regions::new(logging("cart"));
    let world = run(REQUESTS, &mut regions);
    let [region] = &regions.finish(&world).regions[..] else { panic!("one region matches") };
    let times = region.breakdown;
    assert_eq!(
        (region.duration_ns, times.running_ns, times.waiting_ns, times.runnable_ns),
        (ms(9), ms(2), ms(5), ms(2))
    );
}

/// One cycle on two Ps: a pause, a worker that runs twice, an assist that waits, and a pause.
fn gc(counted: &[Work]) -> GcView {
    let mut gc =
        Gc::new(Options { windows: vec![ms(1), ms(10), ms(200)], counted: counted.into() });
    let events = "
        0    M2 ProcStatus p=1 status=running
        0    M2 GoStatus g=2 status=runnable
        1ms  M1 HeapGoal bytes=1000
        2ms  M1 HeapAlloc bytes=900
        10ms M1 GCBegin gc_seq=1
        10ms M1 STWBegin kind='GC sweep termination'
        11ms M1 STWEnd
        12ms M2 GoStart g=2
        12ms M2 GoLabel label='GC (dedicated)'
        14ms M1 GCMarkAssistBegin stack=main.allocate
        15ms M1 GoBlock reason='GC mark assist wait for work'
        16ms M2 GoUnblock g=1
        16ms M2 GoStop reason=preempted
        17ms M1 GoStart g=1
        18ms M1 GCMarkAssistEnd
        19ms M1 HeapAlloc bytes=1100
        30ms M2 GoStart g=2
        30ms M2 GoLabel label='GC (idle)'
        33ms M2 GoBlock reason='system goroutine wait'
        40ms M1 STWBegin kind='GC mark termination'
        41ms M1 HeapAlloc bytes=400
        41ms M1 GCEnd gc_seq=2
        42ms M1 STWEnd
        50ms M1 STWBegin kind='read mem stats'
        55ms M1 STWEnd
        100ms M1 GoBlock reason=sleep";
    let world = run(events, &mut gc);
    gc.finish(&world)
}

#[test]
fn a_cycle_gathers_its_pauses_assists_and_heap() {
    let view = gc(&Options::default().counted);
    let [cycle] = view.cycles[..] else { panic!("one cycle") };
    assert_eq!((cycle.duration_ns, cycle.pause_ns, cycle.assist_ns), (ms(31), ms(3), ms(2)));
    let heap =
        [cycle.heap_before_bytes, cycle.heap_peak_bytes, cycle.goal_bytes, cycle.heap_after_bytes];
    assert_eq!(heap, [900, 1100, 1000, 400].map(Some));
    assert_eq!((view.assists[0].times.total_ns, view.assists[0].running_ns), (ms(4), ms(2)));
    assert_eq!((view.work.background_ns, view.work.idle_ns), (ms(4), ms(3)));
    assert_eq!(view.worst_pauses[0].reason.as_deref(), Some("read mem stats"));
}

#[test]
fn utilisation_counts_only_the_chosen_work() {
    let percents = |counted| {
        gc(counted).mmu.iter().map(|row| (row.utilisation * 100.0).round()).collect::<Vec<_>>()
    };
    // From 10 to 20 ms: both Ps for 1 ms, one for 4 ms of worker, and one for 2 ms of assist.
    assert_eq!(percents(&[Work::Stw, Work::Background, Work::Assist]), [0.0, 60.0]);
    assert_eq!(percents(&[Work::Assist]), [50.0, 90.0]);
    assert_eq!(percents(&[Work::Stw]), [0.0, 80.0]);
}
