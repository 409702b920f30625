//! Samples a trace as `GODEBUG=schedtrace` would have sampled the program.
//!
//! A sample is taken when the first later record arrives. The world already includes that record, so it
//! is looked past.

use gmpscope_wire::extension::Queue;

use super::SchedtraceView;
use super::sample::{Detail, GoroutineCounts, GoroutineDetail, ProcDetail, Sample, ThreadDetail};
use crate::analysis::queues::{Queues, Route};
use crate::dense::Dense;
use crate::timeline::{
    ActivityKind, Analysis, Cause, Fact, Note, Proc, ProcState, ProcTransition, Sched, Slot, Span,
    State, Thread, Transition, World,
};
use crate::{Nanos, limits};

/// Without an interval, it starts fine and grows tenfold whenever there are this many samples.
const ENOUGH: usize = 50;
const ENOUGH_DETAIL: usize = 10;
const SECOND: Nanos = Nanos::secs(1);

/// The samples would not fit in memory.
#[derive(Debug, thiserror::Error)]
#[error(
    "that is over {} lines and queue lengths: use a longer --interval, or --from and --to",
    limits::SCHED_ITEMS
)]
pub struct TooManySamples;

#[derive(Clone, Copy, Default)]
struct ProcTally {
    /// `None` while its state is unknown.
    held: Option<(ProcState, Option<Thread>)>,
    ticks: u64,
    syscalls: u64,
}

/// Rebuilds `SCHED` lines.
pub struct Schedtrace {
    interval: Nanos,
    is_adaptive: bool,
    detail: bool,
    next: Nanos,
    queues: Queues,
    procs: Dense<Proc, ProcTally>,
    /// Threads that have held a P or a goroutine.
    threads: Dense<Thread, bool>,
    thread_count: u64,
    /// The P for which each thread last stole.
    thieves: Dense<Thread, Option<Proc>>,
    counts: [u64; State::COUNT],
    gomaxprocs: Option<u64>,
    stops: u32,
    samples: Vec<Sample>,
    items: u64,
}

impl Default for Schedtrace {
    fn default() -> Self {
        Self::new(None, false)
    }
}

impl Analysis for Schedtrace {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, closed, opened, .. } = transition;
        if transition.cause == Cause::End {
            return self.advance(*at + Nanos(1), None, world);
        }
        self.advance(*at, Some((*g, closed)), world);
        self.counts[closed.state as usize] = self.counts[closed.state as usize].saturating_sub(1);
        self.counts[opened.state as usize] += 1;
        if let (Some(arrival), Some(p)) = (self.queues.goroutine(transition, world), opened.proc) {
            self.procs.entry(p).ticks +=
                u64::from(arrival.route != Route::Runnext && closed.cause != Cause::Switch);
        } else if opened.state == State::Syscall {
            self.meet(opened.thread);
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        self.advance(transition.at, None, world);
        self.queues.proc(transition);
        let (proc, thread) = (self.procs.entry(transition.p), world.proc(transition.p).thread);
        proc.held = Some((transition.to, thread));
        proc.syscalls += u64::from(transition.to == ProcState::Syscall);
        self.meet(thread);
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        self.advance(note.at.min(world.now), None, world);
        self.queues.note(note, world);
        match (note.fact, note.thread) {
            (Fact::Gomaxprocs(procs), _) => self.resize(procs.into()),
            (Fact::Begin(activity), _) if activity.kind == ActivityKind::StopTheWorld => {
                self.stops += 1
            }
            (Fact::End { activity, .. }, _) if activity.kind == ActivityKind::StopTheWorld => {
                self.stops = self.stops.saturating_sub(1)
            }
            (Fact::Sched(Sched::Placed { g, queue, p }), _) => {
                self.queues.correct(g, queue, p, world)
            }
            (Fact::Sched(Sched::Steal { thief, .. }), Some(thread)) => {
                *self.thieves.entry(thread) = Some(thief)
            }
            (Fact::Sched(Sched::Stolen { g }), Some(thread)) => {
                self.queues.correct(g, Queue::Local, *self.thieves.entry(thread), world)
            }
            _ => {}
        }
    }

    fn gap(&mut self, _: Nanos, end: Nanos, world: &World) {
        self.next = self.next.max(self.tick_from(end, world));
    }

    fn has_given_up(&self) -> bool {
        self.items > limits::SCHED_ITEMS
    }
}

impl Schedtrace {
    /// Samples at each `interval`. The default is a second, or less in a short trace.
    pub fn new(interval: Option<Nanos>, detail: bool) -> Self {
        Self {
            interval: interval.unwrap_or(Nanos::millis(if detail { 100 } else { 1 })).max(Nanos(1)),
            is_adaptive: interval.is_none(),
            detail,
            next: Nanos::ZERO,
            queues: Queues::default(),
            procs: Dense::default(),
            threads: Dense::default(),
            thread_count: 0,
            thieves: Dense::default(),
            counts: <_>::default(),
            gomaxprocs: None,
            stops: 0,
            samples: Vec::new(),
            items: 0,
        }
    }

    #[inline(always)]
    fn meet(&mut self, thread: Option<Thread>) {
        self.thread_count += u64::from(
            thread.is_some_and(|thread| !std::mem::replace(self.threads.entry(thread), true)),
        );
    }

    #[cold]
    fn resize(&mut self, procs: u64) {
        // The first value is stated just after the start, and holds from there.
        if self.gomaxprocs.replace(procs).is_none() {
            self.samples.iter_mut().for_each(|sample| set_gomaxprocs(sample, procs));
        }
    }

    fn tick_from(&self, time: Nanos, world: &World) -> Nanos {
        world.start
            + Nanos(
                (time - world.start).0.div_ceil(self.interval.0).saturating_mul(self.interval.0),
            )
    }

    /// Takes the samples due before `until`. `before` is a goroutine's span as it was until then.
    #[inline(always)]
    fn advance(&mut self, until: Nanos, before: Option<(Slot, &Span)>, world: &World) {
        if self.next < until {
            self.catch_up(until, before, world);
        }
    }

    #[cold]
    fn catch_up(&mut self, until: Nanos, before: Option<(Slot, &Span)>, world: &World) {
        if self.next < world.start {
            self.next = world.start;
            // A window opens on threads that were at work before it.
            world.threads().for_each(|(thread, _)| self.meet(Some(thread)));
        }
        while self.next < until && !self.has_given_up() {
            let sample = self.sample(before, world);
            self.items += items_in(&sample);
            self.samples.push(sample);
            let enough = if self.detail { ENOUGH_DETAIL } else { ENOUGH };
            if self.is_adaptive && self.interval < SECOND && self.samples.len() > enough {
                self.interval.0 *= 10;
                self.samples.retain(|sample| {
                    (sample.time_ns - world.start).0.is_multiple_of(self.interval.0)
                });
                self.items = self.samples.iter().map(items_in).sum();
            }
            self.next = self.tick_from(self.next + Nanos(1), world);
        }
    }

    fn sample(&self, before: Option<(Slot, &Span)>, world: &World) -> Sample {
        let tally = |p| self.procs.get(p).copied().unwrap_or_default();
        let exists = |id| self.gomaxprocs.is_none_or(|procs| id < procs);
        let mut procs: Vec<_> = world
            .procs()
            .filter(|(_, proc)| exists(proc.id))
            .map(|(p, proc)| (proc.id, p, tally(p)))
            .collect();
        procs.sort_unstable_by_key(|&(id, ..)| id);
        let count = |wanted| {
            procs
                .iter()
                .filter(|(.., proc)| proc.held.is_some_and(|(state, _)| state == wanted))
                .count() as u64
        };
        let (active, in_syscall) = (count(ProcState::Running), count(ProcState::Syscall));
        let [running, runnable, waiting, syscall, ..] = self.counts;
        let local_queues: Vec<_> =
            procs.iter().map(|&(_, p, _)| self.queues.ring_len(p) as u64).collect();
        let local = local_queues.iter().sum::<u64>()
            + procs.iter().filter(|&&(_, p, _)| self.queues.has_runnext(p)).count() as u64;
        let mut sample = Sample {
            time_ns: self.next,
            gomaxprocs: None,
            idleprocs: Some(procs.len() as u64 - active - in_syscall),
            // sysmon never holds a P.
            threads: self.thread_count + 1,
            spinningthreads: Some(active.saturating_sub(running)),
            needspinning: None,
            idlethreads: self.thread_count.saturating_sub(active.max(running) + syscall),
            runqueue: runnable.saturating_sub(local),
            local_queues,
            schedticks: Some(procs.iter().map(|(.., proc)| proc.ticks).collect()),
            runnable,
            goroutines: Some(GoroutineCounts { running, runnable, waiting, syscall }),
            detail: self.detail.then(|| Box::new(self.detail(&procs, before, world))),
        };
        self.gomaxprocs.into_iter().for_each(|procs| set_gomaxprocs(&mut sample, procs));
        sample
    }

    fn detail(
        &self,
        procs: &[(u64, Proc, ProcTally)],
        before: Option<(Slot, &Span)>,
        world: &World,
    ) -> Detail {
        let thread_id = |thread| world.thread(thread).id;
        let mut threads = Dense::<Thread, _>::default();
        world.threads().for_each(|(_, machine)| {
            _ = threads.push(ThreadDetail { id: machine.id, proc: None, goroutine: None })
        });

        let others =
            world.goroutines().filter(|&(g, _)| before.is_none_or(|(changed, _)| changed != g));
        let spans = others
            .map(|(g, goroutine)| (g, &goroutine.span))
            .chain(before.filter(|(_, span)| span.state.is_live()));
        let mut goroutines = Vec::new();
        for (g, span) in spans {
            let (id, thread) = (
                world.goroutine(g).id,
                span.thread.filter(|_| matches!(span.state, State::Running | State::Syscall)),
            );
            thread.into_iter().for_each(|thread| threads[thread].goroutine = Some(id));
            if world.share(g, self.next, self.next).is_some() {
                let reason =
                    world.symbols.reason(span.reason).filter(|_| span.state == State::Waiting);
                goroutines.push(GoroutineDetail {
                    id,
                    state: span.state,
                    reason,
                    thread: thread.map(thread_id),
                    function: world.function(g),
                });
            }
        }
        goroutines.sort_unstable_by_key(|goroutine| goroutine.id);

        let procs = procs.iter().map(|&(id, _, ProcTally { held, syscalls, .. })| {
            let (state, thread) = held.unwrap_or((ProcState::Idle, None));
            thread.into_iter().for_each(|thread| threads[thread].proc = Some(id));
            let status =
                u8::from(state == ProcState::Running) + 2 * u8::from(state == ProcState::Syscall);
            ProcDetail { id, status, syscalltick: syscalls, thread: thread.map(thread_id) }
        });
        let procs = procs.collect();
        let met =
            threads.into_entries().filter(|&(thread, _)| self.threads.get(thread) == Some(&true));
        let mut threads: Vec<_> = met.map(|(_, thread)| thread).collect();
        threads.sort_unstable_by_key(|thread| thread.id);
        Detail { gcwaiting: self.stops > 0, procs, threads, goroutines }
    }

    /// The samples.
    pub fn finish(self, _: &World) -> Result<SchedtraceView, TooManySamples> {
        if self.has_given_up() {
            Err(TooManySamples)
        } else {
            Ok(SchedtraceView::rebuilt(self.samples, self.interval))
        }
    }
}

/// Ps that the trace has not mentioned are idle.
fn set_gomaxprocs(sample: &mut Sample, procs: u64) {
    let busy = sample.local_queues.len() as u64 - sample.idleprocs.unwrap_or(0);
    (sample.gomaxprocs, sample.idleprocs) = (Some(procs), Some(procs.saturating_sub(busy)));
    for list in [&mut sample.local_queues].into_iter().chain(&mut sample.schedticks) {
        list.resize(procs.min(limits::PROCS) as usize, 0);
    }
}

fn items_in(sample: &Sample) -> u64 {
    let lines =
        sample.detail.as_ref().map_or(0, |detail| detail.threads.len() + detail.goroutines.len());
    (limits::SCHED_SAMPLE_ITEMS + sample.local_queues.len() + lines) as u64
}
