//! Draws the latest reading. It knows nothing of where that comes from.

use gmpscope::analysis::findings::Severity;
use gmpscope::analysis::load::{LoadView, ProcLoad};
use gmpscope::analysis::summary::SummaryView;
use gmpscope::render::text::printable;
use gmpscope::view::Cell;
use gmpscope::{Input, Nanos, cells};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Row, Sparkline, Table, Wrap};

use super::follow::Update;
use super::reading::Reading;

/// The rows inside the panels of Ps and of runnable goroutines.
const LOAD_ROWS: usize = 4;

pub struct Screen {
    target: String,
    reading: Option<Box<Reading>>,
    /// Why nothing is arriving.
    lost: Option<String>,
    pub is_paused: bool,
    /// The answer to the last key.
    pub message: String,
}

impl Screen {
    pub fn new(target: String) -> Self {
        Self { target, reading: None, lost: None, is_paused: false, message: String::new() }
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Lost(reason) => self.lost = Some(reason),
            Update::Read(_) if self.is_paused => self.lost = None,
            Update::Read(reading) => (self.reading, self.lost) = (Some(reading), None),
        }
    }

    /// The trace of what is shown.
    pub fn window(&self) -> Option<&Input> {
        self.reading.as_ref().map(|reading| &reading.window)
    }

    pub fn draw(&self, frame: &mut Frame) {
        let rows = [Length(2), Length(LOAD_ROWS as u16 + 2), Fill(2), Fill(3), Fill(3), Length(1)];
        let [header, load, delays, functions, findings, footer] = Layout::vertical(rows).areas(frame.area());
        frame.render_widget(Paragraph::new(vec![self.status(), self.overview()]), header);
        let keys = vec!["s".bold(), " save  ".into(), "p".bold(), " pause  ".into(), "q".bold(), " quit   ".into()];
        frame.render_widget(Line::from_iter(keys.into_iter().chain([text(&self.message).cyan()])), footer);

        let Some(reading) = &self.reading else { return };
        let [procs, runnable] = Layout::horizontal([Fill(3), Fill(2)]).areas(load);
        draw_procs(frame, procs, reading);
        draw_runnable(frame, runnable, &reading.load);
        draw_delays(frame, delays, &reading.summary);
        let [busiest, growing] = Layout::horizontal([Fill(3), Fill(2)]).areas(functions);
        draw_busiest(frame, busiest, &reading.summary);
        draw_growing(frame, growing, reading);
        draw_findings(frame, findings, reading);
    }

    fn status(&self) -> Line<'_> {
        let state = match (&self.lost, &self.reading) {
            (Some(reason), _) => text(format!("reconnecting: {reason}")).red().bold(),
            _ if self.is_paused => "paused".yellow().bold(),
            (None, None) => "waiting for the first second of trace".into(),
            (None, Some(_)) => "live".green(),
        };
        Line::from(vec![text(&self.target).bold(), "  ".into(), state])
    }

    fn overview(&self) -> Line<'_> {
        let Some(Reading { summary, .. }) = self.reading.as_deref() else { return Line::default() };
        let [procs, alive, cycles] = cells![summary.gomaxprocs, summary.goroutines.alive, summary.gc_cycles];
        let (length, busy) = (summary.duration_ns, Cell::from(summary.busy_share.map(Cell::Share)));
        format!("Last {length}: {procs} Ps, {busy} busy; {alive} goroutines; {cycles} GC cycles").into()
    }
}

fn text(text: impl ToString) -> Span<'static> {
    printable(&text.to_string()).into_owned().into()
}

fn panel(title: &str) -> Block<'static> {
    Block::bordered().border_style(Color::DarkGray).title(format!(" {title} ").bold().fg(Color::Reset))
}

/// A name, then figures to the right.
fn table<const N: usize>(title: &str, columns: [&str; N], rows: impl Iterator<Item = [Cell; N]>) -> Table<'static> {
    let row = |cells: [String; N]| {
        let align = |(index, cell)| if index == 0 { Line::from(text(cell)) } else { Line::from(text(cell)).right_aligned() };
        Row::new(cells.into_iter().enumerate().map(align))
    };
    let widths = (0..N).map(|index| if index == 0 { Fill(1) } else { Length(8) });
    let rows = rows.take(100).map(|cells| row(cells.map(|cell| cell.to_string())));
    Table::new(rows, widths).header(row(columns.map(String::from)).underlined()).block(panel(title))
}

/// A bar for each P; or a column, if there are too many for that.
fn draw_procs(frame: &mut Frame, area: Rect, reading: &Reading) {
    let LoadView { bins, procs, .. } = &reading.load;
    let since = bins.last().map_or(Nanos::ZERO, |bin| bin.end_ns - Nanos::secs(1));
    let first = bins.partition_point(|bin| bin.end_ns <= since);
    let recent = |busy: &[f64]| busy[first..].iter().sum::<f64>() / (bins.len() - first).max(1) as f64;
    let block = panel("Load per P, last second");
    let inner = block.inner(area);
    let columns = procs.len().div_ceil(LOAD_ROWS).max(1);
    let Some(width) = (usize::from(inner.width) / columns).checked_sub(10).filter(|&width| width >= 4) else {
        let few = procs.len().div_ceil(inner.width.max(1).into()).max(1);
        let mean = |procs: &[ProcLoad]| procs.iter().map(|proc| recent(&proc.busy)).sum::<f64>() / procs.len() as f64;
        let heights = procs.chunks(few).map(|procs| (mean(procs) * 100.0) as u64);
        return frame.render_widget(Sparkline::default().data(heights).max(100).cyan().block(block), area);
    };
    let lines = (0..LOAD_ROWS).map(|row| {
        let bars = procs.iter().skip(row).step_by(LOAD_ROWS).flat_map(|proc| {
            let busy = recent(&proc.busy);
            let filled = ((busy * width as f64).round() as usize).min(width);
            let (name, percent) = (format!("P{:<3}", proc.id), format!("{:>4.0}% ", busy * 100.0));
            [name.into(), "█".repeat(filled).cyan(), "·".repeat(width - filled).dark_gray(), percent.into()]
        });
        Line::from_iter(bars)
    });
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)).block(block), area);
}

fn draw_runnable(frame: &mut Frame, area: Rect, load: &LoadView) {
    let (bins, width) = (&load.bins, usize::from(area.width.saturating_sub(2)));
    let peaks = (0..width).map(|column| {
        let first = column * bins.len() / width;
        let part = bins.iter().take(((column + 1) * bins.len() / width).max(first + 1)).skip(first);
        part.map(|bin| u64::from(bin.most_runnable)).max().unwrap_or(0)
    });
    let most = Cell::from(bins.iter().map(|bin| bin.most_runnable).max());
    let block = panel(&format!("Runnable, at most {most}"));
    frame.render_widget(Sparkline::default().data(peaks).yellow().block(block), area);
}

fn draw_delays(frame: &mut Frame, area: Rect, summary: &SummaryView) {
    let named = [("task", &summary.tasks), ("region", &summary.regions)].into_iter().flat_map(|(kind, all)| {
        all.iter().map(move |named| (format!("{kind} {}", named.name), named.lengths))
    });
    let measures = [("scheduling delay".into(), summary.scheduling_delay)].into_iter().chain(named);
    let measures = measures.chain([("stop the world".into(), summary.stop_the_world)]);
    let rows = measures.filter(|(_, times)| times.count > 0).map(|(name, times)| {
        cells![name, times.p50_ns, times.p90_ns, times.p99_ns, times.p999_ns, times.max_ns]
    });
    frame.render_widget(table("Latency", ["", "p50", "p90", "p99", "p99.9", "max"], rows), area);
}

fn draw_busiest(frame: &mut Frame, area: Rect, summary: &SummaryView) {
    let rows = summary.functions.iter().map(|row| {
        let cpu = row.times.running_ns.share_of(summary.duration_ns).map(Cell::Share);
        cells![row.function.as_ref(), cpu, row.times.runnable_ns]
    });
    frame.render_widget(table("Busiest", ["function", "of a P", "delayed"], rows), area);
}

fn draw_growing(frame: &mut Frame, area: Rect, reading: &Reading) {
    const TITLE: &str = "Growing";
    let words = match reading.growing.as_deref() {
        None => "Not known yet.",
        Some([]) => "Nothing grows.",
        Some(growing) => {
            let rows = growing.iter().map(|row| cells![row.function.as_ref(), format!("+{}", Cell::from(row.per_second)), row.alive]);
            return frame.render_widget(table(TITLE, ["function", "a second", "alive"], rows), area);
        }
    };
    frame.render_widget(Paragraph::new(words).block(panel(TITLE)), area);
}

fn draw_findings(frame: &mut Frame, area: Rect, reading: &Reading) {
    let damage = reading.damage.iter().map(|damage| text(format!("Damaged input: {damage}")).yellow().into());
    let findings = reading.summary.findings.iter().map(|finding| {
        let colour = match finding.severity {
            Severity::Info => Color::Cyan,
            Severity::Warning => Color::Yellow,
            Severity::Critical => Color::Red,
        };
        let inferred = if finding.inferred { " (inferred)" } else { "" };
        Line::from(vec![text(finding.severity).fg(colour).bold(), text(format!(" {}{inferred}", finding.message))])
    });
    let mut lines: Vec<Line> = damage.chain(findings).collect();
    if lines.is_empty() {
        lines.push("Nothing looks wrong.".into());
    }
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: true }).block(panel("Findings")), area);
}
