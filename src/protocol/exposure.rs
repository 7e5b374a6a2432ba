//! What crosses a boundary, and what the probe has to know of the host to tell.

use super::gap::Gap;
use super::pattern::Pattern;
use super::subject::Inherited;
use super::wire::{Wire, wire};

wire! {
    pub struct HostMount {
        /// `MAJOR:MINOR`.
        pub device: String,
        pub kind: String,
        /// The part of the file system that is mounted.
        pub root: String,
        pub point: String,
    }

    /// A folder or file of the host's that is mounted inside.
    pub struct Share {
        pub on_host: String,
        pub inside: String,
    }

    /// Where a pattern of the user's leads inside, and to which of the host's files.
    pub struct Reach {
        pub text: String,
        pub pattern: Pattern,
        pub regions: Vec<Share>,
    }

    /// The names that the host sees in a shared folder, which is named as it is inside.
    pub struct Listing {
        pub folder: String,
        pub names: Vec<String>,
    }

    /// A share of a pod's, as its manifest names it. Only the mount table says where that leads.
    pub struct SharedVolume {
        pub inside: String,
        /// The node's. It is empty for a volume of the cluster's.
        pub folder: String,
        /// For a volume of the cluster's, what tells it from others.
        pub claim: Option<String>,
        /// What is mounted of it, if not all. `*` stands for what differs from pod to pod.
        pub part: String,
    }

    /// A pod's volumes, by their places inside.
    #[derive(Default)]
    pub struct Volumes {
        pub shared: Vec<SharedVolume>,
        /// Others have filled them, and they may hold any file, as a workspace does.
        pub searched: Vec<String>,
        /// Every file in them is a secret.
        pub secret: Vec<String>,
        /// It sees the processes of its pod's other containers, which have these such places.
        pub neighbours: Option<Vec<String>>,
    }

    /// As the probe finds it inside.
    #[derive(Default)]
    pub struct Crossings {
        pub read_only: Vec<Share>,
        pub writable: Vec<Share>,
        /// Of those, by their paths inside: the ones that the posture names, and mounts of
        /// the host's that came along with the share above them.
        pub named: Vec<String>,
        pub came_along: Vec<String>,
        /// Those that are not the folders that they are named as, each with its path in its own
        /// file system.
        pub misnamed: Vec<Share>,
        /// Mounts that hide a part of a share.
        pub covers: Vec<String>,
        /// The file systems that were taken for the host's, or not, by their device numbers alone.
        pub by_number: Vec<String>,
        pub devices: Vec<String>,
        pub descriptors: Vec<Inherited>,
        /// One bit for each that is permitted.
        pub capabilities: Option<u64>,
        /// The same for the bounding set.
        pub bounds: Option<u64>,
        pub is_root: Option<bool>,
        pub has_root_group: Option<bool>,
        pub has_filter: Option<bool>,
        pub no_new_privileges: Option<bool>,
    }

    /// What one search of the shares found, by the paths inside.
    #[derive(Default)]
    pub struct Survey {
        pub entries: Vec<Special>,
        pub gaps: Vec<Gap>,
    }

    pub struct Special {
        pub kind: SpecialKind,
        pub path: String,
    }

    #[derive(Copy)]
    pub enum SpecialKind { Socket, Pipe, BlockDevice, Repository, }

    /// Where the host's git looks before it looks at a repository.
    #[derive(Default)]
    pub struct GitSetup {
        pub homes: Vec<String>,
        /// The system's and the users' configuration files, whether or not they exist.
        pub files: Vec<String>,
        /// The values of `core.hooksPath` in those.
        pub hooks_paths: Vec<String>,
        /// The repositories that the host has resolved itself.
        pub repositories: Vec<String>,
        /// The host's paths that decide the hooks of all of those.
        pub decisive: Vec<String>,
    }
}

/// In the order of their numbers.
pub const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID \
    SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK \
    IPC_OWNER \
    SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE \
    SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN \
    SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";

pub fn capabilities(bits: u64) -> impl Iterator<Item = &'static str> {
    let numbered = CAPABILITIES.split(' ').enumerate();
    numbered.filter(move |(number, _)| bits >> number & 1 == 1).map(|(_, name)| name)
}
