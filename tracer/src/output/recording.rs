//! Streams generations to a file or any writer, from a thread of its own.
//!
//! When the writer falls behind or fails, whole generations are dropped and a bridge marks the gap.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gmpscope_wire::Version;

use super::bridge::{OpenRegions, write_bridge};
use super::encode::write_generation;
use crate::clock::Ticks;
use crate::generation::{Generation, Roster};
use crate::recorder::{Outlet, Recorder};

const WRITE_BUFFER: usize = 256 << 10;

/// What a finished recording holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The size of the trace.
    pub bytes: u64,
    /// Generations written, not counting bridges.
    pub generations: u64,
    /// Generations dropped because the output was too slow, or full for a time.
    pub dropped_generations: u64,
    /// The time that they covered.
    pub dropped_time: Duration,
}

enum Message {
    Keep(Arc<Generation>, usize),
    /// The first of a run of dropped generations brings its roster, which the bridge starts from.
    Dropped(Option<Arc<Roster>>, Ticks),
    End,
}

struct Backlog {
    messages: Sender<Message>,
    limit: usize,
    bytes: AtomicUsize,
    dropping: AtomicBool,
}

impl Outlet for Backlog {
    fn accept(&self, generation: &Arc<Generation>, last: bool) {
        let (bytes, waiting) = (generation.bytes_held(), self.bytes.load(Relaxed));
        let keep = last || waiting == 0 || waiting + bytes <= self.limit;
        let was_dropping = self.dropping.swap(!keep, Relaxed);
        let message = if keep {
            self.bytes.fetch_add(bytes, Relaxed);
            Message::Keep(generation.clone(), bytes)
        } else {
            let roster = &generation.roster;
            Message::Dropped((!was_dropping).then(|| roster.clone()), generation.end - roster.time)
        };
        // The receiver is gone only after an error, which `stop` reports.
        let _ = self.messages.send(message);
    }

    fn close(&self) {
        let _ = self.messages.send(Message::End);
    }
}

/// A trace being written. Dropping it stops it too, but discards any error.
#[must_use = "the recording stops when this is dropped"]
pub struct Recording {
    recorder: Arc<Recorder>,
    backlog: Arc<Backlog>,
    writer: Option<JoinHandle<io::Result<Summary>>>,
}

impl Recording {
    /// The most bytes that wait for a slow output by default.
    pub const DEFAULT_BACKLOG: usize = 128 << 20;

    /// Records into `file`, which is cut back to its last whole generation if a write fails.
    pub fn to_file(recorder: &Arc<Recorder>, file: File, backlog: usize) -> io::Result<Self> {
        let rewind = |file: &mut File, len| {
            file.set_len(len).and_then(|()| file.seek(SeekFrom::Start(len))).is_ok()
        };
        Self::start(recorder, file, Some(rewind), backlog)
    }

    /// Records into `out`. The first error ends the recording.
    pub fn to_writer(
        recorder: &Arc<Recorder>,
        out: impl Write + Send + 'static,
        backlog: usize,
    ) -> io::Result<Self> {
        Self::start(recorder, out, None, backlog)
    }

    fn start<W: Write + Send + 'static>(
        recorder: &Arc<Recorder>,
        out: W,
        rewind_file: Option<fn(&mut W, u64) -> bool>,
        limit: usize,
    ) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let backlog =
            Arc::new(Backlog { messages, limit, bytes: 0.into(), dropping: false.into() });
        let rewind = rewind_file.unwrap_or(|_, _| false);
        let output = Output { out, rewind, trace: Progress::default() };
        let thread = thread::Builder::new().name("gmp-trace-out".into());
        let counter = backlog.clone();
        let run = move || output.run(&inbox, &counter.bytes);
        // Any other writer is the user's code, and may wake a goroutine.
        let run = move || if rewind_file.is_some() { crate::as_helper(run) } else { run() };
        let writer = Some(thread.spawn(run)?);
        let recording = Self { recorder: recorder.clone(), backlog, writer };
        recorder.attach(recording.backlog.clone())?;
        Ok(recording)
    }

    /// Ends the trace at this moment, and blocks until it is written.
    ///
    /// # Errors
    /// If the end of the trace could not be written. A file then holds the generations before it.
    pub fn stop(mut self) -> io::Result<Summary> {
        self.finish()
    }

    fn finish(&mut self) -> io::Result<Summary> {
        let Some(writer) = self.writer.take() else { return Ok(Summary::default()) };
        self.recorder.detach(&*self.backlog);
        self.backlog.close();
        writer.join().unwrap_or_else(|_| Err(io::Error::other("the trace's writer panicked")))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}

/// How far a trace has been written.
#[derive(Default)]
pub(super) struct Progress {
    pub summary: Summary,
    /// The last generation's number.
    number: u64,
    /// The state at the end of the last generation written, if any has been dropped since.
    gap: Option<Arc<Roster>>,
    regions: OpenRegions,
}

impl Progress {
    /// Writes the next generation, after the header or a bridge if one is due.
    pub fn append(&mut self, out: &mut dyn Write, generation: &Generation) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(WRITE_BUFFER, Counted { out, bytes: 0 });
        let written =
            self.write(&mut out, generation).and_then(|number| out.flush().map(|()| number));
        // After an error, what is still buffered must not be written.
        let (Counted { bytes, .. }, _) = out.into_parts();
        self.number = written?;
        if self.gap.take().is_some() {
            self.regions = OpenRegions::default();
        }
        self.regions.follow(generation);
        self.summary.bytes += bytes;
        self.summary.generations += 1;
        Ok(())
    }

    fn write(&self, out: &mut dyn Write, generation: &Generation) -> io::Result<u64> {
        let mut number = self.number + 1;
        if self.number == 0 {
            out.write_all(&Version::WRITTEN.header())?;
        }
        if let Some(before) = &self.gap {
            write_bridge(out, number, [before, &generation.roster], &self.regions)?;
            number += 1;
        }
        write_generation(out, number, generation)?;
        Ok(number)
    }

    fn skip(&mut self, roster: Option<Arc<Roster>>, length: Ticks) {
        self.gap = self.gap.take().or(roster);
        self.summary.dropped_generations += 1;
        self.summary.dropped_time += Duration::from_nanos(length);
    }
}

struct Counted<'a> {
    out: &'a mut dyn Write,
    bytes: u64,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&written| self.bytes += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

struct Output<W> {
    out: W,
    /// Cuts the output back to a length, and tells whether that worked.
    rewind: fn(&mut W, u64) -> bool,
    trace: Progress,
}

impl<W: Write> Output<W> {
    fn run(mut self, inbox: &Receiver<Message>, backlog: &AtomicUsize) -> io::Result<Summary> {
        let mut last_write = Ok(());
        loop {
            match inbox.recv() {
                Ok(Message::Keep(generation, bytes)) => {
                    last_write = self.trace.append(&mut self.out, &generation);
                    if last_write.is_err() {
                        if !(self.rewind)(&mut self.out, self.trace.summary.bytes) {
                            break;
                        }
                        self.trace.skip(
                            Some(generation.roster.clone()),
                            generation.end - generation.roster.time,
                        );
                    }
                    drop(generation);
                    backlog.fetch_sub(bytes, Relaxed);
                }
                Ok(Message::Dropped(roster, length)) => self.trace.skip(roster, length),
                Ok(Message::End) | Err(_) => break,
            }
        }
        last_write.map(|()| self.trace.summary)
    }
}
