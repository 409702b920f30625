//! The top rows: damage, what was left out, the findings, and how to read the rest.

use super::canvas::{Canvas, Group, Lanes};
use super::format::{Arg, Table, Track, TrackSpec};
use crate::analysis::findings::Finding;

use crate::Damage;
use crate::timeline::World;

/// More would push the tracks off the screen.
const MOST_FINDINGS: usize = 6;
const LEGEND: [&str; 3] = [
    "CPU n is the program's P n. Each process is the goroutines of one function, and each thread a goroutine.",
    "A goroutine is dark green while it runs, light green while it waits for a P, and orange in a syscall. \
     The row under it says what it waits for.",
    "Select a run on a CPU to see who woke it. W and S zoom; A and D pan.",
];

pub fn draw(
    canvas: &mut Canvas,
    left_out: &[String],
    first_spare: Option<usize>,
    findings: &[Finding],
    world: &World,
) {
    let group = canvas.group(Group::Notices, None);
    let damage = Damage::combined(&world.damage).map(|damage| format!("Damaged input: {damage}"));
    let warnings = damage.iter().map(|line| ("damage", line.as_str()));
    let warnings = warnings.chain(left_out.iter().map(|line| ("left_out", line.as_str())));
    let spares = first_spare.map(|cpu| format!("CPUs from {cpu} up are no Ps: they show goroutines that ran without one, or on one that was not recorded."));
    let legend = [LEGEND[0]].into_iter().chain(spares.as_deref()).map(|line| ("legend", line));
    banners(canvas, group, warnings.chain(legend), world);

    draw_findings(canvas, findings, world);

    let row = |canvas: &mut Canvas, name, rank| {
        canvas.out.track(TrackSpec { name, parent: Some(group), rank, ..<_>::default() })
    };
    let legend = row(canvas, "How to read this", 0);
    banners(canvas, legend, LEGEND[1..].iter().map(|&line| ("legend", line)), world);

    if !world.gaps.is_empty() {
        let (track, label) =
            (row(canvas, "Gaps", 1), canvas.label("damage", "nothing was recorded here"));
        for gap in &world.gaps {
            canvas.out.slice(track, gap.start.0, gap.end.0, label, &[]);
        }
    }
}

/// Each finding is a line of text, and a slice over its worst moment if it has one.
fn draw_findings(canvas: &mut Canvas, findings: &[Finding], world: &World) {
    if findings.is_empty() {
        return;
    }
    let group = canvas.group(Group::Findings, None);
    // A track without children would be put away among the "Global Track Events".
    let more = canvas.out.track(TrackSpec {
        name: "All findings",
        parent: Some(group),
        rank: 1,
        ..<_>::default()
    });
    let line = format!(
        "gmpscope summary lists all {} findings. Select one here for its evidence.",
        findings.len()
    );
    banners(canvas, more, [("legend", line.as_str())].into_iter(), world);
    let mut moments = Lanes::new(TrackSpec {
        name: "Their worst moments",
        parent: Some(group),
        ..<_>::default()
    });
    for finding in findings.iter().take(MOST_FINDINGS) {
        let inferred = if finding.inferred { " (inferred)" } else { "" };
        let name = format!("{}: {}{inferred}", finding.severity, finding.message);
        let (command, options) = finding.command.split_once(' ').unwrap_or((&finding.command, ""));
        let texts = [
            ("kind", finding.kind.name()),
            ("evidence", finding.evidence.join("\n")),
            ("at", finding.location.iter().map(ToString::to_string).collect()),
            ("try", finding.advice.clone()),
            ("next", format!("gmpscope {command} TRACE {options}")),
        ];
        let args = texts.each_ref().map(|(key, text)| match text.trim_end() {
            "" => Arg::None,
            text => Arg::Text(canvas.out.intern(Table::Key, key), text),
        });
        let label = canvas.label("finding", &name);
        canvas.out.slice(group, world.start.0, world.now.0, label, &args);
        if let Some((start, end)) = finding.start_ns.zip(finding.end_ns) {
            let (track, label) =
                (moments.take(canvas, start, end), canvas.label("worst_moment", &name));
            canvas.out.slice(track, start.0, end.0, label, &args);
        }
    }
}

/// Lines of text, one under another, each a slice as long as the trace.
fn banners<'a>(
    canvas: &mut Canvas,
    track: Track,
    lines: impl Iterator<Item = (&'a str, &'a str)>,
    world: &World,
) {
    for (category, line) in lines {
        let label = canvas.label(category, line);
        canvas.out.slice(track, world.start.0, world.now.0, label, &[]);
    }
}
