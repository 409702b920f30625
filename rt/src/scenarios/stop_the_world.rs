//! Pauses of every P at once, one of them with a straggler.

use std::io;

use super::{PROCS, compute, micros, millis, serve_requests};
use crate::sync::WaitGroup;
use crate::time::sleep;
use crate::{checkpoint, set_gomaxprocs, stop_the_world};

pub(super) async fn main() -> io::Result<()> {
    let workers = WaitGroup::new();
    workers.go(serve_requests(millis(550)));
    workers.go(update_ledger());
    for snapshot in 0..6 {
        sleep(millis(60)).await;
        if snapshot == 3 {
            workers.go(rebuild_cache());
            sleep(millis(2)).await;
        }
        take_snapshot().await;
    }
    set_gomaxprocs(PROCS / 2).await;
    sleep(millis(60)).await;
    set_gomaxprocs(PROCS).await;
    workers.wait().await;
    Ok(())
}

async fn take_snapshot() {
    stop_the_world("snapshot", |_| compute(millis(8))).await;
}

async fn update_ledger() {
    for _ in 0..2_000 {
        compute(micros(200));
        checkpoint().await;
    }
}

/// The straggler: it reaches no safepoint.
async fn rebuild_cache() {
    compute(millis(60));
}
