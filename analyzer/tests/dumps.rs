//! A dump reads the same however it was wrapped on its way, and says where it was cut.

use gmpscope::decode::dump::{self, Dump, DumpError, Form};

const CLEAN: &str = "\
goroutine 9 [running]:
runtime/pprof.writeGoroutineStacks({0x79e420, 0x17aeb5d0e098})
\tC:/Go/src/runtime/pprof/pprof.go:819 +0x6b
created by net/http.(*Server).Serve in goroutine 1
\tC:/Go/src/net/http/server.go:3454 +0x485

goroutine 1 [select (no cases), 12 minutes, locked to thread]:
main.main()
\tsvc/main.go:71 +0x526

goroutine 22 [chan send (leaked), 3 minutes labels:{\"tenant\": \"a]b, \\\"c\\\"\"}]:
main.(*client).reply[...](...)
\tsvc/client.go:12
main.fetch.func1(0xc000012345?, {0x1, 0x2})
\tsvc/main.go:32 +0x36
created by main.fetch in goroutine 7
\tsvc/main.go:31 +0x78

goroutine 23 gp=0xc000002380 m=nil [chan receive]:
<app::Queue<T> as core::future::Future>::poll()
\tsrc/queue.rs:40
...201 frames elided...
app::consume()
\tsrc/main.rs:8
created by app::main in goroutine 1
\tsrc/main.rs:20
[originating from goroutine 1]:
main.main(...)
\tsvc/main.go:44 +0x1aa
";

const PROFILE: &str = "\
goroutine profile: total 5
3 @ 0x485c6e 0x415d3c
# labels: {\"tenant\":\"a\"}
#\t0x67ef55\tmain.reply+0x35\t\tsvc/client.go:12
#\t0x67ef99\tmain.fetch.func1+0x35\tsvc/main.go:32

2 @ 0x485c6e
#\t0x67efce\tmain.heartbeat+0x4e\tsvc/main.go:35

";

fn read(text: impl AsRef<[u8]>) -> Vec<Dump> {
    dump::read(text.as_ref()).unwrap()
}

fn one(text: impl AsRef<[u8]>) -> Dump {
    let [dump] = read(text).try_into().unwrap();
    Dump { taken: None, ..dump }
}

fn each_line(text: &str, wrap: impl Fn(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(index, line)| wrap(index, line) + "\n").collect()
}

fn json(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

fn wrappings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let lines = |wrap: &dyn Fn(usize, &str) -> String| each_line(text, wrap);
    let docker =
        |line: &str| format!(r#"{{"log":{},"stream":"stderr"}}"#, json(&format!("{line}\n")));
    let in_json = format!(r#"{{"level":"error","stack":{}}}"#, json(text));
    let texts = [
        ("title", format!("Dump from web1 (Tuesday)\n\n```\n{text}```\nAny ideas?")),
        ("crlf", text.replace('\n', "\r\n")),
        ("cr", text.replace('\n', "\r")),
        ("bom", format!("\u{feff}{text}")),
        ("double spacing", text.replace('\n', "\n\n")),
        ("no blank lines", text.replace("\n\n", "\n")),
        ("spaces for tabs", text.replace('\t', "    ")),
        ("no-break spaces", text.replace('\t', "\u{a0} \u{a0} ")),
        ("no-break spaces throughout", text.replace(' ', "\u{a0}")),
        ("no indentation", text.replace("\n\t", "\n")),
        ("trailing spaces", text.replace('\n', "  \n")),
        ("quoted reply", lines(&|_, line| format!("> {line}"))),
        ("grep -n", lines(&|n, line| format!("app.log:{}:{line}", n + 95))),
        ("kubernetes", lines(&|n, line| format!("2026-03-02T10:00:00.{}Z stderr F {line}", n * 7))),
        ("journald", lines(&|_, line| format!("Mar  2 10:00:00 web1 api[812]: {line}"))),
        ("colour", lines(&|_, line| format!("\x1b[36mapi-1  |\x1b[0m \x1b[31m{line}\x1b[0m"))),
        ("first line only", format!("2026/03/02 10:00:00 stacks: {text}")),
        ("other lines", lines(&|_, line| format!("{line}\nGET /x (200) from example.com:443"))),
        ("syslog", format!("<14>web1 api: {}\n", text.replace('\n', "#012").replace('\t', "#011"))),
        ("logfmt", format!("level=error stack={} pod=a\n", json(text))),
        ("docker", lines(&|_, line| docker(line))),
        (
            "json by line",
            lines(&|_, line| format!(r#"{{"caller":"log.go:51","msg":{}}}"#, json(line))),
        ),
        ("json in docker", docker(&in_json)),
        ("json", in_json),
    ];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let encodings = [("utf-16le", utf16(u16::to_le_bytes)), ("utf-16be", utf16(u16::to_be_bytes))];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(encodings).collect()
}

#[test]
fn headers_frames_and_creators_are_read() {
    let dump = one(CLEAN);
    let goroutines: Vec<_> =
        dump.goroutines.iter().map(|g| (g.id, g.parent.map(u64::from), g.minutes)).collect();
    assert_eq!(goroutines, [(9, Some(1), 0), (1, None, 12), (22, Some(7), 3), (23, Some(1), 0)]);
    let states: Vec<_> =
        dump.piles.iter().map(|p| (p.state.as_deref().unwrap(), p.leaked)).collect();
    assert_eq!(
        states[1..],
        [("select (no cases)", false), ("chan send", true), ("chan receive", false)]
    );
    let frames = |pile: usize| -> Vec<_> {
        let pile = &dump.piles[pile];
        let frames = pile.frames.iter().chain(&pile.created_by);
        frames.map(|f| format!("{} {}:{}", f.function, f.file, f.line)).collect()
    };
    assert_eq!(
        frames(2),
        [
            "main.(*client).reply[...] svc/client.go:12",
            "main.fetch.func1 svc/main.go:32",
            "main.fetch svc/main.go:31"
        ]
    );
    assert_eq!(
        frames(3),
        [
            "<app::Queue<T> as core::future::Future>::poll src/queue.rs:40",
            "app::consume src/main.rs:8",
            "app::main src/main.rs:20"
        ]
    );
    assert_eq!(dump.damage, None);
}

#[test]
fn wrapping_changes_nothing() {
    for text in [CLEAN, PROFILE] {
        for (name, wrapped) in wrappings(text) {
            assert_eq!(one(wrapped), one(text), "{name}");
        }
    }
}

#[test]
fn paths_keep_their_spaces() {
    let text = CLEAN.replace("C:/Go", "C:/Program Files/Go");
    let logged = each_line(&text, |_, line| format!("10:00 api: {}", line.trim_start()));
    assert_eq!(
        &*one(logged).piles[0].frames[0].file,
        "C:/Program Files/Go/src/runtime/pprof/pprof.go"
    );
}

#[test]
fn a_profile_counts_stacks() {
    let dump = one(PROFILE);
    let piles: Vec<_> = dump.piles.iter().map(|p| (p.count, p.frames.len(), p.leaked)).collect();
    assert_eq!((dump.form, piles), (Form::Profile, vec![(3, 2, false), (2, 1, false)]));
    let leaks = one(PROFILE.replace("goroutine profile", "goroutineleak profile"));
    assert!(leaks.form == Form::LeakProfile && leaks.piles.iter().all(|pile| pile.leaked));
    assert_eq!(one("goroutineleak profile: total 0\n").count(), 0);
}

#[test]
fn several_dumps_in_a_log_are_a_series_with_times() {
    let at =
        |time: &str, text: &str| each_line(text, |_, line| format!("2026-03-02 {time} {line}"));
    let recovered = "http: panic serving\ngoroutine 22 [running]:\nmain.h()\n\tm.go:1 +0x1\n\
                     created by main.main\n\tm.go:2 +0x1\n";
    let second = CLEAN.replace("goroutine 9 ", "goroutine 50 ");
    let log = at("10:00:00", CLEAN) + &at("10:00:30", &second) + &at("10:00:31", recovered);
    let dumps = read(log);
    let ids = |dump: &Dump| dump.goroutines.iter().map(|g| g.id).collect::<Vec<_>>();
    assert_eq!(dumps.iter().map(ids).collect::<Vec<_>>(), [[9, 1, 22, 23], [50, 1, 22, 23]]);
    assert_eq!(dumps[1].taken.unwrap() - dumps[0].taken.unwrap(), 30_000_000_000);
}

#[test]
fn a_cut_inside_a_goroutine_is_reported_and_keeps_those_before() {
    let whole = one(CLEAN);
    let start = CLEAN.find("goroutine 22").unwrap();
    for end in start + 1..CLEAN.find("main.go:31 +0x").unwrap() + "main.go:31 +0x".len() {
        let dump = one(&CLEAN[..end]);
        assert!(dump.damage.is_some(), "{:?}", &CLEAN[start..end]);
        assert_eq!(dump.piles, whole.piles[..2], "{:?}", &CLEAN[start..end]);
    }
    for end in PROFILE.find("3 @").unwrap()..PROFILE.find("main.go:35").unwrap() + "main.go:".len()
    {
        assert!(one(&PROFILE[..end]).damage.is_some(), "{:?}", &PROFILE[..end]);
    }
    assert!(one(&CLEAN[20..]).damage.unwrap().reason.contains("beginning"));
}

#[test]
fn a_goroutine_whose_header_is_lost_is_reported_and_joins_no_other() {
    for (lost, kept) in [("goroutine 22", [0, 1, 3]), ("goroutine 23", [0, 1, 2])] {
        let dump = one(CLEAN.replace(lost, "gorou"));
        assert_eq!(dump.piles, kept.map(|pile| one(CLEAN).piles[pile].clone()));
        assert!(dump.damage.unwrap().reason.contains("no readable header"));
    }
}

#[test]
fn a_binary_profile_gives_the_same_counts_and_other_profiles_are_named() {
    use gmpscope::pprof::{Function, Line, Location, Profile, Sample, ValueType};
    let binary = |measure: &str| {
        prost::Message::encode_to_vec(&Profile {
            sample_type: vec![ValueType { r#type: 1, unit: 0 }],
            sample: vec![Sample { location_id: vec![7], value: vec![2], label: vec![] }],
            location: vec![Location { id: 7, line: vec![Line { function_id: 4, line: 35 }] }],
            function: vec![Function { id: 4, name: 2, filename: 3 }],
            string_table: ["", measure, "main.heartbeat", "svc/main.go"].map(String::from).into(),
            ..Profile::default()
        })
    };
    assert_eq!(one(binary("goroutine")).piles, one(PROFILE).piles[1..]);
    assert!(one(binary("goroutineleak")).piles[0].leaked);
    assert!(
        matches!(dump::read(&binary("cpu")[..]), Err(DumpError::OtherProfile(name)) if name == "cpu")
    );
    let whole = binary("goroutine");
    assert!((0..whole.len()).all(|end| dump::read(&whole[..end]).is_err()));
}

#[test]
fn calls_without_locations_are_kept_as_far_as_they_go() {
    let dump = one("goroutine 1 [running]:\nmain.main()\n\ngoroutine 2 [running]:\nmain.main()\n");
    assert_eq!((dump.count(), &*dump.piles[0].frames[0].function), (2, "main.main"));
    assert!(dump.damage.is_some());
}

#[test]
fn other_text_is_no_dump() {
    for text in ["", "started goroutine 5 [ok] at noon\n", "heap profile: 1: 2 [3: 4] @ heap/1\n"] {
        assert!(matches!(dump::read(text.as_bytes()), Err(DumpError::NoDump)), "{text:?}");
    }
}

#[test]
fn changed_bytes_never_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut read = 0;
    for (_, mut bytes) in [CLEAN, PROFILE].into_iter().flat_map(wrappings) {
        for _ in 0..40 {
            let (to, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
            read += usize::from(dump::read(bytes.as_slice()).is_ok());
        }
    }
    assert!(read > 1000, "only {read} inputs got past the first header");
}
