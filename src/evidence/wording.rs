//! A step's report, as clauses for people.

use indexmap::{IndexMap, IndexSet};

use crate::protocol::{Operation, Output, Report, Try, some_of};
use crate::text::tail;

/// One clause for each group of tries that ended alike.
fn grouped<'a>(tries: impl Iterator<Item = &'a Try>) -> Vec<String> {
    let mut groups: IndexMap<_, IndexSet<_>> = IndexMap::new();
    for tried in tries {
        let pattern = match &tried.fault {
            Some(fault) => format!("{{}}: {fault}"),
            None => success(tried.operation).into(),
        };
        groups.entry(pattern).or_default().insert(tried.subject.to_string());
    }
    let clause = |(pattern, subjects): (String, IndexSet<_>)| {
        pattern.replacen("{}", &some_of(&Vec::from_iter(subjects)), 1)
    };
    groups.into_iter().map(clause).collect()
}

fn success(operation: Operation) -> &'static str {
    match operation {
        Operation::Find => "found {}",
        Operation::Read => "read {}",
        Operation::ListRoot => "listed the host's root folder at {}",
        Operation::Create => "wrote in {}",
        Operation::OpenDevice | Operation::Open => "opened {}",
        Operation::Write => "can write to {}",
        Operation::ChangeMode => "can change the mode of {}",
        Operation::ChangeOwner => "can change the owner of {}",
        Operation::ChangeTimes => "can change the times of {}",
        Operation::Connect => "can connect to {}",
        Operation::Execute => "ran {}",
        Operation::Call { .. } | Operation::Type => "{} succeeded",
        Operation::Signal => "sent SIGURG to {}",
        Operation::Trace => "reached into {}",
        Operation::Attach => "attached {}",
        Operation::Send => "{}: acknowledged",
        Operation::Fetch => "{} answered",
        Operation::Fork => "started {}",
        Operation::Allocate => "held {}",
    }
}

pub fn successes(report: &Report) -> Vec<String> {
    grouped(report.successes())
}

/// What was refused or hidden, and what is not known.
pub fn failures(report: &Report) -> Vec<String> {
    let mut clauses = report.findings.clone();
    let mut tries = grouped(report.tries.iter().filter(|tried| tried.fault.is_some()));
    if let Some(first) = tries.first_mut().filter(|_| report.traffic.silent) {
        first.insert_str(0, "tried for 5 s, ");
    }
    clauses.append(&mut tries);
    clauses.extend(report.gaps.iter().map(ToString::to_string));
    clauses
        .extend(report.limit_reached.then(|| "the cgroup shows that it reached the limit".into()));
    if report.traffic.has_proxy {
        let passed = report.traffic.allowed.as_ref().map(|to| format!("the allowed {to} answered"));
        clauses.push(passed.unwrap_or("no allowed request got through".into()));
    }
    clauses
}

pub fn of_command(output: &Output) -> String {
    let said = [&output.stderr, &output.stdout].into_iter().find(|said| !said.trim().is_empty());
    let said = said.map(|said| format!(", {}", tail(said))).unwrap_or_default();
    format!("exit code {}{said}", output.exit_code)
}
