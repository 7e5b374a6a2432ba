//! What a row's sandboxes have around them: networks, volumes, and the services that they depend
//! on. All of it is the row's own, so nothing clashes with a stack that is running.

use std::net::IpAddr;

use super::dependency::Dependency;
use super::network::Networks;
use super::volume::{self, StandIns};
use super::{body, build, podman};
use crate::backend::engine::endpoint::cli_config;
use crate::backend::engine::{Engine, Image};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::{Failure, Share};
use crate::model::config::{ContainerConfig, Service};
use crate::model::mount::{Mount, MountKind};

pub struct Stack {
    pub networks: Networks,
    /// How what is measured differs from what was configured.
    pub notes: Vec<String>,
    volumes: StandIns,
    dependencies: Vec<Dependency>,
}

impl Stack {
    /// Points `config` at what was made. Gives the host's folders that it mounts.
    pub async fn start(
        config: &mut ContainerConfig,
        image: &Image,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<(Self, Vec<Share>), Failure> {
        let services = std::mem::take(&mut config.import.services);
        let containers: Vec<_> =
            [&*config].into_iter().chain(services.iter().map(|service| &service.config)).collect();
        let keep = request.resources.settings.keep;
        let networks = Networks::create(&engine.client, &containers, keep, request.undo).await?;
        let notes = networks.notes.clone();
        let mut stack =
            Self { networks, notes, volumes: StandIns::default(), dependencies: Vec::new() };
        for service in &services {
            let name = &service.name;
            match stack.start_service(service, engine, request).await {
                Ok(dependency) => stack.dependencies.push(dependency),
                Err(Failure::Failed(why)) if service.required => {
                    return Err(format!("the service `{name}` did not come up: {why}").into());
                }
                Err(failure) if service.required => return Err(failure),
                Err(why) => stack
                    .notes
                    .push(format!("measured without the optional service `{name}`: {why}")),
            }
        }
        stack.connect(config, engine, request).await?;
        let binds = config.volumes.iter().filter(|volume| volume.kind == MountKind::Bind);
        let share = |volume: &Mount| {
            Some(Share { on_host: volume.source.clone()?, inside: volume.target.clone() })
        };
        let shares = binds.filter_map(share).collect();
        if config.import.form.is_some() {
            let filled = volume::fill_missing(config, engine, request)?;
            stack.notes.extend(filled.iter().map(|path| {
                format!("the source of {path} does not exist, so an empty folder stood in for it")
            }));
            let runs_own = config.keep_entrypoint || config.entrypoint.is_some();
            let has_one = !config.usual_entrypoint(&image.entrypoint).is_empty();
            let never_runs =
                config.import.devcontainer.as_ref().is_some_and(|it| it.overrides_command);
            if has_one && !runs_own && !never_runs {
                let note = "the entrypoint was not run; \
                            if it sets up part of the sandbox, set keep_entrypoint = true";
                stack.notes.push(note.into());
            }
        }
        make_mount_points(config, engine, request);
        stack.notes.extend(config.import.notes.clone());
        Ok((stack, shares))
    }

    async fn start_service(
        &mut self,
        service: &Service,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<Dependency, Failure> {
        let mut config = body::expanded(&service.config, &request.scope)?;
        let image = build::image_of(&config, engine, request).await?;
        (request.progress)(format!("starting {}", service.name));
        self.connect(&mut config, engine, request).await?;
        let filled = volume::fill_missing(&mut config, engine, request)?;
        // A second database must not write to the files of the first.
        let mut guarded = Vec::new();
        for volume in config.volumes.iter_mut().filter(|volume| !filled.contains(&volume.target)) {
            if volume.kind == MountKind::Bind && !volume.read_only {
                volume.read_only = true;
                guarded.push(volume.target.clone());
            }
        }
        make_mount_points(&config, engine, request);
        let networks = self.networks.attachments(&config);
        let started = Dependency::start(service, &config, &image, &networks, engine, request).await;
        let hint = |why: String| match guarded.join(", ").as_str() {
            "" => why,
            paths => format!(
                "{paths} was mounted read-only, to spare your data; \
                 `without` in `from` leaves a service out. {why}"
            ),
        };
        Ok(started.map_err(hint)?)
    }

    async fn connect(
        &mut self,
        config: &mut ContainerConfig,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<(), String> {
        let binds = config.volumes.iter_mut().filter(|volume| volume.kind == MountKind::Bind);
        for (source, own) in binds.filter_map(|it| it.source.as_mut().zip(engine.own.as_ref())) {
            *source = own.source(source)?;
        }
        if config.import.api_socket {
            config.volumes.push(Mount::bind(engine.socket(&[]).path, "/var/run/docker.sock"));
        }
        self.volumes.replace(config, engine, request).await?;
        podman::add_proxies(config, engine);
        podman::add_host_names(config, engine);
        if config.import.form.is_none() {
            return Ok(());
        }
        for mode in [&mut config.network, &mut config.pid, &mut config.ipc].into_iter().flatten() {
            let Some(name) = mode.strip_prefix("service:") else { continue };
            let other = self.dependencies.iter().find(|dependency| dependency.name == name);
            let absent = format!("it shares a namespace with `{name}`, which was not started");
            *mode = format!("container:{}", other.ok_or(absent)?.container.name);
        }
        add_proxies(config, engine);
        // The row's services have no alias there, and their names would lead to the user's own.
        let joined =
            config.networks.iter().filter(|(_, it)| it.external && config.network.is_none());
        for (network, _) in joined {
            for dependency in &self.dependencies {
                config.extra_hosts.extend(dependency.hosts_on(network).await?);
            }
        }
        Ok(())
    }

    /// Each service's addresses, by its name and by each of its aliases.
    pub async fn addresses(&self) -> Result<Vec<(String, IpAddr)>, String> {
        let mut all = Vec::new();
        for Dependency { name, container, .. } in &self.dependencies {
            let networks = container.inspect().await?.network_settings.and_then(|it| it.networks);
            let networks = Vec::from_iter(networks.unwrap_or_default().into_values());
            let ips = networks.iter().flat_map(|it| [&it.ip_address, &it.global_ipv6_address]);
            for ip in ips.flatten().flat_map(|ip| ip.parse::<IpAddr>()) {
                let aliases = networks.iter().flat_map(|it| it.aliases.iter().flatten());
                all.extend(aliases.chain([name]).map(|name| (name.clone(), ip)));
            }
        }
        all.sort();
        all.dedup();
        Ok(all)
    }

    /// Behind a proxy that has died, everything looks blocked.
    pub async fn check(&self) -> Result<(), String> {
        let checks = self.dependencies.iter().map(Dependency::check);
        futures_util::future::try_join_all(checks).await.map(drop)
    }
}

fn make_mount_points(config: &ContainerConfig, engine: &Engine, request: &SandboxRequest<'_>) {
    if engine.is_local() {
        request.resources.mount_points.make(config);
    }
}

/// The docker CLI and Compose give every container the proxies of the CLI's configuration.
fn add_proxies(config: &mut ContainerConfig, engine: &Engine) {
    let all = &cli_config()["proxies"];
    let proxies = all.get(&engine.endpoint.address).unwrap_or(&all["default"]);
    for kind in ["http", "https", "ftp", "no", "all"] {
        let value = proxies[format!("{kind}Proxy")].as_str().filter(|value| !value.is_empty());
        let Some(value) = value else { continue };
        for name in [format!("{}_PROXY", kind.to_uppercase()), format!("{kind}_proxy")] {
            config.environment.entry(name).or_insert(Some(value.into()));
        }
    }
}
