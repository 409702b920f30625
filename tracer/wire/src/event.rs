//! The one table of Go's events: number, first version and arguments.

use crate::Version;

/// The most arguments that follow an event's time delta.
pub const MAX_ARGS: usize = 4;

/// What an argument refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// An id or a quantity.
    Number,
    /// An entry of the generation's string table; 0 is none.
    String,
    /// An entry of the generation's stack table; 0 is none.
    Stack,
}

/// One row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Go's name for the event.
    pub name: &'static str,
    /// The first format version that has it.
    pub since: Version,
    /// The arguments after the time delta. `None` for framing, which has no time.
    pub args: Option<&'static [(&'static str, Arg)]>,
}

macro_rules! events {
    (@args) => { None };
    (@args ($($arg:ident: $kind:ident),*)) => { Some(&[$((stringify!($arg), Arg::$kind)),*]) };
    ($($(#[$doc:meta])* $name:ident = $code:literal since $since:literal $(($($args:tt)*))?,)*) => {
        /// An event's type byte. A timed event is this byte, a time delta and its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum EventKind {
            $($(#[$doc])* $(#[doc = concat!("\n\nArguments: `(", stringify!($($args)*), ")`.")])? $name = $code,)*
        }

        impl EventKind {
            /// Every kind, by number.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The kind with this type byte.
            #[inline]
            pub const fn from_byte(byte: u8) -> Option<Self> {
                match byte { $($code => Some(Self::$name),)* _ => None }
            }

            /// How many arguments follow its time delta.
            #[inline]
            pub const fn arg_count(self) -> usize {
                const COUNTS: [u8; 256] = {
                    let mut counts = [0; 256];
                    $(if let Some(args) = EventKind::$name.spec().args {
                        counts[$code] = args.len() as u8;
                    })*
                    counts
                };
                COUNTS[self as usize] as usize
            }

            /// This kind's row of the table.
            #[inline]
            pub const fn spec(self) -> &'static Spec {
                match self {
                    $(Self::$name => &Spec {
                        name: stringify!($name),
                        since: Version($since),
                        args: events!(@args $(($($args)*))?),
                    },)*
                }
            }
        }
    };
}

events! {
    /// Opens a batch.
    EventBatch = 1 since 22,
    /// First byte of a batch of stacks.
    Stacks = 2 since 22,
    /// One stack.
    Stack = 3 since 22,
    /// First byte of a batch of strings.
    Strings = 4 since 22,
    /// One string.
    String = 5 since 22,
    /// First byte of a batch of CPU samples.
    CPUSamples = 6 since 22,
    /// One CPU sample.
    CPUSample = 7 since 22,
    /// Ticks per second.
    Frequency = 8 since 22,
    /// GOMAXPROCS was set or restated.
    ProcsChange = 9 since 22 (procs: Number, stack: Stack),
    /// The thread takes an idle P.
    ProcStart = 10 since 22 (p: Number, p_seq: Number),
    /// The thread gives up its P.
    ProcStop = 11 since 22 (),
    /// A P is taken from a thread in a system call.
    ProcSteal = 12 since 22 (p: Number, p_seq: Number, m: Number),
    /// Restates a P.
    ProcStatus = 13 since 22 (p: Number, status: Number),
    /// A runnable goroutine is made.
    GoCreate = 14 since 22 (g: Number, start_stack: Stack, stack: Stack),
    /// A goroutine appears in a callback from C.
    GoCreateSyscall = 15 since 22 (g: Number),
    /// A goroutine starts running.
    GoStart = 16 since 22 (g: Number, g_seq: Number),
    /// The running goroutine ends.
    GoDestroy = 17 since 22 (),
    /// A callback's goroutine ends.
    GoDestroySyscall = 18 since 22 (),
    /// The running goroutine becomes runnable.
    GoStop = 19 since 22 (reason: String, stack: Stack),
    /// The running goroutine waits.
    GoBlock = 20 since 22 (reason: String, stack: Stack),
    /// A waiting goroutine becomes runnable.
    GoUnblock = 21 since 22 (g: Number, g_seq: Number, stack: Stack),
    /// The running goroutine enters a system call.
    GoSyscallBegin = 22 since 22 (p_seq: Number, stack: Stack),
    /// It returns with its P.
    GoSyscallEnd = 23 since 22 (),
    /// It returns without its P, and is runnable.
    GoSyscallEndBlocked = 24 since 22 (),
    /// Restates a goroutine.
    GoStatus = 25 since 22 (g: Number, m: Number, status: Number),
    /// The world is asked to stop.
    STWBegin = 26 since 22 (kind: String, stack: Stack),
    /// The world starts again.
    STWEnd = 27 since 22 (),
    /// Restates a collection in progress.
    GCActive = 28 since 22 (gc_seq: Number),
    /// A collection's mark phase begins.
    GCBegin = 29 since 22 (gc_seq: Number, stack: Stack),
    /// It ends.
    GCEnd = 30 since 22 (gc_seq: Number),
    /// Restates a sweep in progress.
    GCSweepActive = 31 since 22 (p: Number),
    /// The P starts sweeping.
    GCSweepBegin = 32 since 22 (stack: Stack),
    /// It stops sweeping.
    GCSweepEnd = 33 since 22 (swept: Number, reclaimed: Number),
    /// Restates a mark assist in progress.
    GCMarkAssistActive = 34 since 22 (g: Number),
    /// The goroutine starts helping the collector.
    GCMarkAssistBegin = 35 since 22 (stack: Stack),
    /// It stops helping.
    GCMarkAssistEnd = 36 since 22 (),
    /// The live heap's size.
    HeapAlloc = 37 since 22 (bytes: Number),
    /// The size at which the next collection should end.
    HeapGoal = 38 since 22 (bytes: Number),
    /// Labels the running goroutine.
    GoLabel = 39 since 22 (label: String),
    /// A task begins.
    UserTaskBegin = 40 since 22 (task: Number, parent: Number, name: String, stack: Stack),
    /// A task ends.
    UserTaskEnd = 41 since 22 (task: Number, stack: Stack),
    /// A region begins on the running goroutine.
    UserRegionBegin = 42 since 22 (task: Number, name: String, stack: Stack),
    /// Its innermost region ends.
    UserRegionEnd = 43 since 22 (task: Number, name: String, stack: Stack),
    /// A log message.
    UserLog = 44 since 22 (task: Number, key: String, value: String, stack: Stack),
    /// The running goroutine waits, and a coroutine runs in its place.
    GoSwitch = 45 since 23 (g: Number, g_seq: Number),
    /// The running goroutine ends, and a coroutine runs in its place.
    GoSwitchDestroy = 46 since 23 (g: Number, g_seq: Number),
    /// A waiting goroutine is made.
    GoCreateBlocked = 47 since 23 (g: Number, start_stack: Stack, stack: Stack),
    /// Restates a goroutine, with its stack.
    GoStatusStack = 48 since 23 (g: Number, m: Number, status: Number, stack: Stack),
    /// Opens a batch with an opaque payload.
    ExperimentalBatch = 49 since 23,
    /// First byte of a batch with the frequency and a clock snapshot.
    Sync = 50 since 25,
    /// The other clocks at this moment.
    ClockSnapshot = 51 since 25 (monotonic: Number, seconds: Number, nanos: Number),
    /// A lone byte between batches.
    EndOfGeneration = 52 since 26,
    /// A heap span exists.
    Span = 128 since 23 (id: Number, pages: Number, class: Number),
    /// A heap span is allocated.
    SpanAlloc = 129 since 23 (id: Number, pages: Number, class: Number),
    /// A heap span is freed.
    SpanFree = 130 since 23 (id: Number),
    /// A heap object exists.
    HeapObject = 131 since 23 (id: Number, class: Number),
    /// A heap object is allocated.
    HeapObjectAlloc = 132 since 23 (id: Number, class: Number),
    /// A heap object is freed.
    HeapObjectFree = 133 since 23 (id: Number),
    /// A goroutine stack exists.
    GoroutineStack = 134 since 23 (id: Number, order: Number),
    /// A goroutine stack is allocated.
    GoroutineStackAlloc = 135 since 23 (id: Number, order: Number),
    /// A goroutine stack is freed.
    GoroutineStackFree = 136 since 23 (id: Number),
}
