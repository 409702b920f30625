//! Findings about stops of the world and the collector's assists.

use super::{Evidence, Finding, Kind, Severity, counted, percent, sum_up};
use crate::Nanos;
use crate::view::Cell;

impl Evidence<'_> {
    pub(super) fn of_collector(&self) -> impl Iterator<Item = Finding> {
        [self.long_pause(), self.assists()].into_iter().flatten()
    }

    fn long_pause(&self) -> Option<Finding> {
        let (stops, purpose, stack) = self.vitals.stops;
        let (longest, share) = (stops.longest.0, self.mean(stops.total));
        if longest < Nanos::millis(10) && !(self.is_long() && share >= 0.1) {
            return None;
        }
        let purpose =
            self.world.symbols.text(purpose).unwrap_or_else(|| "an unknown purpose".into());
        let advice = if purpose.starts_with("GC") {
            "collect less often (GOGC); a long stop waits for a thread that has no core, or cannot be preempted"
        } else {
            "call this less often: runtime/metrics and the debug=1 goroutine profile stop the world far less"
        };
        let message = format!("the world was stopped for up to {longest} ({purpose})");
        let is_warning =
            longest >= Nanos::millis(50) || (stops.total >= Nanos::millis(50) && share >= 0.05);
        let severity = Severity::of(is_warning, longest >= Nanos::millis(250));
        let finding =
            Finding::new(Kind::LongPause, severity, message, advice, "gc").because(format!(
                "{} took {}, {} of the trace",
                counted(stops.count, "stop"),
                stops.total,
                Cell::Share(share)
            ));
        Some(finding.at(stack, self.world).worst(stops.longest).costing(stops.total))
    }

    fn assists(&self) -> Option<Finding> {
        let (assists, stack) = sum_up(&self.vitals.assists);
        let running: Nanos = self.functions.iter().map(|row| row.times.running_ns).sum();
        let share = self.vitals.assist_work.share_of(running)?;
        let waiting = self.mean(assists.total);
        (self.is_long() && (waiting >= 1.0 || (waiting >= 0.1 && share >= 0.05))).then(|| {
            let message = format!(
                "goroutines lost {} to helping the collector, up to {} at a time",
                assists.total, assists.longest.0
            );
            let advice = "allocate less here, or raise GOGC or GOMEMLIMIT";
            let severity = Severity::of(share >= 0.25, false);
            Finding::new(Kind::GcAssist, severity, message, advice, "gc")
                .because(format!(
                    "{} in {} took {} of the time that goroutines ran",
                    counted(assists.count, "assist"),
                    counted(self.vitals.gc_cycles, "cycle"),
                    percent(share)
                ))
                .at(stack, self.world)
                .worst(assists.longest)
                .costing(assists.total)
        })
    }
}
