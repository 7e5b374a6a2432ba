//! A posture as the body of the daemon's "create container" request.

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig,
    Mount as ApiMount, MountBindOptions, MountTmpfsOptions, MountType, MountVolumeOptions,
    ResourcesUlimits,
};

use super::owned::labels;
use crate::backend::engine::Engine;
use crate::backend::request::Resources;
use crate::expand::Scope;
use crate::harness::probe;
use crate::model::config::ContainerConfig;
use crate::model::mount::{Mount, MountKind, MountOption, Recursion};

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
        mounts: Some(mounts.into_iter().map(long_form).collect::<Result<_, _>>()?),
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
fn takes_short_form(mount: &Mount, is_podman: bool) -> bool {
    let needs_it = |option: &MountOption| {
        option.relabels()
            || matches!(option, MountOption::Podman(_))
            || is_podman && mount.kind == MountKind::Bind
    };
    mount.source.is_some() && mount.options.iter().any(needs_it)
}

fn short_form(mount: &Mount) -> String {
    let mut options = Vec::new();
    for option in &mount.options {
        match option {
            MountOption::Recursive(Recursion::Disabled) => {
                options.push(MountOption::Podman("bind"))
            }
            MountOption::Recursive(_) => {}
            MountOption::SparedPrivateLabel => options.push(MountOption::SharedLabel),
            other => options.push(other.clone()),
        }
    }
    Mount { options, ..mount.clone() }.short_form()
}

/// A mount of the long form fails unless the daemon sees this machine's files, which proves that it
/// does. Under SELinux the probe has to be relabelled too, or the container cannot run it.
pub fn mount_probe(host: &mut HostConfig, folder: &str, relabel: bool) {
    let target = if relabel { "/.matrix/mount" } else { probe::FOLDER };
    let bind =
        ApiMount { read_only: Some(true), ..bare_mount(MountType::BIND, Some(folder), target) };
    host.mounts.get_or_insert_default().push(bind);
    let relabelled = relabel.then(|| format!("{folder}:{}:ro,z", probe::FOLDER));
    host.binds.get_or_insert_default().extend(relabelled);
}

pub fn bare_mount(kind: MountType, source: Option<&str>, target: &str) -> ApiMount {
    let (source, target) = (source.map(Into::into), Some(target.into()));
    ApiMount { typ: Some(kind), source, target, ..ApiMount::default() }
}

fn long_form(mount: &Mount) -> Result<ApiMount, String> {
    let mut bind = MountBindOptions::default();
    let mut volume =
        MountVolumeOptions { no_copy: Some(false), labels: labels(), ..Default::default() };
    let mut tmpfs = MountTmpfsOptions::default();
    for option in &mount.options {
        match option {
            MountOption::Propagation(mode) => bind.propagation = Some(mode.parse()?),
            MountOption::Recursive(Recursion::Disabled) => bind.non_recursive = Some(true),
            MountOption::Recursive(Recursion::Writable) => {
                bind.read_only_non_recursive = Some(true)
            }
            MountOption::Recursive(Recursion::ReadOnly) => {
                bind.read_only_force_recursive = Some(true)
            }
            MountOption::NoCopy => volume.no_copy = Some(true),
            MountOption::Subpath(path) => volume.subpath = Some(path.clone()),
            MountOption::Size(bytes) => tmpfs.size_bytes = Some(*bytes),
            MountOption::Mode(mode) => tmpfs.mode = Some(*mode),
            // The default, and those of the short form.
            MountOption::Recursive(Recursion::Enabled)
            | MountOption::SharedLabel
            | MountOption::PrivateLabel
            | MountOption::SparedPrivateLabel
            | MountOption::Podman(_) => {}
        }
    }
    let of_kind = |kind| ApiMount {
        read_only: Some(mount.read_only),
        ..bare_mount(kind, mount.source.as_deref(), &mount.target)
    };
    Ok(match mount.kind {
        // Podman takes any options at all to mean that the bind is not recursive.
        MountKind::Bind if bind == MountBindOptions::default() => of_kind(MountType::BIND),
        MountKind::Bind => ApiMount { bind_options: Some(bind), ..of_kind(MountType::BIND) },
        MountKind::Volume => {
            ApiMount { volume_options: Some(volume), ..of_kind(MountType::VOLUME) }
        }
        MountKind::Tmpfs => ApiMount { tmpfs_options: Some(tmpfs), ..of_kind(MountType::TMPFS) },
    })
}

#[test]
fn under_selinux_the_probe_is_relabelled_and_its_folder_still_has_to_exist() {
    let mut host = HostConfig::default();
    mount_probe(&mut host, "/run", true);
    assert_eq!(host.binds.unwrap(), ["/run:/.matrix:ro,z"]);
    assert_eq!(host.mounts.unwrap()[0].source.as_deref(), Some("/run"));
}
