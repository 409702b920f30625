//! Findings about the Ps: who takes them, whether there are enough, and how work reaches them.

use std::collections::BTreeMap;

use super::{Evidence, Finding, Kind, Severity, counted, percent};
use crate::Nanos;
use crate::analysis::blame::culprits::{self, Culprit};
use crate::analysis::blame::{Account, Class, Doing, Site, Spot};
use crate::analysis::summary::vitals::{ByStack, TIME_SLICE, Tally};
use crate::timeline::{Reason, StackId, Text};
use crate::view::Cell;

/// The sum of some counts, and the stack with the most.
fn count_up(counts: &ByStack<u64>) -> (u64, Option<StackId>) {
    let most = counts.iter().max_by_key(|&(_, count)| count).and_then(|(stack, _)| stack);
    (counts.total(), most)
}

impl Evidence<'_> {
    pub(super) fn of_load(&self) -> Vec<Finding> {
        let mut findings = self.hogs();
        if self.is_long() {
            let hogged = findings.iter().map(|finding| finding.cost).sum();
            let others = [
                self.saturated(hogged),
                self.idle_procs(),
                self.uneven(),
                self.wakeups(),
                self.steals(),
            ];
            findings.extend(others.into_iter().flatten());
        }
        findings.extend(self.burst());
        findings
    }

    fn waits_for_procs(&self) -> impl Iterator<Item = &(Site, Account)> {
        self.stalls.accounts.iter().filter(|(site, _)| site.class == Class::Proc)
    }

    fn blamed_for<'a>(&self, waits: impl Iterator<Item = &'a (Site, Account)>) -> Vec<Culprit> {
        culprits::of_accounts(waits.map(|(_, account)| account), &self.world.symbols)
    }

    fn hogs(&self) -> Vec<Finding> {
        let mut by_function = BTreeMap::<Option<Text>, (Tally, (Nanos, Spot))>::new();
        for (&spot, &runs) in &self.vitals.long_runs {
            let (sum, most) = by_function.entry(spot.function(&self.world.symbols)).or_default();
            sum.merge(runs);
            *most = (spot.stack().map_or(Nanos::ZERO, |_| runs.total), spot).max(*most);
        }
        let hogs = by_function.into_iter().filter(|(_, (runs, _))| {
            (runs.count >= 3 || runs.total >= Nanos::millis(50)) && self.mean(runs.total) >= 0.05
        });
        hogs.filter_map(|(function, (runs, (_, spot)))| self.hog(function, runs, spot.stack()))
            .collect()
    }

    fn hog(&self, function: Option<Text>, runs: Tally, stack: Option<StackId>) -> Option<Finding> {
        // A thread that the system put aside also runs long, but that is a sliver of its function's runs.
        // A server's goroutines do other work besides a handler's.
        let entry = culprits::entry_of(stack, &self.world.symbols).or_else(|| function.clone());
        let row = self.functions.iter().find(|row| row.function == entry);
        let least = if entry == function { 0.5 } else { 0.25 };
        if row.is_some_and(|row| runs.total.as_secs() < least * row.times.running_ns.as_secs()) {
            return None;
        }
        // Its peers, and goroutines that were themselves preempted, only share the CPU with it.
        let victims = self.waits_for_procs().filter(|(site, _)| {
            site.reason != Reason::PREEMPTED && site.victim(&self.world.symbols) != function
        });
        let blamed =
            self.blamed_for(victims).into_iter().find(|culprit| culprit.function == function);
        let (harm, share) =
            blamed.map_or((Nanos::ZERO, 0.0), |culprit| (culprit.blamed_ns, culprit.share));
        if self.mean(runs.total) < 0.5 && harm < Nanos::millis(50) {
            return None;
        }
        let name = function.as_deref().unwrap_or("a goroutine with no stack");
        let message = format!(
            "{name} keeps a P for whole time slices, {} Ps' worth on average",
            Cell::from(self.mean(runs.total))
        );
        let advice =
            "run fewer of them than GOMAXPROCS, or have them yield between small pieces of work";
        let severity = Severity::of(
            self.mean(harm) >= 0.1 && harm >= Nanos::millis(50) && share >= 0.3,
            false,
        );
        let finding = Finding::new(Kind::CpuHog, severity, message, advice, "preemptions")
            .because(format!(
                "{} of {TIME_SLICE} or more, the longest {}",
                counted(runs.count, "run"),
                runs.longest.0
            ))
            .because(
                (harm > Nanos::ZERO)
                    .then(|| format!("other work waited {harm} in all for the Ps that it held")),
            );
        Some(
            Finding { function, ..finding.at(stack, self.world) }.worst(runs.longest).costing(harm),
        )
    }

    fn saturated(&self, hogged: Nanos) -> Option<Finding> {
        let samples = &self.vitals.samples;
        let (full, queued) = (samples.full / samples.ticks, samples.runnable / samples.procs);
        let p99 = Nanos(self.vitals.sched.quantile(0.99)?);
        if full < 0.5 || queued < 2.0 || p99 < Nanos::millis(1) {
            return None;
        }
        let woken = self.waits_for_procs().filter(|(site, _)| site.reason != Reason::PREEMPTED);
        let harm: Nanos = woken.map(|(_, account)| account.total).sum();
        let message =
            format!("every P was busy {} of the time, with more work queued", percent(full));
        let advice = "shed or limit work, make the busiest function cheaper, or add cores";
        let severity =
            Severity::of(p99 >= Nanos::millis(10) && self.mean(harm - hogged) >= 1.0, false);
        let busiest = self.blamed_for(self.waits_for_procs()).into_iter().next();
        let finding =
            Finding::new(Kind::SaturatedProcs, severity, message, advice, "flame --kind running")
                .because(format!(
                    "{} runnable goroutines for each P; p99 of scheduling delay {p99}",
                    Cell::from(queued)
                ))
                .because(busiest.as_ref().map(|busiest| {
                    format!(
                        "{} held the Ps for {} of the long waits",
                        busiest.name(),
                        percent(busiest.share)
                    )
                }));
        let (function, location) = busiest
            .map(|busiest| (busiest.function, busiest.acts[0].location.clone()))
            .unwrap_or_default();
        Some(Finding { function, location, ..finding }.costing(harm - hogged))
    }

    fn idle_procs(&self) -> Option<Finding> {
        let unstaffed = |account: &Account| -> Nanos {
            let debts = account.debts.iter().filter(|(charge, _)| charge.doing == Doing::NoThread);
            debts.map(|(_, debt)| debt.amount).sum()
        };
        let (site, account) =
            self.waits_for_procs().max_by_key(|(_, account)| unstaffed(account))?;
        let lost: Nanos = self.waits_for_procs().map(|(_, account)| unstaffed(account)).sum();
        let (count, total) =
            self.waits_for_procs().fold((0, Nanos::ZERO), |(count, total), (_, account)| {
                (count + account.count, total + account.total)
            });
        let share = lost.share_of(total)?;
        if self.mean(lost) < 0.5 || share < 0.5 || count < 10 {
            return None;
        }
        let message = format!(
            "on average {} goroutines were runnable while Ps stood idle",
            Cell::from(self.mean(lost))
        );
        let advice = "threads were slow to get a core: look for other load on the machine, or a CPU limit below GOMAXPROCS";
        let worst = account.worst.0.first()?;
        let severity =
            Severity::of(self.mean(lost) >= 2.0 && worst.length() >= Nanos::millis(10), false);
        let finding =
            Finding::new(Kind::IdleProcs, severity, message, advice, "schedtrace --interval 100ms")
                .because(format!(
                    "{} for a P took {total}, {} of it with no goroutine on the P",
                    counted(count, "long wait"),
                    percent(share)
                ))
                .because(
                    site.victim(&self.world.symbols).map(|victim| {
                        format!("{victim} waited most, for up to {}", worst.length())
                    }),
                );
        Some(finding.worst((worst.length(), worst.start)).costing(lost))
    }

    fn uneven(&self) -> Option<Finding> {
        let samples = &self.vitals.samples;
        let (narrow, wide) = (samples.narrow / samples.ticks, samples.wide / samples.ticks);
        let runs: Nanos = self.vitals.long_runs.values().map(|runs| runs.total).sum();
        let stack = self.vitals.long_runs.iter().max_by_key(|(_, runs)| runs.total)?.0.stack();
        // Without a parallel phase it is a sequential program, and without long runs a lightly loaded one.
        if narrow < 0.5 || wide < 0.02 || self.mean(runs) < narrow / 2.0 {
            return None;
        }
        let message = format!(
            "for {} of the time, long runs kept at most half the Ps busy and the rest had nothing to steal",
            percent(narrow)
        );
        let advice = "split the work into more pieces of like size";
        let finding = Finding::new(Kind::UnevenLoad, Severity::Info, message, advice, "steals")
            .because(format!("most Ps were busy for only {} of the time", percent(wide)));
        Some(finding.at(stack, self.world))
    }

    /// How long a goroutine ran, on average, for each of `count` events.
    fn work_for_each(&self, count: u64) -> Nanos {
        let samples = &self.vitals.samples;
        Nanos((self.length.0 as f64 * samples.running / samples.ticks / count as f64) as u64)
    }

    fn wakeups(&self) -> Option<Finding> {
        let (wakes, stack) = count_up(&self.vitals.wakes);
        let (rate, work) = (self.per_second(wakes), self.work_for_each(wakes));
        (rate >= 200_000.0 && work < Nanos::micros(3)).then(|| {
            let message =
                format!("goroutines wake one another {} times a second", Cell::from(rate));
            let advice = "pass work in batches, or give the channel a buffer";
            Finding::new(Kind::WakeupStorm, Severity::Info, message, advice, "flame --kind sync")
                .because(format!("they run for only {work} for each wake-up"))
                .at(stack, self.world)
        })
    }

    fn steals(&self) -> Option<Finding> {
        let (moves, stack) = count_up(&self.vitals.moves);
        let moves = if self.world.ours { self.vitals.stolen } else { moves };
        let (rate, share) =
            (self.per_second(moves), moves as f64 / self.vitals.sched.count().max(moves) as f64);
        (rate >= 20_000.0 && share >= 0.4 && self.work_for_each(moves) < Nanos::micros(50)).then(
            || {
                let verb = if self.world.ours { "are stolen" } else { "move to another P" };
                let message =
                    format!("{} goroutines a second {verb} before they run", Cell::from(rate));
                let advice = "hand out larger pieces of work, or do the small ones in place";
                let finding =
                    Finding::new(Kind::StealStorm, Severity::Info, message, advice, "steals")
                        .because(format!("that is {} of all starts", percent(share)));
                Finding { inferred: !self.world.ours, ..finding }.at(stack, self.world)
            },
        )
    }

    fn burst(&self) -> Option<Finding> {
        let burst = self.vitals.burst;
        let length = burst.end - burst.start;
        let delay = Nanos(self.vitals.sched.max().unwrap_or(0));
        (burst.rise >= 2_000).then(|| {
            let message =
                format!("the number of goroutines rose by {} in {length}", Cell::from(burst.rise));
            let advice = "bound the fan-out with a pool of workers or a semaphore";
            let severity = Severity::of(burst.rise >= 10_000 && delay >= Nanos::millis(50), false);
            Finding::new(Kind::GoroutineBurst, severity, message, advice, "flame --kind created")
                .because(format!(
                    "{} were created in all; the longest wait for a P was {delay}",
                    Cell::from(self.vitals.created)
                ))
                .at(burst.stack, self.world)
                .worst((length, burst.start))
        })
    }
}
