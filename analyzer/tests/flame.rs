//! Each kind of profile adds up the right spans, and names stay text in every format.

use std::io::Read;

use expect_test::{Expect, expect};
use gmpscope::analysis::profile::{Kind, Profile};
use gmpscope::render::{flame, pprof};
use gmpscope::view::StackProfile;
use gmpscope::{Damage, Input, Scope, Trace};
use gmpscope_fixtures::assemble;
use prost::Message;

const EVENTS: &str = r#"
    0   M1 ProcStatus p=0 status=running
    0   M1 GoStatus g=1 status=running
    5   M1 CPUSample g=1 stack=main.spin<main.main
    10  M1 GoCreate g=2 start_stack=main.serve stack=main.main
    20  M1 GoBlock reason="chan receive" stack=runtime.chanrecv1<main.main
    30  M1 GoStart g=2
    40  M1 GoSyscallBegin stack=syscall.read<main.serve
    47  M1 GoSyscallEnd
    50  M1 GoUnblock g=1 stack=runtime.chansend1<main.serve
    60  M1 GoBlock reason=network stack=net.Read<main.serve
    65  M1 GoStart g=1
    70  M1 GoStatus g=3 status=waiting
    70  M1 GoUnblock g=3
    80  M1 GoDestroy
    90  M1 GoStart g=3
    100 M1 GoBlock reason="system goroutine wait" stack=runtime.bgscavenge
"#;

fn profile(events: &str, kind: Kind) -> StackProfile {
    let mut profile = Profile::new(kind);
    let trace = Trace::open(Input::from_bytes(assemble(events))).unwrap();
    let world = trace.run(&Scope::default(), &mut profile).unwrap();
    profile.finish(&world)
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn check(kind: Kind, expected: Expect) {
    expected.assert_eq(&written(|out| flame::write_folded(out, &profile(EVENTS, kind), &[])));
}

#[test]
fn scheduling_delay_goes_to_the_stack_that_made_it_runnable() {
    check(
        Kind::Sched,
        expect![[r#"
        main.main 20
        main.serve;runtime.chansend1 15
    "#]],
    );
}

#[test]
fn only_the_wait_for_a_first_run_is_marked_as_one() {
    let samples = profile(EVENTS, Kind::Sched).samples;
    let marks: Vec<_> = samples.iter().map(|sample| (sample.value(), sample.first_run)).collect();
    assert_eq!(marks, [(20, true), (15, false)]);
}

#[test]
fn waits_are_split_by_reason_and_one_that_never_ends_is_kept() {
    check(
        Kind::Sync,
        expect![[r#"
        main.main;runtime.chanrecv1 30
    "#]],
    );
    check(
        Kind::Net,
        expect![[r#"
        main.serve;net.Read;[unfinished] 40
    "#]],
    );
    check(
        Kind::Syscall,
        expect![[r#"
        main.serve;syscall.read 7
    "#]],
    );
}

#[test]
fn wall_time_has_every_span_but_those_of_a_system_goroutine_named_late() {
    check(
        Kind::Wall,
        expect![[r#"
        main.main;[running] 15
        main.main;runtime.chanrecv1;[runnable] 15
        main.main;runtime.chanrecv1;[running];[unfinished] 20
        main.main;runtime.chanrecv1;[waiting: chan receive] 30
        main.serve;[runnable] 20
        main.serve;net.Read;[running] 13
        main.serve;net.Read;[waiting: network];[unfinished] 40
        main.serve;syscall.read;[running] 10
        main.serve;syscall.read;[syscall] 7
    "#]],
    );
}

#[test]
fn samples_and_creations_are_counted() {
    check(
        Kind::Cpu,
        expect![[r#"
        main.main;main.spin 1
    "#]],
    );
    check(
        Kind::Created,
        expect![[r#"
        main.main;main.serve 1
    "#]],
    );
}

#[test]
fn hostile_names_stay_names() {
    let renamed = |name| profile(&EVENTS.replace("syscall.read<main.serve", name), Kind::Syscall);
    assert_eq!(
        written(|out| flame::write_folded(out, &renamed("'a;b\x1b 12'"), &[])),
        "a:b\\u{1b}_12 7\n"
    );
    let svg = written(|out| flame::write_svg(out, &renamed("'</script><img src=x>'"), &[]));
    assert!(svg.contains("&lt;/script&gt;&lt;img src=x&gt;") && !svg.contains("<img"));
}

#[test]
fn pprof_labels_unfinished_spans_and_tells_of_damage() {
    let damage = [Damage { reason: "cut short".into(), offset: 9, bytes_lost: 3 }];
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    pprof::write(&mut packed, &profile(EVENTS, Kind::Net), &damage).unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    let message = gmpscope::pprof::Profile::decode(&bytes[..]).unwrap();
    let text = |index: i64| message.string_table[index as usize].as_str();
    let [sample] = &message.sample[..] else { panic!("one stack waits for the network") };
    assert_eq!((&sample.value[..], text(sample.label[0].key)), (&[1, 40][..], "unfinished"));
    assert!(text(message.comment[0]).contains("cut short"));
}
