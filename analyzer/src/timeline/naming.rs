//! What a function's name says about whose code it is, in Go and in Rust.

/// The top-level folders of Go's standard library.
const GO_LIBRARY: &[&str] = &[
    "archive",
    "bufio",
    "bytes",
    "cmp",
    "compress",
    "container",
    "context",
    "crypto",
    "database",
    "debug",
    "embed",
    "encoding",
    "errors",
    "expvar",
    "flag",
    "fmt",
    "go",
    "hash",
    "html",
    "image",
    "index",
    "internal",
    "io",
    "iter",
    "log",
    "maps",
    "math",
    "mime",
    "net",
    "os",
    "path",
    "plugin",
    "reflect",
    "regexp",
    "runtime",
    "slices",
    "sort",
    "strconv",
    "strings",
    "sync",
    "syscall",
    "testing",
    "text",
    "time",
    "unicode",
    "unique",
    "vendor",
    "weak",
];

fn starts_with_any(function: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| function.starts_with(prefix))
}

/// Whether it is the machinery of scheduling and blocking, which says how a goroutine waits but not why.
pub fn is_runtime(function: &str) -> bool {
    const GO: &[&str] =
        &["runtime.", "runtime/", "internal/", "sync.", "sync/", "syscall.", "time.Sleep"];
    const RUST: &[&str] = &["gmpscope_rt::", "gmpscope_tracer::", "core::", "std::", "alloc::"];
    let rust = function.trim_start_matches('<');
    starts_with_any(function, GO)
        || (starts_with_any(rust, RUST) && !rust.starts_with("gmpscope_rt::scenarios::"))
}

/// Whether it is in the runtime or the standard library, so that the user cannot change it.
pub fn is_standard(function: &str) -> bool {
    let package = function.split('/').next().unwrap_or_default();
    // A folder with a dot in it is a host, as in go.uber.org/zap.
    let in_folder = function.len() > package.len() && GO_LIBRARY.contains(&package);
    let top_level = || {
        package.split_once('.').is_some_and(|(name, _)| name != "go" && GO_LIBRARY.contains(&name))
    };
    is_runtime(function) || in_folder || top_level()
}

/// Whether it only calls the function that the user meant to run.
pub fn is_wrapper(function: &str) -> bool {
    const WRAPPERS: &[&str] = &[
        "runtime.goexit",
        "runtime.main",
        "runtime.corostart",
        "runtime.runfinq",
        "runtime.runFinalizers",
        "runtime.runCleanups",
        "runtime.call",
        "runtime.cgocallback",
        "runtime/pprof.Do",
        "iter.Pull",
        "sync.(*WaitGroup).Go.func1",
        "testing.tRunner",
        "golang.org/x/sync/errgroup.(*Group).Go.func1",
        "golang.org/x/sync/errgroup.(*Group).TryGo.func1",
    ];
    let stem = function.trim_end_matches(|c: char| c.is_ascii_digit());
    starts_with_any(function, WRAPPERS) || stem.ends_with(".gowrap") || stem.ends_with("·dwrap·")
}

/// Whether a goroutine of this function is the runtime's own.
pub fn is_system(function: &str) -> bool {
    const SYSTEM: &[&str] =
        &["runtime.", "runtime/trace.", "runtime/pprof.profileWriter", "os/signal.loop"];
    const USER: &[&str] =
        &["runtime.main", "runtime.corostart", "runtime.cgocallback", "runtime.GC"];
    starts_with_any(function, SYSTEM) && !starts_with_any(function, USER)
}

/// Which of a stack's functions, outermost first, names its goroutine, and whether that is final.
///
/// It is not final while only wrappers have been seen: a later stack may show what they call.
pub fn entry<'a>(functions: impl Iterator<Item = &'a str>) -> Option<(usize, bool)> {
    let mut wrapper = None;
    for (index, function) in
        functions.enumerate().filter(|&(_, function)| function != "runtime.goexit")
    {
        if is_wrapper(function) {
            wrapper = wrapper.or(Some((index, false)));
        } else if wrapper.is_some() && is_runtime(function) {
            break;
        } else {
            return Some((index, true));
        }
    }
    wrapper
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(outermost_first: &[&'static str]) -> (&'static str, bool) {
        let (index, is_final) = entry(outermost_first.iter().copied()).unwrap();
        (outermost_first[index], is_final)
    }

    #[test]
    fn wrappers_are_looked_through() {
        assert_eq!(
            check(&["runtime.goexit", "main.f.gowrap12", "main.work", "time.Sleep"]),
            ("main.work", true)
        );
        assert_eq!(check(&["runtime.main", "main.main"]), ("main.main", true));
        assert_eq!(check(&["runtime.bgsweep", "runtime.gopark"]), ("runtime.bgsweep", true));
    }

    #[test]
    fn what_a_wrapper_does_for_itself_does_not_name_the_goroutine() {
        let wrapper = "sync.(*WaitGroup).Go.func1";
        assert_eq!(check(&[wrapper, "sync.(*WaitGroup).Done"]), (wrapper, false));
    }

    #[test]
    fn hosts_that_look_like_standard_packages_are_not() {
        assert!(is_standard("net/http.(*conn).serve") && is_standard("io.Copy"));
        assert!(
            !is_standard("go.uber.org/zap.New")
                && !is_standard("main.io")
                && !is_standard("app::net::io")
        );
    }
}
