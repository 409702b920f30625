//! The report's sections, each drawn from the view of the command that it is named after.

use super::chart::{Chart, Reading};
use super::html::{Escaped, Html};
use super::{Report, TraceViews, flames, stalls};
use crate::analysis::findings::{Finding, Severity};
use crate::analysis::latency::LatencyView;
use crate::analysis::load::LoadView;
use crate::view::{Band, Block, Tone, View};

/// Adds a section's body, with at most so many rows in a table.
type Draw<'a> = Box<dyn Fn(&mut Html, usize) + 'a>;

pub struct Section<'a> {
    /// The command that prints it, which is also its anchor.
    pub command: &'static str,
    pub title: &'static str,
    pub draw: Draw<'a>,
}

fn section<'a>(
    command: &'static str,
    title: &'static str,
    draw: impl Fn(&mut Html, usize) + 'a,
) -> Section<'a> {
    Section { command, title, draw: Box::new(draw) }
}

fn plain<'a>(command: &'static str, title: &'static str, view: &'a impl View) -> Section<'a> {
    section(command, title, |html, rows| html.page(&view.page(rows)))
}

/// In the order shown.
pub fn all(report: &Report) -> Vec<Section<'_>> {
    let leaks = plain("leaks", "Leaks", &report.leaks);
    let flames = section("flame", "Flame graphs", |html, _| flames::write(html, &report.profiles));
    let Some(TraceViews { summary, load, why, latency, steals, preemptions, gc, functions }) =
        &report.trace
    else {
        return vec![leaks, flames];
    };
    vec![
        section("summary", "Findings", |html, rows| findings(html, &summary.findings, rows)),
        section("schedtrace", "Load", |html, _| load_charts(html, load)),
        section("why", "Stalls and culprits", |html, rows| {
            let blocks = why.page(rows).blocks;
            let verdict =
                blocks.iter().take_while(|block| !matches!(block, Block::Heading(_))).count();
            blocks[..verdict].iter().for_each(|block| html.block(block));
            stalls::write(html, &why.stalls[..why.stalls.len().min(rows)]);
            blocks[verdict..].iter().for_each(|block| html.block(block));
        }),
        section("latency", "Latency", |html, rows| histograms(html, latency, rows)),
        section("steals", "Steals", |html, rows| {
            for block in &steals.page(rows).blocks {
                match block {
                    Block::Table(table)
                        if table.columns.get(1).is_some_and(|name| name.starts_with("from P")) =>
                    {
                        html.matrix(table)
                    }
                    block => html.block(block),
                }
            }
        }),
        plain("preemptions", "Preemptions", preemptions),
        plain("gc", "GC", gc),
        leaks,
        plain("goroutines", "Goroutines", functions),
        flames,
    ]
}

fn findings(html: &mut Html, findings: &[Finding], rows: usize) {
    if findings.iter().all(|finding| finding.severity == Severity::Info) {
        html.text(Tone::Good, "Nothing looks wrong in what was read.");
    }
    findings.iter().take(rows).for_each(|one| finding(html, one));
    if findings.len() > rows {
        html.text(Tone::Faint, format!("{} more are left out.", findings.len() - rows));
    }
}

fn finding(html: &mut Html, finding: &Finding) {
    let Finding { severity, message, advice, .. } = finding;
    let inferred = if finding.inferred { " <span class=faint>(inferred)</span>" } else { "" };
    write!(
        html,
        r#"<article class="finding {severity}"><h3><span class=severity>{severity}</span> "#
    );
    write!(html, "{}{inferred}</h3><ul>", Escaped(message));
    finding.evidence.iter().for_each(|line| write!(html, "<li>{}</li>", Escaped(line)));
    finding
        .location
        .iter()
        .for_each(|frame| write!(html, "<li>At <code>{}</code></li>", Escaped(frame)));
    let (command, options) = finding.command.split_once(' ').unwrap_or((&finding.command, ""));
    let anchor = match command {
        "why" | "latency" | "steals" | "preemptions" | "gc" | "leaks" | "goroutines" | "flame" => {
            command
        }
        "tasks" | "regions" => "latency",
        _ => "schedtrace",
    };
    write!(
        html,
        r##"</ul><p><b>Try:</b> {}</p><p><a href="#{anchor}">See the evidence</a>"##,
        Escaped(advice)
    );
    writeln!(
        html,
        " or run <code>gmpscope {} TRACE {}</code></p></article>",
        Escaped(command),
        Escaped(options)
    );
}

fn load_charts(html: &mut Html, load: &LoadView) {
    if load.bins.is_empty() {
        return html.text(Tone::Faint, "No time passes in this trace.");
    }
    let active: [Reading; 3] = [
        ("running", |bin| bin.running),
        ("runnable", |bin| bin.runnable),
        ("syscall", |bin| bin.syscall),
    ];
    html.text(Tone::Faint, "Drag across a chart to zoom in, and double-click to zoom out.");
    html.chart(
        "Busy Ps",
        "A full band is a P that ran goroutines all the time.",
        &Chart::of_procs(load),
    );
    html.chart(
        "Active goroutines",
        "The runnable ones are waiting for a P.",
        &Chart::of_readings(load, &active),
    );
    let waiting = Chart::of_readings(load, &[("waiting", |bin| bin.waiting)]);
    html.chart("Waiting goroutines", "A steady climb may be a leak.", &waiting);
}

fn histograms(html: &mut Html, latency: &LatencyView, rows: usize) {
    let page = latency.page(rows);
    // The command has room for few histograms, so its own give way to one of each measure.
    let is_histogram = |index: usize| matches!(page.blocks.get(index), Some(Block::Bars(_)));
    for (index, block) in page.blocks.iter().enumerate() {
        let heads_one = matches!(block, Block::Heading(_)) && is_histogram(index + 1);
        if !is_histogram(index) && !heads_one {
            html.block(block);
        }
    }
    html.heading("Histograms");
    write!(html, "<div class=charts>");
    for measure in
        latency.measures.iter().filter(|measure| measure.times.count > 1).take(rows.min(16))
    {
        let bars: Vec<_> = measure.histogram.iter().map(Band::bar).collect();
        html.chart(&measure.title(), "", &Chart::of_bars(&bars));
    }
    writeln!(html, "</div>");
}
