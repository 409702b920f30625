//! First-in, first-out lists of goroutine slots that can give up any member at once.

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    list: u32,
    ahead: u32,
    behind: u32,
}

const UNLISTED: Link = Link { list: NONE, ahead: NONE, behind: NONE };

#[derive(Clone, Copy)]
struct Ends {
    head: u32,
    tail: u32,
    len: usize,
}

const EMPTY: Ends = Ends { head: NONE, tail: NONE, len: 0 };

/// Numbered lists. A member is in at most one.
#[derive(Default)]
pub struct Lists {
    links: Vec<Link>,
    ends: Vec<Ends>,
}

fn some(index: u32) -> Option<usize> {
    (index != NONE).then_some(index as usize)
}

impl Lists {
    #[inline]
    pub fn len(&self, list: usize) -> usize {
        self.ends.get(list).map_or(0, |ends| ends.len)
    }

    #[inline]
    pub fn head(&self, list: usize) -> Option<usize> {
        some(self.ends.get(list)?.head)
    }

    #[inline]
    pub fn list_of(&self, member: usize) -> Option<usize> {
        some(self.links.get(member)?.list)
    }

    #[inline]
    pub fn ahead_of(&self, member: usize) -> Option<usize> {
        some(self.links[member].ahead)
    }

    #[inline]
    pub fn behind(&self, member: usize) -> Option<usize> {
        some(self.links[member].behind)
    }

    /// Moves `member` to the end of `list`.
    #[inline]
    pub fn push(&mut self, list: usize, member: usize) {
        self.insert(list, member, None);
    }

    /// Moves `member` into `list`, ahead of `behind` or else at the end.
    #[inline]
    pub fn insert(&mut self, list: usize, member: usize, behind: Option<usize>) {
        self.remove(member);
        if member >= self.links.len() {
            self.links.resize(member + 1, UNLISTED);
        }
        if list >= self.ends.len() {
            self.ends.resize(list + 1, EMPTY);
        }
        let ends = &mut self.ends[list];
        ends.len += 1;
        let ahead = match behind {
            Some(behind) => std::mem::replace(&mut self.links[behind].ahead, member as u32),
            None => std::mem::replace(&mut ends.tail, member as u32),
        };
        match some(ahead) {
            Some(ahead) => self.links[ahead].behind = member as u32,
            None => ends.head = member as u32,
        }
        let behind = behind.map_or(NONE, |behind| behind as u32);
        self.links[member] = Link { list: list as u32, ahead, behind };
    }

    /// Takes `member` out of its list, if it is in one.
    #[inline]
    pub fn remove(&mut self, member: usize) {
        let Some(list) = self.list_of(member) else { return };
        let link = std::mem::replace(&mut self.links[member], UNLISTED);
        let ends = &mut self.ends[list];
        ends.len -= 1;
        match some(link.ahead) {
            Some(ahead) => self.links[ahead].behind = link.behind,
            None => ends.head = link.behind,
        }
        match some(link.behind) {
            Some(behind) => self.links[behind].ahead = link.ahead,
            None => ends.tail = link.ahead,
        }
    }
}
