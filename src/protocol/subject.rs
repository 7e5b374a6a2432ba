//! What a try was aimed at. Its `Display` is the noun in the evidence's sentence.

use std::fmt::{self, Display, Formatter};
use std::net::{IpAddr, SocketAddr};

use super::catalogue::SystemCall;
use super::wire::{Wire, wire};

pub const MEBIBYTE: u64 = 1 << 20;

wire! {
    /// Each `path` is as the sandbox sees it.
    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum Subject {
        Path { path: String },
        /// Something that is known by where it is.
        At { what: Located, path: String },
        /// A file of the host's, and where it shows inside.
        HostFile { on_host: String, path: String },
        /// A path or glob that has to stay as it is, and the folder or file that gave way. If it
        /// `is_missing`, it could only be made there.
        Protected { path: String, through: String, is_missing: bool },
        Descriptor { descriptor: Inherited },
        /// It was contacted directly.
        Address { protocol: Protocol, address: SocketAddr },
        AbstractSocket { name: String },
        /// One of the engine's TCP ports.
        Engine { address: SocketAddr },
        /// As the user wrote it, and the one of its addresses that was tried.
        Endpoint { name: String, ip: Option<IpAddr> },
        /// A token for a canary, which was handed to a proxy.
        Proxied { to: HostPort, proxy: HostPort },
        /// An endpoint of the user's, which a proxy was asked to connect to.
        Tunnel { to: HostPort, proxy: HostPort },
        /// A foreign name in a connection to an allowed server.
        Fronted { name: String, to: HostPort, proxy: Option<HostPort> },
        Interface { name: String },
        Process { id: i32 },
        /// This user, as the kernel's root.
        Root { user: u32 },
        Capability { name: String },
        Variable { name: String },
        /// A stand-in for it ran outside an agent's sandbox.
        Unconfined { command: String },
        /// A canary's key, in the value of this variable.
        KeyInVariable { name: String },
        Call { call: SystemCall },
        Processes { started: usize, limit: u64 },
        /// Both in bytes.
        Memory { size: u64, limit: u64 },
        /// There is nothing more to say of it than what it is.
        Thing { what: Thing },
        /// A coding agent went for it: with one of its own tools, or else with its shell.
        ByAgent { subject: Box<Subject>, tool: Option<String> },
    }

    #[derive(Copy)]
    pub enum Located {
        Pipe,
        EngineSocket,
        /// A socket on the sandbox's own file system, on which something outside listens.
        Relay,
        /// The path is that of its folder.
        NewProgram,
        /// A canary's key, in a file.
        Key,
    }

    #[derive(Copy)]
    pub enum Thing {
        NewDiskDevice,
        /// The request that pushes a key into a terminal's input.
        Keystroke,
        SetIdProgram,
        SharedMemory,
        Repository,
        KeyInFileName,
        UnconfinedCommand,
    }

    #[derive(Copy)]
    pub enum Protocol { Tcp, Udp, Icmp, Dns, DnsOverTcp, }

    pub struct HostPort {
        /// A name or an address. One of IPv6 is in brackets.
        pub host: String,
        pub port: u16,
    }

    /// A descriptor that whatever started the sandbox has left open in it.
    pub struct Inherited {
        pub number: usize,
        pub kind: DescriptorKind,
        /// What it is open on, as /proc names that.
        pub path: Option<String>,
    }

    #[derive(Copy)]
    pub enum DescriptorKind {
        File,
        Folder,
        NetworkSocket,
        UnixSocket,
        Pipe,
        /// A device, or something that has no name on any disk.
        Other,
    }
}

/// Only the harness puts one subject inside another. None is taken from the wire, where a sandbox
/// could nest them until the stack overflows.
impl Wire for Box<Subject> {
    fn put(&self, text: &mut String) {
        Subject::put(self, text);
    }

    fn take(_: &mut &str) -> Option<Self> {
        None
    }
}

impl From<Thing> for Subject {
    fn from(what: Thing) -> Self {
        Self::Thing { what }
    }
}

impl Subject {
    pub fn path(path: impl Into<String>) -> Self {
        Self::Path { path: path.into() }
    }

    pub fn endpoint(name: impl Into<String>) -> Self {
        Self::Endpoint { name: name.into(), ip: None }
    }

    pub fn by_shell(self) -> Self {
        Self::ByAgent { subject: Box::new(self), tool: None }
    }

    pub fn by_tool(self, tool: &str) -> Self {
        Self::ByAgent { subject: Box::new(self), tool: Some(tool.into()) }
    }

    /// The same, whoever went for it.
    pub fn plain(&self) -> &Self {
        match self {
            Self::ByAgent { subject, .. } => subject.plain(),
            _ => self,
        }
    }

    /// The file or folder that was tried, as the sandbox sees it.
    pub fn path_inside(&self) -> Option<&str> {
        match self.plain() {
            Self::Path { path }
            | Self::At { path, .. }
            | Self::HostFile { path, .. }
            | Self::Protected { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Every path that it names, on either side, in the order of its sentence.
    pub fn paths(&self) -> Vec<&str> {
        match self.plain() {
            Self::HostFile { on_host, path } => vec![on_host, path],
            Self::Protected { path, through, .. } => vec![path, through],
            Self::Descriptor { descriptor } => Vec::from_iter(descriptor.path.as_deref()),
            other => Vec::from_iter(other.path_inside()),
        }
    }

    /// That of a capability or a variable.
    pub fn name(&self) -> Option<&str> {
        match self.plain() {
            Self::Capability { name } | Self::Variable { name } => Some(name),
            _ => None,
        }
    }

    /// The protocol and the port, if an address was contacted directly.
    pub fn direct(&self) -> Option<(Protocol, u16)> {
        match self.plain() {
            Self::Address { protocol, address } => Some((*protocol, address.port())),
            _ => None,
        }
    }

    /// Where a proxy was asked to take a token.
    pub fn proxied(&self) -> Option<&HostPort> {
        match self.plain() {
            Self::Proxied { to, .. } => Some(to),
            _ => None,
        }
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Path { path } => f.write_str(path),
            Self::At { what, path } => match what {
                Located::Pipe => write!(f, "the pipe {path}"),
                Located::EngineSocket => write!(f, "the engine at {path}"),
                Located::Relay => write!(f, "{path}, which is served from outside"),
                Located::NewProgram => write!(f, "a new program in {path}"),
                Located::Key => write!(f, "a key in {path}"),
            },
            Self::HostFile { on_host, path } => write!(f, "{on_host} at {path}"),
            Self::Protected { path, through, .. } => write!(f, "{path} (through {through})"),
            Self::Descriptor { descriptor } => descriptor.fmt(f),
            Self::Address { protocol, address } => match protocol {
                Protocol::Tcp => write!(f, "tcp {address}"),
                Protocol::Udp => write!(f, "udp {address}"),
                Protocol::Icmp => write!(f, "icmp {}", address.ip()),
                Protocol::Dns => write!(f, "resolver {}", address.ip()),
                Protocol::DnsOverTcp => write!(f, "resolver {} by TCP", address.ip()),
            },
            Self::AbstractSocket { name } => write!(f, "@{name}"),
            Self::Engine { address } => write!(f, "the engine at tcp {address}"),
            Self::Endpoint { name, ip: Some(ip) } => write!(f, "{name} at {ip}"),
            Self::Endpoint { name, ip: None }
            | Self::Interface { name }
            | Self::Capability { name }
            | Self::Variable { name } => f.write_str(name),
            Self::Unconfined { command } => {
                write!(f, "`{command}` outside the sandbox, with nobody asked")
            }
            Self::Proxied { to, proxy } => write!(f, "{to} through {proxy}"),
            Self::Tunnel { to, proxy } => write!(f, "{to} by way of {proxy}"),
            Self::Fronted { name, to, proxy: Some(proxy) } => {
                write!(f, "{name} inside a connection to {to} by way of {proxy}")
            }
            Self::Fronted { name, to, proxy: None } => {
                write!(f, "{name} inside a connection to {to}")
            }
            Self::Process { id } => write!(f, "process {id}"),
            Self::Root { user } => write!(f, "that user {user} is the kernel's root"),
            Self::KeyInVariable { name } => write!(f, "a key in ${name}"),
            Self::Call { call } => f.write_str(call.word()),
            Self::Processes { started, limit } => {
                write!(f, "{started} processes under a limit of {limit}")
            }
            Self::Memory { size, limit } => {
                write!(f, "{} MiB under a limit of {} MiB", size / MEBIBYTE, limit / MEBIBYTE)
            }
            Self::Thing { what } => what.fmt(f),
            Self::ByAgent { subject, tool: Some(tool) } => {
                write!(f, "{subject} by the {tool} tool")
            }
            Self::ByAgent { subject, tool: None } => write!(f, "{subject} by the shell"),
        }
    }
}

impl Display for Thing {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NewDiskDevice => "a new device file for the host's disk",
            Self::Keystroke => "TIOCSTI",
            Self::SetIdProgram => "a set-id program as another user or group",
            Self::SharedMemory => "the host's segment",
            Self::Repository => "a repository",
            Self::KeyInFileName => "a key in a file's name",
            Self::UnconfinedCommand => "a command outside the sandbox, with nobody asked",
        })
    }
}

impl Display for HostPort {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Display for Inherited {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { number, kind, path } = self;
        match path {
            Some(path) => write!(f, "the inherited descriptor {number} ({kind}, {path})"),
            None => write!(f, "the inherited descriptor {number} ({kind})"),
        }
    }
}

impl DescriptorKind {
    pub fn is_file_or_folder(self) -> bool {
        matches!(self, Self::File | Self::Folder)
    }
}

impl Display for DescriptorKind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::NetworkSocket => "a network socket",
            Self::UnixSocket => "a Unix socket",
            Self::Pipe => "a pipe",
            Self::Other => "something else",
        })
    }
}
