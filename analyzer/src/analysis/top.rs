//! The largest few of any number of things.

/// Keeps the `limit` items with the greatest keys. Among equals, the earliest offered wins.
#[derive(Clone, Debug)]
pub struct Top<T> {
    limit: usize,
    /// No smaller key can get in any more.
    floor: u64,
    items: Vec<(u64, T)>,
}

impl<T> Top<T> {
    /// Room for `limit` items; `usize::MAX` keeps all.
    pub fn new(limit: usize) -> Self {
        Self { limit, floor: if limit == 0 { u64::MAX } else { 0 }, items: Vec::new() }
    }

    /// Considers an item, which is only built if it has a chance.
    #[inline(always)]
    pub fn offer(&mut self, key: u64, item: impl FnOnce() -> T) {
        if key >= self.floor {
            self.keep(key, item());
        }
    }

    #[inline(never)]
    fn keep(&mut self, key: u64, item: T) {
        self.items.push((key, item));
        if self.items.len() / 2 >= self.limit {
            self.trim();
            self.floor = self.items.last().map_or(u64::MAX, |(key, _)| key.saturating_add(1));
        }
    }

    fn trim(&mut self) {
        self.items.sort_by_key(|&(key, _)| std::cmp::Reverse(key));
        self.items.truncate(self.limit);
    }

    /// The items, greatest first.
    pub fn into_sorted(mut self) -> Vec<T> {
        self.trim();
        self.items.into_iter().map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_greatest_and_the_earliest_of_equals() {
        for (limit, expected) in [(0, &[][..]), (3, &[9, 19, 29]), (5, &[9, 19, 29, 8, 18])] {
            let mut top = Top::new(limit);
            (0..30).for_each(|item| top.offer(item % 10, || item));
            assert_eq!(top.into_sorted(), expected);
        }
    }
}
