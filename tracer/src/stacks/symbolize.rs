//! Turns raw stacks into the frames that a reader wants: the user's calls, without the executor.

use std::collections::{HashMap, HashSet};
use std::panic::Location;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::intern::{self, RawStack};
use super::names::{entry_name, function_name, qualified};
use super::{Frame, MAX_FRAMES, StackId, boxed};

/// The longest string that Go's reader accepts.
const MAX_STRING: usize = 1024;
/// Go's tools ignore PC 0, and look for callers at PC - 1.
const FIRST_PC: u64 = 0x1000;
const PC_STEP: u64 = 0x10;
/// How far below a call its `.await` is taken to stand.
const AWAIT_LINES: u32 = 3;
const NO_SYMBOL: &str = "[no symbol]";

/// Functions that only pass a call on, or start a thread.
const PLUMBING: &[&str] = &[
    "core::future::",
    "core::pin::",
    "core::ops::function::",
    "core::panic::",
    "core::mem::manually_drop::",
    "alloc::boxed::Box::call",
    "std::panic::",
    "std::panicking::",
    "std::rt::",
    "std::sys::backtrace::",
    "std::sys::thread::",
    "std::thread::lifecycle::",
    "std::thread::local::",
    "__rust_try",
];
/// Beyond this lies only the C library, whose debug information takes tens of milliseconds to load.
const THREAD_START: &str = "std::sys::backtrace::__rust_begin_short_backtrace";
const RUNTIME: &[&str] = &["gmpscope_rt::", "gmpscope_tracer::"];
/// Workloads that ship inside the runtime, but stand for a user's code.
const SCENARIOS: &str = "gmpscope_rt::scenarios::";
const STANDARD_LIBRARY: &[&str] = &["core::", "alloc::", "std::"];

/// A frame that has no PC yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    function: &'static str,
    file: &'static str,
    line: u32,
}

impl Call {
    fn is_in(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.function.starts_with(prefix))
    }

    fn is_runtime(&self) -> bool {
        self.is_in(RUNTIME) && !self.is_in(&[SCENARIOS])
    }

    fn is_users(&self) -> bool {
        // A name that is no Rust path belongs to the C library.
        self.function.contains("::") && !self.is_runtime() && !self.is_in(STANDARD_LIBRARY)
    }
}

#[derive(Default)]
struct Symbols {
    strings: HashSet<&'static str>,
    /// The calls at a return address, innermost first: more than one where functions were inlined.
    calls: HashMap<usize, Vec<Call>>,
    pcs: HashMap<Call, u64>,
    stacks: HashMap<StackId, &'static [Frame]>,
}

pub(super) fn frames(id: StackId) -> &'static [Frame] {
    static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
    let mut symbols = SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(frames) = symbols.stacks.get(&id) {
        return frames;
    }
    let Some(raw) = intern::stack_of(id) else {
        return &[];
    };
    let calls = symbols.calls_of(raw);
    let frames = &*Box::leak(calls.into_iter().map(|call| symbols.frame(call)).collect());
    symbols.stacks.insert(id, frames);
    frames
}

impl Symbols {
    fn calls_of(&mut self, raw: &RawStack) -> Vec<Call> {
        let mut calls = Vec::new();
        for &address in &raw.addresses {
            let resolved = match self.resolve(address) {
                // The function behind a boxed future was not inlined after all.
                [guess, generic] if guess.line == 0 && calls.last() == Some(guess) => {
                    std::slice::from_ref(generic)
                }
                all => all,
            };
            calls.extend(resolved.iter().filter(|call| !call.is_in(PLUMBING)));
            if resolved.iter().any(|call| call.is_in(&[THREAD_START])) {
                break;
            }
        }
        let entry = raw.entry.map(|entry| self.call(&entry_name(entry.type_name), "", 0));
        if raw.at.is_some() {
            keep_users_calls(&mut calls);
        } else if entry.is_some() {
            drop_executor(&mut calls);
        }
        // Wrappers around the goroutine's function, such as a span's, are no part of its stack.
        if let Some(at) = entry.and_then(|e| calls.iter().rposition(|c| c.function == e.function)) {
            calls.truncate(at + 1);
        }
        calls.truncate(MAX_FRAMES - 1);
        // Inlining can hide the goroutine's function, after which Go's tools name it.
        if let Some(entry) = entry
            && calls.last().is_none_or(|outermost| outermost.function != entry.function)
        {
            calls.push(entry);
        }
        shorten_paths(&mut calls, raw.at.into_iter().chain(raw.entry.map(|e| e.spawned_at)));
        if let Some(at) = raw.at {
            // A wait on a foreign future has no location of its own, and borrows the spawn's.
            let is_borrowed = raw.entry.is_some_and(|entry| entry.spawned_at == at);
            if !is_borrowed || calls.len() == 1 {
                self.place(at, &mut calls);
            }
        }
        calls
    }

    /// Gives the user's innermost call its file and line, where debug information did not.
    fn place(&mut self, at: &Location<'_>, calls: &mut Vec<Call>) {
        if calls.is_empty() {
            calls.push(self.call(NO_SYMBOL, "", 0));
        }
        let innermost = calls.iter().position(Call::is_users).unwrap_or(calls.len() - 1);
        let call = &mut calls[innermost];
        // One wait must have one line, though rustfmt puts `.await` below the call that it follows.
        let is_same_wait =
            call.file == at.file() && call.line.wrapping_sub(at.line()) <= AWAIT_LINES;
        if call.line == 0 || is_same_wait {
            *call = self.call(call.function, at.file(), at.line());
        }
    }

    fn resolve(&mut self, address: usize) -> &[Call] {
        if !self.calls.contains_key(&address) {
            let (mut calls, mut bare_symbol) = (Vec::new(), None);
            backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
                let Some(name) = symbol.name().map(|name| format!("{name:#}")) else { return };
                let file = symbol.filename().unwrap_or(Path::new(""));
                let function = qualified(function_name(&name), file);
                let line = symbol.lineno().unwrap_or(0);
                calls.push(self.call(&function, &file.to_string_lossy(), line));
                bare_symbol = (calls.len() == 1 && line == 0).then_some(name);
            });
            // Not in the callback, from which `resolve` must not be entered again.
            if let Some(inlined) =
                bare_symbol.and_then(|name| boxed::inlined_function(address, &name))
            {
                calls.insert(0, self.call(&inlined, "", 0));
            }
            if calls.is_empty() {
                calls.push(self.call(NO_SYMBOL, "", 0));
            }
            self.calls.insert(address, calls);
        }
        &self.calls[&address]
    }

    fn call(&mut self, function: &str, file: &str, line: u32) -> Call {
        Call { function: self.string(function), file: self.string(file), line }
    }

    fn string(&mut self, text: &str) -> &'static str {
        let text = &text[..text.floor_char_boundary(MAX_STRING)];
        self.strings.get(text).copied().unwrap_or_else(|| {
            let kept = &*Box::leak(Box::from(text));
            self.strings.insert(kept);
            kept
        })
    }

    fn frame(&mut self, call: Call) -> Frame {
        let next = FIRST_PC + PC_STEP * self.pcs.len() as u64;
        let pc = *self.pcs.entry(call).or_insert(next);
        Frame { pc, function: call.function, file: call.file, line: call.line }
    }
}

/// Debug information has absolute paths where locations have them from the workspace's root. This
/// makes them agree, so that a site is the same whether or not its stack could be unwound.
fn shorten_paths(
    calls: &mut [Call],
    mut locations: impl Iterator<Item = &'static Location<'static>>,
) {
    let root = locations.find_map(|at| {
        let mut roots = calls.iter().filter_map(|call| call.file.strip_suffix(at.file()));
        roots.rfind(|root| root.ends_with('/'))
    });
    for call in calls {
        call.file = root.and_then(|root| call.file.strip_prefix(root)).unwrap_or(call.file);
    }
}

/// Leaves the user's calls, what lies between them, and the runtime function that the innermost
/// one called.
fn keep_users_calls(calls: &mut Vec<Call>) {
    let (Some(innermost), Some(outermost)) =
        (calls.iter().position(Call::is_users), calls.iter().rposition(Call::is_users))
    else {
        return calls.clear();
    };
    calls.truncate(outermost + 1);
    let called = calls.drain(..innermost).rfind(Call::is_runtime);
    calls.splice(..0, called);
}

/// Removes the frames that polled the goroutine, and keeps every leaf: a sample is about those.
fn drop_executor(calls: &mut Vec<Call>) {
    while calls.last().is_some_and(Call::is_runtime) {
        calls.pop();
    }
}
