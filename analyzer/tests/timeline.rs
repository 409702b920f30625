//! Events become the right spans: across generations, windows, gaps and selections.

use expect_test::{Expect, expect};
use gmpscope::analysis::goroutines::{Each, SortKey};
use gmpscope::analysis::select::Selection;
use gmpscope::analysis::spans::GoroutineSpans;
use gmpscope::order::Order;
use gmpscope::timeline::{Analysis, State, Transition, World};
use gmpscope::{Input, Nanos, Scope, Trace};
use gmpscope_fixtures::assemble;

/// `main` (G1) runs on M1 with P0.
const START: &str = "
    0 M1 ProcStatus p=0 status=running
    0 M1 GoStatus g=1 status=running
";

fn open(events: &str) -> Trace {
    Trace::open(Input::from_bytes(assemble(&format!("{START}{events}")))).unwrap()
}

fn check_in(scope: Scope, events: &str, expected: Expect) {
    let mut spans = GoroutineSpans::new(None, usize::MAX);
    let world = open(events).run(&scope, &mut spans).unwrap();
    let mut rows = spans.finish(&world).spans;
    rows.sort_by_key(|row| row.goroutine);
    let lines = rows.iter().map(|row| {
        let details = [
            row.unfinished.then(|| "unfinished".into()),
            row.reason
                .as_ref()
                .map(|reason| format!("{}{reason}", if row.reason_inferred { "~" } else { "" })),
            row.p.map(|p| format!("P{p}")),
            row.waker.map(|waker| format!("by {waker}")),
            row.site.as_ref().map(|site| format!("at {}", site.function)),
        ];
        let head =
            format!("{} {}..{} {}", row.goroutine, row.start_ns.0, row.end_ns.0, row.state.label());
        details.into_iter().flatten().fold(head, |line, detail| format!("{line}, {detail}")) + "\n"
    });
    let damage = world.damage.iter().map(|damage| format!("damage: {}\n", damage.reason));
    expected.assert_eq(&lines.chain(damage).collect::<String>());
}

fn check(events: &str, expected: Expect) {
    check_in(Scope::default(), events, expected);
}

const WAIT_ACROSS_GENERATIONS: &str = r#"
    10  M1 GoCreate g=2 start_stack=main.worker stack=main.main
    20  M1 GoBlock reason="chan receive" stack=runtime.chanrecv1<main.main
    30  M1 GoStart g=2
    500 -  GoStatusStack g=3 status=waiting stack=runtime.gopark<runtime.selectgo<main.idle
    generation
    100 M1 ProcStatus p=0 status=running
    100 M1 GoStatus g=2 status=running
    110 M1 GoStatus g=1 status=waiting
    110 M1 GoUnblock g=1 stack=runtime.chansend1<main.worker
    120 M1 GoDestroy
    150 M1 GoStart g=1
    200 M1 HeapAlloc bytes=1
    900 -  GoStatus g=3 status=waiting
"#;

#[test]
fn late_statuses_neither_squash_the_next_generation_nor_extend_the_trace() {
    check(
        WAIT_ACROSS_GENERATIONS,
        expect![[r#"
        G1 0..20 running, unfinished, P0, at main.main
        G1 20..110 waiting, chan receive, by G2, at main.main
        G1 110..150 runnable, by G2, at main.main
        G1 150..200 running, unfinished, P0
        G2 10..30 runnable, by G1, at main.worker
        G2 30..120 running, P0
        G3 0..200 waiting, unfinished, ~select, at main.idle
    "#]],
    );
}

#[test]
fn a_window_looks_like_a_shorter_trace() {
    let window = Scope { from: Some(Nanos(25)), to: Some(Nanos(115)), ..Scope::default() };
    check_in(
        window,
        WAIT_ACROSS_GENERATIONS,
        expect![[r#"
        G1 25..110 waiting, unfinished, chan receive, by G2, at main.main
        G1 110..115 runnable, unfinished, by G2, at main.main
        G2 25..30 runnable, unfinished, by G1, at main.worker
        G2 30..115 running, unfinished, P0
        G3 25..115 waiting, unfinished, ~select, at main.idle
    "#]],
    );
}

#[test]
fn what_only_a_skipped_generation_records_is_unknown() {
    check_in(
        Scope { from: Some(Nanos(105)), ..Scope::default() },
        WAIT_ACROSS_GENERATIONS,
        expect![[r#"
        G1 105..110 waiting, unfinished, by G2
        G1 110..150 runnable, by G2
        G1 150..200 running, unfinished, P0
        G2 105..120 running, unfinished, P0
        G3 105..200 waiting, unfinished
    "#]],
    );
}

#[test]
fn an_effect_stamped_before_its_cause_waits_for_it() {
    let events = "
        0  M2 ProcStatus p=1 status=running
        10 M2 GoStart g=2
        40 M2 GoDestroy
        20 M1 GoCreate g=2 start_stack=main.worker";
    check(
        events,
        expect![[r#"
        G1 0..40 running, unfinished, P0
        G2 20..20 runnable, by G1, at main.worker
        G2 20..40 running, P1
    "#]],
    );
}

#[test]
fn a_syscall_that_loses_its_p_ends_runnable() {
    let events = "
        10 M1 GoSyscallBegin stack=syscall.read<main.main
        30 M2 ProcSteal p=0 m=1
        20 M1 GoSyscallEndBlocked
        50 M1 ProcStart p=0
        60 M1 GoStart g=1";
    check(
        events,
        expect![[r#"
        G1 0..10 running, unfinished, P0, at main.main
        G1 10..30 syscall, P0, at main.main
        G1 30..60 runnable, at main.main
        G1 60..60 running, unfinished, P0
    "#]],
    );
}

#[test]
fn a_coroutine_switch_takes_no_time_in_a_queue() {
    let events = "
        10 M1 GoCreateBlocked g=2 start_stack=runtime.corostart
        20 M1 GoSwitch g=2
        30 M1 GoSwitchDestroy g=1
        40 M1 GoDestroy";
    check(
        events,
        expect![[r#"
        G1 0..20 running, unfinished, P0
        G1 20..30 waiting, coroutine, by G2
        G1 30..30 runnable, by G2
        G1 30..40 running, P0
        G2 10..20 waiting, coroutine, by G1, at runtime.corostart
        G2 20..20 runnable, by G1, at runtime.corostart
        G2 20..30 running, P0
    "#]],
    );
}

#[test]
fn no_state_is_carried_across_a_generation_that_cannot_be_ordered() {
    let events = "
        10  M1 GoStop reason=preempted
        20  M1 GoStart g=1 g_seq=7
        generation
        100 M1 ProcStatus p=0 status=running
        100 M1 GoStatus g=1 status=running
        130 M1 GoDestroy";
    check(
        events,
        expect![[r#"
        G1 0..10 running, unfinished, P0
        G1 10..10 runnable, unfinished, preempted
        G1 10..20 unknown
        G1 20..20 runnable, unfinished
        G1 20..20 running, unfinished, P0
        G1 20..100 unknown
        G1 100..130 running, unfinished, P0
        damage: the trace is corrupt (generation 1: GoStart waits for an event that is missing); from 10 ns to 20 ns it has gaps
    "#]],
    );
}

#[test]
fn what_breaks_go_s_rules_is_damage() {
    let next = "generation\n 50 M1 ProcStatus p=0 status=running\n";
    let cases = [
        ("5 M1 GoCreate g=1".into(), "for a goroutine that exists"),
        ("5 M2 GoBlock".into(), "without a P"),
        ("5 M1 GoSyscallBegin p_seq=9".into(), "out of its P's sequence"),
        ("5 M1 GoSyscallEnd".into(), "in the wrong state"),
        ("5 M1 GCEnd gc_seq=2".into(), "waits for an event that is missing"),
        (
            "5 M1 UserTaskBegin task=1 name=a\n 6 M1 UserTaskBegin task=1 name=a".into(),
            "begins twice",
        ),
        ("5 M1 UserRegionBegin name=a\n 6 M1 UserRegionEnd name=b".into(), "one inside it is open"),
        (format!("{next} 50 - GoStatus g=1 status=waiting"), "contradicts the generation before"),
        (
            format!("5 M1 GoBlock\n {next} 50 M1 GoStatus g=1 status=running"),
            "contradicts the generation before",
        ),
        (
            format!("5 M1 GoCreate g=2\n {next} 50 - GoStatus g=2 status=waiting"),
            "contradicts the generation before",
        ),
        (
            format!("5 M1 GoDestroy\n {next} 50 M1 GoStatus g=1 status=running"),
            "without having been created",
        ),
        (
            format!(
                "5 - GoStatus g=2 status=waiting\n 6 - GoStatus g=3 status=runnable\n {next}
                 50 - GoStatus g=2 status=runnable\n 51 - GoStatus g=3 status=waiting"
            ),
            "contradicts the generation before",
        ),
        (
            format!(
                "5 - GoStatus g=2 status=waiting\n {next} 50 - GoStatus g=2 status=waiting
                 51 M1 GoUnblock g=2\n generation\n 90 - GoStatus g=2 status=waiting"
            ),
            "contradicts the generation before",
        ),
        (format!("5 M1 GoSyscallBegin\n {next}"), "a P's status contradicts"),
        (format!("{next} 50 - GoStatus g=9 status=waiting"), "without having been created"),
        (
            format!(
                "5 M1 GCBegin gc_seq=1\n {next} 50 M1 GoStatus g=1 status=running\n 51 M1 GCActive gc_seq=5"
            ),
            "out of sequence",
        ),
    ];
    for (events, cause) in cases as [(String, _); _] {
        let damage = open(&events).check(&Scope::default()).unwrap().damage;
        assert!(
            damage.first().is_some_and(|damage| damage.reason.contains(cause)),
            "{events}: {damage:?}"
        );
    }
}

#[test]
fn an_outline_of_a_whole_trace_is_whole_and_keeps_only_those_with_ranges() {
    struct Outline;
    impl Analysis for Outline {
        fn order(&self) -> Order {
            Order::Outline
        }
    }
    let trace = open(
        "5 M1 GoCreate g=2
         6 M1 GoCreate g=3
         7 M1 GoCreate g=4
         10 M1 GCMarkAssistBegin
         11 M1 GoBlock
         12 M1 GoStart g=2
         13 M1 UserRegionBegin name=left-open
         14 M1 GoStop
         generation
         50 M1 ProcStatus p=0 status=running
         50 M1 GoStatus g=2 status=runnable
         51 M1 GoStart g=2
         52 M1 GoDestroy
         53 M1 GoStatus g=1 status=waiting
         54 M1 GCMarkAssistActive g=1
         55 M1 GoUnblock g=1
         56 M1 GoStart g=1
         57 M1 GCMarkAssistEnd
         60 - GoStatus g=3 status=runnable
         60 - GoStatus g=4 status=runnable",
    );
    let outlined = trace.run(&Scope::default(), &mut Outline).unwrap();
    assert!(outlined.damage.is_empty(), "{:?}", outlined.damage);
    assert_eq!(outlined.events, trace.run(&Scope::default(), &mut ()).unwrap().events);
    let kept: Vec<_> = outlined.goroutines().map(|(_, goroutine)| goroutine.id.get()).collect();
    assert_eq!(kept, [1]);
}

#[test]
fn a_goroutine_runnable_since_before_the_trace_is_counted_from_the_start() {
    struct RunnableAtFirstBlock(Option<u32>);
    impl Analysis for RunnableAtFirstBlock {
        fn goroutine(&mut self, transition: &Transition, world: &World) {
            if transition.opened.state == State::Waiting {
                self.0.get_or_insert(world.count(State::Runnable));
            }
        }
    }
    let mut seen = RunnableAtFirstBlock(None);
    let trace = open("10 M1 GoBlock\n 2s M1 GoStatus g=2 status=runnable\n 2s M1 GoStart g=2");
    trace.run(&Scope::default(), &mut seen).unwrap();
    assert_eq!(seen.0, Some(1));
}

fn running_times(selection: Selection) -> Vec<(u64, u64)> {
    let trace = open(
        "10 M1 UserTaskBegin task=7 name=request
         20 M1 GoCreate g=2 start_stack=main.helper
         30 M1 GoCreate g=3 start_stack=runtime.bgsweep
         40 M1 GoBlock reason=sync stack=main.lock<main.main
         40 M1 GoStart g=2
         45 M1 UserRegionBegin task=7 name=query
         55 M1 UserRegionEnd task=7 name=query
         60 M1 UserTaskEnd task=7
         90 M1 GoDestroy",
    );
    let mut each = Each::new(SortKey::Count, usize::MAX);
    let world = trace.run(&selection.narrow(&trace, Scope::default()).unwrap(), &mut each).unwrap();
    let rows = each.finish(&world).goroutines;
    rows.iter().map(|row| (row.id.get(), row.times.running_ns.0)).collect()
}

#[test]
fn selections_keep_only_the_time_that_they_name() {
    let all = Selection::default;
    assert_eq!(running_times(all()), [(1, 40), (2, 50)]);
    assert_eq!(running_times(Selection { matching: "lock$".parse().ok(), ..all() }), [(1, 40)]);
    assert_eq!(running_times(Selection { region: Some("query".into()), ..all() }), [(2, 10)]);
    for task in ["7", "request"] {
        assert_eq!(
            running_times(Selection { task: task.parse().ok(), ..all() }),
            [(1, 30), (2, 20)]
        );
    }
}

#[test]
fn the_first_rows_are_the_same_when_only_they_are_kept() {
    let lives = (2..40).map(|g| format!("{g}00 M1 GoCreate g={g} stack=main.main\n"));
    let trace = open(&lives.collect::<String>());
    let rows = |most| {
        let mut each = Each::new(SortKey::Runnable, most);
        let world = trace.run(&Scope::default(), &mut each).unwrap();
        let view = each.finish(&world);
        (view.total, view.goroutines.iter().take(3).map(|row| row.id.get()).collect::<Vec<_>>())
    };
    assert_eq!([rows(3), rows(usize::MAX)], [(39, vec![2, 3, 4]), (39, vec![2, 3, 4])]);
}

#[test]
fn statuses_that_are_read_ahead_count_once() {
    let trace = open("5 M1 GoStatus g=2 status=waiting\n6 M1 GoUnblock g=2");
    let read_ahead = trace.run(&Scope::default(), &mut GoroutineSpans::new(None, 0)).unwrap();
    assert_eq!(read_ahead.events, trace.check(&Scope::default()).unwrap().events);
}
