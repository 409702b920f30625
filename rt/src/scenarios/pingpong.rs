//! Direct hand-off: each send wakes the other side into `runnext`, so both stay on one P.

use std::io;

use crate::chan::{self, Receiver, Sender};
use crate::go;

pub(super) async fn main() -> io::Result<()> {
    rally(20_000).await;
    Ok(())
}

/// Makes so many round trips over two unbuffered channels.
pub async fn rally(round_trips: u64) {
    let ((ping, pinged), (pong, ponged)) = (chan::unbuffered(), chan::unbuffered());
    let partner = go(return_ball(pinged, pong));
    let mut ball = 0;
    for _ in 0..round_trips {
        ping.send(ball).await.expect("the partner plays on");
        ball = ponged.recv().await.expect("the partner plays on");
    }
    drop(ping);
    partner.await.expect("the partner ends");
    assert_eq!(ball, round_trips);
}

async fn return_ball(pinged: Receiver<u64>, pong: Sender<u64>) {
    while let Some(ball) = pinged.recv().await {
        pong.send(ball + 1).await.expect("the server waits for the ball");
    }
}
