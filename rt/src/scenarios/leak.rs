//! Goroutines that never end, beside a pool whose workers only look that way.

use std::io;
use std::sync::Arc;

use super::{compute, micros, millis};
use crate::chan::{self, Receiver, Sender};
use crate::go;
use crate::sync::Mutex;
use crate::time::{sleep, timeout};

const REQUESTS: u64 = 200;

/// The replies of the backend calls so far. The fault: a request that gives up stays in it, so its
/// channel never closes.
type Pending = Arc<Mutex<Vec<Receiver<u64>>>>;

pub(super) async fn main() -> io::Result<()> {
    let (log, lines) = chan::buffered(16);
    for _ in 0..4 {
        go(write_access_log(lines.clone()));
    }
    let (pending, accounts) = (Pending::default(), [(); 2].map(|()| Arc::new(Mutex::new(100))));
    for request in 0..REQUESTS {
        go(handle_request(request, pending.clone(), log.clone()));
        if request == REQUESTS / 2 {
            go(transfer(accounts[0].clone(), accounts[1].clone()));
            go(transfer(accounts[1].clone(), accounts[0].clone()));
        }
        sleep(millis(4)).await;
    }
    sleep(millis(50)).await;
    // A server would hold these for as long as it runs, and so past the end of the trace.
    go(keep_server_state(pending, log));
    Ok(())
}

async fn keep_server_state(_pending: Pending, _log: Sender<u64>) {
    loop {
        sleep(millis(10)).await;
    }
}

async fn handle_request(request: u64, pending: Pending, log: Sender<u64>) {
    let (reply, replies) = chan::unbuffered();
    go(query_backend(request, reply));
    if timeout(millis(10), replies.recv()).await.is_err() {
        pending.lock().await.push(replies);
    }
    log.send(request).await.expect("the pool is running");
}

async fn query_backend(request: u64, reply: Sender<u64>) {
    sleep(millis(if request.is_multiple_of(4) { 30 } else { 1 })).await;
    reply.send(request).await.ok();
}

async fn write_access_log(lines: Receiver<u64>) {
    while lines.recv().await.is_some() {
        compute(micros(50));
    }
}

/// The fault: opposite transfers lock the accounts in opposite orders.
async fn transfer(from: Arc<Mutex<i64>>, to: Arc<Mutex<i64>>) {
    from.with(async |from| {
        sleep(millis(20)).await;
        to.with(async |to| (*from, *to) = (*from - 10, *to + 10)).await;
    })
    .await;
}
