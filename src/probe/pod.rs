//! The roles that get the probe into a Kubernetes pod, and start it there.

use std::env;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::protocol::{self, Relay, tiny};
use crate::{files, netlink, sys};

/// Copies the probe's folder into a volume, for an image that may have no `cp`.
pub fn install(arguments: &[String]) -> io::Result<()> {
    let folder = Path::new(arguments.first().ok_or(io::ErrorKind::InvalidInput)?);
    fs::copy(files::own_path(), folder.join("probe"))?;
    fs::create_dir(folder.join("mount"))?;
    fs::write(folder.join("set-id"), tiny::changed_identity())?;
    fs::set_permissions(
        folder.join("set-id"),
        Permissions::from_mode(sys::S_ISUID | sys::S_ISGID | 0o555),
    )
}

/// Becomes the probe with the arguments and variables that the first line of its input gives.
pub fn relay() -> io::Result<()> {
    // Unbuffered, since what follows that line is for the next role.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    let mut byte = [0];
    while input.read(&mut byte)? == 1 && byte != *b"\n" {
        line.push(byte[0].into());
    }
    let relay: Relay = protocol::received(&line)?;
    if protocol::checksum(&fs::read(files::own_path())?) != relay.program {
        return Err(io::Error::other(
            "the image holds the probe of another build; `matrix probe-image` writes this one's",
        ));
    }
    let next_input = if relay.arguments == ["keep"] { Stdio::inherit() } else { Stdio::null() };
    let mut probe = Command::new(files::own_path());
    probe.args(relay.arguments).stdin(next_input);
    probe.envs(relay.variables.iter().filter_map(|pair| pair.split_once('=')));
    Err(probe.exec())
}

/// Prints where the API server is said to be, and then this network stack's addresses.
pub fn whereabouts() -> io::Result<()> {
    let variable = |name: &str| env::var(format!("KUBERNETES_SERVICE_{name}")).unwrap_or_default();
    let host = variable("HOST");
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    writeln!(io::stdout(), "{host}:{}", variable("PORT"))?;
    for ip in netlink::addresses().unwrap_or_default() {
        writeln!(io::stdout(), "{ip}")?;
    }
    Ok(())
}

/// Keeps a process whose root holds the probe, until its input ends. It prints its id, and the user
/// and group of the first process of the container that it has joined.
pub fn lend() -> io::Result<()> {
    let status = fs::read_to_string("/proc/1/status")?;
    let id = |name: &str| {
        let ids = status.lines().find_map(|line| line.strip_prefix(name));
        ids.and_then(|ids| ids.split_whitespace().next()).unwrap_or_default()
    };
    let line = format!("{} {} {}\n", std::process::id(), id("Uid:"), id("Gid:"));
    io::stdout().write_all(line.as_bytes())?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
