//! Serves axum routers and other tower services with hyper, over HTTP/1.1 and HTTP/2.
//!
//! While a trace is being recorded, each request is a task named after its method and path.
//!
//! ```no_run
//! use gmpscope_rt::{http, net::TcpListener, signal};
//! # use std::{convert::Infallible, future::{Ready, ready}, task::{Context, Poll}};
//! # #[derive(Clone)]
//! # struct Router;
//! # impl<R> tower_service::Service<R> for Router {
//! #     type Response = hyper::Response<String>;
//! #     type Error = Infallible;
//! #     type Future = Ready<Result<Self::Response, Infallible>>;
//! #     fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> { Poll::Ready(Ok(())) }
//! #     fn call(&mut self, _: R) -> Self::Future { ready(Ok(Default::default())) }
//! # }
//!
//! async fn run(app: Router) -> std::io::Result<()> {
//!     let listener = TcpListener::bind("127.0.0.1:3000").await?;
//!     http::serve(listener, app).with_graceful_shutdown(signal::shutdown()?).await
//! }
//! ```

mod activity;
mod connection;
mod hyper_rt;
mod request;
mod server;

pub use activity::RequestBody;
pub use hyper_rt::{Executor, Timer};
pub use request::HttpService;
pub use server::{Listener, Server, serve, serve_with};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The name of connections' goroutines in traces and dumps.
enum Connection {}
