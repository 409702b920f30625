use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;

use super::draft::Draft;
use super::{Cli, Outcome, output};

/// Writes the man pages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope man | man -l -
  gmpscope man -o ~/.local/share/man/man1")]
pub struct Command {
    /// Write a page for every command into this folder [default: the main page, to standard output]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        let Some(folder) = self.output else {
            let mut out = output::stdout();
            clap_mangen::Man::new(cli).render(&mut out).and_then(|()| out.flush())?;
            return Ok(Outcome::Done);
        };
        let mut draft = Draft::default();
        draft.folder(&folder)?;
        for command in cli.get_subcommands().chain([&cli]) {
            let page = clap_mangen::Man::new(command.clone());
            page.render(&mut draft.file(&folder.join(page.get_filename()))?)?;
        }
        draft.publish().map(|()| Outcome::Done)
    }
}
