//! Takes bytes through every analysis and renderer. The property tests and the fuzz targets share it.
#![allow(dead_code, missing_docs, reason = "each user calls only some of it")]

use gmpscope::analysis::diff::{Diff, Measures};
use gmpscope::analysis::events::Events;
use gmpscope::analysis::gate::Gate;
use gmpscope::analysis::gc::Gc;
use gmpscope::analysis::goroutines::{ByFunction, Each, SortKey};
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
use gmpscope::timeline::GoId;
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

    fn window(&mut self, trace: &Trace, scope: &Scope, choice: usize) -> Option<Nanos> {
        let mut lines = Vec::new();
        let stream = Events::new(true, |row| events::write_line(&mut lines, row));
        let timelines = (
            Each::default(),
            ByFunction::default(),
            GoroutineSpans::new(None, 50),
            LaneSpans::new(Lane::Proc(0), 50),
        );
        let scheduler =
            (Steals::default(), Preemptions::default(), Profile::new(KINDS[choice % KINDS.len()]));
        let mut all = (
            stream,
            timelines,
            scheduler,
            Gate::new(vec!["warning".parse().unwrap()]),
            Leaks::default(),
        );
        let world = trace.run(scope, &mut all).ok()?;
        let (stream, (each, functions, spans, lane), (steals, preemptions, profile), gate, leaks) =
            all;
        stream.finish().unwrap();
        assert_is_safe_on_a_terminal(&lines);
        self.0.append(&mut lines);
        self.show(&each.finish(&world, SortKey::default()), &world.damage);
        self.show(&functions.finish(&world), &[]);
        self.show(&spans.finish(&world), &[]);
        self.show(&lane.finish(&world), &[]);
        self.show(&steals.finish(&world), &[]);
        self.show(&preemptions.finish(&world), &[]);
        self.show(&gate.finish(&world).summary, &[]);
        self.draw(&profile.finish(&world), &world.damage);
        self.judge(vec![leaks.census(&world, "trace")]);
        Some(world.now)
    }

    fn statistics(&mut self, trace: &Trace, scope: &Scope, choice: usize) -> Option<()> {
        let requests = (Tasks::new(Filter::default()), Regions::new(Filter::default()));
        let lines = Schedtrace::new(None, choice.is_multiple_of(2));
        let mut all = (Latency::default(), Gc::default(), requests, lines);
        let world = trace.run(scope, &mut all).ok()?;
        let (latency, gc, (tasks, regions), lines) = all;
        self.show(&latency.finish(&world), &[]);
        self.show(&gc.finish(&world), &[]);
        self.show(&tasks.finish(&world), &[]);
        self.show(&regions.finish(&world), &[]);
        lines.finish(&world).iter().for_each(|view| self.show(view, &[]));
        // Alone, a summary asks for less order than the rest.
        let mut measures = Measures::default();
        let world = trace.run(scope, &mut measures).ok()?;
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

/// Every view of a trace, and of a part of it. Its length picks among the variants of a view.
pub fn render_all(trace: &Trace) -> Vec<u8> {
    let (mut out, choice) = (Rendered::default(), trace.bytes as usize);
    let Some(end) = out.window(trace, &Scope::everything(), choice) else { return out.0 };
    let part = Scope {
        from: Some(Nanos(end.0 / 3)),
        to: Some(Nanos(end.0 / 3 * 2 + 1)),
        ..Scope::default()
    };
    let selection =
        Selection { matching: Some("^main".parse().unwrap()), task: None, region: None };
    let scope = match choice % 3 {
        0 => selection.narrow(trace, part.clone()).unwrap_or(part),
        1 => part,
        _ => Scope::default(),
    };
    if scope.from.is_some() {
        out.window(trace, &scope, choice / 3);
    }
    out.statistics(trace, &scope, choice / 5);
    let focus = [
        Focus::Stalls,
        Focus::Goroutine(GoId::new(1)),
        Focus::Requests,
        Focus::Region("store".into()),
    ];
    let options =
        why::Options { scope: scope.clone(), focus: focus[choice % 4].clone(), slower_than: None };
    why::explain(trace, &options).iter().for_each(|view| out.show(view, &[]));
    // It repeats most of the passes above, so only some inputs go through it.
    if choice.is_multiple_of(7) {
        let report =
            Report::new("title".into(), leaks::judge(Vec::new(), &leaks::Options::default()));
        report
            .with_trace(trace, &scope)
            .iter()
            .for_each(|report| report.write(&mut out.0).unwrap());
    }
    _ = perfetto::export(trace, &scope, perfetto::Limits::default(), &mut out.0);
    _ = cut::cut(trace, scope.from, scope.to, &mut out.0);
    out.0
}

/// Opens bytes as a trace, and renders what there is.
pub fn trace(bytes: &[u8]) {
    match Trace::open(Input::from_bytes(bytes.into())) {
        Ok(trace) => drop(render_all(&trace)),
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
