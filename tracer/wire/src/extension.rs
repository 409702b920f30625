//! What gmpscope's runtime records and Go's format cannot say. `docs/tracing.md` specifies it.
//!
//! An extension batch is a string batch whose header names the writing thread and a base time, and
//! whose entries are all chunks: strings that no event refers to, so Go's tools ignore them. A chunk
//! is [`PREFIX`] and whole records. A record is a tag byte, a time delta and up to three arguments.
//! Deltas run on from chunk to chunk within a batch.
//!
//! A record joins its thread's stream after the standard events of the same or an earlier time.

use crate::{EventKind, table, varint};

/// The extension's version. New kinds and new trailing arguments do not change it.
pub const VERSION: u8 = 1;
/// Opens every chunk. No UTF-8 text starts with 0xff.
pub const PREFIX: [u8; 5] = [0xff, b'G', b'M', b'P', VERSION];
/// The most bytes of records in one chunk.
pub const MAX_CHUNK_RECORDS: usize = table::MAX_STRING - PREFIX.len();
/// The most arguments of a record.
pub const MAX_ARGS: usize = 3;
/// Ps with this id or a higher one are spare: they exist only in the trace, so that a thread without
/// a P can write events that need one.
pub const FIRST_SPARE_PROC: u64 = 1 << 16;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident = $code:literal ($($arg:ident),*),)*) => {
        /// What a record says. An argument named `g` is a goroutine's id, and comes first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum RecordKind {
            $($(#[$doc])* #[doc = concat!("\n\nArguments: `(", stringify!($($arg),*), ")`.")] $name = $code,)*
        }

        impl RecordKind {
            /// Every kind, by number.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The kind in a tag byte; `None` for one that a later release added.
            #[inline]
            pub const fn from_tag(tag: u8) -> Option<Self> {
                match tag >> 2 { $($code => Some(Self::$name),)* _ => None }
            }

            /// The record's name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            /// The names of its arguments.
            #[inline]
            pub const fn args(self) -> &'static [&'static str] {
                match self { $(Self::$name => &[$(stringify!($arg)),*],)* }
            }
        }
    };
}

records! {
    /// The wall clock, since the Unix epoch. Every generation has one, which marks the trace as ours.
    Clock = 1 (seconds, nanos),
    /// One steal between two Ps. A `Stolen` follows for each goroutine.
    Steal = 2 (thief, victim, count),
    /// A goroutine that the thread's last `Steal` took.
    Stolen = 3 (g),
    /// The P looked at this many victims and found nothing.
    StealFailed = 4 (thief, attempts),
    /// A runnable goroutine was put on a [`Queue`] (of P `p`, unless global). One that is created or
    /// unblocked without this record went to the acting P's runnext.
    Placed = 5 (g, queue, p),
    /// The lengths of a P's local queue (without runnext) and of the global queue.
    QueueLengths = 6 (p, local, global),
    /// The thread starts (1) or stops (0) spinning in search of work.
    Spinning = 7 (on),
    /// The [`PreemptCause`] of the thread's last `GoStop`.
    Preempted = 8 (cause),
    /// What the thread's last `GoBlock` waits for: an [`ObjectKind`] and that object's id.
    WaitsOn = 9 (kind, object),
    /// sysmon took P `p` from a goroutine that goes on running without it.
    Retaken = 10 (g, p),
    /// A goroutine that was still running when the world counted as stopped.
    Straggler = 11 (g),
    /// The runtime found that a goroutine can never wake, by this [`Proof`].
    Stuck = 12 (g, proof),
    /// The generation only reconciles states after recording paused: its events did not happen then.
    Bridge = 13 (),
}

impl RecordKind {
    /// Whether its first argument is a goroutine's id.
    #[inline]
    pub const fn names_goroutine(self) -> bool {
        matches!(self.args(), [first, ..] if matches!(first.as_bytes(), b"g"))
    }

    /// The first byte of a record: its kind, and in the low two bits how many arguments follow.
    #[inline]
    pub const fn tag(self) -> u8 {
        (self as u8) << 2 | self.args().len() as u8
    }
}

crate::coded! {
    /// Where a runnable goroutine waits for a P.
    Queue {
        /// The slot that a P runs next.
        Runnext = 0 "runnext",
        /// A P's ring.
        Local = 1 "local",
        /// The queue that all Ps share.
        Global = 2 "global",
    }
}

crate::coded! {
    /// Why a goroutine was preempted.
    PreemptCause {
        /// It used up its time slice.
        TimeSlice = 0 "time slice",
        /// The world was being stopped.
        StopTheWorld = 1 "stop-the-world",
        /// The runtime wanted the P for another reason.
        RuntimeRequest = 2 "runtime request",
    }
}

crate::coded! {
    /// What a goroutine can wait for.
    ObjectKind {
        /// A channel.
        Channel = 0 "channel",
        /// A mutex.
        Mutex = 1 "mutex",
        /// A read-write lock.
        RwLock = 2 "read-write lock",
        /// A wait group.
        WaitGroup = 3 "wait group",
        /// A condition variable.
        Cond = 4 "condition",
        /// A semaphore.
        Semaphore = 5 "semaphore",
        /// A one-time initialisation.
        Once = 6 "once",
        /// A context's cancellation.
        Context = 7 "context",
        /// Another goroutine's end; the id is that goroutine's.
        Goroutine = 8 "goroutine",
    }
}

crate::coded! {
    /// How the runtime knows that a goroutine is stuck.
    Proof {
        /// Nothing that could wake it is reachable.
        NoWaker = 0 "nothing can wake it",
        /// It is in, or waits behind, a cycle of locks.
        LockCycle = 1 "lock cycle",
        /// No goroutine can run again.
        Deadlock = 2 "deadlock",
    }
}

/// One record as read. Arguments that the writer did not have are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// `None` for a kind that a later release added.
    pub kind: Option<RecordKind>,
    /// Ticks since the batch's previous record, or its base time.
    pub delta: u64,
    /// The arguments.
    pub args: [u64; MAX_ARGS],
}

/// Appends a record.
pub fn push_record(out: &mut Vec<u8>, kind: RecordKind, delta: u64, args: &[u64]) {
    debug_assert_eq!(args.len(), kind.args().len());
    out.push(kind.tag());
    varint::push(out, delta);
    args.iter().for_each(|&arg| varint::push(out, arg));
}

/// Reads the rest of a record, after its tag. A constant tag leaves few branches.
#[inline(always)]
pub fn read_tagged(tag: u8, bytes: &[u8], at: &mut usize) -> Option<Record> {
    let delta = varint::read(bytes, at)?;
    // Without a loop, the arguments stay in registers.
    let mut arg = |index| if index < tag & 3 { varint::read(bytes, at) } else { Some(0) };
    let args = [arg(0)?, arg(1)?, arg(2)?];
    Some(Record { kind: RecordKind::from_tag(tag), delta, args })
}

/// Appends a chunk of whole records, at most [`MAX_CHUNK_RECORDS`] bytes, as string `id`.
pub fn push_chunk(out: &mut Vec<u8>, id: u64, records: &[u8]) {
    assert!(records.len() <= MAX_CHUNK_RECORDS);
    out.push(EventKind::String as u8);
    varint::push(out, id);
    varint::push(out, (PREFIX.len() + records.len()) as u64);
    out.extend_from_slice(&PREFIX);
    out.extend_from_slice(records);
}

/// The extension version of the batch whose payload starts so; `None` for any other batch.
pub fn version_of(payload: &[u8]) -> Option<u8> {
    let entry = payload.strip_prefix(&[EventKind::Strings as u8, EventKind::String as u8])?;
    let mut at = 0;
    let [_, len] = varint::read_array(entry, &mut at)?;
    let version = entry[at..].strip_prefix(&PREFIX[..PREFIX.len() - 1])?.first();
    version.copied().filter(|_| len >= PREFIX.len() as u64)
}
