//! Scripts a program's trace. Times are microseconds, and P number `p` stays on thread `p + 1`.

use gmpscope::analysis::summary::{Summary, SummaryView};
use gmpscope::{Input, Scope, Trace};

pub const MS: u64 = 1_000;

#[derive(Clone)]
pub struct Program {
    lines: Vec<(u64, u64, String)>,
}

pub fn block(reason: &str, stack: &str) -> String {
    format!("GoBlock reason='{reason}' stack='{stack}'")
}

pub fn sleep(function: &str) -> String {
    block("sleep", &format!("time.Sleep<{function}"))
}

pub fn lock(function: &str) -> String {
    block("sync", &format!("sync.(*Mutex).Lock<{function}"))
}

pub fn unblock(g: u64, stack: &str) -> String {
    format!("GoUnblock g={g} stack='{stack}'")
}

pub fn preempt(stack: &str) -> String {
    format!("GoStop reason=preempted stack='{stack}'")
}

impl Program {
    /// `main` is goroutine 1, and sleeps at once.
    pub fn new(procs: u64) -> Self {
        let mut program = Self { lines: Vec::new() };
        for p in 0..procs {
            program.on(p, 0, &format!("ProcStatus p={p} status=running"));
        }
        program.at(
            0,
            &format!(
                "GoStatus g=1 status=running; ProcsChange procs={procs}; {}",
                sleep("main.main")
            ),
        );
        program
    }

    /// Adds events, separated by semicolons, on a P.
    pub fn on(&mut self, p: u64, time: u64, events: &str) -> &mut Self {
        self.lines.extend(events.split(';').map(|event| (time, p, event.trim().into())));
        self
    }

    pub fn at(&mut self, time: u64, events: &str) -> &mut Self {
        self.on(0, time, events)
    }

    /// A runnable goroutine starts.
    pub fn run(&mut self, time: u64, g: u64, events: &str) -> &mut Self {
        self.at(time, &format!("GoStart g={g}; {events}"))
    }

    /// A timer or the netpoller wakes a goroutine, which starts at once.
    pub fn wake(&mut self, time: u64, g: u64, events: &str) -> &mut Self {
        self.at(time, &format!("GoUnblock g={g}; GoStart g={g}; {events}"))
    }

    /// `main` makes a goroutine runnable.
    pub fn create(&mut self, time: u64, g: u64, function: &str) -> &mut Self {
        self.wake(
            time,
            1,
            &format!(
                "GoCreate g={g} start_stack='{function}' stack=main.main:7; {}",
                sleep("main.main")
            ),
        )
    }

    /// Goroutines that sleep from the start.
    pub fn with(&mut self, goroutines: impl IntoIterator<Item = u64>, function: &str) -> &mut Self {
        for g in goroutines {
            self.create(0, g, function).run(0, g, &sleep(function));
        }
        self
    }

    /// Makes the trace last until `time`.
    pub fn until(&mut self, time: u64) -> &mut Self {
        self.at(time, "HeapGoal bytes=1")
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut lines = self.lines.clone();
        lines.sort_by_key(|&(time, ..)| time);
        let lines = lines.iter().map(|(time, p, event)| format!("{time}us M{} {event}\n", p + 1));
        gmpscope_fixtures::assemble(&lines.collect::<String>())
    }

    pub fn trace(&self) -> Trace {
        Trace::open(Input::from_bytes(self.bytes())).unwrap()
    }

    pub fn summary(&self) -> SummaryView {
        let mut summary = Summary::default();
        let world = self.trace().run(&Scope::default(), &mut summary).unwrap();
        assert!(world.damage.is_empty(), "{:?}", world.damage);
        summary.finish(&world)
    }
}

/// Every 100 ms, `main.culprit` sleeps for `held` while four clients queue, to be woken one by the next.
///
/// Each wait, which is `wait`, is a region.
pub fn convoy(wait: &str, held: u64, rounds: u64) -> Program {
    let mut program = Program::new(2);
    program.with([2], "main.culprit").with(10..14, "main.client");
    for start in (0..rounds).map(|round| (round * 100 + 10) * MS) {
        program.wake(start, 2, &sleep("main.culprit:41"));
        program.wake(
            start + held,
            2,
            &format!("{}; {}", unblock(10, "main.culprit:42"), sleep("main.culprit:39")),
        );
        for g in 10..14 {
            program.wake(start + g, g, &format!("UserRegionBegin name=lookup; {wait}"));
            let next = if g < 13 { unblock(g + 1, "main.client:47") + ";" } else { String::new() };
            program.run(
                start + held + g,
                g,
                &format!("{next} UserRegionEnd name=lookup; {}", sleep("main.client")),
            );
        }
    }
    program.until(rounds * 100 * MS);
    program
}
