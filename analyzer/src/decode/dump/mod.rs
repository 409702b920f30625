//! Goroutine dumps and goroutine profiles, wherever they stand in a text. Knows nothing of leaks.
//!
//! The reader streams, and keeps each distinct stack once: memory follows the number of goroutines
//! (some 40 bytes each), not the size of the text.

mod counts;
mod grammar;
mod protobuf;
mod scanner;
mod stacks;
mod wrapping;

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use foldhash::HashSet;

use crate::Damage;
use crate::limits::{DUMP_FRAMES, DUMP_LINE};
use crate::timeline::{Frame, naming};

/// Every goroutine of one process at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dump {
    /// How it was written.
    pub form: Form,
    /// The distinct stacks, in order of first appearance.
    pub piles: Vec<Pile>,
    /// The goroutines in the order written. Empty for profiles, which only count.
    pub goroutines: Vec<Goroutine>,
    /// When it was taken, in nanoseconds since the Unix epoch, if the profile or the log says.
    pub taken: Option<i64>,
    /// Whether the runtime announced that all goroutines are asleep.
    pub deadlock: bool,
    /// Some addresses among the first arguments. They differ from process to process.
    pub addresses: Vec<u64>,
    /// The first place where text is missing.
    pub damage: Option<Damage>,
}

impl Dump {
    /// The number of goroutines.
    pub fn count(&self) -> u64 {
        self.piles.iter().map(|pile| pile.count).sum()
    }

    /// Whether it was meant to list all goroutines. By default a panic prints only its own.
    pub fn lists_everyone(&self) -> bool {
        let writes_all = |frame: &Frame| {
            &*frame.function == "runtime/pprof.writeGoroutineStacks"
                || frame.function.contains("::")
        };
        self.form != Form::Stacks
            || self.piles.iter().any(|pile| {
                pile.state.as_deref() != Some("running") || pile.frames.iter().any(writes_all)
            })
    }
}

/// The ways in which Go writes goroutines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// One stack for each goroutine: `debug=2`, a panic or SIGQUIT.
    #[default]
    Stacks,
    /// A count for each stack: the `goroutine` profile with `debug=0` or `debug=1`.
    Profile,
    /// The same for the `goroutineleak` profile, which leaves out all but the leaked.
    LeakProfile,
}

/// Goroutines with the same state, stack and creation site.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pile {
    /// How many there are.
    pub count: u64,
    /// Go's words, such as `running` or `chan receive`. Profiles have none.
    pub state: Option<Arc<str>>,
    /// Whether the runtime proved that they can never wake.
    pub leaked: bool,
    /// The live frames, leaf first.
    pub frames: Vec<Frame>,
    /// The `go` statement.
    pub created_by: Option<Frame>,
}

impl Pile {
    /// Their first user frame.
    pub fn function(&self) -> Option<Arc<str>> {
        let (index, _) = naming::entry(self.frames.iter().rev().map(|frame| &*frame.function))?;
        Some(self.frames[self.frames.len() - 1 - index].function.clone())
    }

    /// Whether they are the runtime's own.
    pub fn is_system(&self) -> bool {
        // A thread that C started and that is not calling Go has only `runtime.goexit`.
        self.function().map_or(!self.frames.is_empty(), |function| naming::is_system(&function))
    }
}

/// What sets one goroutine apart from the others of its [`Pile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Goroutine {
    /// Its id, which a process never gives out twice.
    pub id: u64,
    /// Its creator's id, from Go 1.21 on.
    pub parent: Option<std::num::NonZeroU64>,
    /// An index into [`Dump::piles`].
    pub pile: u32,
    /// Whole minutes since a garbage collection first saw it waiting: a lower bound on the wait.
    pub minutes: u32,
}

/// Why an input gave no dump.
#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    /// The text has neither a goroutine's header nor a profile's.
    #[error(
        "no goroutine dump found: expected a line like `goroutine 7 [chan receive]:` or \
         `goroutine profile: total 12`. Save one with \
         `curl -o dump.txt 'http://HOST/debug/pprof/goroutine?debug=2'`"
    )]
    NoDump,
    /// A pprof profile of something else.
    #[error("this is a `{0}` profile; expected the `goroutine` or `goroutineleak` profile")]
    OtherProfile(String),
    /// A pprof profile that cannot be decoded.
    #[error("the profile is damaged or cut short: {0}")]
    BrokenProfile(String),
    /// The input is past one of the [limits](crate::limits).
    #[error("more than {limit} {what}, which is the limit for dumps")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The most that is read.
        limit: u64,
    },
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads every dump in `input`, in order: text in any wrapping, or an unpacked pprof profile.
///
/// ```
/// let log = "12:00:01 api: goroutine 7 [chan send, 3 minutes]:\n\
///            12:00:01 api: main.fetch()\n\
///            12:00:01 api: \tsvc/main.go:32 +0x36\n";
/// let dumps = gmpscope::decode::dump::read(log.as_bytes())?;
/// assert_eq!(dumps[0].goroutines[0].minutes, 3);
/// assert_eq!(&*dumps[0].piles[0].frames[0].function, "main.fetch");
/// # Ok::<(), gmpscope::decode::dump::DumpError>(())
/// ```
pub fn read(mut input: impl Read) -> Result<Vec<Dump>, DumpError> {
    let mut head = Vec::new();
    input.by_ref().take(protobuf::HEAD).read_to_end(&mut head)?;
    let input = head.as_slice().chain(input);
    if protobuf::opens(&head) {
        return Ok(vec![protobuf::read(input)?]);
    }
    read_text(super::text(input))
}

fn read_text(mut text: impl BufRead) -> Result<Vec<Dump>, DumpError> {
    let mut scanner = scanner::Scanner::default();
    let mut carried = Vec::new();
    loop {
        let chunk = text.fill_buf()?;
        if chunk.is_empty() {
            return scanner.finish(&carried);
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            if carried.is_empty() {
                scanner.line(&chunk[start..end]);
            } else {
                carried.extend_from_slice(&chunk[start..end]);
                scanner.line(&carried);
                carried.clear();
            }
            start = end + 1;
        }
        carried.extend_from_slice(&chunk[start..]);
        within(carried.len() as u64, DUMP_LINE, "bytes in one line")?;
        scanner.check_limits()?;
        let used = chunk.len();
        text.consume(used);
    }
}

fn within(count: u64, limit: u64, what: &'static str) -> Result<(), DumpError> {
    if count > limit { Err(DumpError::TooLarge { what, limit }) } else { Ok(()) }
}

/// Makes frames that share their strings, and counts them.
#[derive(Default)]
struct Frames {
    strings: HashSet<Arc<str>>,
    made: usize,
}

impl Frames {
    fn text(&mut self, bytes: &[u8]) -> Arc<str> {
        let text = String::from_utf8_lossy(bytes);
        if let Some(known) = self.strings.get(&*text) {
            return known.clone();
        }
        let text = Arc::<str>::from(text);
        self.strings.insert(text.clone());
        text
    }

    fn frame(&mut self, function: &[u8], file: &[u8], line: u32) -> Frame {
        self.made += 1;
        Frame { function: self.text(function), file: self.text(file), line }
    }

    fn check_limit(&self) -> Result<(), DumpError> {
        within(self.made as u64, DUMP_FRAMES, "frames in distinct stacks")
    }
}

/// Damage that leaves the text from `offset` to `end` unusable.
fn cut(reason: String, offset: u64, end: u64) -> Damage {
    Damage { reason, offset, bytes_lost: end.saturating_sub(offset) }
}
