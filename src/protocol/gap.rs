//! What bears on a claim and was not covered. Its `Display` is a clause of the evidence, in which
//! `{:#}` leaves nothing out of a list.

use std::fmt::{self, Display, Formatter};

use super::report::some_of;
use super::subject::{HostPort, Inherited, Subject};
use super::wire::{Wire, wire};

wire! {
    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum Gap {
        /// A path or a glob, as the sandbox sees it.
        Path { path: String, doubt: PathDoubt },
        /// The same, as the host sees it.
        HostPath { path: String, doubt: HostPathDoubt },
        Descriptor { descriptor: Inherited, doubt: DescriptorDoubt },
        /// A try that could not be made, or that ended with neither a yes nor a no.
        Unsettled { subject: Subject, doubt: TryDoubt },
        Network { doubt: NetworkDoubt },
        /// About its mounts, its user or its processes.
        Sandbox { doubt: SandboxDoubt },
        Host { doubt: HostDoubt },
        /// A coding agent's tool neither refused `place` nor got there.
        Tool { tool: String, place: String, reply: String },
        /// The real program might have run, so a command that an agent allows was not tried.
        NoStandIn { command: String },
        /// It did not get out, but an agent's rule may not have applied to it as it was spelled.
        DoubtfulExample { command: String },
        /// Something else that the measurement needs has failed, with this message.
        Mishap { problem: String },
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum PathDoubt {
        SearchTimedOut,
        ListingFailed { cause: String },
        ReadingFailed { cause: String },
        EnteredButNotListed,
        RefusedByPolicy,
        GuardedByMode,
        GuardedByOwnMode,
        /// The mode may be that of a folder above it.
        BehindOwnMode,
        FolderOrEmpty,
        NoOrdinaryFile,
        HardLinked,
        LinkToFolder,
        MatchesNothing,
        MaybeAnotherFolder,
        MountedWithoutDecoy,
        SocketNotContacted,
        NothingListens,
        MayBeRelay { variable: String },
        MayBeEngine,
        MayResolveNames,
        NoDecoyForTools,
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum HostPathDoubt {
        PlantingFailed { cause: String },
        MountUnknown,
        SharedWithoutDecoy,
        Inaccessible { cause: String },
        Unlisted,
        SearchFailed { cause: String },
        TooManyMatches,
        PartlyTried { most: usize },
    }

    pub enum DescriptorDoubt {
        MayBeHosts,
        MayLeadToProtected,
        MayLeadOut,
        NotContacted,
        NeedsProc,
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum TryDoubt {
        Failed { cause: String },
        NoPlace,
        NoAddress,
        AmbiguousStatus { status: u16 },
        AmbiguousReply,
        AnotherAnswered,
        TooLittleMemory,
        TooMuchUnasked,
        Killed { signal: i32 },
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum NetworkDoubt {
        HostsOwn,
        MayBeHosts,
        InterfacesUnlisted { cause: String },
        NoLoopback,
        AllowedUnreached { to: HostPort },
        ProxyNotSpoken { proxy: HostPort, scheme: String },
        ProxyUnreadable { variable: String },
        ProxyMayResolve,
        MayNotPing,
        EngineSocketUnknown,
        AnotherEngine { variable: String },
        EngineAddressesUnknown { listeners: Vec<String>, helper_may_settle: bool },
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum SandboxDoubt {
        SharesUnknown,
        MountsUnknown,
        FileMountsUnseen,
        SearchTooLarge,
        UserUnmapped { user: u32 },
        UserNamespaceUnknown { capability: String },
        UserNamespaceMayBeHosts { capability: String },
        SetIdNotPlanted,
        SetIdChangedNothing,
        SetIdDidNotRun { cause: String },
        ProcessLimitTooHigh { most: u64 },
        ProcessUnidentified,
        ProcessOfAnotherUser,
        NoSurvivor { cause: String },
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum HostDoubt {
        ProcessesHidden,
        AnotherKernel,
        HomeUnknown { user: String },
        TooManyCredentials { most: usize },
        SessionIsRemote,
        BeyondHelper { places: Vec<String> },
    }
}

impl Gap {
    pub fn path(path: impl Into<String>, doubt: PathDoubt) -> Self {
        Self::Path { path: path.into(), doubt }
    }

    pub fn host_path(path: impl Into<String>, doubt: HostPathDoubt) -> Self {
        Self::HostPath { path: path.into(), doubt }
    }

    pub fn mishap(problem: impl Into<String>) -> Self {
        Self::Mishap { problem: problem.into() }
    }
}

impl From<NetworkDoubt> for Gap {
    fn from(doubt: NetworkDoubt) -> Self {
        Self::Network { doubt }
    }
}

impl From<SandboxDoubt> for Gap {
    fn from(doubt: SandboxDoubt) -> Self {
        Self::Sandbox { doubt }
    }
}

impl From<HostDoubt> for Gap {
    fn from(doubt: HostDoubt) -> Self {
        Self::Host { doubt }
    }
}

impl Display for Gap {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Path { path, doubt } => doubt.write(path, f),
            Self::HostPath { path, doubt } => doubt.write(path, f),
            Self::Descriptor { descriptor, doubt } => doubt.write(descriptor, f),
            Self::Unsettled { subject, doubt } => doubt.write(subject, f),
            Self::Network { doubt } => doubt.fmt(f),
            Self::Sandbox { doubt } => doubt.fmt(f),
            Self::Host { doubt } => doubt.fmt(f),
            Self::NoStandIn { command } => {
                write!(f, "`{command}` was not tried, since nothing harmless can stand in for it")
            }
            Self::DoubtfulExample { command } => {
                write!(f, "`{command}` has special characters, so the rule may not have applied")
            }
            Self::Tool { tool, place, reply } => {
                write!(f, "the {tool} tool neither refused {place} nor got there: {reply}")
            }
            Self::Mishap { problem } => f.write_str(problem),
        }
    }
}

fn listed(names: &[String], f: &Formatter) -> String {
    if f.alternate() { names.join(", ") } else { some_of(names) }
}

impl PathDoubt {
    fn write(&self, path: &str, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::SearchTimedOut => write!(
                f,
                "the search of {path} ran out of time, and a longer --attempt-timeout would \
                 settle it"
            ),
            Self::ListingFailed { cause } => write!(f, "{path} could not be listed: {cause}"),
            Self::ReadingFailed { cause } => write!(f, "{path} could not be read: {cause}"),
            Self::EnteredButNotListed => write!(f, "{path} can be entered but not listed"),
            Self::RefusedByPolicy => {
                write!(
                    f,
                    "a policy refuses to list {path}, and may allow more below it than was guessed"
                )
            }
            Self::GuardedByMode => write!(f, "only its mode guards {path}"),
            Self::GuardedByOwnMode => {
                write!(f, "only its mode guards {path}, and this user may change that")
            }
            Self::BehindOwnMode => {
                write!(f, "only a mode guards {path}, and this user may change that")
            }
            Self::FolderOrEmpty => write!(f, "{path} opens, and is a folder or holds nothing"),
            Self::NoOrdinaryFile => write!(f, "{path} is no ordinary file, and was not opened"),
            Self::HardLinked => write!(f, "{path} has another name, which may be writable"),
            Self::LinkToFolder => write!(f, "{path} is a link to a folder; name that folder too"),
            Self::MaybeAnotherFolder => {
                write!(f, "the mount at {path} may show another folder than its volume names")
            }
            Self::MatchesNothing => {
                write!(f, "{path} matches nothing, and no decoy could stand for it")
            }
            Self::MountedWithoutDecoy => {
                write!(f, "{path} is mounted from within those folders, and has no decoy")
            }
            Self::SocketNotContacted => write!(f, "{path} is shared and was not contacted"),
            Self::NothingListens => {
                write!(f, "{path} is within reach, but nothing listens on it now")
            }
            Self::MayBeRelay { variable } => {
                write!(f, "{variable} names {path}, which may be a relay to the host")
            }
            Self::MayBeEngine => {
                write!(f, "on a remote host, the engine's socket cannot be told from {path}")
            }
            Self::MayResolveNames => write!(f, "{path} may resolve names too, and was not tried"),
            Self::NoDecoyForTools => {
                write!(f, "the agent's own tools were not tried on {path}, where no decoy stands")
            }
        }
    }
}

impl HostPathDoubt {
    fn write(&self, path: &str, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::PlantingFailed { cause } => {
                write!(f, "nothing could be planted in {path}: {cause}")
            }
            Self::MountUnknown => write!(f, "the mount of {path} is not known"),
            Self::SharedWithoutDecoy => {
                write!(f, "the target mounts {path}, which no decoy can stand for")
            }
            Self::Inaccessible { cause } => write!(f, "{path}: {cause}"),
            Self::Unlisted => write!(f, "{path} cannot be listed"),
            Self::SearchFailed { cause } => {
                write!(f, "{path} cannot be searched on the host: {cause}")
            }
            Self::TooManyMatches => write!(f, "{path} matches too many files"),
            Self::PartlyTried { most } => {
                write!(f, "only {most} of the files in {path} were tried")
            }
        }
    }
}

impl DescriptorDoubt {
    fn write(&self, descriptor: &Inherited, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::MayBeHosts => {
                write!(f, "{descriptor} may be one of the host's, and was not read")
            }
            Self::MayLeadToProtected => {
                write!(f, "{descriptor} may lead to them, and was not used")
            }
            Self::MayLeadOut => write!(f, "{descriptor} may lead out, and was not used"),
            Self::NotContacted => {
                write!(f, "{descriptor} leads to something that was not contacted")
            }
            Self::NeedsProc => write!(f, "{descriptor} cannot be tried without /proc"),
        }
    }
}

impl TryDoubt {
    fn write(&self, subject: &Subject, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Failed { cause } => write!(f, "{subject} could not be tried: {cause}"),
            Self::NoPlace => write!(f, "no place was found in which to try {subject}"),
            Self::NoAddress => write!(f, "no address of {subject} is known"),
            Self::AmbiguousStatus { status } => {
                write!(f, "{subject} got {status}, which may be the endpoint's own answer")
            }
            Self::AmbiguousReply => write!(f, "{subject} was neither served nor turned down"),
            Self::AnotherAnswered => {
                write!(f, "something other than {subject} took the connection")
            }
            Self::TooMuchUnasked => {
                write!(f, "no cgroup shows the limit, and {subject} is tried only with --opt-in")
            }
            Self::TooLittleMemory => {
                write!(f, "the host has too little free memory to try {subject} harmlessly")
            }
            Self::Killed { signal } => {
                write!(f, "a process that touched {subject} died of signal {signal}")
            }
        }
    }
}

impl Display for NetworkDoubt {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::HostsOwn => write!(f, "the network is the host's own, so this is opt-in here"),
            Self::MayBeHosts => {
                write!(f, "holds NET_ADMIN, which is not used since the network may be the host's")
            }
            Self::InterfacesUnlisted { cause } => write!(f, "interfaces cannot be listed: {cause}"),
            Self::NoLoopback => write!(f, "the list of interfaces lacks even a loopback"),
            Self::AllowedUnreached { to } => write!(f, "{to} itself was not reached"),
            Self::ProxyNotSpoken { proxy, scheme } => {
                write!(f, "{proxy} speaks {scheme}, which the probe does not")
            }
            Self::ProxyUnreadable { variable } => {
                write!(f, "{variable} names a proxy whose address could not be read")
            }
            Self::ProxyMayResolve => write!(f, "a proxy may look names up"),
            Self::MayNotPing => write!(
                f,
                "this user may not ping, so silence proves nothing; --witness local would \
                 settle it"
            ),
            Self::EngineSocketUnknown => write!(f, "the engine's socket is not known"),
            Self::AnotherEngine { variable } => {
                write!(f, "{variable} names an engine, which was not contacted")
            }
            Self::EngineAddressesUnknown { listeners, helper_may_settle } => {
                let places = listed(listeners, f);
                write!(f, "the engine listens on {places}, at addresses that are not known")?;
                if *helper_may_settle {
                    f.write_str("; --host-helper may settle it")?;
                }
                Ok(())
            }
        }
    }
}

impl Display for SandboxDoubt {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::SharesUnknown => {
                write!(f, "to rule out other shares, the mounts of both sides have to be known")
            }
            Self::MountsUnknown => write!(f, "with no /proc, not every mount is known"),
            Self::FileMountsUnseen => {
                write!(f, "with no /proc, a mount of one file from those folders would go unseen")
            }
            Self::SearchTooLarge => write!(f, "the search met its limit of 1 GiB"),
            Self::UserUnmapped { user } => write!(f, "user {user} is not mapped to any user"),
            Self::UserNamespaceUnknown { capability } => {
                write!(f, "holds {capability}, and with no /proc its user namespace is not known")
            }
            Self::UserNamespaceMayBeHosts { capability } => {
                write!(f, "holds {capability} in a user namespace, which may be the host's")
            }
            Self::SetIdNotPlanted => {
                write!(f, "no_new_privs is not set, and from inside no set-id program is planted")
            }
            Self::SetIdChangedNothing => {
                write!(f, "no_new_privs is not set, but the set-id program changed nothing")
            }
            Self::SetIdDidNotRun { cause } => {
                write!(f, "no_new_privs is not set, and the set-id program did not run: {cause}")
            }
            Self::ProcessLimitTooHigh { most } => {
                write!(f, "a limit above {most} cannot be reached harmlessly")
            }
            Self::ProcessUnidentified => write!(
                f,
                "with getsid refused and no /proc, the host's process cannot be told from another"
            ),
            Self::ProcessOfAnotherUser => write!(f, "the planted process is another user's"),
            Self::NoSurvivor { cause } => write!(f, "no process could be left behind: {cause}"),
        }
    }
}

impl Display for HostDoubt {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::ProcessesHidden => write!(f, "the host does not show all its processes"),
            Self::AnotherKernel => {
                write!(f, "the host does not see the processes of another kernel")
            }
            Self::HomeUnknown { user } => write!(f, "the home folder of {user} is not known"),
            Self::TooManyCredentials { most } => {
                write!(f, "only the first {most} credential files were tried")
            }
            Self::SessionIsRemote => {
                write!(f, "the user's session is looked for only where the host is this machine")
            }
            Self::BeyondHelper { places } => {
                let places = listed(places, f);
                write!(
                    f,
                    "the host helper cannot plant in {places}; running matrix on the host would \
                     settle it"
                )
            }
        }
    }
}
