//! Makes readable function names from demangled symbols and type names.

use std::path::Path;

/// Shortens a demangled symbol or a type name to the path that its author would recognise.
///
/// ```
/// use gmpscope_tracer::stacks::function_name;
///
/// assert_eq!(function_name("app::worker::{{closure}}"), "app::worker");
/// assert_eq!(function_name("<app::Pool<T> as core::ops::Drop>::drop"), "app::Pool::drop");
/// ```
pub fn function_name(symbol: &str) -> String {
    let mut path: Vec<String> = Vec::new();
    for (index, segment) in split_outside_brackets(symbol.trim(), "::").into_iter().enumerate() {
        let bracketed = segment.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        match bracketed {
            Some(inner) if index == 0 || inner.starts_with("impl ") => {
                if let Some(owner) = owner_of_method(inner) {
                    path = vec![owner];
                }
            }
            Some(_generic_arguments) => {}
            None if segment.starts_with('{') && index > 0 => {}
            None => path.push(segment.split('<').next().unwrap_or(segment).to_owned()),
        }
    }
    if path.is_empty() { symbol.to_owned() } else { path.join("::") }
}

/// From `Type as Trait` or `impl Trait for Type`: the type, or the trait where the type is a
/// parameter or a primitive.
fn owner_of_method(qualifier: &str) -> Option<String> {
    let mut candidates = match qualifier.strip_prefix("impl ") {
        Some(rest) => split_outside_brackets(rest, " for ").into_iter().rev().collect(),
        None => split_outside_brackets(qualifier, " as "),
    };
    for candidate in &mut candidates {
        let bare = candidate.trim_start_matches('&');
        *candidate = bare.trim_start_matches("mut ").trim_start_matches("dyn ");
    }
    candidates
        .into_iter()
        .filter(|candidate| !candidate.starts_with(['[', '(', '*']))
        .map(function_name)
        .find(|name| name.contains("::"))
}

/// With `debug = "line-tables-only"`, Rust functions have bare names such as `poll`. Their source
/// file then stands in for the path: `package::module::poll`.
pub(super) fn qualified(name: String, file: &Path) -> String {
    let source = file.to_str().and_then(|file| file.strip_suffix(".rs"));
    let Some(source) = source.filter(|_| !name.contains("::")) else { return name };
    let (folder, module) =
        source.rsplit_once("/src/").or(source.rsplit_once('/')).unwrap_or(("crate", source));
    let (parent, package) = folder.rsplit_once('/').unwrap_or(("", folder));
    // A registry's folders end in a version. In our own workspace they lack the crates' prefix.
    let is_ours = env!("CARGO_MANIFEST_DIR").strip_suffix("/tracer") == Some(parent)
        && matches!(package, "rt" | "tracer");
    let words = is_ours.then_some("gmpscope").into_iter().chain(package.split('-'));
    let package = words.take_while(|word| !word.contains('.')).collect::<Vec<_>>().join("_");
    let modules = module.split('/').filter(|module| !matches!(*module, "mod" | "lib"));
    [&*package].into_iter().chain(modules).chain([&*name]).collect::<Vec<_>>().join("::")
}

/// Names a goroutine from the type of its future: the `async` function or block inside any
/// wrappers, or else the outermost type that is more than a pointer.
pub(super) fn entry_name(type_name: &str) -> String {
    if let Some(body) = async_body(type_name) {
        return function_name(body);
    }
    let name = function_name(type_name);
    match generic_arguments(type_name).first() {
        _ if type_name.starts_with("dyn ") => "dyn Future".to_owned(),
        Some(inner) if name == "core::pin::Pin" || name == "alloc::boxed::Box" => entry_name(inner),
        _ => name,
    }
}

fn async_body(type_name: &str) -> Option<&str> {
    if type_name.ends_with('}') {
        return Some(type_name);
    }
    generic_arguments(type_name).into_iter().find_map(async_body)
}

fn generic_arguments(type_name: &str) -> Vec<&str> {
    let list = type_name.strip_suffix('>').and_then(|rest| rest.split_once('<'));
    list.map_or_else(Vec::new, |(_, list)| split_outside_brackets(list, ", "))
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_their_noise() {
        for (symbol, expected) in [
            ("app::main::{{closure}}::{{closure}}", "app::main"),
            ("app::main::{closure#0}::inner::<u8>", "app::main::inner"),
            ("app::Pool<T>::get::{{closure}}", "app::Pool::get"),
            ("<app::Pool<u8>>::get::{closure#0}", "app::Pool::get"),
            ("<app::Map<fn(u8) -> u8> as core::future::Future>::poll", "app::Map::poll"),
            ("<F as axum::Handler<(M,T1),S>>::call::{{closure}}", "axum::Handler::call"),
            ("<&mut app::Conn as std::io::Read>::read", "app::Conn::read"),
            ("app::db::<impl core::fmt::Debug for app::Row>::fmt", "app::Row::fmt"),
            ("core::slice::<impl [T]>::sort", "core::slice::sort"),
            ("core::ptr::drop_in_place<app::Row>", "core::ptr::drop_in_place"),
            ("memcpy", "memcpy"),
            ("{async_fn#0}", "{async_fn#0}"),
            ("<>>é", ""),
        ] {
            assert_eq!(function_name(symbol), expected, "{symbol}");
        }
    }

    #[test]
    fn bare_names_take_their_path_from_their_file() {
        for (name, file, expected) in [
            ("poll", "/cargo/hyper-util-0.1.2/src/rt/mod.rs", "hyper_util::rt::poll"),
            (
                "poll",
                "/rustc/59807/library/core/src/future/future.rs",
                "core::future::future::poll",
            ),
            ("{async_fn#0}", "/home/app/src/main.rs", "app::main::{async_fn#0}"),
            ("app::main", "/home/app/src/main.rs", "app::main"),
            ("memcpy", "string/memcpy.c", "memcpy"),
        ] {
            assert_eq!(qualified(name.into(), Path::new(file)), expected);
        }
    }

    #[test]
    fn goroutines_are_named_after_the_code_inside_wrappers() {
        for (type_name, expected) in [
            ("app::worker<app::main::{{closure}}>::{{closure}}", "app::worker"),
            ("tracing::Instrumented<app::worker::{{closure}}>", "app::worker"),
            ("lib::Then<u8, core::pin::Pin<alloc::boxed::Box<app::f::{{closure}}>>>", "app::f"),
            ("core::pin::Pin<alloc::boxed::Box<lib::Connection<u8>>>", "lib::Connection"),
            (
                "core::pin::Pin<alloc::boxed::Box<dyn core::Future<Output = ()> + Send>>",
                "dyn Future",
            ),
        ] {
            assert_eq!(entry_name(type_name), expected, "{type_name}");
        }
    }
}
