use std::io::Write;

use anyhow::Context;
use gmpscope::perfetto::{self, Server, UI_PORT, Ui};

use super::Outcome;
use super::output::tell;
use super::perfetto::{Conversion, warn_of};

/// Look at a trace in the Perfetto UI, in your browser
///
/// The trace is served once, on loopback, to pages of the UI's origin only. It is not uploaded.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gmpscope open app.trace
  gmpscope open app.trace --from 1.5s --to 1.7s
  gmpscope open app.trace --ui https://perfetto.example.com")]
pub struct Command {
    /// A self-hosted Perfetto UI
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
    ui: Ui,
    /// The loopback port to serve on; 0 for any. ui.perfetto.dev fetches only from the default
    #[arg(long, default_value_t = UI_PORT)]
    port: u16,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    conversion: Conversion,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let Self { ui, port, no_browser, conversion } = self;
        let session = conversion.trace.open()?;
        let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
        warn_of(&perfetto::export(&session.trace, &session.scope, conversion.limits(), &mut file)?);

        // Listening starts last, since the UI takes a silent server on its port for a trace processor.
        let server = Server::bind(ui, port, &conversion.stem()).with_context(|| {
            format!(
                "cannot listen on 127.0.0.1:{port}; stop what does (another gmpscope open, or \
                 trace_processor), or write a file with gmpscope perfetto"
            )
        })?;
        let (link, port) = (server.link(), server.port());
        let is_opening = !no_browser && open::that_detached(&link).is_ok();
        tell(if is_opening { "If no browser opens, open this link in one:" } else { "Open this link in a browser:" });
        writeln!(std::io::stdout(), "{link}")?;
        tell(format_args!(
            "From another machine, first run: ssh -L {port}:127.0.0.1:{port} THIS-MACHINE\n\
             Waiting for the UI to fetch the trace; Ctrl-C gives up."
        ));
        server.serve(&mut file).context("cannot send the trace")?;
        tell("The UI has the trace.");
        Ok(Outcome::Done)
    }
}
