//! Why an input could not be fetched or unpacked.

use std::io;
use std::path::PathBuf;

/// An input that could not be had. No variant holds a credential.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum SourceError {
    #[error("cannot read {name}: {cause}")]
    Read { name: String, cause: io::Error },
    #[error(
        "cannot keep a working copy of {name} in {}: {cause}. Set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    )]
    Spool { name: String, cause: io::Error },
    #[error("standard input is a terminal: pipe a trace into it, or name a file")]
    Terminal,
    #[error("{name} is past the limit of {limit}")]
    Limit { name: String, limit: String },
    #[error("{name} holds nothing readable: {cause}")]
    Broken { name: String, cause: String },
    #[error("{} holds no {wanted}. `gmpscope record URL -o DIR` writes such a folder", .folder.display())]
    NothingInFolder { folder: PathBuf, wanted: &'static str },
    #[error("{} holds several {found}: name one of {names}", .folder.display())]
    SeveralInFolder { folder: PathBuf, found: &'static str, names: String },
    #[error("not a valid URL: {0}. It should look like http://localhost:6060/debug/pprof")]
    BadUrl(String),
    #[error("a header is written \"Name: value\"")]
    BadHeader,
    #[error("{url} does not name a program's /debug/pprof, or the server that has it")]
    NotPprof { url: String },
    #[error("cannot fetch {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{url} answered {status}: \"{text}\"{}", advice(*.status, .text))]
    Refused { url: String, status: u16, text: String },
}

impl SourceError {
    pub(super) fn read(name: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Read { name: name.into(), cause }
    }

    pub(super) fn spool(name: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Spool { name: name.into(), cause }
    }
}

fn advice(status: u16, text: &str) -> &'static str {
    match status {
        401 | 403 => ". Pass credentials with --header 'Authorization: Bearer TOKEN'",
        404 => ". A Go program serves /debug/pprof once it imports net/http/pprof",
        _ if text.contains("already enabled") => {
            ". A program runs one trace at a time: wait for the other to end, or stop it"
        }
        _ if text.contains("WriteTimeout") => ". Ask for fewer --seconds",
        _ => "",
    }
}
