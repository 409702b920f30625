//! What is proved about stuck goroutines and what must not be; dumps; and the check for tests.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use gmpscope_rt::sync::{Mutex, MutexGuard, WaitGroup};
use gmpscope_rt::testing::Check;
use gmpscope_rt::time::{sleep, timeout};
use gmpscope_rt::{Cause, GoId, GoState, Runtime, chan, select};

const HOUR: Duration = Duration::from_secs(3_600);

/// A runtime, and goroutines that are started one at a time.
struct Program(Runtime);

impl Program {
    fn new() -> Self {
        Self(Runtime::builder().procs(2).build().unwrap())
    }

    /// Starts a goroutine, detaches it, and lets everything run until it waits.
    fn start(&self, future: impl Future<Output = ()> + Send + 'static) -> GoId {
        let id = self.0.go(future).id();
        self.settle();
        id
    }

    fn settle(&self) {
        let moments =
            || self.0.goroutines().iter().map(|g| (g.id, g.state, g.epoch)).collect::<Vec<_>>();
        loop {
            let seen = moments();
            if seen.iter().all(|&(_, state, _)| state == GoState::Waiting) && seen == moments() {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn verdicts(&self) -> Vec<(GoId, Cause, bool)> {
        self.0
            .stuck()
            .iter()
            .map(|stuck| (stuck.goroutine.id, stuck.cause, stuck.is_proven()))
            .collect()
    }
}

type Lock = Arc<Mutex<()>>;

/// Takes `first`, waits for the other side to do the same, and takes `second`.
async fn cross(first: Lock, both: WaitGroup, second: impl Future<Output = ()>) {
    let section = async |(): &mut ()| {
        both.done();
        both.wait().await;
        second.await;
    };
    first.with(section).await;
}

async fn take(lock: Lock) {
    drop(lock.lock().await);
}

fn two_locks() -> (Lock, Lock, WaitGroup) {
    let both = WaitGroup::new();
    both.add(2);
    (Lock::default(), Lock::default(), both)
}

#[test]
fn a_wait_without_a_waker_is_proven_once_nobody_can_abort_it() {
    let program = Program::new();
    let handle = program.0.go(pending::<()>());
    let id = handle.id();
    program.settle();
    assert_eq!(program.verdicts(), [(id, Cause::NoWaker, false)]);
    assert!(program.0.dump().starts_with("goroutine 1 [select]:\n"));
    drop(handle);
    assert_eq!(program.verdicts(), [(id, Cause::NoWaker, true)]);
    assert!(program.0.dump().starts_with("goroutine 1 [select (no cases) (leaked)]:\n"));
}

#[test]
fn a_cycle_of_sections_and_those_behind_it_are_proven() {
    let (program, (a, b, both)) = (Program::new(), two_locks());
    let one = program.start(cross(a.clone(), both.clone(), take(b.clone())));
    let two = program.start(cross(b, both, take(a.clone())));
    let behind = program.start(take(a));
    let by = |holder| Cause::Lock { holder };
    assert_eq!(
        program.verdicts(),
        [(one, by(two), true), (two, by(one), true), (behind, by(one), true)]
    );
    assert_eq!(program.0.dump().matches("[sync.Mutex.Lock (leaked)]").count(), 3);
}

#[test]
fn a_timeout_in_a_cycle_frees_all_of_it() {
    let (program, (a, b, both)) = (Program::new(), two_locks());
    program.start(cross(a.clone(), both.clone(), take(b.clone())));
    program.start(cross(b, both, async { _ = timeout(HOUR, take(a)).await }));
    assert_eq!(program.verdicts(), []);
}

#[test]
fn a_cycle_with_a_boxed_section_is_only_likely() {
    let (program, (a, b, both)) = (Program::new(), two_locks());
    program.start(cross(a.clone(), both.clone(), take(b.clone())));
    program.start(Box::pin(cross(b, both, take(a))));
    assert_eq!(program.verdicts().iter().map(|verdict| verdict.2).collect::<Vec<_>>(), [false; 2]);
}

#[test]
fn a_guard_that_was_sent_away_is_no_proof() {
    static LOCK: Mutex<()> = Mutex::new(());
    let (program, (tx, rx)) = (Program::new(), chan::buffered::<MutexGuard<'static, ()>>(1));
    let id = program.start(async move {
        tx.send(LOCK.lock().await).await.unwrap();
        drop(LOCK.lock().await);
    });
    assert_eq!(program.verdicts(), [(id, Cause::Lock { holder: id }, false)]);
    drop(rx);
    program.settle();
    assert!(program.0.goroutines().is_empty());
}

#[test]
fn a_holder_in_another_runtime_is_not_taken_for_its_namesake() {
    let (programs, lock) = ([Program::new(), Program::new()], Lock::default());
    let shared = lock.clone();
    let holder = programs[0].start(async move { shared.with(async |()| sleep(HOUR).await).await });
    assert_eq!(programs[1].start(take(lock)), holder);
    assert_eq!(programs[1].verdicts(), []);
}

#[test]
fn an_empty_select_beside_a_timer_is_not_stuck() {
    let program = Program::new();
    program.start(async { _ = timeout(HOUR, async { select!() }).await });
    assert_eq!(program.verdicts(), []);
    assert!(!program.0.dump().contains("no cases"));
}

#[test]
fn a_dump_says_who_waits_where() {
    const WAITS_AT: u32 = line!() + 2;
    async fn worker(jobs: chan::Receiver<()>) {
        jobs.recv().await;
    }
    let (program, (_jobs, queue)) = (Program::new(), chan::unbuffered());
    let (started_at, _) =
        (line!(), program.0.block_on(async { gmpscope_rt::go(worker(queue)).id() }));
    program.settle();
    let dump = program.0.dump();
    let lines: Vec<_> = dump.lines().collect();
    assert_eq!(lines[0], "goroutine 2 [chan receive]:", "{dump}");
    assert_eq!(
        lines[lines.len() - 4..],
        [
            "stuck::a_dump_says_who_waits_where::worker(...)",
            &format!("\t{}:{WAITS_AT}", file!()),
            "created by gmpscope_rt::go in goroutine 1",
            &format!("\t{}:{started_at}", file!()),
        ]
    );
}

fn failure(check: Check, test: impl Future<Output = ()> + Send) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| check.run(test))).expect_err("the check passed");
    *panic.downcast::<String>().unwrap()
}

async fn flush_metrics() {
    sleep(HOUR).await;
}

#[test]
fn the_check_names_a_leaked_goroutine() {
    let message =
        failure(Check::new().grace(Duration::ZERO), async { _ = gmpscope_rt::go(flush_metrics()) });
    assert!(
        message.starts_with("the test leaked 1 goroutine\n")
            && message.contains("stuck::flush_metrics"),
        "{message}"
    );
}

#[test]
fn the_check_waits_for_stragglers_and_skips_what_is_ignored() {
    let answer = Check::new().grace(HOUR).ignore("flush_metrics").run(async {
        gmpscope_rt::go(flush_metrics());
        gmpscope_rt::go(sleep(Duration::from_millis(20)));
        42
    });
    assert_eq!(answer, 42);
}

#[test]
fn the_check_reports_a_deadlock_even_while_a_timer_runs() {
    let message = failure(Check::new().patience(Duration::from_millis(100)), async {
        gmpscope_rt::go(flush_metrics());
        let lock = Mutex::new(());
        let _held = lock.lock().await;
        drop(lock.lock().await);
    });
    assert!(message.contains("goroutine 1 waits for a lock that goroutine 1 took"), "{message}");
}
