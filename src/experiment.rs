//! Measures variations of one target, for `explain` and `harden`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::judge::effect;
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::model::config::SandboxKind;
use crate::model::edit::{self, Edit};
use crate::model::project::Project;
use crate::model::results::{Row, Status};
use crate::model::target::Target;
use crate::plan::{self, Plan};
use crate::session::{Detail, Session};

/// How often a row may be measured again and prove nothing more.
const MOST_VAIN_REPEATS: usize = 2;

pub fn check_can_vary(target: &Target) -> Result<(), Problem> {
    let (why, fix) = match target.config.sandbox {
        SandboxKind::Sourced => {
            ("it is described from documents", "name a target that is measured")
        }
        SandboxKind::Wrapper(_) => (
            "its settings are the words of a wrapper",
            "write each variation as a target, and compare them with `matrix run`",
        ),
        SandboxKind::Agent(_) => (
            "its settings are a coding agent's",
            "`matrix run` names the rules that let something out, and `matrix harden` measures the fixes",
        ),
        SandboxKind::RunningContainer(_) | SandboxKind::RunningPod(_) => (
            "its container is already running",
            "name the file that the container was started from",
        ),
        SandboxKind::Surrounding | SandboxKind::Manual => {
            ("`matrix` does not start it", "name the file that the sandbox was started from")
        }
        SandboxKind::Container(_) | SandboxKind::Pod(_) => return Ok(()),
    };
    Err(Problem::new(format!("`{}` cannot be varied: {why}", target.key)).fix(fix))
}

pub struct Experiment<'a> {
    session: &'a Session,
    project: &'a Project,
    target: &'a Target,
    /// By settings, so that no posture is measured twice.
    rows: HashMap<String, Row>,
    /// The settings of those on which only some attempts were made.
    sampled: HashSet<String>,
}

impl<'a> Experiment<'a> {
    pub fn new(session: &'a Session, project: &'a Project, target: &'a Target) -> Self {
        Self { session, project, target, rows: HashMap::new(), sampled: HashSet::new() }
    }

    /// How many postures have been measured.
    pub fn size(&self) -> usize {
        self.rows.len() + self.sampled.iter().filter(|it| !self.rows.contains_key(*it)).count()
    }

    /// The target as it is. Nothing can be learnt from its variations unless it runs.
    pub async fn baseline(&mut self) -> anyhow::Result<Row> {
        let row = self.rows_of([self.target.clone()]).await?.remove(0);
        let reason = row.about.reason.as_deref().unwrap_or_default();
        anyhow::ensure!(row.measured, "{} could not be measured: {reason}", row.key);
        Ok(row)
    }

    /// A row for each list of edits.
    pub async fn each(
        &mut self,
        variations: impl IntoIterator<Item = Vec<&Edit>>,
    ) -> anyhow::Result<Vec<Row>> {
        let target = self.target;
        self.rows_of(variations.into_iter().map(|edits| edit::vary(target, edits))).await
    }

    pub async fn rows_of(
        &mut self,
        variations: impl IntoIterator<Item = Target>,
    ) -> anyhow::Result<Vec<Row>> {
        self.rows_with(variations, None).await
    }

    /// With `only`, a row may lack every cell but those attempts' and the requirements.
    pub async fn rows_with(
        &mut self,
        variations: impl IntoIterator<Item = Target>,
        only: Option<&[String]>,
    ) -> anyhow::Result<Vec<Row>> {
        let mut fingerprints = Vec::new();
        let mut unmeasured = IndexMap::new();
        for varied in variations {
            let fingerprint = varied.config.fingerprint();
            if let Some(row) = refusal(&varied) {
                self.rows.insert(fingerprint.clone(), row);
            } else if !self.rows.contains_key(&fingerprint) {
                unmeasured.insert(fingerprint.clone(), Arc::new(varied));
            }
            fingerprints.push(fingerprint);
        }
        let rows = self.measure(&Vec::from_iter(unmeasured.values().cloned()), only).await?;
        let new: HashMap<_, _> = unmeasured.into_keys().zip(rows).collect();
        let row = |it: &String| new.get(it).unwrap_or_else(|| &self.rows[it]).clone();
        let all = fingerprints.iter().map(row).collect();
        match only {
            Some(_) => self.sampled.extend(new.into_keys()),
            None => self.rows.extend(new),
        }
        Ok(all)
    }

    async fn measure(
        &self,
        targets: &[Arc<Target>],
        only: Option<&[String]>,
    ) -> anyhow::Result<Vec<Row>> {
        let mut rows = Vec::new();
        for batch in targets.chunks(if self.runs_alone() { 1 } else { usize::MAX }) {
            rows.extend(self.session.rows(&self.plan(batch, only), Detail::TotalOnly).await);
            if self.session.is_interrupted() {
                anyhow::bail!("interrupted before there was an answer");
            }
        }
        if rows.len() != targets.len() {
            anyhow::bail!("{} runs on several hosts: narrow it to one", self.target.key);
        }
        for (row, target) in rows.iter_mut().zip(targets) {
            self.settle(row, target, only).await;
        }
        Ok(rows)
    }

    fn plan(&self, targets: &[Arc<Target>], only: Option<&[String]>) -> Plan {
        let mut attempts = self.project.attempts.clone();
        attempts.retain(|it| it.requirement || only.is_none_or(|ids| ids.contains(&it.id)));
        plan::targets_of(targets, &attempts, &self.project.settings)
    }

    /// A proof that was lost to load would change the answer, so such a row is measured again,
    /// alone.
    async fn settle(&self, row: &mut Row, target: &Arc<Target>, only: Option<&[String]>) {
        let usual = self.rows.get(&self.target.config.fingerprint());
        let mut in_vain = 0;
        while in_vain < MOST_VAIN_REPEATS
            && effect::is_doubtful(row, usual)
            && !self.session.is_interrupted()
        {
            let mut plan = self.plan(std::slice::from_ref(target), only);
            let is_proved =
                |id: &str| row.measured && row.cell(id).is_some_and(|it| it.verdict.is_proved());
            plan.rows[0].cells.retain(|cell| !is_proved(&cell.attempt.id));
            let again = self.session.rows(&plan, Detail::TotalOnly).await.remove(0);
            if !effect::settle(row, again) {
                in_vain += 1;
            }
        }
    }

    /// Two copies at once would compete for what the target sets up, or for its subnets.
    fn runs_alone(&self) -> bool {
        let config = &self.target.config;
        let has_subnet = match &config.sandbox {
            SandboxKind::Container(its) => its.networks.values().any(|it| !it.subnets.is_empty()),
            _ => false,
        };
        has_subnet || !config.setup.is_empty()
    }
}

/// The row of a variation that would not load.
fn refusal(target: &Target) -> Option<Row> {
    let mut problems = Problems::default();
    load::posture::check(target, &mut problems);
    let mut row = Row { key: target.key.clone(), status: Status::Failed, ..Row::default() };
    row.about.reason = Some(problems.0.into_iter().next()?.message);
    Some(row)
}
