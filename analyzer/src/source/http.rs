//! One GET request: time-outs, TLS, redirects, and keeping credentials where they belong.

use std::io::{self, ErrorKind, Read};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue, header};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Address, SourceError, excerpt};
use crate::limits::REDIRECTS;

/// A request header, written `Name: value`. `Debug` hides the value.
#[derive(Clone, Debug)]
pub struct Header(HeaderName, HeaderValue);

impl FromStr for Header {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        let (name, value) = text.split_once(':').ok_or(SourceError::BadHeader)?;
        let name = name.trim().parse().map_err(|_| SourceError::BadHeader)?;
        let mut value: HeaderValue = value.trim().parse().map_err(|_| SourceError::BadHeader)?;
        value.set_sensitive(true);
        Ok(Self(name, value))
    }
}

/// A request for one URL.
pub(super) struct Request<'a> {
    pub address: &'a Address,
    pub headers: &'a [Header],
    /// How long connecting may take, and how long the server may be silent beyond `busy_for`.
    pub timeout: Duration,
    /// How long the server was asked to record.
    pub busy_for: Duration,
}

/// A successful answer's body. Its errors are worded for the user.
pub(super) struct Body(ureq::BodyReader<'static>);

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match ureq::Error::from(error) {
            ureq::Error::Io(error) if error.kind() == ErrorKind::Interrupted => error,
            ureq::Error::Timeout(_) => io::Error::other("the server fell silent (see --timeout)"),
            _ => io::Error::other("the connection broke: the server died, or a proxy gave up"),
        })
    }
}

impl Request<'_> {
    pub(super) fn send(&self) -> Result<Body, SourceError> {
        let mut address = self.address.clone();
        // The client's own redirects would take every header but Authorization to any host.
        for _ in 0..=REDIRECTS {
            if address.is_secure && !graviola::util::is_cpu_supported() {
                let cause = "https needs a processor with AES and, on x86, AVX2 and ADX. \
                             Fetch with curl and pipe into `gmpscope COMMAND -`";
                return Err(SourceError::Unreachable {
                    url: address.to_string(),
                    cause: cause.into(),
                });
            }
            let mut request = self.agent(&address).get(address.with_secrets());
            for Header(name, value) in
                self.headers.iter().filter(|_| address.has_origin_of(self.address))
            {
                request = request.header(name, value);
            }
            let response = request.call().map_err(|error| self.unreachable(&address, error))?;
            let status = response.status();
            let location = response.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
            if let Some(location) = location.filter(|_| status.is_redirection()) {
                address = address.follow(location)?;
                continue;
            }
            let body = Body(response.into_body().into_reader());
            if status.is_success() {
                return Ok(body);
            }
            let mut text = Vec::new();
            // What arrived is worth quoting even if the rest does not.
            _ = body.take(8 << 10).read_to_end(&mut text);
            let text = self.without_secrets(&String::from_utf8_lossy(&text));
            return Err(SourceError::Refused {
                url: address.to_string(),
                status: status.as_u16(),
                text,
            });
        }
        let limit = format!("{REDIRECTS} redirects");
        Err(SourceError::Limit { name: self.address.to_string(), limit })
    }

    fn agent(&self, address: &Address) -> ureq::Agent {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls_graviola::default_provider()));
        let mut config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("gmpscope/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .timeout_per_read(Some(self.timeout + self.busy_for));
        if address.is_loopback() {
            config = config.proxy(None);
        }
        config.build().new_agent()
    }

    fn unreachable(&self, address: &Address, error: ureq::Error) -> SourceError {
        let cause = match error {
            ureq::Error::Timeout(_) => "it did not answer in time (see --timeout)".into(),
            ureq::Error::Io(error) => match error.kind() {
                ErrorKind::ConnectionRefused => "nothing listens there. Is the program running, \
                                                 and does it serve net/http/pprof on that port?"
                    .into(),
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                    "the connection broke before any answer: the server died, or a proxy gave up"
                        .into()
                }
                _ => self.without_secrets(&error.to_string()),
            },
            error => self.without_secrets(&error.to_string()),
        };
        SourceError::Unreachable { url: address.to_string(), cause }
    }

    /// An excerpt of `text`. Servers echo requests in their error pages.
    fn without_secrets(&self, text: &str) -> String {
        /// Anything shorter is a setting, and would match all over the text.
        const SHORTEST_SECRET: usize = 4;
        let values = self.headers.iter().filter_map(|Header(_, value)| value.to_str().ok());
        let words = values.flat_map(|value| value.split([' ', ';', '=']));
        let secrets = words.chain(self.address.secrets()).filter(|s| s.len() >= SHORTEST_SECRET);
        let mut text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        if let Some(basic) = text.find("Basic ") {
            let token = basic + "Basic ".len();
            let len =
                text[token..].bytes().take_while(|b| b.is_ascii_graphic() && *b != b'"').count();
            text.replace_range(token..token + len, "***");
        }
        excerpt(text.as_bytes())
    }
}
