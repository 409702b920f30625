//! Snapshots of live goroutines, read while they run.

use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::header::{GoId, Goroutine};
use crate::park::WaitReason;
use crate::runtime::Handle;
use crate::state::GoState;
use crate::time::CoarseClock;
use crate::trace::StackId;

/// One live goroutine at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GoroutineInfo {
    /// Its id.
    pub id: GoId,
    /// Its state.
    pub state: GoState,
    /// The type name of its future.
    pub entry: &'static str,
    /// Where it was started.
    pub created_at: &'static Location<'static>,
    /// The goroutine that started it, unless a plain thread did.
    pub creator: Option<GoId>,
    /// What it waits for, if it is parked.
    pub wait: Option<Wait>,
    /// How many wakers of it exist.
    pub wakers: u32,
    /// Whether code outside the runtime has ever cloned its waker.
    pub lent_waker: bool,
    /// Whether its [`JoinHandle`](crate::JoinHandle) exists, and so could abort it.
    pub joinable: bool,
    /// Changes each time it parks. Waiting in two snapshots with one epoch, it did not run between them.
    pub epoch: u64,
    /// Whether only one thread may run it.
    pub locked_to_thread: bool,
    /// Its header and future, without what the future owns on the heap.
    pub bytes: usize,
    /// The address of its cell, by which locks know it.
    pub(crate) cell: usize,
}

/// What a parked goroutine waits for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// The kind of wait.
    pub reason: WaitReason,
    /// Where it waits; unknown for a future from outside the runtime.
    pub site: Option<&'static Location<'static>>,
    /// The id of the channel, lock or goroutine, or 0.
    pub object: u64,
    /// Its call stack, if it parked while a trace was recorded.
    pub stack: Option<StackId>,
    /// For how long, to about 10 ms.
    pub waited: Duration,
    /// How many of the runtime's futures it awaits at once. The other fields describe the last.
    pub count: u8,
}

/// The memory of a runtime's goroutines, without what their futures own on the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Bytes of the live goroutines' headers and futures.
    pub held: usize,
    /// Bytes of all cells, including those kept for later goroutines.
    pub pooled: usize,
}

fn snapshot(goroutine: Goroutine, now: u32) -> Option<GoroutineInfo> {
    let (id, seen, state) = (goroutine.id(), goroutine.signal.load(), goroutine.state.get());
    if matches!(state, GoState::Idle | GoState::Dead) || seen.is_done() {
        return None;
    }
    let (entry, wait) = (goroutine.entry(), goroutine.wait());
    let wait = seen.is_parked().then(|| Wait {
        reason: wait.reason,
        site: wait.site,
        object: wait.object,
        stack: wait.stack,
        waited: CoarseClock::between(goroutine.parked_at.load(Relaxed), now),
        count: goroutine.waits(),
    });
    let info = GoroutineInfo {
        id,
        // The flag decides, since the counts below come from the same load.
        state: match state {
            _ if seen.is_parked() => GoState::Waiting,
            GoState::Waiting => GoState::Runnable,
            state => state,
        },
        entry: entry.type_name,
        created_at: entry.spawned_at,
        creator: goroutine.creator(),
        wait,
        wakers: goroutine.wakers(seen),
        lent_waker: seen.is_lent(),
        joinable: seen.is_joinable(),
        epoch: seen.parks(),
        locked_to_thread: goroutine.locked_to.load(Relaxed) != 0,
        bytes: goroutine.vtable().bytes,
        cell: goroutine.as_raw().addr(),
    };
    // Otherwise the cell has gone to another goroutine meanwhile.
    (goroutine.id() == id).then_some(info)
}

impl Handle {
    pub(crate) fn live(&self) -> impl Iterator<Item = GoroutineInfo> {
        let now = self.shared.coarse_clock.advance();
        self.shared.pool.cells().filter_map(move |goroutine| snapshot(goroutine, now))
    }

    /// Every live goroutine, by id. Nothing is stopped, so each is seen at a moment of its own.
    pub fn goroutines(&self) -> Vec<GoroutineInfo> {
        let mut goroutines: Vec<_> = self.live().collect();
        goroutines.sort_unstable_by_key(|goroutine| goroutine.id);
        goroutines
    }

    /// The bytes that goroutines hold. It takes time in proportion to their number.
    pub fn memory(&self) -> Memory {
        Memory {
            held: self.live().map(|goroutine| goroutine.bytes).sum(),
            pooled: self.shared.pool.bytes(),
        }
    }
}
