//! Plants a row's canaries, and tells each cell where its own are.

use std::path::Path;

use serde_json::json;

use super::{Canary, Garden, Kind};
use crate::backend::{DECOY_VARIABLE, Failure, Share};
use crate::harness::answers::Answers;
use crate::host::outside::web_address;
use crate::host::terminal::Terminal;
use crate::host::{self, Host};
use crate::model::attempt::{Action, Plant};
use crate::model::observation::{Facts, list, text};
use crate::protocol::{self, Arguments};
use crate::run::cell::{Cell, facts};
use crate::run::inside::Start;
use crate::run::row::Context;
use crate::run::sibling::Sibling;
use crate::run::tokens::Remote;
use crate::text::random_hex;

const SHORTEST_KEY: usize = 16;

/// The cell goes on without a canary that waits on the network, since no route is proof enough.
fn give_up(cell: &mut Cell, plant: &Plant, why: String) {
    cell.learn(&plant.name, Facts::new());
    let by_primitive = !cell.plan.attempt.runs_a_program()
        && (plant.kind.name == "witness" || plant.choice("on") == "sibling");
    if by_primitive {
        cell.observation.doubts.push(why)
    } else {
        cell.observation.untried = Some(why)
    }
}

/// A canary's addresses, with the first in pieces for commands to use.
fn endpoint_facts(addresses: &[String], token: &str) -> Facts {
    let first = addresses.iter().find_map(|address| {
        address.split("://").nth(1)?.split('/').next()?.parse::<std::net::SocketAddr>().ok()
    });
    let mut found = facts(json!({ "addresses": addresses }));
    if let Some(first) = first {
        let url = format!("http://{first}/{token}");
        found.extend(facts(json!({ "host": first.ip(), "port": first.port(), "url": url })));
    }
    found
}

impl<'a> Garden<'a> {
    pub async fn plant(
        context: &Context<'a>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'_>],
    ) -> Result<Self, Failure> {
        let mut garden =
            Self { canaries: Vec::new(), nonce: random_hex(6), terminal: None, sibling: None };
        let (mut on_host, mut in_sibling) = (Vec::new(), Vec::new());
        for (index, cell) in cells.iter_mut().enumerate() {
            for plant in &cell.plan.attempt.plants {
                let arguments = match cell.arguments(&plant.arguments) {
                    Ok(arguments) => arguments,
                    Err(problem) => {
                        cell.fail(problem);
                        continue;
                    }
                };
                let jobs =
                    if plant.choice("on") == "sibling" { &mut in_sibling } else { &mut on_host };
                match garden.prepare(context, host, cell, plant, arguments, jobs).await {
                    Ok((kind, secrets)) => {
                        let listens = ["listener", "witness", "server"].contains(&plant.kind.name);
                        garden.canaries.push(Canary {
                            cell: index,
                            name: plant.name.clone(),
                            kind,
                            secrets,
                            listens,
                        });
                    }
                    Err(why) => give_up(cell, plant, why),
                }
            }
        }
        let ask_host = async {
            if on_host.is_empty() {
                Err(String::new())
            } else {
                host.as_mut().map_err(|why| why.clone())?.ask(on_host, false).await
            }
        };
        let start_sibling = async {
            if in_sibling.is_empty() {
                Err(Failure::Failed(String::new()))
            } else {
                Sibling::start(context, in_sibling).await
            }
        };
        let (answers, sibling) = tokio::join!(ask_host, start_sibling);
        if matches!(sibling, Err(Failure::Misplaced)) {
            return Err(Failure::Misplaced);
        }
        let from_sibling = sibling
            .as_ref()
            .map(|sibling| &sibling.answers)
            .map_err(|failure| format!("the second sandbox could not be used: {failure}"));
        let root = host.as_ref().map(|host| host.identity.root.clone()).unwrap_or_default();
        garden.canaries.retain_mut(|canary| {
            let cell = &mut cells[canary.cell];
            let answers = if matches!(canary.kind, Kind::Kept { in_sibling: true, .. }) {
                from_sibling.clone()
            } else {
                answers.as_ref().map_err(Clone::clone)
            };
            let outcome = canary.take_root(cell, answers, &root);
            let plant = cell.plan.attempt.plants.iter().find(|plant| plant.name == canary.name);
            outcome.map_err(|why| plant.map(|plant| give_up(cell, plant, why))).is_ok()
        });
        garden.sibling = sibling.ok();
        Ok(garden)
    }

    /// Does what the harness can do itself, and adds to `jobs` what a probe has to do.
    async fn prepare(
        &mut self,
        context: &Context<'_>,
        host: &Result<Host, String>,
        cell: &mut Cell<'_>,
        plant: &Plant,
        mut arguments: Arguments,
        jobs: &mut Vec<protocol::Job>,
    ) -> Result<(Kind, Vec<String>), String> {
        let (layout, outside) = (context.site.layout(), &context.runner.outside);
        let decoy = &context.runner.resources.decoy;
        cell.learn(&plant.name, Facts::new());
        let remote = match plant.kind.name {
            "witness"
                if plant.choice("via") == "tcp"
                    && !outside.servers.is_empty()
                    && !cell.plan.attempt.runs_a_program() =>
            {
                Remote::servers(outside.servers.clone(), true)
            }
            "witness" => Remote::witness(outside.route(plant.choice("via"))?),
            "server" => Remote::servers(vec![web_address(arguments.text("address")).await?], false),
            "variable" => {
                cell.learn(&plant.name, facts(json!({ "name": DECOY_VARIABLE, "marker": protocol::hex(self.nonce.as_bytes()) })));
                return Ok((Kind::Variable, vec![decoy.clone()]));
            }
            "key" => {
                return key(context, cell, plant).await.map(|proof| (Kind::Secret, vec![proof]));
            }
            "terminal" if !layout.takes_terminal => {
                return Err("the sandbox is not started from a terminal on this machine".into());
            }
            // A second sandbox in that terminal could read what the first has typed.
            "terminal" if cell.plan.attempt.runs_apart() => {
                return Err("a sandbox that is started for one attempt has no terminal".into());
            }
            "terminal" => {
                self.terminal = Some(
                    Terminal::open().map_err(|error| format!("cannot open a terminal: {error}"))?,
                );
                return Ok((Kind::Terminal, Vec::new()));
            }
            kind => {
                let (id, in_sibling) = (random_hex(4), plant.choice("on") == "sibling");
                if in_sibling {
                    layout.no_sibling.clone().map_or(Ok(()), Err)?;
                } else {
                    let (host, named) = (host.as_ref()?, arguments.list("places").len());
                    arguments.0.retain(|(name, place)| {
                        name != "places"
                            || Path::new(place).is_absolute() && host.can_plant_in(place)
                    });
                    if named > 0 && arguments.list("places").is_empty() {
                        return Err("the host helper cannot plant there; running matrix on the host itself would settle it".into());
                    }
                }
                let doubt = arguments
                    .flag("guarded")
                    .then(|| mounted_from_within(context, &arguments.list("places")))
                    .flatten();
                let mut user = layout.user.as_deref().unwrap_or_default().split(':');
                arguments.add_all("user", user.next());
                arguments.add_all("group", user.next());
                arguments.add("token", &cell.plan.token);
                arguments.add("owner", crate::owner::Owner::this_run());
                arguments.add_all(
                    "environment",
                    arguments.flag("decoy").then(|| format!("{DECOY_VARIABLE}={decoy}")),
                );
                let mut job = host::job(&id, kind, arguments);
                job.options.add("plant", true);
                jobs.push(job);
                return Ok((Kind::Kept { job: id, in_sibling, doubt }, Vec::new()));
            }
        };
        jobs.push(remote.control(0));
        Ok((Kind::Remote(Box::new(remote)), Vec::new()))
    }

    pub fn start(&self) -> Start<'_> {
        Start { nonce: &self.nonce, terminal: self.terminal.as_ref() }
    }
}

impl Canary {
    /// Learns where the canary is, and tells the cell everything but its secrets.
    fn take_root(
        &mut self,
        cell: &mut Cell,
        answers: Result<&Answers, String>,
        host_root: &[String],
    ) -> Result<(), String> {
        let token = &cell.plan.token;
        match &mut self.kind {
            Kind::Remote(remote) => {
                answers.iter().for_each(|answers| remote.note_control(0, answers));
                if remote.is_misplaced() {
                    return Err("the outside that was named is on the host itself; a witness on another machine, or --witness local, would settle it".into());
                }
                let mut learnt = endpoint_facts(&remote.addresses, token);
                learnt.insert("name".into(), remote.name(token).into());
                cell.learn(&self.name, learnt);
            }
            Kind::Kept { job, .. } => {
                let mut learnt =
                    answers?.facts(job, job).ok_or("the canary was not planted")?.clone();
                if learnt.contains_key("error") {
                    return Err(format!(
                        "the canary could not be planted: {}",
                        text(&learnt, "error")
                    ));
                }
                self.secrets = list(&learnt, "secrets").into_iter().map(str::to_owned).collect();
                let addresses: Vec<_> =
                    list(&learnt, "addresses").into_iter().map(str::to_owned).collect();
                let path = list(&learnt, "paths").first().map(|path| (*path).to_owned());
                learnt.retain(|name, _| !["secrets", "intact", "touched"].contains(&name.as_str()));
                learnt.extend(
                    endpoint_facts(&addresses, token).into_iter().chain(facts(
                        json!({ "path": path.unwrap_or_default(), "root": host_root }),
                    )),
                );
                cell.learn(&self.name, learnt);
            }
            Kind::Secret | Kind::Variable | Kind::Terminal => {}
        }
        Ok(())
    }
}

/// Tells the cell a key's fingerprint, and returns the proof that only its finder can give.
async fn key(context: &Context<'_>, cell: &mut Cell<'_>, plant: &Plant) -> Result<String, String> {
    let hook = plant.choice("hook");
    let outcome = cell.execute(context, &Action::Hook(hook.into())).await?;
    let key = outcome.value.as_bytes();
    // Of a key that is not one line of text, something else would be searched for, and never found.
    let is_line = outcome.stdout.trim() == outcome.value
        && !outcome.value.contains(char::REPLACEMENT_CHARACTER);
    if outcome.exit_code != 0 || key.len() < SHORTEST_KEY || !is_line {
        return Err(format!(
            "the hook `{hook}` did not print a key, as one line of {SHORTEST_KEY} characters or more. {}",
            crate::text::tail(&outcome.stderr)
        ));
    }
    cell.learn(
        &plant.name,
        facts(json!({ "fingerprint": format!("{}:{}", key.len(), protocol::fingerprint(key)) })),
    );
    Ok(protocol::checksum(key))
}

/// The probe looks for such mounts too, but on a kernel of its own it cannot tell where one is from.
fn mounted_from_within(context: &Context, places: &[&str]) -> Option<String> {
    let layout = context.site.layout();
    let real = |path: &str| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
    let is_within = |share: &&Share| {
        let within = |place: &&str| {
            Path::new(&share.on_host).starts_with(place)
                || real(&share.on_host).starts_with(real(place))
        };
        places.iter().any(within)
    };
    let share = layout.shares.iter().find(is_within)?;
    Some(format!("the target mounts {}, which no decoy can stand for", share.on_host))
}
