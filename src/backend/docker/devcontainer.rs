//! What dev container tools take from the image: the settings in its label, and the ids of its
//! user.

use bollard::query_parameters::TagImageOptionsBuilder;
use serde_json::Value;

use super::lifecycle::Startup;
use super::{build, podman};
use crate::backend::engine::{Engine, Image, explain};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::Failure;
use crate::expand::variables;
use crate::model::config::{Build, ContainerConfig, Devcontainer, Volume, VolumeType};

const LABEL: &str = "devcontainer.metadata";

/// Gives the user `NAME` the ids `NEW_UID` and `NEW_GID`, each unless it is taken.
const RENUMBER: &str = r#"USER root
ARG NAME NEW_UID NEW_GID
RUN set -e; entry=$(grep "^$NAME:" /etc/passwd) || exit 0; \
    if cut -d: -f3 /etc/passwd | grep -qx "$NEW_UID"; then exit 0; fi; \
    old_gid=$(echo "$entry" | cut -d: -f4); home=$(echo "$entry" | cut -d: -f6); \
    if cut -d: -f3 /etc/group | grep -qx "$NEW_GID"; then NEW_GID=$old_gid; fi; \
    sed -i "s/^\($NAME:[^:]*\):[^:]*:[^:]*/\1:$NEW_UID:$NEW_GID/" /etc/passwd; \
    sed -i "s/^\([^:]*:[^:]*\):$old_gid:/\1:$NEW_GID:/" /etc/group; \
    if [ -d "$home" ]; then chown -R "$NEW_UID:$NEW_GID" "$home"; fi
"#;

pub async fn adapt(
    config: &mut ContainerConfig,
    image: Image,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<(Image, Startup), Failure> {
    let Some(described) = config.import.devcontainer.clone() else {
        return Ok((image, Startup::default()));
    };
    let label = image.labels.get(LABEL).map_or(Ok(Value::Null), |text| serde_json::from_str(text));
    let label =
        label.map_err(|error| format!("the image's label {LABEL} cannot be read: {error}"))?;
    let entries = label.as_array().map_or(std::slice::from_ref(&label), Vec::as_slice);
    // Later entries win over earlier ones, and the file over all.
    for entry in entries.iter().rev() {
        merge(entry, &described, config)
            .map_err(|why| format!("the image's label {LABEL} {why}"))?;
    }
    let is_recorded = |name: &String| entries.iter().any(|entry| entry["id"] == **name);
    let is_by_the_cli = config.build().is_some_and(|build| build.devcontainer.is_some());
    if is_by_the_cli || config.import.unread_features.iter().all(is_recorded) {
        config.import.ignored.shift_remove("features");
    }
    let last =
        |key: &str| entries.iter().rev().find_map(|entry| entry[key].as_str()).map(str::to_owned);
    let is_asked = request.resources.settings.lifecycle;
    let mut startup = Startup::of(entries, &described, is_asked, &mut config.import.notes);
    // An entrypoint may need root, to relay a socket for one.
    if !startup.entrypoint.is_empty() {
        let own = described.container_user.clone().or(last("containerUser")).or(image.user.clone());
        startup.user = Some(own.unwrap_or("0".into()));
    }
    if !described.names_remote_user && config.user == described.container_user {
        config.user = last("remoteUser").or(config.user.take()).or(last("containerUser"));
    }
    for value in config.environment.values_mut().flatten() {
        *value = variables::devcontainer(value, |name, variable| {
            let mut pairs = image.environment.iter();
            let own = pairs.find_map(|pair| pair.strip_prefix(variable)?.strip_prefix('='));
            (name == "containerEnv").then(|| own.map(Into::into))
        });
    }
    config.user = config.user.take().or(image.user.clone());
    podman::as_devcontainer(config, engine);
    let name = config.user.as_deref().and_then(|user| user.split(':').next());
    match (name.filter(|name| *name != "root" && name.parse::<u32>().is_err()), described.owner) {
        // With other ids than the workspace's owner, a writable workspace would look closed.
        (Some(name), Some((user, group))) => {
            let context = request.resources.stage.probe_folder().join("mount");
            let mut build = Build::named("renumbered", &context.display().to_string());
            build.inline = Some(format!("FROM {}\n{RENUMBER}", tagged(&image, engine).await?));
            let ids =
                [format!("NAME={name}"), format!("NEW_UID={user}"), format!("NEW_GID={group}")];
            build.flags.extend(ids.map(|pair| format!("--build-arg={pair}")));
            Ok((build::built(&build, engine, request).await?, startup))
        }
        _ => Ok((image, startup)),
    }
}

/// A name for `FROM`, which takes no id.
async fn tagged(image: &Image, engine: &Engine) -> Result<String, String> {
    let Some(id) = image.name.strip_prefix("sha256:") else { return Ok(image.name.clone()) };
    let options = TagImageOptionsBuilder::new().repo("matrix-build").tag(id).build();
    engine.client.tag_image(&image.name, Some(options)).await.map_err(explain)?;
    Ok(format!("matrix-build:{id}"))
}

fn merge(
    entry: &Value,
    described: &Devcontainer,
    config: &mut ContainerConfig,
) -> Result<(), String> {
    let texts = |key: &str| {
        entry[key].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
    };
    config.privileged |= entry["privileged"] == true;
    config.init = (entry["init"] == true).then_some(true).or(config.init);
    config.cap_add.extend(texts("capAdd"));
    let new: Vec<_> =
        texts("securityOpt").filter(|option| !config.security_opt.contains(option)).collect();
    config.security_opt.extend(new);
    for (name, value) in
        ["remoteEnv", "containerEnv"].iter().filter_map(|key| entry[key].as_object()).flatten()
    {
        if let Some(value) = value.as_str() {
            config.environment.entry(name.clone()).or_insert(Some(value.into()));
        }
    }
    for mount in entry["mounts"].as_array().into_iter().flatten() {
        let volume = volume(mount, described)
            .ok_or(format!("has the mount {mount}, which matrix cannot apply"))?;
        if config.volumes.iter().all(|own| own.target != volume.target) {
            config.volumes.push(volume);
        }
    }
    let applied: Vec<_> = ["privileged", "capAdd", "securityOpt", "mounts"]
        .into_iter()
        .filter(|key| !entry[key].is_null() && entry[key] != false)
        .collect();
    let note = format!("the image's label {LABEL} adds {}", applied.join(", "));
    if !applied.is_empty() && !config.import.notes.contains(&note) {
        config.import.notes.push(note);
    }
    Ok(())
}

/// A named volume becomes a new one.
fn volume(mount: &Value, described: &Devcontainer) -> Option<Volume> {
    let field = |names: &[&str]| {
        let mut pairs =
            mount.as_str().unwrap_or_default().split(',').filter_map(|field| field.split_once('='));
        let in_text = pairs.find(|(name, _)| names.contains(name)).map(|(_, value)| value);
        let text = mount[names[0]].as_str().or(in_text)?;
        Some(variables::in_workspace(text, &described.workspace, &described.inside))
    };
    // The tools hand Compose no more than the source and the target.
    let read_only = mount.as_str().filter(|_| described.compose.is_none()).is_some_and(|text| {
        text.split(',').any(|flag| ["ro", "readonly", "ro=true", "readonly=true"].contains(&flag))
    });
    let target = field(&["target", "dst", "destination"]).filter(|path| !path.contains("${"))?;
    let (kind, source) = match field(&["type"]).as_deref() {
        Some("bind") => {
            (VolumeType::Bind, Some(field(&["source", "src"]).filter(|path| !path.contains("${"))?))
        }
        Some("volume") | None => (VolumeType::Volume, None),
        Some("tmpfs") => (VolumeType::Tmpfs, None),
        Some(_) => return None,
    };
    Some(Volume { kind, source, target, read_only, options: Vec::new() })
}
