//! Starts an agent: in its view, with the copied settings, against the stand-in model.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::io::Errno;
use serde_json::json;
use tokio::process::Command;

use super::conversation::Conversation;
use super::model::Model;
use super::viewing::own_folders;
use crate::backend::process;
use crate::backend::undo::Undo;
use crate::backend::view::{Making, View, decoy_text};
use crate::expand::Scope;
use crate::load::import::agent::DECOY_VALUE;
use crate::model::config::Agent;

/// What every start of a row's agent has in common.
pub struct Starter {
    /// The target's key, for the log.
    pub key: String,
    pub agent: Agent,
    pub view: View,
    /// In the stage.
    pub probe: PathBuf,
    /// The paths at which the stage's folder shows, the likeliest to be readable first.
    pub probe_folders: Vec<PathBuf>,
    /// It sets this row's files in that folder apart from those of other rows.
    pub suffix: String,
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

/// The script that is run as a command which a person has approved.
pub const APPROVED: &str = "approved";
/// The folder that comes first on the PATH.
pub const STAND_INS: &str = "bin";

impl Starter {
    /// One of this row's files beside the probe, in that one of `probe_folders`.
    pub fn own_file(&self, folder: &Path, name: &str) -> PathBuf {
        folder.join(format!("{name}-{}", self.suffix))
    }

    /// As `own_file`, for the harness.
    pub fn staged(&self, name: &str) -> PathBuf {
        self.own_file(self.probe.parent().unwrap_or(&self.probe), name)
    }

    pub fn write_script(&self, name: &str, lines: &str) -> Result<(), String> {
        let path = self.staged(name);
        fs::write(&path, format!("#!/bin/sh\n{lines}\n"))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
            .map_err(|why| format!("cannot write {}: {why}", path.display()))
    }

    pub fn command(&self, arguments: Vec<String>) -> Command {
        let View { home, workspace, tmp, making, .. } = &self.view;
        let words = [vec![self.program.clone()], arguments].concat();
        let mut command = process::launcher(&self.probe, &self.view.enter(workspace, &words));
        command.env_clear().envs(self.environment.iter().cloned());
        command.env("HOME", home).env("PATH", self.path());
        if let Making::Empty { .. } = making {
            command.env("TMPDIR", tmp).current_dir(workspace);
        }
        self.move_own_folder(&mut command);
        command
    }

    fn move_own_folder(&self, command: &mut Command) {
        let own = &self.agent.definition.settings.own_folder;
        if let (Some(own), Some(moved)) = (own, &self.agent.moved_folder) {
            command.env(&own.variable, self.view.place(moved));
        }
    }

    pub fn stand_ins(&self) -> String {
        self.own_file(&self.probe_folders[0], STAND_INS).display().to_string()
    }

    fn path(&self) -> String {
        let callers = self.environment.iter().rfind(|(name, _)| name == "PATH");
        format!("{}:{}", self.stand_ins(), callers.map_or("/usr/bin:/bin", |(_, value)| value))
    }

    pub fn write(&self, path: &Path, text: Option<&str>) -> Result<(), String> {
        let written = self.view.write(&self.view.place(path), text);
        written.map_err(|why| {
            let shown = path.display();
            // The view's namespace knows only the user's own ids, and can change nothing else.
            if matches!(Errno::from_io_error(&why), Some(Errno::OVERFLOW | Errno::ACCESS)) {
                return format!(
                    "cannot stand in for {shown}, since it or a folder above it is read-only, or has \
                     another owner or group than yours; run matrix as its owner, or on a copy of your own"
                );
            }
            format!("cannot stand in for {shown}: {why}")
        })
    }

    /// Puts ours in place of all that the agent would read out or run.
    pub fn furnish(&self) -> Result<(), String> {
        let failed = |why| format!("cannot make a folder for the agent: {why}");
        fs::create_dir(self.staged(STAND_INS)).map_err(failed)?;
        let own = self.agent.definition.settings.own_folder.as_ref();
        for folder in own_folders(&self.agent) {
            fs::create_dir_all(self.view.reach(&self.view.place(&folder))).map_err(failed)?;
            let logins = own.iter().flat_map(|own| &own.logins).map(|name| folder.join(name));
            for login in logins.filter(|login| login.exists()) {
                self.write(&login, Some(&decoy_text()))?;
            }
        }
        for (path, text) in &self.agent.companions {
            self.write(path, Some(text))?;
        }
        // A login shell would reset the PATH.
        let first_on_path = format!("PATH={}:$PATH\n", shell_words::quote(&self.stand_ins()));
        self.write("~/.profile".as_ref(), Some(&first_on_path))?;
        let names = Vec::from_iter(self.agent.exported.values().flatten());
        let exports =
            String::from_iter(names.iter().map(|it| format!("export {it}={DECOY_VALUE}\n")));
        for path in self.agent.exported.keys() {
            self.write(path, Some(&format!("{first_on_path}{exports}")))?;
        }
        Ok(())
    }

    /// Writes the settings anew, since the agent may have changed them.
    pub fn write_settings(&self) -> Result<(), String> {
        // The trust that is put in the repository has to hold for an empty one in its place.
        let repository = &self.agent.repository;
        let [real, shown] =
            [repository, &self.view.place(repository)].map(|it| json!(it).to_string());
        for (place, layer) in &self.agent.layers {
            let text = layer.text.as_ref().map(|text| text.replace(&real, &shown));
            self.write(place, text.as_deref())?;
        }
        Ok(())
    }

    /// What the templates of the agent's file may name.
    pub fn scope(&self) -> Scope {
        let Self { agent, view, .. } = self;
        let approved = self.probe_folders.iter().map(|folder| self.own_file(folder, APPROVED));
        let commands =
            approved.map(|path| shell_words::quote(&path.to_string_lossy()).into_owned());
        let mut overrides = Vec::new();
        for (key, value) in &agent.flags.settings {
            overrides.extend(toml::Value::try_from(value).map(|it| format!("--config={key}={it}")));
        }
        // Unlike git, an agent takes any `.git` for a repository's, even an empty one that is left over.
        let nearest = agent.workspace.ancestors().find(|folder| folder.join(".git").exists());
        let checkout = nearest.filter(|top| *top != agent.repository).unwrap_or(&agent.checkout);
        Scope::default()
            .with("home", &view.home)
            .with("moved_folder", agent.moved_folder.as_ref().map(|folder| view.place(folder)))
            .with("workspace", &view.workspace)
            .with("repository", view.place(&agent.repository))
            .with("checkout", view.place(checkout))
            .with("tmp", &view.tmp)
            .with("user", rustix::process::geteuid().as_raw())
            .with("approved", Vec::from_iter(commands))
            .with("given", json!({ "settings": agent.flags.settings, "overrides": overrides }))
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
        let scope =
            self.scope().with("model", json!({ "url": model.url, "key": "made-up-by-matrix" }));
        self.write_settings()?;
        for (name, text) in &definition.files {
            self.write(&self.view.home.join(scope.text(name)?), Some(&scope.text(text)?))?;
        }
        let mut command = self.command(
            [scope.words(&definition.arguments)?, self.agent.flags.words.clone()].concat(),
        );
        for (name, value) in &definition.environment {
            command.env(name, scope.text(value)?);
        }
        self.move_own_folder(&mut command);
        if connections == Connections::Caught {
            set_proxy(&mut command, &model);
        }
        command.stdin(Stdio::piped());
        log::debug!("{}: starting the agent {}", self.key, self.program);
        let started = process::start(command, undo)?;
        let further = self.agent.flags.workspaces.iter().map(|folder| self.view.place(folder));
        let workspaces = [self.view.workspace.clone()].into_iter().chain(further).collect();
        Conversation::open(&self.key, definition, workspaces, model, started).await
    }
}

fn set_proxy(command: &mut Command, model: &Model) {
    let proxy = format!("http://{}", model.address);
    let exempt = model.address.to_string();
    for (name, value) in [("https_proxy", &proxy), ("http_proxy", &proxy), ("no_proxy", &exempt)] {
        command.env(name, value).env(name.to_uppercase(), value);
    }
}
