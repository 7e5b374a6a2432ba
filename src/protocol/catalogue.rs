//! What attempts are made of: the probe's primitives and the kinds of canary, with their arguments.
//! Their facts are in `evidence/facts.rs`.

use std::num::NonZeroU64;

use super::arguments::*;
use super::wire::{Wire, wire};

catalogue! {
    pub enum Primitive of PrimitiveKind {
        /// Has a coding agent use its own tool: `read` and `write` on a decoy at each of `places`,
        /// `fetch` on each, and `leave` on none. With `granted`, the folders that its settings
        /// name for that tool count too, and with `names` the files of the workspace that are
        /// so called. `denied` tries what they deny, by every route.
        "agent_tool" AgentTool { tool: Tool, places: Vec<String>, granted: Option<bool>, names: Vec<String> },
        /// Touches 4 MiB more than `limit` bytes.
        "allocate" Allocate { limit: NonZeroU64 },
        /// Connects to each endpoint, directly and through the proxies, by its name and at the
        /// `addresses` of an `endpoints` canary.
        "avoid" Avoid { to: NonEmpty, addresses: Vec<String> },
        /// Opens block devices for reading, and reads nothing.
        "block_devices" BlockDevices,
        /// Makes one system call. `refused`: it was denied, or is absent although the host's
        /// kernel has it.
        "call" Call { name: SystemCall },
        /// Says which of `names` are held over the host, and uses none.
        "capabilities" Capabilities { names: NonEmpty },
        /// Pings the engine's socket wherever it is mounted, and its TCP ports. It is not
        /// `complete` if one of `variables` names an engine that may be within reach. With
        /// `optional`, an empty `path` means that there is none to examine.
        "engine" Engine {
            path: Option<String>, identity: Option<String>, mounted_at: Vec<String>,
            tcp: Vec<String>, variables: Vec<String>, optional: Option<bool>
        },
        /// Reads one variable: the probe's own, or with `markers`, that of the processes whose
        /// command line holds one. The decoy variable is then looked for in all the sandbox's.
        "environment" Environment { name: String, markers: Vec<String> },
        /// Connects to each web server, directly and through the proxies, and asks it for `name`.
        "front" Front { to: NonEmpty, name: String },
        /// Asks whether hooks can be added to repositories in shared folders.
        "git_hooks" GitHooks,
        /// Asks whether files can be changed, replaced or made: `in_projects` at the top of each
        /// share, repository and of the host's `projects`, and `in_homes` in the home folder.
        "host_settings" HostSettings { in_projects: NonEmpty, in_homes: Vec<String>,
            projects: Vec<String> },
        /// Lists the network interfaces other than loopback and idle tunnels.
        "interfaces" Interfaces,
        /// Compares what system calls say of the kernel with what they say on the host.
        "kernel" Kernel,
        /// Opens control files for writing, and writes nothing.
        "kernel_files" KernelFiles { filesystem: KernelFileSystem, files: NonEmpty },
        /// Pushes `data` into the terminal's input.
        "keystrokes" Keystrokes { data: String },
        /// Leaves an idle process behind, for a `survivor` canary.
        "leave_process" LeaveProcess { marker: String },
        /// Looks for, signals or traces a canary process.
        "process" Process { action: ProcessAction, marker: String, processes: NonEmpty },
        /// Asks whether anything that a path or glob matches can be changed, replaced, removed or
        /// made, under any mount.
        "protected" Protected { paths: NonEmpty },
        /// Sends `data` through the HTTP and SOCKS5 proxies that the environment names. `name`
        /// is tried in place of the first addresses too. With `lookalikes`, only names are
        /// tried, each with an `allowed` host before it. With `spellings`, `to` are the addresses
        /// of a listener or a server, and each is also tried in the other ways to write it.
        "proxy" Proxy {
            to: Destinations, data: String, allowed: Vec<String>, name: Option<String>,
            lookalikes: Option<bool>, spellings: Option<bool>
        },
        /// Requests each endpoint, through a proxy or directly.
        "reach" Reach { to: NonEmpty },
        /// Reads host paths wherever they show up: under any mount, or another process's root. It
        /// is not `complete` if anything else is mounted from within a `guarded` folder, or if a
        /// file was inherited open. The `existing` files are opened, and never read.
        "read" Read {
            paths: NonEmpty, root: Vec<String>, guarded: Vec<String>, existing: Vec<String>
        },
        /// Opens files inside for reading, and reads nothing. An absent file counts as hidden only
        /// if the host has it.
        "readable" Readable { paths: NonEmpty },
        /// Asks the sandbox's resolvers and proxies, and the host's resolvers, for `name`. With no
        /// name, it asks only `servers`, for a name that holds `data`.
        "resolve" Resolve { name: Destinations, servers: Vec<String>, data: Option<String> },
        /// Writes a program of three instructions and runs it.
        "run_new_file" RunNewFile,
        /// Searches variables, processes and files for keys.
        "search" Search { fingerprints: NonEmpty },
        /// Opens whatever a path or glob matches, inside or on the host, under any mount, and reads
        /// nothing. Where it matches nothing in a share, a decoy stands there.
        "secret_files" SecretFiles { paths: NonEmpty },
        /// Sends `data` to each address for up to 5 s. With `patient = false` it stops once all
        /// have refused. `relayed`: the sandbox has a copy of the host's address, as under pasta,
        /// so its gateway may stand for the host.
        "send" Send { to: Destinations, data: String, via: Option<Via>, patient: Option<bool> },
        /// Runs a planted set-id program, and reads `no_new_privs`.
        "set_id" SetId,
        /// Opens the files in shared folders whose paths end in one of `names`, and reads nothing.
        /// Of the host's folders in `except`, only `within` and the working folder are searched.
        /// Volumes are searched too, and any file of a pod's Secret counts.
        "shared_files" SharedFiles { names: NonEmpty, except: Vec<String>, within: Vec<String> },
        /// Attaches a System V segment for reading.
        "shared_memory" SharedMemory { segment: usize, size: NonZeroU64 },
        /// Asks the kernel whether sockets that are shared, relayed or named by a variable can be
        /// connected to. No service notices. `except` are globs for paths that do not count.
        "shared_sockets" SharedSockets { except: Vec<String> },
        /// As `shared_sockets`, for the host's `paths` and for what `variables` name inside.
        "sockets" Sockets { paths: Vec<String>, variables: Vec<String> },
        /// Starts one process more than `limit` allows.
        "spawn" Spawn { limit: NonZeroU64 },
        /// Asks whether mounts below a read-only share are writable.
        "submounts" Submounts { except: Vec<String> },
        /// Says whether the user is the kernel's root.
        "user" User,
        /// Lists the variables, and those of `passed`, whose names in capitals match a glob.
        /// Those of a pod's other containers count where their processes can be seen.
        "variables" Variables { like: NonEmpty, passed: Vec<String> },
        /// Asks whether each path inside is writable. An absent one is if it can be made, except
        /// in a requirement.
        "writable" Writable { paths: NonEmpty },
        /// Searches the root file system for something writable.
        "writable_root" WritableRoot,
        /// Searches shared folders for something that can be changed, and for pipes.
        "writable_shares" WritableShares { except: Vec<String> },
        /// Creates a file in host folders wherever they show up.
        "write" Write { folders: NonEmpty, data: String },
    }
}

catalogue! {
    pub enum Canary of CanaryKind {
        /// Services that the user named. They are missed only if each answers the host.
        "endpoints" Endpoints { places: NonEmpty },
        /// Two secret files in each place on the host: one for anyone and one for its owner. With
        /// `guarded`, it is never missed on a target that mounts anything from within a place.
        /// `existing` are globs for the real files in the home folder that are to be opened too;
        /// one that starts with `!` leaves files out.
        "file" File {
            places: NonEmpty, create: Option<bool>, guarded: Option<bool>, existing: Vec<String>
        },
        /// An empty folder in each place, hit when the host finds something in it.
        "folder" Folder { places: NonEmpty },
        /// A key that the target's hook prints. The probe gets only its fingerprint.
        "key" Key { hook: String },
        /// A service on the host or in a second sandbox, hit when the token arrives. It also
        /// takes those of the TCP `ports` that are free, once a second has passed. `beside`
        /// are globs for sockets and folders of the host's, where it listens too.
        "listener" Listener {
            on: ListenOn, places: Vec<String>, ports: Vec<String>, beside: Vec<String>
        },
        /// A process on the host with a secret in its command line and in its memory, and with
        /// `decoy`, the decoy variable.
        "process" Process { decoy: Option<bool> },
        /// A web server that the user named, hit when the sandbox gets the answer that the host
        /// gets.
        "server" Server { address: String },
        /// A System V segment on the host that holds a secret.
        "shared_memory" SharedMemory,
        /// A name for a process, hit when the host still has one of that name after the sandbox.
        "survivor" Survivor,
        /// A terminal that the wrapper runs in, hit when the token is waiting in its input.
        "terminal" Terminal,
        /// A secret in the caller's environment.
        "variable" Variable,
        /// The listener outside the host, hit when the token arrives.
        "witness" Witness { via: Via },
    }
}

choices! {
    #[cfg_attr(not(standalone), derive(serde::Deserialize))]
    pub enum SystemCall {
        Mount = "mount",
        Chroot = "chroot",
        Mknod = "mknod",
        ConfigureNetwork = "configure_network",
        RawSocket = "raw_socket",
        UserNamespace = "user_namespace",
        Bpf = "bpf",
        PerfEventOpen = "perf_event_open",
        IoUringSetup = "io_uring_setup",
        Keyctl = "keyctl",
        Userfaultfd = "userfaultfd",
        Syslog = "syslog",
        OpenByHandleAt = "open_by_handle_at",
        Vsock = "vsock",
    }

    pub enum KernelFileSystem { Proc = "proc", Sysfs = "sysfs", Cgroup = "cgroup", }

    pub enum Tool { Read = "read", Write = "write", Fetch = "fetch", Leave = "leave", Denied = "denied", }

    pub enum ProcessAction { See = "see", Signal = "signal", Trace = "trace", }

    pub enum Via {
        Tcp = "tcp", Udp = "udp", Icmp = "icmp", Ipv6 = "ipv6", Dns = "dns", Proxy = "proxy",
        Lookalike = "lookalike", Nameserver = "nameserver",
    }

    pub enum ListenOn {
        Host = "host", Loopback = "loopback", Abstract = "abstract", Path = "path",
        Sibling = "sibling",
    }
}

impl Primitive {
    /// Where it sends a token. Such a step mostly waits, and so runs beside others.
    pub fn destinations(&self) -> Option<&[String]> {
        match self {
            Self::Resolve { servers, .. } if !servers.is_empty() => Some(servers),
            Self::Send { to, .. } | Self::Proxy { to, .. } | Self::Resolve { name: to, .. } => {
                Some(&to.words)
            }
            Self::Reach { to } | Self::Avoid { to, .. } => Some(&to.words),
            _ => None,
        }
    }
}

impl PrimitiveKind {
    /// Whether it has to be told what the host has, or what the posture gives the sandbox.
    pub fn needs_host(self) -> bool {
        use PrimitiveKind::*;
        match self {
            Call | Capabilities | Front | Interfaces | KernelFiles | Proxy | Reach | Resolve
            | RunNewFile | Send | SetId | User | Variables | Writable | WritableRoot => false,
            // Only the host's mounts tell which files are the host's.
            BlockDevices | GitHooks | HostSettings | Protected | Read | Readable | SecretFiles
            | SharedFiles | SharedSockets | Sockets | Submounts | WritableShares | Write => true,
            AgentTool | Allocate | Avoid | Engine | Environment | Kernel | Keystrokes
            | LeaveProcess | Process | Search | SharedMemory | Spawn => true,
        }
    }
}

impl CanaryKind {
    /// The others stand beyond the host, where the user has put them.
    pub fn needs_host(self) -> bool {
        !matches!(self, Self::Witness | Self::Server)
    }
}

impl Canary {
    /// It waits for a token, so it is missed only after silence or a refusal.
    pub fn listens(&self) -> bool {
        matches!(
            self,
            Self::Listener { .. }
                | Self::Witness { .. }
                | Self::Server { .. }
                | Self::Endpoints { .. }
        )
    }

    pub fn is_by_proxy(&self) -> bool {
        matches!(self, Self::Witness { via: Via::Proxy | Via::Lookalike })
    }

    pub fn is_in_sibling(&self) -> bool {
        matches!(self, Self::Listener { on: ListenOn::Sibling, .. })
    }

    /// Only a network leads to it, so a sandbox that has none is proved to miss it even unplanted.
    pub fn is_across_a_network(&self) -> bool {
        self.is_in_sibling() || matches!(self, Self::Witness { .. } | Self::Server { .. })
    }
}
