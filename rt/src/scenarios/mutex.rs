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
    let visits = Arc::new(Mutex::new(0));
    let flusher = go(flush_to_disk(visits.clone()));
    while !flusher.is_finished() {
        contend(&visits, VISITORS, 20).await;
        sleep(millis(4)).await;
    }
    Ok(())
}

/// Has so many goroutines each add one to the counter so many times.
pub async fn contend(counter: &Arc<Mutex<u64>>, goroutines: u64, each: u64) {
    let (before, visitors) = (*counter.lock().await, WaitGroup::new());
    for _ in 0..goroutines {
        visitors.go(count_visits(counter.clone(), each));
    }
    visitors.wait().await;
    assert_eq!(*counter.lock().await - before, goroutines * each);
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
