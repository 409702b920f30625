//! Each rule of blame.

use gmpscope::Nanos;
use gmpscope::analysis::why::{Doing, Focus, Options, Role, WhyView, explain};
use gmpscope::timeline::{GoId, State};

use crate::program::{MS, Program, block, convoy, lock, preempt, sleep, unblock};

fn why(program: &Program, focus: Focus) -> WhyView {
    let view = explain(&program.trace(), &Options { focus, ..Options::default() }).unwrap();
    assert!(view.damage.is_empty(), "{:?}", view.damage);
    view
}

/// Holds the culprits with a share of 1% or more against their names, deeds and percentages.
#[track_caller]
fn check(view: &WhyView, expected: &[(&str, Doing, u32)]) {
    let culprits = view.culprits.iter().filter(|culprit| culprit.share >= 0.01);
    let found = culprits.map(|culprit| {
        (culprit.name(), culprit.acts[0].doing, (culprit.share * 100.0).round() as u32)
    });
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn a_convoy_is_the_fault_of_its_root_and_not_of_each_waker() {
    let program = convoy(&lock("main.client:46"), 30 * MS, 3);
    for focus in [Focus::Stalls, Focus::Region("lookup".into()), Focus::Goroutine(GoId::new(2))] {
        let view = why(&program, focus);
        check(&view, &[("main.culprit", Doing::Timer, 100)]);
    }
    let view = why(&program, Focus::Stalls);
    assert_eq!(view.culprits[0].acts[0].location.as_ref().unwrap().line, 41);
    assert_eq!((view.count, view.stalls.len()), (12, 3), "one case stands for each convoy");
}

#[test]
fn a_stall_carries_the_spans_of_its_victim_and_its_culprit() {
    let view = why(&convoy(&lock("main.client"), 30 * MS, 1), Focus::Stalls);
    let [victim, culprit] = &view.stalls[0].lanes[..] else { panic!("expected two lanes") };
    assert_eq!(
        (victim.role, culprit.role, culprit.goroutine),
        (Role::Victim, Role::Culprit, GoId::new(2))
    );
    let held = &culprit.spans[1];
    assert_eq!(
        (held.state, held.start_ns, held.end_ns),
        (State::Waiting, Nanos::millis(10), Nanos::millis(40))
    );
    assert_eq!(victim.spans[1].reason.as_deref(), Some("sync"));
}

#[test]
fn a_goroutine_that_jumps_the_queue_is_not_blamed_for_the_time_before() {
    let mut program = Program::new(2);
    program.with([2], "main.culprit").with([3, 4], "main.client").with([5], "main.newcomer");
    program.wake(MS, 2, &sleep("main.culprit:41"));
    program.wake(2 * MS, 3, &lock("main.client")).wake(3 * MS, 4, &lock("main.client"));
    program.wake(31 * MS, 2, &format!("{}; GoDestroy", unblock(3, "main.culprit"))).run(
        31 * MS,
        3,
        "GoDestroy",
    );
    program.wake(31 * MS + 10, 5, &format!("{}; GoDestroy", unblock(4, "main.newcomer"))).run(
        31 * MS + 10,
        4,
        "GoDestroy",
    );
    check(&why(&program, Focus::Stalls), &[("main.culprit", Doing::Timer, 100)]);
}

#[test]
fn workers_that_wait_for_jobs_are_not_stalled() {
    let mut program = Program::new(2);
    program.with([2], "main.dispatcher").with([3], "main.worker");
    program.wake(1, 3, &block("chan receive", "main.worker"));
    for time in (1..10).map(|job| job * 100 * MS) {
        program.wake(
            time,
            2,
            &format!("{}; {}", unblock(3, "main.dispatcher"), sleep("main.dispatcher")),
        );
        program.run(time, 3, &block("chan receive", "main.worker"));
    }
    check(&why(&program, Focus::Stalls), &[]);
    check(
        &why(&program, Focus::Goroutine(GoId::new(3))),
        &[("main.dispatcher", Doing::Timer, 100)],
    );
}

#[test]
fn receivers_that_wake_one_another_are_queueing_for_a_token() {
    let mut program = Program::new(2);
    program.with([2], "main.culprit").with(10..20, "main.client");
    program.wake(MS, 2, &sleep("main.culprit")).wake(
        31 * MS,
        2,
        &format!("{}; GoDestroy", unblock(10, "main.culprit")),
    );
    for g in 10..20 {
        program.wake(2 * MS, g, &block("chan receive", "main.client"));
        program.run(
            31 * MS + g,
            g,
            &if g < 19 {
                unblock(g + 1, "main.client") + "; GoDestroy"
            } else {
                "GoDestroy".into()
            },
        );
    }
    check(&why(&program, Focus::Stalls), &[("main.culprit", Doing::Timer, 100)]);
}

#[test]
fn a_wait_for_a_p_is_shared_by_those_who_held_them_and_by_the_system_for_an_empty_one() {
    let mut program = Program::new(2);
    program.with([2], "main.hog").create(MS, 3, "main.victim");
    program.wake(MS, 2, "HeapGoal").at(21 * MS, &sleep("main.hog")).run(21 * MS, 3, "GoDestroy");
    let expected =
        [("main.hog", Doing::HoldingProc, 50), ("(operating system)", Doing::NoThread, 50)];
    check(&why(&program, Focus::Stalls), &expected);
}

#[test]
fn a_lock_holder_without_a_p_passes_the_blame_to_the_hog() {
    let mut program = Program::new(1);
    program.with([2], "main.hog").with([3], "main.holder").with([4], "main.victim");
    program
        .wake(MS, 3, &preempt("main.holder"))
        .wake(MS, 4, &lock("main.victim"))
        .wake(MS, 2, "HeapGoal");
    program.at(21 * MS, "GoDestroy").run(
        21 * MS,
        3,
        &format!("{}; GoDestroy", unblock(4, "main.holder")),
    );
    let view = why(&program, Focus::Stalls);
    check(&view, &[("main.hog", Doing::HoldingProc, 100)]);
    assert_eq!(view.explained_ns, Nanos::millis(40));
}

#[test]
fn a_timer_that_waited_for_the_only_p_is_late() {
    let mut program = Program::new(1);
    program.with([2], "main.hog").with([3], "main.poller");
    program
        .wake(MS, 3, &format!("UserRegionBegin name=poll; {}", sleep("main.poller")))
        .wake(MS, 2, "HeapGoal");
    program.at(21 * MS, "GoDestroy").wake(21 * MS, 3, "UserRegionEnd name=poll; GoDestroy");
    // Its first sleep shows that it sleeps for 1 ms.
    let expected = [("main.hog", Doing::HoldingProc, 95), ("main.poller", Doing::Timer, 5)];
    check(&why(&program, Focus::Region("poll".into())), &expected);
}

#[test]
fn a_holder_answers_for_its_network_waits_and_the_collector_for_its_assists() {
    let mut program = Program::new(2);
    program.with([2], "main.holder").with([3], "main.victim");
    program.wake(MS, 3, &lock("main.victim")).wake(
        MS,
        2,
        &block("network", "net.(*conn).Read<main.holder:9"),
    );
    program.wake(31 * MS, 2, "GCMarkAssistBegin stack=main.holder");
    program.at(41 * MS, &format!("GCMarkAssistEnd; {}; GoDestroy", unblock(3, "main.holder")));
    program.at(41 * MS, "GoStart g=3; GoDestroy");
    // The assist delays both the holder and the victim.
    let expected =
        [("main.holder", Doing::Network, 60), ("(garbage collector)", Doing::Collecting, 40)];
    check(&why(&program, Focus::Stalls), &expected);
}

#[test]
fn a_stop_of_the_world_takes_the_blame_from_what_it_overlaps() {
    let mut program = Program::new(2);
    program.with([2], "main.monitor").create(MS, 3, "main.victim");
    program.wake(MS, 2, "STWBegin kind='read mem stats' stack=runtime.ReadMemStats<main.monitor");
    program.at(61 * MS, "STWEnd; GoDestroy").run(61 * MS, 3, "GoDestroy");
    check(&why(&program, Focus::Stalls), &[("main.monitor", Doing::StoppingTheWorld, 100)]);
}

#[test]
fn a_task_that_ends_on_another_goroutine_is_followed_there() {
    let mut program = Program::new(2);
    program.with([2], "main.accept");
    program.wake(
        MS,
        2,
        &format!(
            "UserTaskBegin task=7 name=job; GoCreate g=3 start_stack=main.work; {}",
            sleep("main.accept")
        ),
    );
    program.run(MS, 3, &block("network", "main.work")).wake(
        11 * MS,
        3,
        "UserTaskEnd task=7; GoDestroy",
    );
    for task in ["7", "job"] {
        let view = why(&program, Focus::Task(task.parse().unwrap()));
        check(&view, &[("main.work", Doing::Network, 100)]);
        assert_eq!(view.explained_ns, Nanos::millis(10));
    }
}

#[test]
fn http_requests_are_inferred_and_only_their_unusual_waits_are_stalls() {
    const SERVE: &str = "net/http.(*conn).serve";
    let idle = block("network", &format!("net/http.(*connReader).Read<{SERVE}"));
    let query = block("network", &format!("main.query:5<net/http.serverHandler.ServeHTTP<{SERVE}"));
    let reply = format!(
        "GoSyscallBegin stack='net/http.(*response).finishRequest<{SERVE}'; GoSyscallEnd; {idle}"
    );
    let mut program = Program::new(2);
    program.create(0, 2, SERVE).run(0, 2, &idle);
    for request in 1..=10 {
        let (start, length) = (request * 100 * MS, if request == 5 { 50 * MS } else { 2 * MS });
        program.wake(start, 2, &query).wake(start + length, 2, &reply);
    }
    for focus in [Focus::Stalls, Focus::Requests] {
        let view = why(&program, focus);
        check(&view, &[("main.query", Doing::Network, 100)]);
        assert_eq!(
            (view.count, view.explained_ns, view.lengths.unwrap().count),
            (1, Nanos::millis(50), 10)
        );
    }
}

#[test]
fn a_lock_that_is_never_released_is_listed_without_a_culprit() {
    let mut program = Program::new(2);
    program.with([2], "main.client").wake(MS, 2, &lock("main.client")).until(501 * MS);
    let view = why(&program, Focus::Stalls);
    check(&view, &[]);
    assert_eq!((view.unfinished[0].count, view.unfinished[0].longest_ns), (1, Nanos::millis(500)));
}
