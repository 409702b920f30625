//! Locks, wait groups and contexts: who gets a turn, and what cancelling does.

#[path = "support/by_hand.rs"]
mod by_hand;

use std::future::pending;
use std::thread;
use std::time::{Duration, Instant};

use by_hand::{at_once, waiting};
use gmpscope_rt::context::{Cancelled, Context};
use gmpscope_rt::sync::{Cond, Mutex, Once, RwLock, Semaphore, WaitGroup};
use gmpscope_rt::{block_on, chan, select};

const STARVED: Duration = Duration::from_millis(2);

#[test]
fn a_starving_waiter_is_handed_the_mutex() {
    let mutex = Mutex::new(());
    let guard = mutex.try_lock().unwrap();
    let (first, second) = (waiting(mutex.lock()), waiting(mutex.lock()));
    thread::sleep(STARVED);
    drop(guard);
    assert!(mutex.try_lock().is_none() && !second.is_woken());
    drop(first.finish());
    assert!(mutex.try_lock().is_none());
    drop(second.finish());
    assert!(mutex.try_lock().is_some());
}

#[test]
fn a_cancelled_lock_wakes_the_next() {
    for wait in [Duration::ZERO, STARVED] {
        let mutex = Mutex::new(());
        let guard = mutex.try_lock().unwrap();
        let (cancelled, next) = (waiting(mutex.lock()), waiting(mutex.lock()));
        thread::sleep(wait);
        drop(guard);
        drop(cancelled);
        drop(next.finish());
        assert!(mutex.try_lock().is_some());
    }
}

#[test]
fn readers_and_writers_take_turns() {
    let lock = RwLock::new(0);
    let readers = (at_once(lock.read()), at_once(lock.read()));
    let (writer, second_writer) = (waiting(lock.write()), waiting(lock.write()));
    let late_reader = waiting(lock.read());
    drop(readers);
    *writer.finish() += 1;
    assert_eq!(*late_reader.finish(), 1);
    assert_eq!(*second_writer.finish(), 1);
}

#[test]
fn a_cancelled_writer_lets_readers_in() {
    let lock = RwLock::new(());
    let _reading = at_once(lock.read());
    let (writer, reader) = (waiting(lock.write()), waiting(lock.read()));
    drop(writer);
    drop(reader.finish());
    assert!(lock.try_write().is_none() && lock.try_read().is_some());
}

#[test]
fn a_large_request_is_not_overtaken() {
    let semaphore = Semaphore::new(1);
    let (large, small) = (waiting(semaphore.acquire_many(2)), waiting(semaphore.acquire()));
    assert!(semaphore.try_acquire().is_none());
    semaphore.add_permits(1);
    assert!(large.is_woken() && !small.is_woken());
    drop(large);
    small.finish().forget();
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_wait_group_can_be_used_again() {
    let group = WaitGroup::new();
    for _ in 0..2 {
        at_once(group.wait());
        group.add(2);
        let waits = [waiting(group.wait()), waiting(group.wait())];
        group.done();
        assert!(!waits[0].is_woken());
        group.done();
        waits.into_iter().for_each(|wait| wait.finish());
    }
}

#[test]
#[should_panic = "more often than add"]
fn one_done_too_many_panics() {
    WaitGroup::new().done();
}

#[test]
fn a_wait_group_counts_aborted_goroutines_as_done() {
    block_on(async {
        let group = WaitGroup::new();
        let stuck = group.go(pending::<()>());
        stuck.abort();
        group.wait().await;
        assert!(stuck.await.is_err());
    });
}

#[test]
fn a_cancelled_initialisation_is_left_to_the_next_call() {
    let once = Once::new();
    let first = waiting(once.call(pending()));
    let (second, third) = (waiting(once.call(async { 2 })), waiting(once.call(async { 3 })));
    drop(first);
    assert_eq!((second.finish(), third.finish(), once.get()), (&2, &2, Some(&2)));
}

#[test]
fn a_cancelled_wait_passes_its_notification_on() {
    let (mutex, cond) = (Mutex::new(()), Cond::new());
    let [first, mut second, third, fourth] =
        [(); 4].map(|()| waiting(cond.wait(mutex.try_lock().unwrap())));
    cond.notify_one();
    drop(first);
    let guard = mutex.try_lock().unwrap();
    assert!(second.is_woken() && second.poll().is_none(), "it now waits for the mutex");
    drop((second, guard));
    drop(third.finish());
    assert!(!fourth.is_woken());
}

#[test]
fn cancelling_flows_down_and_not_up() {
    let (root, cancel_root) = Context::background().with_cancel();
    let (child, _kept) = root.with_cancel();
    let (grandchild, _also_kept) = child.with_timeout(Duration::MAX).with_cancel();
    let (sibling, dropped) = root.with_cancel();
    drop(dropped);
    assert_eq!((sibling.err(), root.err()), (Some(Cancelled::ByRequest), None));
    let done = waiting(grandchild.done());
    cancel_root.cancel();
    assert_eq!(done.finish(), Cancelled::ByRequest);
    let (late, _late_cancel) = root.with_cancel();
    assert_eq!(late.err(), Some(Cancelled::ByRequest));
}

#[test]
fn the_earliest_deadline_counts_and_stays_the_cause() {
    block_on(async {
        let end = Instant::now() + Duration::from_millis(5);
        let (context, cancel) = Context::background().with_deadline(end).with_cancel();
        let context = context.with_timeout(Duration::from_secs(3_600));
        let (tx, rx) = chan::unbuffered();
        let why = select! { _ = tx.send(1) => None, why = context.done() => Some(why) };
        assert!(why == Some(Cancelled::DeadlineExceeded) && Instant::now() >= end);
        cancel.cancel();
        assert_eq!(context.run(rx.recv()).await, Err(Cancelled::DeadlineExceeded));
    });
}

#[test]
fn work_that_finished_is_not_reported_as_cancelled() {
    let ((context, cancel), (tx, rx)) = (Context::background().with_cancel(), chan::unbuffered());
    let (taken, left) = (waiting(context.run(tx.send(1))), waiting(context.run(tx.send(2))));
    cancel.cancel();
    assert_eq!(rx.try_recv(), Ok(1));
    assert_eq!((taken.finish(), left.finish()), (Ok(Ok(())), Err(Cancelled::ByRequest)));
}
