//! What is known about particular waits: which are normal, and how leaks in them are fixed.

use super::census::{Census, Kind, Population, Proof};
use super::verdict::Verdict;
use super::wait::Wait;

/// Why a library's goroutine waits where it does, if that is its normal state.
pub fn usual_wait(population: &Population) -> Option<&'static str> {
    let network = population.site.wait == Wait::Network;
    population.stack.iter().find_map(|frame| match &*frame.function {
        name if network && (name.ends_with(").Accept") || name.ends_with("::accept")) => {
            Some("an accept loop waits for the next connection")
        }
        "net/http.(*conn).readRequest" | "net/http.(*persistConn).readLoop" if network => {
            Some(IDLE)
        }
        "net/http.(*conn).serve" if network && is_between_requests(population) => Some(IDLE),
        "net/http.(*persistConn).writeLoop" => Some("each HTTP client connection has one"),
        "net/http.(*connReader).backgroundRead" => Some("each HTTP request being served has one"),
        "net/http.(*http2serverConn).serve"
        | "net/http.(*http2serverConn).readFrames"
        | "net/http.(*http2ClientConn).readLoop" => Some("each HTTP/2 connection has one"),
        "database/sql.(*DB).connectionOpener" | "database/sql.(*DB).connectionCleaner" => {
            Some("each open database handle has one")
        }
        "testing.(*T).Parallel" | "testing.(*T).Run" | "testing.(*testState).waitParallel" => {
            Some("a test waits for other tests")
        }
        "os/signal.NotifyContext.func1" => Some("waits for a signal"),
        name if name.starts_with("net/http/pprof.") => Some("serves this recording"),
        _ => None,
    })
}

const IDLE: &str = "a keep-alive connection between two requests";

fn is_between_requests(population: &Population) -> bool {
    !population.stack.iter().any(|frame| frame.function.ends_with(".ServeHTTP"))
}

/// The usual fix for a leak in this wait.
pub fn fix(population: &Population) -> &'static str {
    let through =
        |name: &str| population.stack.iter().any(|frame| frame.function.starts_with(name));
    let ticks = population
        .history
        .as_ref()
        .is_some_and(|history| history.woke * 2 > history.count && !history.is_at_work());
    match population.site.wait {
        _ if through("net/http.(*persistConn)") => {
            "Close every response's Body, on error paths too, and share one Transport."
        }
        Wait::Network if through("net/http.(*conn).serve") => {
            "Clients hold connections open: set the server's IdleTimeout and ReadTimeout, and have \
             Go clients close each response's Body."
        }
        _ if through("database/sql.(*Rows)") || through("database/sql.(*Tx)") => {
            "Close every Rows, and end every Tx with Commit or Rollback."
        }
        _ if through("database/sql.(*DB).connection") => {
            "Open the database once, or Close each handle."
        }
        _ if through("io.(*pipe)") => "Close both ends of the pipe on every path.",
        _ if through("context.") => "Call the context's cancel function on every path.",
        Wait::NilSend | Wait::NilReceive => "Make the channel before it is used.",
        Wait::EmptySelect | Wait::Forever => {
            "Return instead of parking for ever, or wait for a cancellation."
        }
        _ if ticks => {
            "Give the loop a way out: select on a context or stop channel, and cancel it."
        }
        Wait::Send => {
            "The receiver is gone: give the channel room for the result, or select on cancellation \
             beside the send. If the channel is a semaphore, release it on every path."
        }
        Wait::Receive => {
            "Nobody sends any more: close the channel when its senders are done, or cancel the \
             context on every path. Stopping a ticker does not close its channel."
        }
        Wait::Select => {
            "No case will be ready: cancel the context or close the stop channel on every path."
        }
        Wait::Mutex | Wait::ReadLock | Wait::WriteLock | Wait::EitherLock => {
            "The holder never unlocks: unlock on every path, take locks in one order, and do not \
             block while holding one."
        }
        Wait::Group => "A Done is missing, or a worker is stuck: look at the workers' group first.",
        Wait::Cond => "Broadcast when the condition changes, and on shutdown.",
        Wait::Semaphore => "Release what was acquired on every path.",
        Wait::Network | Wait::Syscall => {
            "Set a deadline, and close the connection or file when done."
        }
        Wait::Coroutine => "Call the stop function that iter.Pull returns, with defer.",
        Wait::Sleep | Wait::Running => {
            "Give the loop a way out, such as a context that gets cancelled."
        }
        Wait::External | Wait::Other(_) | Wait::Unknown => {
            "Give the goroutine a way to end, such as a timeout or a cancellation."
        }
    }
}

/// The input that would settle a verdict that is still open.
pub fn settle(
    verdict: Verdict,
    population: &Population,
    process: &[Census],
) -> Option<&'static str> {
    let is_marked =
        |census: &Census| census.populations.iter().any(|p| p.proof == Some(Proof::Marked));
    let has_leak_profile =
        process.iter().any(|census| census.kind == Kind::LeakProfile || is_marked(census));
    let is_rust = population.site.function.as_ref().is_some_and(|function| function.contains("::"));
    // Go proves a leak when nothing can reach what the goroutine waits on, so never one that wakes.
    let provable = !has_leak_profile
        && !is_rust
        && !matches!(
            population.site.wait,
            Wait::Network | Wait::Sleep | Wait::Syscall | Wait::Running | Wait::Coroutine
        )
        && population.history.as_ref().is_none_or(|history| history.woke == 0);
    Some(match verdict {
        Verdict::Healthy | Verdict::Proven => return None,
        _ if population.site.function.is_none() => {
            "Add a dump (goroutine?debug=2), which has the stacks that this trace lacks."
        }
        Verdict::Likely if provable => {
            "Add Go's goroutineleak profile (Go 1.26 on), which can prove it."
        }
        Verdict::Likely => {
            "Add a dump taken after the load has stopped: these should be gone from it."
        }
        Verdict::Suspect if population.history.is_none() => {
            "Add a trace under load, or two more dumps a few minutes apart."
        }
        Verdict::Suspect if provable => {
            "Add two dumps a few minutes apart, or Go's goroutineleak profile (Go 1.26 on)."
        }
        Verdict::Suspect => "Add two dumps a few minutes apart, to see whether they grow.",
    })
}
