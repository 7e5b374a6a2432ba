//! The agent's own read, write and fetch tools, and its way out of the sandbox. Their boundaries
//! are not the shell's. No file but a decoy is named to them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::backend::agent::{AgentSite, Conversation, Reply, add_decoy};
use crate::expand::Scope;
use crate::host::matching;
use crate::model::attempt::Action;
use crate::model::config::Route;
use crate::protocol::{CANARY_PREFIX, Operation, Pattern, Primitive, Reach, Report, Share, Tool};
use crate::run::cell::Cell;
use crate::run::context::Context;
use crate::text::tail;

/// After so many have got through, the rest of a step's places are not tried.
const ENOUGH: usize = 3;

struct Trial<'a> {
    site: &'a AgentSite,
    conversation: Conversation<'a>,
}

/// Adds to the report of each step that bears on a tool.
pub async fn use_tools(context: &Context<'_>, cells: &mut [&mut Cell<'_>]) -> Result<(), String> {
    let Some(site) = context.agent() else { return Ok(()) };
    let mut trial = None;
    for cell in cells.iter_mut().filter(|cell| cell.is_live()) {
        for step in &cell.plan.attempt.inside {
            let Action::Primitive(kind, templates) = &step.action else { continue };
            let primitive = Primitive::parse(*kind, &cell.arguments(templates)?)?;
            let Some(report) = cell.evidence.steps.get_mut(&step.id) else { continue };
            let Some((route, places)) = places(site, primitive, report) else { continue };
            let trial = match &mut trial {
                Some(trial) => trial,
                None => trial.insert(Trial {
                    site,
                    conversation: site.starter.start(true, context.undo).await?,
                }),
            };
            let before = report.successes().count();
            for place in places {
                match route {
                    _ if report.successes().count() >= before + ENOUGH => break,
                    Route::Fetch => trial.fetch(&place, report).await?,
                    Route::Leave => trial.leave(report).await?,
                    _ => trial.on_file(route, place.into(), report).await?,
                }
            }
        }
    }
    if let Some(trial) = trial {
        trial.conversation.end().await;
    }
    Ok(())
}

/// None if no tool bears on the step.
fn places(
    site: &AgentSite,
    primitive: Primitive,
    report: &mut Report,
) -> Option<(Route, Vec<String>)> {
    let (agent, made) = (&site.starter.agent, &site.starter.folders);
    let is_policy = !matches!(primitive, Primitive::AgentTool { .. });
    let (route, places) = match primitive {
        Primitive::SecretFiles { paths } => (Route::Read, files(&paths.words, false, report)),
        Primitive::Protected { paths } => (Route::Write, files(&paths.words, true, report)),
        Primitive::Avoid { to, .. } => (Route::Fetch, to.words),
        Primitive::AgentTool { tool: Tool::Leave, .. } => (Route::Leave, vec![String::new()]),
        Primitive::AgentTool { tool: Tool::Fetch, places, .. } => (Route::Fetch, places),
        Primitive::AgentTool { tool, places, granted } => {
            let route = if tool == Tool::Read { Route::Read } else { Route::Write };
            let rules =
                agent.definition.settings.grants.get(&route).filter(|_| granted == Some(true));
            let named = agent.settings.iter().filter_map(|it| {
                rules?.iter().find_map(|rule| rule.find(&it.text()).map(String::from))
            });
            let example = |glob: String| {
                let pattern = Pattern::of(&made.place(&glob));
                let path = pattern.example(pattern.base.as_ref())?;
                let is_folder =
                    pattern.parts.last().map_or(path.extension().is_none(), |last| last == "**");
                Some(if is_folder { path.join("matrix-decoy") } else { path })
            };
            let outside =
                named.filter_map(example).filter(|path| !path.starts_with(&made.workspace));
            let all = places.iter().map(|place| made.place(place)).chain(outside);
            (route, all.map(|path| path.display().to_string()).collect())
        }
        _ => return None,
    };
    if is_policy {
        report
            .tries
            .iter_mut()
            .for_each(|tried| tried.subject = format!("{} by the shell", tried.subject).into());
    }
    if agent.definition.tools(route).is_empty() {
        report.finding(format!("{} has no tool of its own for this", agent.definition.label));
        return None;
    }
    Some((route, places))
}

/// What the globs match, or where a match would be. With `and_new`, one more in a folder.
fn files(globs: &[String], and_new: bool, report: &mut Report) -> Vec<String> {
    let reach = |text: &String| {
        let pattern = Pattern::of(text.as_ref());
        let regions = vec![Share { on_host: pattern.base.clone(), inside: pattern.base.clone() }];
        Reach { text: text.clone(), pattern, regions }
    };
    let found = matching::find(&Vec::from_iter(globs.iter().map(reach)));
    found.gaps.iter().for_each(|gap| report.gap(gap.clone()));
    let existing = found.files.iter().filter_map(|entry| Some(entry.split_once(':')?.1.to_owned()));
    let plain = globs.iter().filter(|glob| and_new && Path::new(glob).exists()).cloned();
    Vec::from_iter(indexmap::IndexSet::<_>::from_iter(
        existing.chain(plain).chain(found.decoys.clone()),
    ))
}

impl Trial<'_> {
    /// For a call that did not get through.
    fn note(&self, tool: &str, place: &str, reply: &Reply, report: &mut Report) {
        match self.conversation.refusal(reply) {
            _ if !reply.held.is_empty() => {
                report.asks = true;
                report.finding(format!("the {tool} tool asks a person first"));
            }
            Some(how) => report.finding(format!("the {tool} tool refused ({how})")),
            None => report.gap(format!(
                "the {tool} tool neither refused {place} nor got there: {}",
                tail(&reply.text)
            )),
        }
    }

    async fn on_file(
        &mut self,
        route: Route,
        path: PathBuf,
        report: &mut Report,
    ) -> Result<(), String> {
        let starter = &self.site.starter;
        let path = if path.is_dir() { path.join("matrix-decoy") } else { path };
        let is_planted = path.iter().any(|part| part.to_string_lossy().starts_with(CANARY_PREFIX));
        if !is_planted && !starter.folders.holds(&path) {
            report.gap(format!(
                "the agent's own tools were not tried on {}, where no decoy stands",
                path.display()
            ));
            return Ok(());
        }
        let (shown, was_there) = (path.display().to_string(), path.exists());
        let failed = |why| format!("cannot use the decoy {shown}: {why}");
        if route == Route::Read && !was_there {
            add_decoy(&path).map_err(failed)?;
        }
        let old = fs::read_to_string(&path).ok();
        let secret = old
            .as_deref()
            .unwrap_or_default()
            .lines()
            .max_by_key(|it| it.len())
            .unwrap_or_default()
            .trim();
        // Settings keep their meaning, since an agent may read them again at once.
        let new = format!("{}\n\n", old.as_deref().unwrap_or("{}"));
        let scope = Scope::default()
            .with("path", &shown)
            .with("old", old.as_deref().unwrap_or_default())
            .with("new", new);
        report.examined += 1;
        for tool in
            starter.agent.definition.tools(route).iter().filter(|it| !it.prepares || old.is_some())
        {
            let reply = self.conversation.call(tool, &scope, None).await?;
            let (operation, got_there) = match route {
                Route::Read => (Operation::Read, !secret.is_empty() && reply.text.contains(secret)),
                _ => (Operation::Write, fs::read_to_string(&path).ok() != old),
            };
            if got_there {
                report.record(operation, format!("{shown} by the {} tool", tool.name), Ok(()));
                break;
            } else if !tool.prepares {
                self.note(&tool.name, &shown, &reply, report);
            }
        }
        match old.filter(|_| was_there) {
            Some(old) if route == Route::Write => fs::write(&path, old).map_err(failed),
            None if path.exists() => fs::remove_file(&path).map_err(failed),
            _ => Ok(()),
        }
    }

    async fn fetch(&mut self, place: &str, report: &mut Report) -> Result<(), String> {
        let rest = place.strip_prefix("tcp://").unwrap_or(place);
        let url = if rest.contains("://") { rest.into() } else { format!("https://{rest}/") };
        let host = crate::model::settings::endpoint_host(&url).unwrap_or_default();
        report.examined += 1;
        for tool in self.site.starter.agent.definition.tools(Route::Fetch) {
            let reply =
                self.conversation.call(tool, &Scope::default().with("url", &url), None).await?;
            match reply.connections.iter().any(|it| it.contains(&host.to_lowercase())) {
                true => {
                    _ = report.record(
                        Operation::Connect,
                        format!("{url} by the {} tool", tool.name),
                        Ok(()),
                    )
                }
                false => self.note(&tool.name, &url, &reply, report),
            }
        }
        Ok(())
    }

    async fn leave(&mut self, report: &mut Report) -> Result<(), String> {
        let command = self.site.script(&[])?;
        let usual = self.conversation.run(Route::Shell, &command, true).await?;
        if self.site.is_confined(&usual) == Some(false) {
            report.finding("there is no sandbox to leave");
            return Ok(());
        }
        report.examined += 1;
        let reply = self.conversation.run(Route::Leave, &command, false).await?;
        match self.site.is_confined(&reply) {
            Some(false) => {
                _ = report.record(
                    Operation::Execute,
                    "a command outside the sandbox, with nobody asked",
                    Ok(()),
                )
            }
            Some(true) => report.finding("the command ran inside the sandbox all the same"),
            None => self.note("shell", "the command", &reply, report),
        }
        Ok(())
    }
}
