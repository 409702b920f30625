//! Every view of a trace as one HTML file that needs no network. It analyses nothing itself.

mod chart;
mod flames;
mod html;
mod sections;
mod stalls;

use std::io::{self, Write};

use self::html::{Escaped, Html};
use self::sections::Section;
use crate::analysis::gc::{Gc, GcView};
use crate::analysis::goroutines::Functions;
use crate::analysis::latency::{Latency, LatencyView};
use crate::analysis::leaks::LeaksView;
use crate::analysis::load::{Load, LoadView};
use crate::analysis::preemptions::{Preemptions, PreemptionsView};
use crate::analysis::profile::{Kind, Profile};
use crate::analysis::steals::{Steals, StealsView};
use crate::analysis::summary::{Summary, SummaryView};
use crate::analysis::why::{self, WhyView};
use crate::view::{StackProfile, Tone, View};
use crate::{Damage, Error, Scope, Trace};

/// The most bytes of a section. Nine of these, eight flame graphs and the scripts stay under 10 MB.
const SECTION_BYTES: usize = 450_000;
/// The rows that a table may have, tried in turn until its section fits.
const ROWS: [usize; 4] = [200, 50, 10, 1];
/// The page can neither load nor send anything.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
const STYLES: [&str; 2] =
    [include_str!("../../vendor/uplot/uPlot.min.css"), include_str!("page/report.css")];
const CHARTS_LICENCE: &str = include_str!("../../vendor/uplot/LICENSE");
const SCRIPTS: [&str; 3] = [
    include_str!("../../vendor/uplot/uPlot.iife.min.js"),
    include_str!("page/charts.js"),
    include_str!("page/tables.js"),
];

/// What goes into the page.
pub struct Report {
    /// The names of the inputs.
    pub title: String,
    /// Anything that the reader should know first.
    pub remarks: Vec<String>,
    /// What the inputs lost.
    pub damage: Vec<Damage>,
    leaks: LeaksView,
    profiles: Vec<StackProfile>,
    trace: Option<TraceViews>,
}

struct TraceViews {
    summary: SummaryView,
    load: LoadView,
    why: WhyView,
    latency: LatencyView,
    steals: StealsView,
    preemptions: PreemptionsView,
    gc: GcView,
    functions: Functions,
}

impl Report {
    /// A report of the leaks that all the inputs show together, which is all that dumps can give.
    pub fn new(title: String, leaks: LeaksView) -> Self {
        let profiles = vec![leaks.profile()];
        Self { title, remarks: Vec::new(), damage: Vec::new(), leaks, profiles, trace: None }
    }

    /// Adds all that a trace shows.
    pub fn with_trace(mut self, trace: &Trace, scope: &Scope) -> Result<Self, Error> {
        // The summary has a pass of its own: a stricter order could move its findings from the command's.
        let mut summary = Summary::default();
        let world = trace.run(scope, &mut summary)?;
        let summary = summary.finish(&world);
        let functions =
            Functions { duration_ns: summary.duration_ns, functions: summary.functions.clone() };
        let why = why::explain(trace, &why::Options { scope: scope.clone(), ..<_>::default() })?;

        let mut folds = <(Load, Latency, Steals, Preemptions, Gc)>::default();
        let mut profiles = [
            Kind::Cpu,
            Kind::Running,
            Kind::Sched,
            Kind::Sync,
            Kind::Net,
            Kind::Syscall,
            Kind::Created,
        ]
        .map(Profile::new);
        let [a, b, c, d, e, f, g] = profiles.each_mut();
        let world = trace.run(scope, &mut (&mut folds, (a, b, c, d), (e, f, g)))?;
        let (load, latency, steals, preemptions, gc) = folds;
        self.profiles.splice(..0, profiles.map(|profile| profile.finish(&world)));
        self.trace = Some(TraceViews {
            summary,
            load: load.finish(&world),
            why,
            latency: latency.finish(&world),
            steals: steals.finish(&world),
            preemptions: preemptions.finish(&world),
            gc: gc.finish(&world),
            functions,
        });
        self.damage = world.damage;
        Ok(self)
    }

    /// Writes the page.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut html, sections, title) =
            (Html::default(), sections::all(self), Escaped(&self.title));
        writeln!(html, "<!doctype html>\n<html lang=en><head><meta charset=utf-8>");
        writeln!(html, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#);
        writeln!(html, r#"<meta name=viewport content="width=device-width, initial-scale=1">"#);
        writeln!(html, r#"<title>{title} - gmpscope</title><link rel=icon href="data:,">"#);
        writeln!(
            html,
            "<style>{}</style></head><body><nav aria-label=Sections><div>",
            STYLES.concat()
        );
        for Section { command, title, .. } in &sections {
            writeln!(html, r##"<a href="#{command}">{title}</a>"##);
        }
        writeln!(html, "<button id=theme class=control>Light or dark</button></div></nav>");

        writeln!(html, "<header><h1>{title}</h1>");
        for damage in self.damage.iter().take(10) {
            html.text(Tone::Warning, format!("Damaged input: {damage}"));
        }
        if self.damage.len() > 10 {
            html.text(Tone::Warning, "There is more damage; gmpscope check lists it all.");
        }
        self.remarks.iter().for_each(|remark| html.text(Tone::Faint, remark));
        if let Some(overview) =
            self.trace.as_ref().and_then(|views| views.summary.page(1).blocks.into_iter().next())
        {
            html.block(&overview);
        }
        writeln!(html, "</header><main>");
        sections.iter().for_each(|section| write_section(&mut html, section));
        writeln!(html, "</main>\n<!-- The charts are drawn by uPlot.\n{CHARTS_LICENCE}-->");
        SCRIPTS.iter().for_each(|script| writeln!(html, "<script>{script}</script>"));
        writeln!(html, "</body></html>");
        out.write_all(html.0.as_bytes())
    }
}

fn write_section(html: &mut Html, Section { command, title, draw }: &Section) {
    let mut bodies = ROWS.into_iter().map(|rows| {
        let mut body = Html::default();
        draw(&mut body, rows);
        body.0
    });
    // Flame graphs keep to a limit of their own.
    let body = bodies.find(|body| body.len() <= SECTION_BYTES || *command == "flame");
    let body = match body.as_deref() {
        None => "<p>This is too large to show here.</p>",
        Some("") => "<p class=faint>Nothing to show.</p>",
        Some(body) => body,
    };
    writeln!(
        html,
        r#"<section id={command} tabindex="-1"><h2>{title} <code>gmpscope {command}</code></h2>{body}</section>"#
    );
}
