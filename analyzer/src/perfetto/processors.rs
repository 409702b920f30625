//! Ps as Perfetto's CPUs, and the stand-in threads that run there for goroutines without a track.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::canvas::Canvas;
use super::format::{Leaves, MAX_CPUS, Thread};
use super::plan::Plan;
use crate::Nanos;
use crate::timeline::{GoId, Goroutine, Name, Symbols};

/// The group of the runtime's own goroutines, and of wakers that are no goroutine.
pub const RUNTIME: &str = "runtime (GC and housekeeping)";
pub const UNKNOWN: &str = "(unknown function)";
/// The UI is slow to unfold a larger group.
const GROUP_SIZE: u32 = 1000;
/// Goroutine ids below this are their threads' ids.
const PLAIN_IDS: u64 = 1_000_000_000;
/// The most functions that one pool tells apart.
const POOL_WIDTH: usize = 7;
/// CPUs kept for goroutines that run without a P.
const SPARE_CPUS: usize = 64;

/// Hands out the ids of processes and threads, which must differ from every goroutine's.
pub struct Roster {
    last_id: u32,
    /// Each name's latest process, and how many threads the name has.
    groups: HashMap<Box<str>, (u32, u32)>,
}

impl Roster {
    pub fn new(plan: &Plan) -> Self {
        let highest =
            plan.drawn.iter().map(|(_, drawn)| drawn.id.get()).filter(|&id| id < PLAIN_IDS).max();
        let last_id = 10u32.pow(highest.unwrap_or(0).max(100).ilog10() + 1);
        Self { last_id, groups: HashMap::default() }
    }

    fn join(&mut self, canvas: &mut Canvas, group: &str) -> u32 {
        let (pid, members) = match self.groups.get_mut(group) {
            Some(known) => known,
            None => self.groups.entry(group.into()).or_default(),
        };
        if *members % GROUP_SIZE == 0 {
            self.last_id += 1;
            *pid = self.last_id;
            canvas.out.process(*pid, group);
        }
        *members += 1;
        *pid
    }

    /// A thread that is no one goroutine.
    pub fn thread(&mut self, canvas: &mut Canvas, group: &str, name: &str) -> Thread {
        let pid = self.join(canvas, group);
        self.last_id += 1;
        canvas.out.thread(pid, self.last_id, name)
    }

    /// A goroutine's thread. The UI puts the thread's id after `name`.
    pub fn goroutine(&mut self, canvas: &mut Canvas, group: &str, name: &str, id: GoId) -> Thread {
        if !(1..PLAIN_IDS).contains(&id.get()) {
            return self.thread(canvas, group, &format!("{name} {id}"));
        }
        let pid = self.join(canvas, group);
        canvas.out.thread(pid, id.get() as u32, name)
    }
}

/// Whom a stand-in stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cohort {
    Function(Name),
    Runtime,
    Unknown,
    /// What a full pool had no room to tell apart.
    Various,
}

impl Cohort {
    #[inline]
    pub fn of(goroutine: &Goroutine) -> Self {
        if goroutine.is_system {
            Self::Runtime
        } else {
            goroutine.function.map_or(Self::Unknown, Self::Function)
        }
    }
}

struct Pooled {
    cohort: Cohort,
    stand_in: usize,
    busy: Nanos,
}

#[derive(Default)]
struct Cpu {
    is_busy: bool,
    /// Short runs since `pooled_since`, added up and not yet written.
    pool: SmallVec<[Pooled; POOL_WIDTH + 1]>,
    pooled_since: Nanos,
    stand_ins: Vec<Thread>,
    cohorts: HashMap<Cohort, usize>,
}

pub struct Processors {
    pub roster: Roster,
    cpus: Vec<Cpu>,
    /// CPUs below this are the Ps of the same number.
    procs: usize,
    start: Nanos,
    grain: Nanos,
}

impl Processors {
    pub fn new(canvas: &mut Canvas, plan: &Plan, start: Nanos) -> Self {
        let procs = plan.procs.min((MAX_CPUS - SPARE_CPUS) as u64) as usize;
        canvas.out.cpus(procs, start.0);
        let cpus = (0..procs).map(|_| Cpu::default()).collect();
        Self { roster: Roster::new(plan), cpus, procs, start, grain: plan.grain }
    }

    /// Takes the CPU of the P with this number or, without one, a spare CPU.
    #[inline]
    pub fn claim(&mut self, canvas: &mut Canvas, p: Option<u64>) -> Option<usize> {
        let own = p.filter(|&p| p < self.procs as u64 && !self.cpus[p as usize].is_busy);
        let cpu = own.map(|p| p as usize).or_else(|| self.spare(canvas))?;
        self.cpus[cpu].is_busy = true;
        Some(cpu)
    }

    #[cold]
    fn spare(&mut self, canvas: &mut Canvas) -> Option<usize> {
        let cpu = (self.procs..MAX_CPUS)
            .find(|&cpu| self.cpus.get(cpu).is_none_or(|cpu| !cpu.is_busy))?;
        if cpu == self.cpus.len() {
            self.cpus.push(Cpu::default());
            canvas.out.cpus(self.cpus.len(), self.start.0);
        }
        Some(cpu)
    }

    #[inline]
    pub fn release(&mut self, cpu: usize) {
        self.cpus[cpu].is_busy = false;
    }

    /// A CPU on which nothing runs.
    pub fn idle(&self) -> Option<usize> {
        self.cpus.iter().position(|cpu| !cpu.is_busy)
    }

    /// Adds a run of a goroutine without a track.
    #[inline]
    pub fn pool(
        &mut self,
        canvas: &mut Canvas,
        cpu: usize,
        cohort: Cohort,
        run: (Nanos, Nanos),
        symbols: &Symbols,
    ) {
        let (start, end) = run;
        if end - self.cpus[cpu].pooled_since >= self.grain {
            self.drain(canvas, cpu);
        }
        let Cpu { pool, pooled_since, .. } = &mut self.cpus[cpu];
        if pool.is_empty() {
            *pooled_since = start;
        }
        let known = pool.iter().position(|pooled| pooled.cohort == cohort);
        match known.or((pool.len() > POOL_WIDTH).then_some(POOL_WIDTH)) {
            Some(index) => pool[index].busy += end - start,
            None => {
                let cohort = if pool.len() == POOL_WIDTH { Cohort::Various } else { cohort };
                let stand_in = self.enlist(canvas, cpu, cohort, symbols);
                self.cpus[cpu].pool.push(Pooled { cohort, stand_in, busy: end - start });
            }
        }
    }

    /// Writes a CPU's pooled runs back to back, from when the first began.
    #[inline]
    pub fn drain(&mut self, canvas: &mut Canvas, cpu: usize) {
        let Cpu { pool, pooled_since, stand_ins, .. } = &mut self.cpus[cpu];
        let mut at = pooled_since.0;
        for &Pooled { stand_in, busy, .. } in pool.iter() {
            canvas.out.run(cpu, at, &mut stand_ins[stand_in]);
            at = at.saturating_add(busy.0);
            canvas.out.stop(cpu, at, &mut stand_ins[stand_in], Leaves::Sleeping);
            at = at.saturating_add(1);
        }
        pool.clear();
    }

    /// Returns the first spare CPU, if any was needed.
    pub fn finish(&mut self, canvas: &mut Canvas) -> Option<usize> {
        (0..self.cpus.len()).for_each(|cpu| self.drain(canvas, cpu));
        (self.cpus.len() > self.procs).then_some(self.procs)
    }

    /// The thread that stands for a cohort on a CPU. A thread can be on only one at a time.
    pub fn stand_in(
        &mut self,
        canvas: &mut Canvas,
        cpu: usize,
        cohort: Cohort,
        symbols: &Symbols,
    ) -> &Thread {
        let stand_in = self.enlist(canvas, cpu, cohort, symbols);
        &self.cpus[cpu].stand_ins[stand_in]
    }

    #[inline]
    fn enlist(
        &mut self,
        canvas: &mut Canvas,
        cpu: usize,
        cohort: Cohort,
        symbols: &Symbols,
    ) -> usize {
        let Cpu { cohorts, stand_ins, .. } = &mut self.cpus[cpu];
        *cohorts.entry(cohort).or_insert_with(|| {
            let group = match cohort {
                Cohort::Function(function) => symbols.name(function),
                Cohort::Runtime => RUNTIME,
                Cohort::Unknown => UNKNOWN,
                Cohort::Various => "(short runs of various functions)",
            };
            stand_ins.push(self.roster.thread(
                canvas,
                group,
                &format!("other goroutines (P{cpu})"),
            ));
            stand_ins.len() - 1
        })
    }
}
