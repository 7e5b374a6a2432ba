//! A posture as the flags of `docker run`, for people to read.

use crate::model::config::{ContainerConfig, VolumeType};

pub fn flags(config: &ContainerConfig) -> Vec<String> {
    let mut words = Vec::new();
    let switches = [
        ("privileged", config.privileged),
        ("read-only", config.read_only),
        ("use-api-socket", config.import.api_socket),
        ("init", config.init == Some(true)),
    ];
    words.extend(switches.iter().filter(|(_, on)| *on).map(|(name, _)| format!("--{name}")));
    let mut add =
        |name: &str, value: &dyn ToString| words.extend([format!("--{name}"), value.to_string()]);
    let texts = [
        ("runtime", &config.runtime),
        ("network", &config.network),
        ("hostname", &config.hostname),
        ("user", &config.user),
        ("userns", &config.userns_mode),
        ("pid", &config.pid),
        ("ipc", &config.ipc),
        ("uts", &config.uts),
        ("cgroupns", &config.cgroup),
        ("cgroup-parent", &config.cgroup_parent),
        ("workdir", &config.working_dir),
    ];
    for (name, value) in texts {
        value.iter().for_each(|value| add(name, value));
    }
    let lists = [
        ("cap-drop", &config.cap_drop),
        ("cap-add", &config.cap_add),
        ("security-opt", &config.security_opt),
        ("tmpfs", &config.tmpfs),
        ("dns", &config.dns),
        ("dns-search", &config.dns_search),
        ("dns-option", &config.dns_opt),
        ("add-host", &config.extra_hosts),
        ("group-add", &config.group_add),
        ("volumes-from", &config.volumes_from),
        ("device-cgroup-rule", &config.device_cgroup_rules),
    ];
    for (name, values) in lists {
        values.iter().for_each(|value| add(name, value));
    }
    let numbers = [
        ("pids-limit", config.pids_limit),
        ("memory", config.mem_limit),
        ("memory-swap", config.memswap_limit),
        ("shm-size", config.shm_size),
    ];
    numbers.iter().filter(|(_, number)| *number != 0).for_each(|(name, number)| add(name, number));
    if config.cpus > 0.0 {
        add("cpus", &config.cpus);
    }
    config.networks.keys().for_each(|name| add("network", name));
    config.volumes.iter().for_each(|volume| match volume.kind {
        VolumeType::Tmpfs => add("tmpfs", &volume.target),
        _ => add("volume", &volume.short_form()),
    });
    config.devices.iter().for_each(|device| add("device", &device.short_form()));
    for (name, value) in &config.sysctls {
        add("sysctl", &format!("{name}={}", value.as_deref().unwrap_or_default()));
    }
    for (name, limit) in &config.ulimits {
        add("ulimit", &format!("{name}={}:{}", limit.soft, limit.hard));
    }
    // Values may be secrets.
    config.environment.keys().for_each(|name| add("env", name));
    words
}

pub fn preview(config: &ContainerConfig) -> String {
    let image =
        config.image.clone().unwrap_or_else(|| crate::harness::probe::IMAGE_REPOSITORY.into());
    let build = config.build().map(|build| match build.devcontainer {
        Some(_) => {
            shell_words::join(["devcontainer", "build", "--workspace-folder", &build.context])
        }
        None => shell_words::join(["docker", "build", "--tag", &build.image, &build.context]),
    });
    let services =
        config.import.services.iter().map(|service| format!("the service {}", service.name));
    let run = shell_words::join(
        [vec!["docker".into(), "run".into()], flags(config), vec![image, "PROBE".into()]].concat(),
    );
    build.into_iter().chain(services).chain([run]).collect::<Vec<_>>().join("; ")
}
