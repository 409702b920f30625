//! One request, from hyper to a tower service and back, as a task in the trace.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::{Method, Request, Response};
use hyper_util::service::{TowerToHyperService, TowerToHyperServiceFuture};
use pin_project_lite::pin_project;

use super::BoxError;
use super::activity::{Activity, RequestBody, Turn};
use crate::park;
use crate::trace::{self, Task, TaskId};

/// Deeper segments of a path are left out of a task's name.
const NAMED_SEGMENTS: usize = 8;

/// Any tower service from HTTP requests to responses, such as an axum `Router`.
pub trait HttpService:
    tower_service::Service<
        Request<RequestBody>,
        Response = Response<Self::Body>,
        Error: Into<BoxError> + Send,
        Future: Send,
    > + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: Body<Data: Send, Error: Into<BoxError>> + Send + 'static;
}

impl<S, B> HttpService for S
where
    S: tower_service::Service<Request<RequestBody>, Response = Response<B>>
        + Clone
        + Send
        + 'static,
    S::Error: Into<BoxError> + Send,
    S::Future: Send,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}

/// The requests of one connection.
pub(super) struct Requests<S> {
    pub service: TowerToHyperService<S>,
    pub activity: Arc<Activity>,
}

impl<S: HttpService> hyper::service::Service<Request<Incoming>> for Requests<S> {
    type Response = Response<ResponseBody<S::Body>>;
    type Error = S::Error;
    type Future = Handler<TowerToHyperServiceFuture<S, Request<RequestBody>>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        Handler {
            name: trace::is_enabled().then(|| task_name(request.method(), request.uri().path())),
            future: self.service.call(request.map(|body| RequestBody::new(body, &self.activity))),
            work: Some(Work { turn: Turn::of_server(&self.activity), task: None }),
        }
    }
}

/// The server's side of a request, which passes from the handler to the response body.
struct Work {
    turn: Turn,
    task: Option<Task>,
}

impl Work {
    fn poll<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        // hyper has just asked the socket whether the client has left. That is not what we wait for.
        park::forget_waits();
        let poll = match &self.task {
            Some(task) => task.enter(poll),
            None => poll(),
        };
        if poll.is_ready() {
            park::forget_waits();
        }
        self.turn.follow(poll)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        // A span that was handed to another goroutine would stay open on this one.
        if let Some(task) = &self.task {
            task.end_regions();
        }
    }
}

pin_project! {
    pub(super) struct Handler<F> {
        #[pin]
        future: F,
        // The task begins at the first poll, which for HTTP/2 is on the stream's own goroutine.
        name: Option<String>,
        work: Option<Work>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Handler<F> {
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut work = this.work.take().expect("a handler is not polled after its response");
        if let Some(name) = this.name.take() {
            work.task = Some(TaskId::BACKGROUND.child_at(&name, None));
        }
        let Poll::Ready(response) = work.poll(|| this.future.poll(cx)) else {
            *this.work = Some(work);
            return Poll::Pending;
        };
        Poll::Ready(Ok(response?.map(|body| ResponseBody { body, work })))
    }
}

pin_project! {
    pub(super) struct ResponseBody<B> {
        #[pin]
        body: B,
        work: Work,
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        this.work.poll(|| this.body.poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// `GET /users/:id`. The routes are not known here, and tasks are compared by name, so whatever
/// looks like an identifier is left out. That also keeps most secrets in paths out of traces.
fn task_name(method: &Method, path: &str) -> String {
    let mut name = String::with_capacity(64);
    name.push_str(method.as_str());
    name.push(' ');
    for segment in path.split('/').skip(1).take(NAMED_SEGMENTS) {
        let digits = segment.bytes().filter(u8::is_ascii_digit).count();
        let is_identifier =
            digits > 2 || (digits > 0 && digits == segment.len()) || segment.len() > 31;
        name.push('/');
        name.push_str(if is_identifier { ":id" } else { segment });
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_are_named_after_routes_and_not_records() {
        for (path, expected) in [
            ("/", "GET /"),
            ("/v1/users/7/posts/", "GET /v1/users/:id/posts/"),
            ("/oauth2/3f2504e0-4f89-11d3-9a0c-0305e82c3301", "GET /oauth2/:id"),
            ("/commit/9fceb02", "GET /commit/:id"),
        ] {
            assert_eq!(task_name(&Method::GET, path), expected);
        }
    }
}
