//! Names the user's function inside a generic boxed future, in a build without debug information.
//!
//! A web framework boxes `<F as Handler>::call`, into which the handler `F` is inlined, and the
//! symbol does not say what `F` is. But the future's vtable pairs its `poll` with its
//! `drop_in_place`, whose symbol spells the type out.

use super::names::function_name;
use super::unwind;

/// The function that `F` stands for at `address`, where the symbol there is `generic`.
pub(super) fn inlined_function(address: usize, generic: &str) -> Option<String> {
    let (parameter, _) = generic.strip_prefix('<')?.split_once(" as ")?;
    if parameter.contains("::") || !generic.ends_with('}') {
        return None;
    }
    let generic = function_name(generic);
    let mut names = unwind::destructors_of_future(address).into_iter().map(|destructor| {
        let mut name = None;
        backtrace::resolve(std::ptr::without_provenance_mut(destructor + 1), |symbol| {
            name = symbol.name().and_then(|name| implementor(&format!("{name:#}"), &generic));
        });
        name
    });
    // The compiler merges functions that are alike. Better no name than another handler's.
    let first = names.next()??;
    names.all(|name| name.as_ref() == Some(&first)).then_some(first)
}

/// From `drop_in_place<<app::f as Trait>::method::{{closure}}>`, given `Trait::method`: `app::f`.
fn implementor(destructor: &str, generic: &str) -> Option<String> {
    let future = destructor.strip_prefix("core::ptr::drop_in_place<")?.strip_suffix('>')?;
    let (of_trait, method) = generic.rsplit_once("::")?;
    let name = function_name(future);
    let owner = name.strip_suffix(method)?.strip_suffix("::")?;
    let is_function = owner.rsplit("::").next()?.starts_with(char::is_lowercase);
    let name = if is_function { owner } else { &name };
    future.contains(&format!(" as {of_trait}")).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destructor_names_the_handler_of_its_own_trait_only() {
        let of = |future| {
            implementor(&format!("core::ptr::drop_in_place<{future}>"), "web::Handler::call")
        };
        assert_eq!(
            of("<app::price as web::Handler<(),()>>::call::{{closure}}").unwrap(),
            "app::price"
        );
        assert_eq!(
            of("<app::Shop as web::Handler>::call::{{closure}}").unwrap(),
            "app::Shop::call"
        );
        assert_eq!(of("<app::price as other::Job>::call::{{closure}}"), None);
        assert_eq!(of("alloc::sync::Arc<app::Shop>"), None);
    }
}
