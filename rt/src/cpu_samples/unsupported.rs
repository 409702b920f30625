//! Systems without timers that signal one thread: sampling is refused.

use std::io;

use crate::Handle;

#[derive(Debug)]
pub(super) enum Session {}

impl Session {
    pub fn start(_: &Handle) -> io::Result<Self> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "CPU samples need Linux on x86-64 or AArch64",
        ))
    }
}

pub(crate) fn enlist_thread(_: &Handle) -> impl Sized + use<> {}
