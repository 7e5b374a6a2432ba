//! Finds the daemon as the docker CLI does: `DOCKER_HOST`, then the context, then the usual
//! sockets.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bollard::{API_DEFAULT_VERSION, Docker};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::tunnel::Tunnel;
use crate::protocol;

/// Seconds for the daemon to start answering one request.
const REQUEST_TIMEOUT: u64 = 60;

const NO_PODMAN: &str = "Podman's API is not running; \
    `systemctl --user start podman.socket` starts it, and without --user it starts root's";

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub address: String,
    /// The folder with ca.pem, cert.pem and key.pem.
    certificates: Option<PathBuf>,
    /// The socket is root's, and the target's own command goes through sudo.
    pub through_sudo: bool,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn config_folder() -> PathBuf {
    variable("DOCKER_CONFIG")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".docker"), PathBuf::from)
}

/// Null if it cannot be read.
fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

pub fn cli_config() -> Value {
    read_json(&config_folder().join("config.json"))
}

/// Where a rootless engine has its socket.
fn in_runtime_folder(path: &str) -> Option<String> {
    variable("XDG_RUNTIME_DIR").map(|folder| format!("{folder}/{path}"))
}

/// An address may also be a socket's path, or `HOST:PORT`.
fn with_scheme(address: &str) -> String {
    if address.contains("://") {
        address.into()
    } else if address.starts_with('/') {
        format!("unix://{address}")
    } else {
        format!("tcp://{address}")
    }
}

/// For the log: whatever stands before an `@` may be a password.
fn without_login(address: &str) -> String {
    match (address.split_once("://"), address.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, place))) if scheme != "unix" => format!("{scheme}://{place}"),
        _ => address.into(),
    }
}

impl Endpoint {
    pub fn find(engine: Option<&str>) -> Result<Self, String> {
        match engine {
            None | Some("docker") => Self::of_docker(),
            Some("podman") => Self::of_podman(),
            Some(address) => Ok(Self::at(address)),
        }
    }

    fn of_docker() -> Result<Self, String> {
        if let Some(address) = variable("DOCKER_HOST") {
            return Ok(Self::at(&address));
        }
        if let Some(name) = context_name() {
            return Self::of_context(&name);
        }
        let sockets = [Some("/var/run/docker.sock".into()), in_runtime_folder("docker.sock")];
        Self::first_of(sockets).or_else(Self::podmans_socket).ok_or("Docker is not running".into())
    }

    fn of_podman() -> Result<Self, String> {
        if let Some(address) = variable("CONTAINER_HOST") {
            return Ok(Self::at(&address));
        }
        Self::podmans_socket().ok_or(NO_PODMAN.into())
    }

    fn podmans_socket() -> Option<Self> {
        Self::first_of([
            in_runtime_folder("podman/podman.sock"),
            Some("/run/podman/podman.sock".into()),
        ])
    }

    /// One that this user may use comes before one that it may not.
    fn first_of(paths: [Option<String>; 2]) -> Option<Self> {
        let present = paths.into_iter().flatten().filter(|path| Path::new(path).exists());
        present.map(|path| Self::at(&path)).min_by_key(Self::is_forbidden)
    }

    pub fn is_forbidden(&self) -> bool {
        self.socket().is_some_and(|path| access(path, Access::WRITE_OK) == Err(Errno::ACCESS))
    }

    fn at(address: &str) -> Self {
        let secured = variable("DOCKER_TLS_VERIFY").or(variable("DOCKER_TLS")).is_some()
            || address.starts_with("https://");
        let folder = || variable("DOCKER_CERT_PATH").map_or_else(config_folder, PathBuf::from);
        Self {
            address: with_scheme(address),
            certificates: secured.then(folder),
            through_sudo: false,
        }
    }

    fn of_context(name: &str) -> Result<Self, String> {
        let contexts = config_folder().join("contexts");
        let digest = protocol::hex(&Sha256::digest(name));
        let metadata = read_json(&contexts.join("meta").join(&digest).join("meta.json"));
        let address = metadata["Endpoints"]["docker"]["Host"]
            .as_str()
            .ok_or(format!("the Docker context `{name}` does not exist"))?;
        let folder = contexts.join("tls").join(digest).join("docker");
        Ok(Self {
            address: address.into(),
            certificates: folder.exists().then_some(folder),
            through_sudo: false,
        })
    }

    pub fn socket(&self) -> Option<&Path> {
        self.address.strip_prefix("unix://").map(Path::new)
    }

    pub fn is_plain_tcp(&self) -> bool {
        self.certificates.is_none() && self.socket().is_none() && !self.address.starts_with("ssh:")
    }

    pub fn tunnel(&self) -> std::io::Result<Option<Tunnel>> {
        if let Some(place) = self.address.strip_prefix("ssh://") {
            return Tunnel::by_ssh(place).map(Some);
        }
        if self.through_sudo {
            return Tunnel::by_sudo(&self.address).map(Some);
        }
        Ok(None)
    }

    pub fn client(&self, tunnel: Option<&Tunnel>) -> Result<Docker, bollard::errors::Error> {
        log::debug!("connecting to the engine at {}", without_login(&self.address));
        let version = API_DEFAULT_VERSION;
        if let Some(socket) = tunnel.map(Tunnel::socket).or(self.socket().map(Into::into)) {
            return Docker::connect_with_unix(&socket.to_string_lossy(), REQUEST_TIMEOUT, version);
        }
        let Some(folder) = &self.certificates else {
            return Docker::connect_with_http(&self.address, REQUEST_TIMEOUT, version);
        };
        let [key, own, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
        Docker::connect_with_ssl(&self.address, &key, &own, &ca, REQUEST_TIMEOUT, version)
    }
}

fn context_name() -> Option<String> {
    let configured = || cli_config()["currentContext"].as_str().map(str::to_owned);
    variable("DOCKER_CONTEXT")
        .or_else(configured)
        .filter(|name| !["", "default"].contains(&name.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_socket_and_a_bare_host_is_reached_by_tcp() {
        assert_eq!(with_scheme("/run/a.sock"), "unix:///run/a.sock");
        assert_eq!(with_scheme("box:2375"), "tcp://box:2375");
        assert_eq!(with_scheme("ssh://box"), "ssh://box");
    }

    #[test]
    fn the_log_gets_no_password() {
        assert_eq!(without_login("tcp://me:p@ss/word@box:2375"), "tcp://box:2375");
        assert_eq!(without_login("unix:///run/user@1/a.sock"), "unix:///run/user@1/a.sock");
    }

    #[test]
    fn only_tcp_without_certificates_is_plain() {
        let is_plain = |address: &str, certificates| {
            Endpoint { address: address.into(), certificates, through_sudo: false }.is_plain_tcp()
        };
        assert!(is_plain("tcp://box:2375", None));
        assert!(!is_plain("tcp://box:2376", Some("/certificates".into())));
        assert!(!is_plain("ssh://box", None));
        assert!(!is_plain("unix:///run/a.sock", None));
    }
}
