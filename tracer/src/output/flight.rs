//! The flight recorder: the latest generations, kept in memory until someone asks for them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::recording::{Progress, Summary};
use crate::generation::Generation;
use crate::recorder::{Outlet, Recorder, lock};
use crate::supply::GENERATION_BYTES;

/// How much a flight recorder keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlightLimits {
    /// It keeps at least this much of the past, if that fits in `bytes`. The default is 10 s.
    pub window: Duration,
    /// It keeps no more than this, or one generation if that is larger. The default is 64 MiB.
    pub bytes: usize,
}

impl Default for FlightLimits {
    fn default() -> Self {
        Self { window: Duration::from_secs(10), bytes: 64 << 20 }
    }
}

struct Kept {
    generation: Arc<Generation>,
    ended: Instant,
    bytes: usize,
}

struct Ring {
    limits: FlightLimits,
    kept: Mutex<VecDeque<Kept>>,
}

impl Outlet for Ring {
    fn accept(&self, generation: &Arc<Generation>, _last: bool) {
        let (mut kept, now) = (lock(&self.kept), Instant::now());
        kept.push_back(Kept {
            generation: generation.clone(),
            ended: now,
            bytes: generation.bytes_held(),
        });
        let mut bytes: usize = kept.iter().map(|kept| kept.bytes).sum();
        while kept.len() > 1
            && (bytes > self.limits.bytes || now - kept[0].ended > self.limits.window)
        {
            bytes -= kept.pop_front().map_or(0, |oldest| oldest.bytes);
        }
    }

    /// Small enough that dropping the oldest leaves most of the ring full.
    fn generation_bytes(&self) -> usize {
        (self.limits.bytes / 8).min(GENERATION_BYTES)
    }
}

/// Keeps the recent past in bounded memory, until it is dropped.
#[must_use = "the recording stops when this is dropped"]
pub struct FlightRecorder {
    recorder: Arc<Recorder>,
    ring: Arc<Ring>,
}

impl FlightRecorder {
    /// Starts keeping what `recorder` records.
    pub fn start(recorder: &Arc<Recorder>, limits: FlightLimits) -> io::Result<Self> {
        let ring = Arc::new(Ring { limits, kept: Mutex::default() });
        recorder.attach(ring.clone())?;
        Ok(Self { recorder: recorder.clone(), ring })
    }

    /// Writes what is kept, up to this moment, as a whole trace. Recording goes on meanwhile.
    pub fn snapshot(&self, mut out: impl Write) -> io::Result<Summary> {
        self.recorder.catch_up();
        let kept: Vec<_> =
            lock(&self.ring.kept).iter().map(|kept| kept.generation.clone()).collect();
        let mut trace = Progress::default();
        kept.into_iter().try_for_each(|generation| trace.append(&mut out, &generation))?;
        Ok(trace.summary)
    }

    /// Writes a [`snapshot`](Self::snapshot) to a new file.
    pub fn snapshot_to_file(&self, path: impl AsRef<Path>) -> io::Result<Summary> {
        self.snapshot(File::create(path)?)
    }

    /// The memory that finished generations take now.
    pub fn bytes_held(&self) -> usize {
        lock(&self.ring.kept).iter().map(|kept| kept.bytes).sum()
    }
}

impl Drop for FlightRecorder {
    fn drop(&mut self) {
        self.recorder.detach(&*self.ring);
    }
}

impl std::fmt::Debug for FlightRecorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FlightRecorder").field("limits", &self.ring.limits).finish_non_exhaustive()
    }
}
