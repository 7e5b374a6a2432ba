//! The probe as a container image, since a cluster cannot be handed a file.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::harness::probe;
use crate::model::config::ClusterAccess;
use crate::protocol;

pub fn name(config: &ClusterAccess) -> String {
    tagged(config.probe_image.as_deref().unwrap_or(probe::IMAGE_REPOSITORY))
}

/// A name with no tag or digest gets the tag of this very probe.
pub fn tagged(name: &str) -> String {
    crate::backend::util::with_tag(name, probe::image_tag())
}

/// In the format of `docker save`, which containerd, Podman and the registry tools also read.
pub fn archive(name: &str) -> std::io::Result<Vec<u8>> {
    let digest = |bytes: &[u8]| protocol::hex(&Sha256::digest(bytes));
    let layer = probe::image_archive();
    let config = json!({
        "architecture": probe::ARCHITECTURE,
        "os": "linux",
        "config": { "Entrypoint": [probe::PATH] },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", digest(&layer))] },
    })
    .to_string();
    let config_file = format!("{}.json", digest(config.as_bytes()));
    let manifest =
        json!([{ "Config": config_file, "RepoTags": [name], "Layers": ["layer.tar"] }]).to_string();
    let files = [
        ("manifest.json", manifest.as_bytes()),
        (&config_file, config.as_bytes()),
        ("layer.tar", &layer),
    ];
    crate::backend::util::archive(&files, 0o644, (0, 0))
}
