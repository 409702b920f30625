//! Hogs on every P. Those with checkpoints are preempted; from the others, sysmon takes the P.

use std::io;

use super::{PROCS, compute, micros, millis, serve_requests};
use crate::sync::WaitGroup;
use crate::time::sleep;
use crate::{checkpoint, go};

pub(super) async fn main() -> io::Result<()> {
    let requests = go(serve_requests(millis(600)));
    let hogs = WaitGroup::new();
    sleep(millis(80)).await;
    for _ in 0..PROCS {
        hogs.go(compress_archive());
    }
    hogs.wait().await;
    sleep(millis(80)).await;
    for _ in 0..PROCS {
        hogs.go(hash_password());
    }
    hogs.wait().await;
    requests.await.expect("every request is served");
    Ok(())
}

async fn compress_archive() {
    for _ in 0..300 {
        compute(micros(250));
        checkpoint().await;
    }
}

/// The fault: it never awaits.
async fn hash_password() {
    compute(millis(150));
}
