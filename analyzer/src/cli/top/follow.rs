//! Keeps a program's trace coming, through its restarts, and analyses the newest window.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use gmpscope::Input;
use gmpscope::source::{Rolling, Server};

use super::reading::{Growth, Reading};

const RETRY: Duration = Duration::from_secs(1);

pub enum Update {
    Read(Box<Reading>),
    /// Why nothing is arriving.
    Lost(String),
}

enum Arrival {
    /// A window, when it came, and how many connections there were before its own.
    Window(Input, Instant, u64),
    Lost(String),
}

/// Both threads end once the receiver is dropped.
pub fn start(rolling: Rolling, server: Server) -> Receiver<Update> {
    let ((arrived, arrivals), (updated, updates)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || fetch(rolling, &server, &arrived));
    thread::spawn(move || analyse(&arrivals, &updated));
    updates
}

fn fetch(first: Rolling, server: &Server, arrived: &Sender<Arrival>) -> Option<()> {
    let mut started = Ok(first);
    for connection in 0.. {
        let outcome = started.and_then(|mut rolling| {
            while let Some(window) = rolling.next_window()? {
                if arrived.send(Arrival::Window(window, Instant::now(), connection)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        let reason = outcome.map_or_else(|error| format!("{:#}", anyhow::Error::new(error)), |()| "the trace ended".into());
        arrived.send(Arrival::Lost(reason)).ok()?;
        thread::sleep(RETRY);
        started = Rolling::start(server);
    }
    None
}

fn analyse(arrivals: &Receiver<Arrival>, updated: &Sender<Update>) -> Option<()> {
    let (mut growth, mut followed) = (Growth::default(), 0);
    loop {
        // If reading takes longer than a window takes to arrive, those in between are passed over.
        let mut waiting: Vec<_> = arrivals.recv().ok().into_iter().chain(arrivals.try_iter()).collect();
        let newest = waiting.iter().rposition(|arrival| matches!(arrival, Arrival::Window(..)));
        waiting.first()?;
        for arrival in waiting.drain(newest.unwrap_or(0)..) {
            let update = match arrival {
                Arrival::Lost(reason) => Update::Lost(reason),
                Arrival::Window(window, at, connection) => {
                    if std::mem::replace(&mut followed, connection) != connection {
                        growth = Growth::default();
                    }
                    match Reading::new(window, at, &mut growth) {
                        Ok(reading) => Update::Read(reading.into()),
                        Err(error) => Update::Lost(error.to_string()),
                    }
                }
            };
            updated.send(update).ok()?;
        }
    }
}
