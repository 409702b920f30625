//! Replays Go's run queues from where goroutines were put and where they started.
//!
//! It knows the rules of `runtime/proc.go` and nothing of traces. The moves between queues leave no
//! event, so each is made when the start that gives it away is seen:
//!
//! - A thief takes the first half of a ring and starts the *last* goroutine of that half.
//! - A P out of work takes its share of the global queue and starts the *first* of that share.
//! - Every 61st start that does not come from runnext takes a single goroutine from the global queue.
//! - A full ring sends its first half, and the newcomer, to the global queue.
//!
//! A thread may lose its CPU between a move and the start, so starts come out of order. Goroutines that
//! are overtaken therefore stay where they are, until a later start says who took them.

use super::lists::Lists;

/// The slots of a P's ring.
pub const RING: usize = 256;
const GLOBAL: usize = 0;
/// Bounds the search of the global queue, however many Ps there are.
const MOST_LATE: usize = 32;

fn ring(p: usize) -> usize {
    2 * (p + 1)
}

/// Where the goroutines that were overtaken in a queue wait.
fn overtaken(queue: usize) -> usize {
    queue + 1
}

/// The P that a list belongs to.
fn owner(list: usize) -> Option<usize> {
    (list / 2).checked_sub(1)
}

/// The last move of a goroutine before it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// It was never seen to join a queue.
    #[default]
    Unqueued,
    /// It started from the runnext of the P that it was put on.
    Runnext,
    /// It started from the ring of the P that it was put on.
    Local,
    /// It came through the global queue.
    Global,
    /// It was stolen, from this P if that can be told.
    Stolen(Option<u32>),
}

#[derive(Clone, Copy, Default)]
struct Member {
    route: Route,
    /// The P whose runnext it was put in. It is still there if that P says so too.
    runnext_of: u32,
    /// The P whose full ring sent it to the global queue.
    spilled_by: Option<u32>,
    /// Shared by goroutines that were overtaken together; otherwise 0.
    group: u32,
}

#[derive(Clone, Copy, Default)]
struct Proc {
    runnext: Option<usize>,
    /// It runs a dedicated GC worker, which may send the whole local queue to the global one.
    may_drain: bool,
}

/// The queues as they probably are.
#[derive(Default)]
pub struct Replay {
    lists: Lists,
    members: Vec<Member>,
    procs: Vec<Proc>,
    gomaxprocs: usize,
    groups: u32,
}

impl Replay {
    fn global_len(&self) -> usize {
        self.lists.len(GLOBAL)
    }

    /// The length of a P's ring, which leaves out runnext.
    pub fn ring_len(&self, p: usize) -> usize {
        self.lists.len(ring(p))
    }

    /// Whether a P has a goroutine in runnext.
    pub fn has_runnext(&self, p: usize) -> bool {
        self.procs.get(p).is_some_and(|proc| proc.runnext.is_some())
    }

    /// Sets the number of Ps that share the global queue.
    pub fn set_gomaxprocs(&mut self, gomaxprocs: usize) {
        self.gomaxprocs = gomaxprocs;
    }

    /// Notes that the goroutine now running on `p` is a dedicated GC worker.
    pub fn dedicate(&mut self, p: usize) {
        self.proc(p).may_drain = true;
    }

    #[inline]
    fn proc(&mut self, p: usize) -> &mut Proc {
        if p >= self.procs.len() {
            self.procs.resize(p + 1, Proc::default());
        }
        &mut self.procs[p]
    }

    #[inline]
    fn member(&mut self, g: usize) -> &mut Member {
        if g >= self.members.len() {
            self.members.resize(g + 1, Member::default());
        }
        &mut self.members[g]
    }

    /// Puts `g` in the runnext of `p`, whose occupant goes to the ring.
    #[inline]
    pub fn put_runnext(&mut self, g: usize, p: usize) {
        *self.member(g) =
            Member { route: Route::Runnext, runnext_of: p as u32, ..Member::default() };
        if let Some(displaced) = self.proc(p).runnext.replace(g) {
            self.put_ring(displaced, p);
        }
    }

    /// Puts `g` at the end of the ring of `p`.
    #[inline]
    pub fn put_ring(&mut self, g: usize, p: usize) {
        self.proc(p);
        *self.member(g) = Member { route: Route::Local, ..Member::default() };
        if self.ring_len(p) < RING {
            return self.lists.push(ring(p), g);
        }
        for _ in 0..RING / 2 {
            let Some(oldest) = self.lists.head(ring(p)) else { break };
            self.put_global(oldest);
            self.members[oldest].spilled_by = Some(p as u32);
        }
        self.put_global(g);
    }

    /// Puts `g` at the end of the global queue.
    #[inline]
    pub fn put_global(&mut self, g: usize) {
        *self.member(g) = Member { route: Route::Global, ..Member::default() };
        self.lists.push(GLOBAL, g);
    }

    /// Takes `g` out of whichever queue holds it, and moves no other.
    #[inline]
    pub fn remove(&mut self, g: usize) -> Route {
        let member = std::mem::take(self.member(g));
        match member.route {
            Route::Runnext => self.procs[member.runnext_of as usize].runnext = None,
            _ => self.lists.remove(g),
        }
        member.route
    }

    /// Sends all the goroutines of `p` to the global queue.
    pub fn drain(&mut self, p: usize) {
        if let Some(g) = self.proc(p).runnext.take() {
            self.put_global(g);
        }
        while let Some(g) = self.lists.head(ring(p)) {
            self.put_global(g);
        }
    }

    /// Starts `g` on `p`, makes the moves that this implies, and tells how `g` got there.
    #[inline]
    pub fn start(&mut self, g: usize, p: usize) -> Route {
        self.proc(p).may_drain = false;
        let member = *self.member(g);
        if member.route == Route::Runnext && member.runnext_of as usize != p {
            self.remove(g);
            return Route::Stolen(Some(member.runnext_of));
        }
        match self.lists.list_of(g) {
            None => {}
            Some(list) if list == ring(p) => self.overtake(g, list),
            Some(list) => self.fetch(g, p, list),
        }
        self.remove(g)
    }

    /// Sets aside the goroutines ahead of `g`: whoever took them has yet to start one.
    #[inline]
    fn overtake(&mut self, g: usize, queue: usize) {
        while self.lists.head(queue) != Some(g) {
            self.groups = self.groups.wrapping_add(1);
            let share = if queue == GLOBAL { self.share() } else { RING };
            for _ in 0..share {
                let Some(head) = self.lists.head(queue).filter(|&head| head != g) else { break };
                self.members[head].group = self.groups;
                self.lists.push(overtaken(queue), head);
            }
        }
    }

    /// How many goroutines a P out of work would now take from the global queue.
    fn share(&self) -> usize {
        (self.global_len() / self.gomaxprocs.max(1) + 1).min(RING / 2)
    }

    /// `g` starts on `p`, but was thought to be in another list.
    #[inline(never)]
    fn fetch(&mut self, g: usize, p: usize, list: usize) {
        // A P with work of its own neither steals nor takes a share: this is its 61st start.
        let busy = self.has_runnext(p) || self.ring_len(p) > 0;
        if list == GLOBAL {
            return self.take_share(g, p, busy);
        }
        let (ahead, behind) =
            (self.neighbours(g, Lists::ahead_of), self.neighbours(g, Lists::behind));
        let Member { route, spilled_by, .. } = self.members[g];
        // Shares are only known to within a few goroutines, so for a member of one, a start elsewhere is
        // no proof of a steal. It must come from the middle, and no P steals while the global queue is full.
        let in_share = route == Route::Global;
        let middle = ahead > 0 && ahead.abs_diff(behind) <= 1 + (ahead + behind) / 2;
        let plenty = self.global_len() >= self.gomaxprocs;
        let is_steal = match owner(list) {
            Some(owner) if owner == p => return self.take_behind(g, behind, p),
            Some(owner)
                if list == ring(owner)
                    && self.procs[owner].may_drain
                    && ahead == 0
                    && behind > 1 =>
            {
                self.drain(owner);
                return self.take_share(g, p, busy);
            }
            Some(_) if !in_share => true,
            Some(owner) if list == ring(owner) => {
                !plenty && (middle || !busy && ahead == 0 && behind <= 1)
            }
            // The victim has run its own half since.
            Some(_) => !busy && (middle || behind == 0) && (ahead > 0 || !plenty),
            // It was stolen from a late taker, or before it seemed to spill.
            None => !busy && middle && (!plenty || spilled_by.is_some()),
        };
        if is_steal {
            self.steal(
                g,
                ahead,
                p,
                owner(list).map(|owner| owner as u32).or(spilled_by.filter(|_| plenty)),
            );
        } else if !busy && owner(list).is_some_and(|owner| list == ring(owner)) {
            self.give_back_from(g);
            self.take_share(g, p, busy);
        } else if !busy {
            self.take_behind(g, behind, p);
        }
    }

    /// Returns the end of a share to the global queue: its taker never had it.
    fn give_back_from(&mut self, g: usize) {
        let (head, mut next) = (self.lists.head(GLOBAL), Some(g));
        while let Some(member) = next.filter(|&next| self.members[next].route == Route::Global) {
            next = self.lists.behind(member);
            self.lists.insert(GLOBAL, member, head);
        }
    }

    /// How many goroutines of the same group lie next to `g` in one direction, up to what one move takes.
    fn neighbours(&self, g: usize, step: impl Fn(&Lists, usize) -> Option<usize>) -> usize {
        let group = self.members[g].group;
        let neighbours = std::iter::successors(step(&self.lists, g), |&g| step(&self.lists, g));
        neighbours.take(RING / 2 - 1).take_while(|&g| self.members[g].group == group).count()
    }

    fn take_share(&mut self, g: usize, p: usize, busy: bool) {
        if busy {
            return;
        }
        // Each P can be late with one share at most. Further back, `g` is not where it was thought to be:
        // above all if `p` itself seemed to spill it.
        let late_shares = if self.members[g].spilled_by == Some(p as u32) {
            2
        } else {
            self.gomaxprocs.min(MOST_LATE)
        };
        let reach = late_shares * (RING / 2 + 1);
        if std::iter::successors(Some(g), |&g| self.lists.ahead_of(g)).nth(reach).is_some() {
            return;
        }
        self.overtake(g, GLOBAL);
        self.take_behind(g, self.share() - 1, p);
    }

    fn take_behind(&mut self, g: usize, count: usize, p: usize) {
        for _ in 0..count {
            let Some(next) = self.lists.behind(g) else { break };
            self.members[next].group = 0;
            self.lists.push(ring(p), next);
        }
    }

    /// Moves `g` and the `ahead` goroutines before it to the thief.
    fn steal(&mut self, g: usize, ahead: usize, thief: usize, victim: Option<u32>) {
        self.members[g].route = Route::Stolen(victim);
        let mut behind = None;
        for _ in 0..ahead {
            let Some(member) = self.lists.ahead_of(g) else { break };
            self.members[member] = Member { route: Route::Stolen(victim), ..Member::default() };
            self.lists.insert(ring(thief), member, behind);
            behind = Some(member);
        }
    }
}
