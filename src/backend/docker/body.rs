//! A posture as the body of the daemon's "create container" request.

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountBindOptions, MountTmpfsOptions, MountType, MountVolumeOptions, ResourcesUlimits,
};

use super::owned::labels;
use crate::backend::engine::Engine;
use crate::backend::request::Resources;
use crate::expand::Scope;
use crate::harness::probe;
use crate::model::config::{ContainerConfig, PODMAN_MOUNT_OPTIONS, Volume, VolumeType};

/// The configuration with its templates expanded.
pub fn expanded(config: &ContainerConfig, scope: &Scope) -> Result<ContainerConfig, String> {
    let mut config = config.clone();
    let volumes = config.volumes.iter_mut();
    let paths = volumes.flat_map(|volume| volume.source.iter_mut().chain([&mut volume.target]));
    let variables = config.environment.values_mut().flatten();
    for text in paths.chain(variables).chain(&mut config.working_dir) {
        *text = scope.text(text)?;
    }
    Ok(config)
}

/// `line` is the program to run, and its arguments.
pub fn create(
    config: &ContainerConfig,
    image: &str,
    line: &[String],
    engine: &Engine,
    resources: &Resources,
) -> Result<ContainerCreateBody, String> {
    let (program, arguments) = line.split_first().ok_or("it has no command")?;
    let environment = config.environment.iter().filter_map(|(name, value)| {
        Some(format!("{name}={}", value.clone().or_else(|| resources.callers_variable(name))?))
    });
    // Docker refuses more CPUs than it has, and a CI runner has fewer than a developer.
    let most = engine.info.ncpu.filter(|_| !engine.is_podman).map_or(f64::MAX, |all| all as f64);
    let limited = ContainerConfig { cpus: config.cpus.min(most), ..config.clone() };
    Ok(ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some(vec![program.clone()]),
        cmd: Some(arguments.into()),
        user: config.user.clone(),
        hostname: config.hostname.clone(),
        working_dir: config.working_dir.clone(),
        env: Some(environment.collect()),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        host_config: Some(host_config(limited, engine.is_podman)?),
        ..Default::default()
    })
}

pub fn no_log() -> Option<HostConfigLogConfig> {
    Some(HostConfigLogConfig { typ: Some("none".into()), config: None })
}

fn host_config(config: ContainerConfig, is_podman: bool) -> Result<HostConfig, String> {
    let unless_zero = |number: i64| (number != 0).then_some(number);
    let (binds, mounts): (Vec<_>, Vec<_>) =
        config.volumes.iter().partition(|volume| takes_short_form(volume, is_podman));
    let tmpfs = config.tmpfs.iter().map(|entry| entry.split_once(':').unwrap_or((entry, "")));
    let sysctls = config.sysctls.into_iter().map(|(name, value)| (name, value.unwrap_or_default()));
    let devices = config.devices.into_iter().map(|device| DeviceMapping {
        path_on_host: Some(device.source),
        path_in_container: Some(device.target),
        cgroup_permissions: Some(device.permissions),
    });
    let ulimits = config.ulimits.into_iter().map(|(name, limit)| ResourcesUlimits {
        name: Some(name),
        soft: Some(limit.soft),
        hard: Some(limit.hard),
    });
    // The docker CLI turns this option into two empty lists, and the daemon does not know it.
    // Podman takes every option as its own CLI does.
    let unmasks = |option: &String| !is_podman && option == "systempaths=unconfined";
    let unmasked = config.security_opt.iter().any(unmasks).then(Vec::new);
    let options = config.security_opt.iter().filter(|option| !unmasks(option));
    let options = options.map(|it| if is_podman { Ok(it.clone()) } else { security_option(it) });
    Ok(HostConfig {
        runtime: config.runtime,
        network_mode: config.network,
        dns: Some(config.dns),
        dns_search: Some(config.dns_search),
        dns_options: Some(config.dns_opt),
        extra_hosts: Some(config.extra_hosts),
        group_add: Some(config.group_add),
        userns_mode: config.userns_mode,
        privileged: Some(config.privileged),
        cap_add: Some(config.cap_add),
        cap_drop: Some(config.cap_drop),
        security_opt: Some(options.collect::<Result<_, _>>()?),
        masked_paths: unmasked.clone(),
        readonly_paths: unmasked,
        readonly_rootfs: Some(config.read_only),
        tmpfs: Some(tmpfs.map(|(path, options)| (path.into(), options.into())).collect()),
        binds: Some(binds.into_iter().map(short_form).collect()),
        mounts: Some(mounts.into_iter().map(mount).collect::<Result<_, _>>()?),
        volumes_from: Some(config.volumes_from),
        devices: Some(devices.collect()),
        device_cgroup_rules: Some(config.device_cgroup_rules),
        pid_mode: config.pid,
        ipc_mode: config.ipc,
        uts_mode: config.uts,
        cgroupns_mode: config.cgroup.map(|mode| mode.parse()).transpose()?,
        cgroup_parent: config.cgroup_parent,
        sysctls: Some(sysctls.collect()),
        ulimits: Some(ulimits.collect()),
        init: config.init,
        pids_limit: unless_zero(config.pids_limit),
        memory: unless_zero(config.mem_limit.max(0)),
        memory_swap: unless_zero(config.memswap_limit),
        shm_size: unless_zero(config.shm_size),
        nano_cpus: unless_zero((config.cpus * 1e9).round() as i64),
        ..config.import.host_config
    })
}

/// Docker wants a seccomp profile's text, not its path.
fn security_option(option: &str) -> Result<String, String> {
    let profile = option.strip_prefix("seccomp=").filter(|value| value.starts_with('/'));
    let Some(path) = profile else { return Ok(option.to_owned()) };
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let profile: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| format!("{path} is not a seccomp profile: {error}"))?;
    Ok(format!("seccomp={profile}"))
}

/// Only the short form can relabel for SELinux, or has Podman's own options. But with it Docker
/// makes a missing source, as root, and leaves it behind.
fn takes_short_form(volume: &Volume, is_podman: bool) -> bool {
    let needs_it = |option: &String| {
        option.eq_ignore_ascii_case("z")
            || PODMAN_MOUNT_OPTIONS.contains(&option.as_str())
            || is_podman && volume.kind == VolumeType::Bind
    };
    volume.source.is_some() && volume.options.iter().any(needs_it)
}

fn short_form(volume: &Volume) -> String {
    let spelled = |option: &String| match option.strip_prefix("recursive=") {
        Some(mode) => (mode == "disabled").then(|| "bind".into()),
        None => Some(option.clone()),
    };
    Volume { options: volume.options.iter().filter_map(spelled).collect(), ..volume.clone() }
        .short_form()
}

/// A mount of the long form fails unless the daemon sees this machine's files, which proves that it
/// does. Under SELinux the probe has to be relabelled too, or the container cannot run it.
pub fn mount_probe(host: &mut HostConfig, folder: &str, relabel: bool) {
    let target = if relabel { "/.matrix/mount" } else { probe::FOLDER };
    let bind = Mount { read_only: Some(true), ..bare_mount(MountType::BIND, Some(folder), target) };
    host.mounts.get_or_insert_default().push(bind);
    let relabelled = relabel.then(|| format!("{folder}:{}:ro,z", probe::FOLDER));
    host.binds.get_or_insert_default().extend(relabelled);
}

pub fn bare_mount(kind: MountType, source: Option<&str>, target: &str) -> Mount {
    let (source, target) = (source.map(Into::into), Some(target.into()));
    Mount { typ: Some(kind), source, target, ..Mount::default() }
}

fn mount(volume: &Volume) -> Result<Mount, String> {
    let value = |name: &str| {
        volume.options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    };
    let number = |name: &str| value(name).and_then(|text| text.parse::<i64>().ok());
    let recursive = |mode: &str| (value("recursive") == Some(mode)).then_some(true);
    let of_kind = |kind| Mount {
        read_only: Some(volume.read_only),
        ..bare_mount(kind, volume.source.as_deref(), &volume.target)
    };
    Ok(match volume.kind {
        VolumeType::Bind => {
            let propagation = volume.options.iter().find(|option| {
                ["private", "shared", "slave"].iter().any(|mode| option.ends_with(mode))
            });
            let options = MountBindOptions {
                propagation: propagation.map(|mode| mode.parse()).transpose()?,
                non_recursive: recursive("disabled"),
                read_only_non_recursive: recursive("writable"),
                read_only_force_recursive: recursive("readonly"),
                create_mountpoint: None,
            };
            // Podman takes any options at all to mean that the bind is not recursive.
            Mount {
                bind_options: Some(options).filter(|it| *it != Default::default()),
                ..of_kind(MountType::BIND)
            }
        }
        VolumeType::Volume => {
            let no_copy = Some(volume.options.iter().any(|option| option == "nocopy"));
            let (subpath, labels) = (value("subpath").map(Into::into), labels());
            let options = MountVolumeOptions { no_copy, subpath, labels, driver_config: None };
            Mount { volume_options: Some(options), ..of_kind(MountType::VOLUME) }
        }
        VolumeType::Tmpfs => {
            let options = MountTmpfsOptions {
                size_bytes: number("size"),
                mode: number("mode"),
                options: None,
            };
            Mount { tmpfs_options: Some(options), ..of_kind(MountType::TMPFS) }
        }
    })
}

#[test]
fn under_selinux_the_probe_is_relabelled_and_its_folder_still_has_to_exist() {
    let mut host = HostConfig::default();
    mount_probe(&mut host, "/run", true);
    assert_eq!(host.binds.unwrap(), ["/run:/.matrix:ro,z"]);
    assert_eq!(host.mounts.unwrap()[0].source.as_deref(), Some("/run"));
}
