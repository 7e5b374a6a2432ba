//! The helper that `--host-helper` allows on a remote daemon's host.

use serde_json::json;

use super::container::Container;
use super::engine::Engine;
use super::{image, request};
use crate::backend::undo::Undo;
use crate::backend::{Failure, Helper};
use crate::harness::probe;

const PLACES: &[&str] = &["/var/tmp", "/tmp"];

/// It shares the host's network, processes and IPC, and sees two folders of its files.
pub async fn start(engine: &Engine, undo: &Undo) -> Result<Helper, Failure> {
    let image = image::ensure(engine, None, &|_| {}).await?;
    let share = |path| json!({ "Type": "bind", "Source": path, "Target": path, "BindOptions": { "NonRecursive": true } });
    let body = json!({
        "Image": image.name,
        "Entrypoint": [probe::PATH, "keep"],
        "Labels": request::labels(),
        "OpenStdin": true,
        "StdinOnce": true,
        "AttachStdin": true,
        "HostConfig": {
            // The default runtime may be one with a kernel of its own.
            "Runtime": (!engine.is_podman).then_some("runc"),
            "NetworkMode": "host",
            "PidMode": "host",
            "IpcMode": "host",
            "UsernsMode": "host",
            "ReadonlyRootfs": true,
            "CapDrop": ["ALL"],
            "CapAdd": ["NET_RAW", "SETUID", "SETGID", "KILL"],
            "SecurityOpt": ["no-new-privileges"],
            "Mounts": PLACES.iter().map(share).collect::<Vec<_>>(),
            "LogConfig": { "Type": "none" },
        },
    });
    let (output, input) =
        Container::create(&engine.client, body, &[], false, undo).await?.start(true).await?;
    Ok(Helper {
        input,
        output,
        places: Some(PLACES),
        contained: true,
        kernel: engine.info.kernel_version.clone(),
    })
}
