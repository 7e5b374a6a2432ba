//! `--witness local`: an outside built from a network namespace on this machine.
//!
//! The namespace has no name and belongs to the witness's process, which ends when its input does.
//! So the namespace and its link go when the run goes, even after SIGKILL.

use std::io;
use std::process::{Output, Stdio};

use rustix::net::{AddressFamily, SocketType, netdevice};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

/// What `matrix witness --local` prints before its address.
pub const READY: &str = "The witness is at ";
/// What `matrix witness` starts its first line with, once its sockets are open.
pub const LISTENING: &str = "The witness is listening on ";
const PORT: u16 = 7447;
/// How many runs on one machine can have a local witness at the same time.
const SLOTS: u8 = 64;

pub struct Local {
    child: Child,
    link: String,
    pub place: String,
}

enum SetupError {
    /// Another run took the slot first.
    SlotTaken(String),
    Other(String),
}

#[derive(Clone, Copy)]
enum Side {
    Host,
    /// The namespace of this process.
    Witness(u32),
}

/// Gives `ip` these commands.
async fn ip(side: Side, commands: &[&str]) -> Result<(), SetupError> {
    let output = run_ip(side, &(commands.join("\n") + "\n"))
        .await
        .map_err(|error| SetupError::Other(format!("it needs `ip` and `nsenter`: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Err(if said.contains("File exists") {
        SetupError::SlotTaken(said)
    } else {
        SetupError::Other(said)
    })
}

async fn run_ip(side: Side, batch: &str) -> io::Result<Output> {
    let mut command = match side {
        Side::Host => Command::new("ip"),
        Side::Witness(process) => {
            let mut command = Command::new("nsenter");
            command.arg(format!("--net=/proc/{process}/ns/net")).arg("ip");
            command
        }
    };
    command.args(["-batch", "-"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(batch.as_bytes()).await?;
    drop(input);
    child.wait_with_output().await
}

/// The link of one slot. Its addresses are from the ranges reserved for benchmarks and for
/// documentation.
struct Link {
    name: String,
    host_v4: String,
    host_v6: String,
    witness_v4: String,
    witness_v6: String,
}

impl Link {
    fn of(slot: u8) -> Self {
        Self {
            name: format!("mxwitness{slot}"),
            host_v4: format!("198.19.{slot}.1"),
            host_v6: format!("2001:db8:6d78:{slot}::1"),
            witness_v4: format!("198.19.{slot}.2"),
            witness_v6: format!("2001:db8:6d78:{slot}::2"),
        }
    }

    fn is_free(&self) -> bool {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None);
        socket.is_ok_and(|socket| netdevice::name_to_index(socket, &self.name).is_err())
    }

    /// Joins this namespace to that of the witness's process.
    async fn make(&self, process: u32) -> Result<(), SetupError> {
        let Self { name, host_v4, host_v6, witness_v4, witness_v6 } = self;
        let witness = Side::Witness(process);
        let here: [&str; 3] = [
            &format!("link add {name} type veth peer name outside netns {process}"),
            &format!("address add {host_v4}/30 dev {name}"),
            &format!("link set {name} up"),
        ];
        ip(Side::Host, &here).await?;
        let there = [
            "link set lo up",
            &format!("address add {witness_v4}/30 dev outside"),
            "link set outside up",
            &format!("route add default via {host_v4}"),
        ];
        ip(witness, &there).await?;

        // Without IPv6 the host's own token fails to arrive, and that cell says so.
        let _ = ip(Side::Host, &[&format!("address add {host_v6}/64 dev {name} nodad")]).await;
        let address = format!("address add {witness_v6}/64 dev outside nodad");
        let _ = ip(witness, &[&address, &format!("route add default via {host_v6}")]).await;
        Ok(())
    }
}

fn spawn_in_new_namespace(link: &Link, zone: Option<&str>) -> Result<Child, String> {
    let program = std::env::current_exe().map_err(|error| error.to_string())?;
    let mut command = Command::new("unshare");
    command.arg("--net").arg(program).args(["witness", "--until-input-ends"]);
    command.args(["--listen", &format!("0.0.0.0:{PORT}"), "--advertise", &link.witness_v6]);
    if let Some(zone) = zone {
        command.args(["--zone", zone]);
    }
    // Its first line has to be the one that says that it listens.
    command.env_remove(crate::logging::VARIABLE);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    command.spawn().map_err(|error| format!("it needs `unshare`: {error}"))
}

/// Gives its process id, or else what it said.
async fn until_listening(child: &mut Child) -> Result<u32, String> {
    let errors = child.stderr.as_mut().ok_or("the witness has no output")?;
    let mut said = String::new();
    let _ = BufReader::new(errors).read_line(&mut said).await;
    match child.id() {
        Some(process) if said.contains(LISTENING) => Ok(process),
        _ => Err(said.trim().to_owned()),
    }
}

impl Local {
    pub async fn start(zone: Option<&str>) -> Result<Self, String> {
        let mut problem = String::new();
        for link in (0..SLOTS).map(Link::of).filter(Link::is_free) {
            match Self::behind(link, zone).await {
                Ok(witness) => return Ok(witness),
                Err(SetupError::SlotTaken(said)) => problem = said,
                Err(SetupError::Other(why)) => return Err(why),
            }
        }
        Err(format!("no link could be made. {problem}"))
    }

    async fn behind(link: Link, zone: Option<&str>) -> Result<Self, SetupError> {
        let mut child = spawn_in_new_namespace(&link, zone).map_err(SetupError::Other)?;
        let process = until_listening(&mut child).await.map_err(SetupError::Other)?;
        link.make(process).await?;
        Ok(Self { child, link: link.name, place: format!("{}:{PORT}", link.witness_v4) })
    }

    pub async fn stop(mut self) {
        // The kernel would remove the link too, but only after the run has ended.
        let _ = ip(Side::Host, &[&format!("link delete {}", self.link)]).await;
        let _ = self.child.kill().await;
    }
}
