//! Writes Perfetto's trace format as a stream. It knows nothing of Go.

mod fields;
mod intern;
mod proto;
mod sched;
mod tracks;

use std::io::{self, Write};
use std::mem;

use self::fields::Fields;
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
        let packet = proto::Packet { trusted_packet_sequence_id: SEQUENCE, ..packet };
        prost::encoding::message::encode(proto::trace::PACKET, &packet, &mut self.buffer);
        self.flush_if_full();
    }

    /// Writes a packet whose other fields `write` appends.
    #[inline(always)]
    fn frequent_packet(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.buffer.message(proto::trace::PACKET, |packet| {
            packet.number(proto::packet::TRUSTED_PACKET_SEQUENCE_ID, SEQUENCE.into());
            write(packet);
        });
        self.flush_if_full();
    }

    #[inline(always)]
    fn flush_if_full(&mut self) {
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
