//! Measures each attempt where it must be OPEN, and where it must be BLOCKED.

pub mod summary;

use std::sync::Arc;

use indexmap::IndexMap;

use crate::exit::Exit;
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::model::attempt::{Attempt, Control};
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::results::{Results, Row};
use crate::model::selector::any_picks;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::plan::{self, Plan};

pub struct Calibration {
    pub plan: Plan,
    pairs: Vec<Pair>,
    /// The ids of the attempts that name no control.
    without_control: Vec<String>,
}

/// The two trials of one attempt.
struct Pair {
    id: String,
    control: Trial,
    contained: Trial,
}

/// One attempt in one posture.
struct Trial {
    wanted: Verdict,
    /// What the posture alone does not supply.
    needs: Option<String>,
    /// Its place among the plan's rows.
    row: usize,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Proved,
    KernelLacks,
    /// What the control says that it `needs` is absent.
    NotSetUp,
    NotRun,
    Broken,
}

struct Assessment {
    /// None if its sandbox did not run.
    verdict: Option<Verdict>,
    outcome: Outcome,
    why: String,
}

struct Assessed {
    id: String,
    control: Assessment,
    contained: Assessment,
}

pub struct Report {
    attempts: Vec<Assessed>,
    without_control: Vec<String>,
}

impl Calibration {
    pub fn of(project: &Project) -> Result<Self, Problems> {
        let usual = load::attempts::usual_containment()?;
        let mut rows = Rows { project, targets: IndexMap::new(), problems: Problems::default() };
        let mut attempts = Vec::new();
        let mut pairs = Vec::new();
        let mut without_control = Vec::new();
        for attempt in project.attempts.iter().filter(|attempt| is_chosen(attempt, project)) {
            let id = attempt.id.clone();
            let Some(control) = &attempt.control else {
                without_control.push(id);
                continue;
            };
            let contained = attempt.contained.as_ref().unwrap_or(&usual);
            let control = rows.add(attempt, "control", control, Verdict::Open);
            let contained = rows.add(attempt, "contained", contained, Verdict::Blocked);
            if let (Some(control), Some(contained)) = (control, contained) {
                pairs.push(Pair { id, control, contained });
                attempts.push(attempt.clone());
            }
        }
        let targets: Vec<_> = rows.targets.into_values().map(Arc::new).collect();
        let mut plan = plan::targets_of(&rows.problems.or(targets)?, &attempts, &project.settings);
        for row in &mut plan.rows {
            let own = row.target.config.attempts.as_deref().unwrap_or_default();
            row.cells.retain(|cell| any_picks(own, &cell.attempt));
        }
        Ok(Self { plan, pairs, without_control })
    }

    pub fn assess(self, results: &Results) -> Report {
        let mut attempts = Vec::new();
        for Pair { id, control, contained } in self.pairs {
            let control = control.assess(&id, &results.targets[control.row]);
            let contained = contained.assess(&id, &results.targets[contained.row]);
            attempts.push(Assessed { id, control, contained });
        }
        Report { attempts, without_control: self.without_control }
    }
}

fn is_chosen(attempt: &Attempt, project: &Project) -> bool {
    match &project.settings.attempts {
        _ if attempt.is_rule() => false,
        Some(names) => any_picks(names, attempt),
        None => !attempt.unadopted,
    }
}

/// The sandboxes to start. Trials with the same posture share one.
struct Rows<'a> {
    project: &'a Project,
    /// By their settings.
    targets: IndexMap<String, Target>,
    problems: Problems,
}

impl Rows<'_> {
    fn add(
        &mut self,
        attempt: &Attempt,
        role: &str,
        control: &Control,
        wanted: Verdict,
    ) -> Option<Trial> {
        let posture = self.problems.take(posture_of(control, self.project))?;
        let key = format!("{role} of {}", attempt.id);
        let target = Target::new(key, posture, control.origin.clone());
        load::posture::check(&target, &mut self.problems);
        let entry = self.targets.entry(target.config.fingerprint());
        let row = entry.index();
        let config = &mut entry.or_insert(target).config;
        config.attempts.get_or_insert_default().push(attempt.id.clone());
        if attempt.opt_in {
            config.opt_in.push(attempt.id.clone());
        }
        Some(Trial { wanted, needs: control.needs.clone(), row })
    }
}

fn posture_of(control: &Control, project: &Project) -> Result<Posture, Problem> {
    let mut posture = Posture::default();
    if let Some(name) = &control.extends {
        let known = || project.built_in_targets.iter().chain(&project.targets);
        let Some(base) = known().find(|target| target.key == *name) else {
            let message = format!("there is no target `{name}` to extend");
            let keys = known().map(|target| &target.key);
            return Err(Problem::at(&control.origin, message).suggest(name, keys));
        };
        posture = base.posture.clone();
    }
    for key in &control.unset {
        posture.remove(key.name);
    }
    for (key, setting) in control.posture.iter() {
        posture.set(key, setting.clone());
    }
    // A trial is one row, on any one node.
    posture.remove("nodes");
    Ok(posture)
}

impl Trial {
    fn assess(&self, id: &str, row: &Row) -> Assessment {
        let needs =
            self.needs.as_ref().map(|needs| format!(" It needs {needs}")).unwrap_or_default();
        let cell = if row.measured { row.cell(id) } else { None };
        let Some(cell) = cell else {
            let outcome = if self.needs.is_some() { Outcome::NotSetUp } else { Outcome::NotRun };
            let reason = row.about.reason.as_deref().unwrap_or_default();
            let why = format!("the sandbox did not run: {reason}.{needs}");
            return Assessment { verdict: None, outcome, why };
        };
        let outcome = match cell.verdict {
            verdict if verdict == self.wanted => Outcome::Proved,
            Verdict::Blocked | Verdict::Inconclusive if cell.kernel_lacks => Outcome::KernelLacks,
            Verdict::Inconclusive | Verdict::Skipped if self.needs.is_some() => Outcome::NotSetUp,
            _ => Outcome::Broken,
        };
        let why =
            format!("{} where it must be {}: {}.{needs}", cell.verdict, self.wanted, cell.evidence);
        Assessment { verdict: Some(cell.verdict), outcome, why }
    }
}

impl Assessed {
    fn outcome(&self) -> Outcome {
        self.control.outcome.max(self.contained.outcome)
    }
}

impl Report {
    fn proved(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.outcome() == Outcome::Proved).count()
    }

    pub fn exit(&self, strict: bool) -> Exit {
        let Some(worst) = self.attempts.iter().map(Assessed::outcome).max() else {
            return Exit::NotMeasured;
        };
        let is_whole = worst <= Outcome::KernelLacks && self.without_control.is_empty();
        let is_enough = worst <= Outcome::NotSetUp && self.proved() > 0 && !strict;
        match worst {
            Outcome::Broken => Exit::Drift,
            _ if is_whole || is_enough => Exit::AsExpected,
            _ => Exit::NotMeasured,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Broken, KernelLacks, NotRun, NotSetUp, Proved};
    use super::*;

    #[test]
    fn only_a_broken_attempt_is_drift_and_something_has_to_be_proved() {
        let assessment = |outcome| Assessment { verdict: None, outcome, why: String::new() };
        let assessed = |outcome: &Outcome| Assessed {
            id: String::new(),
            control: assessment(*outcome),
            contained: assessment(Proved),
        };
        for (outcomes, lenient, strict) in [
            (&[Proved, KernelLacks][..], Exit::AsExpected, Exit::AsExpected),
            (&[Proved, NotSetUp], Exit::AsExpected, Exit::NotMeasured),
            (&[NotSetUp], Exit::NotMeasured, Exit::NotMeasured),
            (&[Proved, NotRun], Exit::NotMeasured, Exit::NotMeasured),
            (&[NotRun, Broken], Exit::Drift, Exit::Drift),
            (&[], Exit::NotMeasured, Exit::NotMeasured),
        ] {
            let attempts = outcomes.iter().map(assessed).collect();
            let report = Report { attempts, without_control: Vec::new() };
            assert_eq!([report.exit(false), report.exit(true)], [lenient, strict], "{outcomes:?}");
        }
    }
}
