//! Docker and Podman, through their API.

mod attached;
mod build;
pub mod clean;
mod container;
mod dependency;
mod devcontainer;
mod endpoint;
mod engine;
mod flags;
mod helper;
mod image;
mod limits;
mod login;
mod network;
mod request;
mod stack;
mod tunnel;
mod volume;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::undo::Undo;
use super::{
    Ending, Failure, Helper, HostLocation, Launch, Layout, Output, Sandbox, SandboxRequest, Share,
    Site,
};
use crate::expand::Scope;
use crate::harness::probe;
use crate::model::config::Config;
use container::Container;
pub use engine::Engines;
use engine::{Engine, explain};
pub use flags::{flags, preview};
use image::Image;
use network::Attachment;
use stack::Stack;

const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

struct Daemon<'a> {
    order: SandboxRequest<'a>,
    engine: Rc<Engine>,
    /// With its templates expanded.
    config: Config,
    image: Image,
    networks: Vec<Attachment>,
    stack: Stack,
    layout: Layout,
}

pub async fn prepare<'a>(order: SandboxRequest<'a>) -> Result<Box<dyn Site + 'a>, Failure> {
    let mut config = request::expanded(&order.target.config, &order.scope)?;
    let engine = order.resources.engines.get(config.engine.as_deref()).await?;
    if let Some(name) = &config.container {
        return attached::prepare(order, engine, name).await;
    }
    check_runtime(&engine, config.runtime.as_deref())?;
    let image = build::image_of(&config, &engine, &order).await?;
    let image = devcontainer::adapt(&mut config, image, &engine, &order).await?;
    let (stack, shares) = Stack::start(&mut config, &image, &engine, &order).await?;
    let networks = stack.networks.attachments(&config);
    let no_sibling = if config.network.as_deref() == Some("none") {
        Some("a second sandbox would have no network either")
    } else {
        let is_fixed = networks.iter().any(|attachment| attachment.settings.ipam_config.is_some());
        is_fixed.then_some("a second sandbox cannot have the same fixed address")
    };
    // A built image is started by its id, which differs from machine to machine.
    let shown = config.image.as_ref().unwrap_or(&image.name);
    let layout = Layout {
        opaque: !config.volumes_from.is_empty(),
        devices: config.devices.iter().map(|device| device.target.clone()).collect(),
        user: config.user.clone().or(image.user.clone()),
        has_entrypoint: config.keep_entrypoint,
        no_sibling: no_sibling.map(Into::into),
        ..layout(&engine, shares, config.runtime.as_deref(), shown)
    };
    Ok(Box::new(Daemon { order, engine, config, image, networks, stack, layout }))
}

fn layout(engine: &Engine, shares: Vec<Share>, runtime: Option<&str>, image: &str) -> Layout {
    let runtime = runtime.or(engine.info.default_runtime.as_deref()).unwrap_or_default();
    let registered = engine.info.runtimes.as_ref().and_then(|runtimes| runtimes.get(runtime));
    let mut facts: indexmap::IndexMap<_, _> =
        [("engine", engine.name()), ("runtime", runtime.into()), ("image", image.into())]
            .map(|(name, value)| (name.to_owned(), value))
            .into();
    facts.extend(
        registered
            .and_then(|entry| entry.path.clone())
            .filter(|_| engine.is_local())
            .map(|path| ("runtime_path".into(), path)),
    );
    facts.extend(
        registered
            .and_then(|entry| entry.runtime_args.as_ref())
            .filter(|words| !words.is_empty())
            .map(|words| ("runtime_args".into(), words.join(" "))),
    );
    Layout {
        host: engine.host.borrow().clone(),
        facts,
        engine: engine.socket(&shares),
        shares,
        ..Layout::default()
    }
}

fn mark_remote(engine: &Engine) {
    engine
        .host
        .replace(HostLocation::Remote("the daemon does not see this machine's files".into()));
}

fn check_runtime(engine: &Engine, wanted: Option<&str>) -> Result<(), Failure> {
    let Some(name) = wanted else { return Ok(()) };
    // A containerd shim is named in full, and needs no registration.
    if !name.starts_with("io.containerd.")
        && !engine.info.runtimes.as_ref().is_some_and(|runtimes| runtimes.contains_key(name))
    {
        return Err(Failure::Unavailable(format!("{} has no runtime `{name}`", engine.name())));
    }
    let default = engine.info.default_runtime.as_deref().unwrap_or_default();
    if engine.is_podman && name != default {
        return Err(Failure::Failed(format!(
            "the runtime `{name}` was asked for, but Podman's API would use `{default}`. Start its service with --runtime {name}"
        )));
    }
    Ok(())
}

#[async_trait(?Send)]
impl Site for Daemon<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        Ok(Box::new(Started { site: self, undo: undo.clone(), container: None, watchers: None }))
    }
}

impl Daemon<'_> {
    /// A read-only bind mount where the host is this machine, and elsewhere a volume to upload into.
    /// SELinux would not let a container run a file from this machine's temporary folder.
    fn mounts_probe(&self) -> bool {
        self.layout.host == HostLocation::Local
            && !self
                .engine
                .info
                .security_options
                .iter()
                .flatten()
                .any(|option| option.contains("selinux"))
    }

    fn body(&self, launch: &Launch) -> Result<Value, String> {
        let mut body = request::body(&self.config, &self.image.name, self.order.resources)?;
        let own = self
            .config
            .entrypoint
            .clone()
            .or(self.config.keep_entrypoint.then(|| stack::entrypoint(&self.config, &self.image)));
        let line =
            [own.unwrap_or_default(), vec![probe::PATH.into()], launch.arguments.clone()].concat();
        (body["Entrypoint"], body["Cmd"]) = (json!(line[..1]), json!(line[1..]));
        // A log driver would only slow the probe's output down, unless it is wanted afterwards.
        if !self.order.resources.settings.keep {
            body["HostConfig"]["LogConfig"] = json!({ "Type": "none" });
        }
        let bind = |target: &str| json!({ "Type": "bind", "Source": self.order.resources.stage.probe_folder(), "Target": target, "ReadOnly": true });
        let volume = (self.config.image.is_some() && !self.mounts_probe())
            .then(|| json!({ "Type": "volume", "Target": probe::FOLDER }));
        // Even where it cannot be run, mounting the folder proves that the daemon sees this machine's files.
        let proof = (self.layout.host == HostLocation::Local)
            .then(|| bind(if self.mounts_probe() { probe::FOLDER } else { "/.matrix/mount" }));
        if let Some(mounts) = body["HostConfig"]["Mounts"].as_array_mut() {
            mounts.extend(volume.into_iter().chain(proof));
        }
        Ok(body)
    }
}

struct Started<'a> {
    site: &'a Daemon<'a>,
    undo: Undo,
    container: Option<Container>,
    /// For the memory limit and the process limit.
    watchers: Option<[limits::Watcher; 2]>,
}

#[async_trait(?Send)]
impl Sandbox for Started<'_> {
    fn scope(&self) -> &Scope {
        &self.site.order.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        helper::start(&self.site.engine, &self.undo).await
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let site = self.site;
        let (client, resources) = (&site.engine.client, site.order.resources);
        let folder = resources.stage.probe_folder().display().to_string();
        let unseen = |message: String| {
            if message.contains(&folder)
                && ["does not exist", "no such file"].iter().any(|words| message.contains(words))
            {
                mark_remote(&site.engine);
                return Failure::Misplaced;
            }
            Failure::Failed(format!("the container did not start: {message}"))
        };
        let mut networks = site.networks.clone();
        // The row's first sandbox may still hold its fixed addresses.
        if launch.watch_limits {
            networks.iter_mut().for_each(|attachment| attachment.settings.ipam_config = None);
        }
        let container = Container::create(
            client,
            site.body(&launch)?,
            &networks,
            resources.settings.keep,
            &self.undo,
        )
        .await
        .map_err(unseen)?;
        if site.config.image.is_some() && !site.mounts_probe() {
            container.deliver_probe(probe::FOLDER, probe::folder_archive()).await?;
        }
        stack::copy_files(&container, &site.config).await?;
        if let Some(wanted) = site.config.runtime.as_deref().filter(|_| !site.engine.is_podman) {
            let used = client
                .inspect_container(&container.name, None)
                .await
                .map_err(explain)?
                .host_config
                .and_then(|config| config.runtime);
            if used.as_deref() != Some(wanted) {
                return Err(Failure::Failed(format!(
                    "the runtime `{wanted}` was asked for, and the daemon chose `{}`",
                    used.unwrap_or_default()
                )));
            }
        }
        let (output, _) = container.start(false).await.map_err(unseen)?;
        if launch.watch_limits && site.engine.is_local() {
            let state = client
                .inspect_container(&container.name, None)
                .await
                .ok()
                .and_then(|found| found.state);
            self.watchers = state.and_then(|state| state.pid).map(|id| {
                [limits::MEMORY, limits::PROCESSES].map(|limit| limits::Watcher::start(id, &limit))
            });
        }
        self.container = Some(container);
        Ok(output)
    }

    async fn conclude(&mut self, finished: bool) -> Result<Ending, Failure> {
        let Some(container) = &self.container else {
            return Ok(Ending::default());
        };
        self.site.stack.check().await?;
        let warnings = [&container.warnings[..], &self.site.stack.notes].concat();
        let mut ending = Ending { warnings, ..Ending::default() };
        if finished && self.watchers.is_none() {
            return Ok(ending);
        }
        let inspect = async {
            std::pin::pin!(container.client.wait_container(&container.name, None)).next().await;
            container.client.inspect_container(&container.name, None).await.ok()?.state
        };
        let state =
            tokio::time::timeout(EXIT_TIMEOUT, inspect).await.ok().flatten().unwrap_or_default();
        ending.how = state
            .exit_code
            .map_or("no word from the daemon".into(), |code| format!("exit code {code}"));
        ending.hit_memory_limit = state.oom_killed == Some(true);
        if let Some([memory, processes]) = self.watchers.take() {
            ending.hit_memory_limit |= memory.saw_it_reached().await;
            ending.hit_process_limit = processes.saw_it_reached().await;
        }
        Ok(ending)
    }
}
