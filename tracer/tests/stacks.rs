//! Captured stacks name the calls that were really made, whether unwound or remembered.
#![cfg(all(
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(loom)
))]

use std::collections::HashMap;
use std::hint::black_box;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use gmpscope_tracer::stacks::{self, Boundary, Entry, Scope, StackId};

#[track_caller]
fn entry(type_name: &'static str) -> Entry {
    Entry { type_name, spawned_at: Location::caller() }
}

#[inline(never)]
fn within(entry: Entry, body: &dyn Fn(&Scope) -> StackId) -> StackId {
    let scope = Scope { entry, boundary: Boundary::here() };
    black_box(black_box(body)(&scope))
}

fn functions(id: StackId) -> Vec<&'static str> {
    stacks::frames(id).iter().map(|frame| frame.function).collect()
}

/// Takes `left` or `right` for each bit of `path` below its leading one.
#[inline(never)]
fn descend(path: u32, scope: &Scope) -> StackId {
    black_box(match path {
        1 => stacks::capture(Location::caller(), Some(scope)),
        _ if path.is_multiple_of(2) => left(path / 2, scope),
        _ => right(path / 2, scope),
    })
}

#[inline(never)]
fn left(path: u32, scope: &Scope) -> StackId {
    black_box((descend(path, scope), 1)).0
}

/// Its frame is realigned, so that its size depends on where the stack stood.
#[inline(never)]
fn right(path: u32, scope: &Scope) -> StackId {
    #[repr(align(64))]
    struct Aligned(u32);
    black_box(descend(black_box(&Aligned(path)).0, scope))
}

#[test]
fn stacks_of_equal_depth_and_leaf_are_told_apart() {
    let entry = entry("app::worker::{{closure}}");
    let mut ids = HashMap::new();
    for path in (1..256).cycle().take(1000) {
        let id = within(entry, &|scope| descend(path, scope));
        assert_eq!(*ids.entry(path).or_insert(id), id);
        let turns = functions(id).into_iter().filter_map(|function| match function {
            "stacks::left" => Some(0),
            "stacks::right" => Some(1),
            _ => None,
        });
        assert_eq!(turns.fold(1, |path, turn| path * 2 + turn), path);
    }
}

#[test]
fn an_await_chain_ends_at_the_goroutines_function() {
    async fn query(scope: &Scope) -> StackId {
        stacks::capture(Location::caller(), Some(scope))
    }
    async fn worker(scope: &Scope) -> StackId {
        let boxed: Pin<Box<dyn Future<Output = StackId>>> = Box::pin(query(scope));
        black_box(boxed).await
    }
    #[inline(never)]
    fn execute() -> StackId {
        let mut scope = Scope { entry: entry(""), boundary: Boundary::here() };
        let type_name = std::any::type_name_of_val(&worker(&scope));
        scope.entry.type_name = type_name;
        let future: Pin<Box<dyn Future<Output = StackId>>> = Box::pin(worker(&scope));
        match black_box(future).as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(id) => id,
            Poll::Pending => unreachable!("nothing waits"),
        }
    }

    let id = execute();
    let short: Vec<_> = functions(id).iter().filter_map(|name| name.rsplit("::").next()).collect();
    assert_eq!(short, ["query", "worker"]);
    assert_eq!(stacks::frames(id)[0].file, file!());
}

#[test]
fn deep_recursion_is_cut_to_gos_limit_and_keeps_its_entry() {
    #[inline(never)]
    fn recurse(depth: u32, scope: &Scope) -> StackId {
        black_box(if depth == 0 { descend(1, scope) } else { recurse(depth - 1, scope) })
    }
    let names = functions(within(entry("app::deep::{{closure}}"), &|scope| recurse(500, scope)));
    assert_eq!((names.len(), names.last()), (128, Some(&"app::deep")));
}

#[test]
fn a_plain_thread_has_its_own_calls_and_no_start_up_code() {
    #[inline(never)]
    fn spawner() -> StackId {
        black_box(stacks::capture(Location::caller(), None))
    }
    let names = functions(std::thread::spawn(spawner).join().unwrap());
    assert!(matches!(names[..], [only] if only.ends_with("::spawner")), "{names:?}");
}

#[test]
fn a_start_stack_is_the_function_at_its_spawn() {
    let entry = entry("app::worker::{{closure}}");
    let [frame] = stacks::frames(stacks::start(entry)) else { panic!("not one frame") };
    assert_eq!((frame.function, frame.line), ("app::worker", entry.spawned_at.line()));
    let [other] = stacks::frames(stacks::located(Location::caller(), entry)) else { panic!() };
    assert_ne!(frame.pc, other.pc);
}
