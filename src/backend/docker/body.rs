//! A posture as the body of the daemon's "create container" request.

use std::collections::HashMap;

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
use crate::model::resources::Device;

const NANO_CPUS_PER_CPU: f64 = 1e9;
/// The docker CLI turns this option into two empty lists of paths, and the daemon does not know it.
const UNMASK: &str = "systempaths=unconfined";

/// The configuration with its templates expanded.
pub fn expanded(config: &ContainerConfig, scope: &Scope) -> Result<ContainerConfig, String> {
    let mut config = config.clone();
    for volume in &mut config.volumes {
        if let Some(source) = &mut volume.source {
            *source = scope.text(source)?;
        }
        volume.target = scope.text(&volume.target)?;
    }
    for value in config.environment.values_mut().flatten() {
        *value = scope.text(value)?;
    }
    if let Some(folder) = &mut config.working_dir {
        *folder = scope.text(folder)?;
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
    let mut limited = config.clone();
    // Docker refuses more CPUs than it has, and a CI runner has fewer than a developer.
    if !engine.is_podman
        && let Some(available) = engine.info.ncpu
    {
        limited.cpus = config.cpus.min(available as f64);
    }
    Ok(ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some(vec![program.clone()]),
        cmd: Some(arguments.into()),
        user: config.user.clone(),
        hostname: config.hostname.clone(),
        working_dir: config.working_dir.clone(),
        env: Some(environment(config, &|name| resources.callers_variable(name))),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        host_config: Some(host_config(limited, engine.is_podman)?),
        ..Default::default()
    })
}

/// Each as `NAME=VALUE`. One with no value takes the caller's, or else is left out.
fn environment(config: &ContainerConfig, callers: &dyn Fn(&str) -> Option<String>) -> Vec<String> {
    let mut pairs = Vec::new();
    for (name, value) in &config.environment {
        if let Some(value) = value.clone().or_else(|| callers(name)) {
            pairs.push(format!("{name}={value}"));
        }
    }
    pairs
}

pub fn no_log() -> Option<HostConfigLogConfig> {
    Some(HostConfigLogConfig { typ: Some("none".into()), config: None })
}

fn host_config(config: ContainerConfig, is_podman: bool) -> Result<HostConfig, String> {
    // Podman takes every option as its own CLI does.
    let security_opt = if is_podman {
        config.security_opt.clone()
    } else {
        dockers_options(&config.security_opt)?
    };
    let is_unmasked = !is_podman && config.security_opt.iter().any(|option| option == UNMASK);
    // None leaves the daemon's own lists in force.
    let protected_paths = if is_unmasked { Some(Vec::new()) } else { None };

    let mut binds = Vec::new();
    let mut mounts = Vec::new();
    for volume in &config.volumes {
        if takes_short_form(volume, is_podman) {
            binds.push(short_form(volume));
        } else {
            mounts.push(long_form(volume)?);
        }
    }
    let sysctls = config.sysctls.into_iter().map(|(name, value)| (name, value.unwrap_or_default()));
    let ulimits = config.ulimits.into_iter().map(|(name, limit)| ResourcesUlimits {
        name: Some(name),
        soft: Some(limit.soft),
        hard: Some(limit.hard),
    });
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
        security_opt: Some(security_opt),
        masked_paths: protected_paths.clone(),
        readonly_paths: protected_paths,
        readonly_rootfs: Some(config.read_only),
        tmpfs: Some(tmpfs_options_by_path(&config.tmpfs)),
        binds: Some(binds),
        mounts: Some(mounts),
        volumes_from: Some(config.volumes_from),
        devices: Some(config.devices.into_iter().map(device_mapping).collect()),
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
        nano_cpus: unless_zero((config.cpus * NANO_CPUS_PER_CPU).round() as i64),
        ..config.import.host_config
    })
}

fn unless_zero(number: i64) -> Option<i64> {
    (number != 0).then_some(number)
}

/// Each entry is `PATH` or `PATH:OPTIONS`.
fn tmpfs_options_by_path(entries: &[String]) -> HashMap<String, String> {
    let mut by_path = HashMap::new();
    for entry in entries {
        let (path, options) = entry.split_once(':').unwrap_or((entry, ""));
        by_path.insert(path.into(), options.into());
    }
    by_path
}

fn device_mapping(device: Device) -> DeviceMapping {
    DeviceMapping {
        path_on_host: Some(device.source),
        path_in_container: Some(device.target),
        cgroup_permissions: Some(device.permissions),
    }
}

/// `security_opt` as the docker CLI would send it.
fn dockers_options(options: &[String]) -> Result<Vec<String>, String> {
    let mut sent = Vec::new();
    for option in options.iter().filter(|option| *option != UNMASK) {
        match option.strip_prefix("seccomp=") {
            Some(path) if path.starts_with('/') => sent.push(inline_seccomp_profile(path)?),
            _ => sent.push(option.clone()),
        }
    }
    Ok(sent)
}

/// Docker wants a seccomp profile's text, not its path.
fn inline_seccomp_profile(path: &str) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let profile: serde_json::Value = serde_json::from_str(&text)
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
    let binds = host.binds.get_or_insert_default();
    if relabel {
        binds.push(format!("{folder}:{}:ro,z", probe::FOLDER));
    }
}

pub fn bare_mount(kind: MountType, source: Option<&str>, target: &str) -> ApiMount {
    ApiMount {
        typ: Some(kind),
        source: source.map(Into::into),
        target: Some(target.into()),
        ..ApiMount::default()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    const DOCKER: bool = false;
    const PODMAN: bool = true;

    fn sent(mount: Mount, is_podman: bool) -> HostConfig {
        let config = ContainerConfig { volumes: vec![mount], ..Default::default() };
        host_config(config, is_podman).unwrap()
    }

    fn bind_with(option: MountOption) -> Mount {
        Mount { options: vec![option], ..Mount::bind("/from", "/to") }
    }

    fn secured(options: &[&str], is_podman: bool) -> Result<HostConfig, String> {
        let security_opt = options.iter().map(ToString::to_string).collect();
        host_config(ContainerConfig { security_opt, ..Default::default() }, is_podman)
    }

    #[test]
    fn under_selinux_the_probe_is_relabelled_and_its_folder_still_has_to_exist() {
        let mut host = HostConfig::default();
        mount_probe(&mut host, "/run", true);
        assert_eq!(host.binds.unwrap(), ["/run:/.matrix:ro,z"]);
        assert_eq!(host.mounts.unwrap()[0].source.as_deref(), Some("/run"));
    }

    #[test]
    fn a_plain_bind_keeps_its_access_and_gets_no_options() {
        for read_only in [false, true] {
            let host = sent(Mount { read_only, ..Mount::bind("/from", "/to") }, PODMAN);
            let bare = bare_mount(MountType::BIND, Some("/from"), "/to");
            assert_eq!(host.mounts.unwrap(), [ApiMount { read_only: Some(read_only), ..bare }]);
            assert_eq!(host.binds, Some(Vec::new()));
        }
    }

    #[test]
    fn an_imported_private_label_is_applied_as_a_shared_one() {
        let binds = |option| sent(bind_with(option), DOCKER).binds.unwrap();
        assert_eq!(binds(MountOption::SparedPrivateLabel), ["/from:/to:z"]);
        assert_eq!(binds(MountOption::PrivateLabel), ["/from:/to:Z"]);
    }

    #[test]
    fn each_engine_is_told_in_its_own_way_that_a_bind_is_not_recursive() {
        let mount = bind_with(MountOption::Recursive(Recursion::Disabled));
        assert_eq!(sent(mount.clone(), PODMAN).binds.unwrap(), ["/from:/to:bind"]);
        let long = sent(mount, DOCKER).mounts.unwrap().remove(0);
        assert_eq!(long.bind_options.unwrap().non_recursive, Some(true));
    }

    #[test]
    fn only_docker_has_its_paths_unmasked_by_empty_lists() {
        let docker = secured(&[UNMASK, "no-new-privileges"], DOCKER).unwrap();
        assert_eq!(docker.security_opt.unwrap(), ["no-new-privileges"]);
        assert_eq!(docker.masked_paths, Some(Vec::new()));
        assert_eq!(docker.readonly_paths, Some(Vec::new()));

        let podman = secured(&[UNMASK], PODMAN).unwrap();
        assert_eq!(podman.security_opt.unwrap(), [UNMASK]);
        assert_eq!(podman.masked_paths, None);
        assert_eq!(secured(&[], DOCKER).unwrap().masked_paths, None);
    }

    #[test]
    fn docker_gets_the_text_of_a_seccomp_profile_and_podman_its_path() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let option = format!("seccomp={}", file.path().display());
        std::fs::write(&file, "\u{feff}{ \"a\": 1 }").unwrap();
        let options = |is_podman| secured(&[&option], is_podman).unwrap().security_opt.unwrap();
        assert_eq!(options(DOCKER), [r#"seccomp={"a":1}"#]);
        assert_eq!(options(PODMAN), [option.as_str()]);

        std::fs::write(&file, "nonsense").unwrap();
        assert!(secured(&[&option], DOCKER).unwrap_err().contains("is not a seccomp profile"));
    }

    #[test]
    fn a_limit_that_is_not_set_is_not_sent() {
        let config = ContainerConfig { cpus: 0.5, mem_limit: -1, ..Default::default() };
        let host = host_config(config, DOCKER).unwrap();
        assert_eq!(host.nano_cpus, Some(500_000_000));
        assert_eq!([host.memory, host.pids_limit, host.shm_size], [None; 3]);
    }

    #[test]
    fn a_variable_with_no_value_takes_the_callers_or_is_left_out() {
        let mut config = ContainerConfig::default();
        config.environment.insert("OWN".into(), Some("own".into()));
        config.environment.insert("PASSED".into(), None);
        config.environment.insert("UNSET".into(), None);
        let callers = |name: &str| (name != "UNSET").then(|| "callers".to_owned());
        assert_eq!(environment(&config, &callers), ["OWN=own", "PASSED=callers"]);
    }
}
