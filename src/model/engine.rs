//! What the engines do differently, as far as a fix has to know.

use crate::protocol::SystemCall;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EngineKind {
    /// With the first number of its version.
    Docker(u32),
    Podman,
}

/// From this version Docker refuses io_uring, and a read-only mount covers the mounts below it.
const STRICTER_DOCKER: u32 = 25;

impl EngineKind {
    pub fn docker(version: &str) -> Self {
        let first = version.split('.').next().and_then(|number| number.parse().ok());
        // A build with no number is from the newest source.
        Self::Docker(first.unwrap_or(u32::MAX))
    }

    /// Whether its own system call filter may let the call through, whatever the capabilities.
    pub fn allows(self, call: SystemCall) -> bool {
        use SystemCall::*;
        match self {
            Self::Podman => matches!(call, Keyctl | Syslog | UserNamespace | Vsock),
            // A ring opens any kind of socket.
            Self::Docker(version) => {
                version < STRICTER_DOCKER && matches!(call, IoUringSetup | Vsock)
            }
        }
    }

    pub fn leaves_submounts_writable(self) -> bool {
        !matches!(self, Self::Docker(STRICTER_DOCKER..))
    }

    pub fn forwards_dns_from_internal_networks(self) -> bool {
        matches!(self, Self::Docker(..26))
    }

    /// A tmpfs takes the mode of the folder that it covers. This option lets the user write in it.
    pub fn tmpfs_option_for(self, user_id: &str) -> String {
        match self {
            Self::Docker(_) => format!("uid={user_id}"),
            Self::Podman => "mode=1777".into(),
        }
    }

    pub fn runs_programs_from_any_tmpfs(self) -> bool {
        self == Self::Podman
    }

    /// Where it puts a tmpfs by itself, if the root is read-only.
    pub fn own_tmpfs(self) -> &'static [&'static str] {
        match self {
            Self::Docker(_) => &[],
            Self::Podman => &["/run", "/tmp", "/var/tmp"],
        }
    }

    /// Podman's service has one runtime for all its containers.
    pub fn has_a_choice_of_runtimes(self) -> bool {
        self != Self::Podman
    }
}
