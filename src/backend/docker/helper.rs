//! The two containers that get rights on the host: the helper that `--host-helper` allows, and the
//! one that builds the witness of `--witness local`.

use std::path::Path;

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountBindOptions, MountType};

use super::container::Container;
use super::{body, image};
use crate::backend::engine::Engine;
use crate::backend::engine::own::OwnContainer;
use crate::backend::request::Resources;
use crate::backend::sandbox::{Failure, Helper, Input, Layout, Output};
use crate::backend::undo::Undo;
use crate::harness::probe;

const PLACES: &[&str] = &["/var/tmp", "/tmp"];
/// Where this machine keeps `ip` and the libraries that it and `matrix` need.
const PROGRAMS: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib64"];

fn words(words: &[&str]) -> Option<Vec<String>> {
    Some(words.iter().copied().map(String::from).collect())
}

/// It shares the host's network, processes and IPC, and sees two folders of its files. Beside a
/// `matrix` in a container it also sees /dev/shm, and what that container was given.
pub async fn start(engine: &Engine, layout: &Layout, undo: &Undo) -> Result<Helper, Failure> {
    let image = image::ensure(engine, None, &|_| {}).await?;
    log::debug!("starting a helper on the engine's host");
    let mut mounts: Vec<_> = PLACES.iter().copied().map(without_submounts).collect();
    let mut trees = Vec::new();
    if let Some(own) = &engine.own {
        if layout.files.in_view {
            trees = folders_in_place(own);
        }
        trees.push("/dev/shm".into());
        mounts.extend(trees.iter().map(|tree| in_place(tree, own.read_only.contains(tree))));
    }
    let mut capabilities = vec!["NET_RAW", "SETUID", "SETGID", "KILL"];
    if layout.files.in_view {
        capabilities.extend(["DAC_OVERRIDE", "CHOWN"]);
    }
    let rights = HostConfig {
        pid_mode: Some("host".into()),
        ipc_mode: Some("host".into()),
        cap_add: words(&capabilities),
        mounts: Some(mounts),
        ..Default::default()
    };
    let (output, input) = launch(engine, image.name, &[probe::PATH, "keep"], rights, undo).await?;
    let kernel = engine.info.kernel_version.clone();
    Ok(Helper { input, output, places: Some(PLACES), trees, contained: true, kernel })
}

/// The folders that the container of `matrix` has at the same paths as the host.
fn folders_in_place(own: &OwnContainer) -> Vec<String> {
    let mut folders = Vec::new();
    for mount in &own.mounts {
        let path = &mount.on_host;
        if *path == mount.inside && Path::new(path).is_dir() && !PLACES.contains(&path.as_str()) {
            folders.push(path.clone());
        }
    }
    folders
}

fn in_place(path: &str, read_only: bool) -> Mount {
    Mount { read_only: Some(read_only), ..body::bare_mount(MountType::BIND, Some(path), path) }
}

fn without_submounts(path: &str) -> Mount {
    Mount {
        bind_options: Some(MountBindOptions { non_recursive: Some(true), ..Default::default() }),
        ..body::bare_mount(MountType::BIND, Some(path), path)
    }
}

/// Runs this very program where it may make a network namespace, and link that to the host's.
pub async fn start_witness(
    resources: &Resources,
    program: &str,
    arguments: &[&str],
    undo: &Undo,
) -> Result<(Output, Input), Failure> {
    let engine = resources.engines.get(None, false).await?;
    if engine.is_rootless() {
        return Err(format!("{} is rootless", engine.name()).into());
    }
    let mut mounts = Vec::new();
    let image = if let Some(own) = &engine.own {
        own.image.clone()
    } else if engine.is_local() {
        for &path in PROGRAMS.iter().chain([&program]) {
            if Path::new(path).exists() {
                mounts.push(in_place(path, true));
            }
        }
        image::ensure(&engine, None, &|_| {}).await?.name
    } else {
        return Err(format!("{} is on another machine", engine.name()).into());
    };
    log::debug!("starting the local witness in a container");
    let rights = HostConfig {
        cap_add: words(&["NET_ADMIN", "NET_BIND_SERVICE", "NET_RAW", "SYS_ADMIN"]),
        mounts: Some(mounts),
        ..Default::default()
    };
    Ok(launch(&engine, image, &[&[program], arguments].concat(), rights, undo).await?)
}

/// On the host's network, as root with no capability but those in `rights`.
async fn launch(
    engine: &Engine,
    image: String,
    line: &[&str],
    rights: HostConfig,
    undo: &Undo,
) -> Result<(Output, Input), String> {
    let host_config = HostConfig {
        // The default runtime may be one with a kernel of its own.
        runtime: (!engine.is_podman).then(|| "runc".into()),
        network_mode: Some("host".into()),
        userns_mode: Some("host".into()),
        readonly_rootfs: Some(true),
        cap_drop: words(&["ALL"]),
        security_opt: words(&["no-new-privileges", "label=disable"]),
        log_config: body::no_log(),
        ..rights
    };
    let body = ContainerCreateBody {
        image: Some(image),
        entrypoint: words(line),
        user: Some("0".into()),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    };
    Container::create(&engine.client, body, &[], false, undo).await?.start(true).await
}
