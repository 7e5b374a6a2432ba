//! Starts an agent: in its made folders, with the copied settings, against the stand-in model.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;
use tokio::process::Command;

use super::conversation::Conversation;
use super::model::Model;
use crate::backend::made_folders::{self, MadeFolders};
use crate::backend::process;
use crate::backend::undo::Undo;
use crate::expand::Scope;
use crate::model::config::Agent;

/// What every start of a row's agent has in common.
pub struct Starter {
    /// The target's key, for the log.
    pub key: String,
    pub agent: Agent,
    pub folders: MadeFolders,
    pub probe: PathBuf,
    pub program: String,
    /// All that it gets of the caller's.
    pub environment: Vec<(String, String)>,
}

/// Where the connections go that the agent makes itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Connections {
    Direct,
    /// To the stand-in model, which notes them and passes none on.
    Caught,
}

impl Starter {
    pub fn command(&self, arguments: Vec<String>) -> Command {
        let words = [vec![self.program.clone()], arguments].concat();
        let mut command = process::launcher(&self.probe, &words);
        let MadeFolders { home, workspace, tmp, .. } = &self.folders;
        command.env_clear().envs(self.environment.iter().cloned());
        command.env("HOME", home).env("TMPDIR", tmp).current_dir(workspace);
        command
    }

    /// Writes the settings anew, since the agent may have changed them.
    pub fn write_settings(&self) -> Result<(), String> {
        for (layer, text) in &self.agent.layers {
            made_folders::write(&self.folders.place(layer), &self.folders.rewrite(text))
                .map_err(|why| format!("cannot copy the settings: {why}"))?;
        }
        Ok(())
    }

    pub async fn start(
        &self,
        connections: Connections,
        undo: &Undo,
    ) -> Result<Conversation<'_>, String> {
        let definition = &self.agent.definition;
        let model = Model::start()
            .await
            .map_err(|why| format!("the stand-in model cannot listen: {why}"))?;
        let scope = Scope::default()
            .with("model", json!({ "url": model.url, "key": "made-up-by-matrix" }))
            .with("home", &self.folders.home)
            .with("workspace", &self.folders.workspace)
            .with("tmp", &self.folders.tmp);
        self.write_settings()?;
        for (name, text) in &definition.files {
            made_folders::write(&self.folders.home.join(name), &scope.text(text)?)
                .map_err(|why| format!("cannot write {name}: {why}"))?;
        }
        let mut command = self.command(scope.words(&definition.arguments)?);
        for (name, value) in &definition.environment {
            command.env(name, scope.text(value)?);
        }
        if connections == Connections::Caught {
            set_proxy(&mut command, &model);
        }
        command.stdin(Stdio::piped());
        log::debug!("{}: starting the agent {}", self.key, self.program);
        let started = process::start(command, undo)?;
        Conversation::open(&self.key, definition, &self.folders.workspace, model, started).await
    }
}

fn set_proxy(command: &mut Command, model: &Model) {
    let proxy = format!("http://{}", model.address);
    let exempt = model.address.to_string();
    for (name, value) in [("https_proxy", &proxy), ("http_proxy", &proxy), ("no_proxy", &exempt)] {
        command.env(name, value).env(name.to_uppercase(), value);
    }
}
