//! A program with a slow leak, and the debug endpoint through which to watch it.
//!
//! ```text
//! cargo run --example watched -- 127.0.0.1:6060
//! gmpscope top localhost:6060
//! ```

use std::io;
use std::time::Duration;

use gmpscope_rt::{Runtime, chan, debug, go, time};

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:6060".into());
    let runtime = Runtime::builder().procs(4).build()?;
    let endpoint = debug::serve(&runtime, address)?;
    println!("{}", endpoint.local_addr());
    runtime.block_on(async {
        let (receipts, _never_read) = chan::unbuffered();
        loop {
            drop(go(send_receipt(receipts.clone())));
            time::sleep(Duration::from_millis(20)).await;
        }
    })
}

async fn send_receipt(receipts: chan::Sender<()>) {
    _ = receipts.send(()).await;
}
