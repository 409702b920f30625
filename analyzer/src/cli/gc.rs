use gmpscope::Nanos;
use gmpscope::analysis::gc::{Gc, Options, Work};

use super::Outcome;
use super::output::Print;
use super::session::TraceArgs;

/// The garbage collector: cycles, pauses, heap, assists and mutator utilisation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope gc app.trace
  gmpscope gc app.trace --window 5ms,50ms --count stw,assist")]
pub struct Command {
    /// The lengths of window for minimum mutator utilisation [default: 100us to 10s, tenfold]
    #[arg(long, value_name = "DURATION", value_delimiter = ',')]
    window: Vec<Nanos>,
    /// The work that counts against utilisation [default: stw,background,assist]
    #[arg(long, value_name = "WORK", value_delimiter = ',')]
    count: Vec<Work>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    print: Print,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let default = Options::default();
        let mut gc = Gc::new(Options {
            windows: if self.window.is_empty() { default.windows } else { self.window },
            counted: if self.count.is_empty() { default.counted } else { self.count },
        });
        let world = self.trace.open()?.run(&mut gc)?;
        self.print.show(&gc.finish(&world), &world.damage)?;
        Ok(Outcome::Done)
    }
}
