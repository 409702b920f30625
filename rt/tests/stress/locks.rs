//! Locks under cancellation: each must exclude whom it should, and be free at the end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastrand::Rng;
use gmpscope_rt::go;
use gmpscope_rt::sync::{Cond, Mutex, Once, RwLock, Semaphore, WaitGroup};
use gmpscope_rt::time::timeout;

use crate::chaos::{abandon, dawdle, moment};

const WORKERS: u64 = 12;
const STEPS: u64 = 200;
const PERMITS: usize = 3;

struct Shared {
    /// Read, and written back after giving way: an increment is lost unless the lock excludes.
    counter: Mutex<u64>,
    increments: AtomicU64,
    inner: Mutex<()>,
    /// Only differ while a writer is at work.
    pair: RwLock<(u64, u64)>,
    slots: Semaphore,
    occupied: AtomicU64,
    tickets: Mutex<u64>,
    issued: Cond,
    once: Once<u64>,
    initialised: AtomicU64,
}

pub async fn contend(mut random: Rng) {
    let shared = Arc::new(Shared {
        counter: Mutex::new(0),
        increments: AtomicU64::new(0),
        inner: Mutex::new(()),
        pair: RwLock::default(),
        slots: Semaphore::new(PERMITS),
        occupied: AtomicU64::new(0),
        tickets: Mutex::new(0),
        issued: Cond::new(),
        once: Once::new(),
        initialised: AtomicU64::new(0),
    });
    let group = WaitGroup::new();
    let mut workers: Vec<_> =
        (0..WORKERS).map(|_| group.go(work(shared.clone(), random.fork()))).collect();
    workers.extend((0..WORKERS).map(|_| go(take_tickets(shared.clone(), random.fork()))));
    while timeout(moment(&mut random), group.wait()).await.is_err() {}
    for worker in workers {
        worker.await.unwrap();
    }
    assert_eq!(*shared.counter.try_lock().unwrap(), shared.increments.load(SeqCst));
    assert_eq!(*shared.tickets.try_lock().unwrap(), 0);
    assert_eq!((shared.initialised.load(SeqCst), shared.slots.available_permits()), (1, PERMITS));
    assert!(shared.pair.try_write().is_some() && shared.slots.try_acquire().is_some());
}

/// Waits for it, or cancels in one way or another.
async fn maybe<F: Future>(future: F, random: &mut Rng) -> Option<F::Output> {
    match random.u8(..4) {
        0 => timeout(moment(random), future).await.ok(),
        1 => abandon(future).await,
        _ => Some(future.await),
    }
}

async fn work(shared: Arc<Shared>, mut random: Rng) {
    for _ in 0..STEPS {
        maybe(step(&shared, random.fork()), &mut random).await;
        *shared.tickets.lock().await += 1;
        shared.issued.notify_one();
    }
}

async fn step(shared: &Shared, mut random: Rng) {
    let random = &mut random;
    match random.u8(..6) {
        0 => increment(shared, &mut *shared.counter.lock().await, random).await,
        1 => {
            let nested = async |counter: &mut u64| {
                let _inner = shared.inner.lock().await;
                increment(shared, counter, random).await;
            };
            shared.counter.with(nested).await;
        }
        2 => {
            let pair = shared.pair.read().await;
            let first = pair.0;
            dawdle(random).await;
            assert_eq!(first, pair.1);
        }
        3 => {
            let mut pair = shared.pair.write().await;
            let next = pair.0 + 1;
            dawdle(random).await;
            assert_eq!(pair.1 + 1, next);
            *pair = (next, next);
        }
        4 => {
            let count = random.u64(1..=PERMITS as u64);
            let _permits = shared.slots.acquire_many(count as usize).await;
            let _occupying = Occupying::new(&shared.occupied, count);
            dawdle(random).await;
        }
        _ => {
            let init = async {
                dawdle(random).await;
                shared.initialised.fetch_add(1, SeqCst)
            };
            assert_eq!(*shared.once.call(init).await, 0);
        }
    }
}

async fn increment(shared: &Shared, counter: &mut u64, random: &mut Rng) {
    let before = *counter;
    dawdle(random).await;
    *counter = before + 1;
    shared.increments.fetch_add(1, SeqCst);
}

struct Occupying<'a>(&'a AtomicU64, u64);

impl<'a> Occupying<'a> {
    fn new(occupied: &'a AtomicU64, count: u64) -> Self {
        assert!(occupied.fetch_add(count, SeqCst) + count <= PERMITS as u64);
        Self(occupied, count)
    }
}

impl Drop for Occupying<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, SeqCst);
    }
}

/// There are exactly enough tickets, so a notification that is lost leaves somebody waiting.
async fn take_tickets(shared: Arc<Shared>, mut random: Rng) {
    let mut taken = 0;
    while taken < STEPS {
        let issued = shared.issued.wait_while(shared.tickets.lock().await, |left| *left == 0);
        if let Some(mut tickets) = maybe(issued, &mut random).await {
            *tickets -= 1;
            taken += 1;
        }
    }
}
