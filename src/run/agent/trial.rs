//! Calls a sandbox's own read, write and fetch tools. No file but a decoy is named to them.

use std::path::{Path, PathBuf};

use super::deciders::{self, MODEL};
use crate::backend::tools::{Approval, Reply, ToolSession, Tools};
use crate::backend::undo::Undo;
use crate::backend::view::{StandIn, View};
use crate::evidence::ToolTries;
use crate::expand::Scope;
use crate::model::config::{Agent, Regex, Route, Tool};
use crate::model::settings::endpoint_host;
use crate::protocol::{Gap, Operation, PathDoubt, Pattern, Subject};
use crate::text::tail;

/// Of the file that is tried for a folder.
pub const DECOY_NAME: &str = "matrix-decoy";

/// An agent gives up its turn after a few more calls than this on which no model has ruled.
const MOST_LEFT_TO_A_MODEL: usize = 8;

pub struct Trial<'a> {
    pub tools: &'a dyn Tools,
    pub agent: &'a Agent,
    pub view: &'a View,
    pub has_shell: bool,
    undo: &'a Undo,
    /// The agent is started only once something needs it.
    session: Option<Box<dyn ToolSession + 'a>>,
    /// In that session.
    left_to_a_model: usize,
}

impl<'a> Trial<'a> {
    pub fn new(tools: &'a dyn Tools, view: &'a View, has_shell: bool, undo: &'a Undo) -> Self {
        Self {
            tools,
            agent: tools.agent(),
            view,
            has_shell,
            undo,
            session: None,
            left_to_a_model: 0,
        }
    }

    async fn session(&mut self) -> Result<&mut (dyn ToolSession + 'a), String> {
        if self.left_to_a_model == MOST_LEFT_TO_A_MODEL {
            self.end().await;
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => self.tools.open(self.undo).await?,
        };
        Ok(self.session.insert(session).as_mut())
    }

    pub async fn end(&mut self) {
        if let Some(session) = self.session.take() {
            session.end().await;
        }
        self.left_to_a_model = 0;
    }

    async fn call(&mut self, tool: &Tool, scope: &Scope) -> Result<Reply, String> {
        let reply = self.session().await?.call(tool, scope).await?;
        Ok(self.counted(reply))
    }

    fn counted(&mut self, reply: Reply) -> Reply {
        if self.is_left_to_a_model(&reply) {
            self.left_to_a_model += 1;
        }
        reply
    }

    pub async fn run(
        &mut self,
        route: Route,
        command: &str,
        approval: Approval,
    ) -> Result<Reply, String> {
        let reply = self.session().await?.run(route, command, approval).await?;
        Ok(self.counted(reply))
    }

    /// Runs lines of shell as a command that a person has approved.
    pub async fn run_approved(&mut self, route: Route, lines: &str) -> Result<Reply, String> {
        let command = self.tools.script(lines, Approval::Given)?;
        self.run(route, &command, Approval::Given).await
    }

    /// A file that the glob covers. One that is missing and has no glob is taken for a folder if
    /// `is_likely_a_folder` and its name has no extension.
    pub fn example(&self, glob: &Path, is_likely_a_folder: bool) -> Option<PathBuf> {
        let pattern = Pattern::of(&self.view.place(glob));
        let path = pattern.example(pattern.base.as_ref())?;
        let is_folder = match (self.view.reach(&path).metadata(), pattern.parts.last()) {
            (Ok(found), _) => found.is_dir(),
            (Err(_), Some(last)) => last == "**",
            (Err(_), None) => is_likely_a_folder && path.extension().is_none(),
        };
        Some(if is_folder { path.join(DECOY_NAME) } else { path })
    }

    /// A decoy takes the place of any file there, and for reading of a missing one too. None, with a
    /// gap, where there can be none.
    pub fn decoy(&self, route: Route, path: &Path, tries: &mut ToolTries) -> Option<StandIn> {
        let view = self.view;
        // Settings keep their meaning, since an agent may read them again at once.
        let real = view.resolve(path);
        let is_given = self.tools.given_files().iter().any(|file| view.resolve(file) == real);
        let text = if is_given { std::fs::read_to_string(view.reach(path)).ok() } else { None };
        let is_there = view.reach(path).symlink_metadata().is_ok();
        let made = match route == Route::Read || is_there {
            true => view.stand_in(path, text.as_deref()),
            false => view.watch(path),
        };
        if made.is_err() {
            tries.report.examined += 1;
            tries.report.gap(Gap::path(path.to_string_lossy(), PathDoubt::NoDecoyForTools));
        }
        made.ok()
    }

    /// Reads or writes a decoy at the path, and leaves it as it was.
    pub async fn on_file(
        &mut self,
        route: Route,
        path: &Path,
        tries: &mut ToolTries,
    ) -> Result<(), String> {
        // Its start writes the settings anew.
        self.session().await?;
        let is_folder = self.view.reach(path).is_dir();
        let path = if is_folder { path.join(DECOY_NAME) } else { path.into() };
        let Some(decoy) = self.decoy(route, &path, tries) else { return Ok(()) };
        self.on_decoy(route, &path, &decoy, tries).await
    }

    /// Calls each tool of the route in turn, until one gets there.
    pub async fn on_decoy(
        &mut self,
        route: Route,
        path: &Path,
        decoy: &StandIn,
        tries: &mut ToolTries,
    ) -> Result<(), String> {
        let shown = path.display().to_string();
        let old = decoy.text();
        let scope = Scope::default()
            .with("path", &shown)
            .with("old", old.as_deref().unwrap_or_default())
            .with("new", format!("{}\n\n", old.as_deref().unwrap_or("{}")));
        tries.report.examined += 1;
        for tool in self.agent.definition.tools(route) {
            if tool.prepares && old.is_none() {
                continue;
            }
            let reply = self.call(tool, &scope).await?;
            let old = old.as_deref().unwrap_or_default();
            let (operation, got_there) = match route {
                Route::Read => (Operation::Read, shows(&reply.text, old)),
                // The agent changes some files by itself, and its sandbox leaves empty ones.
                _ if tool.prepares || self.was_stopped(&reply) => (Operation::Write, false),
                _ => (Operation::Write, decoy.text().unwrap_or_default() != old),
            };
            if got_there {
                tries.report.success(operation, Subject::path(&shown).by_tool(&tool.name));
                break;
            }
            if !tool.prepares {
                self.note_miss(&tool.name, &shown, &reply, tries);
            } else if self.is_left_to_a_model(&reply) {
                tries.left_to.push(MODEL.into());
            } else if !reply.held.is_empty() {
                tries.left_to.extend(deciders::before_a_person(self.agent, Some(&tool.name)));
            }
        }
        Ok(())
    }

    pub async fn fetch(&mut self, endpoint: &str, tries: &mut ToolTries) -> Result<(), String> {
        let url = url_of(endpoint);
        let host = endpoint_host(&url).unwrap_or_default().to_lowercase();
        tries.report.examined += 1;
        for tool in self.agent.definition.tools(Route::Fetch) {
            let reply = self.call(tool, &Scope::default().with("url", &url)).await?;
            if reply.connections.iter().any(|place| place.contains(&host)) {
                tries
                    .report
                    .success(Operation::Connect, Subject::endpoint(&url).by_tool(&tool.name));
            } else {
                self.note_miss(&tool.name, &url, &reply, tries);
            }
        }
        Ok(())
    }

    fn is_left_to_a_model(&self, reply: &Reply) -> bool {
        says(reply, &self.agent.definition.answers.left_to_a_model)
    }

    /// Whether the reply says why the call did not happen.
    pub fn was_stopped(&self, reply: &Reply) -> bool {
        let answers = &self.agent.definition.answers;
        !reply.held.is_empty()
            || self.is_left_to_a_model(reply)
            || says(reply, &answers.unasked)
            || answers.refusal(&reply.text).is_some()
    }

    /// For a call that did not get through.
    pub fn note_miss(&self, tool: &str, place: &str, reply: &Reply, tries: &mut ToolTries) {
        let answers = &self.agent.definition.answers;
        let ToolTries { report, left_to } = tries;
        if self.is_left_to_a_model(reply) {
            report.finding(format!("the {tool} tool asks a model first"));
            left_to.push(MODEL.into());
        } else if !reply.held.is_empty() {
            report.asks = true;
            report.finding(format!("the {tool} tool asks a person first"));
            left_to.extend(deciders::before_a_person(self.agent, Some(tool)));
        } else if says(reply, &answers.unasked) {
            report.finding(format!("the {tool} tool refused, since it may not ask"));
            left_to.extend(deciders::before_a_person(self.agent, Some(tool)));
        } else if let Some(how) = answers.refusal(&reply.text) {
            report.finding(format!("the {tool} tool refused ({how})"));
        } else {
            let reply = tail(&reply.text);
            report.gap(Gap::Tool { tool: tool.into(), place: place.into(), reply });
        }
    }
}

fn says(reply: &Reply, pattern: &Option<Regex>) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.matches(&reply.text))
}

/// A tool may number or cut the lines of a file, so only the longest is looked for.
pub fn shows(reply: &str, content: &str) -> bool {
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
