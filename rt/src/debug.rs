//! Go's `/debug/pprof` endpoints, so that `gmpscope` and `curl` can look into a running program.
//!
//! | Path | Gives |
//! |---|---|
//! | `/debug/pprof/trace?seconds=N` | a trace of the next N seconds (default 1) |
//! | `/debug/pprof/goroutine?debug=2` | a dump of every goroutine |
//! | `/debug/pprof/profile?seconds=N` | nothing, but traces hold CPU samples meanwhile (default 30) |
//!
//! The endpoint runs on plain threads: it stays out of the traces that it serves, and answers even
//! when every P is stuck.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use crate::Handle;

const MAX_REQUEST: usize = 16 << 10;
const MAX_CLIENTS: usize = 16;
const MAX_SECONDS: f64 = 86_400.0;
/// How long a client may take over its request, or over any part of the answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How soon a long request notices that the endpoint has closed.
const TICK: Duration = Duration::from_millis(200);
const INDEX: &str = "/debug/pprof/trace?seconds=5\n/debug/pprof/goroutine?debug=2\n";

/// Serves the endpoints for `runtime` on `address`, until the result is dropped.
///
/// ```
/// let runtime = gmpscope_rt::Runtime::builder().build()?;
/// let endpoint = gmpscope_rt::debug::serve(&runtime, "127.0.0.1:0")?;
/// println!("gmpscope summary http://{}", endpoint.local_addr());
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
/// If the address is taken or is not a loopback address: there is no authentication, and traces
/// hold the program's logs.
pub fn serve(runtime: &Handle, address: impl ToSocketAddrs) -> io::Result<Endpoint> {
    let addresses: Vec<_> = address.to_socket_addrs()?.collect();
    if let Some(open) = addresses.iter().find(|address| !address.ip().is_loopback()) {
        let advice = format!("{open} is not a loopback address: use 127.0.0.1, and a tunnel to it");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, advice));
    }
    let listener = TcpListener::bind(&addresses[..])?;
    let address = listener.local_addr()?;
    let shared = Arc::new(Shared { runtime: runtime.clone(), is_closed: AtomicBool::new(false) });
    let acceptor = Arc::clone(&shared);
    spawn(move || accept(&listener, &acceptor))?;
    Ok(Endpoint { address, shared })
}

/// A running debug endpoint, which closes when dropped.
#[must_use = "the endpoint closes when this is dropped"]
pub struct Endpoint {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Endpoint {
    /// The bound address, which tells the port after binding to port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Ends the wait in `accept`. If this fails, the next client does.
        let _ = TcpStream::connect_timeout(&self.address, TICK);
    }
}

struct Shared {
    runtime: Handle,
    is_closed: AtomicBool,
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("gmpscope-debug".into()).spawn(work).map(drop)
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    let clients = Arc::new(());
    for client in listener.incoming().take_while(|_| !shared.is_closed.load(SeqCst)) {
        let Ok(client) = client else {
            thread::sleep(TICK);
            continue;
        };
        // A client that cannot be served, or that leaves early, is only disconnected.
        if Arc::strong_count(&clients) <= MAX_CLIENTS {
            let (shared, place) = (Arc::clone(shared), Arc::clone(&clients));
            let _ = spawn(move || {
                drop((shared.answer(&client), client.shutdown(Shutdown::Write), place))
            });
        }
    }
}

/// A status line and the reason for it.
struct Refusal(&'static str, String);

fn bad_request(reason: &str) -> Refusal {
    Refusal("400 Bad Request", reason.to_owned())
}

enum Request {
    Index,
    Trace(Duration),
    Dump,
    Profile(Duration),
}

impl Shared {
    fn answer(&self, client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(PATIENCE))?;
        client.set_write_timeout(Some(PATIENCE))?;
        match read_request(client)? {
            Ok(Request::Index) => send_text(client, "200 OK", INDEX),
            Ok(Request::Dump) => send_text(client, "200 OK", &self.runtime.dump()),
            Ok(Request::Trace(duration)) => {
                send_head(client, "200 OK", "Content-Type: application/octet-stream")?;
                let recording = self.runtime.trace_to(client.try_clone()?)?;
                self.wait(client, duration)?;
                recording.stop().map(drop)
            }
            Ok(Request::Profile(duration)) => match self.runtime.sample_cpu() {
                Ok(_sampling) => {
                    self.wait(client, duration)?;
                    send_text(client, "200 OK", "The samples are in the traces of this period.\n")
                }
                Err(error) => send_text(client, "501 Not Implemented", &format!("{error}\n")),
            },
            Err(Refusal(status, reason)) => send_text(client, status, &(reason + "\n")),
        }
    }

    /// Waits out `duration`, unless the client leaves or the endpoint closes.
    fn wait(&self, mut client: &TcpStream, duration: Duration) -> io::Result<()> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|d| !d.is_zero())
            && !self.is_closed.load(SeqCst)
        {
            client.set_read_timeout(Some(left.min(TICK)))?;
            match client.read(&mut [0; 512]).map_err(|error| error.kind()) {
                Ok(1..) | Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Ok(0) | Err(_) => break,
            }
        }
        Ok(())
    }
}

fn read_request(mut client: &TcpStream) -> io::Result<Result<Request, Refusal>> {
    let (mut bytes, mut length, start) = (vec![0; MAX_REQUEST], 0, Instant::now());
    while start.elapsed() < PATIENCE {
        match client.read(&mut bytes[length..])? {
            0 => break,
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Complete(_)) => return Ok(route(&request)),
            Ok(httparse::Status::Partial) => {}
            Err(error) => return Ok(Err(bad_request(&error.to_string()))),
        }
    }
    Ok(Err(bad_request("the request is unfinished or too long")))
}

fn route(request: &httparse::Request<'_, '_>) -> Result<Request, Refusal> {
    // A web page can point a name of its own at loopback, but cannot hide that name.
    let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
    if host.is_some_and(|host| !is_local(&String::from_utf8_lossy(host.value))) {
        return Err(Refusal("403 Forbidden", "ask for localhost or an IP address".into()));
    }
    if request.method != Some("GET") {
        return Err(Refusal("405 Method Not Allowed", "only GET is served".into()));
    }
    let target = request.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let parameter = |name| query.split('&').find_map(|pair: &str| pair.strip_prefix(name));
    let seconds = |default: &str| {
        let seconds = parameter("seconds=").unwrap_or(default).parse().ok();
        let seconds = seconds.filter(|&seconds| 0.0 < seconds && seconds <= MAX_SECONDS);
        let refusal = || bad_request("seconds must be a number above 0, and at most a day's");
        seconds.map(Duration::from_secs_f64).ok_or_else(refusal)
    };
    match path.trim_end_matches('/') {
        "/debug/pprof" => Ok(Request::Index),
        "/debug/pprof/trace" => seconds("1").map(Request::Trace),
        "/debug/pprof/profile" => seconds("30").map(Request::Profile),
        "/debug/pprof/goroutine" if parameter("debug=") == Some("2") => Ok(Request::Dump),
        "/debug/pprof/goroutine" => Err(bad_request("only the full dump is served: add ?debug=2")),
        _ => Err(Refusal("404 Not Found", format!("this endpoint serves:\n{}", INDEX.trim_end()))),
    }
}

fn is_local(host: &str) -> bool {
    let name = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    name.is_some_and(|name| {
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

fn send_head(mut client: &TcpStream, status: &str, headers: &str) -> io::Result<()> {
    let common = "Connection: close\r\nX-Content-Type-Options: nosniff";
    client.write_all(format!("HTTP/1.1 {status}\r\n{common}\r\n{headers}\r\n\r\n").as_bytes())
}

fn send_text(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let headers =
        format!("Content-Type: text/plain; charset=utf-8\r\nContent-Length: {}", text.len());
    send_head(client, status, &headers)?;
    client.write_all(text.as_bytes())
}
