//! Go's scheduling rules, sysmon, system calls, stop-the-world and locked threads.

mod support;

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use gmpscope_rt::{
    Handle, ProcState, Runtime, blocking, checkpoint, current_id, go, go_locked, gomaxprocs,
    gosched, lock_os_thread, set_gomaxprocs, stop_the_world, unlock_os_thread, yield_now,
};
use support::{Flag, hold_until, runtime};

/// With one thread sysmon cannot hand the P on, so the order of goroutines is the scheduler's alone.
fn one_thread() -> Runtime {
    Runtime::builder().procs(1).max_threads(1).ignore_environment().build().unwrap()
}

/// Runs `scenario` until no time slice happened to end during it.
fn undisturbed<T: Send, F: Future<Output = T> + Send>(scenario: impl Fn() -> F) -> (T, Runtime) {
    loop {
        let runtime = one_thread();
        let result = runtime.block_on(scenario());
        if runtime.stats().uptime < Duration::from_millis(10) {
            return (result, runtime);
        }
    }
}

#[test]
fn the_newest_goroutine_runs_next_and_the_rest_in_order() {
    let (order, _) = undisturbed(|| async {
        let order = Arc::new(Mutex::new(Vec::new()));
        for (n, order) in std::iter::repeat_n(order.clone(), 4).enumerate() {
            go(async move { order.lock().unwrap().push(n) });
        }
        yield_now().await;
        std::mem::take(&mut *order.lock().unwrap())
    });
    assert_eq!(order, [3, 0, 1, 2]);
}

#[test]
fn a_full_local_queue_spills_half() {
    let stats = one_thread().block_on(async {
        (0..258).for_each(|_| drop(go(async {})));
        Handle::current().stats()
    });
    assert_eq!(
        (stats.procs[0].queued, stats.global_queue, stats.counters.overflows),
        (128, 129, 1)
    );
}

#[test]
fn the_global_queue_gets_a_turn_every_61_slices() {
    let (yields, _) = undisturbed(|| async {
        let yields = Arc::new(AtomicU64::new(0));
        let counter = yields.clone();
        go(async move {
            loop {
                counter.fetch_add(1, SeqCst);
                yield_now().await;
            }
        });
        gosched().await;
        let before = yields.load(SeqCst);
        gosched().await;
        yields.load(SeqCst) - before
    });
    assert_eq!(yields, 60);
}

#[test]
fn a_chain_through_runnext_shares_one_time_slice() {
    fn relay(stop: Flag) {
        go(async move {
            if !stop.is_raised() {
                relay(stop);
            }
        });
    }
    one_thread().block_on(async {
        let stop = Flag::default();
        relay(stop.clone());
        yield_now().await;
        stop.raise();
    });
}

#[test]
fn idle_procs_steal() {
    let runtime = runtime(4);
    runtime.block_on(async {
        let all_running = Arc::new(Barrier::new(4));
        let others =
            [(); 3].map(|()| all_running.clone()).map(|barrier| go(async move { barrier.wait() }));
        all_running.wait();
        for other in others {
            other.await.unwrap();
        }
    });
    let counters = runtime.stats().counters;
    assert!(counters.steals >= 1 && counters.goroutines_stolen >= counters.steals, "{counters:?}");
}

#[test]
fn a_checkpoint_lets_a_long_computation_be_preempted() {
    let runtime = one_thread();
    runtime.block_on(async {
        let other = go(async {});
        while !other.is_finished() {
            checkpoint().await;
        }
    });
    let counters = runtime.stats().counters;
    assert!(counters.preemptions >= 1 && counters.retakes == 0, "{counters:?}");
}

#[test]
fn a_goroutine_that_never_awaits_loses_its_proc_and_runs_on() {
    let runtime = runtime(1);
    runtime.block_on(async {
        let other = go(async { Handle::current().stats().extra_threads() });
        hold_until(|| other.is_finished());
        assert_eq!(other.await.unwrap(), 1);
    });
    assert!(runtime.stats().counters.retakes >= 1);
}

#[test]
fn blocking_calls_hand_off_their_proc() {
    let runtime = runtime(1);
    runtime.block_on(async {
        let all_inside = Arc::new(Barrier::new(20));
        let calls = [(); 20]
            .map(|()| all_inside.clone())
            .map(|barrier| go(blocking(move || barrier.wait().is_leader())));
        let mut leaders = 0;
        for call in calls {
            leaders += usize::from(call.await.unwrap());
        }
        assert_eq!(leaders, 1);
    });
    let counters = runtime.stats().counters;
    assert!(
        counters.syscalls == 20 && counters.syscall_handoffs + counters.retakes >= 19,
        "{counters:?}"
    );
}

#[test]
fn a_panic_in_a_blocking_call_leaves_the_runtime_whole() {
    runtime(1).block_on(async {
        assert!(go(blocking(|| panic!("on purpose"))).await.unwrap_err().is_panic());
        assert_eq!(blocking(|| 7).await, 7);
    });
}

#[test]
fn threads_are_named_reused_and_capped() {
    let runtime = Runtime::builder().procs(2).max_threads(3).ignore_environment().build().unwrap();
    let names = runtime.block_on(async {
        let name = || {
            thread::sleep(Duration::from_millis(2));
            thread::current().name().unwrap().to_owned()
        };
        let mut names = HashSet::new();
        for call in [(); 40].map(|()| go(blocking(name))) {
            names.insert(call.await.unwrap());
        }
        names
    });
    assert!(
        names.iter().all(|name| ["gmp-m2", "gmp-m3", "gmp-m4"].contains(&&**name)),
        "{names:?}"
    );
}

#[test]
fn nothing_resumes_while_the_world_is_stopped() {
    runtime(4).block_on(async {
        let steps = Arc::new(AtomicU64::new(0));
        for steps in std::iter::repeat_n(steps.clone(), 6) {
            go(async move {
                loop {
                    steps.fetch_add(1, SeqCst);
                    checkpoint().await;
                }
            });
        }
        for _ in 0..5 {
            let before = steps.load(SeqCst);
            while steps.load(SeqCst) == before {
                gosched().await;
            }
            let pause = stop_the_world("test", |stopped| {
                let (before, stats) = (steps.load(SeqCst), Handle::current().stats());
                thread::sleep(Duration::from_millis(2));
                assert!(steps.load(SeqCst) - before <= stopped.stragglers.len() as u64);
                assert!(
                    stats.procs.iter().filter(|proc| proc.state == ProcState::Stopped).count() >= 3
                );
            });
            pause.await;
        }
    });
}

#[test]
fn stopping_the_world_names_stragglers() {
    runtime(2).block_on(async {
        let (running, release) = (Flag::default(), Flag::default());
        let flags = (running.clone(), release.clone());
        let hog = go(async move {
            flags.0.raise();
            flags.1.hold();
        });
        blocking(|| running.hold()).await;
        assert_eq!(stop_the_world("test", |stopped| stopped.stragglers.clone()).await, [hog.id()]);
        release.raise();
    });
}

#[test]
fn gomaxprocs_changes_under_load_and_loses_nothing() {
    runtime(2).block_on(async {
        let workers = [(); 8].map(|()| {
            go(async {
                let mut total = 0;
                for count in [1, 7, 3, 16, 2] {
                    let children = [(); 50].map(|()| go(yield_now()));
                    set_gomaxprocs(count).await;
                    for child in children {
                        total += usize::from(child.await.is_ok());
                    }
                }
                total
            })
        });
        for worker in workers {
            assert_eq!(worker.await.unwrap(), 250);
        }
        assert_eq!(
            (set_gomaxprocs(5).await, gomaxprocs(), Handle::current().stats().procs.len()),
            (2, 5, 5)
        );
    });
}

#[test]
fn a_locked_goroutine_has_its_thread_to_itself() {
    runtime(2).block_on(async {
        lock_os_thread();
        let home = thread::current().id();
        for _ in 0..50 {
            assert_ne!(go(async { thread::current().id() }).await.unwrap(), home);
            gosched().await;
            assert_eq!(thread::current().id(), home);
        }
        let is_locked = || {
            Handle::current()
                .goroutines()
                .iter()
                .any(|g| Some(g.id) == current_id() && g.locked_to_thread)
        };
        assert!(is_locked());
        unlock_os_thread();
        assert!(!is_locked());
    });
}

#[test]
fn locked_threads_cannot_use_up_the_limit() {
    one_thread().block_on(async {
        lock_os_thread();
        assert_eq!(go_locked(|| async { (gosched().await, 1).1 }).await.unwrap(), 1);
    });
}

#[test]
fn a_thread_ends_with_the_goroutine_locked_to_it() {
    runtime(1).block_on(async {
        let mut homes = HashSet::new();
        for _ in 0..20 {
            let locked = go_locked(|| async {
                let home = std::rc::Rc::new(thread::current().id());
                unlock_os_thread();
                gosched().await;
                *home
            });
            assert!(homes.insert(locked.await.unwrap()));
        }
    });
}

#[test]
fn figures_print_as_go_prints_them() {
    let text = one_thread().block_on(async {
        Handle::current().schedtrace(false) + &Handle::current().schedtrace(true)
    });
    let lines: Vec<_> =
        text.lines().map(|line| line.split_once("ms: ").map_or(line, |(_, rest)| rest)).collect();
    let head = "gomaxprocs=1 idleprocs=0 threads=2 spinningthreads=0 needspinning=0 idlethreads=0 runqueue=0";
    assert_eq!(lines[0], format!("{head} [ 0 ] schedticks=[ 2 ]"));
    assert!(
        lines[1]
            .starts_with(&format!("{head} gcwaiting=false nmidlelocked=0 stopwait=0 sysmonwait="))
    );
    assert_eq!(
        lines[2],
        "  P0: status=1 schedtick=2 syscalltick=0 m=2 runqsize=0 gfreecnt=0 timerslen=0"
    );
    assert!(lines[3].starts_with("  M2: p=0 curg=1 "));
    assert_eq!(lines[5..], ["  G1: status=2() m=2 lockedm=nil"]);
}
