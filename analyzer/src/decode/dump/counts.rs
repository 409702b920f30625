//! Assembles `debug=1` lines into a profile: a count, then the frames that it counts.

use super::scanner::Found;
use super::{Dump, Form, Pile, cut, grammar};

pub struct Counts {
    dump: Dump,
    /// What the header promised, and what the records add up to so far.
    total: u64,
    seen: u64,
    /// Whether the last record is known to have ended.
    whole: bool,
    /// Whether the records that follow belong to some other profile.
    over: bool,
}

impl Counts {
    pub fn new(form: Form, total: u64, taken: Option<i64>) -> Self {
        let dump = Dump { form, taken, ..Dump::default() };
        Self { dump, total, seen: 0, whole: true, over: false }
    }

    /// Whether the line was part of the profile.
    pub fn line(&mut self, line: &[u8], unterminated: bool, found: &mut Found) -> bool {
        if let Some((function, file, number)) = grammar::profile_frame(line) {
            if let Some(pile) = self.dump.piles.last_mut().filter(|_| !self.over) {
                pile.frames.push(found.frames.frame(function, file, number));
                self.whole = true;
            }
        } else if let Some(count) = grammar::profile_count(line) {
            self.over |= self.seen >= self.total;
            if !self.over && count > 0 {
                self.seen = self.seen.saturating_add(count);
                found.goroutines = found.goroutines.saturating_add(count);
                let leaked = self.dump.form == Form::LeakProfile;
                self.dump.piles.push(Pile { count, leaked, ..Pile::default() });
                self.whole = line.ends_with(b"@") && !unterminated;
            }
        } else {
            self.whole &= self.over || !(unterminated && line.starts_with(b"#"));
            return false;
        }
        true
    }

    pub fn close(mut self, found: &mut Found) {
        if self.seen < self.total || !self.whole {
            // The last record may lack its outer frames, which name the goroutine.
            self.dump.piles.pop();
            let reason = format!(
                "the profile is cut short: {} of its {} goroutines are listed in full",
                self.dump.piles.iter().fold(0u64, |sum, pile| sum.saturating_add(pile.count)),
                self.total
            );
            self.dump.damage = Some(cut(reason, found.offset, found.offset));
        }
        found.dumps.push(self.dump);
    }
}
