//! Fan-in through `select!`.

use std::io;

use crate::chan::{self, Sender};
use crate::select;
use crate::sync::WaitGroup;

pub(super) async fn main() -> io::Result<()> {
    fan_in(10_000).await;
    Ok(())
}

/// Receives so many values from each of four unbuffered channels.
pub async fn fan_in(each: u64) {
    // Kept open to the end: a closed channel is always ready.
    let channels: [_; 4] = std::array::from_fn(|_| chan::unbuffered());
    let sources = WaitGroup::new();
    for (sender, _) in &channels {
        sources.go(produce(sender.clone(), each));
    }
    let [(_, a), (_, b), (_, c), (_, d)] = &channels;
    let mut sum = 0;
    for _ in 0..4 * each {
        let value = select! {
            value = a.recv() => value,
            value = b.recv() => value,
            value = c.recv() => value,
            value = d.recv() => value,
        };
        sum += value.expect("the channels are open");
    }
    sources.wait().await;
    assert_eq!(sum, 2 * each * (each + 1));
}

async fn produce(sender: Sender<u64>, count: u64) {
    for value in 0..count {
        sender.send(value + 1).await.expect("the channel is open");
    }
}
