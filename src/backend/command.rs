//! Any wrapper: a command that runs the probe's command line in a sandbox.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::engine::endpoint::Endpoint;
use super::layout::{EngineSocket, HostLocation, Layout};
use super::process::{self, Process, Started, launcher};
use super::request::SandboxRequest;
use super::sandbox::{Ending, Failure, Helper, Launch, Output, Sandbox, Site};
use super::steps::{Executor, Phase, for_log, mentions};
use super::undo::Undo;
use super::util::new_name;
use crate::expand::{Scope, is_template};
use crate::load::paths::find_program;
use crate::model::command::Command;
use crate::model::config::{Host, WrapperConfig, WrapperOptions};
use crate::model::exposure::Entry;

/// How long a wrapper has to finish by itself once the probe has.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// firejail and bubblewrap can fail to start while another row mounts or unmounts something.
const LOCAL_RESTARTS: usize = 4;
/// The folders of a remote host in which its helper plants.
const HELPER_PLACES: &[&str] = &["/var/tmp", "/tmp", "/dev/shm"];

struct WrapperSite<'a> {
    request: SandboxRequest<'a>,
    config: &'a WrapperConfig,
    layout: Layout,
}

pub fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &'a WrapperConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    check_installed(config)?;
    let mut layout = layout(&config.options);
    // A template may name what only a later step makes.
    let words = request.scope.command(&config.command).unwrap_or(vec![as_written(&config.command)]);
    layout.files.mentioned = words.iter().flat_map(|word| paths_in(word)).collect();
    Ok(Box::new(WrapperSite { request, config, layout }))
}

fn paths_in(word: &str) -> impl Iterator<Item = String> {
    let parts = word.split([' ', '=', ':', ',', '\'', '"', '\n']);
    parts.filter(|part| part.starts_with('/')).map(String::from)
}

/// No engine starts a wrapper, but one that runs on this machine is a way out of it all the same.
pub fn local_engines() -> EngineSocket {
    let endpoints = [None, Some("podman")].into_iter().flat_map(Endpoint::find);
    let mut paths = endpoints.filter_map(|endpoint| endpoint.socket()?.canonicalize().ok());
    let Some((found, path)) = paths.find_map(|path| Some((path.metadata().ok()?, path))) else {
        return EngineSocket::default();
    };
    EngineSocket {
        path: path.display().to_string(),
        identity: format!("{}:{}", found.dev(), found.ino()),
        mounted_at: [path].into_iter().chain(paths).map(|it| it.display().to_string()).collect(),
        tcp: Vec::new(),
    }
}

fn check_installed(WrapperConfig { command, options }: &WrapperConfig) -> Result<(), Failure> {
    let steps = options.create.iter().chain(&options.deliver).map(|step| &step.command);
    for (index, command) in steps.chain([command]).enumerate() {
        let Command::Words(words) = command else { continue };
        let Some(program) = words.first() else { continue };
        // A later step may run what an earlier one makes, so only names on the PATH are looked up.
        let may_be_made = index > 0 && program.contains('/');
        if !may_be_made && !is_template(program) && find_program(program).is_none() {
            return Err(Failure::not_installed(program));
        }
    }
    Ok(())
}

fn host_location(options: &WrapperOptions) -> HostLocation {
    let why = match options.host {
        Some(Host::Local) => return HostLocation::Local,
        None if options.deliver.is_empty() && options.probe_path.is_none() => {
            return HostLocation::Local;
        }
        Some(Host::Remote) => "the target says that its host is remote",
        None => "the target delivers the probe and does not say host = \"local\"",
    };
    HostLocation::Remote(why.into())
}

fn layout(options: &WrapperOptions) -> Layout {
    let mut layout = Layout { host: host_location(options), ..Layout::default() };
    layout.files.opaque = true;
    layout.start.entry = Entry::Wrapper;
    layout.start.runs_probe_in_place = options.create.is_empty() && options.deliver.is_empty();
    if layout.is_local() {
        layout.engine = local_engines();
        layout.start.takes_terminal = true;
        layout.start.restarts = LOCAL_RESTARTS;
    }
    layout
}

pub fn preview(WrapperConfig { command, options }: &WrapperConfig) -> String {
    let mut lines = Vec::new();
    for step in options.create.iter().chain(&options.deliver) {
        lines.push(as_written(&step.command));
    }
    lines.push(format!("{} PROBE", as_written(command)));
    for step in &options.destroy {
        lines.push(as_written(&step.command));
    }
    lines.join("; ")
}

fn as_written(command: &Command) -> String {
    match command {
        Command::Shell(script) => script.trim().to_owned(),
        Command::Words(words) => shell_words::join(words),
    }
}

#[async_trait(?Send)]
impl Site for WrapperSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let SandboxRequest { resources, target, .. } = self.request;
        let options = &self.config.options;
        let name = new_name();
        let folder = resources.stage.probe_folder_for(&target.key);
        let mut probe = json!({ "dir": folder, "path": folder.join("probe") });
        let mut scope = self.request.scope.clone().with("name", &name).with("probe", &probe);
        let mut executor = Executor::new(resources, &target.key);
        for (name, value) in &options.environment {
            let Some(template) = value else { continue };
            executor.environment.push((name.clone(), scope.text(template)?));
        }

        let create = Phase::new("create", &options.create);
        let destroy = Phase::new("destroy", &options.destroy);
        executor.bracket(create, destroy, &mut scope, undo).await?;
        probe["inside"] = match &options.probe_path {
            Some(template) => scope.text(template)?.into(),
            None if options.deliver.is_empty() => probe["path"].clone(),
            None => format!("/tmp/{name}").into(),
        };
        scope.set("probe", &probe);
        executor.phase(Phase::deliver(&options.deliver), &mut scope, undo).await?;
        Ok(Box::new(WrapperSandbox {
            config: self.config,
            scope,
            probe,
            executor,
            undo: undo.clone(),
            process: None,
        }))
    }
}

struct WrapperSandbox<'a> {
    config: &'a WrapperConfig,
    scope: Scope,
    /// What templates know as `probe`.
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
        let words = wrapped(wrapper, line, &scope)?;
        let mut command = launcher(&self.executor.probe, &words);
        command.envs(self.executor.environment.iter().cloned());
        if let Some(folder) = &self.config.options.working_dir {
            command.current_dir(scope.text(folder)?);
        }
        Ok(command)
    }
}

/// The probe's `line` goes where the wrapper names it, or else at the end.
fn wrapped(wrapper: &Command, line: Vec<String>, scope: &Scope) -> Result<Vec<String>, String> {
    if mentions(wrapper, "probe.command") {
        return scope.command(wrapper);
    }
    let mut words = match wrapper {
        Command::Words(_) => scope.command(wrapper)?,
        Command::Shell(script) => {
            let passing_on = Command::Shell(format!("{} \"$@\"", script.trim_end()));
            // The first word after a script is its `$0`.
            [scope.command(&passing_on)?, vec!["sh".into()]].concat()
        }
    };
    words.extend(line);
    Ok(words)
}

#[async_trait(?Send)]
impl Sandbox for WrapperSandbox<'_> {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        let wrapper = self.config.options.host_helper.as_ref();
        let wrapper = wrapper.ok_or("the target has no `host_helper` command")?;
        log::debug!("{}: starting the host helper, {}", self.executor.key, for_log(wrapper));
        let mut command = self.around_probe(wrapper, &["keep".into()])?;
        command.stdin(Stdio::piped());
        let Started { input, output, .. } = process::start(command, &self.undo)?;
        let input = Box::pin(input.ok_or("the helper has no input")?);
        let places = Some(HELPER_PLACES);
        Ok(Helper { input, output, places, trees: Vec::new(), contained: false, kernel: None })
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let mut command = self.around_probe(&self.config.command, &launch.arguments)?;
        if let Some(terminal) = launch.terminal {
            command.stdin(terminal);
        }
        log::debug!(
            "{}: starting the wrapper, {}",
            self.executor.key,
            for_log(&self.config.command)
        );
        let started = process::start(command, &self.undo)?;
        self.process = Some(started.process);
        Ok(started.output)
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        let Some(process) = &self.process else { return Ok(Ending::default()) };
        let how = match tokio::time::timeout(EXIT_TIMEOUT, process.wait()).await {
            Ok(status) => process::describe(status),
            Err(_) => "no exit".into(),
        };
        log::debug!("{}: the wrapper ended with {how}", self.executor.key);
        Ok(Ending { how, ..Ending::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[&str]) -> Command {
        Command::Words(words.iter().copied().map(String::from).collect())
    }

    fn around(wrapper: Command) -> Vec<String> {
        let line = vec!["probe".to_owned(), "a b".to_owned()];
        let scope = Scope::default().with("probe", json!({ "command": line }));
        wrapped(&wrapper, line, &scope).unwrap()
    }

    #[test]
    fn the_probe_comes_last_unless_the_wrapper_names_its_place() {
        assert_eq!(around(words(&["jail", "--"])), ["jail", "--", "probe", "a b"]);
        let named = around(words(&["jail", "{{ probe.command }}", "--end"]));
        assert_eq!(named, ["jail", "probe", "a b", "--end"]);
    }

    #[test]
    fn a_script_gets_the_probe_as_its_arguments() {
        let expected = ["/bin/sh", "-c", r#"jail -- "$@""#, "sh", "probe", "a b"];
        assert_eq!(around(Command::Shell("jail --\n".into())), expected);
    }
}
