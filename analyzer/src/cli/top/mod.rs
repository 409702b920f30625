//! `top`: the terminal, the keys, and saving a window.

mod follow;
mod reading;
mod screen;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gmpscope::Input;
use gmpscope::source::{Rolling, Server};
use ratatui::DefaultTerminal;
use ratatui::crossterm::{cursor, execute};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};

use self::follow::Update;
use self::screen::Screen;
use super::source::FetchArgs;
use super::{Outcome, draft, output};

/// How long a key is waited for before looking for news.
const TICK: Duration = Duration::from_millis(100);

/// A live view of a running program: load, delays, growth and findings
///
/// It keeps the program's tracer on while it runs, and shows the last --seconds of the trace.
#[derive(clap::Args)]
#[command(after_help = "Keys:
  s  save the seconds on screen as a trace     p  pause     q  quit

Examples:
  gmpscope top localhost:6060
  gmpscope top https://app.internal/debug/pprof --seconds 10 -H @token.txt")]
pub struct Command {
    /// A program that serves net/http/pprof, or gmpscope's runtime with its debug endpoint
    url: String,
    /// The folder to save traces in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    fetch: FetchArgs,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        ensure!(
            io::stdout().is_terminal(),
            "top needs a terminal; in a script, use gmpscope summary URL or gmpscope record URL"
        );
        let mut options = self.fetch.options()?;
        // Nothing here shows CPU samples, and a warning would be drawn over the screen.
        (options.cpu_samples, options.progress) = (false, false);
        let server = Server::new(self.url.parse()?, options);
        let screen = Screen::new(server.address().to_string());
        let updates = follow::start(Rolling::start(&server)?, server);

        draft::on_signal(restore_terminal);
        let mut saved = Vec::new();
        let outcome = ratatui::try_init().and_then(|mut terminal| {
            self.watch(&mut terminal, screen, &updates,  &mut saved)
        });
        restore_terminal();
        saved.iter().for_each(|path| output::tell(format_args!("Saved {}", path.display())));
        outcome.context("the terminal failed")?;
        Ok(Outcome::Done)
    }

    fn watch(
        &self,
        terminal: &mut DefaultTerminal,
        mut screen: Screen,
        updates: &Receiver<Update>,
        
        saved: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        loop {
            updates.try_iter().for_each(|update| screen.update(update));
            terminal.draw(|frame| screen.draw(frame))?;
            let Some(Event::Key(key)) = event::poll(TICK)?.then(event::read).transpose()? else { continue };
            match key.code {
                _ if key.kind != KeyEventKind::Press => {}
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('p' | ' ') => screen.is_paused = !screen.is_paused,
                KeyCode::Char('s') => {
                    let window = screen.window().context("nothing has arrived yet");
                    screen.message = match window.and_then(|window| self.save(window)) {
                        Ok(path) => format!("Saved {}", saved.push_mut(path).display()),
                        Err(error) => format!("Not saved: {error:#}"),
                    };
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn save(&self, window: &Input) -> Result<PathBuf> {
        let now = jiff::Timestamp::now();
        let path = self.output.join(format!("top-{}.trace", now.strftime("%Y%m%dT%H%M%S%.3fZ")));
        std::fs::create_dir_all(&self.output)?;
        output::write_whole(&path, &[], |out| Ok(window.copy_to(0..window.len(), out)?))?;
        Ok(path)
    }
}

fn restore_terminal() {
    // A terminal that has hung up needs no restoring.
    _ = ratatui::try_restore();
    _ = execute!(io::stdout(), cursor::Show);
}
