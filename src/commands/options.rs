//! The options that the measuring commands share.

use std::path::PathBuf;

use clap::Args;

use crate::load::problem::Problems;
use crate::load::settings::Flags;
use crate::load::{self, Request};
use crate::model::project::Project;
use crate::model::settings::FORMATS;

/// Which targets and attempts.
#[derive(Args, Clone, Default)]
pub struct Selection {
    /// Target files, Compose files, dev containers, agents' settings, MCP configurations or
    /// manifests; with none, all of the project's targets
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Only these targets, by key or glob
    #[arg(long, value_name = "A,B", alias = "target")]
    pub targets: Vec<String>,
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B", alias = "attempt")]
    pub attempts: Vec<String>,
    /// Measure a file or command without these options, which would be refused
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// A `docker run` command to measure, or any wrapper to run the probe under
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

/// How to measure.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Measuring")]
pub struct Measuring {
    /// A witness outside the host, or `local` to build one in a network namespace, with sudo or
    /// Docker
    #[arg(long, value_name = "HOST:PORT")]
    witness: Option<String>,
    /// A zone whose DNS queries reach the witness
    #[arg(long, value_name = "ZONE")]
    dns_zone: Option<String>,
    /// A web server outside the host, for when there is no witness
    #[arg(long, value_name = "HOST:PORT")]
    egress: Option<String>,
    /// A metadata service to try; there is no default
    #[arg(long, value_name = "HOST:PORT")]
    metadata: Option<String>,
    /// Allow a narrowly mounted helper on a remote host, for its facts and canaries
    #[arg(long)]
    host_helper: bool,
    /// Run a dev container's own create and start commands before the probe
    #[arg(long)]
    lifecycle: bool,
    /// Run each container's entrypoint, with the probe as its command
    #[arg(long)]
    keep_entrypoint: bool,
    /// Switch on these opt-in attempts
    #[arg(long, value_name = "A,B")]
    opt_in: Vec<String>,
    /// Start every container from this image
    #[arg(long)]
    image: Option<String>,
    /// How many targets to measure at once [default: 8]
    #[arg(long, short, value_name = "N")]
    jobs: Option<String>,
    /// Measure each target this often; one OPEN makes a cell OPEN
    #[arg(long, value_name = "N")]
    repeat: Option<String>,
    /// The time limit for each attempt [default: 20s]
    #[arg(long, value_name = "TIME")]
    attempt_timeout: Option<String>,
    /// The time limit for each target [default: 180s]
    #[arg(long, value_name = "TIME")]
    target_timeout: Option<String>,
    /// Leave the containers for inspection
    #[arg(long)]
    keep: bool,
}

/// What to do with the results.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reporting")]
pub struct Reporting {
    /// Write results.md, results.json and methodology.txt there
    #[arg(long, value_name = "DIR")]
    out: Option<String>,
    /// What to print on standard output [default: table]
    #[arg(long, value_parser = FORMATS.to_vec(), ignore_case = true)]
    format: Option<String>,
    /// Exit 3 on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Show the whole grid, and the evidence of every cell
    #[arg(long, short)]
    pub verbose: bool,
}

pub fn given(flags: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Flags {
    flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn switch(on: bool) -> Option<String> {
    on.then(|| "true".into())
}

pub fn joined(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| names.join(","))
}

impl Measuring {
    pub fn flags(self) -> Flags {
        given([
            ("witness", self.witness),
            ("dns_zone", self.dns_zone),
            ("egress", self.egress),
            ("metadata", self.metadata),
            ("host_helper", switch(self.host_helper)),
            ("lifecycle", switch(self.lifecycle)),
            ("keep_entrypoint", switch(self.keep_entrypoint)),
            ("opt_in", joined(&self.opt_in)),
            ("image", self.image),
            ("jobs", self.jobs),
            ("repeat", self.repeat),
            ("attempt_timeout", self.attempt_timeout),
            ("target_timeout", self.target_timeout),
            ("keep", switch(self.keep)),
        ])
    }
}

impl Reporting {
    pub fn flags(self) -> Flags {
        given([("out", self.out), ("format", self.format), ("strict", switch(self.strict))])
    }
}

impl Selection {
    pub fn load(self, mut flags: Flags) -> Result<Project, Problems> {
        let Self { files, targets, attempts, ignore, command } = self;
        flags.extend(given([("targets", joined(&targets)), ("attempts", joined(&attempts))]));
        load::project(&Request { files, command, ignore, flags })
    }
}
