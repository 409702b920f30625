//! The top rows: damage, what was left out, the findings, and how to read the rest.

use super::canvas::{Canvas, Group};
use super::format::{Track, TrackSpec};

use crate::Damage;
use crate::timeline::World;

const LEGEND: [&str; 3] = [
    "CPU n is the program's P n. Each process is the goroutines of one function, and each thread a goroutine.",
    "A goroutine is dark green while it runs, light green while it waits for a P, and orange in a syscall. \
     The row under it says what it waits for.",
    "Select a run on a CPU to see who woke it. W and S zoom; A and D pan.",
];

pub fn draw(canvas: &mut Canvas, left_out: &[String], world: &World) {
    let group = canvas.group(Group::Notices, None);
    let damage = Damage::combined(&world.damage).map(|damage| format!("Damaged input: {damage}"));
    let warnings = damage.iter().map(|line| ("damage", line.as_str()));
    let warnings = warnings.chain(left_out.iter().map(|line| ("left_out", line.as_str())));
    banners(canvas, group, warnings.chain([("legend", LEGEND[0])]), world);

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
