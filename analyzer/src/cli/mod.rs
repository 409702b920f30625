//! The command line: the list of commands, and what becomes of their errors.

mod draft;
mod evidence;
mod opened;
mod output;
mod session;
mod source;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gmpscope::render::text::printable;

/// How a command that ran to its end turned out. An error exits with 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    GateFailed,
}

/// Each command is a module with a `Command` of arguments, whose doc comment is its help, and a `run`.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident in $module:ident,)*) => {
        $($(#[$attribute])* mod $module;)*

        #[derive(Subcommand)]
        enum Command {
            $($(#[$attribute])* $name($module::Command),)*
        }

        impl Command {
            fn run(self) -> anyhow::Result<Outcome> {
                match self {
                    $($(#[$attribute])* Self::$name(command) => command.run(),)*
                }
            }
        }
    };
}

// In the order of the help: first what a newcomer needs.
commands! {
    Summary in summary,
    Why in why,
    Leaks in leaks,
    Goroutines in goroutines,
    Latency in latency,
    Tasks in tasks,
    Regions in regions,
    Gc in gc,
    Schedtrace in schedtrace,
    Steals in steals,
    Preemptions in preemptions,
    Timeline in timeline,
    Events in events,
    Diff in diff,
    Flame in flame,
    Open in open,
    Report in report,
    Top in top,
    Perfetto in perfetto,
    Record in record,
    Cut in cut,
    Check in check,
    Export in export,
    #[cfg(feature = "demo")]
    Demo in demo,
    Completions in completions,
    Man in manual,
}

/// Explains Go execution traces and goroutine dumps: latency spikes, the scheduler, and leaks.
#[derive(Parser)]
#[command(name = "gmpscope", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  curl -o app.trace 'localhost:6060/debug/pprof/trace?seconds=5'
  gmpscope summary app.trace     what happened, and what looks wrong
  gmpscope why app.trace         whose fault the worst stalls were
  gmpscope leaks app.trace       which goroutines leak
  gmpscope open app.trace        look at it in Perfetto
  gmpscope demo                  try it without a trace of your own";

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::GateFailed) => ExitCode::from(1),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell(format_args!("error: {}", printable(&format!("{error:#}"))));
            if let Some(advice) = error.downcast_ref().and_then(gmpscope::Error::advice) {
                output::tell(format_args!("{advice}."));
            }
            ExitCode::from(2)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
