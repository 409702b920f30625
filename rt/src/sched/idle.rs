//! Idle Ps and Ms: putting them to rest, pairing them up, and starting threads.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::fence;
use std::sync::{Arc, MutexGuard};
use std::thread::{self, JoinHandle};

use super::Shared;
use crate::atomics::lock;
use crate::claim::{Claim, Owner};
use crate::machine::{Local, Machine, MachineId, OUTSIDERS, Order, Thread};
use crate::processor::{ProcId, Processor};
use crate::state::ProcState;
use crate::trace::Tracing;

pub(crate) struct Slot {
    pub machine: Arc<Machine>,
    pub claim: Arc<Claim<Local>>,
    /// Here while no thread is this M.
    owner: Option<Owner<Local>>,
    pub thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub(crate) struct Pools {
    /// By id, each P that no M holds. A P is always here or in a `Local`, so a freeze finds them all.
    pub resting: Vec<Option<Box<Processor>>>,
    pub idle_procs: Vec<ProcId>,
    pub machines: Vec<Slot>,
    pub idle_machines: Vec<MachineId>,
    /// Machines whose thread has ended.
    retired: Vec<MachineId>,
    /// Worker threads alive.
    pub threads: usize,
    /// Those that sleep until their one goroutine runs. They do not count against the limit, since
    /// it takes another thread to wake them.
    pub idle_locked: usize,
    pub sysmon_asleep: bool,
}

impl Pools {
    pub fn add_machine(&mut self, tracing: &Tracing) -> MachineId {
        let id = self.machines.len() as MachineId;
        let machine = Arc::new(Machine::new(id));
        let owner = Owner::new(Local::new(machine.clone(), tracing.for_thread(id)));
        self.machines.push(Slot {
            machine,
            claim: owner.claim().clone(),
            owner: Some(owner),
            thread: None,
        });
        id
    }

    pub fn take_owner(&mut self, id: MachineId) -> Owner<Local> {
        self.machines[id as usize].owner.take().expect("an M has one thread at a time")
    }

    pub fn has_thread(&self, id: MachineId) -> bool {
        id != OUTSIDERS && !self.retired.contains(&id)
    }

    pub fn machine_count(&self) -> usize {
        self.machines.len()
    }

    pub fn claims(&self) -> Vec<Arc<Claim<Local>>> {
        self.machines.iter().map(|slot| slot.claim.clone()).collect()
    }

    fn retire(&mut self, id: MachineId) {
        self.retired.push(id);
        self.threads -= 1;
    }
}

impl Shared {
    /// Go's `wakep`: starts a spinning M if a P is idle and none is spinning. The caller is inside a
    /// claim, and has fenced since it published its work.
    #[inline(always)]
    pub fn wake_proc(&self) {
        if self.searchers.must_wake() {
            self.start_spinner();
        }
    }

    pub fn fence_and_wake_proc(&self) {
        fence(SeqCst);
        self.wake_proc();
    }

    #[cold]
    fn start_spinner(&self) {
        let mut pools = lock(&self.pools);
        let can_start = self.can_start_machine(&pools);
        match can_start.then(|| self.reserve_idle_proc(&mut pools)).flatten() {
            Some(proc) => self.start_machine(pools, proc, true),
            None => {
                self.searchers.nobody_woken();
                drop(pools);
                if !can_start {
                    // At the limit of threads, the M that waits for timers and sockets has to do.
                    self.events.interrupt();
                }
            }
        }
    }

    pub fn can_start_machine(&self, pools: &Pools) -> bool {
        !pools.idle_machines.is_empty() || pools.threads - pools.idle_locked < self.limits.most
    }

    /// Takes a P off the idle list. It stays in `resting` until its M fetches it.
    fn reserve_idle_proc(&self, pools: &mut Pools) -> Option<ProcId> {
        let id = pools.idle_procs.pop()?;
        self.searchers.set_idle_procs(pools.idle_procs.len());
        self.proc(id).state.change(ProcState::Idle, ProcState::Running);
        if std::mem::take(&mut pools.sysmon_asleep) {
            self.coarse_clock.advance();
            self.sysmon_alarm.notify_one();
        }
        Some(id)
    }

    /// Makes a reserved P, which is in `resting`, idle or stopped.
    fn rest(&self, pools: &mut Pools, id: ProcId) {
        if self.stopping.load(Relaxed) {
            self.proc(id).state.change(ProcState::Running, ProcState::Stopped);
        } else {
            self.proc(id).state.change(ProcState::Running, ProcState::Idle);
            pools.idle_procs.push(id);
            self.searchers.set_idle_procs(pools.idle_procs.len());
        }
    }

    /// Sends an idle or new M for a reserved P.
    fn start_machine(&self, mut pools: MutexGuard<'_, Pools>, proc: ProcId, spinning: bool) {
        let order = Order::Work { proc, spinning };
        if let Some(id) = pools.idle_machines.pop() {
            let machine = pools.machines[id as usize].machine.clone();
            drop(pools);
            return machine.send(order);
        }
        let id = pools.retired.pop().unwrap_or_else(|| pools.add_machine(&self.tracing));
        pools.threads += 1;
        drop(pools);
        let shared = self.arc();
        let thread =
            thread::Builder::new().name(format!("gmp-m{id}")).stack_size(self.limits.stack_bytes);
        let spawned = thread.spawn(move || {
            let owner = lock(&shared.pools).take_owner(id);
            let owner = Thread::run(shared.clone(), owner, |thread| thread.work(order));
            let mut pools = lock(&shared.pools);
            pools.machines[id as usize].owner = Some(owner);
            pools.retire(id);
            shared.sysmon_alarm.notify_one();
        });
        let mut pools = lock(&self.pools);
        match spawned {
            Ok(thread) => pools.machines[id as usize].thread = Some(thread),
            // The system has no thread to give. sysmon tries again for as long as work waits.
            Err(_) => {
                pools.retire(id);
                self.rest(&mut pools, proc);
                if spinning {
                    self.searchers.nobody_woken();
                }
            }
        }
    }

    /// Makes Ps up to `count` exist, stopped, and the others dead. No M holds any of those that change.
    /// Returns the goroutines that were queued on Ps now dead.
    pub fn resize(&self, pools: &mut Pools, count: usize) -> Vec<crate::task::Goroutine> {
        for id in pools.resting.len()..count {
            let processor = Processor::new(id as ProcId, self.tracing.for_proc(id as ProcId));
            assert!(self.procs[id].set(processor.public.clone()).is_ok());
            pools.resting.push(Some(processor));
            self.procs_made.store(id + 1, Release);
        }
        let (before, mut displaced) = (self.gomaxprocs.swap(count, Relaxed), Vec::new());
        for id in before..count {
            self.proc(id as ProcId).state.change(ProcState::Dead, ProcState::Stopped);
        }
        for id in count..before {
            let processor = pools.resting[id].as_ref().expect("the world is stopped");
            processor.public.state.change(ProcState::Stopped, ProcState::Dead);
            displaced.extend(processor.queue.take_next());
            displaced.extend(std::iter::from_fn(|| processor.queue.pop()));
        }
        displaced
    }

    /// Puts every stopped P on the idle list, so that those with work, then the lowest, go first.
    pub fn release_stopped_procs(&self, pools: &mut Pools) {
        for proc in self.all_procs().filter(|proc| proc.state.get() == ProcState::Stopped) {
            proc.state.change(ProcState::Stopped, ProcState::Idle);
            pools.idle_procs.push(proc.id);
        }
        pools
            .idle_procs
            .sort_by_cached_key(|&id| (!self.proc(id).queue.is_empty(), std::cmp::Reverse(id)));
        self.searchers.set_idle_procs(pools.idle_procs.len());
    }

    /// Stops the idle Ps, and tells Ms to stop theirs. False if the world is being stopped already.
    pub fn begin_stopping(&self, pools: &mut Pools) -> bool {
        if self.stopping.swap(true, Relaxed) {
            return false;
        }
        for id in pools.idle_procs.drain(..) {
            self.proc(id).state.change(ProcState::Idle, ProcState::Stopped);
        }
        self.searchers.set_idle_procs(0);
        true
    }

    /// Starts an M for each idle P that has work, and one more to search. The caller is inside a claim.
    pub fn start_procs_with_work(&self) {
        loop {
            let mut pools = lock(&self.pools);
            let has_work =
                pools.idle_procs.last().is_some_and(|&id| !self.proc(id).queue.is_empty());
            let before = pools.idle_procs.len();
            if !has_work || !self.can_start_machine(&pools) {
                break;
            }
            let proc = self.reserve_idle_proc(&mut pools).expect("the list is not empty");
            self.start_machine(pools, proc, false);
            if self.searchers.idle_procs() >= before {
                break;
            }
        }
        self.fence_and_wake_proc();
    }
}

impl Local {
    /// Takes a P that was reserved for this M.
    pub fn fetch_proc(&mut self, pools: &mut Pools, id: ProcId) {
        let processor =
            pools.resting[id as usize].take().expect("a reserved P rests until it is fetched");
        processor.public.holder.store(self.machine.id, Relaxed);
        processor.public.progress.slices.bump();
        self.machine.show_proc(Some(id));
        self.machine.set_preemption(None);
        self.proc = Some(processor);
        self.trace_proc_start();
    }

    pub fn take_idle_proc(&mut self, shared: &Shared) -> bool {
        let mut pools = lock(&shared.pools);
        shared.reserve_idle_proc(&mut pools).map(|id| self.fetch_proc(&mut pools, id)).is_some()
    }

    /// A goroutine that lost its P, and is making work, takes an idle one rather than wake an M for it.
    #[cold]
    pub fn regain_proc(&mut self, shared: &Shared) {
        if self.goroutine.is_none() || self.in_syscall || shared.searchers.idle_procs() == 0 {
            return;
        }
        let mut pools = lock(&shared.pools);
        if let Some(id) = shared.reserve_idle_proc(&mut pools) {
            self.trace_spare_stop();
            self.fetch_proc(&mut pools, id);
        }
    }

    /// Lets go of the P, which is left reserved. A goroutine being polled goes on without it.
    pub fn drop_proc<'a>(&mut self, shared: &'a Shared) -> (MutexGuard<'a, Pools>, ProcId) {
        self.trace_proc_stop();
        let processor = self.proc.take().expect("the M holds a P");
        let id = processor.public.id;
        if self.in_syscall {
            processor.public.state.change(ProcState::Syscall, ProcState::Running);
        }
        processor.public.holder.store(0, Relaxed);
        self.machine.show_proc(None);
        self.trace_spare_start();
        let mut pools = lock(&shared.pools);
        pools.resting[id as usize] = Some(processor);
        (pools, id)
    }

    /// Leaves the P idle, or stopped if the world is.
    pub fn rest_proc(&mut self, shared: &Shared) {
        let (mut pools, id) = self.drop_proc(shared);
        shared.rest(&mut pools, id);
    }

    /// Go's `handoffp`: gives up the P, and sees that its work, timers and sockets are looked after.
    pub fn hand_off_proc(&mut self, shared: &Shared) {
        let (mut pools, id) = self.drop_proc(shared);
        let has_work = !shared.proc(id).queue.is_empty() || shared.global_len() > 0;
        if has_work && !shared.stopping.load(Relaxed) && shared.can_start_machine(&pools) {
            return shared.start_machine(pools, id, false);
        }
        shared.rest(&mut pools, id);
        drop(pools);
        if shared.searchers.stop_searching(false, || shared.needs_a_searcher()) {
            shared.wake_proc();
        }
    }
}
