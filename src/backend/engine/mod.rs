//! A connection to Docker or Podman, and whether its host is this machine.

pub mod endpoint;
pub mod own;
mod tunnel;

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{Runtime, SystemInfo};
use tokio::sync::OnceCell;

use crate::backend::sandbox::{Description, EngineSocket, Failure, HostLocation, Layout, Share};
use crate::harness::probe::ARCHITECTURE;
use crate::model::engine::EngineKind;
use endpoint::Endpoint;
use own::OwnContainer;
use tunnel::Tunnel;

const GREETING_TIMEOUT: Duration = Duration::from_secs(45);

/// Each is made once, however many rows ask for it at the same time.
pub struct Cache<T>(RefCell<HashMap<String, Slot<T>>>);

type Slot<T> = Rc<OnceCell<Result<T, Failure>>>;

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Cache<T> {
    pub async fn get(
        &self,
        key: &str,
        make: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let cell = self.0.borrow_mut().entry(key.to_owned()).or_default().clone();
        cell.get_or_init(|| make).await.clone()
    }

    fn made(&self) -> Vec<T> {
        self.0.borrow().values().filter_map(|slot| slot.get()?.clone().ok()).collect()
    }
}

#[derive(Default)]
pub struct Engines(Cache<Rc<Engine>>);

impl Engines {
    pub async fn get(&self, engine: Option<&str>, may_sudo: bool) -> Result<Rc<Engine>, Failure> {
        let mut endpoint = Endpoint::find(engine).map_err(Failure::Unavailable)?;
        endpoint.through_sudo = may_sudo && endpoint.is_forbidden();
        let key = format!("{endpoint:?}");
        self.0.get(&key, async { Engine::connect(endpoint).await.map(Rc::new) }).await
    }

    /// What the container that `matrix` runs in has mounted, if an engine has shown that it is in
    /// one.
    pub fn own_mounts(&self) -> Vec<Share> {
        let engines = self.0.made();
        let own = engines.iter().find_map(|engine| engine.own.as_ref());
        own.map(|own| own.mounts.clone()).unwrap_or_default()
    }
}

pub struct Engine {
    pub client: Docker,
    pub endpoint: Endpoint,
    _tunnel: Option<Tunnel>,
    pub info: SystemInfo,
    pub is_podman: bool,
    pub host: RefCell<HostLocation>,
    /// The container of this engine's in which `matrix` itself runs.
    pub own: Option<OwnContainer>,
    pub images: Cache<Image>,
    /// What `podman run` would take for a container that names no network.
    pub usual_network: Cache<Option<String>>,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub name: String,
    pub user: Option<String>,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub environment: Vec<String>,
    pub labels: HashMap<String, String>,
}

/// The daemon's own words, without the client's wrapping.
pub fn explain(error: Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } => message,
        Error::DockerStreamError { error } => error,
        other => format!("{:#}", anyhow::Error::from(other)),
    }
}

pub fn is_not_found(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

impl Engine {
    pub async fn connect(endpoint: Endpoint) -> Result<Self, Failure> {
        let address = &endpoint.address;
        let unavailable = |problem: String| {
            Failure::Unavailable(format!("the daemon at {address} cannot be used: {problem}"))
        };
        if endpoint.is_forbidden() && !endpoint.through_sudo {
            let ways =
                "Join the group that owns it, run matrix with sudo, or start a rootless engine";
            return Err(unavailable(format!("this user may not open its socket. {ways}")));
        }
        let tunnel = endpoint.tunnel().map_err(|error| unavailable(error.to_string()))?;
        let greeting = tokio::time::timeout(GREETING_TIMEOUT, greet(&endpoint, tunnel.as_ref()))
            .await
            .map_err(|_| unavailable("it does not answer".into()))?;
        let Greeting { client, info, is_podman } = greeting.map_err(|error| {
            let complaint = tunnel.as_ref().and_then(Tunnel::complaint);
            unavailable(complaint.unwrap_or_else(|| explain(error)))
        })?;
        check_platform(&info).map_err(unavailable)?;
        let own =
            if endpoint.socket().is_some() { OwnContainer::find(&client).await } else { None };
        let host = if own.is_some() {
            HostLocation::Remote("matrix runs in a container".into())
        } else if let Err(why) = check_local(&endpoint, &info).await {
            HostLocation::Remote(why.into())
        } else {
            HostLocation::Local
        };
        let engine = Self {
            client,
            endpoint,
            _tunnel: tunnel,
            info,
            is_podman,
            host: RefCell::new(host),
            own,
            images: Cache::default(),
            usual_network: Cache::default(),
        };
        log::debug!("connected to {}, whose host is {:?}", engine.name(), engine.host.borrow());
        Ok(engine)
    }

    pub fn has_security_option(&self, name: &str) -> bool {
        has_security_option(&self.info, name)
    }

    pub fn is_rootless(&self) -> bool {
        self.has_security_option("rootless")
    }

    pub fn mark_remote(&self) {
        self.host
            .replace(HostLocation::Remote("the daemon does not see this machine's files".into()));
    }

    pub fn layout(&self, shares: Vec<Share>, runtime: Option<&str>, image: &str) -> Layout {
        let mut layout = Layout {
            host: self.host.borrow().clone(),
            engine: self.socket(&shares),
            description: self.describe(runtime, image),
            ..Layout::default()
        };
        layout.network.is_rootless = self.is_rootless() && self.is_this_users();
        layout.files.in_view = self.own.as_ref().is_some_and(|own| own.shows(&shares));
        layout.files.shares = shares;
        layout
    }

    fn describe(&self, runtime: Option<&str>, image: &str) -> Description {
        let runtime = runtime.or(self.info.default_runtime.as_deref()).unwrap_or_default();
        let registered = self.info.runtimes.as_ref().and_then(|runtimes| runtimes.get(runtime));
        let Runtime { path, runtime_args, .. } = registered.cloned().unwrap_or_default();
        let kind =
            if self.is_podman { EngineKind::Podman } else { EngineKind::docker(self.version()) };
        let mut description = Description { engine: Some(kind), ..Description::default() };
        let facts = &mut description.facts;
        facts.insert("engine".into(), self.name());
        facts.insert("runtime".into(), runtime.into());
        facts.insert("image".into(), image.into());
        if let Some(arguments) = runtime_args.filter(|all| !all.is_empty()) {
            facts.insert("runtime_args".into(), arguments.join(" "));
        }
        if !self.is_podman {
            facts.insert("docker".into(), self.version().into());
        }
        if self.is_local() {
            description.runtime_path = path;
        }
        description
    }

    /// Its socket belongs to the user who runs `matrix`.
    fn is_this_users(&self) -> bool {
        let found = self.endpoint.socket().and_then(|socket| socket.metadata().ok());
        found.is_some_and(|found| found.uid() == rustix::process::geteuid().as_raw())
    }

    pub fn is_local(&self) -> bool {
        *self.host.borrow() == HostLocation::Local
    }

    pub fn name(&self) -> String {
        let product = if self.is_podman { "Podman" } else { "Docker" };
        format!("{product} {}", self.version())
    }

    fn version(&self) -> &str {
        self.info.server_version.as_deref().unwrap_or("unknown")
    }

    /// Where the engine's socket is on its host, and where these shares put it, or the other
    /// engine's.
    pub fn socket(&self, shares: &[Share]) -> EngineSocket {
        let mut usual = Path::new("/run/docker.sock");
        let mut other = Path::new("/run/podman/podman.sock");
        if self.is_podman {
            std::mem::swap(&mut usual, &mut other);
        }
        let known = self.socket_on_host();
        let path = self.resolved(known.as_deref().unwrap_or(usual));
        let mut socket = EngineSocket {
            path: path.display().to_string(),
            tcp: self.tcp_listeners(),
            ..EngineSocket::default()
        };
        if known.is_some()
            && let Some(Ok(found)) = self.endpoint.socket().map(Path::metadata)
        {
            socket.identity = format!("{}:{}", found.dev(), found.ino());
        }
        for path in [path, self.resolved(other)] {
            for share in shares {
                if let Ok(rest) = path.strip_prefix(self.resolved(Path::new(&share.on_host))) {
                    let inside: PathBuf =
                        Path::new(&share.inside).join(rest).components().collect();
                    socket.mounted_at.push(inside.display().to_string());
                }
            }
        }
        socket
    }

    /// The host's path of the socket that `matrix` talks to, if that can be known.
    fn socket_on_host(&self) -> Option<PathBuf> {
        let socket = self.endpoint.socket()?;
        if self.is_local() { Some(socket.into()) } else { self.own.as_ref()?.on_host(socket) }
    }

    /// A path of the host with its links followed. Of another machine's only /var/run is known.
    fn resolved(&self, path: &Path) -> PathBuf {
        if self.is_local() {
            return path.canonicalize().unwrap_or_else(|_| path.into());
        }
        match path.strip_prefix("/var/run") {
            Ok(rest) => Path::new("/run").join(rest),
            Err(_) => path.into(),
        }
    }

    /// Docker warns of each. The address that `matrix` itself uses may be a tunnel's, so it only
    /// shows that there is one.
    fn tcp_listeners(&self) -> Vec<String> {
        let warnings = self.info.warnings.iter().flatten();
        let mut listed = Vec::from_iter(warnings.filter_map(|warning| listener_in(warning)));
        if listed.is_empty() && self.endpoint.is_plain_tcp() {
            listed.push("a TCP port".into());
        }
        listed
    }
}

/// What a daemon says of itself.
struct Greeting {
    client: Docker,
    info: SystemInfo,
    is_podman: bool,
}

async fn greet(endpoint: &Endpoint, tunnel: Option<&Tunnel>) -> Result<Greeting, Error> {
    let client = endpoint.client(tunnel)?.negotiate_version().await?;
    let info = client.info().await?;
    // Both questions are slow, and an engine that has docker-init need not be asked its name.
    let mut is_podman = false;
    if info.init_binary.as_deref() != Some("docker-init") {
        let components = client.version().await?.components.unwrap_or_default();
        is_podman = components.iter().any(|part| part.name.contains("Podman"));
    }
    Ok(Greeting { client, info, is_podman })
}

fn check_platform(info: &SystemInfo) -> Result<(), String> {
    let system = info.os_type.as_deref().unwrap_or_default();
    let architecture = info.architecture.as_deref().unwrap_or_default();
    if system == "linux" && [ARCHITECTURE, std::env::consts::ARCH].contains(&architecture) {
        return Ok(());
    }
    Err(format!(
        "it runs {system} on {architecture}, \
         and this build of matrix has a probe for linux on {ARCHITECTURE}"
    ))
}

fn has_security_option(info: &SystemInfo, name: &str) -> bool {
    info.security_options.iter().flatten().any(|option| option.contains(name))
}

/// The `IP:PORT` in Docker's warning about an API with no encryption.
fn listener_in(warning: &str) -> Option<String> {
    let (_, rest) = warning.split_once("API is accessible on ")?;
    let (_scheme, address) = rest.split_whitespace().next()?.split_once("://")?;
    Some(address.replace("localhost:", "127.0.0.1:"))
}

/// A socket on this machine may still lead to another, or out of the container that `matrix` is in.
/// The last check comes when the daemon is asked to mount the probe's folder.
async fn check_local(endpoint: &Endpoint, info: &SystemInfo) -> Result<(), &'static str> {
    let socket = endpoint.socket().ok_or("the daemon is reached over the network")?;
    let uname = rustix::system::uname();
    if info.kernel_version.as_deref() != uname.release().to_str().ok()
        || info.name.as_deref() != uname.nodename().to_str().ok()
    {
        return Err("the daemon reports another kernel or host name than this machine's");
    }
    if endpoint.through_sudo {
        return Ok(());
    }
    let Some(daemon) = process_behind(socket).await else {
        return Err("the daemon is outside the PID namespace that matrix runs in");
    };
    // Rootless daemons have a network namespace of their own by design.
    if !has_security_option(info, "rootless") && is_on_another_network(daemon) {
        return Err("the daemon is in another network namespace than matrix");
    }
    Ok(())
}

/// The kernel gives the id 0 for a process that this PID namespace does not hold.
async fn process_behind(socket: &Path) -> Option<i32> {
    let stream = tokio::net::UnixStream::connect(socket).await.ok()?;
    stream.peer_cred().ok()?.pid().filter(|id| *id != 0)
}

/// Most threads decide: while a daemon sets a container up, any of them may be in that container's
/// namespace.
fn is_on_another_network(process: i32) -> bool {
    let own = std::fs::read_link("/proc/self/ns/net").ok();
    let Ok(threads) = std::fs::read_dir(format!("/proc/{process}/task")) else { return false };
    let networks = threads.flatten().flat_map(|it| std::fs::read_link(it.path().join("ns/net")));
    let (here, elsewhere): (Vec<_>, Vec<_>) = networks.partition(|it| Some(it) == own.as_ref());
    elsewhere.len() > here.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tcp_listener_is_read_from_dockers_warning() {
        let warning = "WARNING: API is accessible on http://localhost:2375 without encryption.";
        assert_eq!(listener_in(warning).as_deref(), Some("127.0.0.1:2375"));
        assert_eq!(listener_in("WARNING: No swap limit support"), None);
    }

    #[test]
    fn only_linux_on_the_probes_architecture_will_do() {
        let fits = |system: &str, architecture: &str| {
            let info = SystemInfo {
                os_type: Some(system.into()),
                architecture: Some(architecture.into()),
                ..SystemInfo::default()
            };
            check_platform(&info).is_ok()
        };
        assert!(fits("linux", ARCHITECTURE));
        assert!(!fits("windows", ARCHITECTURE));
        assert!(!fits("linux", "s390x"));
    }
}
