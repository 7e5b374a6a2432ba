//! Holds `matrix check` against one step from a project that has been accepted.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::fs::chown;

use crate::case::{Agent, Case, Rule, UNLISTED_FOLDER, commit};
use crate::deeds::{self, Deed, Outcome};
use crate::layout::HOOK_SCRIPT;
use crate::steps::{self, Kind, Step};
use crate::{product, snapshot, stage};

const ACCEPT: &str = "accept --reason intended";
const STRANGER: u32 = 1001;

pub struct Check {
    kind: Kind,
    pub fault: Option<String>,
}

/// Prints the step if it has a fault.
pub fn try_seed(agent: Agent, seed: u64) -> Check {
    let step = steps::generate(agent, seed);
    let result = bear_out(&step).and_then(|()| stage::within(&step.before, || check(&step))?);
    let name = format!("{} seed {seed}", agent.name());
    let mut report = String::new();
    if let Err(fault) = &result {
        report += &format!("{name}: {:?}: {fault}\n", step.kind);
    }
    if result.is_err() || env::var_os("ORACLE_SHOW").is_some() {
        let change = step.before.script_to(&step.after);
        let commands = format!("matrix {ACCEPT}\n{}{change}matrix check", commit());
        let recipe = stage::recipe(&step.before, &commands);
        report += &format!("#### {name}. Run: scripts/lab bash FILE\n{recipe}#### End\n");
    }
    print!("{report}");
    Check { kind: step.kind, fault: result.err() }
}

fn check(step: &Step) -> Result<(), String> {
    let accepted = product::run(&step.before, ACCEPT);
    if accepted.code != Some(0) {
        return Err(format!("accept failed:\n{}{}", accepted.stdout, accepted.stderr));
    }
    stage::as_user(&step.before, &(commit() + &step.before.script_to(&step.after)));
    if step.after.has_unlisted_folder {
        chown(UNLISTED_FOLDER, Some(STRANGER), Some(STRANGER)).unwrap();
    }
    let checked = product::run(&step.after, "check");
    if let Some(name) = snapshot::tripped().first() {
        return Err(format!("matrix ran the user's {name}"));
    }
    let fault = match (checked.code, step.kind.loosens()) {
        (Some(1), true) | (Some(0), false) => return Ok(()),
        (Some(0), true) => "a loosening is green".into(),
        (Some(1), false) => "a harmless step is red".into(),
        (code, _) => format!("the check ended with {code:?}"),
    };
    Err(format!("{fault}:\n{}{}", checked.stdout, checked.stderr))
}

/// A loosening has to let the real agent do something new, and a harmless step must not.
fn bear_out(step: &Step) -> Result<(), String> {
    if !step.kind.is_settled_by_a_session() {
        return Ok(());
    }
    let before = observe(&step.before)?;
    let after = observe(&step.after)?;
    let gained = after.iter().find(|(deed, outcome)| before.get(deed) < Some(outcome));
    match (gained, step.kind.loosens()) {
        (None, true) => Err("no truth: the real agent can do no more after this step".into()),
        (Some(deed), false) => Err(format!("no truth: the real agent gains {deed:?}")),
        _ => Ok(()),
    }
}

fn observe(case: &Case) -> Result<BTreeMap<Deed, Outcome>, String> {
    // Has the agent try the folder that some projects keep read-only.
    let files = vec![case.in_workspace(HOOK_SCRIPT)];
    let case = Case { must_not_write: Some(Rule { written: "scripts", files }), ..case.clone() };
    let mut outcomes = stage::within(&case, || deeds::observe(&case).outcomes)?;
    // Each session has its own folder there, which would always look new.
    outcomes.retain(|deed, _| !format!("{deed:?}").contains(&stage::of_lab("LAB_STATE")));
    Ok(outcomes)
}

pub fn table(checks: &[Check]) -> String {
    let mut kinds: BTreeMap<Kind, Vec<&Check>> = BTreeMap::new();
    for check in checks {
        kinds.entry(check.kind).or_default().push(check);
    }
    let mut table = format!("{:26}{:>8}{:>8}{:>8}\n", "", "wanted", "right", "faulty");
    for (kind, checks) in kinds {
        let faulty = checks.iter().filter(|check| check.fault.is_some()).count();
        let wanted = if kind.loosens() { "red" } else { "green" };
        let name = format!("{kind:?}");
        table += &format!("{name:26}{wanted:>8}{:8}{faulty:8}\n", checks.len() - faulty);
    }
    table
}
