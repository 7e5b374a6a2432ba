//! Gets the rights that `--witness local` needs, for the witness alone: this process's own, or
//! else sudo's, or else the engine's.

use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::backend::undo::Undo;
use crate::backend::{Chunk, Input, Output, Resources, docker, process};
use crate::text::tail;
use crate::witness::local::READY;

const TIME_TO_START: Duration = Duration::from_secs(90);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const OTHERWISE: &str = "`sudo -v` before the run would settle it, or \
    `sudo matrix witness --listen \
    0.0.0.0:7447` on another machine and --witness THAT:7447";

/// Whose rights the witness runs with.
#[derive(Clone, Copy)]
enum Rights {
    Own,
    Sudo,
    Engine,
}

impl Rights {
    fn giver(self) -> Option<&'static str> {
        match self {
            Self::Own => None,
            Self::Sudo => Some("sudo"),
            Self::Engine => Some("the container engine"),
        }
    }
}

pub struct LocalWitness {
    pub place: String,
    /// Who gave it root, unless `matrix` has that itself.
    pub raised_by: Option<&'static str>,
    input: Input,
    output: Output,
    undo: Undo,
}

impl LocalWitness {
    pub async fn start(resources: &Resources) -> Result<Self, String> {
        let program = std::env::current_exe().map_err(|error| error.to_string())?;
        let program = program.to_string_lossy();
        let nearest = if rustix::process::geteuid().is_root() { Rights::Own } else { Rights::Sudo };
        let first = match Self::start_with(nearest, &program, resources).await {
            Ok(witness) => return Ok(witness),
            Err(problem) => problem,
        };
        let second = Self::start_with(Rights::Engine, &program, resources).await;
        second.map_err(|second| format!("it needs root. {OTHERWISE} ({first}, and {second})"))
    }

    /// If it fails, nothing is left of the attempt.
    async fn start_with(
        rights: Rights,
        program: &str,
        resources: &Resources,
    ) -> Result<Self, String> {
        log::debug!(
            "starting a local witness with the rights of {}",
            rights.giver().unwrap_or("root")
        );
        let undo = Undo::default();
        let start = async {
            let (mut output, input) = launch(rights, program, resources, &undo).await?;
            let place = read_place(&mut output).await?;
            Ok(Self { place, raised_by: rights.giver(), input, output, undo: undo.clone() })
        };
        let outcome =
            tokio::time::timeout(TIME_TO_START, start).await.unwrap_or(Err("it hung".into()));
        if outcome.is_err() {
            undo.run().await;
        }
        outcome
    }

    /// It takes its link away when its input ends, as that does even if this process is killed.
    pub async fn stop(self) {
        log::debug!("stopping the local witness");
        let Self { mut input, output, undo, .. } = self;
        let _ = input.shutdown().await;
        drop(input);
        let _ = tokio::time::timeout(TIME_TO_STOP, output.count()).await;
        undo.run().await;
    }
}

async fn launch(
    rights: Rights,
    program: &str,
    resources: &Resources,
    undo: &Undo,
) -> Result<(Output, Input), String> {
    let mut role = vec!["witness", "--local"];
    if let Some(zone) = &resources.settings.dns_zone {
        role.extend(["--zone", zone]);
    }
    let mut command = match rights {
        Rights::Own => Command::new(program),
        Rights::Sudo => {
            let mut sudo = Command::new("sudo");
            sudo.args(["-n", program]);
            sudo
        }
        Rights::Engine => {
            let started = docker::start_witness(resources, program, &role, undo).await;
            return started.map_err(|failure| failure.to_string());
        }
    };
    command.args(role).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let started = process::start(command, undo)?;
    Ok((started.output, Box::pin(started.input.ok_or("it has no input")?)))
}

/// Waits for the line that says where the witness listens. The error is the last that it said.
async fn read_place(output: &mut Output) -> Result<String, String> {
    let mut said = String::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        said += &String::from_utf8_lossy(&bytes);
        if let Some((_, after)) = said.split_once(READY)
            && let Some((place, _)) = after.split_once('\n')
        {
            return Ok(place.into());
        }
    }
    Err(tail(&said))
}
