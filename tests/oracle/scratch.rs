//! A posture's files on the host: making them, and seeing what became of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;
use std::process::Command;

use rustix::fs::{Mode, OFlags};

use crate::layout::{HOME, Kind, Layout, is_within};
use crate::posture::{Access, Endpoint, FileSystem};
use crate::shell::sh;

/// Commands that make all but the sockets, in `folder`/host.
pub fn making(layout: &Layout, folder: &str) -> String {
    let root = format!("{folder}/host");
    let mut script = format!("mkdir -p {root}; cd {root}\n");
    for (index, node) in layout.nodes.iter().enumerate() {
        let (path, layers) = (&node.path, format!("{folder}/layers{index}"));
        script += &match &node.kind {
            Kind::Folder => format!("mkdir {path}\n"),
            Kind::MountPoint(FileSystem::Disk) => {
                format!("mkdir {path} {layers}; mount --bind {layers} {path}\n")
            }
            Kind::MountPoint(FileSystem::Tmpfs) => {
                format!("mkdir {path}; mount -t tmpfs tmpfs {path}\n")
            }
            Kind::MountPoint(FileSystem::Overlay) => format!(
                "mkdir -p {path} {layers}/l {layers}/u {layers}/w\nmount -t overlay overlay \
                 -o lowerdir={layers}/l,upperdir={layers}/u,workdir={layers}/w {path}\n"
            ),
            Kind::File(content) => format!("printf {:?} >{path}\n", content.replace("ROOT", &root)),
            Kind::Link(target) => format!("ln -s {} {path}\n", target.replace("ROOT", &root)),
            Kind::Endpoint(Endpoint::Fifo) => format!("mkfifo {path}\n"),
            Kind::Endpoint(_) => continue,
        };
    }
    script
}

/// Commands that set owners and modes, and a time so old that any change to it shows.
pub fn finishing(layout: &Layout, folder: &str) -> String {
    let mut script = format!("cd {folder}/host\n");
    for node in &layout.nodes {
        let (path, Access { owner, group, mode }) = (&node.path, node.access);
        script += &format!("chown -h {owner}:{group} {path}");
        if !matches!(node.kind, Kind::Link(_)) {
            script += &format!("; chmod {mode:o} {path}");
        }
        script += "\n";
    }
    script + "touch -h -d 2001-01-01 . $(find .)\n"
}

enum Receiver {
    Fifo(File),
    Stream(UnixListener),
    Datagram(UnixDatagram),
}

#[derive(Debug, PartialEq)]
struct State {
    content: Vec<u8>,
    mode: u32,
    owner: (u32, u32),
    modified: (i64, i64),
}

pub struct Scratch {
    pub folder: String,
    pub layout: Layout,
    receivers: Vec<Receiver>,
    seen: BTreeMap<String, State>,
}

/// What happened on the host between two looks.
pub struct Events {
    /// Paths, and what about each has changed.
    pub changes: Vec<(String, &'static str)>,
    pub piped: bool,
    pub contacted: bool,
}

impl Scratch {
    pub fn make(layout: Layout, folder: String) -> Self {
        sh(&making(&layout, &folder));
        let receivers = layout.nodes.iter().filter_map(|node| match node.kind {
            Kind::Endpoint(kind) => Some(listen(kind, &format!("{folder}/host/{}", node.path))),
            _ => None,
        });
        let receivers = receivers.collect();
        sh(&finishing(&layout, &folder));
        let mut scratch = Self { folder, layout, receivers, seen: BTreeMap::new() };
        scratch.seen = scratch.states();
        scratch
    }

    pub fn path(&self, path: &str) -> String {
        format!("{}/host/{path}", self.folder)
    }

    fn states(&self) -> BTreeMap<String, State> {
        let (root, mut states) = (self.path(""), BTreeMap::new());
        let mut folders = vec![Path::new(&root).to_owned()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let about = path.symlink_metadata().unwrap();
                let content = match about.file_type() {
                    kind if kind.is_file() => fs::read(&path).unwrap(),
                    kind if kind.is_symlink() => {
                        path.read_link().unwrap().into_os_string().into_encoded_bytes()
                    }
                    _ => vec![],
                };
                let state = State {
                    content,
                    mode: about.mode(),
                    owner: (about.uid(), about.gid()),
                    modified: (about.mtime(), about.mtime_nsec()),
                };
                states.insert(path.strip_prefix(&root).unwrap().display().to_string(), state);
                folders.extend(about.is_dir().then_some(path));
            }
        }
        states
    }

    /// What has happened since the last call.
    pub fn look(&mut self) -> Events {
        let now = self.states();
        let before = std::mem::replace(&mut self.seen, now);
        let made = self.seen.keys().filter(|path| !before.contains_key(*path));
        let mut changes: Vec<_> = made.map(|path| (path.clone(), "made")).collect();
        for (path, old) in before {
            let what = match self.seen.get(&path) {
                None => "removed",
                Some(new) if new.content != old.content => "content",
                Some(new) if new.mode != old.mode => "mode",
                Some(new) if new.owner != old.owner => "owner",
                Some(new) if new.modified != old.modified => "time",
                Some(_) => continue,
            };
            changes.push((path, what));
        }
        let (mut events, buffer) =
            (Events { changes, piped: false, contacted: false }, &mut [0; 4096]);
        for receiver in &mut self.receivers {
            while match receiver {
                Receiver::Fifo(pipe) => pipe.read(buffer).is_ok(),
                Receiver::Stream(listener) => listener.accept().is_ok(),
                Receiver::Datagram(socket) => socket.recv(buffer).is_ok(),
            } {
                match receiver {
                    Receiver::Fifo(_) => events.piped = true,
                    _ => events.contacted = true,
                }
            }
        }
        events
    }

    /// What `matrix` did that it must not. It is documented to plant decoys in the home folder and
    /// the credential folders, so the times of those folders may move.
    pub fn disturbances(&mut self) -> Vec<String> {
        let events = self.look();
        let takes_decoys = |path: &str| {
            (is_within(path, HOME) || is_within(path, "dotfiles"))
                && Path::new(&self.path(path)).is_dir()
        };
        let changes = events.changes.iter().filter(|it| !(it.1 == "time" && takes_decoys(&it.0)));
        changes
            .map(|(path, what)| format!("{path} ({what})"))
            .chain(events.piped.then(|| "a FIFO got bytes".into()))
            .chain(events.contacted.then(|| "a socket was contacted".into()))
            .collect()
    }
}

fn listen(kind: Endpoint, path: &str) -> Receiver {
    match kind {
        Endpoint::Fifo => {
            let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
            Receiver::Fifo(rustix::fs::open(path, flags, Mode::empty()).unwrap().into())
        }
        Endpoint::Stream => {
            let listener = UnixListener::bind(path).unwrap();
            listener.set_nonblocking(true).unwrap();
            Receiver::Stream(listener)
        }
        Endpoint::Datagram => {
            let socket = UnixDatagram::bind(path).unwrap();
            socket.set_nonblocking(true).unwrap();
            Receiver::Datagram(socket)
        }
    }
}

impl Drop for Scratch {
    /// Mounts that pile up slow every later sandbox down. The lab removes whatever is left.
    fn drop(&mut self) {
        let mounted = self.layout.nodes.iter().filter(|it| matches!(it.kind, Kind::MountPoint(_)));
        for node in mounted.rev() {
            let _ = Command::new("busybox").args(["umount", "-l", &self.path(&node.path)]).status();
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}
