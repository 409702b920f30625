//! What a goroutine waits for, in one vocabulary for traces, dumps and profiles.

use std::sync::Arc;

use crate::timeline::{Frame, naming};

/// What a goroutine is doing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// Running, or ready to.
    Running,
    /// In a system call or in C.
    Syscall,
    Sleep,
    Network,
    Send,
    Receive,
    Select,
    NilSend,
    NilReceive,
    EmptySelect,
    /// One of the three above, where no stack tells which.
    Forever,
    Mutex,
    ReadLock,
    WriteLock,
    /// One of the two above.
    EitherLock,
    /// A `WaitGroup`.
    Group,
    Cond,
    Semaphore,
    /// An `iter.Pull` iterator between two calls of `next`.
    Coroutine,
    /// A future that does not belong to gmpscope's runtime.
    External,
    Other(Arc<str>),
    /// The input does not say. `debug=1` hides the frames of channel operations.
    Unknown,
}

/// Go's words in a dump, which are also ours.
const WORDS: [(&str, Wait); 20] = [
    ("running", Wait::Running),
    ("syscall", Wait::Syscall),
    ("sleep", Wait::Sleep),
    ("IO wait", Wait::Network),
    ("chan send", Wait::Send),
    ("chan receive", Wait::Receive),
    ("select", Wait::Select),
    ("chan send (nil chan)", Wait::NilSend),
    ("chan receive (nil chan)", Wait::NilReceive),
    ("select (no cases)", Wait::EmptySelect),
    ("forever", Wait::Forever),
    ("sync.Mutex.Lock", Wait::Mutex),
    ("sync.RWMutex.RLock", Wait::ReadLock),
    ("sync.RWMutex.Lock", Wait::WriteLock),
    ("sync.RWMutex", Wait::EitherLock),
    ("sync.WaitGroup.Wait", Wait::Group),
    ("sync.Cond.Wait", Wait::Cond),
    ("semacquire", Wait::Semaphore),
    ("coroutine", Wait::Coroutine),
    ("external", Wait::External),
];

impl Wait {
    /// From a dump's state or a trace's reason, made exact by the stack, leaf first.
    pub fn of(words: Option<&str>, stack: &[Frame]) -> Self {
        let said = match words {
            None | Some("" | "unspecified" | "waiting" | "leaked") => Self::Unknown,
            Some("runnable" | "preempted" | "copystack") => Self::Running,
            Some(words) if words.starts_with("GC ") => Self::Running,
            Some("network") => Self::Network,
            Some("sync") => Self::Semaphore,
            Some("sync.(*Cond).Wait") => Self::Cond,
            Some(words) => (WORDS.iter().find(|(known, _)| *known == words))
                .map_or_else(|| Self::Other(words.into()), |(_, wait)| wait.clone()),
        };
        // The outermost of the blocking calls is the one that the program made: `RWMutex.Lock`
        // can wait inside `Mutex.Lock`.
        let called = || {
            let plumbing = stack.iter().take_while(|frame| naming::is_runtime(&frame.function));
            plumbing.filter_map(|frame| Self::in_function(&frame.function)).last()
        };
        match said {
            Self::Forever => match called() {
                Some(Self::Send) => Self::NilSend,
                Some(Self::Receive) => Self::NilReceive,
                Some(Self::EmptySelect) => Self::EmptySelect,
                _ => said,
            },
            Self::Unknown | Self::Semaphore | Self::Mutex => called().unwrap_or(said),
            _ => said,
        }
    }

    fn in_function(function: &str) -> Option<Self> {
        Some(match function {
            "runtime.chansend" | "runtime.chansend1" => Self::Send,
            "runtime.chanrecv" | "runtime.chanrecv1" | "runtime.chanrecv2" => Self::Receive,
            "runtime.selectgo" => Self::Select,
            "runtime.block" => Self::EmptySelect,
            "runtime.coroswitch" => Self::Coroutine,
            "runtime.cgocall" | "syscall.Syscall" | "syscall.Syscall6" => Self::Syscall,
            "time.Sleep" => Self::Sleep,
            "internal/poll.runtime_pollWait" | "internal/poll.(*pollDesc).wait" => Self::Network,
            "sync.(*Mutex).Lock" => Self::Mutex,
            "sync.(*RWMutex).RLock" => Self::ReadLock,
            "sync.(*RWMutex).Lock" => Self::WriteLock,
            "sync.(*WaitGroup).Wait" => Self::Group,
            "sync.(*Cond).Wait" => Self::Cond,
            "runtime/pprof.writeRuntimeProfile" => Self::Running,
            _ => return None,
        })
    }

    /// The words for it, if it is known.
    pub fn words(&self) -> Option<&str> {
        match self {
            Self::Other(words) => Some(words),
            _ => WORDS.iter().find(|(_, wait)| wait == self).map(|(words, _)| *words),
        }
    }

    /// Whether the language itself says that nothing ends it.
    pub fn is_endless(&self) -> bool {
        matches!(self, Self::NilSend | Self::NilReceive | Self::EmptySelect | Self::Forever)
    }

    /// Whether a goroutine in this wait has work in hand. Idle ones receive, select or read.
    pub fn is_mid_work(&self) -> bool {
        self.is_lock() || matches!(self, Self::Send | Self::Group | Self::Semaphore)
    }

    pub fn is_lock(&self) -> bool {
        matches!(self, Self::Mutex | Self::ReadLock | Self::WriteLock | Self::EitherLock)
    }
}
