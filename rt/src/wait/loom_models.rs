//! Loom models of channels, `select!` and locks, above all of cancelling them.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::Notify;
use loom::thread::{self, JoinHandle};

use super::scheduler::WAITED;
use super::{SpinLock, give_up};
use crate::chan::{self, SendError};
use crate::select;
use crate::sync::{Cond, Mutex, RwLock, Semaphore, WaitGroup};

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(body);
}

/// A lost wake-up shows as a deadlock here. `Notify` also wakes spuriously.
fn run<F: Future>(future: F) -> F::Output {
    struct Unpark(Notify);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }
    let unpark = Arc::new(Unpark(Notify::new()));
    let (waker, mut future) = (Waker::from(unpark.clone()), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => unpark.0.wait(),
        }
    }
}

fn spawn<F: Future<Output: 'static> + 'static>(future: F) -> JoinHandle<F::Output> {
    thread::spawn(|| run(future))
}

fn poll<F: Future>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Polls once, and cancels.
fn once<F: Future>(future: F) -> Option<F::Output> {
    poll(pin!(future))
}

/// Data that loom watches for races.
#[derive(Default)]
struct Watched(UnsafeCell<u32>);

// SAFETY: loom fails the model if accesses race.
unsafe impl Sync for Watched {}

impl Watched {
    fn bump(&self) -> u32 {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|count| unsafe { *count })
    }
}

#[test]
fn a_favoured_thread_is_kept_out_once_another_takes_the_lock() {
    model(|| {
        let lock = Arc::new(SpinLock::new(Watched::default()));
        lock.favour_this_thread();
        let other = lock.clone();
        let newcomer = thread::spawn(move || other.lock().bump());
        lock.lock().bump();
        let last = lock.lock().bump();
        assert_eq!(last.max(newcomer.join().unwrap()), 3);
    });
}

#[test]
fn an_unlock_by_plain_store_misses_no_waiter() {
    with_and_without_starvation(|| {
        let mutex = Arc::new(Mutex::new(Watched::default()));
        mutex.favour_holders();
        let (guard, other) = (mutex.try_lock().unwrap(), mutex.clone());
        let waiter = spawn(async move { other.lock().await.bump() });
        guard.bump();
        drop(guard);
        let again = run(mutex.lock()).bump();
        assert_eq!(again.max(waiter.join().unwrap()), 3);
    });
}

#[test]
fn values_arrive_in_order_and_then_the_end() {
    for capacity in [0, 1] {
        model(move || {
            let (tx, rx) = chan::buffered(capacity);
            let sender = spawn(async move { (tx.send(1).await, tx.send(2).await) });
            assert_eq!([(); 3].map(|()| run(rx.recv())), [Some(1), Some(2), None]);
            assert_eq!(sender.join().unwrap(), (Ok(()), Ok(())));
        });
    }
}

#[test]
fn a_cancelled_receive_leaves_its_value_for_the_next() {
    model(|| {
        let (tx, rx) = chan::unbuffered();
        let sender = spawn(async move { tx.send(1).await });
        let values = [once(rx.recv()).flatten(), run(rx.recv()), run(rx.recv())];
        assert_eq!(values.into_iter().flatten().collect::<Vec<_>>(), [1]);
        assert_eq!(sender.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_closed_channel_does_not_end_while_a_value_may_come_back() {
    for cancel in [false, true] {
        model(move || {
            let (tx, rx) = chan::unbuffered();
            let mut first = Box::pin(rx.recv());
            assert_eq!(poll(first.as_mut()), None);
            tx.try_send(1).unwrap();
            let other = rx.clone();
            let second = spawn(async move {
                drop(tx);
                other.recv().await
            });
            let kept = if cancel { None } else { poll(first.as_mut()).flatten() };
            drop(first);
            assert_eq!(kept.xor(second.join().unwrap()), Some(1));
        });
    }
}

#[test]
fn a_cancelled_send_is_either_kept_or_received() {
    model(|| {
        let (tx, rx) = chan::unbuffered();
        let receiver = spawn(async move { rx.recv().await });
        let mut slot = Some(1);
        once(tx.send_from(&mut slot));
        drop(tx);
        assert_eq!(slot.xor(receiver.join().unwrap()), Some(1));
    });
}

#[test]
fn a_send_that_timed_out_did_not_happen() {
    for through_select in [false, true] {
        model(move || {
            let (tx, rx) = chan::unbuffered();
            let receiver = spawn(async move { rx.recv().await });
            let mut send = Box::pin(async {
                if through_select { select!(sent = tx.send(1) => sent) } else { tx.send(1).await }
            });
            let sent = poll(send.as_mut()).is_some()
                || give_up(send.as_mut(), &mut Context::from_waker(Waker::noop())).is_some();
            drop(send);
            drop(tx);
            assert_eq!(sent, receiver.join().unwrap().is_some());
        });
    }
}

#[test]
fn closing_returns_a_waiting_value_unless_it_was_taken() {
    model(|| {
        let (tx, rx) = chan::unbuffered();
        let sender = spawn(async move { tx.send(1).await });
        let received = rx.try_recv().ok();
        drop(rx);
        let returned = sender.join().unwrap().err().map(|SendError(value)| value);
        assert_eq!(received.xor(returned), Some(1));
    });
}

#[test]
fn a_select_takes_one_of_two_racing_senders() {
    model(|| {
        let ((a, from_a), (b, from_b)) = (chan::unbuffered(), chan::unbuffered());
        let mut select = Box::pin(async {
            select! { value = from_a.recv() => value, value = from_b.recv() => value }
        });
        let offer = |(tx, value): (chan::Sender<u32>, u32)| {
            thread::spawn(move || tx.try_send(value).ok().map(|()| value))
        };
        let mut senders = None;
        let taken = run(std::future::poll_fn(|cx| {
            let taken = select.as_mut().poll(cx);
            senders.get_or_insert_with(|| [(a.clone(), 1), (b.clone(), 2)].map(offer));
            taken
        }));
        let [a, b] = senders.unwrap().map(|sender| sender.join().unwrap());
        assert!(taken.is_some() && taken == a.xor(b));
    });
}

#[test]
fn crossed_selects_agree_on_one_exchange() {
    model(|| {
        let ((a, from_a), (b, from_b)) = (chan::unbuffered(), chan::unbuffered());
        let _open = (a.clone(), from_a.clone(), b.clone(), from_b.clone());
        let other = spawn(async move {
            select! { _ = a.send(1) => 1, value = from_b.recv() => value.unwrap() }
        });
        let ours = run(async {
            select! { _ = b.send(2) => 2, value = from_a.recv() => value.unwrap() }
        });
        assert_eq!(ours, other.join().unwrap());
    });
}

#[test]
fn a_cancelled_select_loses_nothing() {
    model(|| {
        let ((a, from_a), (b, from_b)) = (chan::unbuffered(), chan::unbuffered());
        let peer = thread::spawn({
            let (a, from_b) = (a.clone(), from_b.clone());
            move || (a.try_send(1).is_ok(), from_b.try_recv().ok())
        });
        let mut slot = Some(2);
        let received = once(async {
            select! { value = from_a.recv() => value, _ = b.send_from(&mut slot) => None }
        });
        let (peer_sent, peer_received) = peer.join().unwrap();
        assert_eq!(received.flatten().xor(from_a.try_recv().ok()).is_some(), peer_sent);
        assert_eq!(slot.xor(peer_received), Some(2));
        assert!(!(peer_sent && peer_received.is_some()), "two cases happened");
    });
}

fn with_and_without_starvation(body: fn()) {
    for waited in [Duration::ZERO, Duration::MAX] {
        WAITED.set(waited);
        model(body);
    }
}

#[test]
fn a_mutex_excludes_and_wakes() {
    with_and_without_starvation(|| {
        let mutex = Arc::new(Mutex::new(Watched::default()));
        let twice = |mutex: Arc<Mutex<Watched>>| async move {
            mutex.lock().await.bump();
            mutex.lock().await.bump()
        };
        let other = spawn(twice(mutex.clone()));
        assert_eq!(run(twice(mutex)).max(other.join().unwrap()), 4);
    });
}

#[test]
fn a_cancelled_lock_passes_its_turn_on() {
    with_and_without_starvation(|| {
        let mutex = &*Box::leak(Box::new(Mutex::new(Watched::default())));
        let guard = mutex.try_lock().unwrap();
        let mut cancelled = Box::pin(mutex.lock());
        assert!(poll(cancelled.as_mut()).is_none());
        let other = spawn(async move {
            guard.bump();
            drop(guard);
            mutex.lock().await.bump();
        });
        let mut last = pin!(mutex.lock());
        let early = poll(last.as_mut());
        drop(cancelled);
        early.unwrap_or_else(|| run(last)).bump();
        other.join().unwrap();
        assert_eq!(mutex.try_lock().unwrap().get(), 3);
    });
}

#[test]
fn a_cancelled_large_request_lets_small_ones_through() {
    model(|| {
        let semaphore = Arc::new(Semaphore::new(1));
        let other = semaphore.clone();
        let small = spawn(async move {
            other.add_permits(1);
            drop(other.acquire().await);
        });
        drop(once(semaphore.acquire_many(2)));
        small.join().unwrap();
        assert!(semaphore.try_acquire_many(2).is_some() && semaphore.available_permits() == 2);
    });
}

#[test]
fn a_writer_excludes_readers() {
    model(|| {
        let lock = Arc::new(RwLock::new(Watched::default()));
        let other = lock.clone();
        let reader = spawn(async move { other.read().await.get() });
        run(lock.write()).bump();
        assert!(reader.join().unwrap() <= 1);
    });
}

#[test]
fn a_wait_group_publishes_its_members_work() {
    model(|| {
        let (group, work) = (WaitGroup::new(), Arc::new(Watched::default()));
        let (ours, theirs, shared) = (group.member(), group.member(), work.clone());
        thread::spawn(move || {
            shared.bump();
            drop(theirs);
        });
        drop(ours);
        run(group.wait());
        assert_eq!(work.get(), 1);
    });
}

#[test]
fn a_notification_right_after_the_unlock_is_not_missed() {
    model(|| {
        let shared = Arc::new((Mutex::new(false), Cond::new()));
        let other = shared.clone();
        spawn(async move {
            *other.0.lock().await = true;
            other.1.notify_one();
        });
        assert!(*run(async { shared.1.wait_while(shared.0.lock().await, |set| !*set).await }));
    });
}
