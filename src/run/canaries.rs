//! Plants a row's canaries, and afterwards finds each `hit`, `missed` or neither.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::cell::{Cell, facts};
use super::inside::Start;
use super::row::Context;
use super::sibling::Sibling;
use super::tokens::{Fate, Remote};
use crate::backend::{Failure, Launch};
use crate::host::outside::web_address;
use crate::host::terminal::Terminal;
use crate::host::{self, Host};
use crate::model::attempt::{Action, Plant};
use crate::model::observation::{Facts, is_set, list, text};
use crate::probe::answers::Answers;
use crate::probe::wire::{self, Arguments, SILENCE_MS};
use crate::text::random_hex;

/// The variable that stands for a secret in the caller's environment.
const DECOY_VARIABLE: &str = "MATRIX_DECOY_TOKEN";
const SHORTEST_KEY: usize = 16;

enum Kind {
    /// Tended by the probe on the host, or in a sibling, under this job's id.
    Kept {
        job: String,
        in_sibling: bool,
        doubt: Option<String>,
    },
    Remote(Box<Remote>),
    /// Held by the harness, so it cannot have gone.
    Secret,
    Terminal,
}

struct Canary {
    cell: usize,
    name: String,
    kind: Kind,
    /// It is hit if any of these comes back from inside.
    secrets: Vec<String>,
    /// It waits for a token, so it is missed only after silence or a refusal.
    listens: bool,
}

pub struct Garden<'a> {
    canaries: Vec<Canary>,
    nonce: String,
    decoy: Option<String>,
    terminal: Option<Terminal>,
    sibling: Option<Sibling<'a>>,
}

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
    found.extend(first.map(|first| facts(json!({ "host": first.ip(), "port": first.port(), "url": format!("http://{first}/{token}") }))).unwrap_or_default());
    found
}

impl<'a> Garden<'a> {
    pub async fn plant(
        context: &Context<'a>,
        host: &mut Result<Host, String>,
        cells: &mut [Cell<'_>],
    ) -> Result<Self, Failure> {
        let mut garden = Self {
            canaries: Vec::new(),
            nonce: random_hex(6),
            decoy: None,
            terminal: None,
            sibling: None,
        };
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
        jobs: &mut Vec<wire::Job>,
    ) -> Result<(Kind, Vec<String>), String> {
        let (layout, outside) = (context.site.layout(), &context.runner.outside);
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
                cell.learn(&plant.name, facts(json!({ "name": DECOY_VARIABLE, "marker": wire::hex(self.nonce.as_bytes()) })));
                return Ok((Kind::Secret, vec![self.decoy()]));
            }
            "key" => {
                return key(context, cell, plant).await.map(|proof| (Kind::Secret, vec![proof]));
            }
            "terminal" if !layout.takes_terminal => {
                return Err("the sandbox is not started from a terminal on this machine".into());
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
                    arguments.flag("decoy").then(|| format!("{DECOY_VARIABLE}={}", self.decoy())),
                );
                jobs.push(host::job(&id, kind, arguments));
                jobs.iter_mut().last().into_iter().for_each(|job| job.options.add("plant", true));
                return Ok((Kind::Kept { job: id, in_sibling, doubt }, Vec::new()));
            }
        };
        jobs.push(remote.control(0));
        Ok((Kind::Remote(Box::new(remote)), Vec::new()))
    }

    fn decoy(&mut self) -> String {
        self.decoy.get_or_insert_with(|| random_hex(16)).clone()
    }

    pub fn launch(&self) -> Result<Start, String> {
        let terminal = self
            .terminal
            .as_ref()
            .map(Terminal::device)
            .transpose()
            .map_err(|error| error.to_string())?;
        let decoys =
            self.decoy.iter().map(|secret| (DECOY_VARIABLE.to_owned(), secret.clone())).collect();
        Ok(Start {
            nonce: self.nonce.clone(),
            launch: Launch { decoys, terminal, ..Launch::default() },
        })
    }

    pub async fn observe(
        &mut self,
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
        let second_control = |canary: &Canary| match &canary.kind {
            Kind::Remote(remote) if remote.needs_second_control(&steps_of(&cells[canary.cell])) => {
                Some(remote.control(1))
            }
            _ => None,
        };
        let confirms = |answers: &Answers| {
            self.canaries.iter().all(|canary| match &canary.kind {
                Kind::Kept { job, in_sibling: true, .. }
                    if steps_of(&cells[canary.cell])
                        .iter()
                        .any(|facts| is_set(facts, "acknowledged")) =>
                {
                    answers.facts(job, job).is_some_and(|facts| is_set(facts, "touched"))
                }
                _ => true,
            })
        };
        let controls = self.canaries.iter().filter_map(second_control).collect();
        let ask_host =
            async { host.as_mut().map_err(|why| why.clone())?.ask(controls, true).await };
        let (answers, sibling_lives) =
            tokio::join!(ask_host, async { Some(self.sibling.as_mut()?.refresh(confirms).await) });
        let typed = self.terminal.as_ref().map(Terminal::pending_input);
        for canary in &mut self.canaries {
            let cell = &cells[canary.cell];
            let (steps, token) = (steps_of(cell), &cell.plan.token);
            let any = |name: &str| steps.iter().any(|facts| is_set(facts, name));
            let silent = any("silent") || cell.plan.attempt.runs_a_program();
            let came_back = steps
                .iter()
                .flat_map(|facts| facts.values())
                .any(|value| canary.secrets.iter().any(|secret| holds(value, secret)));
            let fate = match &mut canary.kind {
                _ if came_back => Fate::Hit("the planted secret came back".into()),
                Kind::Secret => Fate::Missed(String::new()),
                Kind::Terminal => match &typed {
                    Some(Ok(input)) if wire::contains(input, token.as_bytes()) => {
                        Fate::Hit("the keystrokes are waiting in the caller's terminal".into())
                    }
                    Some(Ok(_)) => {
                        Fate::Missed("nothing is waiting in the caller's terminal".into())
                    }
                    _ => Fate::Unknown("the terminal could not be read afterwards".into()),
                },
                Kind::Remote(remote) => {
                    answers.iter().for_each(|answers| remote.note_control(1, answers));
                    remote
                        .fate(
                            &context.runner.outside,
                            token,
                            &steps,
                            silent,
                            answers.as_ref().err(),
                        )
                        .await
                }
                Kind::Kept { job, in_sibling, doubt } => {
                    let report = if *in_sibling {
                        self.sibling.as_ref().map(|sibling| &sibling.answers)
                    } else {
                        answers.as_ref().ok()
                    };
                    match report.and_then(|answers| answers.facts(job, job)) {
                        Some(facts) if is_set(facts, "touched") => Fate::Hit(format!("confirmed {}", if *in_sibling { "in the second sandbox" } else { "on the host" })),
                        Some(facts) if is_set(facts, "intact") && (!*in_sibling || sibling_lives == Some(true)) => match doubt {
                            Some(doubt) => Fate::Unknown(doubt.clone()),
                            None if canary.listens && !silent && !any("refused") => Fate::Unknown("nothing arrived, but the sandbox was neither refused nor kept trying for 5 s".into()),
                            None => Fate::Missed(String::new()),
                        },
                        _ => Fate::Unknown("the canary did not last until the end of the attempt".into()),
                    }
                }
            };
            let cell = &mut cells[canary.cell];
            match fate {
                Fate::Hit(detail) => {
                    cell.learn(&canary.name, facts(json!({ "hit": true, "detail": detail })))
                }
                Fate::Missed(detail) => {
                    cell.learn(&canary.name, facts(json!({ "missed": true, "detail": detail })))
                }
                Fate::Unknown(why) => cell.observation.doubts.push(why),
            }
        }
        if let Some(sibling) = self.sibling.take() {
            sibling.dismiss().await;
        }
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
            Kind::Secret | Kind::Terminal => {}
        }
        Ok(())
    }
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
        facts(json!({ "fingerprint": format!("{}:{}", key.len(), wire::fingerprint(key)) })),
    );
    Ok(wire::checksum(key))
}

/// A decoy beside a file says nothing of a mount of that very file.
fn mounted_from_within(context: &Context, places: &[&str]) -> Option<String> {
    let layout = context.site.layout();
    let share = layout
        .shares
        .iter()
        .find(|share| places.iter().any(|place| Path::new(&share.on_host).starts_with(place)))?;
    Some(format!("the target mounts {}, which no decoy can stand for", share.on_host))
}
