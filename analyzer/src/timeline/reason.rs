//! Why a goroutine blocked or stopped.

use crate::dense::Handle;

/// A block or stop reason. The known ones are constants; [`Symbols::reason`](super::Symbols::reason)
/// spells any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason(u8);

impl Handle for Reason {
    #[inline(always)]
    fn index(self) -> usize {
        self.0.into()
    }

    #[inline(always)]
    fn at(index: usize) -> Self {
        u8::try_from(index).map_or(Self::UNSPECIFIED, Self)
    }
}

macro_rules! reasons {
    ($($(#[$doc:meta])* $index:literal $name:ident = $text:literal,)*) => {
        impl Reason {
            $(#[doc = concat!("`\"", $text, "\"`.")] $(#[$doc])* pub const $name: Self = Self($index);)*
            pub(super) const KNOWN: &[&str] = &[$($text),*];
        }
    };
}

reasons! {
    /// The span has no reason, or it is not known.
    0 NONE = "",
    1 UNSPECIFIED = "unspecified",
    /// A nil channel or an empty select.
    2 FOREVER = "forever",
    3 NETWORK = "network",
    4 SELECT = "select",
    5 COND = "sync.(*Cond).Wait",
    /// A mutex, wait group or semaphore.
    6 SYNC = "sync",
    7 CHAN_SEND = "chan send",
    8 CHAN_RECEIVE = "chan receive",
    9 GC_ASSIST_WAIT = "GC mark assist wait for work",
    10 GC_SWEEPER_WAIT = "GC background sweeper wait",
    11 SYSTEM_WAIT = "system goroutine wait",
    /// With `Stop`, a preemption or hand-off; with `Block`, a suspension for a stack scan.
    12 PREEMPTED = "preempted",
    13 UNTIL_GC_ENDS = "wait until GC ends",
    14 SLEEP = "sleep",
    15 GOSCHED = "runtime.Gosched",
    /// Ours: a coroutine that is not its turn. Go records no reason for it.
    16 COROUTINE = "coroutine",
    /// On gmpscope's runtime, a future that is not the runtime's own.
    17 EXTERNAL = "external",
}

impl Reason {
    /// Whether it is a wait on a channel, select or lock, as in Go's `sync` profile.
    pub fn is_sync(self) -> bool {
        matches!(
            self,
            Self::SELECT | Self::COND | Self::SYNC | Self::CHAN_SEND | Self::CHAN_RECEIVE
        )
    }

    /// The reason that a parked goroutine with this function near its leaf would have recorded.
    pub(super) fn implied_by(function: &str) -> Option<Self> {
        Some(match function.strip_prefix("internal/").unwrap_or(function) {
            "runtime.chanrecv" | "runtime.chanrecv1" | "runtime.chanrecv2" => Self::CHAN_RECEIVE,
            "runtime.chansend" | "runtime.chansend1" => Self::CHAN_SEND,
            "runtime.selectgo" => Self::SELECT,
            "runtime.block" => Self::FOREVER,
            "runtime.netpollblock" | "poll.runtime_pollWait" => Self::NETWORK,
            "runtime.semacquire1" => Self::SYNC,
            "sync.runtime_notifyListWait" => Self::COND,
            "time.Sleep" => Self::SLEEP,
            "runtime.coroswitch" => Self::COROUTINE,
            "runtime.gcParkAssist" => Self::GC_ASSIST_WAIT,
            "runtime.gcWaitOnMark" => Self::UNTIL_GC_ENDS,
            _ => return None,
        })
    }
}
