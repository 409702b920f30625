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

        /// By code: the kind, how many numbers it has, and whether the last is a stack id.
        const TABLE: [Option<(Kind, u8, bool)>; 64] = {
            let mut table = [None; 64];
            $(
                let numbers: &[&str] = &[$(stringify!($number),)* $(stringify!($stack))?];
                let stack: &[&str] = &[$(stringify!($stack))?];
                table[$code] = Some((Kind::$name, numbers.len() as u8, !stack.is_empty()));
            )*
            table
        };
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
        TABLE[usize::from(byte & 63)].map(|(kind, ..)| kind)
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
        let first = *bytes.get(*at)?;
        let (kind, count, has_stack) = TABLE[usize::from(first & 63)]?;
        let (count, announced) = (usize::from(count), usize::from(first >> 6) + 1);
        let mut entry = Self { kind, numbers: [0; MAX_NUMBERS], stack: 0, tail: &[] };
        let is_inline = announced < 4;
        if is_inline && announced != count {
            return None;
        }
        *at += 1;
        let (source, mut own) = if is_inline { (bytes, *at) } else { (sized(bytes, at)?, 0) };
        for number in &mut entry.numbers[..count] {
            match varint::read(source, &mut own) {
                Some(value) => *number = value,
                None if is_inline => {
                    *at = own;
                    return None;
                }
                None => return None,
            }
        }
        match kind {
            _ if is_inline => *at = own,
            Kind::Stack => entry.tail = &source[own..],
            _ if own != source.len() => return None,
            _ => {}
        }
        if has_stack {
            entry.stack = entry.numbers[count - 1];
        }
        if matches!(kind, Kind::String | Kind::UserLog) {
            entry.tail = sized(bytes, at)?;
        }
        Some(entry)
    }
}

/// A length, and so many bytes.
#[inline]
fn sized<'a>(bytes: &'a [u8], at: &mut usize) -> Option<&'a [u8]> {
    let len = varint::read(bytes, at).filter(|&len| len <= MAX_LEN as u64)? as usize;
    *at += len;
    bytes.get(*at - len..*at)
}
