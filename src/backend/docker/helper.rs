//! The two containers that get rights on the host: the helper that `--host-helper` allows, and the
//! one that builds the witness of `--witness local`.

use std::path::Path;

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountBindOptions, MountType};

use super::container::Container;
use super::{body, image};
use crate::backend::engine::Engine;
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
    let given = engine.own.iter().flat_map(|own| &own.mounts).filter(|_| layout.files_in_view);
    let given = given.filter(|it| it.inside == it.on_host && Path::new(&it.inside).is_dir());
    let given = given.map(|it| &*it.on_host).filter(|path| !PLACES.contains(path));
    let trees =
        Vec::from_iter(given.chain(engine.own.as_ref().map(|_| "/dev/shm")).map(String::from));
    let share = |path: &str| Mount {
        bind_options: Some(MountBindOptions { non_recursive: Some(true), ..Default::default() }),
        ..body::bare_mount(MountType::BIND, Some(path), path)
    };
    let whole = trees.iter().map(|tree| Mount {
        read_only: engine.own.as_ref().map(|own| own.read_only.contains(tree)),
        ..body::bare_mount(MountType::BIND, Some(tree), tree)
    });
    let for_files: &[_] = if layout.files_in_view { &["DAC_OVERRIDE", "CHOWN"] } else { &[] };
    let rights = HostConfig {
        pid_mode: Some("host".into()),
        ipc_mode: Some("host".into()),
        cap_add: words(&[&["NET_RAW", "SETUID", "SETGID", "KILL"], for_files].concat()),
        mounts: Some(PLACES.iter().copied().map(share).chain(whole).collect()),
        ..Default::default()
    };
    let (output, input) = launch(engine, image.name, &[probe::PATH, "keep"], rights, undo).await?;
    let kernel = engine.info.kernel_version.clone();
    Ok(Helper { input, output, places: Some(PLACES), trees, contained: true, kernel })
}

/// Runs this very program where it may make a network namespace, and link that to the host's.
pub async fn start_witness(
    resources: &Resources,
    program: &str,
    arguments: &[&str],
    undo: &Undo,
) -> Result<(Output, Input), Failure> {
    let engine = resources.engines.get(None, false).await?;
    let (image, shown) = match &engine.own {
        _ if engine.is_rootless() => return Err(format!("{} is rootless", engine.name()).into()),
        Some(own) => (own.image.clone(), Vec::new()),
        None if engine.is_local() => {
            (image::ensure(&engine, None, &|_| {}).await?.name, [PROGRAMS, &[program]].concat())
        }
        None => return Err(format!("{} is on another machine", engine.name()).into()),
    };
    let show = |path| Mount {
        read_only: Some(true),
        ..body::bare_mount(MountType::BIND, Some(path), path)
    };
    let rights = HostConfig {
        cap_add: words(&["NET_ADMIN", "NET_BIND_SERVICE", "NET_RAW", "SYS_ADMIN"]),
        mounts: Some(shown.into_iter().filter(|path| Path::new(path).exists()).map(show).collect()),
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
