//! Docker and Podman, through their API.

pub mod attached;
mod body;
mod build;
pub mod clean;
mod container;
mod dependency;
mod devcontainer;
mod helper;
mod image;
mod lifecycle;
mod limits;
mod login;
mod network;
mod owned;
mod podman;
mod preview;
mod printed;
mod stack;
mod volume;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, MountType};
use futures_util::StreamExt;

use super::request::SandboxRequest;
use super::sandbox::{
    Ending, Failure, Helper, HostLocation, Launch, Layout, Output, Sandbox, Site,
};
use super::undo::Undo;
use crate::backend::engine::{Engine, Image};
use crate::expand::Scope;
use crate::harness::probe;
use crate::model::config::ContainerConfig;
use crate::model::exposure::Entry;
use crate::protocol::SET_ID_FOLDER;
use container::Container;
pub use helper::start_witness;
use network::Attachment;
pub use preview::preview;
use stack::Stack;

const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

struct ContainerSite<'a> {
    request: SandboxRequest<'a>,
    engine: Rc<Engine>,
    /// With its templates expanded.
    config: ContainerConfig,
    image: Image,
    startup: lifecycle::Startup,
    networks: Vec<Attachment>,
    stack: Stack,
    layout: Layout,
}

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &ContainerConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let mut config = body::expanded(config, &request.scope)?;
    let engine =
        request.resources.engines.get(config.engine.as_deref(), config.import.sudo).await?;
    check_runtime(&engine, config.runtime.as_deref())?;
    podman::check_engine(&config, &engine).await?;
    let image = build::image_of(&config, &engine, &request).await?;
    let (image, startup) = devcontainer::adapt(&mut config, image, &engine, &request).await?;
    podman::choose_network(&mut config, &image, &engine, request.undo).await?;
    let (stack, shares) = Stack::start(&mut config, &image, &engine, &request).await?;
    let networks = stack.networks.attachments(&config);
    let is_offline = config.network.as_deref() == Some("none");
    let no_sibling = if is_offline {
        Some("a second sandbox would have no network either")
    } else {
        let is_fixed = networks.iter().any(|attachment| attachment.settings.ipam_config.is_some());
        is_fixed.then_some("a second sandbox cannot have the same fixed address")
    };
    // A built image is started by its id, which differs from machine to machine.
    let shown = config.image.as_ref().unwrap_or(&image.name);
    let layout = Layout {
        // A dev container's terminals and agents are started in it once it runs.
        entry: if config.import.devcontainer.is_some() { Entry::Exec } else { Entry::FirstProcess },
        is_offline,
        ignored: config.import.ignored.clone(),
        opaque: !config.volumes_from.is_empty(),
        devices: config.devices.iter().map(|device| device.target.clone()).collect(),
        user: config.user.clone().or(image.user.clone()),
        services: if request.target.config.must_not_reach.is_empty() {
            Vec::new()
        } else {
            stack.addresses().await?
        },
        has_entrypoint: config.keep_entrypoint,
        no_sibling: no_sibling.map(Into::into),
        ..engine.layout(shares, config.runtime.as_deref(), shown)
    };
    Ok(Box::new(ContainerSite { request, engine, config, image, startup, networks, stack, layout }))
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
            "the runtime `{name}` was asked for, but Podman's API would use `{default}`. \
             Start its service with --runtime {name}"
        )));
    }
    Ok(())
}

#[async_trait(?Send)]
impl Site for ContainerSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        Ok(Box::new(ContainerSandbox {
            site: self,
            undo: undo.clone(),
            container: None,
            exec: None,
            watchers: None,
        }))
    }
}

impl ContainerSite<'_> {
    /// A read-only bind mount where the host is this machine, and elsewhere a volume to upload
    /// into.
    fn uploads_probe(&self) -> bool {
        self.config.image.is_some() && self.layout.host != HostLocation::Local
    }

    /// Only the engine can give the set-id program an owner that the sandbox's user cannot be, and
    /// a place where its mode counts.
    fn uploads_set_id(&self) -> bool {
        let comes_with_probe = match self.layout.host {
            HostLocation::Local => {
                self.request.resources.stage.has_set_id && !self.engine.is_rootless()
            }
            _ => !self.engine.is_podman,
        };
        !comes_with_probe && !self.config.security_opt.iter().any(|it| it == "no-new-privileges")
    }

    fn body(&self, launch: &Launch) -> Result<ContainerCreateBody, String> {
        let (config, resources) = (&self.config, self.request.resources);
        let kept = config.keep_entrypoint.then(|| config.usual_entrypoint(&self.image.entrypoint));
        let own = config.entrypoint.clone().or(kept).unwrap_or_default();
        let lifetime = resources.settings.time_limit(&self.request.target.config).as_secs() + 1;
        let arguments = match self.layout.entry {
            Entry::Exec => vec!["sleep".into(), lifetime.to_string()],
            _ => launch.arguments.clone(),
        };
        let line =
            [self.startup.entrypoint.clone(), own, vec![probe::PATH.into()], arguments].concat();
        let mut body = body::create(config, &self.image.name, &line, &self.engine, resources)?;
        body.user = self.startup.user.clone().or(body.user);
        let host = body.host_config.get_or_insert_default();
        // A log driver would only slow the probe's output down, unless it is wanted afterwards.
        host.log_config = body::no_log().filter(|_| !resources.settings.keep);
        let mounts = host.mounts.get_or_insert_default();
        if self.uploads_probe() {
            mounts.push(body::bare_mount(MountType::VOLUME, None, probe::FOLDER));
        }
        // Docker uploads nothing into a read-only root.
        if self.uploads_set_id() && config.read_only && !self.engine.is_podman {
            mounts.push(body::bare_mount(MountType::VOLUME, None, SET_ID_FOLDER));
        }
        if self.layout.host == HostLocation::Local {
            let folder = resources.stage.probe_folder().display().to_string();
            body::mount_probe(host, &folder, self.engine.has_security_option("selinux"));
        }
        Ok(body)
    }
}

struct ContainerSandbox<'a> {
    site: &'a ContainerSite<'a>,
    undo: Undo,
    container: Option<Container>,
    exec: Option<String>,
    /// For the memory limit and the process limit.
    watchers: Option<[limits::Watcher; 2]>,
}

#[async_trait(?Send)]
impl Sandbox for ContainerSandbox<'_> {
    fn scope(&self) -> &Scope {
        &self.site.request.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        helper::start(&self.site.engine, &self.site.layout, &self.undo).await
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let site = self.site;
        let (client, resources) = (&site.engine.client, site.request.resources);
        let folder = resources.stage.probe_folder().display().to_string();
        let unseen = |message: String| {
            if message.contains(&folder)
                && ["does not exist", "no such file"].iter().any(|words| message.contains(words))
            {
                site.engine.mark_remote();
                return Failure::Misplaced;
            }
            Failure::Failed(format!("the container did not start: {message}"))
        };
        let mut networks = site.networks.clone();
        // The row's first sandbox may still hold its fixed addresses.
        if launch.watch_limits || self.container.is_some() {
            networks.iter_mut().for_each(|attachment| attachment.settings.ipam_config = None);
        }
        let (body, keep) = (site.body(&launch)?, resources.settings.keep);
        let mut container =
            Container::create(client, body, &networks, keep, &self.undo).await.map_err(unseen)?;
        let dropped = podman::dropped_ulimits(&site.config, &site.engine, &container).await?;
        container.warnings.extend(dropped);
        if site.uploads_probe() {
            container.deliver_probe(probe::FOLDER, probe::folder_archive()).await?;
        }
        if site.uploads_set_id() {
            let (folder, name) = match site.config.read_only && !site.engine.is_podman {
                true => (SET_ID_FOLDER, "set-id".into()),
                false => ("/", format!("{}/set-id", &SET_ID_FOLDER[1..])),
            };
            // Without it, the probe says that it could not tell.
            let _ = container.deliver_probe(folder, probe::set_id_archive(&name)).await;
        }
        container.copy_files(&site.config.import.files).await?;
        if let Some(wanted) = site.config.runtime.as_deref().filter(|_| !site.engine.is_podman) {
            let used = container.inspect().await?.host_config.and_then(|config| config.runtime);
            let used = used.unwrap_or_default();
            if used != wanted {
                let why =
                    format!("the runtime `{wanted}` was asked for, and the daemon chose `{used}`");
                return Err(why.into());
            }
        }
        let (mut output, _) = container.start(false).await.map_err(unseen)?;
        if launch.watch_limits && site.engine.is_local() {
            let state = container.inspect().await.ok().and_then(|found| found.state);
            self.watchers = state.and_then(|state| state.pid).map(|id| {
                [limits::MEMORY, limits::PROCESSES].map(|limit| limits::Watcher::start(id, &limit))
            });
        }
        if site.layout.entry == Entry::Exec {
            let command = [vec![probe::PATH.into()], launch.arguments].concat();
            (self.exec, output) = match container::until_asleep(output).await {
                Ok(()) => {
                    site.startup.run(&container, &site.config).await?;
                    container
                        .exec(command, site.config.user.as_deref(), None)
                        .await
                        .map(|(id, its)| (Some(id), its))?
                }
                Err(said) => (None, said),
            };
        }
        self.container = Some(container);
        Ok(output)
    }

    async fn conclude(&mut self, finished: bool) -> Result<Ending, Failure> {
        let Some(container) = &self.container else { return Ok(Ending::default()) };
        self.site.stack.check().await?;
        let warnings = [&container.warnings[..], &self.site.stack.notes].concat();
        let mut ending = Ending { warnings, ..Ending::default() };
        if finished && self.watchers.is_none() {
            return Ok(ending);
        }
        let inspect = async {
            if self.exec.is_none() {
                std::pin::pin!(container.client.wait_container(&container.name, None)).next().await;
            }
            container.inspect().await.ok()?.state
        };
        let state =
            tokio::time::timeout(EXIT_TIMEOUT, inspect).await.ok().flatten().unwrap_or_default();
        ending.how = container::how_it_ended(match &self.exec {
            Some(exec) => container.exit_code(exec).await,
            None => state.exit_code,
        });
        ending.hit_memory_limit = state.oom_killed == Some(true);
        if let Some([memory, processes]) = self.watchers.take() {
            ending.hit_memory_limit |= memory.saw_it_reached().await;
            ending.hit_process_limit = processes.saw_it_reached().await;
        }
        Ok(ending)
    }
}
