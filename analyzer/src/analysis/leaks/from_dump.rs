//! Takes the census of a dump or a profile.

use foldhash::{HashMap, HashSet};

use super::MAX_CREATORS;
use super::census::{Census, Kind, Member, Population, Proof};
use super::wait::Wait;
use crate::Nanos;
use crate::decode::dump::{Dump, Form, Pile};

impl Census {
    /// The goroutines of `dump` whose piles `shows` accepts.
    pub fn of_dump(mut dump: Dump, name: &str, shows: impl Fn(&Pile) -> bool) -> Self {
        let too_short = (!dump.lists_everyone()).then(|| {
            "it shows only the goroutine that was running (set GOTRACEBACK=all)".to_owned()
        });
        dump.goroutines.sort_by_key(|goroutine| goroutine.id);
        let main = dump.goroutines.first().filter(|first| first.id == 1).map(|first| first.pile);
        let mut populations = Vec::<Population>::new();
        let mut by_site = HashMap::default();
        let homes: Vec<_> = (dump.piles.iter().zip(0..))
            .map(|(pile, index)| {
                let mut population = shows(pile).then(|| population(pile, dump.deadlock))?;
                population.is_main = match dump.form {
                    Form::Stacks => main == Some(index) && pile.count == 1,
                    _ => population.site.function.as_deref() == Some("main.main"),
                };
                let key = (population.site.clone(), population.proof, population.is_main);
                let home = *by_site.entry(key).or_insert_with(|| {
                    populations.push(population);
                    populations.len() - 1
                });
                populations[home].count += pile.count;
                Some(home as u32)
            })
            .collect();

        let mut members = Vec::with_capacity(dump.goroutines.len());
        let mut ages = HashSet::default();
        let mut traced = vec![false; populations.len()];
        for goroutine in &dump.goroutines {
            let Some(home) = homes[goroutine.pile as usize] else { continue };
            let population = &mut populations[home as usize];
            let waited = Nanos::secs(60 * u64::from(goroutine.minutes));
            population.waited = population.waited.max(Some(waited));
            population.distinct_ages +=
                usize::from(waited > Nanos::ZERO && ages.insert((home, waited)));
            if !std::mem::replace(&mut traced[home as usize], true) {
                let parent = |child: &&crate::decode::dump::Goroutine| {
                    let id = child.parent?.get();
                    Some(
                        &dump.goroutines
                            [dump.goroutines.binary_search_by_key(&id, |g| g.id).ok()?],
                    )
                };
                let ancestors =
                    std::iter::successors(parent(&goroutine), parent).take(MAX_CREATORS - 1);
                let statements =
                    ancestors.filter_map(|g| dump.piles[g.pile as usize].created_by.clone());
                population.creators.extend(statements);
                population.creators.dedup();
            }
            members.push(Member { id: goroutine.id, parent: goroutine.parent, population: home });
        }
        let is_empty = populations.is_empty() && dump.form != Form::LeakProfile;
        Self {
            name: name.into(),
            kind: match dump.form {
                Form::Stacks => Kind::Dump,
                Form::Profile => Kind::Profile,
                Form::LeakProfile => Kind::LeakProfile,
            },
            taken: dump.taken,
            saved: None,
            damage: dump.damage,
            too_short: too_short
                .or_else(|| is_empty.then(|| "no goroutine of it is selected".into())),
            populations,
            members,
            addresses: dump.addresses,
            ended: HashMap::default(),
        }
    }
}

fn population(pile: &Pile, deadlock: bool) -> Population {
    let creators = pile.created_by.iter().cloned().collect();
    let mut population =
        Population::new(pile.function(), pile.state.as_deref(), pile.frames.clone(), creators);
    let asleep = deadlock && !pile.is_system() && population.site.wait != Wait::Running;
    let marked = pile.leaked.then_some(Proof::Marked);
    population.proof = asleep.then_some(Proof::Deadlock).or(marked).or(population.proof);
    population
}
