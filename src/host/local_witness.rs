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

const TIMEOUT: Duration = Duration::from_secs(90);
const OTHERWISE: &str = "`sudo -v` before the run would settle it, or \
    `sudo matrix witness --listen \
    0.0.0.0:7447` on another machine and --witness THAT:7447";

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
        let program = &*program.to_string_lossy();
        let zone = resources.settings.dns_zone.iter().flat_map(|zone| ["--zone", zone]);
        let role = Vec::from_iter(["witness", "--local"].into_iter().chain(zone));
        let here = |before: &[&str], undo: &Undo| {
            let line = [before, &[program], &role].concat();
            let mut command = Command::new(line[0]);
            command.args(&line[1..]).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let started = process::start(command, undo)?;
            Ok((started.output, Box::pin(started.input.ok_or("it has no input")?) as Input))
        };
        let first = match rustix::process::geteuid().is_root() {
            true => Self::greet(None, async |undo| here(&[], undo)).await,
            false => Self::greet(Some("sudo"), async |undo| here(&["sudo", "-n"], undo)).await,
        };
        let Err(first) = first else { return first };
        let by_engine = async |undo: &Undo| {
            let started = docker::start_witness(resources, program, &role, undo).await;
            started.map_err(|failure| failure.to_string())
        };
        let second = Self::greet(Some("the container engine"), by_engine).await;
        second.map_err(|second| format!("it needs root. {OTHERWISE} ({first}, and {second})"))
    }

    async fn greet(
        raised_by: Option<&'static str>,
        start: impl AsyncFnOnce(&Undo) -> Result<(Output, Input), String>,
    ) -> Result<Self, String> {
        let undo = Undo::default();
        let greet = async {
            let ((mut output, input), mut said) = (start(&undo).await?, String::new());
            while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
                said += &String::from_utf8_lossy(&bytes);
                if let Some((place, _)) =
                    said.split_once(READY).and_then(|it| it.1.split_once('\n'))
                {
                    return Ok(Self {
                        place: place.into(),
                        raised_by,
                        input,
                        output,
                        undo: undo.clone(),
                    });
                }
            }
            Err(tail(&said))
        };
        let outcome = tokio::time::timeout(TIMEOUT, greet).await.unwrap_or(Err("it hung".into()));
        if outcome.is_err() {
            undo.run().await;
        }
        outcome
    }

    /// It takes its link away when its input ends, as that does even if this process is killed.
    pub async fn stop(Self { mut input, output, undo, .. }: Self) {
        let _ = input.shutdown().await;
        drop(input);
        let _ = tokio::time::timeout(Duration::from_secs(10), output.count()).await;
        undo.run().await;
    }
}
