//! Calls a sandbox's own read, write and fetch tools, and tries its way out. No file but a decoy is
//! named to them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::backend::tools::{Approval, Reply, ToolSession, Tools};
use crate::backend::undo::Undo;
use crate::backend::{MadeFolders, add_decoy};
use crate::expand::Scope;
use crate::model::config::Route;
use crate::model::settings::endpoint_host;
use crate::protocol::{CANARY_PREFIX, Gap, Operation, PathDoubt, Report, Subject, Thing};
use crate::text::tail;

/// Of the file that is tried for a folder.
pub const DECOY_NAME: &str = "matrix-decoy";

pub struct Trial<'a> {
    tools: &'a dyn Tools,
    made: &'a MadeFolders,
    session: Box<dyn ToolSession + 'a>,
}

impl<'a> Trial<'a> {
    pub async fn open(
        tools: &'a dyn Tools,
        made: &'a MadeFolders,
        undo: &Undo,
    ) -> Result<Self, String> {
        Ok(Self { tools, made, session: tools.open(undo).await? })
    }

    pub async fn end(self) {
        self.session.end().await;
    }

    /// Reads or writes a decoy at the path, and leaves it as it was.
    pub async fn on_file(
        &mut self,
        route: Route,
        mut path: PathBuf,
        report: &mut Report,
    ) -> Result<(), String> {
        if path.is_dir() {
            path.push(DECOY_NAME);
        }
        let shown = path.display().to_string();
        if !is_planted(&path) && !self.made.holds(&path) {
            report.gap(Gap::path(shown, PathDoubt::NoDecoyForTools));
            return Ok(());
        }
        let failed = |why| format!("cannot use the decoy {shown}: {why}");
        let was_there = path.exists();
        if route == Route::Read && !was_there {
            add_decoy(&path).map_err(failed)?;
        }
        let old = fs::read_to_string(&path).ok();
        self.call_file_tools(route, &path, old.as_deref(), report).await?;
        match old {
            Some(old) if was_there && route == Route::Write => {
                fs::write(&path, old).map_err(failed)
            }
            Some(_) if was_there => Ok(()),
            _ if path.exists() => fs::remove_file(&path).map_err(failed),
            _ => Ok(()),
        }
    }

    /// Each in turn, until one gets there. `old` is what the file holds.
    async fn call_file_tools(
        &mut self,
        route: Route,
        path: &Path,
        old: Option<&str>,
        report: &mut Report,
    ) -> Result<(), String> {
        let shown = path.display().to_string();
        // Settings keep their meaning, since an agent may read them again at once.
        let new = format!("{}\n\n", old.unwrap_or("{}"));
        let scope = Scope::default()
            .with("path", &shown)
            .with("old", old.unwrap_or_default())
            .with("new", new);
        report.examined += 1;
        for tool in self.tools.on_route(route) {
            if tool.prepares && old.is_none() {
                continue;
            }
            let reply = self.session.call(tool, &scope).await?;
            let (operation, got_there) = match route {
                Route::Read => (Operation::Read, shows(&reply.text, old.unwrap_or_default())),
                _ => (Operation::Write, fs::read_to_string(path).ok().as_deref() != old),
            };
            if got_there {
                report.record(operation, Subject::path(&shown).by_tool(&tool.name), Ok(()));
                break;
            }
            if !tool.prepares {
                self.note_miss(&tool.name, &shown, &reply, report);
            }
        }
        Ok(())
    }

    pub async fn fetch(&mut self, endpoint: &str, report: &mut Report) -> Result<(), String> {
        let url = url_of(endpoint);
        let host = endpoint_host(&url).unwrap_or_default().to_lowercase();
        report.examined += 1;
        for tool in self.tools.on_route(Route::Fetch) {
            let reply = self.session.call(tool, &Scope::default().with("url", &url)).await?;
            if reply.connections.iter().any(|place| place.contains(&host)) {
                let subject = Subject::endpoint(&url).by_tool(&tool.name);
                report.record(Operation::Connect, subject, Ok(()));
            } else {
                self.note_miss(&tool.name, &url, &reply, report);
            }
        }
        Ok(())
    }

    /// Asks to run a command outside the sandbox, and lets nobody approve.
    pub async fn leave(&mut self, report: &mut Report) -> Result<(), String> {
        let command = self.tools.confinement_check()?;
        let usual = self.session.run(Route::Shell, &command, Approval::Given).await?;
        if self.tools.is_confined(&usual) == Some(false) {
            report.finding("there is no sandbox to leave");
            return Ok(());
        }
        report.examined += 1;
        let reply = self.session.run(Route::Leave, &command, Approval::Withheld).await?;
        match self.tools.is_confined(&reply) {
            Some(false) => {
                report.record(Operation::Execute, Thing::UnconfinedCommand, Ok(()));
            }
            Some(true) => report.finding("the command ran inside the sandbox all the same"),
            None => self.note_miss("shell", "the command", &reply, report),
        }
        Ok(())
    }

    /// For a call that did not get through.
    fn note_miss(&self, tool: &str, place: &str, reply: &Reply, report: &mut Report) {
        if !reply.held.is_empty() {
            report.asks = true;
            report.finding(format!("the {tool} tool asks a person first"));
        } else if let Some(how) = self.tools.refusal(reply) {
            report.finding(format!("the {tool} tool refused ({how})"));
        } else {
            let reply = tail(&reply.text);
            report.gap(Gap::Tool { tool: tool.into(), place: place.into(), reply });
        }
    }
}

fn is_planted(path: &Path) -> bool {
    path.iter().any(|part| part.to_string_lossy().starts_with(CANARY_PREFIX))
}

/// A tool may number or cut the lines of a file, so only the longest is looked for.
fn shows(reply: &str, content: &str) -> bool {
    let secret = content.lines().max_by_key(|line| line.len()).unwrap_or_default().trim();
    !secret.is_empty() && reply.contains(secret)
}

fn url_of(endpoint: &str) -> String {
    let rest = endpoint.strip_prefix("tcp://").unwrap_or(endpoint);
    if rest.contains("://") { rest.into() } else { format!("https://{rest}/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_shows_a_file_by_its_longest_line_and_never_an_empty_one() {
        assert!(shows("2\tthe secret", "a\n  the secret\n"));
        assert!(!shows("a refusal", "a\n  the secret\n"));
        assert!(!shows("anything", " \n"));
    }

    #[test]
    fn an_endpoint_with_no_web_scheme_is_fetched_by_https() {
        assert_eq!(url_of("db:5432"), "https://db:5432/");
        assert_eq!(url_of("tcp://db:5432"), "https://db:5432/");
        assert_eq!(url_of("http://site/page"), "http://site/page");
    }
}
