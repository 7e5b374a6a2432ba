//! The helper that `--host-helper` allows on a remote daemon's host.

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountBindOptions, MountType};

use super::container::Container;
use super::{body, image};
use crate::backend::engine::Engine;
use crate::backend::sandbox::{Failure, Helper};
use crate::backend::undo::Undo;
use crate::harness::probe;

const PLACES: &[&str] = &["/var/tmp", "/tmp"];

/// It shares the host's network, processes and IPC, and sees two folders of its files.
pub async fn start(engine: &Engine, undo: &Undo) -> Result<Helper, Failure> {
    let image = image::ensure(engine, None, &|_| {}).await?;
    let words = |words: &[&str]| Some(words.iter().copied().map(String::from).collect());
    let host = || Some("host".to_owned());
    let share = |path: &&str| Mount {
        bind_options: Some(MountBindOptions { non_recursive: Some(true), ..Default::default() }),
        ..body::bare_mount(MountType::BIND, Some(path), path)
    };
    let host_config = HostConfig {
        // The default runtime may be one with a kernel of its own.
        runtime: (!engine.is_podman).then(|| "runc".into()),
        network_mode: host(),
        pid_mode: host(),
        ipc_mode: host(),
        userns_mode: host(),
        readonly_rootfs: Some(true),
        cap_drop: words(&["ALL"]),
        cap_add: words(&["NET_RAW", "SETUID", "SETGID", "KILL"]),
        security_opt: words(&["no-new-privileges"]),
        mounts: Some(PLACES.iter().map(share).collect()),
        log_config: body::no_log(),
        ..Default::default()
    };
    let body = ContainerCreateBody {
        image: Some(image.name),
        entrypoint: words(&[probe::PATH, "keep"]),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    };
    let container = Container::create(&engine.client, body, &[], false, undo).await?;
    let (output, input) = container.start(true).await?;
    let kernel = engine.info.kernel_version.clone();
    Ok(Helper { input, output, places: Some(PLACES), contained: true, kernel })
}
