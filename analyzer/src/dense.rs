//! Small handles, and the tables that they index without hashing.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

/// A number handed out from zero up, so that it can index a table.
pub trait Handle: Copy {
    /// Its place in a table.
    fn index(self) -> usize;
    /// The handle of that place.
    fn at(index: usize) -> Self;
}

/// `None` comes first, so that a table finds its place without a branch.
impl<H: Handle> Handle for Option<H> {
    #[inline(always)]
    fn index(self) -> usize {
        self.map_or(0, |handle| handle.index() + 1)
    }

    #[inline(always)]
    fn at(index: usize) -> Self {
        index.checked_sub(1).map(H::at)
    }
}

/// Declares a four-byte [`Handle`] whose `Option` is no larger.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::num::NonZeroU32);

        impl $crate::dense::Handle for $name {
            #[inline(always)]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }

            #[inline(always)]
            fn at(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }
        }
    };
}
pub(crate) use handle;

/// A table with one value per handle.
#[derive(Clone, Debug)]
pub struct Dense<K, V> {
    values: Vec<V>,
    key: PhantomData<K>,
}

impl<K, V> Default for Dense<K, V> {
    fn default() -> Self {
        Self { values: Vec::new(), key: PhantomData }
    }
}

impl<K: Handle, V> Dense<K, V> {
    /// Adds a value under the next handle.
    #[inline]
    pub fn push(&mut self, value: V) -> K {
        self.values.push(value);
        K::at(self.values.len() - 1)
    }

    /// The value, if the table reaches that far.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&V> {
        self.values.get(key.index())
    }

    /// The value, if the table reaches that far.
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.values.get_mut(key.index())
    }

    /// Asks the processor to fetch the value, if there is one, into its cache.
    #[inline(always)]
    pub fn prefetch(&self, key: K) {
        prefetch_index(&self.values, key.index());
        // It may reach into the next cache line.
        prefetch_index(&self.values, key.index() + 1);
    }

    /// How many values there are.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Forgets every value.
    pub fn clear(&mut self) {
        self.values.clear();
    }

    /// Every handle with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.values.iter().enumerate().map(|(index, value)| (K::at(index), value))
    }

    /// Every handle with its value, in order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        self.values.iter_mut().enumerate().map(|(index, value)| (K::at(index), value))
    }

    /// Every handle with its value, in order.
    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.values.into_iter().enumerate().map(|(index, value)| (K::at(index), value))
    }
}

impl<K: Handle, V: Default> Dense<K, V> {
    /// The value, growing the table with defaults as needed.
    #[inline(always)]
    pub fn entry(&mut self, key: K) -> &mut V {
        let index = key.index();
        if index < self.values.len() { &mut self.values[index] } else { self.grow(index) }
    }

    /// Takes the value out, leaving the default.
    #[inline]
    pub fn take(&mut self, key: K) -> V {
        self.get_mut(key).map(std::mem::take).unwrap_or_default()
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, index: usize) -> &mut V {
        self.values.resize_with(index + 1, V::default);
        &mut self.values[index]
    }
}

impl<K: Handle, V> Index<K> for Dense<K, V> {
    type Output = V;
    #[inline(always)]
    fn index(&self, key: K) -> &V {
        &self.values[key.index()]
    }
}

impl<K: Handle, V> IndexMut<K> for Dense<K, V> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.values[key.index()]
    }
}

/// A map from a file's ids, which are nearly consecutive, so that a lookup is usually one load.
///
/// Its size follows the number of entries, never the ids, and colliding ids fall back to a seeded hash.
#[derive(Clone, Debug)]
pub struct IdMap<V> {
    /// Each entry has the bits of its id that its place does not tell: see [`tag`].
    direct: Vec<(u32, Option<V>)>,
    displaced: foldhash::HashMap<u64, V>,
    /// No displaced id is higher, which spares fresh ids the hash lookup.
    highest_displaced: u64,
    len: usize,
}

/// A place tells at least so many of an id's low bits.
const PLACE_BITS: u32 = 10;

/// The other bits. An id for which they do not fit an entry is always displaced.
#[inline(always)]
fn tag(id: u64) -> u64 {
    id >> PLACE_BITS
}

/// The id of the entry with this place and tag.
fn id_at(place: usize, tag: u32) -> u64 {
    u64::from(tag) << PLACE_BITS | (place % (1 << PLACE_BITS)) as u64
}

impl<V: Copy> Default for IdMap<V> {
    fn default() -> Self {
        Self::with_places(1 << PLACE_BITS)
    }
}

impl<V: Copy> IdMap<V> {
    fn with_places(places: usize) -> Self {
        Self {
            direct: vec![(0, None); places],
            displaced: <_>::default(),
            highest_displaced: 0,
            len: 0,
        }
    }

    #[inline(always)]
    fn place(&self, id: u64) -> usize {
        id as usize & (self.direct.len() - 1)
    }

    #[inline(always)]
    fn get_direct(&self, id: u64) -> Option<V> {
        self.direct.get(self.place(id)).filter(|&&(held, _)| u64::from(held) == tag(id))?.1
    }

    /// The value of `id`.
    #[inline(always)]
    pub fn get(&self, id: u64) -> Option<V> {
        self.get_direct(id)
            .or_else(|| if id > self.highest_displaced { None } else { self.get_displaced(id) })
    }

    #[inline(never)]
    fn get_displaced(&self, id: u64) -> Option<V> {
        self.displaced.get(&id).copied()
    }

    /// As [`get`](Self::get), but an id that a short-lived one displaced gets its place back.
    #[inline(always)]
    pub fn touch(&mut self, id: u64) -> Option<V> {
        self.get_direct(id).or_else(|| self.restore(id))
    }

    #[cold]
    fn restore(&mut self, id: u64) -> Option<V> {
        let place = self.place(id);
        let (Ok(tag), None) = (tag(id).try_into(), self.direct[place].1) else {
            return self.get_displaced(id);
        };
        self.direct[place] = (tag, self.displaced.remove(&id));
        self.direct[place].1
    }

    /// Adds `id` and returns true, unless it is there already.
    #[inline(always)]
    pub fn insert(&mut self, id: u64, value: V) -> bool {
        if self.get(id).is_some() {
            return false;
        }
        // Each new id displaces an old one as often as places are taken, so a small map is kept sparse.
        let places = self.direct.len();
        if self.len >= if places < 1 << 13 { places / 16 } else { places / 2 }
            && self.direct[self.place(id)].1.is_some()
        {
            self.grow();
        }
        self.put(id, value);
        true
    }

    #[inline(always)]
    fn put(&mut self, id: u64, value: V) {
        let place = self.place(id);
        self.len += 1;
        let Ok(tag) = tag(id).try_into() else { return self.displace(id, value) };
        if let (older, Some(value)) = std::mem::replace(&mut self.direct[place], (tag, Some(value)))
        {
            self.displace(id_at(place, older), value);
        }
    }

    #[inline(never)]
    fn displace(&mut self, id: u64, value: V) {
        self.highest_displaced = self.highest_displaced.max(id);
        self.displaced.insert(id, value);
    }

    #[cold]
    fn grow(&mut self) {
        // In place, since each page of a new table costs a fault.
        let half = self.direct.len();
        self.direct.resize(2 * half, (0, None));
        for place in 0..half {
            if let (tag, Some(_)) = self.direct[place] {
                let home = self.place(id_at(place, tag));
                self.direct.swap(place, home);
            }
        }
        let Self { direct, displaced, .. } = self;
        displaced.retain(|&id, &mut value| {
            let entry = &mut direct[id as usize % (2 * half)];
            let tag = tag(id).try_into().ok().filter(|_| entry.1.is_none());
            tag.map(|tag| *entry = (tag, Some(value))).is_none()
        });
        self.highest_displaced = displaced.keys().copied().max().unwrap_or(0);
    }

    /// Takes `id` out.
    #[inline(always)]
    pub fn remove(&mut self, id: u64) -> Option<V> {
        let place = self.place(id);
        let (held, value) = &mut self.direct[place];
        let value = value
            .take_if(|_| u64::from(*held) == tag(id))
            .or_else(|| (id <= self.highest_displaced).then(|| self.displaced.remove(&id))?)?;
        self.len -= 1;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn id_map_agrees_with_a_hash_map_under_collisions() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (IdMap::default(), HashMap::new());
        for step in 0..50_000u32 {
            let id = random.u64(..9000) << [0, 8, 50][random.usize(..3)];
            if random.bool() {
                assert_eq!(map.insert(id, step), !model.contains_key(&id));
                model.entry(id).or_insert(step);
            } else {
                assert_eq!(map.remove(id), model.remove(&id));
            }
            assert_eq!(map.get(id), model.get(&id).copied());
            let other = random.u64(..700) << 8;
            assert_eq!(map.touch(other), model.get(&other).copied());
        }
        assert!(map.direct.len() > 4 << PLACE_BITS);
        assert!(model.iter().all(|(&id, &value)| map.get(id) == Some(value)));
    }
}
