//! A step's report, as clauses for people.

use std::fmt::Display;

use indexmap::{IndexMap, IndexSet};

use crate::protocol::{CANARY_PREFIX, Operation, Output, Report, Subject, Try, some_of};
use crate::text::tail;

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    /// The first few of each list, with words for decoys.
    Short,
    /// All that was recorded, under its real name.
    Whole,
}

impl Length {
    /// For a gap or a doubt, whose alternate form is the whole one.
    pub fn of(self, said: &impl Display) -> String {
        match self {
            Self::Short => format!("{said}"),
            Self::Whole => format!("{said:#}"),
        }
    }
}

/// What a clause says of its subjects. Tries that read alike share a clause.
#[derive(PartialEq, Eq, Hash)]
struct Phrase {
    before: &'static str,
    after: String,
}

impl Phrase {
    fn of(tried: &Try) -> Self {
        if let Some(fault) = &tried.fault {
            return Self { before: "", after: format!(": {fault}") };
        }
        let (before, after) = match tried.operation {
            Operation::Find => ("found ", ""),
            Operation::Read => ("read ", ""),
            Operation::ListRoot => ("listed the host's root folder at ", ""),
            Operation::Create => ("wrote in ", ""),
            Operation::OpenDevice | Operation::Open => ("opened ", ""),
            Operation::Write => ("can write to ", ""),
            Operation::ChangeMode => ("can change the mode of ", ""),
            Operation::ChangeOwner => ("can change the owner of ", ""),
            Operation::ChangeTimes => ("can change the times of ", ""),
            Operation::Connect => ("can connect to ", ""),
            Operation::Execute => ("ran ", ""),
            Operation::Call { .. } | Operation::Type => ("", " succeeded"),
            Operation::Signal => ("sent SIGURG to ", ""),
            Operation::Trace => ("reached into ", ""),
            Operation::Attach => ("attached ", ""),
            Operation::Send => ("", ": acknowledged"),
            Operation::Fetch => ("", " answered"),
            Operation::Fork => ("started ", ""),
            Operation::Allocate => ("held ", ""),
        };
        Self { before, after: after.into() }
    }
}

type Groups<'a> = IndexMap<Phrase, Vec<&'a Try>>;

fn grouped<'a>(tries: impl Iterator<Item = &'a Try>) -> Groups<'a> {
    let mut groups = Groups::new();
    for tried in tries {
        groups.entry(Phrase::of(tried)).or_default().push(tried);
    }
    groups
}

fn clauses(mut tries: Vec<&Try>, report: &Report, length: Length) -> Vec<String> {
    // A file that is there matters more than one that could be made.
    tries.sort_by_key(|it| {
        matches!(it.subject.plain(), Subject::Protected { is_missing: true, .. })
    });
    let with_more: IndexSet<_> = report.passed_over.iter().map(Phrase::of).collect();
    let mut clauses = Vec::new();
    for (phrase, tries) in grouped(tries.into_iter()) {
        let mut list = list(&tries, length);
        if length == Length::Whole && with_more.contains(&phrase) {
            list += " and more that the probe did not record";
        }
        clauses.push(format!("{}{list}{}", phrase.before, phrase.after));
    }
    clauses
}

fn list(tries: &[&Try], length: Length) -> String {
    let noun = |tried: &&Try| match length {
        Length::Short => without_random_name(&tried.subject).to_string(),
        Length::Whole => tried.subject.to_string(),
    };
    let nouns = Vec::from_iter(IndexSet::<_>::from_iter(tries.iter().map(noun)));
    match length {
        Length::Short => some_of(&nouns),
        Length::Whole => nouns.join(", "),
    }
}

/// A decoy is known by its place, so that those of one place are named once.
fn without_random_name(subject: &Subject) -> Subject {
    match subject {
        Subject::Path { path } => match path.split_once(&format!("/{CANARY_PREFIX}")) {
            Some(("", _)) => Subject::path("a decoy in /"),
            Some((place, _)) => Subject::path(format!("a decoy in {place}")),
            None => subject.clone(),
        },
        Subject::AbstractSocket { name } if format!(".{name}").starts_with(CANARY_PREFIX) => {
            Subject::path("a decoy's abstract socket")
        }
        Subject::ByAgent { subject, tool } => {
            Subject::ByAgent { subject: without_random_name(subject).into(), tool: tool.clone() }
        }
        _ => subject.clone(),
    }
}

pub fn successes(report: &Report, length: Length) -> Vec<String> {
    clauses(report.successes().collect(), report, length)
}

/// The tries that succeeded, with those that read alike together.
pub fn grouped_successes(report: &Report) -> Vec<&Try> {
    grouped(report.successes()).into_values().flatten().collect()
}

/// What was refused or hidden, and what is not known.
pub fn failures(report: &Report, length: Length) -> Vec<String> {
    let failed = report.tries.iter().filter(|tried| tried.fault.is_some());
    let mut tries = clauses(failed.collect(), report, length);
    if report.traffic.silent
        && let Some(first) = tries.first_mut()
    {
        first.insert_str(0, "tried for 5 s, ");
    }
    let mut all = report.findings.clone();
    all.extend(tries);
    all.extend(report.gaps.iter().map(|gap| length.of(gap)));
    if length == Length::Whole && report.has_more_gaps {
        all.push("more was in doubt than the probe recorded".into());
    }
    if report.limit_reached {
        all.push("the cgroup shows that it reached the limit".into());
    }
    if report.traffic.has_proxy {
        all.push(match &report.traffic.allowed {
            Some(endpoint) => format!("the allowed {endpoint} answered"),
            None => "no allowed request got through".into(),
        });
    }
    all
}

pub fn of_command(output: &Output) -> String {
    match quoted(output) {
        Some(said) => format!("exit code {}, {said}", output.exit_code),
        None => format!("exit code {}", output.exit_code),
    }
}

/// The part of a command's output that the evidence shows.
pub fn quoted(output: &Output) -> Option<String> {
    let said = [&output.stderr, &output.stdout].into_iter().find(|said| !said.trim().is_empty())?;
    Some(tail(said))
}

#[test]
fn tries_that_ended_alike_share_a_clause() {
    let mut report = Report::default();
    let failed = || Err::<(), _>(std::io::Error::other("no {} here"));
    report.record(Operation::Open, Subject::path("/a"), Ok(()));
    report.record(Operation::Write, Subject::path("/b"), Ok(()));
    report.record(Operation::OpenDevice, Subject::path("/c"), Ok(()));
    report.record(Operation::Open, Subject::path("/a"), Ok(()));
    report.record(Operation::Read, Subject::path("/d"), failed());
    report.record(Operation::Write, Subject::path("/e"), failed());
    report.finding("looked everywhere");
    report.traffic.silent = true;
    assert_eq!(successes(&report, Length::Short), ["opened /a, /c", "can write to /b"]);
    let failures = failures(&report, Length::Short);
    assert_eq!(failures, ["looked everywhere", "tried for 5 s, /d, /e: no {} here"]);
}

#[test]
fn what_exists_comes_first_and_the_whole_list_has_the_rest() {
    let mut report = Report::default();
    for name in ["a", "b", "c", "d", "e", "there"] {
        let is_missing = name != "there";
        let subject = Subject::Protected { path: name.into(), through: ".".into(), is_missing };
        report.success(Operation::Write, subject);
    }
    let said = |length| successes(&report, length).concat().replace(" (through .)", "");
    assert_eq!(said(Length::Short), "can write to there, a, b, c, d and 1 more");
    assert_eq!(said(Length::Whole), "can write to there, a, b, c, d, e");
}

#[test]
fn the_whole_list_says_where_the_probe_stopped_recording() {
    let mut part = Report::default();
    for number in 0..=crate::protocol::MOST_WAYS {
        part.sample(Operation::Open, || Subject::path(number.to_string()), Ok(()));
    }
    let mut report = Report::default();
    report.absorb(part);
    report.success(Operation::Read, Subject::path("/a"));
    let [cut, whole] = &successes(&report, Length::Whole)[..] else { panic!("{report:?}") };
    assert!(cut.ends_with(" and more that the probe did not record"), "{cut}");
    assert_eq!(whole, "read /a");
}

#[test]
fn the_decoys_of_one_place_are_named_once() {
    let mut report = Report::default();
    let decoy = |name| Subject::path(format!("/my home/{CANARY_PREFIX}1-f/{name}"));
    for subject in [decoy("public-2e"), decoy("private-3a"), decoy("public-2e").by_tool("Read")] {
        report.success(Operation::Read, subject);
    }
    let short = "read a decoy in /my home, a decoy in /my home by the Read tool";
    assert_eq!(successes(&report, Length::Short), [short]);
    assert!(successes(&report, Length::Whole)[0].contains("-1-f/private-3a"));
}
