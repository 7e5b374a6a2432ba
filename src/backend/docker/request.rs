//! A posture as the body of the daemon's "create container" request.

use std::collections::HashMap;

use bollard::models::ContainerCreateBody;
use serde_json::{Value, json};

use crate::backend::Resources;
use crate::expand::Scope;
use crate::model::config::{Config, Volume, VolumeType};
use crate::owner::{OWNER_LABEL, Owner};

pub fn labels() -> HashMap<String, String> {
    [(OWNER_LABEL.to_owned(), Owner::this_run().to_string())].into()
}

/// The configuration with its templates expanded.
pub fn expanded(config: &Config, scope: &Scope) -> Result<Config, String> {
    let mut config = config.clone();
    let paths = config
        .volumes
        .iter_mut()
        .flat_map(|volume| volume.source.iter_mut().chain([&mut volume.target]));
    for text in
        paths.chain(config.environment.values_mut().flatten()).chain(&mut config.working_dir)
    {
        *text = scope.text(text)?;
    }
    Ok(config)
}

/// Everything but what to run.
pub fn body(config: &Config, image: &str, resources: &Resources) -> Result<Value, String> {
    let environment = config.environment.iter().filter_map(|(name, value)| {
        Some(format!("{name}={}", value.clone().or_else(|| resources.callers_variable(name))?))
    });
    Ok(json!({
        "Image": image,
        "User": config.user,
        "Hostname": config.hostname,
        "WorkingDir": config.working_dir,
        "Env": environment.collect::<Vec<_>>(),
        "Labels": labels(),
        "AttachStdout": true,
        "AttachStderr": true,
        "Healthcheck": { "Test": ["NONE"] },
        "HostConfig": host_config(config)?,
    }))
}

pub fn typed(body: Value) -> Result<ContainerCreateBody, String> {
    serde_json::from_value(body)
        .map_err(|error| format!("the posture cannot be put to the daemon: {error}"))
}

fn host_config(config: &Config) -> Result<Value, String> {
    let unless_zero = |number: i64| (number != 0).then_some(number);
    let (binds, mounts): (Vec<_>, Vec<_>) =
        config.volumes.iter().partition(|volume| fits_short_form(volume));
    let tmpfs = config.tmpfs.iter().map(|entry| entry.split_once(':').unwrap_or((entry, "")));
    let devices = config.devices.iter().map(|device| json!({ "PathOnHost": device.source, "PathInContainer": device.target, "CgroupPermissions": device.permissions }));
    let ulimits = config
        .ulimits
        .iter()
        .map(|(name, limit)| json!({ "Name": name, "Soft": limit.soft, "Hard": limit.hard }));
    // The docker CLI turns this option into two empty lists, and the daemon does not know it.
    let unmasked = config
        .security_opt
        .iter()
        .any(|option| option == "systempaths=unconfined")
        .then_some([(); 0]);
    let options = config
        .security_opt
        .iter()
        .filter(|option| !option.starts_with("systempaths="))
        .map(|option| security_option(option));
    let mut host = json!({
        "Runtime": config.runtime,
        "NetworkMode": config.network,
        "Dns": config.dns,
        "DnsSearch": config.dns_search,
        "DnsOptions": config.dns_opt,
        "ExtraHosts": config.extra_hosts,
        "GroupAdd": config.group_add,
        "UsernsMode": config.userns_mode,
        "Privileged": config.privileged,
        "CapAdd": config.cap_add,
        "CapDrop": config.cap_drop,
        "SecurityOpt": options.collect::<Result<Vec<_>, _>>()?,
        "MaskedPaths": unmasked,
        "ReadonlyPaths": unmasked,
        "ReadonlyRootfs": config.read_only,
        "Tmpfs": tmpfs.collect::<HashMap<_, _>>(),
        "Binds": binds.into_iter().map(Volume::short_form).collect::<Vec<_>>(),
        "Mounts": mounts.into_iter().map(long_form).collect::<Vec<_>>(),
        "VolumesFrom": config.volumes_from,
        "Devices": devices.collect::<Vec<_>>(),
        "DeviceCgroupRules": config.device_cgroup_rules,
        "PidMode": config.pid,
        "IpcMode": config.ipc,
        "UTSMode": config.uts,
        "CgroupnsMode": config.cgroup,
        "CgroupParent": config.cgroup_parent,
        "Sysctls": config.sysctls.iter().map(|(name, value)| (name, value.as_deref().unwrap_or_default())).collect::<HashMap<_, _>>(),
        "Ulimits": ulimits.collect::<Vec<_>>(),
        "Init": config.init,
        "PidsLimit": unless_zero(config.pids_limit),
        "Memory": unless_zero(config.mem_limit.max(0)),
        "MemorySwap": unless_zero(config.memswap_limit),
        "ShmSize": unless_zero(config.shm_size),
        "NanoCpus": unless_zero((config.cpus * 1e9).round() as i64),
    });
    config.import.host_config.iter().for_each(|(field, value)| host[field] = value.clone());
    Ok(host)
}

/// The daemon wants a seccomp profile's text, not its path.
fn security_option(option: &str) -> Result<String, String> {
    match option.strip_prefix("seccomp=").filter(|value| value.starts_with('/')) {
        Some(path) => {
            let profile =
                std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
            let profile: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&profile).0)
                .map_err(|error| format!("{path} is not a seccomp profile: {error}"))?;
            Ok(format!("seccomp={profile}"))
        }
        None => Ok(option.to_owned()),
    }
}

/// Only the short form can relabel for SELinux, but it makes a missing source, as root, and leaves it behind.
fn fits_short_form(volume: &Volume) -> bool {
    volume.source.is_some() && volume.options.iter().any(|option| option.eq_ignore_ascii_case("z"))
}

fn long_form(volume: &Volume) -> Value {
    let value = |name: &str| {
        volume.options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    };
    let number = |name: &str| value(name).and_then(|text| text.parse::<i64>().ok());
    let recursive = |mode: &str| (value("recursive") == Some(mode)).then_some(true);
    let mut mount = json!({ "Type": volume.kind, "Source": volume.source, "Target": volume.target, "ReadOnly": volume.read_only });
    match volume.kind {
        VolumeType::Bind => {
            let propagation = volume.options.iter().find(|option| {
                ["private", "shared", "slave"].iter().any(|mode| option.ends_with(mode))
            });
            mount["BindOptions"] = json!({
                "Propagation": propagation,
                "NonRecursive": recursive("disabled"),
                "ReadOnlyNonRecursive": recursive("writable"),
                "ReadOnlyForceRecursive": recursive("readonly"),
            });
        }
        VolumeType::Volume => {
            mount["VolumeOptions"] = json!({ "NoCopy": volume.options.iter().any(|option| option == "nocopy"), "Subpath": value("subpath"), "Labels": labels() })
        }
        VolumeType::Tmpfs => {
            mount["TmpfsOptions"] = json!({ "SizeBytes": number("size"), "Mode": number("mode") })
        }
    }
    mount
}
