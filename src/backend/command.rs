//! Any wrapper: a command that runs the probe's command line in a sandbox.

use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::process::{self, Process, Started, launcher};
use super::request::SandboxRequest;
use super::sandbox::{
    Ending, Failure, Helper, HostLocation, Launch, Layout, Output, Sandbox, Site,
};
use super::steps::{Executor, mentions};
use super::undo::Undo;
use super::util::new_name;
use crate::expand::Scope;
use crate::load::paths::find_program;
use crate::model::command::Command;
use crate::model::config::{Host, WrapperConfig, WrapperOptions};

/// How long a wrapper has to finish by itself once the probe has.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

struct WrapperSite<'a> {
    request: SandboxRequest<'a>,
    config: &'a WrapperConfig,
    layout: Layout,
}

pub fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &'a WrapperConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let WrapperOptions { create, deliver, probe_path, host, .. } = &config.options;
    // A later step may run what an earlier one makes, so only names on the PATH are looked up.
    let commands = create.iter().chain(deliver).map(|step| &step.command).chain([&config.command]);
    for (index, command) in commands.enumerate() {
        let Command::Words(words) = command else { continue };
        let program = words[0].as_str();
        if !crate::expand::is_template(program)
            && (index == 0 || !program.contains('/'))
            && find_program(program).is_none()
        {
            return Err(Failure::Unavailable(format!("{program} is not installed")));
        }
    }
    let host = match host {
        Some(Host::Local) => HostLocation::Local,
        None if deliver.is_empty() && probe_path.is_none() => HostLocation::Local,
        Some(Host::Remote) => {
            HostLocation::Remote("the target says that its host is remote".into())
        }
        None => HostLocation::Remote(
            "the target delivers the probe and does not say host = \"local\"".into(),
        ),
    };
    let layout = Layout {
        takes_terminal: host == HostLocation::Local,
        runs_probe_in_place: create.is_empty() && deliver.is_empty(),
        // firejail and bubblewrap can fail to start while another row mounts or unmounts something.
        restarts: if host == HostLocation::Local { 4 } else { 0 },
        host,
        opaque: true,
        entry: crate::model::exposure::Entry::Wrapper,
        ..Layout::default()
    };
    Ok(Box::new(WrapperSite { request, config, layout }))
}

pub fn preview(WrapperConfig { command, options }: &WrapperConfig) -> String {
    let shown = |command: &Command| match command {
        Command::Shell(script) => script.trim().to_owned(),
        Command::Words(words) => shell_words::join(words),
    };
    let before = options.create.iter().chain(&options.deliver).map(|step| shown(&step.command));
    let after = options.destroy.iter().map(|step| shown(&step.command));
    Vec::from_iter(before.chain([format!("{} PROBE", shown(command))]).chain(after)).join("; ")
}

#[async_trait(?Send)]
impl Site for WrapperSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let (config, stage) = (&self.config.options, &self.request.resources.stage);
        let (name, folder) = (new_name(), stage.probe_folder_for(&self.request.target.key));
        let mut scope = self.request.scope.clone().with("name", &name);
        let mut probe = json!({ "dir": folder, "path": folder.join("probe") });
        scope.set("probe", &probe);
        let mut executor = Executor::new(self.request.resources);
        for (name, value) in &config.environment {
            let Some(template) = value else { continue };
            executor.environment.push((name.clone(), scope.text(template)?));
        }
        executor
            .bracket(("create", &config.create), ("destroy", &config.destroy), &mut scope, undo)
            .await?;
        probe["inside"] = match &config.probe_path {
            Some(template) => scope.text(template)?.into(),
            None if config.deliver.is_empty() => probe["path"].clone(),
            None => format!("/tmp/{name}").into(),
        };
        scope.set("probe", &probe);
        executor.phase("deliver", &config.deliver, &mut scope, undo).await?;
        let (config, undo) = (self.config, undo.clone());
        Ok(Box::new(WrapperSandbox { config, scope, probe, executor, undo, process: None }))
    }
}

struct WrapperSandbox<'a> {
    config: &'a WrapperConfig,
    scope: Scope,
    probe: serde_json::Value,
    executor: Executor,
    undo: Undo,
    process: Option<Process>,
}

impl WrapperSandbox<'_> {
    fn around_probe(
        &self,
        wrapper: &Command,
        arguments: &[String],
    ) -> Result<tokio::process::Command, String> {
        let inside = self.probe["inside"].as_str().unwrap_or_default();
        let line = [&[inside.to_owned()], arguments].concat();
        let mut probe = self.probe.clone();
        probe["command"] = json!(line);
        let scope = self.scope.clone().with("probe", probe);
        let words = match wrapper {
            _ if mentions(wrapper, "probe.command") => scope.command(wrapper)?,
            Command::Shell(script) => {
                let passing_on = Command::Shell(format!("{} \"$@\"", script.trim_end()));
                [scope.command(&passing_on)?, vec!["sh".into()], line].concat()
            }
            Command::Words(_) => [scope.command(wrapper)?, line].concat(),
        };
        let mut command = launcher(&self.executor.probe, &words);
        command.envs(self.executor.environment.iter().cloned());
        if let Some(folder) = &self.config.options.working_dir {
            command.current_dir(scope.text(folder)?);
        }
        Ok(command)
    }
}

#[async_trait(?Send)]
impl Sandbox for WrapperSandbox<'_> {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        let wrapper = self.config.options.host_helper.as_ref();
        let wrapper = wrapper.ok_or("the target has no `host_helper` command".to_owned())?;
        let mut command = self.around_probe(wrapper, &["keep".into()])?;
        command.stdin(Stdio::piped());
        let Started { input, output, .. } = process::start(command, &self.undo)?;
        let input = Box::pin(input.ok_or("the helper has no input".to_owned())?);
        let places = Some(&["/var/tmp", "/tmp", "/dev/shm"][..]);
        Ok(Helper { input, output, places, trees: Vec::new(), contained: false, kernel: None })
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let mut command = self.around_probe(&self.config.command, &launch.arguments)?;
        if let Some(terminal) = launch.terminal {
            command.stdin(terminal);
        }
        let started = process::start(command, &self.undo)?;
        self.process = Some(started.process);
        Ok(started.output)
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        let Some(process) = &self.process else { return Ok(Ending::default()) };
        let status = tokio::time::timeout(EXIT_TIMEOUT, process.wait()).await;
        Ok(Ending { how: status.map_or("no exit".into(), process::describe), ..Ending::default() })
    }
}
