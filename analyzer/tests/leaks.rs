//! Each verdict rule on a small trace or a few dumps, beside a near miss that must not trigger it.

use std::fmt::Write;

use gmpscope::analysis::leaks::{self, Assume, Bundle, Census, Leaks, LeaksView, Options, Verdict};
use gmpscope::decode::dump;
use gmpscope::render::text;
use gmpscope::view::View;
use gmpscope::{Input, Nanos, Scope, Trace};

use Verdict::{Healthy, Likely, Proven, Suspect};

/// A program on one P, whose `main` sleeps between the things that it does.
#[derive(Default)]
struct Program {
    steps: Vec<(u64, Vec<String>)>,
}

fn block(reason: &str) -> String {
    format!("GoBlock reason='{reason}' stack=main.worker:20")
}

impl Program {
    fn by_main(&mut self, ms: u64, event: String) {
        let sleep = "GoBlock reason=sleep stack=time.Sleep<main.main:9";
        self.steps
            .push((ms, vec!["GoUnblock g=1".into(), "GoStart g=1".into(), event, sleep.into()]));
    }

    fn run(&mut self, ms: u64, g: u64, event: String) {
        self.steps.push((ms, vec![format!("GoStart g={g}"), event]));
    }

    /// `main` starts a worker, which blocks at once.
    fn spawn(&mut self, ms: u64, g: u64, reason: &str) {
        self.by_main(ms, format!("GoCreate g={g} start_stack=main.worker stack=main.main:7"));
        self.run(ms, g, block(reason));
    }

    /// A request's goroutine does the same, and ends.
    fn request(&mut self, ms: u64, g: u64, reason: &str) {
        let request = g + 1000;
        self.by_main(ms, format!("GoCreate g={request} start_stack=main.handle stack=main.main:8"));
        self.run(
            ms,
            request,
            format!("GoCreate g={g} start_stack=main.worker stack=main.handle:14"),
        );
        self.steps.push((ms, vec!["GoDestroy".into()]));
        self.run(ms, g, block(reason));
    }

    fn serve(&mut self, ms: u64, g: u64, then: String) {
        self.by_main(ms, format!("GoUnblock g={g}"));
        self.run(ms, g, then);
    }

    fn tick(&mut self, ms: u64, g: u64) {
        self.steps.push((ms, vec![format!("GoUnblock g={g}")]));
        self.run(ms, g, block("select"));
    }

    fn trace(mut self, ms: u64) -> Vec<u8> {
        self.steps.push((ms, vec!["GoUnblock g=1".into(), "GoStart g=1".into()]));
        self.steps.sort_by_key(|(ms, _)| *ms);
        let mut text =
            "0 M1 ProcStatus p=0 status=running\n0 M1 GoStatus g=1 status=waiting\n".to_owned();
        for (ms, events) in self.steps {
            events.iter().for_each(|event| writeln!(text, "{ms}ms M1 {event}").unwrap());
        }
        gmpscope_fixtures::assemble(&text)
    }

    fn worker(self, ms: u64) -> (Verdict, u64) {
        worker(&judge([traced(self.trace(ms), Scope::default())], Assume::Same))
    }
}

fn traced(bytes: Vec<u8>, scope: Scope) -> Vec<Census> {
    let mut leaks = Leaks::default();
    let world = Trace::open(Input::from_bytes(bytes)).unwrap().run(&scope, &mut leaks).unwrap();
    vec![leaks.census(&world, "trace")]
}

fn dumped(text: &str) -> Vec<Census> {
    let dumps = dump::read(text.as_bytes()).unwrap().into_iter();
    dumps.map(|dump| Census::of_dump(dump, "dump", |pile| !pile.is_system())).collect()
}

/// A dump of `main` and of workers with these ids.
fn dump_text(state: &str, ids: impl IntoIterator<Item = u64>) -> String {
    let mut text = "goroutine 1 [sleep]:\nmain.main()\n\t/src/main.go:9 +0x1\n".to_owned();
    for id in ids {
        let frames = "main.worker()\n\t/src/main.go:20 +0x1\ncreated by main.main in goroutine 1\n\t/src/main.go:7 +0x1";
        writeln!(text, "\ngoroutine {id} [{state}]:\n{frames}").unwrap();
    }
    text
}

fn workers(ids: impl IntoIterator<Item = u64>) -> Vec<Census> {
    dumped(&dump_text("chan receive", ids))
}

fn judge(inputs: impl IntoIterator<Item = Vec<Census>>, assume: Assume) -> LeaksView {
    let bundles = inputs.into_iter().map(|censuses| Bundle { censuses, assume });
    leaks::judge(bundles.collect(), &Options::default())
}

fn worker_groups(view: &LeaksView) -> Vec<(Verdict, u64)> {
    let groups =
        view.groups.iter().filter(|group| group.function.as_deref() == Some("main.worker"));
    groups.map(|group| (group.verdict, group.count)).collect()
}

fn worker(view: &LeaksView) -> (Verdict, u64) {
    let [group] = worker_groups(view).try_into().unwrap();
    group
}

fn joined<const N: usize>(inputs: [Vec<Census>; N]) -> (Verdict, u64) {
    worker(&judge(inputs, Assume::Same))
}

/// `count` workers, `gap` ms apart.
fn spawning(count: u64, gap: u64, reason: &str) -> Program {
    let mut program = Program::default();
    (0..count).for_each(|n| program.spawn(n * gap, 10 + n, reason));
    program
}

#[test]
fn steady_growth_is_likely_and_a_fill_at_start_up_is_not() {
    assert_eq!(spawning(20, 100, "chan receive").worker(2000), (Likely, 20));
    assert_eq!(spawning(20, 10, "chan receive").worker(2000), (Suspect, 20));
    assert_eq!(spawning(2, 900, "chan receive").worker(2000), (Suspect, 2));
}

#[test]
fn growth_is_measured_in_goroutines_a_second() {
    let view =
        judge([traced(spawning(100, 20, "select").trace(2000), Scope::default())], Assume::Same);
    assert_eq!(view.groups[0].growth_per_second, Some(50.0));
}

#[test]
fn tickers_that_never_end_leak_but_a_pool_that_works_is_healthy() {
    let (mut tickers, mut pool) = (spawning(12, 100, "select"), spawning(12, 100, "select"));
    for (n, round) in (0..12).flat_map(|n| (1..8).map(move |round| (n, round))) {
        tickers.tick(1200 + round * 100 + n, 10 + n);
        pool.serve(1200 + round * 100 + n, 10 + n, block("select"));
    }
    assert_eq!(tickers.worker(2000), (Likely, 12));
    assert_eq!(pool.worker(2000), (Healthy, 12));
}

#[test]
fn a_pool_that_stopped_waking_is_suspect() {
    let mut pool = spawning(4, 0, "chan receive");
    (0..20).for_each(|n| pool.serve(200 + n * 10, 10 + n % 4, block("chan receive")));
    assert_eq!(pool.worker(2000), (Suspect, 4));
}

#[test]
fn requests_in_flight_are_healthy_and_those_left_among_them_are_not() {
    let program = |leaks: fn(u64) -> bool| {
        let mut program = spawning(100, 20, "select");
        (0..80)
            .filter(|&n| !leaks(n))
            .for_each(|n| program.serve(n * 20 + 390, 10 + n, "GoDestroy".into()));
        program.worker(2000)
    };
    assert_eq!(program(|_| false), (Healthy, 20));
    assert_eq!(program(|n| n % 5 == 0), (Likely, 36));
}

#[test]
fn slow_requests_are_healthy_as_soon_as_the_first_have_ended() {
    let mut program = spawning(100, 20, "select");
    (0..5).for_each(|n| program.serve(n * 20 + 1900, 10 + n, "GoDestroy".into()));
    assert_eq!(program.worker(2000), (Healthy, 95));
}

#[test]
fn workers_left_by_many_requests_leak_but_not_those_of_one_starter() {
    let (mut requests, mut starter) = (Program::default(), Program::default());
    starter.by_main(0, "GoCreate g=2 start_stack=main.startPool".into());
    for n in 0..8 {
        requests.request(n * 10, 10 + n, "chan receive");
        starter.run(
            n * 10,
            2,
            format!("GoCreate g={} start_stack=main.worker stack=main.startPool:3", 10 + n),
        );
        starter.steps.push((n * 10, vec![block("sleep")]));
        starter.run(n * 10, 10 + n, block("chan receive"));
        starter.steps.push((n * 10 + 5, vec!["GoUnblock g=2".into()]));
    }
    starter.run(80, 2, "GoDestroy".into());
    assert_eq!([requests.worker(2000), starter.worker(2000)], [(Likely, 8), (Suspect, 8)]);
}

#[test]
fn one_sender_stranded_while_its_siblings_finished_is_likely() {
    let program = |start: fn(&mut Program, u64, u64, &str), reason| {
        let mut program = Program::default();
        (0..5).for_each(|n| start(&mut program, n * 10, 10 + n, reason));
        (1..5).for_each(|n| program.serve(n * 10 + 1, 10 + n, "GoDestroy".into()));
        program.worker(1000)
    };
    assert_eq!(program(Program::request, "chan send"), (Likely, 1));
    assert_eq!(program(Program::spawn, "chan send"), (Suspect, 1));
    assert_eq!(program(Program::request, "chan receive"), (Suspect, 1));
}

#[test]
fn a_queue_that_is_being_worked_off_is_healthy() {
    let mut queue = Program::default();
    (0..200).for_each(|n| queue.request(0, 10 + n, "chan send"));
    (0..19).for_each(|n| queue.serve(100 + n * 100, 10 + n, "GoDestroy".into()));
    assert_eq!(queue.worker(2000), (Healthy, 181));
}

#[test]
fn a_foreign_future_is_never_a_leak_by_length_alone() {
    assert_eq!(spawning(1, 0, "external").worker(60_000), (Healthy, 1));
    assert_eq!(spawning(20, 100, "external").worker(2000), (Likely, 20));
}

#[test]
fn in_a_long_trace_only_a_long_wait_is_suspect() {
    let waiting_since = |ms| {
        let mut program = Program::default();
        program.spawn(ms, 10, "chan receive");
        program.worker(10_000).0
    };
    assert_eq!([waiting_since(4000), waiting_since(6000)], [Suspect, Healthy]);
}

#[test]
fn proofs_come_from_the_language_and_from_runtimes() {
    assert_eq!(spawning(1, 0, "forever").worker(500), (Proven, 1));
    let mut stuck = spawning(1, 0, "sync");
    stuck.steps.push((100, vec!["Stuck g=10 proof=1".into()]));
    assert_eq!(stuck.worker(500), (Proven, 1));
    for state in ["chan send (nil chan)", "select (no cases)", "sync.Mutex.Lock (leaked)"] {
        assert_eq!(joined([dumped(&dump_text(state, [5]))]), (Proven, 1), "{state}");
    }
    let asleep = "fatal error: all goroutines are asleep - deadlock!\n\n";
    assert_eq!(joined([dumped(&(asleep.to_owned() + &dump_text("select", [5])))]), (Proven, 1));
}

#[test]
fn our_runtime_says_which_kind_of_lock_and_may_leave_nobody_behind() {
    let mut locked = spawning(1, 0, "sync");
    locked.steps.push((0, vec!["WaitsOn kind=1 object=4".into()]));
    let view = judge([traced(locked.trace(500), Scope::default())], Assume::Same);
    assert_eq!(view.groups[0].reason.as_deref(), Some("sync.Mutex.Lock"));

    let all_end = "0 M1 ProcStatus p=0 status=running\n0 M1 GoCreate g=1 start_stack=app::main\n\
                   0 M1 GoStart g=1\n1s M1 GoDestroy";
    let view =
        judge([traced(gmpscope_fixtures::assemble(all_end), Scope::default())], Assume::Same);
    assert!(view.groups.is_empty() && view.is_below(Suspect));
}

#[test]
fn main_may_park_for_ever_but_not_on_a_nil_channel() {
    let main = |state| {
        judge([dumped(&dump_text("", []).replace("sleep", state))], Assume::Same).groups[0].verdict
    };
    assert_eq!([main("select (no cases)"), main("chan receive (nil chan)")], [Healthy, Proven]);
}

#[test]
fn a_leak_profile_proves_exactly_as_many_as_it_lists() {
    let profile =
        "goroutineleak profile: total 15\n15 @ 0x1\n#\t0x1\tmain.worker+0x1\t/src/main.go:20\n\n";
    let trace = || traced(spawning(20, 100, "chan receive").trace(2000), Scope::default());
    let counted = judge([trace(), dumped(profile)], Assume::Same);
    assert_eq!(worker_groups(&counted), [(Proven, 15), (Likely, 5)]);
    let marked = dumped(&dump_text("chan receive (leaked)", 10..25));
    let later = judge([marked, workers(10..30)], Assume::Same);
    assert_eq!(worker_groups(&later)[0], (Proven, 15));
}

#[test]
fn a_later_dump_can_clear_what_a_trace_accused() {
    let trace = || traced(spawning(20, 100, "chan receive").trace(2000), Scope::default());
    assert_eq!(joined([trace(), workers(10..32)]), (Likely, 22));
    assert_eq!(joined([trace(), workers(500..520)]), (Healthy, 20));
}

#[test]
fn a_series_of_dumps_shows_growth_a_plateau_or_turnover() {
    assert_eq!(joined([workers(10..20), workers(10..40)]), (Likely, 30));
    assert_eq!(joined([workers(10..40), workers(10..20)]), (Likely, 30));
    assert_eq!(joined([workers(10..20), workers(10..30), workers(10..40)]), (Likely, 30));
    assert_eq!(joined([workers(10..20), workers(10..40), workers(10..40)]), (Suspect, 30));
    assert_eq!(joined([workers(10..20), workers(50..70), workers(100..130)]), (Healthy, 30));
    // From none: strewn among other goroutines' ids, or started in one go.
    assert_eq!(joined([workers([]), workers((10..300).step_by(10))]), (Likely, 29));
    assert_eq!(joined([workers([]), workers(10..39)]), (Suspect, 29));
}

#[test]
fn two_dumps_of_one_moment_are_no_plateau() {
    let taken_at = |last_ms: i64| {
        let dumps = [(0, 20), (1000, 30), (2000, 40), (last_ms, 40)].map(|(ms, end)| {
            let mut dump = workers(10..end);
            dump[0].taken = Some(ms * 1_000_000);
            dump
        });
        joined(dumps).0
    };
    assert_eq!([taken_at(2005), taken_at(3000)], [Likely, Suspect]);
}

#[test]
fn ids_are_joined_only_within_one_process() {
    let fleet = judge([workers(10..20), workers(10..40)], Assume::Different);
    assert_eq!((fleet.processes, worker(&fleet), fleet.groups[0].processes), (2, (Suspect, 40), 2));
    let other_parents =
        dump_text("chan receive", 10..40).replace("in goroutine 1", "in goroutine 2");
    assert_eq!(joined([workers(10..20), dumped(&other_parents)]), (Suspect, 40));
    let heap_at = |address: &str, ids| {
        dumped(&dump_text("select", ids).replace("()", &format!("({address})")))
    };
    let (first, same, other) = ("0x17aeb5d0e098", "0x17aeb6152000", "0x369003798028");
    assert_eq!(joined([heap_at(first, 10..20), heap_at(other, 10..40)]), (Suspect, 40));
    let folder = judge([heap_at(first, 10..20), heap_at(same, 10..40)], Assume::Different);
    assert_eq!(worker(&folder), (Likely, 30));
}

#[test]
fn senders_of_many_ages_in_one_dump_are_likely() {
    let aged = |state: &str| {
        let text = dump_text(state, 10..15);
        let aged = |text: String, id| {
            text.replace(&format!("{id} [{state}"), &format!("{id} [{state}, {id} minutes"))
        };
        joined([dumped(&(10..15).fold(text, aged))]).0
    };
    assert_eq!([aged("chan send"), aged("chan receive")], [Likely, Suspect]);
}

#[test]
fn options_raise_the_age_and_leave_groups_out() {
    let with = |options| {
        let censuses = dumped(&dump_text("select, 3 minutes", [5]));
        leaks::judge(vec![Bundle { censuses, assume: Assume::Same }], &options)
    };
    let older_than =
        |minutes: u64| Options { older_than: Nanos::secs(minutes * 60), ignore: vec![] };
    assert_eq!(
        [worker(&with(older_than(2))).0, worker(&with(older_than(10))).0],
        [Suspect, Healthy]
    );
    let ignoring =
        with(Options { ignore: vec![regex::Regex::new("main.go:20$").unwrap()], ..older_than(2) });
    assert!(ignoring.ignored == 1 && ignoring.is_below(Suspect));
}

#[test]
fn a_window_is_judged_as_a_shorter_trace() {
    let window = Scope { from: Some(Nanos::secs(2)), ..Scope::default() };
    assert_eq!(joined([traced(spawning(20, 100, "select").trace(3000), window)]), (Suspect, 20));
}

#[test]
fn damaged_or_short_input_clears_nobody() {
    let says_so = |censuses| {
        let view = judge([censuses], Assume::Same);
        (view.is_below(Proven), text::plain(&view.page(20)).contains("No leaks"))
    };
    assert_eq!(says_so(workers([])), (true, true));
    assert_eq!(says_so(dumped(&(dump_text("", []) + "\ngoroutine 5 [sel"))), (false, false));
    assert_eq!(says_so(dumped(&dump_text("", []).replace("sleep", "running"))), (false, false));
    assert_eq!(says_so(traced(Program::default().trace(1000), Scope::default())), (true, true));
    assert_eq!(says_so(traced(Program::default().trace(1), Scope::default())), (false, false));
}
