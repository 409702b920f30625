//! A small timeline of each of the worst stalls: the victim above its culprit.

use super::html::{Escaped, Html};
use crate::Nanos;
use crate::analysis::why::{Lane, Role, Stall};
use crate::timeline::State;
use crate::view::Cell;

pub fn write(html: &mut Html, stalls: &[Stall]) {
    if stalls.is_empty() {
        return;
    }
    html.heading("The worst stalls, close up");
    write!(html, "<p class=key>");
    for state in State::LIVE {
        let words = if state == State::Runnable { "waiting for a P" } else { state.label() };
        write!(html, "<span class={}>{words}</span>", state.label());
    }
    writeln!(html, "</p>");
    stalls.iter().for_each(|stall| timeline(html, stall));
}

fn timeline(html: &mut Html, stall: &Stall) {
    let spans = || stall.lanes.iter().flat_map(|lane| &lane.spans);
    let stall_end = stall.start_ns + stall.duration_ns;
    let start = spans().map(|span| span.start_ns).fold(stall.start_ns, Nanos::min);
    let end = spans().map(|span| span.end_ns).fold(stall_end, Nanos::max);
    let (victim, culprit) = (Cell::from(stall.function.as_ref()), &stall.culprit);
    let title = format!("{victim} lost {} to {}", stall.duration_ns, stall.on);
    let blame = format!(
        "{} of it leads back to {}, {}",
        Cell::Share(culprit.share),
        culprit.name(),
        culprit.deed()
    );
    writeln!(
        html,
        "<figure><figcaption>{}<br><span>{}</span></figcaption>",
        Escaped(title),
        Escaped(blame)
    );
    stall.lanes.iter().for_each(|spans| lane(html, spans, start, end));
    let (from, to) = (Cell::At(start), Cell::At(end));
    write!(html, "<div class=lane><span></span><div class=ruler><span>{from}</span>");
    writeln!(
        html,
        "<code>gmpscope open TRACE --from {from} --to {to}</code><span>{to}</span></div></div></figure>"
    );
}

fn lane(html: &mut Html, lane: &Lane, start: Nanos, end: Nanos) {
    let role = if matches!(lane.role, Role::Victim) { "victim" } else { "culprit" };
    let name = Escaped(format!("{} {}", lane.goroutine, Cell::from(lane.function.as_ref())));
    write!(
        html,
        r#"<div class=lane><span title="{name}"><b>{role}</b> {name}</span><div class=spans>"#
    );
    let percent = |time: Nanos| time.share_of(end - start).unwrap_or(0.0) * 100.0;
    for span in &lane.spans {
        let (state, length) = (span.state.label(), span.end_ns - span.start_ns);
        let (left, width) = (percent(span.start_ns - start), percent(length));
        let words = Escaped(match &span.reason {
            Some(reason) => format!("{state} ({reason}) for {length}"),
            None => format!("{state} for {length}"),
        });
        write!(
            html,
            r#"<span class={state} style="left:{left:.2}%;width:{width:.2}%" title="{words}">"#
        );
        // Narrower spans would show only a few letters.
        if width >= 25.0 {
            write!(html, "{words}");
        } else if width >= 8.0 {
            write!(html, "{}", Escaped(span.reason.as_deref().unwrap_or(state)));
        }
        write!(html, "</span>");
    }
    writeln!(html, "</div></div>");
}
