//! Writes Perfetto's trace format as a stream. It knows nothing of Go.

mod intern;
mod proto;
mod sched;
mod tracks;

use std::io::{self, Write};
use std::mem;

use prost::Message;

pub use intern::{Iid, Table};
pub use sched::{Leaves, MAX_CPUS, Thread};
pub use tracks::{Arg, Arrow, Label, Track, TrackSpec, Unit};

/// All packets share one sequence, and so one set of interned strings.
const SEQUENCE: u32 = 1;
const FLUSH_AT: usize = 256 << 10;

/// A Perfetto trace in the making. Times are nanoseconds, and may come in any order across tracks.
///
/// After a failed write the rest is discarded, and [`Writer::finish`] returns the error.
pub struct Writer<W> {
    out: W,
    outcome: io::Result<()>,
    buffer: Vec<u8>,
    interned: intern::Interned,
    cpus: Vec<sched::Cpu>,
    last_track: u64,
    /// Reused, so that an event allocates nothing.
    annotations: Vec<proto::DebugAnnotation>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        let mut writer = Self {
            out,
            outcome: Ok(()),
            buffer: Vec::new(),
            interned: intern::Interned::default(),
            cpus: Vec::new(),
            last_track: 0,
            annotations: Vec::new(),
        };
        writer.packet(proto::Packet {
            sequence_flags: proto::INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        });
        writer
    }

    /// Whether a write has failed.
    pub fn has_failed(&self) -> bool {
        self.outcome.is_err()
    }

    /// Writes what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        (0..self.cpus.len()).for_each(|cpu| self.write_bundle(cpu));
        self.flush();
        mem::replace(&mut self.outcome, Ok(()))?;
        self.out.flush()
    }

    fn packet(&mut self, packet: proto::Packet) {
        self.encode(&proto::Packet { trusted_packet_sequence_id: SEQUENCE, ..packet });
    }

    #[inline]
    fn encode(&mut self, packet: &impl Message) {
        prost::encoding::message::encode(1, packet, &mut self.buffer);
        if self.buffer.len() >= FLUSH_AT {
            self.flush();
        }
    }

    #[cold]
    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.out.write_all(&self.buffer);
        }
        self.buffer.clear();
    }
}
