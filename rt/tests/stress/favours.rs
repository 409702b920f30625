//! One goroutine uses a mutex and a channel often enough to be favoured, while others cut in.

use std::sync::Arc;

use fastrand::Rng;
use gmpscope_rt::chan::{self, Receiver, Sender};
use gmpscope_rt::go;
use gmpscope_rt::sync::Mutex;
use gmpscope_rt::time::sleep;

use crate::chaos::moment;

const USES: u64 = 40_000;

type Shared = Arc<(Mutex<u64>, (Sender<u64>, Receiver<u64>))>;

/// Counts under the mutex, and in the one value that circulates through the channel.
async fn count(shared: &Shared) {
    let (counter, (tx, rx)) = &**shared;
    *counter.lock().await += 1;
    let value = rx.recv().await.unwrap();
    tx.send(value + 1).await.unwrap();
}

pub async fn cut_in(mut random: Rng) {
    let shared: Shared = Arc::new((Mutex::new(0), chan::buffered(1)));
    shared.1.0.try_send(0).unwrap();
    let own = shared.clone();
    let regular = go(async move {
        for _ in 0..USES {
            count(&own).await;
        }
    });
    let mut total = USES;
    while !regular.is_finished() {
        sleep(4 * moment(&mut random)).await;
        count(&shared).await;
        total += 1;
    }
    regular.await.unwrap();
    assert_eq!((*shared.0.lock().await, shared.1.1.try_recv()), (total, Ok(total)));
}
