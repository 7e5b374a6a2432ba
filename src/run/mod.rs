//! Schedules the rows, gathers their evidence and cleans up. It prints and decides nothing.

mod again;
mod agent;
mod by_hand;
mod canaries;
mod cell;
mod context;
mod inside;
mod jobs;
mod row;
mod settings_folders;
mod sibling;

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

pub use crate::backend::Activity;
use crate::backend::{self, Resources};
use crate::evidence::Measurement;
use crate::harness::stage::Stage;
use crate::host::outside::{Note, Outside};
use crate::model::results::Status;
use crate::model::settings::Settings;
use crate::plan::{Plan, RowPlan};
use row::Row;

pub enum Event<'a> {
    /// What a row is busy with.
    Progress {
        key: &'a str,
        doing: Activity,
    },
    Finished {
        row: &'a RowPlan,
        measurement: &'a Measurement,
    },
}

/// What rows need, kept across any number of plans.
pub struct Runner {
    pub resources: Resources,
    outside: Outside,
    /// Rows that have not finished when this fires are marked as interrupted.
    interrupt: CancellationToken,
}

impl Runner {
    pub async fn open(settings: &Settings, interrupt: CancellationToken) -> anyhow::Result<Self> {
        let stage = Stage::new().map_err(|error| {
            anyhow::anyhow!("cannot put the probe in a temporary folder: {error}")
        })?;
        Ok(Self::on(stage, settings, interrupt).await)
    }

    /// One that writes nothing, and can measure only the sandbox in which it runs.
    pub async fn inside(settings: &Settings, interrupt: CancellationToken) -> Self {
        Self::on(Stage::none(), settings, interrupt).await
    }

    async fn on(stage: Stage, settings: &Settings, interrupt: CancellationToken) -> Self {
        let resources = Resources::new(settings.clone(), stage);
        Self { outside: Outside::find(&resources).await, resources, interrupt }
    }

    /// How the outside is observed.
    pub fn notes(&self) -> &[Note] {
        &self.outside.notes
    }

    /// The plan with a row for each host, where a target asks for several.
    pub async fn spread(&self, plan: &Plan) -> Plan {
        let mut rows = Vec::new();
        for row in &plan.rows {
            let spreading = backend::spread(&row.target);
            match self.interrupt.run_until_cancelled(spreading).await.flatten() {
                Some(targets) => rows.extend(targets.into_iter().map(|it| row.again(it.into()))),
                None => rows.push(row.clone()),
            }
        }
        Plan { rows, attempts: plan.attempts.clone(), left_out: plan.left_out.clone() }
    }

    /// What `judge` makes of each row's measurement, in the rows' order whatever the timing. It is
    /// called as each row ends, so that no evidence is kept while others run.
    pub async fn measure<T>(
        &self,
        rows: &[RowPlan],
        listener: &dyn Fn(Event),
        judge: impl Fn(&RowPlan, &Measurement) -> T,
    ) -> Vec<T> {
        let measure = async |(index, row): (usize, &RowPlan)| {
            let measurement = self.measure_row(row, listener).await;
            listener(Event::Finished { row, measurement: &measurement });
            (index, judge(row, &measurement))
        };
        let mut measured: Vec<_> = stream::iter(rows.iter().enumerate())
            .map(measure)
            .buffer_unordered(self.resources.settings.jobs)
            .collect()
            .await;
        measured.sort_by_key(|(index, _)| *index);
        measured.into_iter().map(|(_, judged)| judged).collect()
    }

    async fn measure_row(&self, plan: &RowPlan, listener: &dyn Fn(Event)) -> Measurement {
        if let Some(why) = plan.target.unreadable() {
            let reason = Some(why.into());
            return Measurement { status: Status::Failed, reason, ..Measurement::default() };
        }
        if plan.target.is_sourced() {
            return Measurement { status: Status::Sourced, ..Measurement::default() };
        }
        let Self { resources, outside, interrupt } = self;
        let progress = |doing| listener(Event::Progress { key: &plan.target.key, doing });
        Row { resources, outside, interrupt, plan, progress: &progress }.measure().await
    }

    pub async fn close(self) {
        self.outside.close().await;
    }
}

/// Removes what dead runs left, in sandboxes' places and on this machine, and says what that was.
pub async fn clean(
    targets: &[std::sync::Arc<crate::model::target::Target>],
    dry_run: bool,
) -> Vec<Result<String, String>> {
    [backend::clean(targets, dry_run).await, crate::host::leftovers::clean(dry_run)].concat()
}
