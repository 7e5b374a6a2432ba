//! A target's keys, laid over its pod template. `load::manifest::check` has refused the rest.

use serde_json::{Value, json};

use super::object::push;
use crate::expand::Scope;
use crate::model::config::PodConfig;
use crate::model::mount::{Mount, MountKind};

/// The first container is the one to measure.
pub fn template(config: &PodConfig, scope: &Scope) -> Result<Value, String> {
    let bare = || json!({ "spec": { "containers": [{ "name": "sandbox" }] } });
    let mut pod = config.pod_template.clone().unwrap_or_else(bare);
    for (name, value) in &config.labels {
        pod["metadata"]["labels"][name] = json!(value.as_deref().unwrap_or_default());
    }
    let spec = &mut pod["spec"];
    let groups: Vec<i64> = config.group_add.iter().filter_map(|id| id.parse().ok()).collect();
    set(spec, "runtimeClassName", config.runtime_class.as_ref());
    set(spec, "serviceAccountName", config.service_account.as_ref());
    set(spec, "automountServiceAccountToken", config.service_account_token);
    set(spec, "hostNetwork", config.network.as_deref().map(is_host));
    set(spec, "hostPID", config.pid.as_deref().map(is_host));
    set(spec, "hostIPC", config.ipc.as_deref().map(is_host));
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

fn is_host(mode: &str) -> bool {
    mode == "host"
}

fn unless_empty<T>(list: &[T]) -> Option<&[T]> {
    (!list.is_empty()).then_some(list)
}

fn secure(context: &mut Value, config: &PodConfig) {
    if let Some(user) = &config.user {
        let mut ids = user.split(':').map(|id| id.parse::<i64>().ok());
        set(context, "runAsUser", ids.next().flatten());
        set(context, "runAsGroup", ids.next().flatten());
        // The `restricted` level wants this said, even where the user's id shows it.
        context["runAsNonRoot"] = json!(context["runAsUser"] != 0);
    }
    if config.privileged {
        context["privileged"] = json!(true);
    }
    if config.read_only {
        context["readOnlyRootFilesystem"] = json!(true);
    }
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
    let mut mounts = Vec::new();
    for path in &config.tmpfs {
        mounts.push(Mount { kind: MountKind::Tmpfs, target: path.clone(), ..Mount::default() });
    }
    for volume in &config.volumes {
        let source = volume.source.as_ref().map(|source| scope.text(source)).transpose()?;
        mounts.push(Mount { source, target: scope.text(&volume.target)?, ..volume.clone() });
    }
    for (index, mount) in mounts.iter().enumerate() {
        let name = format!("matrix-{index}");
        let mut volume = volume_source(mount);
        volume["name"] = json!(name);
        push(&mut spec["volumes"], volume);
        let place = json!({ "name": name, "mountPath": mount.target, "readOnly": mount.read_only });
        push(&mut spec["containers"][0]["volumeMounts"], place);
    }
    Ok(())
}

fn volume_source(mount: &Mount) -> Value {
    match (mount.kind, &mount.source) {
        (MountKind::Tmpfs, _) => json!({ "emptyDir": { "medium": "Memory" } }),
        (_, None) => json!({ "emptyDir": {} }),
        (MountKind::Bind, Some(path)) => json!({ "hostPath": { "path": path } }),
        (MountKind::Volume, Some(claim)) => {
            json!({ "persistentVolumeClaim": { "claimName": claim } })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec_of(config: PodConfig) -> Value {
        template(&config, &Scope::default()).unwrap()["spec"].take()
    }

    #[test]
    fn a_key_amends_the_template_and_leaves_the_rest() {
        let container = json!({ "name": "app", "securityContext": { "privileged": true } });
        let spec = json!({ "hostPID": true, "hostNetwork": true, "containers": [container] });
        let spec = spec_of(PodConfig {
            pod_template: Some(json!({ "spec": spec })),
            network: Some("bridge".into()),
            user: Some("1000:7".into()),
            ..PodConfig::default()
        });
        assert_eq!([&spec["hostPID"], &spec["hostNetwork"]], [true, false]);
        let context = &spec["containers"][0]["securityContext"];
        assert_eq!([&context["runAsUser"], &context["runAsGroup"]], [1000, 7]);
        assert_eq!([&context["privileged"], &context["runAsNonRoot"]], [true, true]);
    }

    #[test]
    fn the_cluster_neither_expands_a_value_nor_stores_the_callers() {
        let environment = [("OWN".into(), Some("$(HOME)".into())), ("PASSED".into(), None)].into();
        let spec = spec_of(PodConfig { environment, ..PodConfig::default() });
        assert_eq!(spec["containers"][0]["env"], json!([{ "name": "OWN", "value": "$$(HOME)" }]));
    }

    #[test]
    fn each_mount_gets_a_volume_of_its_own() {
        let bind = Mount { read_only: true, ..Mount::bind("/srv", "/data") };
        let spec = spec_of(PodConfig {
            tmpfs: vec!["/tmp".into()],
            volumes: vec![bind],
            ..PodConfig::default()
        });
        let volumes = json!([
            { "name": "matrix-0", "emptyDir": { "medium": "Memory" } },
            { "name": "matrix-1", "hostPath": { "path": "/srv" } },
        ]);
        let mounts = json!([
            { "name": "matrix-0", "mountPath": "/tmp", "readOnly": false },
            { "name": "matrix-1", "mountPath": "/data", "readOnly": true },
        ]);
        assert_eq!(spec["volumes"], volumes);
        assert_eq!(spec["containers"][0]["volumeMounts"], mounts);
    }
}
