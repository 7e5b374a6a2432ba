//! Fits the guards of a remedy to one sandbox, so that what it has to write stays writable.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::covers;
use super::fix::{Chore, Fix, Remark};
use super::mounts::{Mounts, tmpfs_points};
use crate::load::source;
use crate::model::attempt::Attempt;
use crate::model::edit::{Edit, Operation};
use crate::model::engine::EngineKind;
use crate::model::keys;
use crate::model::mount::MountKind;
use crate::model::posture::Posture;
use crate::model::value::{Setting, Value};

/// In any image, every user may write in these.
const OPEN_TO_ALL: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// The engine mounts it by itself.
const DEVICES: &str = "/dev";
const WRITABLE_BY_OTHERS: u32 = 0o002;

pub struct Guards<'a> {
    posture: &'a Posture,
    must_write: &'a [PathBuf],
    mounts: Mounts<'a>,
}

/// Where a path inside is kept.
enum Home<'a> {
    Image,
    Host(PathBuf),
    /// An item of `tmpfs`.
    Tmpfs(&'a Setting),
    Volume,
    /// A tmpfs that is no such item.
    Memory,
}

impl<'a> Guards<'a> {
    pub fn new(posture: &'a Posture, must_write: &'a [PathBuf]) -> Self {
        Self { posture, must_write, mounts: Mounts::new(posture, must_write) }
    }

    /// The guards of one of the attempt's remedies. None as for `keeping_writable`.
    pub(super) fn fit(
        &self,
        mut edits: Vec<Edit>,
        attempt: &Attempt,
        engine: EngineKind,
    ) -> Option<Fix> {
        self.prefer_the_owner(&mut edits);
        self.keeping_writable(self.sparing_roots_rights(edits, attempt), engine)
    }

    /// Where a user is set, it becomes the one who owns the folders in which the sandbox writes.
    pub fn prefer_the_owner(&self, edits: &mut [Edit]) {
        for edit in edits.iter_mut().filter(|edit| edit.key.name == "user") {
            if let (Operation::Set(user), Some(owner)) = (&mut edit.operation, self.owner()) {
                *user = Value::Text(owner);
            }
        }
    }

    /// The edits, and whatever `must_write` needs beside them. None if nothing in the file would do.
    pub(super) fn keeping_writable(&self, edits: Vec<Edit>, engine: EngineKind) -> Option<Fix> {
        let new = |name: &str| edits.iter().find(|edit| edit.key.name == name)?.new_value();
        let user = new("user").and_then(Value::as_text).map(String::from);
        let is_read_only = new("read_only").is_some();
        let mut fix = Fix::of(edits);
        for path in self.must_write {
            let is_open = OPEN_TO_ALL.iter().any(|open| path == Path::new(open));
            let user = user.as_deref().filter(|_| !is_open);
            match (self.home_of(path), user) {
                (Home::Image, user) if user.is_some() || is_read_only => {
                    let options =
                        user.map(|user| format!(":{}", engine.tmpfs_option_for(id_of(user))));
                    fix.edits.push(tmpfs(format!(
                        "{}{}",
                        path.display(),
                        options.unwrap_or_default()
                    )));
                    if !is_open {
                        fix.remarks.push(Remark::Hides(path.clone()));
                    }
                }
                (Home::Tmpfs(item), Some(user)) => {
                    fix.edits.extend(with_option(item, &engine.tmpfs_option_for(id_of(user))))
                }
                (Home::Host(path), Some(user)) if !may_write(user, &path) => {
                    // Nobody should be told to give away a folder of the system's.
                    let here = std::env::current_dir().ok()?;
                    let project = source::repository_of(&here).unwrap_or(&here);
                    project.parent().filter(|_| path.starts_with(project))?;
                    fix.chores.push(Chore::Give { path, user: user.into() });
                }
                (Home::Volume, Some(_)) => return None,
                _ => {}
            }
        }
        Some(fix)
    }

    /// None if it is root.
    fn owner(&self) -> Option<String> {
        let shares = self.posture.mounts().filter(|mount| mount.is_writable_bind());
        let shared = shares.filter_map(|mount| Path::new(mount.host_path()?).metadata().ok());
        let mut all = self.written_on_host().chain(shared.filter(Metadata::is_dir));
        let found = all.find(|found| found.uid() != 0)?;
        let group = if found.gid() == 0 { found.uid() } else { found.gid() };
        Some(format!("{}:{group}", found.uid()))
    }

    fn written_on_host(&self) -> impl Iterator<Item = Metadata> {
        self.must_write.iter().filter_map(|path| match self.home_of(path) {
            Home::Host(path) => path.metadata().ok(),
            _ => None,
        })
    }

    /// With no capability, root cannot write in another's folder. Then only those go with which
    /// the attempt's control is open.
    fn sparing_roots_rights(&self, mut edits: Vec<Edit>, attempt: &Attempt) -> Vec<Edit> {
        let drops_all = |edit: &Edit| {
            edit.key.name == "cap_drop" && edit.new_value().and_then(Value::as_text) == Some("ALL")
        };
        let used = attempt.control.as_ref().map_or(&[][..], |it| it.posture.items("cap_add"));
        let is_anothers = |found: Metadata| found.uid() != 0;
        if edits.iter().any(drops_all)
            && !used.is_empty()
            && self.written_on_host().any(is_anothers)
        {
            edits.retain(|edit| !drops_all(edit));
            for item in used {
                let operation = Operation::Add(item.value.clone());
                edits.push(Edit { key: keys::named("cap_drop"), operation });
            }
        }
        edits
    }

    fn home_of(&self, path: &Path) -> Home<'a> {
        let mount = self.mounts.holder(path).and_then(Edit::mount);
        for (item, point) in self.posture.items("tmpfs").iter().zip(tmpfs_points(self.posture)) {
            if path.starts_with(point) && mount.is_none_or(|it| point.starts_with(&it.target)) {
                return Home::Tmpfs(item);
            }
        }
        match mount {
            None if path.starts_with(DEVICES) => Home::Memory,
            None => Home::Image,
            Some(mount) if mount.kind == MountKind::Tmpfs => Home::Memory,
            Some(mount) => covers::on_host(mount, path).map_or(Home::Volume, Home::Host),
        }
    }
}

/// The same items of `tmpfs`, and the engine's own, with no leave to run programs.
pub fn without_exec(posture: &Posture, engine: EngineKind) -> Vec<Edit> {
    let mut edits = Vec::new();
    for item in posture.items("tmpfs") {
        let options = Vec::from_iter(tmpfs_options(item));
        if options.contains(&"exec") {
            let path = item.value.as_text().and_then(|it| it.split(':').next()).unwrap_or_default();
            let changed = options.iter().map(|it| if *it == "exec" { "noexec" } else { it });
            edits.push(replaced(item, format!("{path}:{}", Vec::from_iter(changed).join(","))));
        } else if engine.runs_programs_from_any_tmpfs() {
            edits.extend(with_option(item, "noexec"));
        }
    }
    for path in engine.own_tmpfs() {
        let is_taken = tmpfs_points(posture).any(|point| point == Path::new(path))
            || posture.mounts().any(|mount| mount.target == *path);
        if !is_taken {
            edits.push(tmpfs(format!("{path}:noexec")));
        }
    }
    edits
}

pub fn tmpfs_options(item: &Setting) -> impl Iterator<Item = &str> {
    let options = item.value.as_text().and_then(|text| text.split_once(':'));
    options.into_iter().flat_map(|(_, options)| options.split(','))
}

fn tmpfs(item: String) -> Edit {
    Edit { key: keys::named("tmpfs"), operation: Operation::Add(Value::Text(item)) }
}

fn replaced(old: &Setting, new: String) -> Edit {
    let operation = Operation::Replace { old: old.clone(), new: Value::Text(new) };
    Edit { key: keys::named("tmpfs"), operation }
}

/// None if it has an option of that name.
fn with_option(item: &Setting, option: &str) -> Option<Edit> {
    let name = |option: &str| option.split('=').next().map(String::from);
    if tmpfs_options(item).any(|old| name(old) == name(option)) {
        return None;
    }
    let old = item.value.as_text()?;
    let separator = if old.contains(':') { ',' } else { ':' };
    Some(replaced(item, format!("{old}{separator}{option}")))
}

fn id_of(user: &str) -> &str {
    user.split(':').next().unwrap_or_default()
}

fn may_write(user: &str, path: &Path) -> bool {
    let Ok(found) = path.metadata() else { return true };
    found.uid().to_string() == id_of(user) || found.mode() & WRITABLE_BY_OTHERS != 0
}
