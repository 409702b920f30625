//! Blocking calls: the goroutine keeps its thread, and its P may go to another.

use std::panic::Location;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use crate::machine::{Local, Thread, Yield};
use crate::park::{self, Site};
use crate::sched::Shared;
use crate::state::{GoState, ProcState};
use crate::task::Goroutine;
use crate::time::nanos;
use crate::trace::{PreemptCause, StackId};

/// Runs a closure that may block its thread, as Go runs a system call.
///
/// The closure runs on the goroutine's own thread, so it may borrow. If it takes a while and other
/// work waits, sysmon hands the P to another thread. Afterwards the goroutine goes on with the same
/// P or an idle one, or else waits in the global queue.
///
/// ```
/// # gmpscope_rt::block_on(async {
/// let path = std::env::temp_dir();
/// let exists = gmpscope_rt::blocking(|| path.exists()).await;
/// assert!(exists);
/// # });
/// ```
#[track_caller]
pub fn blocking<F: FnOnce() -> T, T>(call: F) -> Blocking<F, T> {
    Blocking { step: Step::Before(call), site: Location::caller() }
}

/// The future of [`blocking`].
#[must_use = "futures do nothing unless you `.await` them"]
pub struct Blocking<F, T> {
    step: Step<F, T>,
    site: Site,
}

enum Step<F, T> {
    Before(F),
    /// The call has returned, and the goroutine waits for a P.
    After(T),
    Finished,
}

impl<F, T> Unpin for Blocking<F, T> {}

impl<F: FnOnce() -> T, T> Future for Blocking<F, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        if matches!(self.step, Step::Before(_)) {
            ready!(park::poll_preempt(cx, self.site));
        }
        match std::mem::replace(&mut self.step, Step::Finished) {
            Step::Before(call) => {
                let (value, may_go_on) = syscall(self.site, call);
                if may_go_on {
                    return Poll::Ready(value);
                }
                self.step = Step::After(value);
                park::reschedule(cx, Yield::Global, self.site);
                Poll::Pending
            }
            Step::After(value) => Poll::Ready(value),
            Step::Finished => panic!("`blocking` was polled after it gave its result"),
        }
    }
}

/// Runs `call` as a system call, and tells whether the goroutine has a P afterwards.
pub(crate) fn syscall<T>(site: Site, call: impl FnOnce() -> T) -> (T, bool) {
    /// Leaves the system call even if the closure panics.
    struct Exit<'a>(&'a mut bool);
    impl Drop for Exit<'_> {
        fn drop(&mut self) {
            *self.0 = Thread::with_goroutine(|thread, goroutine| {
                thread.enter().exit_syscall(&thread.shared, goroutine)
            })
            .unwrap_or(true);
        }
    }
    let entered = Thread::with_goroutine(|thread, goroutine| {
        let stack = thread.capture(Some(site));
        thread.enter().enter_syscall(goroutine, stack)
    });
    let mut has_proc = true;
    let exit = (entered == Some(true)).then(|| Exit(&mut has_proc));
    let value = call();
    drop(exit);
    (value, has_proc)
}

impl Local {
    /// False if the goroutine is in one already.
    fn enter_syscall(&mut self, goroutine: Goroutine, stack: Option<StackId>) -> bool {
        if self.in_syscall {
            return false;
        }
        self.trace_syscall_begin(stack);
        goroutine.state.change(GoState::Running, GoState::Syscall);
        self.in_syscall = true;
        self.counters.syscalls += 1;
        if let Some(proc) = &self.proc {
            proc.public.progress.syscalls.bump();
            proc.public.progress.syscall_began.store(nanos(), Relaxed);
            proc.public.state.change(ProcState::Running, ProcState::Syscall);
        }
        true
    }

    /// False if there is no P to be had. The call then counts as going on until the poll ends.
    fn exit_syscall(&mut self, shared: &Shared, goroutine: Goroutine) -> bool {
        if let Some(proc) = &self.proc {
            proc.public.state.change(ProcState::Syscall, ProcState::Running);
            self.trace_syscall_end();
        } else if self.take_idle_proc(shared) {
            self.trace_syscall_end_elsewhere(goroutine);
        } else {
            self.machine.set_preemption(Some(PreemptCause::RuntimeRequest));
            return false;
        }
        goroutine.state.change(GoState::Syscall, GoState::Running);
        self.in_syscall = false;
        true
    }

    /// After a poll in which a blocking call returned to no P.
    #[cold]
    pub(crate) fn requeue_after_syscall(&mut self, shared: &Shared, goroutine: Goroutine) {
        self.trace_syscall_end_blocked();
        goroutine.state.change(GoState::Syscall, GoState::Runnable);
        (self.in_syscall, self.goroutine) = (false, None);
        self.push_global(shared, &[goroutine]);
        shared.fence_and_wake_proc();
    }

    /// The same, when the goroutine must count as running again.
    #[cold]
    pub(crate) fn resume_without_proc(&mut self, goroutine: Goroutine) {
        self.in_syscall = false;
        self.trace_spare_start();
        self.trace_syscall_end_elsewhere(goroutine);
        goroutine.state.change(GoState::Syscall, GoState::Running);
    }
}
