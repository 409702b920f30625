//! Turns generations over, on the flusher thread and on request, and hands them to the outputs.
//!
//! Recording is on while there is an output. Nothing here waits for a disk.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::Parker;

use crate::generation::{Generation, GoroutineStatus, Roster, Sample, Turn};
use crate::supply::{GENERATION_BYTES, Supply};
use crate::{Buffer, Epoch, clock};

const GENERATION_TIME: Duration = Duration::from_secs(1);
/// Every generation restates every goroutine, so with many of them generations must be longer.
const BUDGET_PER_GOROUTINE: usize = 64;

/// What the recorder needs from the scheduler that it records.
pub trait Scheduler: Send + Sync {
    /// Holds every writer still, and carries out `turn`.
    fn turn(&self, turn: &mut Turn<'_>);

    /// Lists the runnable and waiting goroutines whose marks it can claim in `epoch`.
    fn census(&self, epoch: Epoch) -> Vec<GoroutineStatus>;
}

/// Where finished generations go. None of these calls may block.
pub(crate) trait Outlet: Send + Sync {
    fn accept(&self, generation: &Arc<Generation>, last: bool);

    /// No more will come.
    fn close(&self) {}

    /// The largest generation that suits it.
    fn generation_bytes(&self) -> usize {
        GENERATION_BYTES
    }
}

#[derive(Default)]
struct Session {
    outlets: Vec<Arc<dyn Outlet>>,
    /// The generation being recorded, and when it began.
    current: Option<(Roster, Instant)>,
    epochs: u32,
    flusher: Option<JoinHandle<()>>,
    /// The flusher takes this with it, and leaves it here when it ends.
    parker: Option<Parker>,
    closed: bool,
}

/// The tracer of one scheduler.
pub struct Recorder {
    scheduler: Weak<dyn Scheduler>,
    supply: Arc<Supply>,
    session: Mutex<Session>,
    /// `None` while nothing is recorded.
    samples: Mutex<Option<Vec<Sample>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    /// A recorder that is switched off. It has no thread until it has an output.
    pub fn new(scheduler: Weak<dyn Scheduler>) -> Arc<Self> {
        let parker = Parker::new();
        let supply = Arc::new(Supply::new(parker.unparker().clone()));
        let session = Mutex::new(Session { parker: Some(parker), ..Session::default() });
        Arc::new(Self { scheduler, supply, session, samples: Mutex::new(None) })
    }

    /// An empty buffer. It holds no memory until it is written to.
    pub fn buffer(&self) -> Buffer {
        Buffer::new(self.supply.clone())
    }

    /// Adds a CPU sample to the generation being recorded.
    pub fn add_sample(&self, sample: Sample) {
        if let Some(samples) = &mut *lock(&self.samples) {
            samples.push(sample);
        }
    }

    /// Ends every recording at this moment, and refuses new ones.
    pub fn close(&self) {
        let mut session = lock(&self.session);
        session.closed = true;
        self.remove_outlets(&mut session, |_| true);
        let flusher = session.flusher.take();
        drop(session);
        if let Some(flusher) = flusher {
            // Its panic has been printed already.
            let _ = flusher.join();
        }
    }

    /// Sends `outlet` every generation from this moment on.
    pub(crate) fn attach(self: &Arc<Self>, outlet: Arc<dyn Outlet>) -> io::Result<()> {
        let mut session = lock(&self.session);
        if session.closed {
            return Err(io::Error::other("the runtime has shut down"));
        }
        // Calibrates the clock now, rather than while the scheduler is held still.
        clock::now();
        if let Some(parker) = session.parker.take() {
            let recorder = self.clone();
            let thread = thread::Builder::new().name("gmp-flusher".into());
            session.flusher = Some(
                thread
                    .spawn(move || crate::as_helper(|| recorder.flush(parker)))
                    .inspect_err(|_| session.closed = true)?,
            );
        }
        if let Some(finished) = self.turn(&mut session, true, false) {
            session.outlets.iter().for_each(|outlet| outlet.accept(&finished, false));
        }
        session.outlets.push(outlet);
        self.set_budget(&session);
        Ok(())
    }

    /// Sends `outlet` everything up to this moment, and no more.
    pub(crate) fn detach(&self, outlet: &dyn Outlet) {
        self.remove_outlets(&mut lock(&self.session), |other| std::ptr::addr_eq(other, outlet));
    }

    /// Sends every output everything up to this moment.
    pub(crate) fn catch_up(&self) {
        self.advance(&mut lock(&self.session), true);
    }

    fn remove_outlets(&self, session: &mut Session, leaves: impl Fn(&dyn Outlet) -> bool) {
        let leaving = session.outlets.iter().filter(|outlet| leaves(&***outlet)).count();
        if leaving == 0 {
            return;
        }
        let stays_on = leaving < session.outlets.len();
        if let Some(finished) = self.turn(session, stays_on, true) {
            session.outlets.iter().for_each(|outlet| outlet.accept(&finished, leaves(&**outlet)));
        }
        session
            .outlets
            .extract_if(.., |outlet| leaves(&**outlet))
            .for_each(|outlet| outlet.close());
        self.set_budget(session);
        self.supply.call_flusher();
    }

    fn advance(&self, session: &mut Session, for_snapshot: bool) {
        if session.current.is_some()
            && let Some(finished) = self.turn(session, true, for_snapshot)
        {
            session.outlets.iter().for_each(|outlet| outlet.accept(&finished, false));
            self.set_budget(session);
        }
    }

    fn set_budget(&self, session: &Session) {
        let wanted = session.outlets.iter().map(|outlet| outlet.generation_bytes()).min();
        let goroutines = session.current.as_ref().map_or(0, |(roster, _)| roster.goroutines.len());
        self.supply
            .set_budget(wanted.unwrap_or(GENERATION_BYTES).max(goroutines * BUDGET_PER_GOROUTINE));
    }

    /// Ends the current generation, if there is one, and begins another if recording `goes_on`.
    fn turn(
        &self,
        session: &mut Session,
        goes_on: bool,
        last_for_someone: bool,
    ) -> Option<Arc<Generation>> {
        let ending = session.current.take();
        let scheduler = self.scheduler.upgrade()?;
        session.epochs = session.epochs.checked_add(1).unwrap_or(1);
        let next = Epoch::new(session.epochs).filter(|_| goes_on);
        let mut turn = Turn::new(&self.supply, next, last_for_someone);
        scheduler.turn(&mut turn);
        let Turn { mut buffers, first_free_string, mut roster, .. } = turn;
        let (end, began) = (roster.time, Instant::now());
        let samples = self.take_samples(end, goes_on);
        if let Some(epoch) = next {
            roster.goroutines = scheduler.census(epoch);
            session.current = Some((roster, began));
        }
        let (mut roster, _) = ending?;
        buffers
            .iter_mut()
            .for_each(|buffer| roster.goroutines.extend(std::mem::take(&mut buffer.statuses)));
        Some(Arc::new(Generation {
            roster: Arc::new(roster),
            end,
            buffers,
            samples,
            first_free_string,
        }))
    }

    fn take_samples(&self, end: clock::Ticks, goes_on: bool) -> Vec<Sample> {
        let mut pending = lock(&self.samples);
        let (taken, later) =
            pending.take().into_iter().flatten().partition(|sample| sample.time < end);
        *pending = goes_on.then_some(later);
        taken
    }

    fn flush(&self, parker: Parker) {
        loop {
            let mut session = lock(&self.session);
            let Some(deadline) =
                session.current.as_ref().map(|(_, began)| *began + GENERATION_TIME)
            else {
                self.supply.release_blocks();
                session.parker = Some(parker);
                return;
            };
            if Instant::now() >= deadline || self.supply.is_over_budget() {
                self.advance(&mut session, false);
            } else {
                drop(session);
                parker.park_deadline(deadline);
            }
        }
    }
}
