//! A posture as the flags of `docker run`, for people to read.

use crate::model::config::{Config, VolumeType};

pub fn flags(config: &Config) -> Vec<String> {
    let mut words = Vec::new();
    let switches = [
        ("privileged", config.privileged),
        ("read-only", config.read_only),
        ("init", config.init == Some(true)),
    ];
    words.extend(switches.iter().filter(|(_, on)| *on).map(|(name, _)| format!("--{name}")));
    let mut add = |name: &str, values: Vec<String>| {
        words.extend(values.into_iter().flat_map(|value| [format!("--{name}"), value]))
    };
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
    texts.into_iter().for_each(|(name, value)| add(name, Vec::from_iter(value.clone())));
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
    lists.into_iter().for_each(|(name, values)| add(name, values.clone()));
    let numbers = [
        ("pids-limit", config.pids_limit),
        ("memory", config.mem_limit),
        ("memory-swap", config.memswap_limit),
        ("shm-size", config.shm_size),
    ];
    numbers
        .into_iter()
        .filter(|(_, number)| *number != 0)
        .for_each(|(name, number)| add(name, vec![number.to_string()]));
    add("cpus", Vec::from_iter((config.cpus > 0.0).then(|| config.cpus.to_string())));
    add("network", config.networks.keys().cloned().collect());
    config.volumes.iter().for_each(|volume| match volume.kind {
        VolumeType::Tmpfs => add("tmpfs", vec![volume.target.clone()]),
        _ => add("volume", vec![volume.short_form()]),
    });
    add(
        "device",
        config
            .devices
            .iter()
            .map(|device| format!("{}:{}:{}", device.source, device.target, device.permissions))
            .collect(),
    );
    add(
        "sysctl",
        config
            .sysctls
            .iter()
            .map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or_default()))
            .collect(),
    );
    add(
        "ulimit",
        config
            .ulimits
            .iter()
            .map(|(name, limit)| format!("{name}={}:{}", limit.soft, limit.hard))
            .collect(),
    );
    // Values may be secrets.
    add("env", config.environment.keys().cloned().collect());
    words
}

pub fn preview(config: &Config) -> String {
    if let Some(name) = &config.container {
        return shell_words::join(["docker", "exec", name, "PROBE"]);
    }
    let image =
        config.image.clone().unwrap_or_else(|| crate::harness::probe::IMAGE_REPOSITORY.into());
    let build = config
        .build()
        .map(|build| shell_words::join(["docker", "build", "--tag", &build.image, &build.context]));
    let services =
        config.import.services.iter().map(|service| format!("the service {}", service.name));
    let run = shell_words::join(
        [vec!["docker".into(), "run".into()], flags(config), vec![image, "PROBE".into()]].concat(),
    );
    build.into_iter().chain(services).chain([run]).collect::<Vec<_>>().join("; ")
}
