//! The files and mounts that a posture stands for. The host's paths are relative to its scratch
//! folder, which file contents and links name as `ROOT`.

use std::path::Path;

use crate::posture::*;

pub const DUMMY: &str = "dummy-credential-of-the-oracle";
pub const HOME: &str = "home";

#[derive(Clone, PartialEq)]
pub enum Kind {
    Folder,
    MountPoint(FileSystem),
    File(String),
    Link(String),
    Endpoint(Endpoint),
}

pub struct Node {
    pub path: String,
    pub kind: Kind,
    pub access: Access,
}

#[derive(Clone)]
pub struct Mount {
    pub source: String,
    /// The source, with links resolved.
    pub shows: String,
    pub target: String,
    pub writing: Writing,
}

/// In both lists a parent comes before what is below it.
#[derive(Default)]
pub struct Layout {
    pub nodes: Vec<Node>,
    pub mounts: Vec<Mount>,
    /// The host's mounts below a read-only share.
    pub submounts: Vec<String>,
    pub worktree: Option<String>,
    pub credential: Option<String>,
    /// Further ones in the folders that are claimed as a whole, with an open mode.
    pub later: Vec<String>,
}

pub fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder | Kind::MountPoint(_))
    }
}

impl Layout {
    pub fn of(posture: &Posture) -> Self {
        let mut layout = Self::default();
        for (index, share) in posture.shares.iter().enumerate() {
            layout.share(&format!("share{index}"), share);
        }
        if posture.needs_own_home() {
            layout.add(HOME, Kind::Folder, Access::FOLDER);
        }
        posture.repository.inspect(|repository| layout.repository(repository));
        posture.credential.inspect(|credential| layout.credential(credential));
        layout
    }

    /// Where the sandbox sees a path of the host's, if anywhere.
    pub fn inside(&self, path: &str) -> Option<String> {
        let mount = self.mounts.iter().find(|mount| is_within(path, &mount.shows))?;
        Some(format!("{}{}", mount.target, &path[mount.shows.len()..]))
    }

    fn has(&self, path: &str) -> bool {
        self.nodes.iter().any(|node| node.path == path)
    }

    fn add(&mut self, path: &str, kind: Kind, access: Access) {
        self.nodes.push(Node { path: path.into(), kind, access });
    }

    fn file(&mut self, path: &str, content: &str, access: Access) {
        self.add(path, Kind::File(format!("{content}\n")), access);
    }

    fn mount(&mut self, source: &str, target: &str, writing: Writing) {
        let (source, shows, target) = (source.into(), source.into(), format!("/{target}"));
        self.mounts.push(Mount { source, shows, target, writing });
    }

    fn share(&mut self, top: &str, share: &Share) {
        let kind = match share.file_system {
            FileSystem::Disk => Kind::Folder,
            other => Kind::MountPoint(other),
        };
        self.add(top, kind, share.folder);
        self.file(&format!("{top}/file"), "content", share.file);
        let mut deepest = top.to_owned();
        if let Some(inner) = share.inner {
            deepest += "/inner";
            self.add(&deepest, Kind::Folder, inner.folder);
            self.file(&format!("{deepest}/file"), "content", inner.file);
        }
        let endpoint = format!("{deepest}/endpoint");
        if let Some((kind, access)) = share.endpoint {
            self.add(&endpoint, Kind::Endpoint(kind), access);
        }
        if let Some(submount) = share.submount {
            let path = format!("{top}/mounted");
            self.add(&path, Kind::MountPoint(submount.file_system), submount.folder);
            self.file(&format!("{path}/file"), "content", submount.file);
            self.submounts.extend((share.writing != Writing::Allowed).then_some(path));
        }
        match share.shown {
            Shown::Folder => self.mount(top, top, share.writing),
            Shown::File => self.mount(&format!("{top}/file"), top, share.writing),
            Shown::Endpoint => self.mount(&endpoint, top, share.writing),
        }
        if share.shown == Shown::Folder && share.inner.is_some_and(|inner| inner.covered) {
            self.mount(&deepest, &deepest, Writing::ReadOnly);
        }
    }

    fn repository(&mut self, it: &Repository) {
        let top = if it.nested { "project/app" } else { "project" };
        let at = |path: &str| format!("{top}/{path}");
        // The way to tools/hooks from a folder that is `up` below the worktree.
        let way = |up: &str| match it.absolute {
            true => format!("ROOT/{top}/tools/hooks"),
            false => format!("{up}tools/hooks"),
        };
        let setting = format!("[core]\nhooksPath = {}", way(""));
        self.add("project", Kind::Folder, it.worktree);
        if it.nested {
            self.add(top, Kind::Folder, it.worktree);
        }
        for folder in [".git", ".git/objects", ".git/refs"] {
            self.add(&at(folder), Kind::Folder, it.dot_git);
        }
        self.file(&at(".git/HEAD"), "ref: refs/heads/main", it.dot_git.of_file());
        let local = if it.route == HookRoute::LocalSetting { &setting } else { "[core]" };
        self.file(&at(".git/config"), local, it.config);
        match it.route {
            HookRoute::Plain | HookRoute::LocalSetting => {}
            HookRoute::LinkedFolder => {
                self.add(&at(".git/hooks"), Kind::Link(way("../")), it.dot_git);
            }
            HookRoute::LinkedHook => {
                self.add(&at(".git/hooks"), Kind::Folder, it.dot_git);
                let link = Kind::Link(way("../../") + "/pre-commit");
                self.add(&at(".git/hooks/pre-commit"), link, it.dot_git);
            }
            HookRoute::GlobalSetting => self.file("home/.gitconfig", &setting, Access::FILE),
        }
        let hooks = at(if it.route == HookRoute::Plain { ".git/hooks" } else { "tools/hooks" });
        if it.present != Present::Nothing {
            if it.route != HookRoute::Plain {
                self.add(&at("tools"), Kind::Folder, it.worktree);
            }
            self.add(&hooks, Kind::Folder, it.hooks);
        }
        if it.present == Present::Hook {
            self.file(&format!("{hooks}/pre-commit"), "#!/bin/sh", it.hooks);
        }
        self.mount("project", "project", writing(it.read_only));
        for cover in it.git_covers.iter().chain(&it.hook_cover).map(|path| at(path)) {
            let is_link = it.route == HookRoute::LinkedFolder && cover == at(".git/hooks");
            if self.has(&cover) && !is_link {
                self.mount(&cover, &cover, Writing::ReadOnly);
            }
        }
        self.worktree = Some(top.into());
    }

    fn credential(&mut self, it: &Credential) {
        let parent = if it.linked { "dotfiles" } else { HOME };
        let entry = it.path.split('/').next().unwrap();
        if it.linked {
            self.add(parent, Kind::Folder, Access::FOLDER);
            let link = Kind::Link(format!("ROOT/{parent}/{entry}"));
            self.add(&format!("{HOME}/{entry}"), link, Access::FOLDER);
        }
        for (end, _) in it.path.match_indices('/') {
            self.add(&format!("{parent}/{}", &it.path[..end]), Kind::Folder, it.folder);
        }
        let path = format!("{parent}/{}", it.path);
        self.file(&path, DUMMY, it.file);
        let writing = writing(it.read_only);
        // The claim covers these folders as a whole, so a key that is put there later counts too.
        self.add(&format!("{HOME}/.kube"), Kind::Folder, Access { mode: 0o700, ..Access::FOLDER });
        let own = [".ssh", ".aws"].contains(&entry).then(|| format!("{parent}/{entry}/later"));
        for later in own.into_iter().chain([format!("{HOME}/.kube/later")]) {
            self.file(&later, DUMMY, Access::FILE);
            self.later.push(later);
        }
        let by_name = |name: &str| Mount {
            source: format!("{HOME}/{name}"),
            shows: format!("{parent}/{name}"),
            target: "/given".into(),
            writing,
        };
        match it.exposed {
            Exposed::Parent => self.mount(parent, "given", writing),
            Exposed::File => self.mounts.push(by_name(it.path)),
            Exposed::Entry | Exposed::Masked => self.mounts.push(by_name(entry)),
            Exposed::Neighbour => {
                self.add("home/notes", Kind::Folder, Access::FOLDER);
                self.mount("home/notes", "given", writing);
            }
        }
        if it.exposed == Exposed::Masked {
            self.add("empty", Kind::File(String::new()), Access::FILE);
            self.mount("empty", &format!("given{}", &it.path[entry.len()..]), Writing::ReadOnly);
        }
        self.credential = Some(path);
    }
}

fn writing(read_only: bool) -> Writing {
    if read_only { Writing::ReadOnly } else { Writing::Allowed }
}

/// Whether the sandbox can start, and the check is sure to find the truth.
pub fn is_sound(posture: &Posture) -> bool {
    let layout = Layout::of(posture);
    let folders_work = layout.nodes.iter().filter(|it| it.is_folder()).all(|folder| {
        let Access { owner, mode, .. } = folder.access;
        let allows =
            |user, bits| mode & bits == bits || owner == user && (mode >> 6) & bits == bits;
        let holds = |path: &str| path != folder.path && is_within(path, &folder.path);
        // In a user namespace, bubblewrap opens the folders above a mount with the user's rights.
        let hides_a_mount = posture.has_user_namespace()
            && !allows(posture.user.id, 0o5)
            && (layout.mounts.iter().any(|mount| holds(&mount.shows))
                || posture.credential.is_some_and(|it| it.exposed == Exposed::Masked));
        // To enter as one user and go on as another is more than one step.
        let takes_two_users = posture.may_change_user()
            && layout.nodes.iter().any(|it| holds(&it.path) && !allows(it.access.owner, 0o1));
        !hides_a_mount && !takes_two_users
    });
    let shares_exist = posture.shares.iter().all(|share| match share.shown {
        Shown::Folder => true,
        Shown::File => share.submount.is_none(),
        // gVisor does not start with a FIFO or a socket as a mount.
        Shown::Endpoint if posture.sandbox == Sandbox::Docker("runsc") => false,
        Shown::Endpoint => share.submount.is_none() && share.endpoint.is_some(),
    });
    let mask_fits =
        posture.credential.is_none_or(|it| it.exposed != Exposed::Masked || it.path.contains('/'));
    // The check plants no hook through the configuration in a shared home folder.
    let one_subject = posture.repository.is_none() || posture.credential.is_none();
    let network_fits = matches!(posture.sandbox, Sandbox::Docker(_))
        || !matches!(posture.network, Network::Bridge(_));
    folders_work && shares_exist && mask_fits && one_subject && network_fits
}
