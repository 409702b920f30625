//! A timer that sends one thread SIGPROF for each period of CPU time that it uses.

use std::time::Duration;
use std::{io, mem, ptr};

/// Go's 100 Hz, which readers of its traces assume.
const PERIOD: Duration = Duration::from_millis(10);

/// How the system knows a thread, for as long as that thread lives.
#[derive(Clone, Copy)]
pub(super) struct Thread {
    id: libc::pid_t,
    clock: libc::clockid_t,
}

impl Thread {
    pub fn current() -> Self {
        let mut clock = 0;
        // SAFETY: both calls ask about the calling thread, for which they cannot fail.
        unsafe {
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock);
            Self { id: libc::gettid(), clock }
        }
    }
}

pub(super) struct CpuTimer(libc::timer_t);

// SAFETY: a timer's id belongs to the process, and any thread may delete it.
unsafe impl Send for CpuTimer {}

impl CpuTimer {
    /// The handler finds `tag` in the signal's value.
    pub fn start(thread: Thread, tag: usize) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread.id;
        event.sigev_signo = libc::SIGPROF;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(tag);
        let mut id = ptr::null_mut();
        // SAFETY: both pointers are valid for the call.
        check(unsafe { libc::timer_create(thread.clock, &mut event, &mut id) })?;
        let timer = Self(id);

        // A random start, or threads that use less than a period would never be sampled.
        let period = PERIOD.subsec_nanos();
        let first = 1 + crate::park::random() % period;
        let nanos = |nanos: u32| libc::timespec { tv_sec: 0, tv_nsec: nanos.into() };
        let times = libc::itimerspec { it_interval: nanos(period), it_value: nanos(first) };
        // SAFETY: the timer exists, and the old setting need not be returned.
        check(unsafe { libc::timer_settime(timer.0, 0, &times, ptr::null_mut()) })?;
        Ok(timer)
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer exists until now.
        unsafe { libc::timer_delete(self.0) };
    }
}

pub(super) fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
