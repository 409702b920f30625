//! SIGTERM and SIGINT as futures, so that a service can end in order and finish its trace.
//!
//! A signal is caught from the call that makes the future until that future completes or is
//! dropped. At other times it ends the process as usual, so a second Ctrl-C stops a shutdown that
//! hangs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{SigId, flag, low_level};

use crate::atomics::lock;
use crate::net::UnixStream;

/// Completes on SIGTERM or SIGINT: the future to give a server's graceful shutdown.
///
/// # Errors
/// Outside a runtime, or when the process is out of file descriptors.
#[track_caller]
pub fn shutdown() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    any_of(&[SIGTERM, SIGINT])
}

/// Completes on SIGTERM.
#[track_caller]
pub fn terminate() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    any_of(&[SIGTERM])
}

/// Completes on SIGINT, which Ctrl-C sends.
#[track_caller]
pub fn interrupt() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    any_of(&[SIGINT])
}

#[track_caller]
fn any_of(signals: &[c_int]) -> io::Result<impl Future<Output = ()> + Send + use<>> {
    let (receiver, sender) = std::os::unix::net::UnixStream::pair()?;
    let receiver = UnixStream::from_std(receiver)?;
    let subscribe = |&signal| Subscription::new(signal, sender.try_clone()?);
    let subscriptions = signals.iter().map(subscribe).collect::<io::Result<Vec<_>>>()?;
    let site = Location::caller();
    Ok(async move {
        // The only failure is the runtime's own shutdown, which is as good a reason to stop.
        let _ = receiver.read_exact_at(&mut [0], site).await;
        drop(subscriptions);
    })
}

/// Who listens for one signal. A handler cannot be uninstalled, so it acts out the default.
struct Audience {
    size: usize,
    is_empty: Arc<AtomicBool>,
}

static AUDIENCES: Mutex<BTreeMap<c_int, Audience>> = Mutex::new(BTreeMap::new());

struct Subscription {
    signal: c_int,
    action: SigId,
}

impl Subscription {
    fn new(signal: c_int, sender: std::os::unix::net::UnixStream) -> io::Result<Self> {
        let mut audiences = lock(&AUDIENCES);
        let audience = match audiences.entry(signal) {
            Entry::Occupied(audience) => audience.into_mut(),
            Entry::Vacant(vacancy) => {
                let is_empty = Arc::new(AtomicBool::new(true));
                flag::register_conditional_default(signal, Arc::clone(&is_empty))?;
                vacancy.insert(Audience { size: 0, is_empty })
            }
        };
        let action = low_level::pipe::register(signal, sender)?;
        audience.size += 1;
        audience.is_empty.store(false, SeqCst);
        Ok(Self { signal, action })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(audience) = lock(&AUDIENCES).get_mut(&self.signal) {
            audience.size -= 1;
            audience.is_empty.store(audience.size == 0, SeqCst);
        }
        low_level::unregister(self.action);
    }
}
