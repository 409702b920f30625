//! Channels and `select!`: order, closing, fairness and cancellation.

#[path = "support/by_hand.rs"]
mod by_hand;

use std::future::ready;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use by_hand::{at_once, waiting};
use gmpscope_rt::chan::{self, SendError, TryRecvError, TrySendError};
use gmpscope_rt::time::{sleep, timeout};
use gmpscope_rt::{block_on, go, select};

#[test]
fn waiting_receivers_are_served_in_order_and_cannot_be_overtaken() {
    let (tx, rx) = chan::buffered(4);
    let (mut first, second) = (waiting(rx.recv()), waiting(rx.recv()));
    assert_eq!(first.poll(), None);
    tx.try_send(1).unwrap();
    tx.try_send(2).unwrap();
    assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
    assert_eq!((second.finish(), first.finish()), (Some(2), Some(1)));
}

#[test]
fn waiting_senders_refill_the_buffer_in_order() {
    let (tx, rx) = chan::buffered(1);
    at_once(tx.send(1)).unwrap();
    let (second, third) = (waiting(tx.send(2)), waiting(tx.send(3)));
    assert_eq!(rx.try_recv(), Ok(1));
    assert_eq!(tx.try_send(4), Err(TrySendError::Full(4)));
    assert!(second.is_woken() && !third.is_woken());
    assert_eq!([rx.try_recv(), rx.try_recv()], [Ok(2), Ok(3)]);
    assert_eq!((second.finish(), third.finish()), (Ok(()), Ok(())));
}

#[test]
fn closing_fails_senders_and_lets_receivers_drain() {
    let (tx, rx) = chan::buffered(1);
    tx.try_send(1).unwrap();
    let blocked = waiting(tx.send(2));
    assert!(rx.close() && !tx.close());
    assert_eq!(blocked.finish(), Err(SendError(2)));
    assert_eq!(tx.try_send(3), Err(TrySendError::Closed(3)));
    assert_eq!([at_once(rx.recv()), at_once(rx.recv())], [Some(1), None]);
}

#[test]
fn only_the_last_sender_closes() {
    let (tx, rx) = chan::unbuffered::<()>();
    let (other, receive) = (tx.clone(), waiting(rx.recv()));
    drop(tx);
    assert!(!receive.is_woken());
    drop(other);
    assert_eq!(receive.finish(), None);
}

#[test]
fn the_last_receiver_drops_what_is_buffered() {
    let ((tx, rx), value) = (chan::buffered(usize::MAX), Arc::new(()));
    tx.try_send(value.clone()).unwrap();
    drop(rx);
    assert!(tx.is_closed() && Arc::strong_count(&value) == 1);
}

#[test]
fn a_cancelled_receive_returns_its_value_to_the_front() {
    let (tx, rx) = chan::buffered(1);
    let cancelled = waiting(rx.recv());
    tx.try_send(1).unwrap();
    tx.try_send(2).unwrap();
    let third = waiting(tx.send(3));
    drop(cancelled);
    assert_eq!(rx.try_recv(), Ok(1));
    assert!(!third.is_woken(), "the buffer is still full");
    assert_eq!([rx.try_recv(), rx.try_recv()], [Ok(2), Ok(3)]);
}

#[test]
fn the_last_value_outlives_a_receiver_that_is_cancelled_after_the_close() {
    let (tx, rx) = chan::unbuffered();
    let (aborted, worker, idle) = (waiting(rx.recv()), waiting(rx.recv()), waiting(rx.recv()));
    tx.try_send(1).unwrap();
    drop(tx);
    drop(aborted);
    assert_eq!((worker.finish(), idle.finish()), (Some(1), None));
}

#[test]
fn a_cancelled_send_from_keeps_its_value_only_if_it_was_not_taken() {
    let ((tx, rx), mut slot) = (chan::unbuffered(), Some(1));
    drop(waiting(tx.send_from(&mut slot)));
    assert_eq!((slot, rx.try_recv()), (Some(1), Err(TryRecvError::Empty)));
    let taken = waiting(tx.send_from(&mut slot));
    assert_eq!(rx.try_recv(), Ok(1));
    drop(taken);
    assert_eq!(slot, None);
}

#[test]
fn a_send_that_is_lent_to_a_timeout_goes_on_afterwards() {
    block_on(async {
        let (tx, rx) = chan::unbuffered();
        let mut send = std::pin::pin!(tx.send(1));
        assert!(timeout(Duration::from_millis(1), send.as_mut()).await.is_err());
        assert_eq!(rx.try_recv(), Err(TryRecvError::Empty), "the send was withdrawn");
        let receiver = go(async move { rx.recv().await });
        assert_eq!((send.await, receiver.await.unwrap()), (Ok(()), Some(1)));
    });
}

#[test]
fn plain_threads_talk_to_goroutines() {
    let ((requests, queue), (replies, answers)) = (chan::unbuffered(), chan::unbuffered());
    let client = thread::spawn(move || {
        let ask = |n| requests.blocking_send(n).ok().and_then(|()| answers.blocking_recv());
        (0..100).filter_map(ask).sum::<u32>()
    });
    block_on(async move {
        while let Some(n) = queue.recv().await {
            replies.send(2 * n).await.unwrap();
        }
    });
    assert_eq!(client.join().unwrap(), 9_900);
}

#[test]
fn select_chooses_evenly_among_ready_cases() {
    let [(a, from_a), (b, from_b), (_c, from_c), (_d, from_d)] =
        [(); 4].map(|()| chan::unbuffered::<()>());
    drop((a, b));
    let mut taken = [0; 4];
    block_on(async {
        for _ in 0..10_000 {
            select! {
                _ = from_a.recv() => taken[0] += 1,
                _ = from_b.recv() => taken[1] += 1,
                _ = from_c.recv() => taken[2] += 1,
                _ = from_d.recv() => taken[3] += 1,
            }
        }
    });
    // Ten standard deviations either way.
    assert!((4_500..5_500).contains(&taken[0]) && taken[0] + taken[1] == 10_000, "{taken:?}");
}

#[test]
fn a_waiting_select_commits_one_case() {
    let ((a, from_a), (b, from_b), mut slot) = (chan::unbuffered(), chan::unbuffered(), Some(2));
    let select = waiting(async {
        select! {
            value = from_a.recv() => value,
            _ = b.send_from(&mut slot) => None,
        }
    });
    a.try_send(1).unwrap();
    assert_eq!(from_b.try_recv(), Err(TryRecvError::Empty));
    assert_eq!((select.finish(), slot), (Some(1), Some(2)));
}

#[test]
fn a_select_does_not_pair_with_itself() {
    let (tx, rx) = chan::unbuffered();
    let select = waiting(async {
        select! { _ = tx.send(1) => "sent", _ = rx.recv() => "received" }
    });
    assert_eq!((rx.try_recv(), select.finish()), (Ok(1), "sent"));
}

#[test]
fn a_select_keeps_its_turn_when_polled_again() {
    let (tx, rx) = chan::unbuffered();
    block_on(async {
        let mut select = std::pin::pin!(async { select!(value = rx.recv() => value) });
        let mut later = std::pin::pin!(rx.recv());
        std::future::poll_fn(|cx| {
            let polls =
                [select.as_mut().poll(cx), later.as_mut().poll(cx), select.as_mut().poll(cx)];
            assert!(polls.iter().all(Poll::is_pending));
            Poll::Ready(())
        })
        .await;
        let sender = go(async move { tx.send(1).await });
        assert_eq!(select.await, Some(1));
        sender.await.unwrap().unwrap();
    });
}

#[test]
fn a_committed_send_beats_a_future_that_is_ready_too() {
    for _ in 0..50 {
        let ((tx, rx), (stop, stopped)) = (chan::unbuffered(), chan::unbuffered::<()>());
        let select = waiting(async {
            select! { _ = async { stopped.recv().await } => "stopped", _ = tx.send(1) => "sent" }
        });
        assert_eq!(rx.try_recv(), Ok(1));
        drop(stop);
        assert_eq!(select.finish(), "sent");
    }
}

#[test]
fn default_and_guards() {
    let ((tx, rx), mut empty) = (chan::buffered(1), None);
    let taken = at_once(async {
        select! {
            _ = rx.recv() => "received",
            _ = tx.send_from(&mut empty), if empty.is_some() => "sent",
            () = ready(()), if false => { "disabled" }
            default => "default"
        }
    });
    assert_eq!((taken, rx.len()), ("default", 0));
    tx.try_send(1).unwrap();
    assert_eq!(
        at_once(async {
            select! { default => None, value = rx.recv() => value }
        }),
        Some(1)
    );
}

#[test]
fn timeout_is_taken_only_when_nothing_comes() {
    block_on(async {
        let ((tx, rx), start, limit) =
            (chan::unbuffered(), Instant::now(), Duration::from_millis(5));
        assert_eq!(select! { value = rx.recv() => value, timeout(limit) => None }, None);
        assert!(start.elapsed() >= limit);
        go(async move {
            sleep(limit).await;
            tx.send(1).await
        });
        assert_eq!(select! { value = rx.recv() => value, timeout(Duration::MAX) => None }, Some(1));
    });
}
