//! Each finding, beside a twin that must not raise it.

use gmpscope::analysis::findings::Kind;
use gmpscope::analysis::findings::Severity::{self, Info, Warning};

use crate::program::{MS, Program, block, convoy, lock, preempt, sleep, unblock};

/// `program(true)` has the fault and `program(false)` does not.
#[track_caller]
fn check(
    kind: Kind,
    severity: Severity,
    function: Option<&str>,
    program: impl Fn(bool) -> Program,
) {
    let findings = program(true).summary().findings;
    let found = findings
        .iter()
        .find(|finding| finding.kind == kind)
        .unwrap_or_else(|| panic!("{findings:#?}"));
    assert_eq!((found.severity, found.function.as_deref()), (severity, function), "{found:#?}");
    assert_eq!(found.location.is_some(), function.is_some());
    assert!(!found.evidence.is_empty() && !found.advice.is_empty() && !found.command.is_empty());
    let findings = program(false).summary().findings;
    assert!(
        findings.iter().all(|finding| finding.kind != kind && finding.severity == Info),
        "{findings:#?}"
    );
}

fn pick(faulty: bool, [fault, twin]: [u64; 2]) -> u64 {
    if faulty { fault } else { twin }
}

/// `count` workers take turns on the first P for `turn` each, ending it with `ending`.
fn take_turns(procs: u64, count: u64, turn: u64, ending: &str) -> Program {
    let mut program = Program::new(procs);
    (0..count).for_each(|worker| _ = program.create(0, worker + 2, "main.worker"));
    for step in 0..600 * MS / turn {
        program.run(step * turn, step % count + 2, "HeapGoal").at((step + 1) * turn, ending);
    }
    program
}

const YIELD: &str = "GoStop reason=runtime.Gosched stack=main.worker";

#[test]
fn lock_convoy() {
    check(Kind::LockConvoy, Warning, Some("main.culprit"), |faulty| {
        convoy(&lock("main.client"), pick(faulty, [30 * MS, 50]), 3)
    });
}

#[test]
fn channel_stall() {
    let wait = block("chan send", "main.client");
    check(Kind::ChannelStall, Warning, Some("main.culprit"), |faulty| {
        convoy(&wait, pick(faulty, [30 * MS, 50]), 3)
    });
}

#[test]
fn slow_wait() {
    check(Kind::SlowWait, Info, Some("main.handle"), |faulty| {
        let mut program = Program::new(1);
        program.with([2], "main.handle");
        for request in 1..=10 {
            let length = pick(faulty && request % 5 != 0, [2 * MS, 60 * MS]);
            program.wake(
                request * 100 * MS,
                2,
                &format!("UserRegionBegin name=query; {}", block("network", "main.handle")),
            );
            program.wake(
                request * 100 * MS + length,
                2,
                &format!("UserRegionEnd name=query; {}", sleep("main.handle")),
            );
        }
        program
    });
}

#[test]
fn all_waiting() {
    check(Kind::AllWaiting, Warning, Some("main.client"), |faulty| {
        let mut program = Program::new(2);
        let wait = if faulty { lock("main.client") } else { block("chan receive", "main.client") };
        (2..12).for_each(|g| _ = program.create(0, g, "main.client").run(0, g, &wait));
        program.until(500 * MS).clone()
    });
}

#[test]
fn cpu_hog() {
    check(Kind::CpuHog, Warning, Some("main.hog"), |faulty| {
        let mut program = Program::new(1);
        program.with([2], "main.hog").with([3], "main.client");
        for start in (1..=10).map(|round| round * 30 * MS) {
            let end = start + pick(faulty, [20 * MS, 500]);
            program.wake(start, 2, "GoUnblock g=3").at(end, &sleep("main.hog")).run(
                end,
                3,
                &block("network", "main.client"),
            );
        }
        program
    });
}

#[test]
fn saturated_procs() {
    check(Kind::SaturatedProcs, Warning, Some("main.worker"), |faulty| {
        take_turns(1, pick(faulty, [20, 1]), MS, YIELD)
    });
}

#[test]
fn gomaxprocs_low() {
    check(Kind::GomaxprocsLow, Info, None, |faulty| {
        take_turns(1, pick(faulty, [2, 1]), 3 * MS, YIELD)
    });
}

#[test]
fn gomaxprocs_high() {
    check(Kind::GomaxprocsHigh, Info, None, |faulty| {
        take_turns(4, 1, pick(faulty, [35 * MS, 15 * MS]), &preempt("main.worker"))
    });
}

#[test]
fn idle_procs() {
    check(Kind::IdleProcs, Warning, None, |faulty| {
        let mut program = Program::new(2);
        for g in 2..100 {
            program.create(g * 5 * MS, g, "main.job").run(
                g * 5 * MS + pick(faulty, [15 * MS, 20]),
                g,
                "GoDestroy",
            );
        }
        program
    });
}

#[test]
fn uneven_load() {
    check(Kind::UnevenLoad, Info, Some("main.part"), |faulty| {
        let mut program = Program::new(2);
        program.create(0, 2, "main.part").create(0, 3, "main.part");
        for (p, slices) in [(0, 20), (1, pick(faulty, [2, 20]))] {
            for slice in 0..slices {
                let ending =
                    if slice + 1 < slices { preempt("main.part") } else { "GoDestroy".into() };
                program.on(p, slice * 15 * MS, &format!("GoStart g={}", p + 2)).on(
                    p,
                    (slice + 1) * 15 * MS,
                    &ending,
                );
            }
        }
        program
    });
}

#[test]
fn wakeup_storm() {
    check(Kind::WakeupStorm, Info, Some("main.player"), |faulty| {
        let (mut program, turn) = (Program::new(1), pick(faulty, [2, 200]));
        program.with([2, 3], "main.player").at(0, "GoUnblock g=2; GoStart g=2");
        for step in 1..=101 * MS / turn {
            let next = step % 2 + 2;
            program.at(
                step * turn,
                &format!(
                    "{}; {}; GoStart g={next}",
                    unblock(next, "main.player"),
                    block("chan send", "main.player")
                ),
            );
        }
        program
    });
}

#[test]
fn steal_storm() {
    check(Kind::StealStorm, Info, Some("main.main"), |faulty| {
        let mut program = Program::new(2);
        for g in 2..3_000 {
            program.create(g * 40, g, "main.crumb").on(
                pick(faulty, [1, 0]),
                g * 40 + 1,
                &format!("GoStart g={g}; GoDestroy"),
            );
        }
        program
    });
}

#[test]
fn goroutine_burst() {
    check(Kind::GoroutineBurst, Info, Some("main.main"), |faulty| {
        let mut program = Program::new(1);
        for g in 2..2_500 {
            program.create(g, g, "main.item").run(g + pick(faulty, [5 * MS, 0]), g, "GoDestroy");
        }
        program
    });
}

/// Goroutines that start `every` so often and spend `length` in a system call that loses its P.
fn blocking_calls(count: u64, every: u64, length: u64) -> Program {
    let mut program = Program::new(1);
    for g in 2..count + 2 {
        let (start, thread) = (g * every, g % 200 + 1);
        program.create(start, g, "main.read").at(start, "ProcStop");
        program.on(
            thread,
            start + 1,
            &format!("ProcStart p=0; GoStart g={g}; GoSyscallBegin stack=syscall.Read<main.read"),
        );
        program.at(start + 2, &format!("ProcSteal p=0 m={}; ProcStart p=0", thread + 1));
        program.on(thread, start + length + 5, "GoSyscallEndBlocked").run(
            start + length + 6,
            g,
            "GoDestroy",
        );
    }
    program
}

#[test]
fn thread_growth() {
    check(Kind::ThreadGrowth, Warning, Some("main.read"), |faulty| {
        blocking_calls(150, MS, pick(faulty, [120 * MS, 2 * MS]))
    });
}

#[test]
fn thread_churn() {
    check(Kind::ThreadChurn, Info, Some("main.read"), |faulty| {
        blocking_calls(500, pick(faulty, [250, 5 * MS]), 100)
    });
}

#[test]
fn long_pause() {
    check(Kind::LongPause, Warning, Some("main.dump"), |faulty| {
        let mut program = Program::new(2);
        program.with([2], "main.dump").wake(
            MS,
            2,
            "STWBegin kind='all goroutines stack trace' stack=main.dump",
        );
        program.at(MS + pick(faulty, [80 * MS, 300]), "STWEnd; GoDestroy").until(500 * MS).clone()
    });
}

#[test]
fn gc_assist() {
    check(Kind::GcAssist, Warning, Some("main.decode"), |faulty| {
        let mut program = Program::new(1);
        program.with([2], "main.decode");
        for start in (1..30).map(|round| round * 10 * MS) {
            program
                .wake(start, 2, "GCMarkAssistBegin stack=main.decode")
                .at(start + pick(faulty, [6 * MS, 100]), "GCMarkAssistEnd");
            program.at(start + 9 * MS, &sleep("main.decode"));
        }
        program
    });
}

#[test]
fn silence() {
    check(Kind::Silence, Warning, None, |faulty| {
        let mut program = Program::new(2);
        program.with([2, 3], "main.worker").until(500 * MS);
        // In the twin nothing happens for as long, but nothing was under way.
        for p in [0, 1] {
            program.on(p, MS, &format!("GoUnblock g={0}; GoStart g={0}", p + 2));
            program.on(p, pick(faulty, [91 * MS, 2 * MS]), "GoDestroy");
        }
        program
    });
}

#[test]
fn leak() {
    check(Kind::Leak, Warning, Some("main.stuck"), |faulty| {
        let mut program = Program::new(1);
        let ending = if faulty { block("forever", "main.stuck") } else { "GoDestroy".into() };
        program.create(MS, 2, "main.stuck").run(MS, 2, &ending).until(500 * MS).clone()
    });
}
