//! Numbered values cross channels by every means, and each must arrive exactly once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use gmpscope_rt::chan::{self, Receiver, Sender, TryRecvError};
use gmpscope_rt::context::Context;
use gmpscope_rt::time::{sleep, timeout};
use gmpscope_rt::{blocking, go, select};

use crate::chaos::{abandon, dawdle, moment};

const PRODUCERS: usize = 8;
const CONSUMERS: usize = 6;
const EACH: usize = 400;

/// How often each value has arrived.
type Ledger = Arc<[AtomicU32]>;
/// Boxed, so that valgrind sees a value that is dropped twice or never.
type Value = Box<usize>;

pub async fn deliver(mut random: Rng) {
    let ledger: Ledger = (0..(PRODUCERS + 1) * EACH).map(|_| AtomicU32::new(0)).collect();
    let [(a, from_a), (b, from_b)] = [0, random.usize(..4)].map(chan::buffered);
    let (senders, receivers) = ([a, b], [from_a, from_b]);
    let mut workers = Vec::new();
    for producer in 1..=PRODUCERS {
        workers.push(go(produce(
            senders.clone(),
            producer * EACH..(producer + 1) * EACH,
            random.fork(),
        )));
    }
    for _ in 0..CONSUMERS {
        workers.push(go(consume(receivers.clone(), ledger.clone(), random.fork())));
    }
    let foreign = thread::spawn(move || {
        (0..EACH).for_each(|value| senders[value % 2].blocking_send(Box::new(value)).unwrap());
    });
    while !receivers[0].is_closed() {
        let victim = go(consume(receivers.clone(), ledger.clone(), random.fork()));
        sleep(moment(&mut random)).await;
        victim.abort();
        assert!(!victim.await.is_err_and(|error| error.is_panic()));
    }
    for worker in workers {
        worker.await.unwrap();
    }
    blocking(|| foreign.join()).await.unwrap();
    let arrivals = ledger.iter().map(|count| count.load(Relaxed)).enumerate();
    assert_eq!(arrivals.filter(|&(_, count)| count != 1).collect::<Vec<_>>(), []);
}

async fn produce(senders: [Sender<Value>; 2], values: Range<usize>, mut random: Rng) {
    for value in values {
        while !offer(&senders, value, &mut random).await {
            dawdle(&mut random).await;
        }
    }
}

/// Whether the value was sent.
async fn offer([a, b]: &[Sender<Value>; 2], number: usize, random: &mut Rng) -> bool {
    let (one, limit) = (if random.bool() { a } else { b }, moment(random));
    let (value, context) = (|| Box::new(number), Context::background().with_timeout(limit));
    let sent = match random.u8(..9) {
        0 => Some(one.send(value()).await),
        1 => timeout(limit, one.send(value())).await.ok(),
        2 => context.run(one.send(value())).await.ok(),
        3 => select! { sent = one.send(value()) => Some(sent), default => None },
        4 => select! {
            sent = a.send(value()) => Some(sent),
            sent = b.send(value()) => Some(sent),
            timeout(limit) => None,
        },
        5 => select! {
            sent = one.send(value()) => Some(sent),
            () = sleep(moment(random)) => None,
            _ = context.done() => None,
        },
        6 => {
            let either = async {
                select! { sent = a.send(value()) => sent, sent = b.send(value()) => sent }
            };
            timeout(limit, either).await.ok()
        }
        7 => return one.try_send(value()).is_ok(),
        _ => {
            let mut slot = Some(value());
            abandon(one.send_from(&mut slot)).await;
            return slot.is_none();
        }
    };
    sent.map(Result::unwrap).is_some()
}

/// Leaves for good once both channels have ended, so a value that turns up later counts as lost.
async fn consume([a, b]: [Receiver<Value>; 2], ledger: Ledger, mut random: Rng) {
    let mut open = [true; 2];
    while open != [false; 2] {
        let (side, limit) = (random.usize(..2), moment(&mut random));
        let (one, context) = ([&a, &b][side], Context::background().with_timeout(limit));
        let (a, b) = (&a, &b);
        let either = async move {
            select! {
                value = a.recv(), if open[0] => (0, value),
                value = b.recv(), if open[1] => (1, value),
            }
        };
        let from_one = async { (side, one.recv().await) };
        let received = match random.u8(..7) {
            0 => Some(either.await),
            1 => abandon(either).await,
            2 => context.run(either).await.ok(),
            3 => abandon(from_one).await,
            4 => timeout(limit, from_one).await.ok(),
            5 => select! { received = from_one => Some(received), timeout(limit) => None },
            _ => {
                drop(either);
                let value = one.try_recv();
                (value != Err(TryRecvError::Empty)).then(|| (side, value.ok()))
            }
        };
        match received {
            Some((_, Some(value))) => _ = ledger[*value].fetch_add(1, Relaxed),
            Some((side, None)) => open[side] = false,
            None => {}
        }
        dawdle(&mut random).await;
    }
}
