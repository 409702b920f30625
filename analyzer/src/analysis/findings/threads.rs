//! Findings about threads and the machine under them: system calls, silences and GOMAXPROCS.

use super::{Evidence, Finding, Kind, Severity, counted, percent, sum_up};
use crate::Nanos;
use crate::analysis::summary::vitals::OVERRUN;
use crate::view::Cell;

impl Evidence<'_> {
    pub(super) fn of_threads(&self) -> impl Iterator<Item = Finding> {
        let too_high = self.lacks_cores().or_else(|| self.lacks_work());
        let too_low = self.lacks_procs().filter(|_| too_high.is_none());
        [self.growth().or_else(|| self.churn()), self.silence(), too_high, too_low]
            .into_iter()
            .flatten()
    }

    fn growth(&self) -> Option<Finding> {
        let most = self.vitals.most_in_syscalls;
        let (calls, stack) = sum_up(&self.vitals.blocking_calls);
        (most >= 32.max(self.world.gomaxprocs.unwrap_or(0).saturating_mul(2))).then(|| {
            let message = format!(
                "{} were in system calls at once, each on a thread of its own",
                counted(most.into(), "goroutine")
            );
            let advice = "limit how many make this call at once, or use a call that does not block";
            let finding = Finding::new(
                Kind::ThreadGrowth,
                Severity::of(most >= 100, most >= 5_000),
                message,
                advice,
                "flame --kind syscall",
            )
            .because(format!(
                "{} blocked, for up to {}",
                counted(calls.count, "call"),
                calls.longest.0
            ))
            .because(format!(
                "the trace shows {}",
                counted(self.world.threads().count() as u64, "thread")
            ));
            finding.at(stack, self.world).worst(calls.longest)
        })
    }

    fn churn(&self) -> Option<Finding> {
        let (calls, stack) = sum_up(&self.vitals.blocking_calls);
        let rate = self.per_second(self.vitals.retakes);
        (self.is_long() && rate >= 2_000.0).then(|| {
            let message = format!(
                "blocking system calls pass a P to another thread {} times a second",
                Cell::from(rate)
            );
            let advice = "make fewer and larger calls, as with bufio";
            Finding::new(Kind::ThreadChurn, Severity::Info, message, advice, "flame --kind syscall")
                .because(format!(
                    "{} came back to find no P, after {} in all",
                    counted(calls.count, "call"),
                    calls.total
                ))
                .at(stack, self.world)
        })
    }

    fn silence(&self) -> Option<Finding> {
        let silences = &self.stalls.silences;
        let (length, start, active) = silences.longest;
        // A trace that is all silence does not show that its goroutines are ever preempted.
        (silences.count > 0 && self.length - silences.total >= Nanos::millis(50)).then(|| {
            let message = format!("the whole process fell silent for {length}: probably CPU throttling, and no goroutine's fault");
            let advice = "read nr_throttled in the cgroup's cpu.stat; raise the CPU limit, or lower GOMAXPROCS to it";
            // One goroutine alone may have been in code that cannot be preempted.
            let is_warning = active >= 2 || silences.count >= 3 || length >= Nanos::millis(200);
            let command = format!("events --from {} --to {}", Cell::At(start - Nanos::millis(1)), Cell::At(start + length + Nanos::millis(1)));
            Finding::new(Kind::Silence, Severity::of(is_warning, self.mean(silences.total) >= 0.5), message, advice, command)
                .because(format!("no event came, although {} under way", if active == 1 { "a goroutine was".into() } else { format!("{active} goroutines were") }))
                .because(format!("{} took {} in all", counted(silences.count, "silence"), silences.total))
                .worst((length, start))
                .costing(Nanos(silences.total.0.saturating_mul(active.into())))
                .inferred()
        })
    }

    fn lacks_cores(&self) -> Option<Finding> {
        let (slices, overruns, procs) =
            (self.vitals.slices, self.vitals.overruns, self.world.gomaxprocs?);
        // On our runtime a goroutine that never awaits overruns of its own accord.
        (!self.world.ours && procs > 1 && overruns >= 10 && overruns * 5 >= slices).then(|| {
            let message = format!("GOMAXPROCS is {procs}, which seems more than the cores that the process gets");
            let advice = "set GOMAXPROCS to the CPU limit, or move other load off the machine";
            Finding::new(Kind::GomaxprocsHigh, Severity::Info, message, advice, "preemptions")
                .because(format!("{overruns} of {slices} time slices lasted over {OVERRUN}, as they do when a thread has no core"))
                .inferred()
        })
    }

    fn lacks_work(&self) -> Option<Finding> {
        let (samples, procs) = (&self.vitals.samples, self.world.gomaxprocs?);
        let (busy, rate) =
            (samples.running / samples.ticks, self.per_second(self.vitals.proc_starts));
        (self.is_long() && procs >= 8 && busy * 8.0 <= f64::from(procs) && rate >= 20_000.0).then(
            || {
                let message =
                    format!("GOMAXPROCS is {procs}, but there is work for {} Ps", Cell::from(busy));
                let advice = "lower GOMAXPROCS, so that fewer threads are woken to look for work";
                Finding::new(Kind::GomaxprocsHigh, Severity::Info, message, advice, "schedtrace")
                    .because(format!("idle Ps are started {} times a second", Cell::from(rate)))
            },
        )
    }

    fn lacks_procs(&self) -> Option<Finding> {
        let (samples, procs) = (&self.vitals.samples, self.world.gomaxprocs?);
        let (full, demand) =
            (samples.full / samples.ticks, (samples.running + samples.runnable) / samples.ticks);
        let waits = self.vitals.sched.quantile(0.99)? >= Nanos::millis(1).0;
        (self.is_long() && full >= 0.8 && demand >= 1.75 * f64::from(procs) && waits).then(|| {
            let message = format!("GOMAXPROCS is {procs}, but there is work for {} Ps", Cell::from(demand));
            let advice = "raise GOMAXPROCS if the machine has cores to spare; the trace does not say how many it has";
            Finding::new(Kind::GomaxprocsLow, Severity::Info, message, advice, "schedtrace")
                .because(format!("goroutines were queued behind busy Ps {} of the time", percent(full)))
        })
    }
}
