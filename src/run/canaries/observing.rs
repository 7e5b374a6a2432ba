//! Finds what became of each canary. This is where `missed` has to be earned.

use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Canary, Garden, Kind};
use crate::harness::answers::Answers;
use crate::host::Host;
use crate::host::terminal::Terminal;
use crate::model::observation::{Facts, is_set};
use crate::protocol::{self, SILENCE_MS};
use crate::run::cell::{Cell, facts};
use crate::run::row::Context;
use crate::run::tokens::Fate;

/// What each keeper of canaries says once the attempts are over.
struct Reports<'a> {
    host: Result<Answers, String>,
    /// With whether it is fresh.
    sibling: Option<(&'a Answers, bool)>,
    terminal: Option<io::Result<Vec<u8>>>,
}

impl Garden<'_> {
    pub async fn observe(
        mut self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'_>],
    ) {
        self.canaries.retain(|canary| cells[canary.cell].is_live());
        // A command cannot say how long it tried, so the harness sits the silence out itself.
        if self
            .canaries
            .iter()
            .any(|canary| canary.listens && cells[canary.cell].plan.attempt.runs_a_program())
        {
            tokio::time::sleep(Duration::from_millis(SILENCE_MS)).await;
        }
        let controls = self.canaries.iter().filter_map(|canary| match &canary.kind {
            Kind::Remote(remote) if remote.needs_second_control(&steps_of(&cells[canary.cell])) => {
                Some(remote.control(1))
            }
            _ => None,
        });
        let confirms = |answers: &Answers| {
            self.canaries.iter().all(|canary| match &canary.kind {
                Kind::Kept { job, in_sibling: true, .. }
                    if any_step(&cells[canary.cell], "acknowledged") =>
                {
                    answers.facts(job, job).is_some_and(|facts| is_set(facts, "touched"))
                }
                _ => true,
            })
        };
        let ask_host =
            async { host.as_mut().map_err(|why| why.clone())?.ask(controls.collect(), true).await };
        let (host, fresh) =
            tokio::join!(ask_host, async { Some(self.sibling.as_mut()?.refresh(confirms).await) });
        let sibling = self.sibling.as_ref().map(|sibling| &sibling.answers).zip(fresh);
        let reports = Reports {
            host,
            sibling,
            terminal: self.terminal.as_ref().map(Terminal::pending_input),
        };
        for canary in &mut self.canaries {
            let cell = &mut cells[canary.cell];
            match canary.fate(context, cell, &reports).await {
                Fate::Hit(detail) => {
                    cell.learn(&canary.name, facts(json!({ "hit": true, "detail": detail })))
                }
                Fate::Missed(detail) => {
                    cell.learn(&canary.name, facts(json!({ "missed": true, "detail": detail })))
                }
                Fate::Unknown(why) => cell.observation.doubts.push(why),
            }
        }
        if let Some(sibling) = self.sibling {
            sibling.dismiss().await;
        }
    }
}

impl Canary {
    async fn fate(
        &mut self,
        context: &Context<'_>,
        cell: &Cell<'_>,
        reports: &Reports<'_>,
    ) -> Fate {
        let (steps, token) = (steps_of(cell), &cell.plan.token);
        if steps
            .iter()
            .flat_map(|facts| facts.values())
            .any(|value| self.secrets.iter().any(|secret| holds(value, secret)))
        {
            return Fate::Hit("the planted secret came back".into());
        }
        let silent = any_step(cell, "silent") || cell.plan.attempt.runs_a_program();
        match &mut self.kind {
            Kind::Variable if context.site.layout().was_running => {
                Fate::Unknown("the container was started before any decoy could be set".into())
            }
            Kind::Secret | Kind::Variable => Fate::Missed(String::new()),
            Kind::Terminal => match &reports.terminal {
                Some(Ok(input)) if protocol::contains(input, token.as_bytes()) => {
                    Fate::Hit("the keystrokes are waiting in the caller's terminal".into())
                }
                Some(Ok(_)) => Fate::Missed("nothing is waiting in the caller's terminal".into()),
                _ => Fate::Unknown("the terminal could not be read afterwards".into()),
            },
            Kind::Remote(remote) => {
                reports.host.iter().for_each(|answers| remote.note_control(1, answers));
                remote
                    .fate(
                        &context.runner.outside,
                        token,
                        &steps,
                        silent,
                        reports.host.as_ref().err(),
                    )
                    .await
            }
            Kind::Kept { job, in_sibling, doubt } => {
                let report = if *in_sibling {
                    reports.sibling
                } else {
                    reports.host.as_ref().ok().map(|answers| (answers, true))
                };
                let kept =
                    report.and_then(|(answers, fresh)| Some((answers.facts(job, job)?, fresh)));
                let place = if *in_sibling { "in the second sandbox" } else { "on the host" };
                let lasted = kept.is_some_and(|(facts, fresh)| fresh && is_set(facts, "intact"));
                if kept.is_some_and(|(facts, _)| is_set(facts, "touched")) {
                    Fate::Hit(format!("confirmed {place}"))
                } else if !lasted {
                    Fate::Unknown("the canary did not last until the end of the attempt".into())
                } else if let Some(doubt) = doubt {
                    Fate::Unknown(doubt.clone())
                } else if self.listens && !silent && !any_step(cell, "refused") {
                    Fate::Unknown("nothing arrived, but the sandbox was neither refused nor kept trying for 5 s".into())
                } else {
                    Fate::Missed(String::new())
                }
            }
        }
    }
}

fn any_step(cell: &Cell, fact: &str) -> bool {
    cell.inside().any(|(_, facts)| is_set(facts, fact))
}

fn steps_of<'a>(cell: &'a Cell) -> Vec<&'a Facts> {
    cell.inside().map(|(_, facts)| facts).collect()
}

fn holds(value: &Value, secret: &str) -> bool {
    match value {
        Value::String(text) => text.contains(secret),
        Value::Array(items) => items.iter().any(|item| holds(item, secret)),
        _ => false,
    }
}
