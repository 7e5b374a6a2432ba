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

impl Endpoint {
    pub fn find(engine: Option<&str>) -> Result<Self, String> {
        let rootless =
            |path: &str| variable("XDG_RUNTIME_DIR").map(|folder| format!("{folder}/{path}"));
        let podman = [rootless("podman/podman.sock"), Some("/run/podman/podman.sock".into())];
        match engine {
            None | Some("docker") => match (variable("DOCKER_HOST"), context_name()) {
                (Some(address), _) => Ok(Self::at(&address)),
                (None, Some(name)) => Self::of_context(&name),
                (None, None) => {
                    let docker = [Some("/var/run/docker.sock".into()), rootless("docker.sock")];
                    Self::first_of(docker)
                        .or_else(|| Self::first_of(podman))
                        .ok_or("Docker is not running".into())
                }
            },
            Some("podman") => variable("CONTAINER_HOST").map_or_else(
                || Self::first_of(podman).ok_or(NO_PODMAN.into()),
                |address| Ok(Self::at(&address)),
            ),
            Some(address) => Ok(Self::at(address)),
        }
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
        let scheme = match address {
            _ if address.contains("://") => "",
            _ if address.starts_with('/') => "unix://",
            _ => "tcp://",
        };
        let secured = variable("DOCKER_TLS_VERIFY").or(variable("DOCKER_TLS")).is_some()
            || address.starts_with("https://");
        let folder = || variable("DOCKER_CERT_PATH").map_or_else(config_folder, PathBuf::from);
        Self {
            address: format!("{scheme}{address}"),
            certificates: secured.then(folder),
            through_sudo: false,
        }
    }

    fn of_context(name: &str) -> Result<Self, String> {
        let (contexts, digest) =
            (config_folder().join("contexts"), protocol::hex(&Sha256::digest(name)));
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
        match self.address.strip_prefix("ssh://") {
            Some(place) => Tunnel::by_ssh(place).map(Some),
            None => self.through_sudo.then(|| Tunnel::by_sudo(&self.address)).transpose(),
        }
    }

    pub fn client(&self, tunnel: Option<&Tunnel>) -> Result<Docker, bollard::errors::Error> {
        let (address, timeout, version) = (&self.address, REQUEST_TIMEOUT, API_DEFAULT_VERSION);
        match (tunnel.map(Tunnel::socket).or(self.socket().map(Into::into)), &self.certificates) {
            (Some(socket), _) => {
                Docker::connect_with_unix(&socket.to_string_lossy(), timeout, version)
            }
            (_, Some(folder)) => {
                let [key, own, ca] =
                    ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
                Docker::connect_with_ssl(address, &key, &own, &ca, timeout, version)
            }
            (_, None) => Docker::connect_with_http(address, timeout, version),
        }
    }
}

fn context_name() -> Option<String> {
    let configured = || cli_config()["currentContext"].as_str().map(str::to_owned);
    variable("DOCKER_CONTEXT")
        .or_else(configured)
        .filter(|name| !["", "default"].contains(&name.as_str()))
}
