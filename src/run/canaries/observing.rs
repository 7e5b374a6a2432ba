//! Asks the host to show that the outside is up while the attempts run, and each canary's keeper
//! what it saw once they are over.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::endpoints;
use super::planting::{Canaries, Entry, Keeper, ask_host};
use super::remote::Remote;
use crate::evidence::{Moment, Observed};
use crate::harness::answers::Answers;
use crate::host::Host;
use crate::protocol::{Canary, CanaryState, Job, Plan, SILENCE_MS};
use crate::run::by_hand::Vigil;
use crate::run::cell::Cell;
use crate::run::context::Context;

/// With a control's own time limit, it is shorter than the silence.
const CONTROL_INTERVAL: Duration = Duration::from_millis(1800);

/// What the keepers had to say once the attempts were over.
struct Sightings {
    on_host: Result<Answers, String>,
    /// The sibling's latest report settles all its canaries.
    is_sibling_fresh: bool,
    /// The terminal's pending input, if that could be read.
    typed: Option<Vec<u8>>,
}

impl Canaries<'_> {
    pub async fn with_controls<T>(
        &self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        vigil: Option<&mut Vigil>,
        work: impl Future<Output = T>,
    ) -> T {
        let mut remotes = Vec::new();
        for entry in &self.entries {
            // With no network, only a relayed proxy can keep a sandbox waiting.
            let may_wait = !context.layout().network.is_offline || entry.canary.is_by_proxy();
            if may_wait && let Keeper::Remote(remote) = &entry.keeper {
                remotes.push(remote.as_ref());
            }
        }
        match host {
            Ok(host) if !remotes.is_empty() || vigil.is_some() => {
                let over = CancellationToken::new();
                let work = work.inspect(|_| over.cancel());
                let (outcome, ()) = tokio::join!(work, control_until(&over, &remotes, host, vigil));
                outcome
            }
            _ => work.await,
        }
    }

    pub async fn observe(
        mut self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'_>],
    ) {
        self.entries.retain(|entry| cells[entry.cell].is_live());
        // A program may leave something behind that goes on trying.
        let may_be_late = self
            .entries
            .iter()
            .any(|entry| entry.canary.listens() && cells[entry.cell].plan.attempt.runs_a_program());
        if may_be_late {
            sleep(Duration::from_millis(SILENCE_MS)).await;
        }
        let mut sightings = self.ask_keepers(host, cells).await;
        for entry in &self.entries {
            let cell = &mut cells[entry.cell];
            let observed = match &entry.keeper {
                Keeper::Remote(remote) => {
                    observe_remote(remote, entry, cell, context, &mut sightings.on_host).await
                }
                Keeper::Probe => self.observe_kept(entry, &sightings),
                Keeper::Harness => observe_held(entry, cell, context, host, &sightings).await,
            };
            cell.evidence.canaries[&entry.plant.name].observed = observed;
        }
        if let Some(sibling) = self.sibling {
            sibling.dismiss().await;
        }
    }

    async fn ask_keepers(
        &mut self,
        host: &mut Result<Host, String>,
        cells: &[Cell<'_>],
    ) -> Sightings {
        let plan = Plan { observe: true, jobs: self.last_controls(cells), ..Plan::default() };
        let settles_all = |answers: &Answers, is_fresh: bool| {
            let mut its_own = self.entries.iter().filter(|entry| entry.canary.is_in_sibling());
            its_own.all(|entry| settles(answers, is_fresh, entry, &cells[entry.cell]))
        };
        let ask_sibling = async {
            match &mut self.sibling {
                Some(sibling) => sibling.refresh(settles_all).await,
                None => false,
            }
        };
        let (on_host, is_sibling_fresh) = tokio::join!(ask_host(host, plan), ask_sibling);
        let typed = self.terminal.as_ref().and_then(|terminal| terminal.pending_input().ok());
        Sightings { on_host, is_sibling_fresh, typed }
    }

    fn last_controls(&self, cells: &[Cell]) -> Vec<Job> {
        let mut jobs = Vec::new();
        for entry in &self.entries {
            if let Keeper::Remote(remote) = &entry.keeper
                && !remote.is_settled_by(cells[entry.cell].inside())
            {
                jobs.extend(remote.control(Moment::After));
            }
        }
        jobs
    }

    fn observe_kept(&self, entry: &Entry, sightings: &Sightings) -> Result<Observed, String> {
        let state = match &self.sibling {
            Some(sibling) if entry.canary.is_in_sibling() => {
                let state = state_in(&sibling.answers, entry)?;
                // An old report does not show that the canary was there to the end.
                CanaryState { intact: state.intact && sightings.is_sibling_fresh, ..state }
            }
            _ => state_in(sightings.on_host.as_ref()?, entry)?,
        };
        Ok(Observed::Kept(state))
    }
}

/// A round is never cut short, since the keeper's input has to stay whole.
async fn control_until(
    over: &CancellationToken,
    remotes: &[&Remote],
    host: &mut Host,
    mut vigil: Option<&mut Vigil>,
) {
    loop {
        let is_over = over.run_until_cancelled(sleep(CONTROL_INTERVAL)).await.is_none();
        if let Some(vigil) = &mut vigil {
            vigil.look(host).await;
        }
        if is_over {
            return;
        }
        let jobs = remotes.iter().flat_map(|remote| remote.control(Moment::During)).collect();
        let Ok(mut said) = host.ask(Plan { jobs, ..Plan::default() }).await else { return };
        for remote in remotes {
            remote.note_controls(&mut said);
        }
    }
}

/// A token that has arrived settles it. One that was acknowledged is yet to be reported.
fn settles(answers: &Answers, is_fresh: bool, entry: &Entry, cell: &Cell) -> bool {
    let has_arrived = answers.observed.get(&entry.id).is_some_and(|state| state.touched);
    has_arrived || (is_fresh && !cell.has_succeeded())
}

fn state_in(answers: &Answers, entry: &Entry) -> Result<CanaryState, String> {
    let state = answers.observed.get(&entry.id).ok_or("its keeper did not report")?;
    Ok(*state)
}

async fn observe_remote(
    remote: &Remote,
    entry: &Entry<'_>,
    cell: &Cell<'_>,
    context: &Context<'_>,
    on_host: &mut Result<Answers, String>,
) -> Result<Observed, String> {
    let mut controlled = match on_host {
        Ok(said) => {
            remote.note_controls(said);
            Ok(())
        }
        Err(why) => Err(why.clone()),
    };
    if entry.canary.is_by_proxy()
        && cell.inside().any(|step| step.traffic.has_proxy)
        && let Ok(planted) = &cell.evidence.canaries[&entry.plant.name].planted
        && !planted.name.is_empty()
    {
        controlled = controlled.and(context.outside.check_name(&planted.name).await);
    }
    let mut observed = remote.observe(context.outside, &cell.plan.token, controlled).await?;
    if context.layout().is_alone() && matches!(observed, Observed::Server { .. }) {
        observed = Observed::Uncompared;
    }
    Ok(observed)
}

/// For a canary that the harness looks after itself.
async fn observe_held(
    entry: &Entry<'_>,
    cell: &Cell<'_>,
    context: &Context<'_>,
    host: &mut Result<Host, String>,
    sightings: &Sightings,
) -> Result<Observed, String> {
    match &entry.canary {
        Canary::Endpoints { places } => {
            let tried = Vec::from_iter(cell.inside().flat_map(|step| step.contents.clone()));
            endpoints::control(&places.words, &tried, host).await?;
            Ok(Observed::Held)
        }
        Canary::Terminal => match &sightings.typed {
            Some(bytes) => Ok(Observed::Terminal { input: String::from_utf8_lossy(bytes).into() }),
            None => Err("the terminal could not be read afterwards".into()),
        },
        Canary::Variable if context.layout().start.was_running => Ok(Observed::TooLate),
        _ => Ok(Observed::Held),
    }
}
