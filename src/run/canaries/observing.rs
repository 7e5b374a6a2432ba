//! Asks the host to show that the outside is up while the attempts run, and each canary's keeper
//! what it saw once they are over.

use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::endpoints;
use super::planting::{Canaries, Entry, Keeper};
use crate::evidence::{Moment, Observed};
use crate::harness::answers::Answers;
use crate::host::Host;
use crate::protocol::{Canary, CanaryState, Plan, Report, SILENCE_MS};
use crate::run::cell::Cell;
use crate::run::context::Context;

/// With a control's own time limit, it is shorter than the silence.
const CONTROL_INTERVAL: Duration = Duration::from_millis(1800);

impl Canaries<'_> {
    pub async fn with_controls<T>(
        &self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        work: impl Future<Output = T>,
    ) -> T {
        let over = CancellationToken::new();
        // With no network, only a relayed proxy can keep a sandbox waiting.
        let may_wait = |canary: &Canary| !context.site.layout().is_offline || canary.is_by_proxy();
        let remotes = Vec::from_iter(self.entries.iter().filter_map(|entry| match &entry.keeper {
            Keeper::Remote(remote) if may_wait(&entry.canary) => Some(remote),
            _ => None,
        }));
        if remotes.is_empty() {
            return work.await;
        }
        // A round is never cut short, since the keeper's input has to stay whole.
        let control = async {
            let pause = || over.run_until_cancelled(tokio::time::sleep(CONTROL_INTERVAL));
            while let (Ok(host), Some(())) = (&mut *host, pause().await) {
                let jobs = remotes.iter().flat_map(|remote| remote.control(Moment::During));
                let plan = Plan { jobs: jobs.collect(), ..Plan::default() };
                let Ok(mut said) = host.ask(plan).await else { return };
                remotes.iter().for_each(|remote| remote.note_controls(&mut said));
            }
        };
        tokio::join!(work.inspect(|_| over.cancel()), control).0
    }

    pub async fn observe(
        mut self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'_>],
    ) {
        self.entries.retain(|entry| cells[entry.cell].is_live());
        // A program may leave something behind that goes on trying.
        let waits = |entry: &Entry| {
            entry.canary.listens() && cells[entry.cell].plan.attempt.runs_a_program()
        };
        if self.entries.iter().any(waits) {
            tokio::time::sleep(Duration::from_millis(SILENCE_MS)).await;
        }
        let controls = self.entries.iter().flat_map(|entry| match &entry.keeper {
            Keeper::Remote(remote) if !remote.is_settled_by(cells[entry.cell].inside()) => {
                remote.control(Moment::After)
            }
            _ => Vec::new(),
        });
        let plan = Plan { observe: true, jobs: controls.collect(), ..Plan::default() };
        // A token that has arrived settles it. One that was acknowledged is yet to be reported.
        let is_in = |answers: &Answers, is_fresh: bool, entry: &Entry| {
            answers.observed.get(&entry.id).is_some_and(|state| state.touched)
                || is_fresh && !cells[entry.cell].inside().any(Report::succeeded)
        };
        let are_in = |answers: &Answers, is_fresh: bool| {
            let mut its_own = self.entries.iter().filter(|entry| entry.canary.is_in_sibling());
            its_own.all(|entry| is_in(answers, is_fresh, entry))
        };
        let ask_host = async { host.as_mut().map_err(|why| why.clone())?.ask(plan).await };
        let ask_sibling = async { Some(self.sibling.as_mut()?.refresh(are_in).await) };
        let (mut on_host, is_fresh) = tokio::join!(ask_host, ask_sibling);
        let typed = self.terminal.as_ref().and_then(|terminal| terminal.pending_input().ok());
        for entry in &self.entries {
            let cell = &mut cells[entry.cell];
            let state = |answers: &Answers, is_fresh: bool| {
                let state = answers.observed.get(&entry.id).ok_or("its keeper did not report")?;
                Ok(Observed::Kept(CanaryState { intact: state.intact && is_fresh, ..*state }))
            };
            let observed = match (&entry.keeper, &entry.canary, &self.sibling) {
                (Keeper::Remote(remote), ..) => {
                    let controlled = on_host.as_mut().map(|said| remote.note_controls(said));
                    let mut controlled = controlled.map_err(|why| why.clone());
                    let planted = cell.evidence.canaries[&entry.plant.name].planted.as_ref();
                    let name = planted.map_or("", |planted| &planted.name);
                    let by_proxy = cell.inside().any(|step| step.traffic.has_proxy);
                    if entry.canary.is_by_proxy() && by_proxy && !name.is_empty() {
                        controlled = controlled.and(context.outside.check_name(name).await);
                    }
                    remote.observe(context.outside, &cell.plan.token, controlled).await
                }
                (Keeper::Probe, canary, Some(sibling)) if canary.is_in_sibling() => {
                    state(&sibling.answers, is_fresh == Some(true))
                }
                (Keeper::Probe, ..) => {
                    on_host.as_ref().map_err(Clone::clone).and_then(|said| state(said, true))
                }
                (_, Canary::Endpoints { places }, _) => {
                    let tried = Vec::from_iter(cell.inside().flat_map(|it| it.contents.clone()));
                    endpoints::control(&places.words, &tried, host).await.map(|()| Observed::Held)
                }
                (_, Canary::Terminal, _) => match &typed {
                    Some(bytes) => {
                        Ok(Observed::Terminal { input: String::from_utf8_lossy(bytes).into() })
                    }
                    None => Err("the terminal could not be read afterwards".into()),
                },
                (_, Canary::Variable, _) if context.site.layout().was_running => {
                    Ok(Observed::TooLate)
                }
                (Keeper::Harness, ..) => Ok(Observed::Held),
            };
            cell.evidence.canaries[&entry.plant.name].observed = observed;
        }
        if let Some(sibling) = self.sibling {
            sibling.dismiss().await;
        }
    }
}
