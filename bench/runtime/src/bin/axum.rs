//! One axum router on either runtime: `axum ours|tokio`. Prints its address, and ends on SIGTERM.

use std::io;

use axum::Router;
use axum::routing::get;

fn main() -> io::Result<()> {
    let app = Router::new().route("/", get(async || "Hello, World!"));
    match std::env::args().nth(1).as_deref() {
        Some("ours") => gmpscope_rt::block_on(on_ours(app)),
        Some("tokio") => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(gmpscope_bench::procs()).enable_all().build()?;
            runtime.block_on(runtime.spawn(on_tokio(app)))?
        }
        _ => panic!("usage: axum ours|tokio"),
    }
}

async fn on_ours(app: Router) -> io::Result<()> {
    let listener = gmpscope_rt::net::TcpListener::bind("127.0.0.1:0").await?;
    let terminated = gmpscope_rt::signal::terminate()?;
    println!("{}", listener.local_addr()?);
    gmpscope_rt::http::serve(listener, app).with_graceful_shutdown(terminated).await
}

async fn on_tokio(app: Router) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut terminations = signal(SignalKind::terminate())?;
    let terminated = async move { terminations.recv().await.unwrap_or_default() };
    println!("{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(terminated).await
}
