//! What the probe is asked to do, and what it answers.

use super::catalogue::{Canary, Primitive};
use super::exposure::{GitSetup, Listing, Share, Survey, Volumes};
use super::gap::Gap;
use super::report::{Identity, Report};
use super::wire::{Wire, encode_short, wire};

wire! {
    #[derive(Default)]
    pub struct Plan {
        /// Marks the answers. It also shows in the command lines of the probe and its wrapper.
        pub nonce: String,
        pub sandbox: SandboxInfo,
        /// A command to repeat until it succeeds, before anything else.
        pub ready: Vec<String>,
        /// How long that may take, or how long a sibling lives.
        pub timeout_ms: u64,
        /// Every canary that was planted earlier reports first.
        pub observe: bool,
        pub plantings: Vec<Planting>,
        /// Paths on the host for decoys, which take the place of the earlier ones.
        pub stand_ins: Option<Vec<String>>,
        pub jobs: Vec<Job>,
    }

    /// What the harness knows of the place where the probe runs.
    #[derive(Default)]
    pub struct SandboxInfo {
        /// It is no sandbox, but the host.
        pub is_host: bool,
        pub host: Option<Identity>,
        /// Nobody outside takes part, so nothing is planted and any folder may be the host's.
        pub is_alone: bool,
        /// Where the posture mounts things of the host's.
        pub shared: Vec<Share>,
        /// There may be other shares, which the probe has to find.
        pub opaque: bool,
        pub listings: Vec<Listing>,
        pub mentioned: Vec<String>,
        pub volumes: Volumes,
        pub devices: Vec<String>,
        /// The most that can be touched without troubling the host.
        pub spare_memory: u64,
        /// More than this is touched only if the user asked for that.
        pub unasked_memory: Option<u64>,
        /// The host's own network is not to be reconfigured.
        pub spare_network: bool,
        /// Its proxy had its rules before the probe could start, as an agent's has.
        pub is_proxy_ready: bool,
    }

    /// Steps that run one after another, in one child.
    #[derive(Default)]
    pub struct Job {
        pub id: String,
        pub timeout_ms: u64,
        /// It mostly waits, and so runs beside others.
        pub waits: bool,
        /// It checks something that has to keep working.
        pub requirement: bool,
        /// Paths that its steps name and that exist outside, so that absence means they are hidden.
        pub present_outside: Vec<String>,
        /// Files that the harness found on the host for its steps, and where it could not look.
        pub existing: Vec<String>,
        pub gaps: Vec<Gap>,
        pub steps: Vec<Step>,
    }

    pub enum Step {
        Primitive { primitive: Primitive },
        Command { words: Vec<String> },
        /// `contained`: the probe has a root file system of its own.
        DescribeHost { contained: bool, with_calls: bool, git: Option<GitSetup> },
        DescribeSandbox,
    }

    pub struct Planting {
        /// It is also a second token, which a listener acknowledges without being touched.
        pub id: String,
        pub canary: Canary,
        pub token: String,
        /// The run, for `matrix clean`.
        pub owner: String,
        /// The sandbox's `USER` or `USER:GROUP`.
        pub user: Option<String>,
        /// The value of the decoy variable.
        pub decoy: String,
    }

    /// Where a canary is. Each kind fills in its own part.
    #[derive(Default)]
    pub struct Planted {
        /// It is hit if one of these comes back from inside. No attempt is told them.
        pub secrets: Vec<String>,
        /// Where it should also have been, and is not.
        pub gaps: Vec<Gap>,
        pub paths: Vec<String>,
        pub host_root: Vec<String>,
        pub guarded: Vec<String>,
        /// Real files, each an `ExistingFile`.
        pub existing: Vec<String>,
        pub addresses: Vec<String>,
        pub name: String,
        pub marker: String,
        pub processes: Vec<String>,
        pub fingerprint: String,
        pub segment: usize,
        pub size: usize,
    }

    #[derive(Copy)]
    pub struct CanaryState {
        /// It is still there, and still works.
        pub intact: bool,
        /// Its keeper saw it reached.
        pub touched: bool,
    }

    /// What a probe in a pod is to become. It comes by standard input, being too long for a URL.
    pub struct Relay {
        /// The checksum of the probe that the harness has.
        pub program: String,
        pub arguments: Vec<String>,
        /// Each as `NAME=VALUE`.
        pub variables: Vec<String>,
    }

    #[allow(clippy::large_enum_variant, reason = "each is sent as soon as it is made")]
    pub enum Message {
        Started,
        NotReady { problem: String },
        Planted { id: String, planted: Result<Planted, String> },
        Observed { id: String, state: CanaryState },
        /// A sibling's own time, since its first report.
        Clock { ms: u64 },
        Step { job: String, index: usize, report: Result<Report, String> },
        Survey { survey: Survey },
        End { job: String, problem: Option<String> },
        Finished,
    }
}

impl Message {
    /// `[[NONCE:DIGITS]]`, which can be found among banners and carriage returns.
    pub fn frame(&self, nonce: &str) -> String {
        format!("\n[[{nonce}:{}]]\n", encode_short(self))
    }
}

impl Job {
    /// A job of one step, for the harness's own purposes.
    pub fn single(id: &str, step: Step) -> Self {
        let waits = step.waits();
        Self { id: id.into(), timeout_ms: 15_000, waits, steps: vec![step], ..Self::default() }
    }
}

impl Step {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Primitive { primitive } if primitive.destinations().is_some())
    }
}

impl From<Primitive> for Step {
    fn from(primitive: Primitive) -> Self {
        Self::Primitive { primitive }
    }
}
