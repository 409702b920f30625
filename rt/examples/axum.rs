//! An axum service on the runtime. Each request is a task in the trace, and its spans are regions.
//!
//! ```text
//! GMPSCOPE_TRACE=axum.trace cargo run --release --all-features --example axum -- 127.0.0.1:3000
//! wrk -d 5s http://127.0.0.1:3000/      # then Ctrl-C the server
//! gmpscope tasks axum.trace
//! ```

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use gmpscope_rt::net::TcpListener;
use gmpscope_rt::sync::Mutex;
use gmpscope_rt::{http, signal};
use tracing_subscriber::prelude::*;

#[gmpscope_rt::main]
async fn main() -> std::io::Result<()> {
    tracing_subscriber::registry().with(gmpscope_rt::TraceLayer::new()).init();
    let app = Router::new().route("/", get(greet)).with_state(Arc::new(Mutex::new(0)));

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(address).await?;
    let shutdown = signal::shutdown()?;
    println!("listening on http://{}", listener.local_addr()?);
    http::serve(listener, app).with_graceful_shutdown(shutdown).await
}

async fn greet(State(visits): State<Arc<Mutex<u64>>>) -> String {
    format!("Hello, visitor {}!\n", count_visit(&visits).await)
}

#[tracing::instrument(skip_all)]
async fn count_visit(visits: &Mutex<u64>) -> u64 {
    let mut visits = visits.lock().await;
    *visits += 1;
    *visits
}
