//! The SIGPROF handler, and the socket through which it reaches the collector.
//!
//! The handler is async-signal-safe: it reads thread-local cells and the clock, and makes one
//! `sendmsg`. The kernel copies the stack, so even a wrong address only loses the sample.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::{self, IoSliceMut, Read};
use std::mem::{self, MaybeUninit};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::OnceLock;

use gmpscope_tracer::clock::{self, Ticks};
use gmpscope_tracer::stacks::{Boundary, Registers};
use socket2::{Domain, Socket, Type};

use super::timer::check;
use crate::machine::{self, Running};

/// Frames further than this from the leaf are left out of a sample.
pub(super) const MAX_STACK: usize = 64 << 10;

/// What the handler saw. The stack's bytes follow it in the same datagram.
#[derive(Clone, Copy)]
pub(super) struct Interruption {
    /// The timer's tag.
    pub tag: usize,
    /// How many periods it stands for: more than one if the kernel was late.
    pub periods: usize,
    pub time: Ticks,
    pub running: Running,
    pub registers: Registers,
}

/// Never closed, since a signal can still be on its way after its timer is gone.
pub(super) struct Mailbox {
    sender: Socket,
    receiver: Socket,
}

static MAILBOX: OnceLock<Mailbox> = OnceLock::new();

thread_local! {
    /// Where this M's own frames end, for samples outside any goroutine.
    pub(super) static THREAD_BASE: Cell<Boundary> = const { Cell::new(Boundary::NONE) };
}

/// Installs the handler on first use. Callers take turns.
pub(super) fn install() -> io::Result<&'static Mailbox> {
    let ours = (on_signal as *const ()).addr();
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: this only reads the present action.
    check(unsafe { libc::sigaction(libc::SIGPROF, ptr::null(), &mut action) })?;
    if ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
        return Err(io::Error::new(
            io::ErrorKind::ResourceBusy,
            "another profiler handles SIGPROF",
        ));
    }
    let mailbox = match MAILBOX.get() {
        Some(mailbox) => mailbox,
        None => {
            let (sender, receiver) = Socket::pair(Domain::UNIX, Type::DGRAM, None)?;
            sender.set_send_buffer_size(64 * MAX_STACK)?;
            MAILBOX.get_or_init(|| Mailbox { sender, receiver })
        }
    };
    action.sa_sigaction = ours;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for, and is async-signal-safe.
    check(unsafe { libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()) })?;
    Ok(mailbox)
}

impl Mailbox {
    /// Waits for a sample, whose stack it leaves at the start of `stack`; `None` after `hang_up`.
    pub fn receive(&self, stack: &mut [u8]) -> Option<(Interruption, usize)> {
        let mut header = [0; size_of::<Interruption>()];
        let length = loop {
            match (&self.receiver)
                .read_vectored(&mut [IoSliceMut::new(&mut header), IoSliceMut::new(stack)])
            {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result.ok()?,
            }
        };
        let stack_length = length.checked_sub(header.len())?;
        // SAFETY: only `on_signal` sends this many bytes, and they are those of a value of this
        // `Copy` type, whose references are to statics of this program.
        Some((unsafe { header.as_ptr().cast::<Interruption>().read_unaligned() }, stack_length))
    }

    /// Makes `receive` return `None`, after the samples sent so far.
    pub fn hang_up(&self) -> io::Result<()> {
        self.sender.send(&[]).map(drop)
    }
}

unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a `siginfo_t` and a `ucontext_t` that last until we return.
    let (info, context) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    let (libc::SI_TIMER, Some(mailbox)) = (info.si_code, MAILBOX.get()) else { return };
    let Some(running) = machine::sample() else { return };
    // SAFETY: a timer's signal has a value, and has its overrun count where others have a user id.
    let (tag, overruns) = unsafe { (info.si_value().sival_ptr.addr(), info.si_uid()) };
    let (registers, periods) = (registers(&context.uc_mcontext), 1 + overruns as usize);
    let header =
        MaybeUninit::new(Interruption { tag, periods, time: clock::now(), running, registers });
    let end = running.scope.map_or(THREAD_BASE.get(), |scope| scope.boundary).address();
    let mut parts = [
        libc::iovec { iov_base: header.as_ptr().cast_mut().cast(), iov_len: size_of_val(&header) },
        libc::iovec {
            iov_base: ptr::with_exposed_provenance_mut(registers.sp),
            iov_len: end.saturating_sub(registers.sp).min(MAX_STACK),
        },
    ];
    // SAFETY: all zeros is a valid `msghdr`. The kernel checks the addresses that it reads, and
    // `errno` is this thread's own, which the interrupted code may be about to read.
    unsafe {
        let mut message: libc::msghdr = mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), 2);
        let errno = *libc::__errno_location();
        libc::sendmsg(mailbox.sender.as_raw_fd(), &message, libc::MSG_DONTWAIT);
        *libc::__errno_location() = errno;
    }
}

#[cfg(target_arch = "x86_64")]
fn registers(context: &libc::mcontext_t) -> Registers {
    let register = |number: c_int| context.gregs[number as usize] as usize;
    let [pc, sp, fp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(register);
    Registers { pc, sp, fp, lr: 0 }
}

#[cfg(target_arch = "aarch64")]
fn registers(context: &libc::mcontext_t) -> Registers {
    let [pc, sp, fp, lr] =
        [context.pc, context.sp, context.regs[29], context.regs[30]].map(|value| value as usize);
    Registers { pc, sp, fp, lr }
}
