//! What a row's sandboxes have around them: networks, volumes, and the services that they depend
//! on. All of it is the row's own, so nothing clashes with a stack that is running.

use super::dependency::Dependency;
use super::network::Networks;
use super::published::{self, Publication};
use super::volume::{self, StandIns};
use super::{body, build, podman};
use crate::backend::engine::endpoint::cli_config;
use crate::backend::engine::{Engine, Image};
use crate::backend::layout::ServiceAddress;
use crate::backend::request::{Activity, SandboxRequest};
use crate::backend::sandbox::{Failure, Share};
use crate::model::config::{ContainerConfig, Service};
use crate::model::ledger::{ENTRYPOINT, Opens, Untried};
use crate::model::mount::{Mount, MountKind};
use crate::protocol::PrimitiveKind;

pub struct Stack {
    pub networks: Networks,
    /// How what is measured differs from what was configured.
    pub notes: Vec<String>,
    /// The user's own volumes, to be mounted in place of their stand-ins for one look.
    pub real_volumes: Vec<Mount>,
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
        let mut containers = vec![&*config];
        containers.extend(services.iter().map(|service| &service.config));
        let keep = request.resources.settings.keep;
        let networks = Networks::create(&engine.client, &containers, keep, request.undo).await?;
        let notes = networks.notes.clone();
        let (real_volumes, volumes, dependencies) = Default::default();
        let mut stack = Self { networks, notes, real_volumes, volumes, dependencies };
        for service in &services {
            let publication = stack.publication(service, config, engine, request).await;
            config.untried.extend(stack.add_service(service, publication, engine, request).await?);
        }
        stack.real_volumes = stack.connect(config, engine, request).await?;
        let shares = config.volumes.iter().filter_map(share_of).collect();
        // A baseline's relative mounts stand for those of each row's own folder.
        if config.import.form.is_some() || request.target.is_baseline {
            for path in volume::fill_missing(config, engine, request)? {
                let note = format!(
                    "the source of {path} does not exist, so an empty folder stood in for it"
                );
                let name = format!("the source of {path}");
                let settle = "Docker would make it root's, and making it yourself would settle it";
                let untried = Untried::new(name, note, &request.target.origin).at([path]);
                config.untried.push(untried.opening(Opens::LessThanItsStandIn, settle));
            }
            if skips_entrypoint(config, image) {
                let note = "the entrypoint was not run; if it sets up part of the sandbox, \
                            set keep_entrypoint = true, or pass --keep-entrypoint";
                config.untried.push(Untried::new(ENTRYPOINT, note, &request.target.origin));
            }
        }
        make_mount_points(config, engine, request);
        stack.notes.extend(config.import.notes.clone());
        Ok((stack, shares))
    }

    /// What cannot be published is untried for the `measured` container.
    async fn publication(
        &self,
        service: &Service,
        measured: &mut ContainerConfig,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Publication {
        let Service { name, config, .. } = service;
        let ports = published::banned_ports(name, config, &request.target.config.must_not_reach);
        if ports.is_empty() {
            return Publication::default();
        }
        let networks = self.networks.attachments(measured);
        let gateways = published::gateways(measured, &networks, engine).await;
        gateways.and_then(|gateways| Publication::of(&ports, &gateways)).unwrap_or_else(|| {
            let note = format!("the ports of the service `{name}` were not published");
            let opens = Opens::Primitives(&[PrimitiveKind::Avoid]);
            let untried =
                Untried::new(format!("the ports of {name}"), note, &request.target.origin);
            measured.untried.push(untried.opening(opens, "taking out its `ports` would settle it"));
            Publication::default()
        })
    }

    /// The row goes on without an optional service that fails, which is then untried.
    async fn add_service(
        &mut self,
        service: &Service,
        publication: Publication,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<Option<Untried>, Failure> {
        let name = &service.name;
        log::debug!("starting the service {name}");
        match self.start_service(service, publication, engine, request).await {
            Ok(dependency) => self.dependencies.push(dependency),
            Err(why) if !service.required => {
                let note = format!("measured without the optional service `{name}`: {why}");
                return Ok(Some(Untried::new(
                    format!("the service {name}"),
                    note,
                    &request.target.origin,
                )));
            }
            Err(Failure::Failed(why)) => {
                return Err(format!("the service `{name}` did not come up: {why}").into());
            }
            Err(failure) => return Err(failure),
        }
        Ok(None)
    }

    async fn start_service(
        &mut self,
        service: &Service,
        publication: Publication,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<Dependency, Failure> {
        let mut config = body::expanded(&service.config, &request.scope)?;
        let image = build::image_of(&config, engine, request).await?;
        (request.progress)(Activity::Other(format!("starting {}", service.name)));
        self.connect(&mut config, engine, request).await?;
        let filled = volume::fill_missing(&mut config, engine, request)?;
        let guarded = make_binds_read_only(&mut config.volumes, &filled);
        make_mount_points(&config, engine, request);
        let networks = self.networks.attachments(&config);
        config.import.host_config.port_bindings = Some(publication.bindings);
        match Dependency::start(service, &config, &image, &networks, engine, request).await {
            Ok(dependency) => Ok(dependency.also_at(publication.taken)),
            Err(why) if guarded.is_empty() => Err(why.into()),
            Err(why) => Err(Failure::Failed(format!(
                "{} was mounted read-only, to spare your data; \
                 `without` in `from` leaves a service out. {why}",
                guarded.join(", ")
            ))),
        }
    }

    /// Points a container's mounts, namespaces and names at the row's own. Gives the user's own
    /// volumes.
    async fn connect(
        &mut self,
        config: &mut ContainerConfig,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<Vec<Mount>, String> {
        if let Some(own) = &engine.own {
            let binds = config.volumes.iter_mut().filter(|volume| volume.kind == MountKind::Bind);
            for source in binds.filter_map(|bind| bind.source.as_mut()) {
                *source = own.source(source)?;
            }
        }
        if config.import.api_socket {
            config.volumes.push(Mount::bind(engine.socket(&[]).path, "/var/run/docker.sock"));
        }
        let real_volumes = self.volumes.replace(config, engine, request).await?;
        podman::add_proxies(config, engine);
        podman::add_host_names(config, engine);
        if config.import.form.is_some() {
            self.join_namespaces(config)?;
            add_proxies(config, engine);
            self.name_services_on_external_networks(config).await?;
        }
        Ok(real_volumes)
    }

    /// Turns Compose's `service:NAME` into the daemon's `container:NAME`.
    fn join_namespaces(&self, config: &mut ContainerConfig) -> Result<(), String> {
        for mode in [&mut config.network, &mut config.pid, &mut config.ipc].into_iter().flatten() {
            let Some(name) = mode.strip_prefix("service:") else { continue };
            let Some(other) = self.dependencies.iter().find(|service| service.name == name) else {
                return Err(format!("it shares a namespace with `{name}`, which was not started"));
            };
            *mode = format!("container:{}", other.container.name);
        }
        Ok(())
    }

    /// The row's services have no alias there, and their names would lead to the user's own.
    async fn name_services_on_external_networks(
        &self,
        config: &mut ContainerConfig,
    ) -> Result<(), String> {
        if config.network.is_some() {
            return Ok(());
        }
        for (name, _) in config.networks.iter().filter(|(_, network)| network.external) {
            for dependency in &self.dependencies {
                config.extra_hosts.extend(dependency.hosts_on(name).await?);
            }
        }
        Ok(())
    }

    /// Each service's addresses, by its name and by each of its aliases.
    pub async fn addresses(&self) -> Result<Vec<ServiceAddress>, String> {
        let mut all = Vec::new();
        for dependency in &self.dependencies {
            all.extend(dependency.addresses().await?);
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

fn share_of(mount: &Mount) -> Option<Share> {
    Some(Share { on_host: mount.host_path()?.into(), inside: mount.target.clone() })
}

/// Whether the user's own container runs an entrypoint that the probe's does not.
fn skips_entrypoint(config: &ContainerConfig, image: &Image) -> bool {
    let has_one = !config.usual_entrypoint(&image.entrypoint).is_empty();
    let runs_own = config.keep_entrypoint || config.entrypoint.is_some();
    let never_runs = config.import.devcontainer.as_ref().is_some_and(|it| it.overrides_command);
    has_one && !runs_own && !never_runs
}

/// A second database must not write to the files of the first. `spared` and the result are paths
/// inside: of the folders that are the run's own, and of the binds that were changed.
fn make_binds_read_only(volumes: &mut [Mount], spared: &[String]) -> Vec<String> {
    let mut changed = Vec::new();
    for volume in volumes {
        if volume.is_writable_bind() && !spared.contains(&volume.target) {
            volume.read_only = true;
            changed.push(volume.target.clone());
        }
    }
    changed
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
        for name in podman::proxy_variables(kind) {
            config.environment.entry(name).or_insert(Some(value.into()));
        }
    }
}

#[test]
fn a_service_writes_only_to_what_is_the_runs_own() {
    let volume = Mount { target: "/volume".into(), ..Mount::default() };
    let mut mounts = [Mount::bind("/users", "/data"), Mount::bind("/scratch", "/filled"), volume];
    assert_eq!(make_binds_read_only(&mut mounts, &["/filled".into()]), ["/data"]);
    assert_eq!(mounts.map(|mount| mount.read_only), [true, false, false]);
}
