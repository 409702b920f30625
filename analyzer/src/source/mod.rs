//! Turns what the user named into a seekable, unpacked file. Knows nothing of its grammar.
//!
//! A plain file is used where it lies. Anything else (a pipe, a download, gzip or zstd) is copied
//! to a temporary file that has no name, so it can be read twice and cannot be left behind.

mod address;
mod error;
pub mod folder;
mod http;
mod rolling;
mod server;
mod spool;
mod zstd;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};

pub use address::Address;
pub use error::SourceError;
pub use http::Header;
pub use rolling::Rolling;
pub use server::{FetchOptions, Server};

/// Where input comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file, or a named pipe.
    File(PathBuf),
    /// A folder, such as the one that `record` writes.
    Folder(PathBuf),
    /// Standard input.
    Stdin,
    /// A running program, or a file on a web server.
    Url(Address),
}

/// What a command needs. It decides what a server is asked for, and which file of a folder is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// An execution trace.
    Trace,
    /// A trace if there is one, or else a dump, a profile or a log.
    Any,
}

/// The bytes of one input, unpacked.
#[derive(Debug)]
pub struct Content {
    /// What to call it in messages. Never holds a credential.
    pub name: String,
    /// Seekable, and positioned at its start.
    pub file: File,
    /// Length in bytes.
    pub len: u64,
    /// Why more bytes should have followed, if the download or the archive broke off.
    pub cut: Option<String>,
}

impl Source {
    /// Reads a command-line argument: `-`, an `http(s)://` URL or a path.
    pub fn parse(spec: impl AsRef<OsStr>) -> Result<Self, SourceError> {
        let path = Path::new(spec.as_ref());
        Ok(match spec.as_ref().to_str() {
            Some("-") => Self::Stdin,
            Some(url) if Address::has_scheme(url) => Self::Url(url.parse()?),
            _ if path.is_dir() => Self::Folder(path.into()),
            Some(url) if Address::looks_like_one(url) && !path.exists() => Self::Url(url.parse()?),
            _ => Self::File(path.into()),
        })
    }

    /// Fetches or unpacks as needed. A running program is traced for `options.seconds`.
    pub fn open(&self, want: Want, options: &FetchOptions) -> Result<Content, SourceError> {
        match self {
            Self::File(path) => Content::open(path, want),
            Self::Folder(path) => Content::open(&folder::choose(path, want)?, want),
            Self::Stdin => Content::from_stdin(want),
            Self::Url(address) => Server::new(address.clone(), options.clone()).content(want),
        }
    }
}

impl Content {
    /// Opens a file or a named pipe.
    pub fn open(path: &Path, want: Want) -> Result<Self, SourceError> {
        let name = path.display().to_string();
        Self::from_file(File::open(path).map_err(SourceError::read(&name))?, name, want)
    }

    /// Copies a stream to its end, unpacking it if it is compressed.
    pub fn from_reader(reader: impl Read, name: String, want: Want) -> Result<Self, SourceError> {
        spool::spool(reader, name, want)
    }

    /// The first `limit` bytes.
    pub fn head(&self, limit: u64) -> Result<Vec<u8>, SourceError> {
        peek(&self.file, limit).map_err(SourceError::read(&self.name))
    }

    fn from_stdin(want: Want) -> Result<Self, SourceError> {
        let (stdin, name) = (io::stdin(), String::from("standard input"));
        if stdin.is_terminal() {
            return Err(SourceError::Terminal);
        }
        // With `< FILE` there is no need for a copy.
        #[cfg(unix)]
        if let Ok(descriptor) = std::os::fd::AsFd::as_fd(&stdin).try_clone_to_owned() {
            return Self::from_file(descriptor.into(), name, want);
        }
        Self::from_reader(stdin.lock(), name, want)
    }

    fn from_file(file: File, name: String, want: Want) -> Result<Self, SourceError> {
        match plain_len(&file).map_err(SourceError::read(&name))? {
            Some(len) => Ok(Self { name, file, len, cut: None }),
            None => Self::from_reader(file, name, want),
        }
    }
}

/// The length of a file that can be read in place.
fn plain_len(mut file: &File) -> io::Result<Option<u64>> {
    let metadata = file.metadata()?;
    let is_plain = metadata.is_file()
        && file.stream_position()? == 0
        && spool::Packing::of(&peek(file, spool::MAGIC_LEN)?).is_none();
    Ok(is_plain.then_some(metadata.len()))
}

fn peek(mut file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.rewind()?;
    file.take(limit).read_to_end(&mut head)?;
    file.rewind()?;
    Ok(head)
}

/// Where the first trace header stands in `bytes`.
pub(crate) fn find_trace_header(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, b"go 1.")
        .find(|&at| gmpscope_wire::Version::from_header(&bytes[at..]).is_some())
}

/// The start of someone else's text as one short line that is safe on a terminal.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 200;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(8 * LONGEST)]);
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut shown = String::new();
    for c in line.chars().take(LONGEST) {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    if line.chars().count() > LONGEST {
        shown.push('…');
    }
    shown
}
