use std::io::Write;

use clap::CommandFactory;

use super::{Cli, Outcome};

/// Prints the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(gmpscope completions bash)
  gmpscope completions fish > ~/.config/fish/completions/gmpscope.fish")]
pub struct Command {
    /// The shell
    shell: clap_complete::Shell,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "gmpscope", &mut script);
        std::io::stdout().write_all(&script)?;
        Ok(Outcome::Done)
    }
}
