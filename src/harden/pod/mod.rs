//! Hardens a pod, by changes to its manifest or to its keys.

mod rewrite;

use std::path::Path;

use super::search::{Edits, Search};
use super::{Finding, Wishes};
use crate::causes::format;
use crate::causes::pod;
use crate::causes::pod::described::{self, Change, Home, Pod, Purpose, Step};
use crate::causes::pod::field::{self, Field};
use crate::causes::pod::rules::Rule;
use crate::causes::remedies::{Candidate, Choice};
use crate::experiment::Experiment;
use crate::load::document::Node;
use crate::load::manifest::WrittenPod;
use crate::load::source;
use crate::model::edit::{self, Edit};
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::model::verdict::Verdict;

struct Changes<'a> {
    pod: Pod<'a>,
    all: Vec<Change>,
    candidates: Vec<Candidate>,
}

pub async fn find(
    experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    before: Row,
    wishes: &Wishes,
) -> anyhow::Result<Finding> {
    let Some(pod) = Pod::of(target, Some(&before), project) else {
        anyhow::bail!("the pod of {} cannot be found in its file", target.key);
    };
    let changes = Changes::gather(pod, &before, project);
    let mut search = Search::new(experiment, &changes, before.clone(), project);
    let mut allowed = Vec::new();
    for candidate in &changes.candidates {
        let own = changes.chosen(&candidate.choice);
        let left = own.iter().find(|change| wishes.left.iter().any(|key| key == change.key));
        let objection = match left {
            Some(change) => Some(format!("--leave names {}", change.key)),
            // It may lack what it needs of the cluster, and would then spoil all the others.
            None if own.iter().any(|change| needs_the_cluster(change)) => {
                search.objection(&candidate.choice).await?
            }
            None => None,
        };
        match objection {
            Some(why) => search.reject(candidate, why),
            None => allowed.push(candidate),
        }
    }
    let harmless = search.gather(&allowed).await?;
    // A grant that opens a cell goes even where a new guard would cover for it.
    let mut removals = harmless.clone();
    removals.retain(|place| changes.all[*place].purpose != Purpose::AddsAGuard);
    if search.objection(&removals).await?.is_some() {
        removals.clear();
    }
    let causes = search.trim(removals, &Choice::new()).await?;
    let rest = search.trim(harmless, &causes.choice).await?;
    let mut after = search.measure(&rest.choice).await?;
    pod::fill_in(&mut after, target, project);

    let needed = causes.needed.into_iter().chain(rest.needed);
    let credited = Vec::from_iter(needed.map(|needed| search.credit(needed, &after)));
    let mut finding = search.finding(after, credited, None);
    if !finding.changes.is_empty() {
        changes.propose(&rest.choice, wishes.output.as_deref(), &mut finding)?;
    }
    Ok(finding)
}

fn needs_the_cluster(change: &Change) -> bool {
    change.steps.iter().any(|step| matches!(step, Step::Elsewhere(_)))
}

impl<'a> Changes<'a> {
    fn gather(pod: Pod<'a>, before: &Row, project: &Project) -> Self {
        let mut gathered = Self { pod, all: Vec::new(), candidates: Vec::new() };
        for cell in before.attempts.iter().filter(|cell| cell.verdict == Verdict::Open) {
            let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else {
                continue;
            };
            for rule in pod::rules_for(attempt, cell, &gathered.pod) {
                // No policy is applied and no profile installed, but the default one can be tried.
                // A variable stays, since the workload that needs it is not run.
                if rule.policy.is_some() || rule.variables {
                    continue;
                }
                let rule = Rule { default_from: None, ..rule };
                let mut changes =
                    pod::changes(&gathered.pod, &rule, &cell.reached).unwrap_or_default();
                changes.retain(|change| change.key != "security_opt" || !needs_the_cluster(change));
                gathered.add(&cell.id, changes);
            }
        }
        gathered
    }

    fn add(&mut self, attempt: &str, changes: Vec<Change>) {
        let mut choice = Choice::new();
        for change in changes {
            let known = self.all.iter().position(|known| known.steps == change.steps);
            choice.insert(known.unwrap_or(self.all.len()));
            if known.is_none() {
                self.all.push(change);
            }
        }
        match self.candidates.iter_mut().find(|known| known.choice == choice) {
            Some(known) => known.attempts.push(attempt.into()),
            None if choice.is_empty() => {}
            None => self.candidates.push(Candidate { choice, attempts: vec![attempt.into()] }),
        }
    }

    fn chosen(&self, choice: &Choice) -> Vec<&Change> {
        choice.iter().map(|place| &self.all[*place]).collect()
    }

    fn fields(&self, choice: &Choice) -> Vec<&Field> {
        let steps = self.chosen(choice).into_iter().flat_map(|change| &change.steps);
        steps
            .filter_map(|it| if let Step::Field(field) = it { Some(field) } else { None })
            .collect()
    }

    fn key_edits(&self, choice: &Choice) -> Vec<&Edit> {
        let steps = self.chosen(choice).into_iter().flat_map(|change| &change.steps);
        steps.filter_map(|it| if let Step::Key(edit) = it { Some(edit) } else { None }).collect()
    }

    /// What importing the changed manifest would alter in the target.
    fn imported_edits(&self, choice: &Choice) -> Option<Vec<Edit>> {
        let (old, fields) = (&self.pod.written, self.fields(choice));
        if fields.is_empty() {
            return Some(Vec::new());
        }
        let object = field::applied(&fields, old);
        if self.pod.home != Home::Manifest {
            return Some(vec![pod::template_edit(object)]);
        }
        let new =
            WrittenPod::of(Node::from_json(&object, &old.object.origin), old.container_name())?;
        Some(edit::between(&old.imported()?, &new.imported()?))
    }

    /// The manifest's changes are shown as a diff, and saved as the whole file. What a target file
    /// has to say, or is asked for by the name of `output`, is proposed as one.
    fn propose(
        &self,
        choice: &Choice,
        output: Option<&Path>,
        finding: &mut Finding,
    ) -> anyhow::Result<()> {
        let Pod { target, written, home, .. } = &self.pod;
        let fields = self.fields(choice);
        let asks_for_a_target = output.is_some_and(|path| source::has_extension(path, &["toml"]));
        if *home != Home::Manifest || fields.is_empty() || asks_for_a_target {
            finding.proposal = Some(format::proposal(target, &self.vary(choice)?, output));
            return Ok(());
        }
        let rewritten = rewrite::manifest(written, &field::applied(&fields, written));
        let mut shown = rewritten.shown;
        let in_keys = self.key_edits(choice);
        if !in_keys.is_empty() {
            shown += &format::proposal(target, &edit::vary(target, in_keys), None);
        }
        finding.proposal = Some(shown);
        finding.whole_file = Some(rewritten.text);
        Ok(())
    }
}

impl Edits for Changes<'_> {
    fn vary(&self, choice: &Choice) -> anyhow::Result<Target> {
        let Some(imported) = self.imported_edits(choice) else {
            anyhow::bail!("the changed pod of {} cannot be read", self.pod.target.key);
        };
        Ok(edit::vary(self.pod.target, imported.iter().chain(self.key_edits(choice))))
    }

    fn instruction(&self, place: usize) -> String {
        let Change { steps, origin, .. } = &self.all[place];
        let words = self.pod.words(steps, origin);
        match described::line_of(origin) {
            Some(line) if self.pod.home == Home::Manifest => format!("{line}: {words}"),
            _ => words,
        }
    }

    fn merit(&self, place: usize) -> usize {
        match self.all[place].purpose {
            Purpose::Unmounts => 0,
            Purpose::AddsAGuard => 1,
            Purpose::RemovesAGrant => 2,
        }
    }
}
