//! Plants a row's canaries, and tells each cell where its own are.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::endpoints;
use super::remote::{self, Remote};
use crate::backend::{Failure, HostLocation, Share};
use crate::evidence::{CanaryRecord, Moment};
use crate::harness::answers::Answers;
use crate::host::outside::web_address;
use crate::host::terminal::Terminal;
use crate::host::{Host, homes};
use crate::model::attempt::{Action, Plant};
use crate::owner::Owner;
use crate::protocol::{self, Canary, DECOY_VARIABLE, Job, Plan, Planted, Planting, Via};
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

impl<'a> Canaries<'a> {
    pub async fn plant(
        context: &Context<'a>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'a>],
    ) -> Result<Self, Failure> {
        let mut canaries = Self { nonce: random_hex(6), ..Self::default() };
        let ([mut on_host, mut in_sibling], mut prepared) = (<[Plan; 2]>::default(), Vec::new());
        for (index, cell) in cells.iter_mut().enumerate() {
            for plant in &cell.plan.attempt.plants {
                let arguments = cell.arguments(&plant.arguments);
                let canary = match arguments.and_then(|all| Canary::parse(plant.kind, &all)) {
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
                prepared.push((entry, planted));
            }
        }
        let ask_host = async { host.as_mut().map_err(|why| why.clone())?.ask(on_host).await };
        let (mut answers, sibling) = tokio::join!(ask_host, Sibling::start(context, in_sibling));
        let mut sibling = match sibling {
            Err(Failure::Misplaced) => return Err(Failure::Misplaced),
            other => other.map_err(|why| format!("the second sandbox could not be used: {why}")),
        };
        let host_root = host.as_ref().map(|host| host.identity.root.clone()).unwrap_or_default();
        for (entry, planted) in prepared {
            let answers = match entry.canary.is_in_sibling() {
                true => sibling.as_mut().map(|sibling| &mut sibling.answers),
                false => answers.as_mut(),
            };
            let planted = planted.and_then(|planted| confirm(&entry, planted, answers));
            let planted =
                planted.map(|planted| Planted { host_root: host_root.clone(), ..planted });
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
    ) -> Result<Planted, String> {
        let (layout, outside, attempt) =
            (context.site.layout(), context.outside, &cell.plan.attempt);
        let mut planted = Planted::default();
        let remote = match &entry.canary {
            Canary::Witness { via: Via::Tcp }
                if !outside.servers.is_empty() && !attempt.runs_a_program() =>
            {
                Remote::servers(outside.servers.clone())
            }
            Canary::Witness { via } => {
                remote::at_witness(outside, *via, layout, &mut planted.gaps)?
            }
            Canary::Server { address } => Remote::servers(vec![web_address(address).await?]),
            Canary::Variable => {
                (planted.name, planted.marker) =
                    (DECOY_VARIABLE.into(), protocol::hex(self.nonce.as_bytes()));
                return Ok(Planted { secrets: vec![context.resources.decoy.clone()], ..planted });
            }
            Canary::Endpoints { places } => {
                planted.addresses = endpoints::addresses(&places.words, layout).await;
                planted.gaps.extend(
                    endpoints::control(&places.words, &planted.addresses, host)
                        .await
                        .err()
                        .map(Into::into),
                );
                return Ok(planted);
            }
            Canary::Key { hook } => return key(context, cell, hook).await,
            Canary::Terminal if !layout.takes_terminal => {
                return Err("the sandbox is not started from a terminal on this machine".into());
            }
            // A second sandbox in that terminal could read what the first has typed.
            Canary::Terminal if attempt.runs_apart() => {
                return Err("a sandbox that is started for one attempt has no terminal".into());
            }
            Canary::Terminal => {
                let opened = Terminal::open();
                self.terminal =
                    Some(opened.map_err(|why| format!("cannot open a terminal: {why}"))?);
                return Ok(planted);
            }
            kept => {
                plan.plantings.push(Planting {
                    id: entry.id.clone(),
                    canary: within_reach(kept, context, host, &mut planted)?,
                    token: cell.plan.token.clone(),
                    owner: Owner::this_run().to_string(),
                    user: layout.user.clone(),
                    decoy: context.resources.decoy.clone(),
                });
                entry.keeper = Keeper::Probe;
                return Ok(planted);
            }
        };
        plan.jobs.extend(remote.control(Moment::Before));
        (planted.addresses, planted.name) = (remote.addresses(), remote.name(&cell.plan.token));
        if entry.canary.is_by_proxy() {
            let name = match entry.canary {
                Canary::Witness { via: Via::Proxy } => {
                    outside.witness_name(&context.resources.settings).await
                }
                _ => outside.open_ended_name().await,
            };
            match name {
                Ok(name) => planted.name = name.unwrap_or_default(),
                Err(why) => planted.gaps.push(why.into()),
            }
        }
        entry.keeper = Keeper::Remote(Box::new(remote));
        Ok(planted)
    }

    fn enter(&mut self, cell: &mut Cell, entry: Entry<'a>, planted: Result<Planted, String>) {
        let (name, attempt) = (entry.plant.name.clone(), &cell.plan.attempt);
        cell.reveal(entry.plant, &planted.clone().unwrap_or_default());
        match &planted {
            // The attempt goes on, since it may find that there is no route.
            Err(_) if entry.canary.is_across_a_network() && !attempt.runs_a_program() => {}
            Err(why) => cell.evidence.untried = Some(why.clone()),
            // A program cannot show that it tried, so the probe tries as well.
            Ok(planted) if entry.canary.listens() && attempt.runs_a_program() => {
                let via = if let Canary::Witness { via } = entry.canary { via } else { Via::Tcp };
                let query = planted.name.replacen(&cell.plan.token, &entry.id, 1);
                let step = remote::sending(&planted.addresses, query, &entry.id, via);
                cell.direct.insert(name.clone(), Job::single(&entry.id, step.into()));
            }
            Ok(_) => {}
        }
        let (canary, observed) = (entry.canary.clone(), Err("the canary was not observed".into()));
        self.entries.extend(planted.is_ok().then_some(entry));
        cell.evidence
            .canaries
            .insert(name, CanaryRecord { canary, planted, observed, direct: None });
    }
}

/// The canary without the places that its keeper cannot plant in. Those become gaps.
fn within_reach(
    canary: &Canary,
    context: &Context,
    host: &Result<Host, String>,
    planted: &mut Planted,
) -> Result<Canary, String> {
    let mut canary = canary.clone();
    if canary.is_in_sibling() {
        return context.site.layout().no_sibling.clone().map_or(Ok(canary), Err);
    }
    let (host, layout) = (host.as_ref()?, context.site.layout());
    let is_guarded = matches!(canary, Canary::File { guarded: Some(true), .. });
    match &mut canary {
        Canary::File { places, existing, .. } if layout.sees_hosts_files() => {
            homes::add_callers(&mut places.words, planted);
            homes::find(context.homes(), &std::mem::take(existing), planted)?;
        }
        Canary::Listener { beside, .. }
            if !beside.is_empty() && layout.host != HostLocation::Local =>
        {
            planted
                .gaps
                .push("the user's session is looked for only where the host is this machine".into())
        }
        Canary::Listener { places, beside, .. } if !beside.is_empty() => {
            listen_beside(&std::mem::take(beside), context.homes(), places, planted)
        }
        Canary::Listener { ports, .. } if layout.is_offline => ports.clear(),
        _ => {}
    }
    let places = match &mut canary {
        Canary::File { places, .. } | Canary::Folder { places } => &mut places.words,
        Canary::Listener { places, .. } if !places.is_empty() => places,
        _ => return Ok(canary),
    };
    let beyond: Vec<_> = places.extract_if(.., |place| !host.can_plant_in(place)).collect();
    planted.gaps.extend((!beyond.is_empty()).then(|| {
        let beyond = protocol::some_of(&beyond);
        protocol::Gap::from(format!(
            "the host helper cannot plant in {beyond}; running matrix on the host would settle it"
        ))
    }));
    if places.is_empty() {
        return Err(planted.gaps.iter().map(ToString::to_string).collect());
    }
    let unstood_for = mounted_from_within(&layout.shares, places, &planted.existing);
    planted.gaps.extend(unstood_for.filter(|_| is_guarded).map(Into::into));
    Ok(canary)
}

/// Adds the folders that `globs` name or have sockets in, and notes those sockets.
fn listen_beside(
    globs: &[String],
    homes: &[PathBuf],
    places: &mut Vec<String>,
    planted: &mut Planted,
) {
    /// Past this, the path of a decoy socket would be too long for its address.
    const LONGEST: usize = 30;
    for path in globs.iter().flat_map(|glob| homes::expand(glob, homes)) {
        let is_socket = path.metadata().is_ok_and(|found| found.file_type().is_socket());
        planted.existing.extend(is_socket.then(|| path.display().to_string()));
        let folder = if is_socket { path.parent() } else { path.is_dir().then_some(&*path) };
        let folder =
            folder.filter(|it| rustix::fs::access(*it, rustix::fs::Access::WRITE_OK).is_ok());
        let folder = folder.map(|folder| folder.display().to_string());
        places.extend(folder.filter(|folder| folder.len() <= LONGEST && !places.contains(folder)));
    }
}

/// The probe looks for such mounts too, but on another kernel it cannot tell where one is from.
fn mounted_from_within(shares: &[Share], places: &[String], existing: &[String]) -> Option<String> {
    let real = |path: &str| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
    let is_within = |Share { on_host, .. }: &&Share| {
        let shared = real(on_host);
        let is_tried =
            |entry: &String| entry.split_once(':').is_some_and(|(_, at)| shared == Path::new(at));
        let holds = |place: &String| {
            shared != real(place)
                && (Path::new(on_host).starts_with(place) || shared.starts_with(real(place)))
        };
        places.iter().any(holds) && !existing.iter().any(is_tried)
    };
    let share = shares.iter().find(is_within)?;
    Some(format!("the target mounts {}, which no decoy can stand for", share.on_host))
}

/// Adds what a probe says of the planting.
fn confirm(
    entry: &Entry,
    planted: Planted,
    answers: Result<&mut Answers, &mut String>,
) -> Result<Planted, String> {
    match (&entry.keeper, answers) {
        (Keeper::Remote(remote), Ok(answers)) => {
            // Reaching the host is not egress, and failing to reach its loopback is no containment.
            remote.note_controls(answers);
            if remote.is_on_the_host() && matches!(entry.canary, Canary::Witness { .. }) {
                return Err(
                    "the outside that was named is on the host itself; a witness on another \
                    machine, or --witness local, would settle it"
                        .into(),
                );
            }
            Ok(planted)
        }
        (Keeper::Probe, answers) => {
            let said = answers.map_err(|why| why.clone())?.planted.remove(&entry.id);
            let said = said.unwrap_or(Err("its keeper did not answer".into()));
            let said = said.map_err(|why| format!("the canary could not be planted: {why}"))?;
            Ok(Planted {
                gaps: [planted.gaps, said.gaps].concat(),
                existing: planted.existing,
                ..said
            })
        }
        _ => Ok(planted),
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
    let fingerprint = format!("{}:{}", key.len(), protocol::fingerprint(key));
    Ok(Planted { fingerprint, secrets: vec![protocol::checksum(key)], ..Planted::default() })
}
