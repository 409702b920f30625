//! Joining, aborting, panics, shutdown, and goroutines' dealings with threads and futures from outside.

mod support;

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use gmpscope_rt::{
    GoState, Handle, Runtime, WaitReason, blocking, go, go_locked, gosched, yield_now,
};
use support::{Drops, Flag, hold_until, runtime};

/// Another executor.
fn wait_on_this_thread<F: Future>(future: F) -> F::Output {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn the_main_future_may_borrow() {
    let mut words = vec!["a"];
    runtime(2).block_on(async { words.push(go(async { "b" }).await.unwrap()) });
    assert_eq!(words, ["a", "b"]);
}

#[test]
fn every_output_is_dropped_once_whoever_is_last() {
    let drops = Drops::default();
    runtime(2).block_on(async {
        for round in 0..3000 {
            let token = drops.token();
            let handle = go(async move { token });
            match round % 3 {
                0 => drop(handle),
                1 => drop(handle.await),
                _ => yield_now().await,
            }
        }
    });
    assert_eq!(drops.count(), 3000);
}

#[test]
fn large_and_overaligned_futures_keep_their_contents() {
    #[repr(align(256))]
    struct Aligned(u8);
    runtime(1).block_on(async {
        let large = go(async {
            let bytes = [7u8; 100_000];
            yield_now().await;
            bytes
        });
        let aligned = go(async {
            let value = Aligned(9);
            yield_now().await;
            (std::ptr::from_ref(&value).addr() % 256, value.0)
        });
        assert!(large.await.unwrap().iter().all(|&byte| byte == 7));
        assert_eq!(aligned.await.unwrap(), (0, 9));
    });
}

#[test]
fn recursion_grows_through_boxed_calls() {
    fn depth(n: u32) -> Pin<Box<dyn Future<Output = u32> + Send>> {
        Box::pin(async move {
            yield_now().await;
            if n == 0 { 0 } else { depth(n - 1).await + 1 }
        })
    }
    assert_eq!(runtime(2).block_on(depth(1000)), 1000);
}

#[test]
fn abort_drops_the_future_before_the_handle_answers() {
    let drops = Drops::default();
    runtime(2).block_on(async {
        for round in 1..=200 {
            let token = drops.token();
            let handle = go(async move {
                let _token = token;
                pending::<()>().await
            });
            if round % 2 == 0 {
                gosched().await;
            }
            handle.abort();
            assert!(handle.await.unwrap_err().is_cancelled());
            assert_eq!(drops.count(), round);
        }
    });
}

#[test]
fn a_panic_reaches_the_handle() {
    let error =
        runtime(1).block_on(async { go(async { panic!("on purpose {}", 1) }).await.unwrap_err() });
    assert_eq!(error.to_string(), format!("goroutine {} panicked: on purpose 1", error.id()));
    assert!(error.into_panic().is_some());
}

#[test]
#[should_panic(expected = "in main")]
fn a_panic_in_the_main_goroutine_reaches_block_on() {
    runtime(1).block_on(async { panic!("in main") });
}

#[test]
fn a_panicking_destructor_is_a_panic_of_its_goroutine() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    runtime(1).block_on(async {
        let bomb = Bomb;
        let handle = go(async move {
            let _bomb = bomb;
            pending::<()>().await
        });
        handle.abort();
        assert!(handle.await.unwrap_err().is_panic());
    });
}

#[test]
fn shutdown_drops_every_goroutine() {
    let (drops, runtime) = (Drops::default(), runtime(2));
    let parked = runtime.block_on(async {
        for token in [(); 300].map(|()| drops.token()) {
            go(async move {
                let _token = token;
                loop {
                    yield_now().await;
                }
            });
        }
        let token = drops.token();
        go_locked(|| async move {
            let _token = std::rc::Rc::new(token);
            pending::<()>().await
        });
        gosched().await;
        [(); 300]
            .map(|()| drops.token())
            .map(|token| go(async move { (pending::<()>().await, token) }))
    });
    let handle = runtime.handle().clone();
    drop(runtime);
    hold_until(|| drops.count() == 601);
    assert!(
        parked
            .into_iter()
            .all(|parked| wait_on_this_thread(parked).is_err_and(|error| error.is_cancelled()))
    );
    assert!(wait_on_this_thread(handle.go(async {})).unwrap_err().is_cancelled());
}

#[test]
fn shutdown_leaves_a_stuck_call_behind_and_drops_it_later() {
    let (drops, inside, release, runtime) =
        (Drops::default(), Flag::default(), Flag::default(), runtime(1));
    let (token, flags) = (drops.token(), (inside.clone(), release.clone()));
    runtime.go(async move {
        let _token = token;
        blocking(|| (flags.0.raise(), flags.1.hold())).await;
        pending::<()>().await
    });
    inside.hold();
    drop(runtime);
    assert_eq!(drops.count(), 0);
    release.raise();
    hold_until(|| drops.count() == 1);
}

#[test]
fn a_waker_may_outlive_its_runtime() {
    let (runtime, (wakers, inbox)) = (runtime(1), mpsc::channel());
    let parked = runtime.go(poll_fn(move |cx| {
        wakers.send(cx.waker().clone()).unwrap();
        Poll::<()>::Pending
    }));
    let waker = inbox.recv().unwrap();
    drop(runtime);
    assert!(wait_on_this_thread(parked).unwrap_err().is_cancelled());
    waker.wake_by_ref();
    let clone = waker.clone();
    drop(waker);
    clone.wake();
    assert!(inbox.try_recv().is_err(), "it was polled after shutdown");
}

#[test]
fn plain_threads_spawn_and_wake() {
    let runtime = runtime(2);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for round in 0..300 {
                    let (wakers, inbox) = mpsc::channel();
                    let mut polls = 0;
                    let handle = runtime.go(poll_fn(move |cx| {
                        polls += 1;
                        if polls > 3 {
                            return Poll::Ready(round);
                        }
                        wakers.send(cx.waker().clone()).unwrap();
                        Poll::Pending
                    }));
                    inbox.into_iter().for_each(Waker::wake);
                    assert_eq!(wait_on_this_thread(handle).unwrap(), round);
                }
            });
        }
    });
}

#[test]
fn one_runtime_joins_another_runtimes_goroutine() {
    let (first, second) = (runtime(1), runtime(1));
    assert!(first.block_on(async { second.go(gosched()).await.is_ok() }));
}

#[test]
fn another_executor_inside_a_goroutine_is_not_preempted_for_ever() {
    runtime(1).block_on(async {
        let other = go(async {});
        hold_until(|| other.is_finished());
        wait_on_this_thread(other).unwrap();
    });
}

#[test]
fn goroutines_are_listed_with_their_waits_and_bytes() {
    runtime(1).block_on(async {
        let (handle, line) = (Handle::current(), line!());
        let sleeper = go(gmpscope_rt::time::sleep(support::PATIENCE));
        let large = go(async { (std::hint::black_box([0u8; 50_000]), pending::<()>().await) });
        while handle.goroutines().iter().filter(|g| g.state == GoState::Waiting).count() < 2 {
            gosched().await;
        }
        let [main, first, second] = &handle.goroutines()[..] else { panic!("three goroutines") };
        assert_eq!(
            (first.id, first.creator, first.created_at.line()),
            (sleeper.id(), Some(main.id), line + 1)
        );
        assert_eq!((first.wait.unwrap().reason, first.wakers), (WaitReason::Sleep, 1));
        assert_eq!(
            (second.id, second.wait.unwrap().reason, second.wakers),
            (large.id(), WaitReason::Forever, 0)
        );
        assert!(first.bytes <= 256 && second.bytes > 50_000);
        assert_eq!(handle.memory().held, main.bytes + first.bytes + second.bytes);
    });
}

#[test]
fn cells_are_reused() {
    let pooled = runtime(1).block_on(async {
        for _ in 0..50_000 {
            go(async {}).await.unwrap();
        }
        Handle::current().memory().pooled
    });
    assert!(pooled < 1 << 20, "{pooled}");
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let refusal = |builder: gmpscope_rt::Builder| {
        builder.ignore_environment().build().unwrap_err().to_string()
    };
    assert_eq!(refusal(Runtime::builder().procs(0)), "GOMAXPROCS must be from 1 to 1024, not 0");
    assert!(
        refusal(Runtime::builder().trace("/no/such/folder/x"))
            .starts_with("cannot trace to /no/such/folder/x: ")
    );
}
