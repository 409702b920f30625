//! The `test` attribute fails on leaks and deadlocks, and says where.
#![cfg(all(feature = "macros", not(loom)))]

use gmpscope_rt::sync::Mutex;
use gmpscope_rt::{go, gomaxprocs};

async fn linger() {
    gmpscope_rt::time::sleep(std::time::Duration::from_secs(3600)).await;
}

#[gmpscope_rt::test(procs = 3)]
async fn options_and_results_pass_through() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(go(async { gomaxprocs() }).await?, "3".parse()?);
    Ok(())
}

#[gmpscope_rt::test]
#[should_panic(expected = "attributes::linger")]
async fn a_leak_is_named() {
    go(linger());
}

#[gmpscope_rt::test(ignore_leak = "linger")]
async fn a_known_leak_can_be_allowed() {
    assert!(!go(linger()).is_finished());
}

#[gmpscope_rt::test]
#[should_panic(expected = "tests/attributes.rs:34")]
async fn a_deadlock_is_located() {
    let lock = Mutex::new(());
    // The expected line is that of the second call.
    let _first = lock.lock().await;
    let _second = lock.lock().await;
}
