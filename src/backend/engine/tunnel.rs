//! A daemon that is reached through ssh or sudo, by one command for each connection, as the docker
//! CLI does it. bollard's own connector takes no port.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::harness::stage;
use crate::owner::Owner;

/// By default sshd starts to turn clients away while ten others are logging in.
static LOGINS: Semaphore = Semaphore::const_new(8);
const COMPLAINT_LIMIT: u64 = 4096;

pub struct Tunnel {
    folder: TempDir,
    /// What the command said when it first failed.
    complaint: Arc<OnceLock<String>>,
}

/// `place` is `[USER@]HOST[:PORT][/SOCKET]`.
fn arguments(place: &str) -> Vec<String> {
    let (host, socket) = place.split_once('/').unwrap_or((place, ""));
    let mut remote = vec!["docker".to_owned()];
    if !socket.is_empty() {
        remote.push(format!("--host=unix:///{socket}"));
    }
    remote.extend(["system".into(), "dial-stdio".into()]);
    let options = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "--"].map(String::from);
    options.into_iter().chain([format!("ssh://{host}"), shell_words::join(remote)]).collect()
}

impl Tunnel {
    pub fn by_ssh(place: &str) -> io::Result<Self> {
        Self::open("ssh", arguments(place))
    }

    pub fn by_sudo(address: &str) -> io::Result<Self> {
        let cli =
            if address.contains("podman") { ["podman", "--url"] } else { ["docker", "--host"] };
        let arguments = [&["-n"][..], &cli, &[address, "system", "dial-stdio"]].concat();
        Self::open("sudo", arguments.into_iter().map(Into::into).collect())
    }

    fn open(program: &'static str, arguments: Vec<String>) -> io::Result<Self> {
        log::debug!("reaching the engine through {program}");
        // Whoever can open the socket commands the daemon. The name lets `matrix clean` find it.
        let folder = tempfile::Builder::new()
            .prefix(&format!("{}{}-", stage::PREFIX, Owner::this_run()))
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let tunnel = Self { folder, complaint: Arc::default() };
        let listener = UnixListener::bind(tunnel.socket())?;
        let complaint = tunnel.complaint.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(relay(stream, program, arguments.clone(), complaint.clone()));
            }
        });
        Ok(tunnel)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("daemon")
    }

    pub fn complaint(&self) -> Option<String> {
        self.complaint.get().cloned()
    }
}

/// Any complaint is noted before `stream` closes, so it is there when the client's request fails.
async fn relay(
    mut stream: UnixStream,
    program: &str,
    arguments: Vec<String>,
    complaint: Arc<OnceLock<String>>,
) {
    let turn = LOGINS.acquire().await;
    let mut command = Command::new(program);
    // In a group of its own it outlasts Ctrl-C, and the containers can still be removed.
    command.args(arguments).process_group(0).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let _ = complaint.set(format!("cannot run {program}: {error}"));
            return;
        }
    };
    let (Some(mut input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return;
    };
    let (mut requests, mut answers) = stream.split();
    let send = async move {
        let _ = tokio::io::copy(&mut requests, &mut input).await;
        drop(input);
        // Answers may still come after the last request.
        std::future::pending().await
    };
    let receive = async {
        let mut output = BufReader::new(output);
        let is_silent = output.fill_buf().await.is_ok_and(|first| first.is_empty());
        drop(turn);
        if is_silent {
            let mut said = String::new();
            let _ = errors.take(COMPLAINT_LIMIT).read_to_string(&mut said).await;
            let _ = complaint.set(format!("{program} ended. {}", crate::text::tail(&said)));
        }
        let _ = tokio::io::copy_buf(&mut output, &mut answers).await;
        let _ = answers.shutdown().await;
    };
    tokio::select! { () = receive => {}, () = send => {} }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_path_stays_one_word_on_the_other_side() {
        let tail = |place| arguments(place).split_off(6);
        assert_eq!(tail("me@box:2222"), ["ssh://me@box:2222", "docker system dial-stdio"]);
        assert_eq!(tail("box/run/a b;c")[1], "docker '--host=unix:///run/a b;c' system dial-stdio");
    }
}
