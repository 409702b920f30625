//! More blocking calls at once than there are Ps, with requests served throughout.

use std::{io, thread};

use super::{PROCS, compute, micros, millis, scramble, serve_requests};
use crate::sync::WaitGroup;
use crate::{blocking, go};

pub(super) async fn main() -> io::Result<()> {
    let requests = go(serve_requests(millis(400)));
    let readers = WaitGroup::new();
    for reader in 0..2 * PROCS as u64 {
        readers.go(read_from_disk(reader));
    }
    readers.wait().await;
    requests.await.expect("every request is served");
    Ok(())
}

async fn read_from_disk(reader: u64) {
    for block in 0..40 {
        // A cached block comes back before sysmon looks, so its reader keeps the P.
        let seek = scramble(reader << 8 | block) % 40;
        blocking(|| thread::sleep(millis(seek.saturating_sub(15)))).await;
        compute(micros(200));
    }
}
