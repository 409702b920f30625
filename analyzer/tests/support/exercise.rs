//! Takes bytes through every analysis and renderer. The property tests and the fuzz targets share it.
#![allow(dead_code, missing_docs, reason = "each user calls only some of it")]

use gmpscope::analysis::diff::{Diff, Measures};
use gmpscope::analysis::events::Events;
use gmpscope::analysis::gate::Gate;
use gmpscope::analysis::gc::Gc;
use gmpscope::analysis::goroutines::{ByFunction, Each};
use gmpscope::analysis::lanes::{Lane, LaneSpans};
use gmpscope::analysis::latency::Latency;
use gmpscope::analysis::leaks::{self, Assume, Bundle, Census, Leaks};
use gmpscope::analysis::preemptions::Preemptions;
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::analysis::requests::{Filter, Regions, Tasks};
use gmpscope::analysis::schedtrace::{Schedtrace, SchedtraceView, log};
use gmpscope::analysis::select::Selection;
use gmpscope::analysis::snapshot;
use gmpscope::analysis::spans::GoroutineSpans;
use gmpscope::analysis::steals::Steals;
use gmpscope::analysis::why::{self, Focus};
use gmpscope::decode::dump;
use gmpscope::render::{events, flame, json, pprof, text};
use gmpscope::report::Report;
use gmpscope::timeline::{GoId, World};
use gmpscope::view::{StackProfile, View};
use gmpscope::{Damage, Input, Nanos, Scope, Trace, cut, perfetto};

const KINDS: [Kind; 8] = [
    Kind::Cpu,
    Kind::Running,
    Kind::Wall,
    Kind::Sched,
    Kind::Sync,
    Kind::Net,
    Kind::Syscall,
    Kind::Created,
];

/// Everything that is rendered, end to end.
#[derive(Default)]
struct Rendered(Vec<u8>);

impl Rendered {
    fn show(&mut self, view: &impl View, damage: &[Damage]) {
        let start = self.0.len();
        text::write(&mut self.0, &view.page(5), damage).unwrap();
        assert_is_safe_on_a_terminal(&self.0[start..]);
        json::write(&mut self.0, view, damage).unwrap();
    }

    fn draw(&mut self, profile: &StackProfile, damage: &[Damage]) {
        // An empty profile may be refused.
        _ = flame::write_svg(&mut self.0, profile, damage);
        flame::write_folded(&mut self.0, profile, damage).unwrap();
        pprof::write(&mut self.0, profile, damage).unwrap();
    }

    fn judge(&mut self, censuses: Vec<Census>) {
        let bundle = Bundle { censuses, assume: Assume::Same };
        self.show(&leaks::judge(vec![bundle], &leaks::Options::default()), &[]);
    }

    fn timelines(&mut self, trace: &Trace, scope: &Scope, choice: usize) -> Option<()> {
        let mut lines = Vec::new();
        let stream = Events::new(true, |row| events::write_line(&mut lines, row));
        let spans = (GoroutineSpans::new(None, 50), LaneSpans::new(Lane::Proc(0), 50));
        let profile = Profile::new(KINDS[choice % KINDS.len()]);
        let mut all = (stream, Each::default(), ByFunction::default(), spans, profile);
        let world = trace.run(scope, &mut all).ok()?;
        let (stream, each, functions, (spans, lane), profile) = all;
        stream.finish().unwrap();
        assert_is_safe_on_a_terminal(&lines);
        self.0.append(&mut lines);
        self.show(&each.finish(&world), &world.damage);
        self.show(&functions.finish(&world), &[]);
        self.show(&spans.finish(&world), &[]);
        self.show(&lane.finish(&world), &[]);
        self.draw(&profile.finish(&world), &world.damage);
        Some(())
    }

    fn statistics(
        &mut self,
        trace: &Trace,
        scope: &Scope,
        end: Nanos,
        choice: usize,
    ) -> Option<()> {
        // A changed byte can make a trace last for days, and everything rendered is kept here.
        let interval = (end > Nanos::secs(100)).then_some(Nanos(end.0 / 100));
        let requests = (Tasks::new(Filter::default()), Regions::new(Filter::default()));
        let scheduler = (
            Steals::default(),
            Preemptions::default(),
            Schedtrace::new(interval, choice.is_multiple_of(2)),
        );
        let mut all = (Latency::default(), Gc::default(), requests, scheduler);
        let world = trace.run(scope, &mut all).ok()?;
        let (latency, gc, (tasks, regions), (steals, preemptions, lines)) = all;
        self.show(&latency.finish(&world), &[]);
        self.show(&gc.finish(&world), &[]);
        self.show(&tasks.finish(&world), &[]);
        self.show(&regions.finish(&world), &[]);
        self.show(&steals.finish(&world), &[]);
        self.show(&preemptions.finish(&world), &[]);
        self.show(&lines.finish(&world).ok()?, &[]);
        Some(())
    }

    fn verdicts(&mut self, trace: &Trace, scope: &Scope) -> Option<()> {
        let gate = Gate::new(vec!["warning".parse().unwrap()]);
        let mut all = (gate, Leaks::default(), Measures::default());
        let world = trace.run(scope, &mut all).ok()?;
        let (gate, leaks, measures) = all;
        self.show(&gate.finish(&world).summary, &[]);
        self.judge(vec![leaks.census(&world, "trace")]);
        let figures = measures.finish(&world);
        self.show(&Diff::between(&figures, &figures), &[]);
        Some(())
    }
}

/// Our own colours are the only control sequences that may be printed.
fn assert_is_safe_on_a_terminal(bytes: &[u8]) {
    let text = str::from_utf8(bytes).unwrap();
    let mut parts = text.split('\x1b');
    let is_plain = |part: &str| !part.contains(|c: char| c.is_control() && c != '\n');
    let is_colour = |part: &str| {
        part.trim_start_matches(|c: char| c.is_ascii_digit() || "[;".contains(c)).starts_with('m')
    };
    assert!(
        parts.next().is_none_or(is_plain) && parts.all(|part| is_colour(part) && is_plain(part)),
        "{text:?}"
    );
}

/// The views fall into this many groups.
const GROUPS: usize = 7;

/// The trace's end, once the quick check has agreed with a reading of every event.
fn check(trace: &Trace) -> Option<Nanos> {
    let verdict = |world: World| (world.now, world.events, format!("{:?}", world.damage));
    let read = trace.run(&Scope::default(), &mut ()).map(verdict).ok();
    assert_eq!(trace.check(&Scope::default()).map(verdict).ok(), read);
    read.map(|(end, ..)| end)
}

/// One group of views, of the whole trace or of a part. `choice` picks the group and its variants.
fn render(trace: &Trace, choice: usize) -> Option<Vec<u8>> {
    let (mut out, group, choice) = (Rendered::default(), choice % GROUPS, choice / GROUPS);
    let end = check(trace)?.0;
    let part =
        Scope { from: Some(Nanos(end / 3)), to: Some(Nanos(end / 3 * 2 + 1)), ..Scope::default() };
    let selection =
        || Selection { matching: Some("^main".parse().unwrap()), task: None, region: None };
    let scope = match choice % 5 {
        0 | 1 => Scope::everything(),
        2 => Scope::default(),
        3 => part,
        _ => selection().narrow(trace, Scope::default()).ok()?,
    };
    match group {
        0 => out.timelines(trace, &scope, choice)?,
        1 => out.statistics(trace, &scope, Nanos(end), choice)?,
        2 => out.verdicts(trace, &scope)?,
        3 => {
            let foci = [
                Focus::Stalls,
                Focus::Goroutine(GoId::new(1)),
                Focus::Requests,
                Focus::Region("store".into()),
            ];
            let options =
                why::Options { scope, focus: foci[choice % 4].clone(), slower_than: None };
            out.show(&why::explain(trace, &options).ok()?, &[]);
        }
        4 => _ = perfetto::export(trace, &scope, perfetto::Limits::default(), &mut out.0).ok()?,
        5 => _ = cut::cut(trace, scope.from, scope.to, &mut out.0).ok()?,
        _ => {
            let report =
                Report::new("title".into(), leaks::judge(Vec::new(), &leaks::Options::default()));
            report.with_trace(trace, &scope).ok()?.write(&mut out.0).unwrap();
        }
    }
    Some(out.0)
}

/// Every group of views of a whole trace.
pub fn render_all(trace: &Trace) -> Vec<u8> {
    (0..GROUPS).flat_map(|group| render(trace, group).unwrap()).collect()
}

/// Opens bytes as a trace, and renders the group of views that their length picks.
pub fn trace(bytes: &[u8]) {
    trace_with(bytes, bytes.len());
}

/// Opens bytes as a trace, and renders the group of views that `choice` picks.
pub fn trace_with(bytes: &[u8], choice: usize) {
    match Trace::open(Input::from_bytes(bytes.into())) {
        Ok(trace) => drop(render(&trace, choice)),
        Err(error) => assert_is_safe_on_a_terminal(error.to_string().as_bytes()),
    }
}

/// Reads bytes as goroutine dumps or profiles, and renders what there is.
pub fn dumps(bytes: &[u8]) {
    let Ok(dumps) = dump::read(bytes) else { return };
    let mut out = Rendered::default();
    let [first, last] =
        [0, dumps.len() - 1].map(|index| snapshot::Functions::of(&dumps[index], |_| true));
    out.show(&last, &[]);
    out.show(&snapshot::Changes::between(&first, &last), &[]);
    out.show(&snapshot::Goroutines::of(&dumps[0], |pile| !pile.is_system()), &[]);
    snapshot::profile(&dumps[0], KINDS[bytes.len() % KINDS.len()], |_| true)
        .inspect(|profile| out.draw(profile, &[]));
    out.judge(dumps.into_iter().map(|dump| Census::of_dump(dump, "dump", |_| true)).collect());
}

/// Reads bytes as a log with `SCHED` lines, and renders what there is.
pub fn sched_log(bytes: &[u8]) {
    if let Some(log) = log::read(bytes).ok().filter(|log| !log.samples.is_empty()) {
        Rendered::default().show(&SchedtraceView::of_log(log), &[]);
    }
}
