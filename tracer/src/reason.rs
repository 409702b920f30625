//! Why a goroutine stopped, in Go's words. Each has a fixed string id in every generation.

macro_rules! reasons {
    ($($name:ident $text:literal,)*) => {
        /// The reason of a `GoStop` or `GoBlock`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = concat!("`", $text, "`")] $name,)*
        }

        impl Reason {
            pub(crate) const ALL: &[(Self, &str)] = &[$((Self::$name, $text)),*];
        }
    };
}

reasons! {
    Preempted "preempted",
    Gosched "runtime.Gosched",
    ChanSend "chan send",
    ChanReceive "chan receive",
    Select "select",
    Forever "forever",
    Sync "sync",
    Cond "sync.(*Cond).Wait",
    Sleep "sleep",
    Network "network",
    External "external",
    NotRecorded "not recorded",
}

impl Reason {
    /// The lowest string id that is not a reason's.
    pub(crate) const FIRST_FREE_ID: u64 = Self::ALL.len() as u64 + 1;

    #[inline]
    pub(crate) const fn id(self) -> u64 {
        self as u64 + 1
    }
}
