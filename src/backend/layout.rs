//! What a backend knows of its sandboxes before one is started.

use std::net::IpAddr;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::cluster::ClusterView;
use crate::model::engine::EngineKind;
use crate::model::exposure::Entry;
use crate::model::ledger::Untried;
pub use crate::protocol::{Share, Volumes};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub host: HostLocation,
    pub files: Files,
    pub network: Network,
    pub start: Start,
    pub engine: EngineSocket,
    pub description: Description,
}

impl Layout {
    pub fn is_local(&self) -> bool {
        self.host == HostLocation::Local
    }

    pub fn is_alone(&self) -> bool {
        self.host == HostLocation::Unseen
    }

    pub fn sees_hosts_files(&self) -> bool {
        self.is_local() || self.files.in_view
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostLocation {
    Local,
    /// Only a helper can reach the host. This says why it is taken not to be this machine.
    Remote(String),
    /// This machine is the sandbox.
    Unseen,
}

impl Default for HostLocation {
    fn default() -> Self {
        Self::Remote("the backend does not say where it is".into())
    }
}

/// What the sandbox is given of the host's files.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Folders and files of the host that the posture mounts.
    pub shares: Vec<Share>,
    /// There may be other shares, which the probe has to find.
    pub opaque: bool,
    /// The host is not this machine, but its home folder and the shares are here at the same paths.
    pub in_view: bool,
    /// Paths of devices inside.
    pub devices: Vec<String>,
    /// Paths inside at which the platform would put a secret, so that absence means it was kept
    /// out.
    pub withheld: Vec<String>,
    pub volumes: Volumes,
    /// Paths inside of stand-ins, at which a launch can have the user's own volumes for a look.
    pub real_volumes: Vec<String>,
    /// Paths that the posture mentions, for a sandbox that lets its folders be entered and not
    /// listed.
    pub mentioned: Vec<String>,
}

impl Files {
    pub fn may_be_shared(&self) -> bool {
        self.opaque || !self.shares.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    /// It has no network, so it takes fewer controls, and no port of the host's is borrowed for it.
    pub is_offline: bool,
    /// Its traffic leaves through a process of the user who runs `matrix`.
    pub is_rootless: bool,
    /// If it has a proxy, that has its rules before the probe can start.
    pub is_proxy_ready: bool,
    /// The names and addresses of what was started beside it.
    pub services: Vec<ServiceAddress>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAddress {
    pub name: String,
    pub ip: IpAddr,
    /// The address is the host's, and leads to the service on this one port.
    pub forward: Option<Forward>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Forward {
    pub published: u16,
    pub target: u16,
}

/// How the probe comes to run in the sandbox.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub entry: Entry,
    pub user: Option<String>,
    /// The sandbox can be started in a terminal.
    pub takes_terminal: bool,
    /// It was running before `matrix` was.
    pub was_running: bool,
    /// Somebody else starts the probe, at any time and in any place.
    pub is_by_hand: bool,
    /// A wrapper that finds the probe at its path on this machine, unless it covers that up.
    pub runs_probe_in_place: bool,
    /// The probe is the command of an entrypoint.
    pub has_entrypoint: bool,
    /// How often a sandbox that ends before the probe has started is started again.
    pub restarts: usize,
    /// Why a second sandbox is not started, if it is not.
    pub no_sibling: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct EngineSocket {
    pub path: String,
    /// `DEVICE:INODE`, if the host is this machine.
    pub identity: String,
    /// Where the posture's mounts put it, or the other engine's usual socket.
    pub mounted_at: Vec<String>,
    /// Where it takes requests over TCP without a certificate: `IP:PORT`, or words if that is not
    /// known.
    pub tcp: Vec<String>,
}

/// What goes into the results as it is.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// `engine`, `runtime`, `image` and the like.
    pub facts: IndexMap<String, String>,
    /// The runtime's program, if that is on this machine and so can be asked for its version.
    pub runtime_path: Option<String>,
    /// None where the backend knows no more than the posture.
    pub untried: Option<Vec<Untried>>,
    pub cluster: Option<Arc<ClusterView>>,
    pub engine: Option<EngineKind>,
}
