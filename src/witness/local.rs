//! `--witness local`: an outside built from a network namespace on this machine.
//!
//! The namespace has no name and belongs to the witness's process, which ends when its input does.
//! So the namespace and its link go when the run goes, even after SIGKILL.

use std::process::Stdio;

use rustix::net::{AddressFamily, SocketType, netdevice};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

/// What `matrix witness --local` prints before its address.
pub const READY: &str = "The witness is at ";
const PORT: u16 = 7447;
/// How many runs on one machine can have a local witness at the same time.
const SLOTS: u8 = 64;

pub struct Local {
    child: Child,
    link: String,
    pub place: String,
}

/// Gives `ip` these commands, here or in the namespace of `process`.
async fn ip(process: Option<u32>, commands: &str) -> Result<(), String> {
    let mut command = Command::new(if process.is_some() { "nsenter" } else { "ip" });
    command
        .args(process.iter().flat_map(|id| [format!("--net=/proc/{id}/ns/net"), "ip".into()]))
        .args(["-batch", "-"]);
    let run = async {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        child
            .stdin
            .take()
            .ok_or(std::io::ErrorKind::BrokenPipe)?
            .write_all(commands.as_bytes())
            .await?;
        child.wait_with_output().await
    };
    let output = run.await.map_err(|error| format!("it needs `ip` and `nsenter`: {error}"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())
    }
}

impl Local {
    pub async fn start(zone: Option<&str>) -> Result<Self, String> {
        let mut problem = String::new();
        for slot in (0..SLOTS).filter(|slot| is_free(*slot)) {
            match Self::in_slot(slot, zone).await {
                // Another run took the slot first.
                Err(error) if error.contains("File exists") => problem = error,
                outcome => return outcome,
            }
        }
        Err(format!("no link could be made. {problem}"))
    }

    /// The addresses are from the ranges reserved for benchmarks and for documentation.
    async fn in_slot(slot: u8, zone: Option<&str>) -> Result<Self, String> {
        let (link, v4, v6) =
            (link(slot), format!("198.19.{slot}."), format!("2001:db8:6d78:{slot}::"));
        let mut command = Command::new("unshare");
        command.arg("--net").arg(std::env::current_exe().map_err(|error| error.to_string())?);
        command.args([
            "witness",
            "--until-input-ends",
            "--listen",
            &format!("0.0.0.0:{PORT}"),
            "--advertise",
            &format!("{v6}2"),
        ]);
        command.args(zone.iter().flat_map(|zone| ["--zone", zone])).kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| format!("it needs `unshare`: {error}"))?;
        let mut said = String::new();
        let _ = BufReader::new(child.stderr.as_mut().ok_or("the witness has no output")?)
            .read_line(&mut said)
            .await;
        let id = child
            .id()
            .filter(|_| said.contains("listening"))
            .ok_or_else(|| said.trim().to_owned())?;
        let here = format!(
            "link add {link} type veth peer name outside netns {id}\n\
             address add {v4}1/30 dev {link}\nlink set {link} up\n"
        );
        ip(None, &here).await?;
        let there = format!(
            "link set lo up\naddress add {v4}2/30 dev outside\n\
             link set outside up\nroute add default via {v4}1\n"
        );
        ip(Some(id), &there).await?;
        // Without IPv6 the host's own token fails to arrive, and that cell says so.
        let _ = ip(None, &format!("address add {v6}1/64 dev {link} nodad\n")).await;
        let _ = ip(
            Some(id),
            &format!("address add {v6}2/64 dev outside nodad\nroute add default via {v6}1\n"),
        )
        .await;
        Ok(Self { child, link, place: format!("{v4}2:{PORT}") })
    }

    pub async fn stop(mut self) {
        // The kernel would remove the link too, but only after the run has ended.
        let _ = ip(None, &format!("link delete {}\n", self.link)).await;
        let _ = self.child.kill().await;
    }
}

fn is_free(slot: u8) -> bool {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None);
    socket.is_ok_and(|socket| netdevice::name_to_index(socket, &link(slot)).is_err())
}

fn link(slot: u8) -> String {
    format!("mxwitness{slot}")
}
