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

use crate::backend::sandbox::{EngineSocket, Failure, HostLocation, Layout, Share};
use crate::harness::probe::ARCHITECTURE;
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
        let all = self.0.0.borrow();
        let mut engines = all.values().filter_map(|slot| slot.get()?.as_ref().ok());
        engines.find_map(|engine| Some(engine.own.as_ref()?.mounts.clone())).unwrap_or_default()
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
        let greet = async {
            let client = endpoint.client(tunnel.as_ref())?.negotiate_version().await?;
            let info = client.info().await?;
            // Both questions are slow, and an engine that has docker-init need not be asked its
            // name.
            let components = if info.init_binary.as_deref() == Some("docker-init") {
                None
            } else {
                client.version().await?.components
            };
            let is_podman = components.iter().flatten().any(|part| part.name.contains("Podman"));
            Ok((client, info, is_podman))
        };
        let greeting = tokio::time::timeout(GREETING_TIMEOUT, greet)
            .await
            .map_err(|_| unavailable("it does not answer".into()))?;
        let (client, info, is_podman) = greeting.map_err(|error| {
            let complaint = tunnel.as_ref().and_then(Tunnel::complaint);
            unavailable(complaint.unwrap_or_else(|| explain(error)))
        })?;
        let system = info.os_type.as_deref().unwrap_or_default();
        let architecture = info.architecture.as_deref().unwrap_or_default();
        if system != "linux" || ![ARCHITECTURE, std::env::consts::ARCH].contains(&architecture) {
            return Err(unavailable(format!(
                "it runs {system} on {architecture}, \
                 and this build of matrix has a probe for linux on {ARCHITECTURE}"
            )));
        }
        let own =
            if endpoint.socket().is_some() { OwnContainer::find(&client).await } else { None };
        let host = RefCell::new(match locate(&endpoint, &info).await {
            _ if own.is_some() => HostLocation::Remote("matrix runs in a container".into()),
            Ok(()) => HostLocation::Local,
            Err(why) => HostLocation::Remote(why.into()),
        });
        let (images, usual_network) = Default::default();
        Ok(Self {
            client,
            endpoint,
            _tunnel: tunnel,
            info,
            is_podman,
            host,
            own,
            images,
            usual_network,
        })
    }

    pub fn has_security_option(&self, name: &str) -> bool {
        self.info.security_options.iter().flatten().any(|option| option.contains(name))
    }

    pub fn is_rootless(&self) -> bool {
        self.has_security_option("rootless")
    }

    pub fn mark_remote(&self) {
        self.host
            .replace(HostLocation::Remote("the daemon does not see this machine's files".into()));
    }

    pub fn layout(&self, shares: Vec<Share>, runtime: Option<&str>, image: &str) -> Layout {
        let runtime = runtime.or(self.info.default_runtime.as_deref()).unwrap_or_default();
        let registered = self.info.runtimes.as_ref().and_then(|runtimes| runtimes.get(runtime));
        let Runtime { path, runtime_args, .. } = registered.cloned().unwrap_or_default();
        let facts = [
            ("engine", Some(self.name())),
            ("runtime", Some(runtime.into())),
            ("image", Some(image.into())),
            ("runtime_path", path.filter(|_| self.is_local())),
            ("runtime_args", runtime_args.filter(|all| !all.is_empty()).map(|all| all.join(" "))),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        let (host, engine) = (self.host.borrow().clone(), self.socket(&shares));
        let owner = self.endpoint.socket().and_then(|socket| Some(socket.metadata().ok()?.uid()));
        Layout {
            host,
            facts: facts.collect(),
            engine,
            files_in_view: self.own.as_ref().is_some_and(|own| own.shows(&shares)),
            is_rootless: self.is_rootless() && owner == Some(rustix::process::geteuid().as_raw()),
            shares,
            ..Layout::default()
        }
    }

    pub fn is_local(&self) -> bool {
        *self.host.borrow() == HostLocation::Local
    }

    pub fn name(&self) -> String {
        let product = if self.is_podman { "Podman" } else { "Docker" };
        format!("{product} {}", self.info.server_version.as_deref().unwrap_or("unknown"))
    }

    /// Where the engine's socket is on its host, and where these shares put it.
    pub fn socket(&self, shares: &[Share]) -> EngineSocket {
        let real = |path: &Path| match path.strip_prefix("/var/run") {
            _ if self.is_local() => path.canonicalize().unwrap_or_else(|_| path.into()),
            Ok(rest) => Path::new("/run").join(rest),
            Err(_) => path.into(),
        };
        let usual = if self.is_podman { "/run/podman/podman.sock" } else { "/run/docker.sock" };
        let socket = self.endpoint.socket();
        let mounted = self.own.as_ref().zip(socket).and_then(|(own, socket)| own.on_host(socket));
        let known = socket.filter(|_| self.is_local()).or(mounted.as_deref());
        let path: PathBuf = real(known.unwrap_or(Path::new(usual)));
        let found = socket.filter(|_| known.is_some()).and_then(|socket| socket.metadata().ok());
        let identity = found.map(|found| format!("{}:{}", found.dev(), found.ino()));
        let inside = |share: &Share| {
            let rest = path.strip_prefix(real(Path::new(&share.on_host))).ok()?;
            let inside: PathBuf = Path::new(&share.inside).join(rest).components().collect();
            Some(inside.display().to_string())
        };
        EngineSocket {
            mounted_at: shares.iter().filter_map(inside).collect(),
            path: path.display().to_string(),
            identity: identity.unwrap_or_default(),
            tcp: self.tcp_listeners(),
        }
    }

    /// Docker warns of each. The address that `matrix` itself uses may be a tunnel's, so it only
    /// shows that there is one.
    fn tcp_listeners(&self) -> Vec<String> {
        let address = |warning: &String| {
            let url = warning.split_once("API is accessible on ")?.1.split_whitespace().next()?;
            Some(url.split_once("://")?.1.replace("localhost:", "127.0.0.1:"))
        };
        let mut listed: Vec<_> = self.info.warnings.iter().flatten().filter_map(address).collect();
        if listed.is_empty() && self.endpoint.is_plain_tcp() {
            listed.push("a TCP port".into());
        }
        listed
    }
}

/// A socket on this machine may still lead to another, or out of the container that `matrix` is in.
/// The last check comes when the daemon is asked to mount the probe's folder.
async fn locate(endpoint: &Endpoint, info: &SystemInfo) -> Result<(), &'static str> {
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
    let stream = tokio::net::UnixStream::connect(socket).await.ok();
    let peer = stream.and_then(|stream| stream.peer_cred().ok()?.pid()).filter(|id| *id != 0);
    let peer = peer.ok_or("the daemon is outside the PID namespace that matrix runs in")?;
    // Rootless daemons have a network namespace of their own by design.
    let rootless = info.security_options.iter().flatten().any(|option| option.contains("rootless"));
    // While it sets a container up, any of its threads may be in that container's namespace.
    let network = |task: &std::path::Path| std::fs::read_link(task.join("ns/net")).ok();
    let tasks = std::fs::read_dir(format!("/proc/{peer}/task")).into_iter().flatten().flatten();
    let own = network("/proc/self".as_ref());
    let (here, elsewhere): (Vec<_>, Vec<_>) =
        tasks.filter_map(|task| network(&task.path())).partition(|it| Some(it) == own.as_ref());
    if elsewhere.len() > here.len() && !rootless {
        return Err("the daemon is in another network namespace than matrix");
    }
    Ok(())
}
