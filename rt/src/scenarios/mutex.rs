//! A lock convoy, and the goroutine that causes it.

use std::io;
use std::sync::Arc;

use super::millis;
use crate::go;
use crate::sync::{Mutex, WaitGroup};
use crate::time::sleep;

const VISITORS: u64 = 100;
const FLUSHES: u64 = 12;

pub(super) async fn main() -> io::Result<()> {
    let (counter, mut waves) = (Arc::default(), 0);
    let flusher = go(flush_to_disk(Arc::clone(&counter)));
    while !flusher.is_finished() {
        admit_visitors(&counter, 20).await;
        waves += 1;
        sleep(millis(12)).await;
    }
    assert_eq!(*counter.lock().await, waves * VISITORS * 20);
    Ok(())
}

/// Has a hundred goroutines each take one lock so many times.
pub async fn contend(each: u64) {
    let counter = Arc::default();
    admit_visitors(&counter, each).await;
    assert_eq!(*counter.lock().await, VISITORS * each);
}

async fn admit_visitors(counter: &Arc<Mutex<u64>>, visits: u64) {
    let visitors = WaitGroup::new();
    for _ in 0..VISITORS {
        visitors.go(count_visits(counter.clone(), visits));
    }
    visitors.wait().await;
}

async fn count_visits(counter: Arc<Mutex<u64>>, visits: u64) {
    for _ in 0..visits {
        *counter.lock().await += 1;
    }
}

/// The fault: it waits for the disk with the lock held.
async fn flush_to_disk(counter: Arc<Mutex<u64>>) {
    for _ in 0..FLUSHES {
        sleep(millis(30)).await;
        let _held = counter.lock().await;
        sleep(millis(20)).await;
    }
}
