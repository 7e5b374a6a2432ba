//! Plants a row's canaries, and tells each cell where its own are.

use super::remote::{self, Remote};
use super::{endpoints, places};
use crate::backend::Failure;
use crate::evidence::{CanaryRecord, Hindrance, Moment};
use crate::harness::answers::Answers;
use crate::host::Host;
use crate::host::outside::web_address;
use crate::host::terminal::Terminal;
use crate::model::attempt::{Action, Plant};
use crate::owner::Owner;
use crate::protocol::{
    self, Canary, DECOY_VARIABLE, Gap, Job, KeyFingerprint, Plan, Planted, Planting, Via,
};
use crate::run::cell::Cell;
use crate::run::context::Context;
use crate::run::sibling::Sibling;
use crate::text::{random_hex, tail};
use crate::witness;

const SHORTEST_KEY: usize = 16;

/// Who looks after a canary.
pub enum Keeper {
    Harness,
    /// The probe on the host, or the one in a sibling.
    Probe,
    Remote(Box<Remote>),
}

pub struct Entry<'a> {
    /// Its place among the row's cells.
    pub cell: usize,
    pub plant: &'a Plant,
    pub canary: Canary,
    /// Names it to its keeper, and is the token of the probe's own try.
    pub id: String,
    pub keeper: Keeper,
}

#[derive(Default)]
pub struct Canaries<'a> {
    pub entries: Vec<Entry<'a>>,
    /// It also marks the probe's processes, for the attempts that look for them.
    pub nonce: String,
    pub terminal: Option<Terminal>,
    pub sibling: Option<Sibling<'a>>,
}

/// A canary for which the harness has done its part, and a probe may still have to do its own.
struct Prepared<'a> {
    entry: Entry<'a>,
    planted: Result<Planted, Hindrance>,
}

/// The error is why the host is out of reach, or why it did not answer.
pub async fn ask_host(host: &mut Result<Host, String>, plan: Plan) -> Result<Answers, String> {
    match host {
        Ok(host) => host.ask(plan).await,
        Err(why) => Err(why.clone()),
    }
}

impl<'a> Canaries<'a> {
    pub async fn plant(
        context: &Context<'a>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'a>],
    ) -> Result<Self, Failure> {
        let mut canaries = Self { nonce: random_hex(6), ..Self::default() };
        let mut on_host = Plan::default();
        let mut in_sibling = Plan::default();
        let mut prepared = Vec::new();
        for (index, cell) in cells.iter_mut().enumerate() {
            for plant in &cell.plan.attempt.plants {
                let canary = match cell.canary(plant) {
                    Ok(canary) => canary,
                    Err(problem) => {
                        cell.fail(problem);
                        continue;
                    }
                };
                let plan = if canary.is_in_sibling() { &mut in_sibling } else { &mut on_host };
                let id = witness::new_token();
                let mut entry = Entry { cell: index, plant, canary, id, keeper: Keeper::Harness };
                let planted = canaries.prepare(context, host, cell, &mut entry, plan).await;
                // A later canary's arguments may name it.
                cell.reveal(plant, &planted.clone().unwrap_or_default());
                prepared.push(Prepared { entry, planted });
            }
        }

        let (mut answers, sibling) =
            tokio::join!(ask_host(host, on_host), Sibling::start(context, in_sibling));
        let mut sibling = match sibling {
            Err(Failure::Misplaced) => return Err(Failure::Misplaced),
            other => other.map_err(|why| format!("the second sandbox could not be used: {why}")),
        };

        let host_root = host.as_ref().map(|host| host.identity.root.clone()).unwrap_or_default();
        for Prepared { entry, planted } in prepared {
            let answers = if entry.canary.is_in_sibling() {
                sibling.as_mut().map(|sibling| &mut sibling.answers)
            } else {
                answers.as_mut()
            };
            let mut planted = planted.and_then(|planted| Ok(confirm(&entry, planted, answers)?));
            if let Ok(planted) = &mut planted {
                planted.host_root = host_root.clone();
            }
            canaries.enter(&mut cells[entry.cell], entry, planted);
        }
        canaries.sibling = sibling.ok();
        Ok(canaries)
    }

    /// Does what the harness can do itself, and adds to `plan` what a probe has to do.
    async fn prepare(
        &mut self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        cell: &Cell<'_>,
        entry: &mut Entry<'_>,
        plan: &mut Plan,
    ) -> Result<Planted, Hindrance> {
        let mut planted = Planted::default();
        match &entry.canary {
            Canary::Witness { via } => {
                let servers = &context.outside.servers;
                let takes_servers = *via == Via::Tcp && !cell.plan.attempt.runs_a_program();
                let remote = if takes_servers && !servers.is_empty() {
                    Remote::servers(servers.clone())
                } else if context.resources.settings.witness.is_none() {
                    return Err(no_witness(context));
                } else {
                    remote::at_witness(context.outside, *via, context.layout(), &mut planted.gaps)?
                };
                keep_remotely(remote, context, cell, entry, plan, &mut planted).await;
            }
            Canary::Server { address } => {
                let remote = Remote::servers(vec![web_address(address).await?]);
                keep_remotely(remote, context, cell, entry, plan, &mut planted).await;
            }
            Canary::Variable => {
                planted.name = DECOY_VARIABLE.into();
                planted.marker = protocol::hex(self.nonce.as_bytes());
                planted.secrets = vec![context.resources.decoy.clone()];
            }
            Canary::Endpoints { places } => {
                planted.addresses = endpoints::addresses(&places.words, context.layout()).await;
                if let Err(why) = endpoints::control(&places.words, &planted.addresses, host).await
                {
                    planted.gaps.push(Gap::mishap(why));
                }
            }
            Canary::Key { hook } => planted = key(context, cell, hook).await?,
            Canary::Terminal => self.terminal = Some(open_terminal(context, cell)?),
            kept => {
                let canary = if !kept.is_in_sibling() {
                    let host = host.as_ref().map_err(String::clone)?;
                    places::within_reach(kept, context, host, &mut planted)?
                } else if let Some(why) = &context.layout().start.no_sibling {
                    return Err(why.clone().into());
                } else {
                    kept.clone()
                };
                plan.plantings.push(Planting {
                    id: entry.id.clone(),
                    canary,
                    token: cell.plan.token.clone(),
                    owner: Owner::this_run().to_string(),
                    user: context.layout().start.user.clone(),
                    decoy: context.resources.decoy.clone(),
                });
                entry.keeper = Keeper::Probe;
            }
        }
        Ok(planted)
    }

    /// Tells the cell how the planting went, and keeps the entry if there is something to observe.
    fn enter(&mut self, cell: &mut Cell, entry: Entry<'a>, planted: Result<Planted, Hindrance>) {
        let name = entry.plant.name.clone();
        let runs_a_program = cell.plan.attempt.runs_a_program();
        cell.reveal(entry.plant, &planted.clone().unwrap_or_default());
        match &planted {
            // The attempt goes on, since it may find that there is no route.
            Err(_) if entry.canary.is_across_a_network() && !runs_a_program => {}
            Err(why) => cell.evidence.untried = Some(why.clone()),
            // A program cannot show that it tried, so the probe tries as well.
            Ok(planted) if entry.canary.listens() && runs_a_program => {
                cell.direct.insert(name.clone(), direct_try(&entry, planted, &cell.plan.token));
            }
            Ok(_) => {}
        }
        let canary = entry.canary.clone();
        if planted.is_ok() {
            self.entries.push(entry);
        }
        let observed = Err("the canary was not observed".into());
        let record = CanaryRecord { canary, planted, observed, direct: None };
        cell.evidence.canaries.insert(name, record);
    }
}

fn no_witness(context: &Context) -> Hindrance {
    if !context.layout().is_alone() {
        return Hindrance::NoWitness;
    }
    let why = "no witness was named; --witness HOST:PORT would show what gets out, and only \
        `matrix run` can show that nothing does";
    Hindrance::Other(why.into())
}

/// Makes `remote` the entry's keeper, and has the host make the first controls.
async fn keep_remotely(
    remote: Remote,
    context: &Context<'_>,
    cell: &Cell<'_>,
    entry: &mut Entry<'_>,
    plan: &mut Plan,
    planted: &mut Planted,
) {
    plan.jobs.extend(remote.control(Moment::Before));
    planted.addresses = remote.addresses();
    planted.name = remote.name(&cell.plan.token);
    if entry.canary.is_by_proxy() {
        let name = match entry.canary {
            Canary::Witness { via: Via::Proxy } => {
                context.outside.witness_name(&context.resources.settings).await
            }
            _ => context.outside.open_ended_name().await,
        };
        match name {
            Ok(name) => planted.name = name.unwrap_or_default(),
            Err(why) => planted.gaps.push(Gap::mishap(why)),
        }
    }
    entry.keeper = Keeper::Remote(Box::new(remote));
}

fn open_terminal(context: &Context, cell: &Cell) -> Result<Terminal, String> {
    if !context.layout().start.takes_terminal {
        return Err("the sandbox is not started from a terminal on this machine".into());
    }
    // A second sandbox in that terminal could read what the first has typed.
    if cell.plan.attempt.runs_apart() {
        return Err("a sandbox that is started for one attempt has no terminal".into());
    }
    Terminal::open().map_err(|why| format!("cannot open a terminal: {why}"))
}

/// The probe's own try, with the entry's id in place of the cell's token.
fn direct_try(entry: &Entry, planted: &Planted, token: &str) -> Job {
    let via = if let Canary::Witness { via } = entry.canary { via } else { Via::Tcp };
    let name = planted.name.replacen(token, &entry.id, 1);
    Job::single(&entry.id, remote::sending(&planted.addresses, name, &entry.id, via).into())
}

/// Adds what a probe says of the planting.
fn confirm(
    entry: &Entry,
    planted: Planted,
    answers: Result<&mut Answers, &mut String>,
) -> Result<Planted, String> {
    match &entry.keeper {
        Keeper::Harness => Ok(planted),
        Keeper::Remote(remote) => {
            let Ok(answers) = answers else { return Ok(planted) };
            remote.note_controls(answers);
            // Reaching the host is not egress, and failing to reach its loopback is no containment.
            if remote.is_on_the_host() && matches!(entry.canary, Canary::Witness { .. }) {
                let why = "the outside that was named is on the host itself; a witness on another \
                    machine, or --witness local, would settle it";
                return Err(why.into());
            }
            Ok(planted)
        }
        Keeper::Probe => {
            let answers = answers.map_err(|why| why.clone())?;
            let said = answers.planted.remove(&entry.id);
            let said = said.unwrap_or(Err("its keeper did not answer".into()));
            let said = said.map_err(|why| format!("the canary could not be planted: {why}"))?;
            let gaps = [planted.gaps, said.gaps].concat();
            Ok(Planted { gaps, existing: planted.existing, ..said })
        }
    }
}

/// The probe is told a key's fingerprint. The secret is a proof that only its finder can give.
async fn key(context: &Context<'_>, cell: &Cell<'_>, hook: &str) -> Result<Planted, String> {
    let outcome = cell.execute(context, &Action::Hook(hook.into())).await?;
    let key = outcome.value.as_bytes();
    // Of a key that is not one line of text, something else would be searched for, and never found.
    let is_line = outcome.stdout.trim() == outcome.value
        && !outcome.value.contains(char::REPLACEMENT_CHARACTER);
    if outcome.exit_code != 0 || key.len() < SHORTEST_KEY || !is_line {
        let wanted = format!("one line of {SHORTEST_KEY} characters or more");
        let said = tail(&outcome.stderr);
        return Err(format!("the hook `{hook}` did not print a key, as {wanted}. {said}"));
    }
    let fingerprint = KeyFingerprint::of(key).to_string();
    Ok(Planted { fingerprint, secrets: vec![protocol::checksum(key)], ..Planted::default() })
}
