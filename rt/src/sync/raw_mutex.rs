//! The locking protocol of `Mutex`, without its data.
//!
//! A free mutex goes to whoever comes first, even past a queue: that keeps a running goroutine
//! running. But once the first in the queue has waited [`STARVATION`], unlocking hands it the mutex.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicBool, AtomicUsize, const_fn};
use crate::wait::bias;
use crate::wait::scheduler::{self, WaitReason};
use crate::wait::{Attempt, Backoff, End, Operation, Queue, SpinLock, Wakes};

/// Go's threshold.
const STARVATION: Duration = Duration::from_millis(1);
/// How often a goroutine tries again before it queues, if spinning may pay.
const SPINS: u32 = 3;

const FREE: usize = 0;
const LOCKED: usize = 1;
/// Unlocking must look at the queue. Set and cleared under the queue's lock, and only with `LOCKED`.
const CALL: usize = 2;
/// The guard is pinned inside its goroutine, so only that goroutine can release it.
const CONFINED: usize = 4;
/// The other bits are the cell of the goroutine that locked.
const FLAGS: usize = LOCKED | CALL | CONFINED;

/// What the word says while one holder has the mutex, apart from `CALL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder(usize);

impl Holder {
    #[inline]
    pub(super) fn current(confined: bool) -> Self {
        let confined = if confined { CONFINED } else { 0 };
        Self(scheduler::current_cell() | confined | LOCKED)
    }

    /// The cell of the goroutine that locked; 0 for any other thread.
    pub(crate) fn cell(self) -> usize {
        self.0 & !FLAGS
    }

    pub(crate) fn is_confined(self) -> bool {
        self.0 & CONFINED != 0
    }
}

/// The part of a mutex that exists once somebody has had to wait for it.
pub(crate) struct Contention {
    pub(crate) queue: Queue<Turn>,
    /// Whether a wait was woken to try again and has not yet. It then looks after the queue, so
    /// unlocking need not.
    woken: bool,
    /// Who holds the mutex, exactly while `CALL` is set: that holder cannot unlock without our lock.
    pub(crate) holder: Option<Holder>,
}

/// A wait's parcel.
pub(crate) struct Turn {
    holder: Holder,
    since: Option<Instant>,
    served: Served,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Served {
    NotYet,
    ToTryAgain,
    WithTheMutex,
}

impl Turn {
    #[inline]
    pub(super) fn new(holder: Holder) -> Self {
        Self { holder, since: None, served: Served::NotYet }
    }

    fn starves(&self) -> bool {
        self.since.is_some_and(|since| scheduler::elapsed(since) > STARVATION)
    }
}

pub(super) struct RawMutex {
    /// `FREE`, or a `Holder` and perhaps `CALL`. Taking it is Acquire, and freeing it Release.
    word: AtomicUsize,
    /// Whether `CALL` is known to be clear, so that a plain store unlocks; see `bias`. Written under the
    /// queue's lock.
    favoured: AtomicBool,
    /// Unlocks since the last that found a queue. Written by the holder.
    streak: std::sync::atomic::AtomicU32,
    contention: OnceLock<Arc<SpinLock<Contention>>>,
}

impl RawMutex {
    const_fn! {
        pub(super) fn new() -> Self {
            let mutex = Self { word: AtomicUsize::new(FREE), favoured: AtomicBool::new(false), streak: std::sync::atomic::AtomicU32::new(0), contention: OnceLock::new() };
            // Loom cannot see what a `OnceLock` orders.
            #[cfg(loom)]
            mutex.contention();
            mutex
        }
    }

    fn contention(&self) -> &SpinLock<Contention> {
        self.contention.get_or_init(|| {
            let contention = Contention { queue: Queue::new(), woken: false, holder: None };
            let contention = Arc::new(SpinLock::new(contention));
            #[cfg(not(loom))]
            crate::deadlock::watch(&contention);
            contention
        })
    }

    #[inline]
    pub(super) fn try_lock(&self, holder: Holder) -> bool {
        self.word.compare_exchange(FREE, holder.0, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn spin(&self, holder: Holder) -> bool {
        let mut backoff = Backoff::default();
        for _ in 0..SPINS {
            if self.word.load(Relaxed) & CALL != 0 || !scheduler::can_spin() {
                break;
            }
            backoff.pause();
            if self.word.load(Relaxed) == FREE && self.try_lock(holder) {
                return true;
            }
        }
        false
    }

    /// `holder` must be the one that the mutex was taken for.
    #[inline]
    pub(super) fn unlock(&self, holder: Holder) {
        if self.favoured.load(Relaxed) {
            // Loom does not order a store after a racing update that read the older value, as the memory
            // model does. To loom a swap is no fence, so it hides nothing.
            if cfg!(loom) {
                _ = self.word.swap(FREE, Release)
            } else {
                self.word.store(FREE, Release)
            }
            bias::light_fence();
            if !self.favoured.load(Relaxed) {
                self.make_up_for_call();
            }
            return;
        }
        let streak = self.streak.load(Relaxed) + 1;
        self.streak.store(streak % bias::STREAK, Relaxed);
        if streak == bias::STREAK {
            self.favour_holders();
        }
        if self.word.compare_exchange(holder.0, FREE, Release, Relaxed).is_err() {
            self.unlock_and_call();
        }
    }

    /// Call it with the mutex held.
    #[cold]
    pub(super) fn favour_holders(&self) {
        if bias::may_favour() {
            let contention = self.contention().lock();
            let is_quiet =
                contention.holder.is_none() && (contention.woken || contention.queue.is_empty());
            self.favoured.store(is_quiet, Relaxed);
        }
    }

    /// The favour was withdrawn while we unlocked, so our store may have wiped `CALL` out.
    #[cold]
    fn make_up_for_call(&self) {
        let mut wakes = Wakes::default();
        let mut contention = self.contention().lock();
        if !contention.woken {
            // Another holder may have been asked by now. If so, this asks it again.
            contention.holder = None;
            self.look_after_queue(&mut contention, &mut wakes);
        }
        drop(contention);
        wakes.deliver(None);
    }

    #[cold]
    fn unlock_and_call(&self) {
        self.streak.store(0, Relaxed);
        let mut wakes = Wakes::default();
        let mut contention = self.contention().lock();
        let next = contention.queue.first().filter(|turn| turn.starves()).map(|turn| turn.holder);
        if let Some(next) = next {
            let call = contention.queue.has_several();
            contention.holder = call.then_some(next);
            // Before the wait is served, as it may unlock at once.
            self.word.store(next.0 | if call { CALL } else { 0 }, Release);
            contention.queue.serve(&mut wakes, |turn| turn.served = Served::WithTheMutex);
        } else {
            contention.holder = None;
            self.word.store(FREE, Release);
            contention.wake_first(&mut wakes);
        }
        drop(contention);
        wakes.deliver(None);
    }

    /// Makes the holder's unlock look at the queue. Returns false if the mutex is free.
    fn ask_for_call(&self, contention: &mut Contention) -> bool {
        if self.favoured.load(Relaxed) {
            self.favoured.store(false, Relaxed);
            bias::heavy_fence();
        }
        // If the mutex is freed first this fails; if later, the unlock does. Nothing else is ordered.
        let asked =
            self.word.fetch_update(Relaxed, Relaxed, |word| (word != FREE).then_some(word | CALL));
        contention.holder = asked.ok().map(|word| Holder(word & !CALL));
        asked.is_ok()
    }

    /// With nobody woken, sees that the queue will move: by the holder's call, or a wake now.
    fn look_after_queue(&self, contention: &mut Contention, wakes: &mut Wakes) {
        if !contention.queue.is_empty() && !self.ask_for_call(contention) {
            contention.wake_first(wakes);
        }
    }
}

impl Contention {
    fn wake_first(&mut self, wakes: &mut Wakes) {
        self.woken = self.queue.serve(wakes, |turn| turn.served = Served::ToTryAgain).is_some();
    }
}

/// Takes the mutex for the parcel's holder.
pub(super) struct Take<'a> {
    pub(super) mutex: &'a RawMutex,
    pub(super) reason: WaitReason,
}

// SAFETY: always the queue in this mutex's `Contention`, which is made once, on the heap.
unsafe impl Operation for Take<'_> {
    type State = Contention;
    type Parcel = Turn;
    type Output = Holder;

    #[inline]
    fn reason(&self) -> WaitReason {
        self.reason
    }

    #[inline]
    fn lock(&self) -> &SpinLock<Contention> {
        self.mutex.contention()
    }

    #[inline]
    fn queue(contention: &mut Contention) -> &mut Queue<Turn> {
        &mut contention.queue
    }

    #[inline]
    fn shortcut(&self, turn: &mut Turn) -> Option<Holder> {
        self.mutex.spin(turn.holder).then_some(turn.holder)
    }

    fn attempt(
        &self,
        contention: &mut Contention,
        turn: &mut Turn,
        wakes: &mut Wakes,
    ) -> Attempt<Holder> {
        let again = std::mem::replace(&mut turn.served, Served::NotYet) == Served::ToTryAgain;
        contention.woken &= !again;
        loop {
            if self.mutex.try_lock(turn.holder) {
                if again {
                    self.mutex.look_after_queue(contention, wakes);
                }
                return Attempt::Done(turn.holder);
            }
            if contention.woken || self.mutex.ask_for_call(contention) {
                turn.since.get_or_insert_with(Instant::now);
                return Attempt::Blocked(if again { End::Front } else { End::Back });
            }
        }
    }

    #[inline]
    fn resume(&self, turn: &mut Turn) -> Option<Holder> {
        (turn.served == Served::WithTheMutex).then_some(turn.holder)
    }

    fn undo(&self, turn: &mut Turn) {
        if turn.served == Served::WithTheMutex {
            return self.mutex.unlock(turn.holder);
        }
        let mut wakes = Wakes::default();
        let mut contention = self.lock().lock();
        contention.woken = false;
        self.mutex.look_after_queue(&mut contention, &mut wakes);
        drop(contention);
        wakes.deliver(None);
    }
}
