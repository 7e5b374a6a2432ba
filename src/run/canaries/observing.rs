//! Asks each canary's keeper what it saw, once the attempts are over.

use std::time::Duration;

use super::planting::{Canaries, Entry, Keeper};
use crate::evidence::Observed;
use crate::harness::answers::Answers;
use crate::host::Host;
use crate::protocol::{Canary, CanaryState, Plan, Report, SILENCE_MS};
use crate::run::cell::Cell;
use crate::run::context::Context;

impl Canaries<'_> {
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
        let controls = self.entries.iter().filter_map(|entry| match &entry.keeper {
            Keeper::Remote(remote) if remote.needs_second_control(cells[entry.cell].inside()) => {
                Some(remote.control(1))
            }
            _ => None,
        });
        let plan = Plan { observe: true, jobs: controls.collect(), ..Plan::default() };
        // A sibling's report of a token that it has acknowledged may still be on its way.
        let is_in = |answers: &Answers, entry: &Entry| {
            let is_due =
                entry.canary.is_in_sibling() && cells[entry.cell].inside().any(Report::succeeded);
            !is_due || answers.observed.get(&entry.id).is_some_and(|state| state.touched)
        };
        let are_in = |answers: &Answers| self.entries.iter().all(|entry| is_in(answers, entry));
        let ask_host = async { host.as_mut().map_err(|why| why.clone())?.ask(plan).await };
        let ask_sibling = async { Some(self.sibling.as_mut()?.refresh(are_in).await) };
        let (mut on_host, is_fresh) = tokio::join!(ask_host, ask_sibling);
        let typed = self.terminal.as_ref().and_then(|terminal| terminal.pending_input().ok());
        for entry in &mut self.entries {
            let cell = &mut cells[entry.cell];
            let state = |answers: &Answers, is_fresh: bool| {
                let state = answers.observed.get(&entry.id).ok_or("its keeper did not report")?;
                Ok(Observed::Kept(CanaryState { intact: state.intact && is_fresh, ..*state }))
            };
            let observed = match (&mut entry.keeper, &entry.canary, &self.sibling) {
                (Keeper::Remote(remote), ..) => {
                    let controlled = on_host.as_mut().map(|said| _ = remote.note_control(1, said));
                    let controlled = controlled.map_err(|why| why.clone());
                    remote.observe(context.outside, &cell.plan.token, controlled).await
                }
                (Keeper::Probe, canary, Some(sibling)) if canary.is_in_sibling() => {
                    state(&sibling.answers, is_fresh == Some(true))
                }
                (Keeper::Probe, ..) => {
                    on_host.as_ref().map_err(Clone::clone).and_then(|said| state(said, true))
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
