//! One entry of a legacy trace: its kind, its numbers and any text that it carries.

use gmpscope_wire::varint;

/// The most numbers in any entry but a stack, counting the time delta.
const MAX_NUMBERS: usize = 5;
/// The runtime's buffers hold no more, so neither does an entry.
pub const MAX_LEN: usize = 64 << 10;

macro_rules! kinds {
    ($($name:ident = $code:literal ($($number:ident),*) $($stack:ident)?,)*) => {
        /// The low six bits of an entry's first byte, under Go's names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "the table gives each kind's numbers")]
        pub enum Kind { $($name,)* }

        const BY_CODE: [Option<Kind>; 64] = {
            let mut kinds = [None; 64];
            $(kinds[$code] = Some(Kind::$name);)*
            kinds
        };

        /// By kind: how many numbers it has, and whether the last is a stack id.
        const LAYOUTS: &[(usize, bool)] = &[$({
            let numbers: &[&str] = &[$(stringify!($number),)* $(stringify!($stack))?];
            let stack: &[&str] = &[$(stringify!($stack))?];
            (numbers.len(), !stack.is_empty())
        },)*];
    };
}

kinds! {
    Batch = 1 (p, ticks),
    Frequency = 2 (frequency),
    Stack = 3 (id, frames),
    Gomaxprocs = 4 (dt, procs) stack,
    ProcStart = 5 (dt, thread),
    ProcStop = 6 (dt),
    GCStart = 7 (dt, seq) stack,
    GCDone = 8 (dt),
    STWStart = 9 (dt, kind),
    STWDone = 10 (dt),
    GCSweepStart = 11 (dt) stack,
    GCSweepDone = 12 (dt, swept, reclaimed),
    GoCreate = 13 (dt, g, start_stack) stack,
    GoStart = 14 (dt, g, seq),
    GoEnd = 15 (dt),
    GoStop = 16 (dt) stack,
    GoSched = 17 (dt) stack,
    GoPreempt = 18 (dt) stack,
    GoSleep = 19 (dt) stack,
    GoBlock = 20 (dt) stack,
    GoUnblock = 21 (dt, g, seq) stack,
    GoBlockSend = 22 (dt) stack,
    GoBlockRecv = 23 (dt) stack,
    GoBlockSelect = 24 (dt) stack,
    GoBlockSync = 25 (dt) stack,
    GoBlockCond = 26 (dt) stack,
    GoBlockNet = 27 (dt) stack,
    GoSysCall = 28 (dt) stack,
    GoSysExit = 29 (dt, g, seq, ticks),
    GoSysBlock = 30 (dt),
    GoWaiting = 31 (dt, g),
    GoInSyscall = 32 (dt, g),
    HeapAlloc = 33 (dt, bytes),
    HeapGoal = 34 (dt, bytes),
    TimerGoroutine = 35 (g),
    FutileWakeup = 36 (dt),
    String = 37 (id),
    GoStartLocal = 38 (dt, g),
    GoUnblockLocal = 39 (dt, g) stack,
    GoSysExitLocal = 40 (dt, g, ticks),
    GoStartLabel = 41 (dt, g, seq, label),
    GoBlockGC = 42 (dt) stack,
    GCMarkAssistStart = 43 (dt) stack,
    GCMarkAssistDone = 44 (dt),
    UserTaskCreate = 45 (dt, task, parent, name) stack,
    UserTaskEnd = 46 (dt, task) stack,
    UserRegion = 47 (dt, task, is_end, name) stack,
    UserLog = 48 (dt, task, key) stack,
    CPUSample = 49 (dt, ticks, p, g) stack,
}

impl Kind {
    /// The kind of the entry that starts with this byte.
    #[inline(always)]
    pub fn of(byte: u8) -> Option<Self> {
        BY_CODE[usize::from(byte & 63)]
    }

    /// Whether its first number is a time delta.
    #[inline(always)]
    pub fn is_timed(self) -> bool {
        !matches!(
            self,
            Self::Batch | Self::Frequency | Self::Stack | Self::TimerGoroutine | Self::String
        )
    }
}

/// A decoded entry.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// What it is.
    pub kind: Kind,
    /// As the table of kinds lists them, then zeros.
    pub numbers: [u64; MAX_NUMBERS],
    /// Its stack id, or 0.
    pub stack: u64,
    /// A string's or a log message's text, or a stack's encoded frames.
    pub tail: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Reads the entry at `*at` and moves past it. After `None`, `*at` is as far as reading got,
    /// which is at or past the end of `bytes` if the entry is only cut short.
    #[inline(always)]
    pub fn read(bytes: &'a [u8], at: &mut usize) -> Option<Self> {
        Self::read_as(Kind::of(*bytes.get(*at)?)?, bytes, at)
    }

    /// The same, for an entry whose first byte has this kind. A constant kind leaves few branches.
    #[inline(always)]
    pub(crate) fn read_as(kind: Kind, bytes: &'a [u8], at: &mut usize) -> Option<Self> {
        let (count, has_stack) = LAYOUTS[kind as usize];
        let announced = usize::from(*bytes.get(*at)? >> 6) + 1;
        let is_inline = announced < 4;
        if is_inline && announced != count {
            return None;
        }
        *at += 1;
        let (source, mut own) = if is_inline { (bytes, *at) } else { (sized(bytes, at)?, 0) };
        let numbers = read_numbers(source, &mut own, count);
        if is_inline {
            *at = own;
        }
        let (numbers, last) = numbers?;
        let mut entry = Self { kind, numbers, stack: if has_stack { last } else { 0 }, tail: &[] };
        match kind {
            _ if is_inline => {}
            Kind::Stack => entry.tail = &source[own..],
            _ if own != source.len() => return None,
            _ => {}
        }
        if matches!(kind, Kind::String | Kind::UserLog) {
            entry.tail = sized(bytes, at)?;
        }
        Some(entry)
    }
}

/// `count` numbers and then zeros, and the last of those read. Without a loop, they stay in registers.
#[inline(always)]
fn read_numbers(bytes: &[u8], at: &mut usize, count: usize) -> Option<([u64; MAX_NUMBERS], u64)> {
    let a = varint::read(bytes, at)?;
    if count == 1 {
        return Some(([a, 0, 0, 0, 0], a));
    }
    let b = varint::read(bytes, at)?;
    if count == 2 {
        return Some(([a, b, 0, 0, 0], b));
    }
    let c = varint::read(bytes, at)?;
    if count == 3 {
        return Some(([a, b, c, 0, 0], c));
    }
    let d = varint::read(bytes, at)?;
    if count == 4 {
        return Some(([a, b, c, d, 0], d));
    }
    varint::read(bytes, at).map(|e| ([a, b, c, d, e], e))
}

/// A length, and so many bytes.
#[inline(always)]
fn sized<'a>(bytes: &'a [u8], at: &mut usize) -> Option<&'a [u8]> {
    let len = varint::read(bytes, at).filter(|&len| len <= MAX_LEN as u64)? as usize;
    *at += len;
    bytes.get(*at - len..*at)
}
