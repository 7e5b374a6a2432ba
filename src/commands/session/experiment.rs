//! Measures variations of one target, for `explain` and `harden`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Session;
use crate::commands::options::{Measuring, Selection};
use crate::commands::progress::Detail;
use crate::judge::effect;
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::model::config::SandboxKind;
use crate::model::edit::{self, Edit};
use crate::model::project::Project;
use crate::model::resources::Network;
use crate::model::results::{Row, Status};
use crate::model::target::Target;
use crate::plan;

/// Which target, on which attempts.
#[derive(clap::Args)]
pub struct Subject {
    /// A target's key, or a file that `run` takes
    #[arg(value_name = "TARGET", required_unless_present = "command", conflicts_with = "command")]
    name: Option<String>,
    /// Which one, when the file holds several targets
    #[arg(long, value_name = "KEY", alias = "targets")]
    target: Option<String>,
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B", alias = "attempt")]
    attempts: Vec<String>,
    /// Measure a file or command without these options, which would be refused
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// A `docker run` command, in place of TARGET
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn is_path(name: &str) -> bool {
    Path::new(name).is_file()
        || name.starts_with('.')
        || name.contains('/')
        || [".toml", ".yaml", ".yml", ".json"].iter().any(|kind| name.ends_with(kind))
}

impl Subject {
    pub fn load(self, measuring: Measuring) -> anyhow::Result<(Project, Arc<Target>)> {
        let Self { name, target, attempts, ignore, command } = self;
        let (files, key) = match name {
            Some(name) if is_path(&name) => (vec![name.into()], None),
            key => (Vec::new(), key),
        };
        if let (Some(key), Some(_)) = (&key, &target) {
            let problem = format!("--target chooses within a file, and there is no file {key}");
            return Err(Problem::new(problem).into());
        }
        let targets = Vec::from_iter(target.clone());
        let project =
            Selection { files, targets, attempts, ignore, command }.load(measuring.flags())?;
        let built_in = project.built_in_targets.iter().filter(|_| key.is_some());
        let known: Vec<_> = project.targets.iter().chain(built_in).collect();
        let target = choose(&known, key.or(target).as_deref())?;
        check_can_vary(&target)?;
        Ok((project, target))
    }
}

fn choose(known: &[&Arc<Target>], key: Option<&str>) -> Result<Arc<Target>, Problem> {
    let keys: indexmap::IndexSet<_> = known.iter().map(|target| target.key.as_str()).collect();
    let found = match (key, known) {
        (Some(key), _) => known
            .iter()
            .find(|target| target.key == key)
            .ok_or_else(|| Problem::new(format!("there is no target `{key}`")).suggest(key, &keys)),
        (None, [only]) => Ok(only),
        (None, _) => Err(Problem::new(format!("the file holds {} targets", known.len()))
            .fix(format!("choose one with --target: {}", Vec::from_iter(keys).join(", ")))),
    };
    found.map(|target| Arc::clone(target))
}

fn check_can_vary(target: &Target) -> Result<(), Problem> {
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
            "write each variation as a settings file, and compare them with `matrix run`",
        ),
        SandboxKind::RunningContainer(_) | SandboxKind::RunningPod(_) => (
            "its container is already running",
            "name the file that the container was started from",
        ),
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
}

impl<'a> Experiment<'a> {
    pub fn new(session: &'a Session, project: &'a Project, target: &'a Target) -> Self {
        Self { session, project, target, rows: HashMap::new() }
    }

    /// How many postures have been measured.
    pub fn size(&self) -> usize {
        self.rows.len()
    }

    /// The target as it is. Nothing can be learnt from its variations unless it runs.
    pub async fn baseline(&mut self) -> anyhow::Result<Row> {
        let row = self.one(Vec::new()).await?;
        let reason = row.about.reason.as_deref().unwrap_or_default();
        anyhow::ensure!(row.measured, "{} could not be measured: {reason}", row.key);
        Ok(row)
    }

    pub async fn one(&mut self, edits: Vec<&Edit>) -> anyhow::Result<Row> {
        Ok(self.each([edits]).await?.remove(0))
    }

    /// A row for each list of edits.
    pub async fn each(
        &mut self,
        variations: impl IntoIterator<Item = Vec<&Edit>>,
    ) -> anyhow::Result<Vec<Row>> {
        let (mut names, mut new) = (Vec::new(), IndexMap::new());
        for edits in variations {
            let varied = edit::vary(self.target, edits);
            let name = varied.config.fingerprint();
            if let Some(row) = refusal(&varied) {
                self.rows.insert(name.clone(), row);
            } else if !self.rows.contains_key(&name) {
                new.insert(name.clone(), Arc::new(varied));
            }
            names.push(name);
        }
        let (new_names, targets): (Vec<_>, Vec<_>) = new.into_iter().unzip();
        let mut rows = Vec::new();
        for batch in targets.chunks(if self.runs_alone() { 1 } else { usize::MAX }) {
            let plan = plan::targets_of(batch, &self.project.attempts, &self.project.settings);
            rows.extend(self.session.rows(&plan, Detail::TotalOnly).await);
            anyhow::ensure!(
                !self.session.is_interrupted(),
                "interrupted before there was an answer"
            );
        }
        anyhow::ensure!(
            rows.len() == targets.len(),
            "{} runs on several hosts: narrow it to one",
            self.target.key
        );
        for (row, target) in rows.iter_mut().zip(&targets) {
            self.settle(row, target).await;
        }
        self.rows.extend(new_names.into_iter().zip(rows));
        Ok(names.iter().map(|name| self.rows[name].clone()).collect())
    }

    /// A proof that was lost to load would change the answer, so such a row is measured again,
    /// alone.
    async fn settle(&self, row: &mut Row, target: &Arc<Target>) {
        let (usual, mut in_vain) = (self.rows.get(&self.target.config.fingerprint()), 0);
        while in_vain < 2 && effect::is_doubtful(row, usual) && !self.session.is_interrupted() {
            let mut plan = plan::targets_of(
                std::slice::from_ref(target),
                &self.project.attempts,
                &self.project.settings,
            );
            let is_proved =
                |id: &str| row.measured && row.cell(id).is_some_and(|it| it.verdict.is_proved());
            plan.rows[0].cells.retain(|cell| !is_proved(&cell.attempt.id));
            let again = self.session.rows(&plan, Detail::TotalOnly).await.remove(0);
            in_vain += usize::from(!effect::settle(row, again));
        }
    }

    /// Two copies at once would compete for what the target sets up, or for its subnets.
    fn runs_alone(&self) -> bool {
        let has_subnet = |network: &Network| !network.subnets.is_empty();
        !self.target.config.setup.is_empty()
            || match &self.target.config.sandbox {
                SandboxKind::Container(container) => container.networks.values().any(has_subnet),
                _ => false,
            }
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
