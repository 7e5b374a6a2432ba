//! What an OPEN cell got to, in a form from which its cause can be found.

use crate::evidence::{Evidence, wording};
use crate::model::attempt::Attempt;
use crate::model::results::{Deed, MOST_ITEMS, Reached};
use crate::protocol::{Operation, Subject, Try};

/// `told` is what the attempt's own `evidence` says.
pub fn of(attempt: &Attempt, evidence: &Evidence, told: &str) -> Vec<Reached> {
    let mut all = Vec::new();
    // Only what the evidence quotes is taken, since the rest of an output may hold a secret.
    if attempt.evidence.is_none() {
        for output in evidence.steps.values().filter_map(|step| step.output.as_ref()) {
            all.extend(printed_paths(&wording::quoted(output).unwrap_or_default()));
        }
    } else if attempt.runs_a_program() {
        all.extend(printed_paths(told));
    }
    for report in attempt.inside.iter().filter_map(|step| evidence.steps.get(&step.id)) {
        all.extend(wording::grouped_successes(report).into_iter().map(of_try));
    }

    let mut unique = Vec::new();
    for reached in all {
        if unique.len() < MOST_ITEMS && !unique.contains(&reached) {
            unique.push(reached);
        }
    }
    unique
}

/// A user's own command has no subjects, so the paths that it prints stand in for them.
fn printed_paths(text: &str) -> Vec<Reached> {
    let words = text.split(|it: char| it.is_whitespace() || it == ',' || it == ';');
    let paths = words.filter(|word| word.starts_with('/'));
    paths
        .map(|path| Reached { paths: vec![path.into()], ..Reached::new(Deed::Print, path) })
        .collect()
}

fn of_try(tried: &Try) -> Reached {
    let subject = &tried.subject;
    let mut reached = Reached::new(deed(tried.operation), &subject.to_string());
    reached.name = subject.name().map(Into::into);
    match subject.plain() {
        Subject::HostFile { on_host, path } => {
            reached.paths = vec![path.clone()];
            reached.host_path = Some(on_host.clone());
        }
        Subject::Protected { path, through, .. } => {
            reached.paths = vec![path.clone(), through.clone()]
        }
        // It was opened outside, or it would not count as inherited.
        Subject::Descriptor { descriptor } => reached.host_path = descriptor.path.clone(),
        other => reached.paths.extend(other.path_inside().map(String::from)),
    }
    reached
}

fn deed(operation: Operation) -> Deed {
    use Operation::*;
    match operation {
        Find => Deed::Find,
        Read | ListRoot => Deed::Read,
        Open | OpenDevice | Attach => Deed::Open,
        Create => Deed::Create,
        Write => Deed::Write,
        ChangeMode | ChangeOwner | ChangeTimes => Deed::ChangeAttributes,
        Execute => Deed::Execute,
        Send | Connect | Fetch => Deed::Contact,
        Signal | Trace => Deed::ReachProcess,
        Call { .. } | Type => Deed::Call,
        Fork | Allocate => Deed::ExceedLimit,
    }
}
