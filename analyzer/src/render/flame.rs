//! A stack profile as folded stacks, or as an SVG flame graph.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::{self, Options};

use super::text::printable;
use crate::Damage;
use crate::view::{StackProfile, StackSample};

/// Outermost frame first. Lines of a function are merged, as flame graphs usually do.
fn fold(sample: &StackSample) -> String {
    let names = sample.stack.iter().rev().map(|frame| &*frame.function);
    let labels = names.chain(sample.unfinished.then_some("[unfinished]")).map(|name| {
        let label = printable(name).replace(';', ":");
        // Readers would take a last word that is a number for a second count, or the line for a comment.
        let misreads = label
            .ends_with(|c: char| c.is_ascii_digit() || c == '.' || c.is_whitespace())
            || label.starts_with('#');
        match label.as_str() {
            "" => "?".into(),
            _ if misreads => label.replace(char::is_whitespace, "_"),
            _ => label,
        }
    });
    labels.collect::<Vec<_>>().join(";")
}

/// Each stack with its value in each profile, times that profile's scale.
fn lines<const N: usize>(profiles: [(&StackProfile, f64); N]) -> Vec<String> {
    let mut stacks = BTreeMap::<String, [u64; N]>::new();
    for (index, (profile, scale)) in profiles.into_iter().enumerate() {
        for sample in profile.samples.iter().filter(|sample| sample.value() > 0) {
            let total = &mut stacks.entry(fold(sample)).or_insert([0; N])[index];
            *total = total.saturating_add((sample.value() as f64 * scale).round() as u64);
        }
    }
    let line = |(stack, values): (String, [u64; N])| {
        values.iter().fold(stack, |line, value| format!("{line} {value}"))
    };
    stacks.into_iter().map(line).collect()
}

fn remark(damage: &[Damage]) -> Option<String> {
    Damage::combined(damage)
        .map(|damage| format!("Damaged input: {}", printable(&damage.to_string())))
}

/// Writes one line for each stack: its frames joined by `;`, then its nanoseconds or count.
pub fn write_folded(
    out: &mut dyn Write,
    profile: &StackProfile,
    damage: &[Damage],
) -> io::Result<()> {
    remark(damage).iter().try_for_each(|remark| writeln!(out, "# {remark}"))?;
    lines([(profile, 1.0)]).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// Writes an interactive flame graph. A profile with nothing in it is an error.
pub fn write_svg(out: &mut dyn Write, profile: &StackProfile, damage: &[Damage]) -> io::Result<()> {
    draw(out, profile, profile.title.into(), damage, [(profile, 1.0)])
}

/// Writes the flame graph of `after`, red where it grew and blue where it shrank.
///
/// `before` is scaled to the same length of time.
pub fn write_difference(
    out: &mut dyn Write,
    before: &StackProfile,
    after: &StackProfile,
    damage: &[Damage],
) -> io::Result<()> {
    let scale = after
        .duration_ns
        .zip(before.duration_ns)
        .and_then(|(after, before)| after.share_of(before));
    let title = format!("{} (red grew, blue shrank)", after.title);
    draw(out, after, title, damage, [(before, scale.unwrap_or(1.0)), (after, 1.0)])
}

fn draw<const N: usize>(
    out: &mut dyn Write,
    shown: &StackProfile,
    title: String,
    damage: &[Damage],
    profiles: [(&StackProfile, f64); N],
) -> io::Result<()> {
    let total = |(profile, scale): (&StackProfile, f64)| {
        profile.samples.iter().map(|s| s.value() as f64).sum::<f64>() * scale
    };
    let (widest, shown_total) =
        (profiles.map(total).into_iter().fold(0.0, f64::max), total((shown, 1.0)));
    if shown_total == 0.0 {
        return Err(io::Error::other(format!("there are no {} to draw", shown.counts)));
    }
    // inferno's own arithmetic needs room, and a million goroutines waiting for days would leave none.
    let shrink = (1e15 / widest).min(1.0);
    let (count_name, unit) = match shown_total {
        _ if !shown.is_timed => (shown.counts, 1.0),
        ..1e10 => ("µs", 1e3),
        _ => ("ms", 1e6),
    };
    let mut options = Options::default();
    (options.title, options.subtitle) = (title, remark(damage));
    (options.count_name, options.factor) = (count_name.into(), 1.0 / unit / shrink);
    options.deterministic = true;
    let lines = lines(profiles.map(|(profile, scale)| (profile, scale * shrink)));
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
