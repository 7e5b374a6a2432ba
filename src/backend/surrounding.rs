//! The sandbox in which `matrix` itself runs. The probe is started from memory, as its child.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::Stdio;

use async_trait::async_trait;
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;

use super::layout::{HostLocation, Layout};
use super::process::{self, Process};
use super::request::SandboxRequest;
use super::sandbox::{Ending, Failure, Helper, Launch, Output, Sandbox, Site};
use super::undo::Undo;
use crate::expand::Scope;
use crate::harness::probe::PROGRAM;
use crate::model::exposure::Entry;

struct SurroundingSite {
    scope: Scope,
    layout: Layout,
}

pub fn prepare(request: SandboxRequest) -> Box<dyn Site> {
    let mut layout = Layout { host: HostLocation::Unseen, ..Layout::default() };
    layout.files.opaque = true;
    layout.start.entry = Entry::Exec;
    layout.start.was_running = true;
    layout.description.facts.insert("measured".into(), "from inside".into());
    Box::new(SurroundingSite { scope: request.scope, layout })
}

fn probe_in_memory() -> io::Result<File> {
    let mut file = File::from(memfd_create("matrix-probe", MemfdFlags::CLOEXEC)?);
    file.write_all(PROGRAM)?;
    Ok(file)
}

#[async_trait(?Send)]
impl Site for SurroundingSite {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let probe =
            probe_in_memory().map_err(|why| format!("cannot hold the probe in memory: {why}"))?;
        Ok(Box::new(Surrounding { scope: &self.scope, probe, undo: undo.clone(), process: None }))
    }
}

struct Surrounding<'a> {
    scope: &'a Scope,
    probe: File,
    undo: Undo,
    process: Option<Process>,
}

#[async_trait(?Send)]
impl Sandbox for Surrounding<'_> {
    fn scope(&self) -> &Scope {
        self.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        Err("nothing can be started on the host from inside".into())
    }

    /// The probe inherits the variables and descriptors that the next command would.
    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.probe.as_raw_fd()));
        // It finds itself by this name, and the descriptor is closed by then.
        command.arg0("/proc/self/exe").args(launch.arguments).process_group(0);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let started = process::start(command, &self.undo)
            .map_err(|why| format!("{why}. The probe is run from memory, which takes /proc"))?;
        self.process = Some(started.process);
        Ok(started.output)
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        let Some(process) = &self.process else { return Ok(Ending::default()) };
        Ok(Ending { how: process::describe(process.wait().await), ..Ending::default() })
    }
}
