//! A target's keys, laid over its pod template. `load::manifest::check` has refused the rest.

use serde_json::{Value, json};

use super::object::items;
use crate::expand::Scope;
use crate::model::config::PodConfig;
use crate::model::mount::MountKind;

/// The first container is the one to measure.
pub fn template(config: &PodConfig, scope: &Scope) -> Result<Value, String> {
    let bare = || json!({ "spec": { "containers": [{ "name": "sandbox" }] } });
    let mut pod = config.pod_template.clone().unwrap_or_else(bare);
    for (name, value) in &config.labels {
        pod["metadata"]["labels"][name] = json!(value.as_deref().unwrap_or_default());
    }
    let spec = &mut pod["spec"];
    let is_host = |mode: &Option<String>| mode.as_ref().map(|mode| json!(mode == "host"));
    let groups: Vec<i64> = config.group_add.iter().filter_map(|id| id.parse().ok()).collect();
    set(spec, "runtimeClassName", config.runtime_class.as_ref());
    set(spec, "serviceAccountName", config.service_account.as_ref());
    set(spec, "automountServiceAccountToken", config.service_account_token);
    set(spec, "hostNetwork", is_host(&config.network));
    set(spec, "hostPID", is_host(&config.pid));
    set(spec, "hostIPC", is_host(&config.ipc));
    set(&mut spec["securityContext"], "supplementalGroups", unless_empty(&groups));
    mount_volumes(spec, config, scope)?;

    let container = &mut spec["containers"][0];
    let folder = config.working_dir.as_ref().map(|folder| scope.text(folder)).transpose()?;
    set(container, "image", config.image.as_ref());
    set(container, "workingDir", folder);
    if config.mem_limit > 0 {
        container["resources"]["limits"]["memory"] = json!(config.mem_limit.to_string());
    }
    for (name, value) in &config.environment {
        // The caller's own variables go with the probe, so that the cluster does not store them.
        let Some(value) = value else { continue };
        // Kubernetes would expand `$(NAME)`.
        let value = scope.text(value)?.replace('$', "$$");
        push(&mut container["env"], json!({ "name": name, "value": value }));
    }
    secure(&mut container["securityContext"], config);
    Ok(pod)
}

fn set(object: &mut Value, field: &str, value: Option<impl serde::Serialize>) {
    if let Some(value) = value {
        object[field] = json!(value);
    }
}

pub fn push(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}

fn unless_empty<T>(list: &[T]) -> Option<&[T]> {
    (!list.is_empty()).then_some(list)
}

fn secure(context: &mut Value, config: &PodConfig) {
    let ids = config.user.iter().flat_map(|user| user.split(':'));
    for (field, id) in ["runAsUser", "runAsGroup"].into_iter().zip(ids) {
        set(context, field, id.parse::<i64>().ok());
    }
    // The `restricted` level wants this said, even where the user's id shows it.
    if config.user.is_some() {
        context["runAsNonRoot"] = json!(context["runAsUser"] != 0);
    }
    set(context, "privileged", config.privileged.then_some(true));
    set(context, "readOnlyRootFilesystem", config.read_only.then_some(true));
    set(&mut context["capabilities"], "add", unless_empty(&config.cap_add));
    set(&mut context["capabilities"], "drop", unless_empty(&config.cap_drop));
    for option in &config.security_opt {
        let (field, value) = match option.split_once('=').unwrap_or((option, "")) {
            ("no-new-privileges", value) => ("allowPrivilegeEscalation", json!(value == "false")),
            ("seccomp", "unconfined") => ("seccompProfile", json!({ "type": "Unconfined" })),
            ("seccomp", "builtin") => ("seccompProfile", json!({ "type": "RuntimeDefault" })),
            ("apparmor", "unconfined") => ("appArmorProfile", json!({ "type": "Unconfined" })),
            ("apparmor", name) => {
                ("appArmorProfile", json!({ "type": "Localhost", "localhostProfile": name }))
            }
            ("systempaths", _) => ("procMount", json!("Unmasked")),
            _ => continue,
        };
        context[field] = value;
    }
}

fn mount_volumes(spec: &mut Value, config: &PodConfig, scope: &Scope) -> Result<(), String> {
    let in_memory = || json!({ "emptyDir": { "medium": "Memory" } });
    let mut mounts: Vec<_> =
        config.tmpfs.iter().map(|path| (in_memory(), path.clone(), false)).collect();
    for volume in &config.volumes {
        let name = volume.source.as_ref().map(|name| scope.text(name)).transpose()?;
        let source = match (volume.kind, name) {
            (MountKind::Tmpfs, _) => in_memory(),
            (_, None) => json!({ "emptyDir": {} }),
            (MountKind::Bind, Some(path)) => json!({ "hostPath": { "path": path } }),
            (MountKind::Volume, Some(claim)) => {
                json!({ "persistentVolumeClaim": { "claimName": claim } })
            }
        };
        mounts.push((source, scope.text(&volume.target)?, volume.read_only));
    }
    for (index, (mut volume, path, read_only)) in mounts.into_iter().enumerate() {
        volume["name"] = json!(format!("matrix-{index}"));
        let mount = json!({ "name": volume["name"], "mountPath": path, "readOnly": read_only });
        push(&mut spec["containers"][0]["volumeMounts"], mount);
        push(&mut spec["volumes"], volume);
    }
    Ok(())
}
