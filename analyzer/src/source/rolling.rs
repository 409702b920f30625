//! Follows a running program's trace, and keeps only its last seconds.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use gmpscope_wire::batch::{Header, HeaderError};
use gmpscope_wire::{EventKind, Version};

use super::{Server, SourceError};
use crate::Input;

/// How long one request asks for. Servers before Go 1.23 refuse more than their `WriteTimeout`.
const REQUEST: Duration = Duration::from_secs(3600);
/// Long enough to learn the trace format.
const PROBE: Duration = Duration::from_millis(10);
/// The CPU profiler is restarted this often.
const PROFILE: Duration = Duration::from_secs(5);

/// The last seconds of a program's trace, as they move on.
///
/// From Go 1.22 one request streams without a break. Older traces cannot be taken apart while they
/// are written, so each window is a trace of its own.
pub struct Rolling {
    server: Server,
    stream: Option<Stream>,
    /// Dropping it ends the thread that keeps a CPU profile running.
    _profiler: Option<mpsc::Sender<()>>,
}

struct Stream {
    header: Input,
    arriving: Receiver<io::Result<Part>>,
    kept: VecDeque<Part>,
    /// Reported after the window that came before it.
    failure: Option<io::Error>,
}

/// A generation, and when its last byte arrived.
struct Part {
    bytes: Input,
    ended: Instant,
}

impl Rolling {
    /// Starts tracing. The window is as long as the server's [`duration`](Server::duration).
    pub fn start(server: &Server) -> Result<Self, SourceError> {
        let name = server.address().to_string();
        let mut probe = Vec::new();
        server
            .stream_trace(PROBE)?
            .take(64 << 20)
            .read_to_end(&mut probe)
            .map_err(SourceError::read(&name))?;
        let one_by_one = Self { server: server.clone(), stream: None, _profiler: None };
        let Some(version) =
            Version::from_header(&probe).filter(|&version| version >= Version::GO_1_22)
        else {
            return Ok(one_by_one);
        };
        let body = match server.stream_trace(REQUEST) {
            Err(SourceError::Refused { text, .. }) if text.contains("WriteTimeout") => {
                return Ok(one_by_one);
            }
            body => body?,
        };
        // On a thread of its own: the program's memory would grow while its trace went unread.
        let (arrived, arriving) = mpsc::channel();
        thread::spawn(move || {
            if let Err(error) = split(BufReader::with_capacity(256 << 10, body), version, &arrived)
            {
                _ = arrived.send(Err(error));
            }
        });
        let header = Input::from_bytes(version.header().into());
        let stream = Some(Stream { header, arriving, kept: VecDeque::new(), failure: None });
        Ok(Self {
            stream,
            _profiler: server.wants_cpu_samples().then(|| keep_profiling(server)),
            ..one_by_one
        })
    }

    /// Waits until the window has moved on, and returns it as a trace. `None` once the request
    /// has run its course; after that or an error, start another.
    pub fn next_window(&mut self) -> Result<Option<Input>, SourceError> {
        let Some(Stream { header, arriving, kept, failure }) = &mut self.stream else {
            return Ok(Some(self.server.trace()?.into()));
        };
        if let Some(failure) = failure.take() {
            return Err(SourceError::read(&self.server.address().to_string())(failure));
        }
        let Ok(first) = arriving.recv() else { return Ok(None) };
        let first = first.map_err(SourceError::read(&self.server.address().to_string()))?;
        // Only what has been looked at is let go, and never the last: a spike may span two.
        while kept.len() > 1 && first.ended - kept[0].ended >= self.server.duration() {
            kept.pop_front();
        }
        kept.push_back(first);
        for part in arriving.try_iter() {
            match part {
                Ok(part) => kept.push_back(part),
                Err(error) => *failure = Some(error),
            }
        }
        let parts = kept.iter().map(|part| part.bytes.clone());
        Ok(Some(Input::chain([header.clone()].into_iter().chain(parts))))
    }
}

fn keep_profiling(server: &Server) -> mpsc::Sender<()> {
    let (alive, gone) = mpsc::channel();
    let server = server.clone();
    thread::spawn(move || {
        // If someone else is profiling, the trace has samples all the same.
        let pause =
            || if server.run_cpu_profile(PROFILE).is_ok() { Duration::ZERO } else { PROFILE };
        while gone.recv_timeout(pause()) == Err(mpsc::RecvTimeoutError::Timeout) {}
    });
    alive
}

/// Sends each generation once it is complete. If the stream breaks, the rest is sent as it is.
fn split(
    mut body: impl BufRead,
    version: Version,
    out: &mpsc::Sender<io::Result<Part>>,
) -> io::Result<()> {
    let send = |file: File| -> io::Result<()> {
        let part = Part { bytes: Input::from_file(file)?, ended: Instant::now() };
        out.send(Ok(part)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    };
    let mut open: Option<(u64, File)> = None;
    let mut copy = || -> io::Result<()> {
        body.read_exact(&mut [0; Version::HEADER_LEN])?;
        let mut framing = Vec::new();
        while let Some(byte) = body.by_ref().bytes().next() {
            framing.push(byte?);
            if framing == [EventKind::EndOfGeneration as u8] && version >= Version::GO_1_26 {
                if let Some((_, mut file)) = open.take() {
                    file.write_all(&framing)?;
                    send(file)?;
                }
                framing.clear();
                continue;
            }
            let header = match Header::parse(&framing) {
                Ok((header, _)) => header,
                Err(HeaderError::Cut) => continue,
                Err(HeaderError::Malformed) => {
                    return Err(io::Error::other("it sends bytes that are not a trace"));
                }
            };
            if let Some((_, file)) = open.take_if(|(number, _)| *number != header.generation) {
                send(file)?;
            }
            let (_, file) = match &mut open {
                Some(open) => open,
                None => open.insert((header.generation, tempfile::tempfile()?)),
            };
            io::copy(&mut framing.as_slice().chain(body.by_ref().take(header.len as u64)), file)?;
            framing.clear();
        }
        Ok(())
    };
    let outcome = copy();
    open.map_or(Ok(()), |(_, file)| send(file)).and(outcome)
}
