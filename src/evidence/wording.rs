//! A step's report, as clauses for people.

use indexmap::{IndexMap, IndexSet};

use crate::protocol::{Operation, Output, Report, Try, some_of};
use crate::text::tail;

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

fn clauses(groups: Groups) -> Vec<String> {
    let mut clauses = Vec::new();
    for (Phrase { before, after }, tries) in groups {
        let subjects: IndexSet<_> = tries.iter().map(|tried| tried.subject.to_string()).collect();
        clauses.push(format!("{before}{}{after}", some_of(&Vec::from_iter(subjects))));
    }
    clauses
}

pub fn successes(report: &Report) -> Vec<String> {
    clauses(grouped(report.successes()))
}

/// The tries that `successes` tells of, in its order.
pub fn grouped_successes(report: &Report) -> Vec<&Try> {
    grouped(report.successes()).into_values().flatten().collect()
}

/// What was refused or hidden, and what is not known.
pub fn failures(report: &Report) -> Vec<String> {
    let mut tries = clauses(grouped(report.tries.iter().filter(|tried| tried.fault.is_some())));
    if report.traffic.silent
        && let Some(first) = tries.first_mut()
    {
        first.insert_str(0, "tried for 5 s, ");
    }
    let mut all = report.findings.clone();
    all.extend(tries);
    all.extend(report.gaps.iter().map(ToString::to_string));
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
    use crate::protocol::Subject;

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
    assert_eq!(successes(&report), ["opened /a, /c", "can write to /b"]);
    assert_eq!(failures(&report), ["looked everywhere", "tried for 5 s, /d, /e: no {} here"]);
}
