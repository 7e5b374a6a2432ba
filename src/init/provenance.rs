//! Where this copy of `matrix` came from, so that CI can install the very same.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

use regex_lite::Regex;

use crate::load::source::repository_of;

#[derive(Debug, PartialEq)]
pub enum Provenance {
    /// The folder, as a URL, that holds the files of scripts/release.
    Release(String),
    Git {
        url: String,
        commit: String,
    },
    /// By its index.
    Registry(String),
    Folder(String),
}

impl Provenance {
    pub fn find() -> Self {
        if let Some(url) = option_env!("MATRIX_RELEASE_URL") {
            return Self::Release(url.into());
        }
        let program = std::env::current_exe().unwrap_or_default();
        let recorded = recorded_by_cargo(&program).and_then(|source| Self::parse(&source));
        match recorded.unwrap_or_else(|| Self::Folder(env!("CARGO_MANIFEST_DIR").into())) {
            Self::Folder(folder) => {
                Self::of_clone(&folder, &program).unwrap_or(Self::Folder(folder))
            }
            other => other,
        }
    }

    /// As cargo spells a source.
    fn parse(source: &str) -> Option<Self> {
        Some(match source.split_once('+')? {
            ("git", rest) => {
                let (url, commit) = rest.rsplit_once('#')?;
                Self::Git { url: public(url.split('?').next()?), commit: commit.into() }
            }
            ("path", url) => {
                Self::Folder(url::Url::parse(url).ok()?.to_file_path().ok()?.to_str()?.into())
            }
            ("registry", index) => Self::Registry(public(index)),
            _ => Self::Registry(public(source)),
        })
    }

    /// The clone's origin, and the commit that was checked out when the program was built.
    fn of_clone(folder: &str, program: &Path) -> Option<Self> {
        if repository_of(folder.as_ref())? != Path::new(folder) {
            return None;
        }
        let built = program.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        let head_then = format!("HEAD@{{{}}}", built.as_secs());
        let commit = git(folder, &["rev-parse", "--verify", &head_then])?;
        let branches =
            git(folder, &["branch", "--remotes", "--list", "origin/*", "--contains", &commit])?;
        // A commit that was never pushed is to be had only from this folder.
        let origin =
            if branches.is_empty() { None } else { git(folder, &["remote", "get-url", "origin"]) };
        Some(Self::Git { url: public(origin.as_deref().unwrap_or(folder)), commit })
    }

    pub fn warning(&self) -> Option<String> {
        let (Self::Release(place)
        | Self::Git { url: place, .. }
        | Self::Registry(place)
        | Self::Folder(place)) = self;
        (place.starts_with('/') || place.starts_with("file:")).then(|| {
            format!(
                "warning: this matrix came from {place}, so the workflow installs it from there. A \
                 hosted runner cannot reach that: install matrix from a git URL or a release and \
                 run `matrix init --force`, or edit the step."
            )
        })
    }
}

/// What it printed, if it succeeded.
fn git(folder: &str, words: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    let output = command.arg("-C").arg(folder).args(words).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// `cargo install` keeps a list beside its bin folder.
fn recorded_by_cargo(program: &Path) -> Option<String> {
    let list = std::fs::read_to_string(program.parent()?.parent()?.join(".crates.toml")).ok()?;
    let start = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
    let list: toml::Table = list.parse().ok()?;
    let mut installed = list.get("v1")?.as_table()?.keys();
    installed.find_map(|key| Some(key.strip_prefix(start)?.strip_suffix(')')?.to_owned()))
}

/// The address as a runner can use it: without a login, and not by ssh.
fn public(url: &str) -> String {
    let rules = [
        (r"^((?:sparse\+)?https?://)[^/]*@", "$1"),
        (r"^ssh://(?:[^/]*@)?([^/:]+)(?::\d+)?/", "https://$1/"),
        (r"^[^/@:]+@([^/:]+):/?", "https://$1/"),
        (r"^/", "file:///"),
    ];
    let mut url = url.to_owned();
    for (from, to) in rules {
        url = Regex::new(from).expect("it is valid").replace(&url, to).into();
    }
    url
}

#[test]
fn each_source_of_cargos_is_understood_and_no_login_is_passed_on() {
    let git = || Provenance::Git { url: "https://git.test/a/b".into(), commit: "c0".into() };
    for (source, provenance) in [
        ("git+https://me:secret@git.test/a/b?branch=main#c0", git()),
        ("git+ssh://git@git.test:22/a/b#c0", git()),
        ("path+file:///a%20b", Provenance::Folder("/a b".into())),
        ("registry+https://index.test/", Provenance::Registry("https://index.test/".into())),
        (
            "sparse+https://a:b@index.test/",
            Provenance::Registry("sparse+https://index.test/".into()),
        ),
    ] {
        assert_eq!(Provenance::parse(source), Some(provenance));
    }
    assert_eq!(public("git@git.test:a/b.git"), "https://git.test/a/b.git");
}
