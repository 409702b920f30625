//! Hands one export to the Perfetto UI, over loopback.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek};
use std::net::{Ipv4Addr, TcpListener};
use std::str::FromStr;

use tiny_http::{Header, Method, Request, Response};

/// The only loopback port that the security policy of `ui.perfetto.dev` lets it fetch from.
pub const UI_PORT: u16 = 9001;

/// The address of a Perfetto UI.
#[derive(Clone, Debug)]
pub struct Ui {
    /// As a browser states it: lower case, and without the scheme's own port.
    origin: String,
    path: String,
}

impl FromStr for Ui {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an address such as https://ui.perfetto.dev";
        let uri: http::Uri = text.parse().map_err(|_| EXPECTED)?;
        let (scheme, usual_port) = match uri.scheme_str() {
            Some("http") => ("http", 80),
            Some("https") => ("https", 443),
            _ => return Err(EXPECTED),
        };
        let host = uri.host().ok_or(EXPECTED)?.to_ascii_lowercase();
        let origin = match uri.port_u16().filter(|&port| port != usual_port) {
            Some(port) => format!("{scheme}://{host}:{port}"),
            None => format!("{scheme}://{host}"),
        };
        Ok(Self { origin, path: uri.path().to_owned() })
    }
}

/// A server that gives one file, at a path that cannot be guessed, to pages of one origin.
pub struct Server {
    http: tiny_http::Server,
    ui: Ui,
    port: u16,
    path: String,
}

impl Server {
    /// Listens on loopback; port 0 is any free one. The UI shows the trace as `title`.
    pub fn bind(ui: Ui, port: u16, title: &str) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = listener.local_addr()?.port();
        let http = tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?;
        // The keys of `RandomState` come from the system's secure generator.
        let secret = RandomState::new().hash_one(port);
        let title = title.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        Ok(Self { http, ui, port, path: format!("/{secret:016x}/{title}.pftrace") })
    }

    /// The port it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The address at which the UI opens with the trace.
    pub fn link(&self) -> String {
        let Self { ui: Ui { origin, path: page }, port, path, .. } = self;
        format!("{origin}{page}#!/?url=http://127.0.0.1:{port}{path}")
    }

    /// Answers requests until the UI has fetched `file`.
    pub fn serve(self, file: &mut File) -> io::Result<()> {
        loop {
            let request = self.http.recv()?;
            let from_ui = self.is_from_ui(&request);
            let status = match request.method() {
                _ if !from_ui => 403,
                _ if request.url() != self.path => 404,
                Method::Options => 204,
                Method::Get => {
                    file.rewind()?;
                    return request.respond(self.shared(Response::from_file(file.try_clone()?)));
                }
                _ => 405,
            };
            let response = Response::empty(status);
            // A caller that hangs up is no reason to stop waiting for the UI.
            let _ = request.respond(if from_ui { self.shared(response) } else { response });
        }
    }

    fn is_from_ui(&self, request: &Request) -> bool {
        let mut headers = request.headers().iter();
        headers
            .any(|header| header.field.equiv("Origin") && header.value == self.ui.origin.as_str())
    }

    /// Lets the UI's pages read `response`.
    fn shared<R: io::Read>(&self, response: Response<R>) -> Response<R> {
        [
            ("Access-Control-Allow-Origin", self.ui.origin.as_str()),
            ("Access-Control-Allow-Private-Network", "true"),
            ("Cache-Control", "no-store"),
        ]
        .into_iter()
        .filter_map(|(name, value)| Header::from_bytes(name, value).ok())
        .fold(response, Response::with_header)
    }
}
