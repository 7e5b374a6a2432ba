//! A container that is already running. It is probed as its own user, and left as it was.

use std::io::Write;
use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
use bollard::models::ContainerInspectResponse;
use futures_util::{FutureExt, StreamExt};
use rustix::fs::{Mode, OFlags};

use super::container::{self, Container};
use super::{helper, volume};
use crate::backend::engine::{Engine, explain, is_not_found};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::{
    Ending, Failure, Helper, Launch, Layout, Output, Sandbox, Share, Site,
};
use crate::backend::undo::Undo;
use crate::backend::util::new_name;
use crate::expand::Scope;
use crate::harness::probe;
use crate::model::config::RunningContainer;
use crate::model::exposure::Entry;

struct RunningSite<'a> {
    request: SandboxRequest<'a>,
    engine: Rc<Engine>,
    container: Container,
    first_process: i64,
    layout: Layout,
}

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    running: &RunningContainer,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let engine = request.resources.engines.get(running.engine.as_deref(), false).await?;
    let name = &running.container;
    let found = match engine.client.inspect_container(name, None).await {
        Err(error) if is_not_found(&error) => {
            return Err(Failure::Unavailable(format!("there is no container `{name}`")));
        }
        found => found.map_err(explain)?,
    };
    let state = found.state.clone().unwrap_or_default();
    if state.running != Some(true) || state.paused == Some(true) {
        return Err(Failure::Unavailable(format!("the container `{name}` is not running")));
    }
    let first_process = state.pid.unwrap_or_default();
    if engine.is_local() && !is_recorded_here(&engine, &found) {
        engine.mark_remote();
    }
    let container = Container {
        client: engine.client.clone(),
        name: found.id.clone().unwrap_or_else(|| name.into()),
        warnings: Vec::new(),
    };
    let layout = layout(&engine, shares(&engine, &found).await?, found);
    Ok(Box::new(RunningSite { request, engine, container, first_process, layout }))
}

/// Nothing is mounted here to prove that the daemon's files are ours, so its own record of the
/// container has to be found. One that this user may not look for is taken to be there.
fn is_recorded_here(engine: &Engine, found: &ContainerInspectResponse) -> bool {
    let Some(record) = &found.hostname_path else { return false };
    let Some(records) = &engine.info.docker_root_dir else { return false };
    std::fs::exists(record).unwrap_or(true) && Path::new(records).exists()
}

async fn shares(engine: &Engine, found: &ContainerInspectResponse) -> Result<Vec<Share>, String> {
    let mut shares = Vec::new();
    for mount in found.mounts.iter().flatten() {
        let on_host = match (mount.typ.as_deref(), &mount.name) {
            (Some("bind"), _) => mount.source.clone(),
            (Some("volume"), Some(name)) => {
                let described = engine.client.inspect_volume(name).await.map_err(explain)?;
                volume::host_folder(&described.options).cloned()
            }
            _ => None,
        };
        if let Some(on_host) = on_host
            && let Some(inside) = mount.destination.clone()
        {
            shares.push(Share { on_host, inside });
        }
    }
    Ok(shares)
}

fn layout(engine: &Engine, shares: Vec<Share>, found: ContainerInspectResponse) -> Layout {
    let config = found.config.unwrap_or_default();
    let host_config = found.host_config.unwrap_or_default();
    let image = config.image.unwrap_or_default();
    let mut layout = engine.layout(shares, host_config.runtime.as_deref(), &image);
    let devices = host_config.devices.into_iter().flatten();
    layout.files.devices = devices.filter_map(|device| device.path_in_container).collect();
    layout.start.entry = Entry::Exec;
    layout.start.user = config.user.filter(|user| !user.is_empty());
    layout.start.was_running = true;
    layout.start.no_sibling =
        Some("no second sandbox is started beside a running container".into());
    layout
}

/// Runs the command as root.
async fn succeeds(container: &Container, command: &[&str], input: Option<&[u8]>) -> bool {
    let command = command.iter().copied().map(String::from).collect();
    let Ok((id, output)) = container.exec(command, Some("0"), input).await else { return false };
    output.count().await;
    container.exit_code(&id).await == Some(0)
}

/// The container is hostile, so no link of its making is followed.
fn write_through_proc(process: i64, name: &str) -> std::io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::open(format!("/proc/{process}/root/dev"), flags, Mode::empty())?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(folder, name, flags, Mode::empty())?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(0o555))?;
    std::fs::File::from(file).write_all(probe::PROGRAM)
}

/// /dev is in memory, allows programs, and is writable under a read-only root.
async fn deliver(
    container: Container,
    name: String,
    local_process: Option<i64>,
) -> Result<String, String> {
    let in_memory = format!("/dev/{name}");
    if local_process.is_some_and(|process| write_through_proc(process, &name).is_ok()) {
        return Ok(in_memory);
    }
    let copy = ["/bin/sh", "-c", "cat >\"$0\" && chmod 555 \"$0\"", &in_memory];
    if succeeds(&container, &copy, Some(probe::PROGRAM)).await {
        return Ok(in_memory);
    }
    let uploaded = container.deliver_probe("/", probe::file_archive(&name)).await;
    let advice =
        "The container needs a shell or a writable root, or matrix has to run as root on its host";
    uploaded.map(|()| format!("/{name}")).map_err(|error| format!("{error}. {advice}"))
}

#[async_trait(?Send)]
impl Site for RunningSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        // Under a runtime with its own kernel, the first process's root is not the container's.
        let runtime = self.layout.description.facts["runtime"].as_str();
        let shares_kernel = ["runc", "crun", "oci"].contains(&runtime);
        let local_process = (self.engine.is_local() && shares_kernel).then_some(self.first_process);
        log::debug!("{}: putting the probe into the running container", self.request.target.key);
        let delivery = deliver(self.container.clone(), format!(".{}", new_name()), local_process);
        let delivery = delivery.boxed_local().shared();
        let container = self.container.clone();
        let delivered = delivery.clone();
        undo.push("take the probe out of the container", async move {
            let Ok(path) = delivered.await else { return Ok(()) };
            let is_gone = succeeds(&container, &[&path, "remove"], None).await;
            if is_gone { Ok(()) } else { Err(format!("{path} is still there")) }
        });
        let path = delivery.await?;
        Ok(Box::new(RunningSandbox { site: self, path, undo: undo.clone(), exec: String::new() }))
    }
}

struct RunningSandbox<'a> {
    site: &'a RunningSite<'a>,
    path: String,
    undo: Undo,
    exec: String,
}

#[async_trait(?Send)]
impl Sandbox for RunningSandbox<'_> {
    fn scope(&self) -> &Scope {
        &self.site.request.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        helper::start(&self.site.engine, &self.site.layout, &self.undo).await
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let command = [vec![self.path.clone()], launch.arguments].concat();
        let (id, output) = self.site.container.exec(command, None, None).await?;
        self.exec = id;
        Ok(output)
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        let how = container::how_it_ended(self.site.container.exit_code(&self.exec).await);
        Ok(Ending { how, ..Ending::default() })
    }
}
