//! URLs: which of them name a program's pprof endpoints, and how to show one without its secrets.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ureq::http::Uri;
use ureq::http::uri::Authority;

use super::SourceError;

/// An `http(s)` URL. `Display` and `Debug` leave out the user, the password and the query.
#[derive(Clone)]
pub struct Address {
    pub(super) is_secure: bool,
    authority: Authority,
    path: String,
    query: String,
}

impl Address {
    pub(super) fn has_scheme(text: &str) -> bool {
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    }

    /// Whether `text` is `HOST:PORT`, as `go tool pprof` accepts it.
    pub(super) fn looks_like_one(text: &str) -> bool {
        let authority = text.split('/').next().unwrap_or(text);
        authority.rsplit_once(':').is_some_and(|(host, port)| {
            let is_host = host.ends_with("localhost") || host.ends_with(']');
            let is_ip = host.rsplit('@').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok());
            port.parse::<u16>().is_ok() && (is_host || is_ip || text.contains("/debug/pprof"))
        })
    }

    /// Whether this names a server or its pprof index, rather than one thing to download.
    pub fn is_server(&self) -> bool {
        self.pprof().is_some_and(|(_, endpoint)| endpoint.is_empty())
    }

    /// Whether this names the endpoint that records a trace.
    pub fn is_trace_endpoint(&self) -> bool {
        self.pprof().is_some_and(|(_, endpoint)| endpoint == "trace")
    }

    /// The path of the pprof index, and the endpoint that this names under it.
    fn pprof(&self) -> Option<(&str, &str)> {
        let path = self.path.trim_end_matches('/');
        match path.rsplit_once('/') {
            None => Some(("/debug/pprof", "")),
            Some((_, "pprof")) => Some((path, "")),
            Some((index, endpoint)) => index.ends_with("/pprof").then_some((index, endpoint)),
        }
    }

    /// A pprof endpoint of the same program. A token in the query goes along.
    pub(super) fn endpoint(&self, name: &str, parameter: &str) -> Result<Self, SourceError> {
        let (index, _) = self.pprof().ok_or(SourceError::NotPprof { url: self.to_string() })?;
        let is_kept =
            |pair: &&str| !matches!(pair.split('=').next(), Some("" | "seconds" | "debug"));
        let query: Vec<_> = self.query.split('&').filter(is_kept).chain([parameter]).collect();
        Ok(Self { path: format!("{index}/{name}"), query: query.join("&"), ..self.clone() })
    }

    /// The `seconds` that the URL itself asks for.
    pub(super) fn seconds(&self) -> Option<f64> {
        let text = self.query.split('&').find_map(|pair| pair.strip_prefix("seconds="))?;
        text.parse().ok().filter(|seconds| (0.0..1e6).contains(seconds) && *seconds > 0.0)
    }

    /// Where a redirect leads. The user and password stay with their origin.
    pub(super) fn follow(&self, location: &str) -> Result<Self, SourceError> {
        let (scheme, authority) = (self.scheme(), &self.authority);
        let folder = self.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut next: Self = match location.as_bytes() {
            _ if Self::has_scheme(location) => location.parse(),
            [b'/', b'/', ..] => format!("{scheme}:{location}").parse(),
            [b'/', ..] => format!("{scheme}://{authority}{location}").parse(),
            _ => format!("{scheme}://{authority}{folder}/{location}").parse(),
        }?;
        if next.has_origin_of(self) {
            next.authority = authority.clone();
        }
        Ok(next)
    }

    pub(super) fn has_origin_of(&self, other: &Self) -> bool {
        let port =
            |url: &Self| url.authority.port_u16().unwrap_or(if url.is_secure { 443 } else { 80 });
        (self.is_secure, port(self)) == (other.is_secure, port(other))
            && self.authority.host().eq_ignore_ascii_case(other.authority.host())
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// The parts that are never shown.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let user = self.authority.as_str().rsplit_once('@').map(|(user, _)| user);
        let password = user.map(|user| user.split_once(':').map_or(user, |(_, password)| password));
        let values = self.query.split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
        password.into_iter().chain(values)
    }

    /// The whole URL, for the request alone.
    pub(super) fn with_secrets(&self) -> String {
        let mark = if self.query.is_empty() { "" } else { "?" };
        format!("{}://{}{}{mark}{}", self.scheme(), self.authority, self.path, self.query)
    }

    fn scheme(&self) -> &'static str {
        if self.is_secure { "https" } else { "http" }
    }
}

impl FromStr for Address {
    type Err = SourceError;

    /// Without a scheme, `http` is meant.
    fn from_str(text: &str) -> Result<Self, SourceError> {
        let bad = |cause: &dyn fmt::Display| SourceError::BadUrl(cause.to_string());
        let uri = match text.contains("://") {
            true if !Self::has_scheme(text) => return Err(bad(&"only http and https are read")),
            true => text.parse::<Uri>(),
            false => format!("http://{text}").parse(),
        };
        let uri = uri.map_err(|error| bad(&error))?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or_else(|| bad(&"it has no host"))?;
        // A `/` or `?` in a password ends the authority early: the user would be taken for a host.
        let after_host = authority.as_str().rsplit(['@', ']']).next().unwrap_or_default();
        if after_host.contains(':') && authority.port_u16().is_none() {
            return Err(bad(&"its port is not a number, or its password is not percent-encoded"));
        }
        Ok(Self {
            is_secure: uri.scheme_str().is_some_and(|name| name.eq_ignore_ascii_case("https")),
            authority: authority.clone(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.authority.as_str().rsplit('@').next().unwrap_or_default();
        write!(f, "{}://{host}{}", self.scheme(), self.path.trim_end_matches('/'))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace_url(url: &str) -> Option<String> {
        let address: Address = url.parse().unwrap();
        address.endpoint("trace", "seconds=2").ok().map(|url| url.with_secrets())
    }

    #[test]
    fn every_spelling_of_a_server_leads_to_its_trace() {
        for path in ["", "/", "/debug/pprof", "/debug/pprof/", "/debug/pprof/goroutine?debug=2"] {
            let url = trace_url(&format!("localhost:6060{path}"));
            assert_eq!(url.unwrap(), "http://localhost:6060/debug/pprof/trace?seconds=2");
        }
        let url = trace_url("https://localhost/app/pprof/trace?seconds=9&key=k");
        assert_eq!(url.unwrap(), "https://localhost/app/pprof/trace?key=k&seconds=2");
        assert_eq!(trace_url("https://localhost/artifacts/trace.gz"), None);
    }

    #[test]
    fn secrets_are_neither_shown_nor_taken_to_another_origin() {
        let address: Address = "http://ann:sesame@localhost:1/a/b?token=t".parse().unwrap();
        assert_eq!(format!("{address:?}"), "http://localhost:1/a/b");
        let follow = |location| address.follow(location).unwrap().with_secrets();
        assert_eq!(follow("c"), "http://ann:sesame@localhost:1/a/c");
        assert_eq!(follow("//localhost:2/c"), "http://localhost:2/c");
        let error = "http://ann:ses/ame@localhost:1".parse::<Address>().unwrap_err();
        assert!(!error.to_string().contains("ses"));
    }
}
