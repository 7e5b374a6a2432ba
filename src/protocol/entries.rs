//! Facts of a canary that reach the probe as one word of a template, and yet have parts.
//! Attempts' files see these forms, so they cannot change.

use std::fmt::{self, Display, Formatter};
use std::net::{IpAddr, SocketAddr};

use super::bytes::fingerprint;

/// `ENDPOINT IP` or `ENDPOINT IP:PORT`: one address of an endpoint that the user named.
#[derive(Debug, PartialEq)]
pub struct EndpointAddress<'a> {
    pub endpoint: &'a str,
    pub ip: IpAddr,
    /// In place of the endpoint's own.
    pub port: Option<u16>,
}

impl<'a> EndpointAddress<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (endpoint, ip) = text.rsplit_once(' ')?;
        match ip.parse::<SocketAddr>() {
            Ok(place) => Some(Self { endpoint, ip: place.ip(), port: Some(place.port()) }),
            Err(_) => Some(Self { endpoint, ip: ip.parse().ok()?, port: None }),
        }
    }
}

impl Display for EndpointAddress<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{} {}", self.endpoint, SocketAddr::new(self.ip, port)),
            None => write!(f, "{} {}", self.endpoint, self.ip),
        }
    }
}

/// `ID@ADDRESS`: a canary process, and where in its memory its second secret is.
#[derive(Debug, PartialEq)]
pub struct CanaryProcess {
    pub id: i32,
    pub address: u64,
}

impl CanaryProcess {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, address) = text.split_once('@')?;
        Some(Self { id: id.parse().ok()?, address: address.parse().ok()? })
    }
}

impl Display for CanaryProcess {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.address)
    }
}

/// `IDENTITY:PATH`: a real file of the user's, with its `file_identity` and its path on the host.
#[derive(Debug, PartialEq)]
pub struct ExistingFile<'a> {
    pub identity: &'a str,
    pub path: &'a str,
}

impl<'a> ExistingFile<'a> {
    /// For a file that is known by its path alone.
    pub const ANY_IDENTITY: &'static str = "any";

    pub fn parse(text: &'a str) -> Option<Self> {
        let (identity, path) = text.split_once(':')?;
        Some(Self { identity, path })
    }

    /// What `file_identity` gives for this file, with the same `with_inode`.
    pub fn identity(&self, with_inode: bool) -> &'a str {
        if with_inode { self.identity } else { self.identity.trim_end_matches(char::is_numeric) }
    }
}

impl Display for ExistingFile<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.identity, self.path)
    }
}

/// Tells a file from any other without reading it. On another kernel inodes are numbered anew.
pub fn file_identity(found: &std::fs::Metadata, with_inode: bool) -> String {
    use std::os::unix::fs::MetadataExt;
    let inode = if with_inode { found.ino().to_string() } else { String::new() };
    format!("{}-{}.{}-{inode}", found.size(), found.mtime(), found.mtime_nsec())
}

/// `LENGTH:HASH`: enough to recognise a key by, and not enough to tell it.
#[derive(Debug, PartialEq)]
pub struct KeyFingerprint {
    pub length: usize,
    pub hash: u64,
}

impl KeyFingerprint {
    pub fn of(key: &[u8]) -> Self {
        Self { length: key.len(), hash: fingerprint(key) }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (length, hash) = text.split_once(':')?;
        Some(Self { length: length.parse().ok()?, hash: hash.parse().ok()? })
    }
}

impl Display for KeyFingerprint {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.length, self.hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_keeps_its_form() {
        let address =
            EndpointAddress { endpoint: "db:5432", ip: "::1".parse().unwrap(), port: None };
        let published = EndpointAddress { port: Some(80), ..address };
        assert_eq!(EndpointAddress::parse(&published.to_string()), Some(published));
        assert_eq!(address.to_string(), "db:5432 ::1");
        assert_eq!(EndpointAddress::parse("db:5432 ::1"), Some(address));

        let process = CanaryProcess { id: 7, address: 4096 };
        assert_eq!(process.to_string(), "7@4096");
        assert_eq!(CanaryProcess::parse("7@4096"), Some(process));

        let file = ExistingFile { identity: "3-1.2-9", path: "/a:b" };
        assert_eq!(file.to_string(), "3-1.2-9:/a:b");
        assert_eq!(ExistingFile::parse("3-1.2-9:/a:b"), Some(file));

        assert_eq!(KeyFingerprint::of(b"a").to_string(), "1:97");
        assert_eq!(KeyFingerprint::parse("1:97"), Some(KeyFingerprint::of(b"a")));
    }

    #[test]
    fn a_file_is_known_on_another_kernel_without_its_inode() {
        let found = std::fs::metadata("/").unwrap();
        let file = ExistingFile { identity: &file_identity(&found, true), path: "/" };
        assert_eq!(file.identity(false), file_identity(&found, false));
        assert_ne!(file.identity(false), file.identity(true));
    }
}
