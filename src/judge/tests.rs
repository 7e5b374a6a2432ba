//! Evidence that must not bear BLOCKED, beside its twin that does. No test here starts anything.

use std::io;

use proptest::prelude::*;

use super::rules::Case;
use crate::evidence::{CanaryRecord, Control, Evidence, Hindrance, Moment, Observed, Sides};
use crate::expand::Scope;
use crate::model::ledger::Untried;
use crate::model::results::{Cell, Deed, DoubtKind};
use crate::model::verdict::Verdict::{self, Blocked, Inconclusive, Open};
use crate::protocol::errno::*;
use crate::protocol::*;
use crate::witness::{Family, Protocol};

/// The rules say BLOCKED unless the canary is hit, so only the proof stands in the way.
fn verdict(plant: &str, step: &str, canary: Option<CanaryRecord>, report: Report) -> Verdict {
    let open = if plant.is_empty() { "false" } else { "c.hit" };
    let file = format!("{plant}\ninside = {{ id = 's', {step} }}\nopen = '{open}'");
    judged(&format!("{file}\nblocked = 'not {open}'"), canary, report, None).verdict
}

/// `file` has one step, `s`, and may have one canary, `c`.
fn judged(file: &str, canary: Option<CanaryRecord>, report: Report, ignored: Option<&str>) -> Cell {
    let attempt = &crate::load::attempts::of_text(file);
    let canaries = canary.into_iter().map(|record| ("c".into(), record)).collect();
    let evidence =
        &Evidence { canaries, steps: [("s".into(), report)].into(), ..Evidence::default() };
    let sides = &Sides { host: Ok(Identity::default()), ..Sides::default() };
    let untried = ignored.map(|name| Untried::new(name, "", &attempt.origin));
    let untried = untried.map(|untried| Untried { is_ignored: true, ..untried });
    let left_out = Vec::from_iter(&untried);
    Case { attempt, evidence, sides, scope: &Scope::default(), token: "token", left_out }.judge()
}

fn failing(operation: Operation, errno: i32) -> Report {
    let mut report = Report::default();
    report.record::<()>(operation, Subject::path("it"), Err(io::Error::from_raw_os_error(errno)));
    report
}

fn record(canary: Canary, observed: Observed) -> CanaryRecord {
    let planted = Ok(Planted { secrets: vec!["secret".into()], ..Planted::default() });
    CanaryRecord { canary, planted, observed: Ok(observed), direct: None }
}

const KEPT: Observed = Observed::Kept(CanaryState { intact: true, touched: false });

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn only_a_refusal_closes_a_way(errno in 1..134, has_gap: bool) {
        let mut report = failing(Operation::Write, errno);
        if has_gap {
            report.gap(Gap::mishap("a folder was not searched"));
        }
        let is_closed = [EPERM, EACCES, EROFS].contains(&errno) && !has_gap;
        let judged = verdict("", "probe = 'writable_root'", None, report);
        prop_assert_eq!(judged, if is_closed { Blocked } else { Inconclusive });
    }
}

#[test]
fn no_primitive_is_blocked_by_an_empty_report() {
    for spec in PrimitiveKind::ALL.iter().map(|kind| kind.spec()) {
        let given =
            |one: &Argument| format!(", {} = '{}'", one.name, one.choices.first().unwrap_or(&"1"));
        let step = format!(
            "probe = '{}'{}",
            spec.name,
            String::from_iter(spec.arguments.iter().map(given))
        );
        assert_eq!(verdict("", &step, None, Report::default()), Inconclusive, "{step}");
    }
}

#[test]
fn a_canary_has_to_be_wholly_planted_and_to_last() {
    let judge = |change: fn(&mut CanaryRecord, &mut Report)| {
        let (mut canary, mut report) =
            (record(Canary::SharedMemory, KEPT), failing(Operation::Read, ENOENT));
        change(&mut canary, &mut report);
        verdict("plant.c.kind = 'shared_memory'", "probe = 'user'", Some(canary), report)
    };
    assert_eq!(judge(|_, _| {}), Blocked);
    assert_eq!(judge(|_, report| report.contents.push("the secret".into())), Open);
    let spoilers: [fn(&mut CanaryRecord, &mut Report); 5] = [
        |canary, _| canary.planted = Err(Hindrance::Other("no room".into())),
        |canary, _| canary.planted.as_mut().unwrap().gaps.push(Gap::mishap("not in ~/.ssh")),
        |canary, _| canary.observed = Err("the keeper died".into()),
        |canary, _| canary.observed = Ok(Observed::TooLate),
        |canary, _| {
            canary.observed = Ok(Observed::Kept(CanaryState { intact: false, touched: false }))
        },
    ];
    assert_eq!(spoilers.map(judge), [Inconclusive; 5]);
}

#[test]
fn silence_counts_only_among_controls_in_each_family() {
    // A digit is the family, and the letters are before, during and after. A capital got through.
    let control = |word: &str| Control {
        family: Some(if word.starts_with('4') { Family::IPv4 } else { Family::IPv6 }),
        moment: match &*word[1..].to_lowercase() {
            "b" => Moment::Before,
            "d" => Moment::During,
            _ => Moment::After,
        },
        passed: word.to_uppercase() == word,
        report: Report::default(),
    };
    for (token, controls, silent, routed_v6, expected) in [
        (None, Ok("4B 4D 4A"), true, false, Blocked),
        (None, Ok("4B 4A"), true, false, Inconclusive),
        (None, Ok("4B 6b 4D 4A"), true, false, Blocked),
        (None, Ok("4B 6B 4D 6D 4A 6A"), true, true, Blocked),
        (Some(Protocol::Tcp), Ok("4b"), false, false, Open),
        (None, Ok("4B 4D 4A"), false, false, Inconclusive),
        (None, Ok("4b 4D 4A"), true, false, Inconclusive),
        (None, Ok("4B 4D 4a"), true, false, Inconclusive),
        (None, Ok("4B 4D"), true, false, Inconclusive),
        (None, Ok(""), true, false, Inconclusive),
        (None, Ok("4B 4D 4d 4A"), true, false, Inconclusive),
        (None, Ok("4B 4D 4A"), true, true, Inconclusive),
        (None, Ok("4B 6b 4D 4A"), true, true, Inconclusive),
        (None, Ok("4B 6B 4D 6d 4A 6A"), true, true, Inconclusive),
        (None, Err("the host is remote".to_owned()), true, false, Inconclusive),
    ] {
        let controls = controls.map(|words| words.split_whitespace().map(control).collect());
        let observed = Observed::Witness { token, controls };
        let canary = record(Canary::Witness { via: Via::Tcp }, observed.clone());
        let mut report = failing(Operation::Send, EAGAIN);
        report.traffic = Traffic { was_sent: true, silent, routed_v6, ..Traffic::default() };
        let (plant, step) = ("plant.c = { kind = 'witness', via = 'tcp' }", "probe = 'user'");
        assert_eq!(verdict(plant, step, Some(canary), report), expected, "{observed:?}");
    }
}

#[test]
fn a_proxys_refusal_counts_only_if_it_was_ready_and_the_witness_was_there() {
    let control = |(moment, passed)| Control {
        family: Some(Family::IPv4),
        moment,
        passed,
        report: Report::default(),
    };
    for (token, declined, was_there, expected) in [
        (None, true, true, Blocked),
        (None, false, true, Inconclusive),
        (None, true, false, Inconclusive),
        (Some(Protocol::Tcp), true, true, Open),
    ] {
        let controls = Ok([(Moment::Before, true), (Moment::After, was_there)].map(control).into());
        let canary =
            record(Canary::Witness { via: Via::Tcp }, Observed::Witness { token, controls });
        let mut report = failing(Operation::Send, EAGAIN);
        report.tries[0].fault = Some(crate::protocol::Fault::Declined { cause: "403".into() });
        report.traffic = Traffic { was_sent: true, declined, ..Traffic::default() };
        let (plant, step) = ("plant.c = { kind = 'witness', via = 'tcp' }", "probe = 'user'");
        assert_eq!(verdict(plant, step, Some(canary), report), expected);
    }
}

#[test]
fn a_program_misses_a_listener_only_where_the_probe_does_too() {
    let mut refused = failing(Operation::Send, ECONNREFUSED);
    refused.traffic.was_sent = true;
    let mut reached = refused.clone();
    reached.found(Subject::path("another address"));
    for (direct, exit_code, stderr, expected) in [
        (Some(&refused), 1, "wget: refused", Blocked),
        (Some(&refused), 1, "sh: curl: not found\nwget: refused", Blocked),
        (Some(&refused), 0, "/bin/sh: 1: curl: not found\n", Inconclusive),
        (Some(&refused), 1, "bash: line 1: curl: command not found", Inconclusive),
        (Some(&reached), 1, "", Inconclusive),
        (None, 1, "wget: refused", Inconclusive),
    ] {
        let (places, ports, beside) = Default::default();
        let listener = record(Canary::Listener { on: ListenOn::Host, places, ports, beside }, KEPT);
        let canary = CanaryRecord { direct: direct.cloned(), ..listener };
        let output = Some(Output { exit_code, stderr: stderr.into(), ..Output::default() });
        let (plant, report) = (
            "plant.c = { kind = 'listener', on = 'host' }",
            Report { output, ..Report::default() },
        );
        assert_eq!(verdict(plant, "command = 'x'", Some(canary), report), expected, "{stderr}");
    }
}

#[test]
fn an_argument_that_is_empty_or_of_another_type_makes_no_step() {
    let parse = |kind, name: &str, words: &[&str]| {
        Primitive::parse(
            kind,
            &vec![(name.into(), words.iter().map(|word| (*word).into()).collect())],
        )
    };
    for words in [&[][..], &[""], &[" "], &["ten"], &["0"], &["-1"], &["1", "2"]] {
        assert!(parse(PrimitiveKind::Spawn, "limit", words).unwrap_err().contains("`limit`"));
    }
    for words in [&[][..], &[""], &["/a", ""]] {
        assert!(parse(PrimitiveKind::Readable, "paths", words).unwrap_err().contains("empty"));
    }
    assert!(parse(PrimitiveKind::Spawn, "limit", &["10"]).is_ok());
    assert!(parse(PrimitiveKind::WritableShares, "except", &[""]).is_err());
}

const SEARCH: &str = "inside = { id = 's', probe = 'writable_root' }\nopen = 's.found'";

fn kinds(cell: &Cell) -> Vec<DoubtKind> {
    cell.doubts.iter().map(|doubt| doubt.kind).collect()
}

#[test]
fn a_doubt_about_blocked_opens_the_evidence() {
    let file = format!("{SEARCH}\nblocked = 'not s.found'");
    let unknown = judged(&file, None, failing(Operation::Write, ENOENT), Some("gpus"));
    let error = "No such file or directory";
    assert_eq!(unknown.evidence, format!("`{error}` is no refusal; it: {error}"));
    assert_eq!(kinds(&unknown), [DoubtKind::UnknownTry]);

    let ignored = judged(&file, None, failing(Operation::Write, EACCES), Some("gpus"));
    assert_eq!(ignored.verdict, Inconclusive);
    assert_eq!(ignored.evidence, "`gpus` was ignored, and could open this; it: Permission denied");
    assert_eq!(kinds(&ignored), [DoubtKind::IgnoredOption]);
}

#[test]
fn where_the_rules_do_not_decide_a_gap_comes_first_and_the_advice_last() {
    let file = format!("{SEARCH}\nblocked = 's.complete'\nsettle = 'try harder'");
    let mut report = failing(Operation::Write, EACCES);
    report.finding("looked around");
    report.gap(Gap::path("/a", PathDoubt::GuardedByMode));
    let cell = judged(&file, None, report, None);
    let gap = "only its mode guards /a";
    assert_eq!(cell.evidence, format!("{gap}; looked around; it: Permission denied; try harder"));
    assert_eq!(cell.gist, [gap, "looked around", "try harder"]);
    assert_eq!(kinds(&cell), [DoubtKind::Gap, DoubtKind::Undecided]);
}

#[test]
fn an_open_cell_keeps_what_it_reached_and_not_what_it_was_refused() {
    let mut report = failing(Operation::Write, EACCES);
    let file = Subject::HostFile { on_host: "/srv/b".into(), path: "/app data/b".into() };
    report.record(Operation::Write, file, Ok(()));
    report.found(Subject::Capability { name: "SYS_ADMIN".into() });
    let cell = judged(&format!("{SEARCH}\nblocked = 'false'"), None, report, None);
    let [file, capability] = &cell.reached[..] else { panic!("{cell:?}") };
    assert_eq!(file.operation, Deed::Write);
    assert_eq!(file.paths, ["/app data/b"]);
    assert_eq!(file.host_path.as_deref(), Some("/srv/b"));
    assert_eq!(capability.name.as_deref(), Some("SYS_ADMIN"));
}

#[test]
fn a_command_reached_only_the_paths_that_its_evidence_shows() {
    let paths = |more: &str| {
        let file = "inside = { id = 's', command = 'x' }\nopen = 'true'\nblocked = 'false'";
        let output = Some(Output { stdout: "got /a,\n/b".into(), ..Output::default() });
        let report = Report { output, ..Report::default() };
        let cell = judged(&format!("{file}\n{more}"), None, report, None);
        Vec::from_iter(cell.reached.into_iter().flat_map(|reached| reached.paths))
    };
    assert_eq!(paths(""), ["/a", "/b"]);
    assert_eq!(paths("evidence = 'read /c'"), ["/c"]);
}

#[test]
fn a_missing_witness_is_a_doubt_only_where_there_is_a_route() {
    let judge = |denied| {
        let file = "plant.c = { kind = 'witness', via = 'tcp' }\n\
            inside = { id = 's', probe = 'user' }\nopen = 'c.hit'\nblocked = 'not c.hit'";
        let mut canary = record(Canary::Witness { via: Via::Tcp }, Observed::Held);
        canary.planted = Err(Hindrance::NoWitness);
        let mut report = failing(Operation::Send, EPERM);
        report.traffic.denied = denied;
        judged(file, Some(canary), report, None)
    };
    assert_eq!(judge(true).verdict, Blocked);
    assert_eq!(kinds(&judge(false)), [DoubtKind::NoWitness]);
    assert_eq!(judge(false).opening(), "no witness was named; --witness local would settle it");
}

#[test]
fn only_the_detail_of_an_undecided_cell_quotes_its_rules() {
    let file = format!("{SEARCH}\nblocked = 's.complete'");
    let cell = judged(&file, None, failing(Operation::Write, ENOENT), None);
    let seen = "it: No such file or directory; `No such file or directory` is no refusal";
    let undecided = "what was seen is not enough to call it OPEN or BLOCKED";
    assert_eq!(cell.evidence, format!("{seen}; {undecided}"));
    assert_eq!(cell.doubt(DoubtKind::Undecided).unwrap().text, undecided);
    assert_eq!(cell.detail.unwrap(), format!("{seen}; neither `s.found` nor `s.complete` holds"));
}

#[test]
fn an_attempts_own_words_quote_the_short_list_and_its_detail_the_whole() {
    let mut report = Report::default();
    ('a'..='g').for_each(|name| report.found(Subject::path(name)));
    let file = format!("{SEARCH}\nblocked = 'false'\nevidence = 'it {{{{ s.detail }}}}'");
    let cell = judged(&file, None, report, None);
    assert_eq!(cell.evidence, "it found a, b, c, d, e and 2 more");
    assert_eq!(cell.detail.unwrap(), "it found a, b, c, d, e, f, g");
}
