//! loom models of the scheduler's lock-free protocols. They run the shipped code.

use std::sync::Arc;

use gmpscope_tracer::{Epoch, GoMark};
use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*, fence};
use loom::thread::{spawn, yield_now};

use crate::claim::{Claim, Owner};
use crate::net::rounds::Rounds;
use crate::sched::global_queue::{GlobalQueue, Producer};
use crate::sched::runnext::Runnext;
use crate::sched::searchers::Searchers;
use crate::task::signal::{Signal, Woke};

/// For models of three threads, whose every interleaving would take minutes.
fn bounded(model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(3);
    checker.check(model);
}

/// An M takes steps with its P while sysmon tries to take it. loom's cell fails on any overlap.
#[test]
fn loom_a_proc_is_used_by_its_machine_or_taken_by_sysmon() {
    #[derive(Default)]
    struct Machine {
        proc: Option<u32>,
        steps_without: u32,
    }
    loom::model(|| {
        let owner = Owner::new(Machine { proc: Some(0), steps_without: 0 });
        let claim = owner.claim().clone();
        let sysmon = spawn(move || claim.try_intrude(|machine| machine.proc.take()).flatten());
        let step = |machine: &mut Machine| match &mut machine.proc {
            Some(steps) => *steps += 1,
            None => machine.steps_without += 1,
        };
        let mut machine = owner.enter();
        step(&mut machine);
        machine.outside(|| ());
        step(&mut machine);
        drop(machine);
        let taken = sysmon.join().unwrap();
        let machine = owner.enter();
        assert!(taken.is_some() != machine.proc.is_some());
        assert_eq!(taken.or(machine.proc).unwrap() + machine.steps_without, 2);
    });
}

/// Two Ms spin or wait, and one may have to be woken. The queue is one acquire/release flag, as
/// weak as the real one: a mutex would hide a missing fence.
#[test]
fn loom_work_is_seen_by_the_last_spinner_or_wakes_another() {
    for spinning in [false, true] {
        loom::model(move || {
            let (searchers, queued) =
                (Arc::new(Searchers::new()), Arc::new(AtomicBool::new(false)));
            if spinning {
                searchers.start_spinning();
            }
            let (counts, queue) = (searchers.clone(), queued.clone());
            let going_idle = spawn(move || {
                counts.set_idle_procs(1);
                counts.stop_searching(spinning, || queue.load(Acquire))
            });
            queued.store(true, Release);
            fence(SeqCst);
            let woke = searchers.must_wake();
            assert!(going_idle.join().unwrap() || woke, "work is queued, and every M sleeps");
        });
    }
}

/// The wake of a goroutine as x86 runs it: its read-modify-write is the only fence, and comes before
/// the slot is filled.
#[test]
fn loom_an_announced_goroutine_is_seen_or_wakes_another_machine() {
    loom::model(|| {
        let (searchers, next) = (Arc::new(Searchers::new()), Arc::new(Runnext::<u8>::new()));
        let (counts, slot) = (searchers.clone(), next.clone());
        let going_idle = spawn(move || {
            counts.set_idle_procs(1);
            counts.stop_searching(false, || slot.has_work())
        });
        next.announce(true);
        fence(SeqCst);
        next.replace(std::ptr::dangling_mut());
        let woke = searchers.must_wake();
        next.announce(false);
        assert!(going_idle.join().unwrap() || woke, "work is queued, and every M sleeps");
    });
}

#[test]
fn loom_runnext_loses_and_doubles_nothing() {
    loom::model(|| {
        let next = Arc::new(Runnext::<u8>::new());
        let slot = next.clone();
        let thief = spawn(move || slot.take().addr());
        let displaced =
            [1, 2].map(|item| next.replace(std::ptr::without_provenance_mut(item)).addr());
        let mut all = [displaced[0], displaced[1], next.take().addr(), thief.join().unwrap()];
        all.sort_unstable();
        assert_eq!(all, [0, 0, 1, 2]);
    });
}

#[test]
fn loom_an_intake_loses_and_doubles_nothing() {
    loom::model(|| {
        let (global, mut producer) = (Arc::new(GlobalQueue::new()), Producer::new());
        let (queue, intake) = (global.clone(), producer.intake().clone());
        let sysmon = spawn(move || queue.collect([&**intake]));
        (0..4).for_each(|item| global.push_through(&mut producer, item));
        let mut taken = Vec::new();
        global.take(producer.intake(), 1, 4, &mut taken);
        sysmon.join().unwrap();
        assert_eq!((taken, global.shared_len()), (vec![0, 1, 2, 3], 0));
    });
}

#[test]
fn loom_a_wake_is_never_lost_and_only_one_waker_wins() {
    bounded(|| {
        let (signal, events) = (Arc::new(Signal::new()), Arc::new(AtomicUsize::new(0)));
        signal.reset();
        let wakers = [(); 2].map(|()| {
            signal.retain();
            let (signal, events) = (signal.clone(), events.clone());
            spawn(move || {
                events.fetch_add(1, Relaxed);
                signal.wake(true) == Woke::Parked
            })
        });
        signal.begin_poll();
        let seen = events.load(Relaxed);
        let parked = signal.park(false);
        let winners =
            wakers.map(|waker| waker.join().unwrap()).into_iter().filter(|&won| won).count();
        match (parked, winners) {
            (true, 0) => assert_eq!(seen, 2, "it sleeps through an event"),
            (true, 1) | (false, 0) => {}
            _ => panic!("it was queued twice"),
        }
        assert_eq!(
            signal.load().wakers() as usize,
            winners,
            "a winner's reference stays with the goroutine"
        );
    });
}

#[test]
fn loom_the_output_and_the_cell_each_have_one_last_owner() {
    loom::model(|| {
        let signal = Arc::new(Signal::new());
        signal.reset();
        signal.retain();
        let (handle, waker) = (signal.clone(), signal.clone());
        let handle =
            spawn(move || if handle.detach() { (false, false) } else { (true, handle.release(1)) });
        let waker = spawn(move || waker.wake(true) == Woke::LastReference);
        let scheduler = (!signal.complete().is_joinable(), signal.release(1));
        let (handle, waker) = (handle.join().unwrap(), waker.join().unwrap());
        assert!(handle.0 != scheduler.0, "one of them drops the output");
        assert_eq!([handle.1, scheduler.1, waker].iter().filter(|&&frees| frees).count(), 1);
    });
}

#[test]
fn loom_a_joiner_is_woken_or_sees_the_end() {
    loom::model(|| {
        let signal = Arc::new(Signal::new());
        signal.reset();
        let goroutine = signal.clone();
        let goroutine = spawn(move || goroutine.complete().has_joiner());
        // As when a handle is polled twice: offer a waker, then swap it for another.
        let left_a_waker =
            signal.offer_joiner() && (!signal.withdraw_joiner() || signal.offer_joiner());
        assert_eq!(goroutine.join().unwrap(), left_a_waker);
    });
}

/// A reader takes what a socket has and then waits, while bytes arrive, with or without a hang-up.
#[test]
fn loom_a_reader_never_sleeps_through_a_socket_event() {
    const BYTES: usize = 1;
    const HANG_UP: usize = 2;
    for event in [BYTES, BYTES | HANG_UP] {
        loom::model(move || {
            let socket = Arc::new((AtomicUsize::new(0), Rounds::default(), Mutex::new(false)));
            let shared = socket.clone();
            let reader = spawn(move || {
                let (unread, rounds, has_waiter) = &*shared;
                let try_or_enlist = || {
                    let mut has_waiter = has_waiter.lock().unwrap();
                    let round = rounds.worth_trying();
                    *has_waiter = round.is_none();
                    round
                };
                let mut read = 0;
                while let Some(round) = rounds.worth_trying().or_else(try_or_enlist) {
                    match unread.fetch_and(HANG_UP, Relaxed) {
                        0 => rounds.blocked(round),
                        HANG_UP => return read | HANG_UP,
                        _ => {
                            read |= BYTES;
                            rounds.drained(round);
                        }
                    }
                }
                read
            });
            let (unread, rounds, has_waiter) = &*socket;
            unread.fetch_or(event, Relaxed);
            let woke = {
                let has_waiter = has_waiter.lock().unwrap();
                rounds.start(event & HANG_UP != 0);
                *has_waiter
            };
            assert!(reader.join().unwrap() == event || woke, "it waits with something to read");
        });
    }
}

#[test]
fn loom_a_status_is_stated_once_and_as_it_was_when_the_generation_began() {
    const WAITING: usize = 4;
    loom::model(|| {
        let (mark, state) = (Arc::new(GoMark::default()), Arc::new(AtomicUsize::new(WAITING)));
        let (flusher_mark, flusher_state) = (mark.clone(), state.clone());
        let flusher = spawn(move || {
            Some(flusher_state.load(Acquire)).filter(|_| flusher_mark.claim(Epoch::MIN))
        });
        let by_waker = mark.claim(Epoch::MIN).then_some(WAITING);
        state.store(1, Release);
        let stated: Vec<_> = flusher.join().unwrap().into_iter().chain(by_waker).collect();
        assert_eq!(stated, [WAITING]);
    });
}

/// Two Ms write while the flusher collects. Each event lands in one generation, and the second M's,
/// which the first one's caused, never in an earlier one.
#[test]
fn loom_trace_buffers_are_collected_whole_and_at_one_moment() {
    use gmpscope_tracer::{Buffer, Stream, Writer};
    fn write(owner: &Owner<(Stream, Buffer)>, then: impl FnOnce()) {
        let (stream, buffer) = &mut *owner.enter();
        Writer::new(Epoch::MIN, stream, buffer).go_destroy();
        then();
    }
    bounded(|| {
        let owners = [2, 3].map(|id| Owner::new((Stream::new(id), Buffer::detached())));
        let claims = owners.each_ref().map(|owner| owner.claim().clone());
        let collect = move || {
            let batches = |machines: &mut [&mut (Stream, Buffer)]| {
                [0, 1].map(|m| machines[m].1.take_batches())
            };
            Claim::intrude_all(&claims, || (yield_now(), false).1, batches).unwrap_or_default()
        };
        let ([first, second], cause) = (owners, Arc::new(AtomicBool::new(false)));
        let effect = cause.clone();
        let first = spawn(move || write(&first, || cause.store(true, Release)));
        let second = spawn(move || effect.load(Acquire).then(|| write(&second, || ())).is_some());
        let early = collect();
        first.join().unwrap();
        let caused = second.join().unwrap();
        let late = collect();
        assert_eq!([early[0] + late[0], early[1] + late[1]], [1, usize::from(caused)]);
        assert!(early[1] <= early[0], "an effect came a generation before its cause");
    });
}

#[test]
fn loom_a_lent_value_is_dropped_once_and_last() {
    struct Counted(loom::cell::UnsafeCell<()>, Arc<AtomicUsize>);
    // SAFETY: the cell holds nothing; it only lets loom order the drop after every use.
    unsafe impl Sync for Counted {}
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.with_mut(|_| self.1.fetch_add(1, Relaxed));
        }
    }
    loom::model(|| {
        let drops = Arc::new(AtomicUsize::new(0));
        let lender =
            crate::loan::Lender::new(Counted(loom::cell::UnsafeCell::new(()), drops.clone()));
        let borrowers =
            [lender.lend(), lender.lend()].map(|loan| spawn(move || (*loan).0.with(|_| ())));
        drop(lender);
        borrowers.into_iter().for_each(|borrower| borrower.join().unwrap());
        assert_eq!(drops.load(Relaxed), 1);
    });
}
