//! The changes that close a hole's ways through a pod's mounts, and leave `must_write` writable.

use std::path::{Path, PathBuf};

use super::Unfixable;
use super::described::{Change, Pod, Purpose, Step};
use super::field;
use super::rules::{Rule, Treatment, Writable};
use super::settings::{guard, removals};
use super::spelling::NOTHING;
use crate::model::edit::{Edit, Operation};
use crate::model::keys;
use crate::model::mount::{Mount, MountKind};
use crate::model::origin::Form;
use crate::model::results::Reached;
use crate::model::value::{Setting, Value};

const TOKEN_FOLDER: &str = "/run/secrets/kubernetes.io/serviceaccount";
/// The runtime mounts these, so they are no part of the root.
const OF_THE_RUNTIME: [&str; 3] = ["/dev", "/proc", "/sys"];
/// Past so many files, their whole mount goes.
const MOST_HIDDEN: usize = 4;

/// A mount, with the paths that were reached through it.
struct Way<'a> {
    key: &'static str,
    setting: &'a Setting,
    mount: Mount,
    reached: Vec<PathBuf>,
}

pub fn changes(pod: &Pod, rule: &Rule, reached: &[Reached]) -> Result<Vec<Change>, Unfixable> {
    let mut ways = ways(pod);
    let mut changes = Vec::new();
    if let Some(treatment) = rule.reached {
        for path in reached.iter().filter_map(|reached| reached.paths.first()) {
            let path = plain(path);
            match holder(&ways, &path) {
                Some(place) if !ways[place].reached.contains(&path) => {
                    ways[place].reached.push(path)
                }
                Some(_) => {}
                None => changes.extend(outside_mounts(pod, &path, treatment)?),
            }
        }
    }
    // What was reached is blamed first.
    let mut order = Vec::from_iter(ways.iter().enumerate());
    order.sort_by_key(|(_, way)| way.reached.is_empty());
    for (place, way) in order {
        let mut needed = Vec::from_iter(pod.must_write.iter().map(plain));
        needed.retain(|path| holder(&ways, path) == Some(place));
        let is_to_blame = rule.mounted_at.iter().any(|place| plain(place) == way.top());
        if is_to_blame && needed.contains(&way.top()) {
            return Err(Unfixable);
        }
        if !is_to_blame && way.reached.is_empty() && !is_named_by(rule, pod, &way.mount) {
            continue;
        }
        changes.extend(match rule.reached.unwrap_or(Treatment::Protect) {
            Treatment::Unmount => unmount(pod, way, &needed)?,
            Treatment::Hide => hide(pod, way, &needed)?,
            Treatment::Protect => protect(pod, way, &needed, rule.writable)?,
        });
    }
    Ok(changes)
}

/// The paths of `must_write` that lie in the image.
pub fn needed_in_root(pod: &Pod) -> Vec<String> {
    let ways = ways(pod);
    let mut paths = pod.must_write.clone();
    paths.retain(|path| holder(&ways, &plain(path)).is_none() && !is_the_runtimes(path));
    paths.iter().map(|path| path.display().to_string()).collect()
}

/// Those that not just any user can write, as any can in a new empty folder.
pub fn needed_with_an_owner(pod: &Pod) -> Vec<String> {
    let ways = ways(pod);
    let mut paths = pod.must_write.clone();
    paths.retain(|path| {
        holder(&ways, &plain(path)).is_none_or(|it| ways[it].mount.source.is_some())
    });
    paths.iter().map(|path| path.display().to_string()).collect()
}

fn ways<'a>(pod: &'a Pod) -> Vec<Way<'a>> {
    let mut ways = Vec::new();
    for key in ["volumes", "tmpfs"] {
        for setting in pod.settings.items(key) {
            let target = setting.value.as_text().unwrap_or_default().into();
            let tmpfs = Mount { kind: MountKind::Tmpfs, target, ..Mount::default() };
            let mount = setting.value.as_mount().cloned().unwrap_or(tmpfs);
            ways.push(Way { key, setting, mount, reached: Vec::new() });
        }
    }
    ways
}

/// Most images link /var/run to /run, and a path may be given by either.
fn plain(path: impl AsRef<Path>) -> PathBuf {
    match path.as_ref().strip_prefix("/var/run") {
        Ok(below) => Path::new("/run").join(below),
        Err(_) => path.as_ref().into(),
    }
}

/// The place of the innermost mount that holds the path.
fn holder(ways: &[Way], path: &Path) -> Option<usize> {
    let holding = (0..ways.len()).filter(|it| path.starts_with(plain(&ways[*it].mount.target)));
    holding.max_by_key(|it| ways[*it].mount.target.len())
}

fn is_the_runtimes(path: &Path) -> bool {
    OF_THE_RUNTIME.iter().any(|folder| path.starts_with(folder))
}

/// The list of what was reached is cut short, so a rule names the mounts that count in any case.
fn is_named_by(rule: &Rule, pod: &Pod, mount: &Mount) -> bool {
    let holds = |path: &String| mount.host_path().is_some_and(|it| Path::new(path).starts_with(it));
    let counts = match rule.writable {
        Some(Writable::Mounts) => true,
        Some(Writable::Shares | Writable::BeyondMustWrite) => mount.source.is_some(),
        None => false,
    };
    rule.holding.iter().any(holds)
        || counts && (!mount.read_only || has_writable_mounts(pod, mount))
}

/// `readOnly` does not reach the node's mounts below a folder, nor the roots that its /proc shows.
fn has_writable_mounts(pod: &Pod, mount: &Mount) -> bool {
    let mut shares = pod.exposure.iter().flat_map(|exposure| &exposure.shares);
    mount.host_path() == Some("/proc")
        || shares.any(|share| {
            share.came_along
                && share.writable
                && Path::new(&share.inside).starts_with(&mount.target)
        })
}

/// For a path that none of the pod's own mounts holds.
fn outside_mounts(pod: &Pod, path: &Path, treatment: Treatment) -> Result<Vec<Change>, Unfixable> {
    let first_in_proc = path.strip_prefix("/proc").ok().and_then(|below| below.iter().next());
    let is_of_a_process =
        first_in_proc.is_some_and(|it| it.to_string_lossy().parse::<u32>().is_ok());
    let unset = |key| removals(pod, keys::named(key), |mode| mode.as_text() != Some("private"));
    if path.starts_with(TOKEN_FOLDER) {
        return guard(pod, keys::named("service_account_token"), &Value::Flag(false));
    } else if is_of_a_process {
        return Ok(unset("pid"));
    } else if path.starts_with("/dev/shm") {
        return Ok(unset("ipc"));
    }
    match treatment {
        _ if is_the_runtimes(path) => Ok(Vec::new()),
        Treatment::Unmount => Ok(Vec::new()),
        Treatment::Hide => {
            let cause = format!("the image's {}", path.display());
            Ok(Vec::from_iter(pod.change(&mask(path)).map(|change| Change { cause, ..change })))
        }
        Treatment::Protect if pod.must_write.iter().any(|it| path.starts_with(it)) => {
            Err(Unfixable)
        }
        Treatment::Protect => guard(pod, keys::named("read_only"), &Value::Flag(true)),
    }
}

fn mask(path: &Path) -> Edit {
    addition(Mount { read_only: true, ..Mount::bind(NOTHING, path.display().to_string()) })
}

fn addition(mount: Mount) -> Edit {
    Edit { key: keys::named("volumes"), operation: Operation::Add(Value::Mount(mount)) }
}

impl Way<'_> {
    fn top(&self) -> PathBuf {
        plain(&self.mount.target)
    }

    fn removal(&self) -> Edit {
        Edit { key: keys::named(self.key), operation: Operation::Remove(self.setting.clone()) }
    }

    /// A further mount of what it has at the path.
    fn part(&self, path: &Path, read_only: bool) -> Edit {
        let below = path.strip_prefix(self.top()).unwrap_or(path);
        let joined = |top: &str| Path::new(top).join(below).display().to_string();
        let source = self.mount.host_path().map(joined).or(self.mount.source.clone());
        let target = joined(&self.mount.target);
        addition(Mount { source, target, read_only, written_source: None, ..self.mount.clone() })
    }

    /// The edits, in the file that has the mount, with the mount as their cause.
    fn change(&self, pod: &Pod, edits: &[Edit]) -> Result<Option<Change>, Unfixable> {
        let is_a_field = self.setting.origin.form == Form::Manifest;
        let spelled = |edit: &Edit| {
            // A key can name a part of the node's folder, and of no other volume.
            let is_part = matches!(edit.operation, Operation::Add(_))
                && edit.mount().is_some_and(|mount| mount.host_path().is_none());
            match is_a_field {
                true => pod.of_fields(edit).ok_or(Unfixable),
                false if is_part => Err(Unfixable),
                false => pod.of_key(edit).ok_or(Unfixable),
            }
        };
        let mut change = Change { steps: Vec::new(), ..spelled(&self.removal())? };
        for edit in edits {
            change.steps.extend(spelled(edit)?.steps);
        }
        if !edits.contains(&self.removal()) {
            change.purpose = Purpose::RemovesAGrant;
        }
        Ok((!edits.is_empty()).then_some(change))
    }
}

/// What has to stay writable in it is mounted by itself.
fn unmount(pod: &Pod, way: &Way, needed: &[PathBuf]) -> Result<Option<Change>, Unfixable> {
    let is_needed = |path: &PathBuf| needed.iter().any(|it| path.starts_with(it));
    if is_needed(&way.top()) || way.reached.iter().any(is_needed) {
        return Err(Unfixable);
    }
    let mut edits = vec![way.removal()];
    edits.extend(needed.iter().map(|path| way.part(path, false)));
    let mut change = way.change(pod, &edits)?;
    if !needed.is_empty()
        && let Some(Change { steps, .. }) = &mut change
        && let Step::Field(removal) = &mut steps[0]
    {
        removal.operation = field::Operation::RemoveMount { volume: None };
    }
    Ok(change)
}

fn hide(pod: &Pod, way: &Way, needed: &[PathBuf]) -> Result<Option<Change>, Unfixable> {
    // Such as a Secret, which has nothing else in it.
    let is_only_handed_in = way.mount.read_only && way.mount.host_path().is_none();
    let is_too_much = way.reached.len() > MOST_HIDDEN || way.reached.contains(&way.top());
    if needed.is_empty() && (is_only_handed_in || is_too_much) {
        return unmount(pod, way, needed);
    }
    if way.reached.iter().any(|path| needed.contains(path)) {
        return Err(Unfixable);
    }
    way.change(pod, &Vec::from_iter(way.reached.iter().map(|path| mask(path))))
}

fn protect(
    pod: &Pod,
    way: &Way,
    needed: &[PathBuf],
    writable: Option<Writable>,
) -> Result<Option<Change>, Unfixable> {
    if !needed.is_empty() && matches!(writable, Some(Writable::Shares | Writable::Mounts)) {
        return Err(Unfixable);
    }
    let mut edits = Vec::new();
    if !needed.contains(&way.top()) {
        let is_empty_folder =
            way.setting.origin.form != Form::Manifest && way.mount.source.is_none();
        if way.mount.read_only || is_empty_folder || has_writable_mounts(pod, &way.mount) {
            return unmount(pod, way, needed);
        }
        let new = Value::Mount(Mount { read_only: true, ..way.mount.clone() });
        let operation = Operation::Replace { old: way.setting.clone(), new };
        edits.push(Edit { key: keys::named(way.key), operation });
        edits.extend(needed.iter().map(|path| way.part(path, false)));
    }
    for path in way.reached.iter().filter(|_| writable != Some(Writable::BeyondMustWrite)) {
        if needed.iter().any(|it| it.starts_with(path)) {
            return Err(Unfixable);
        }
        let Some(top) = needed.iter().find(|it| path.starts_with(it)) else { continue };
        // A folder above a mount could be renamed away, so the uppermost is mounted.
        let uppermost = path.ancestors().find(|it| it.parent() == Some(top)).unwrap_or(path);
        let cover = way.part(uppermost, true);
        if !edits.contains(&cover) {
            edits.push(cover);
        }
    }
    way.change(pod, &edits)
}
