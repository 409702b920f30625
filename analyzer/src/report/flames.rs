//! Flame graphs inside the page, each in a frame of its own, since its script expects to be alone.

use super::html::{Escaped, Html};
use crate::Nanos;
use crate::render::flame;
use crate::timeline::Frame;
use crate::view::{StackProfile, StackSample};

/// The most bytes of one flame graph.
const MOST_BYTES: usize = 700_000;
const PRELUDE: &str = concat!(
    "<!doctype html><style>body{margin:0}svg{display:block;width:100%}</style><script>",
    include_str!("page/frame.js"),
    "</script>"
);

/// Adds each profile that has anything in it, the first unfolded.
pub fn write(html: &mut Html, profiles: &[StackProfile]) {
    let frames = profiles.iter().filter_map(|profile| {
        let mut frames = [4_000, 1_000, 250, 50, 10, 1]
            .into_iter()
            .map_while(|most| frame(&widest(profile, most)));
        Some((profile, frames.find(|frame| frame.len() <= MOST_BYTES)?))
    });
    for (index, (profile, frame)) in frames.enumerate() {
        let (open, title, kind) =
            (if index == 0 { " open" } else { "" }, Escaped(profile.title), profile.kind);
        writeln!(
            html,
            "<details{open}><summary>{title} <code>--kind {kind}</code></summary>{frame}</details>"
        );
    }
}

fn frame(profile: &StackProfile) -> Option<String> {
    let mut svg = Vec::new();
    flame::write_svg(&mut svg, profile, &[]).ok()?;
    let svg = String::from_utf8_lossy(&svg);
    let svg = &svg[svg.find("<svg")?..];
    let height: u32 = svg.split("height=\"").nth(1)?.split('"').next()?.parse().ok()?;
    let document = [PRELUDE, &svg.replacen(r#" onload="init(evt)""#, "", 1)].concat();
    // Apostrophes are rare in it, so they make the cheaper delimiter.
    let (document, title) =
        (html_escape::encode_single_quoted_attribute(&document), Escaped(profile.title));
    Some(format!(
        r#"<iframe title="{title}" height="{}" sandbox="allow-scripts allow-modals" srcdoc='{document}'></iframe>"#,
        height + 4
    ))
}

/// The `most` widest stacks, and the rest as one.
fn widest(profile: &StackProfile, most: usize) -> StackProfile {
    let (kept, rest) = profile.samples.split_at(most.min(profile.samples.len()));
    let rest = StackSample {
        stack: vec![Frame::named("[smaller stacks]")],
        count: rest.iter().map(|sample| sample.count).sum(),
        time_ns: profile
            .is_timed
            .then(|| rest.iter().filter_map(|sample| sample.time_ns).sum::<Nanos>()),
        ..StackSample::default()
    };
    StackProfile { samples: kept.iter().cloned().chain([rest]).collect(), ..*profile }
}
