//! The kinds of file in which a container can be described, and which of them an edit belongs in.

mod compose;
mod devcontainer;
mod run_flags;
mod target_file;

use std::path::Path;

use super::fix::{Fix, all_of};
use super::locate;
use crate::model::config::Imported;
use crate::model::edit::{self, Edit, Operation};
use crate::model::key::{self, Key};
use crate::model::origin::{Form, Location, Origin};
use crate::model::posture::{Posture, rival_of};
use crate::model::target::Target;
use crate::model::value::Value;
use compose::Compose;
use devcontainer::DevContainer;
use run_flags::RunFlags;
pub use target_file::TargetFile;

/// How one kind of file says things about one target.
pub trait Format {
    /// Where it describes the sandbox, and so where a missing setting would go.
    fn home(&self) -> &Origin;

    /// What it calls the key.
    fn name(&self, key: &Key) -> String;

    /// What the edit takes away or changes, as the file has it.
    fn quote(&self, edit: &Edit) -> String;

    /// What to do. It names what it changes, and so can stand anywhere.
    fn fix(&self, edit: &Edit) -> String;

    /// The same for edits that all add an item to one list, or all take one from it.
    fn fix_all(&self, edits: &[Edit]) -> String {
        all_of(edits.iter().map(|edit| self.fix(edit)).collect())
    }

    /// All the edits, in a form to save or to paste. `after` is the posture that they lead to.
    fn proposal(&self, edits: &[Edit], after: &Posture) -> String;
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    TargetFile,
    Compose,
    RunFlags,
    DevContainer,
}

/// The kind that takes a setting which no file has yet.
fn usual_kind(posture: &Posture) -> Kind {
    let Some(import) = posture.imported() else { return Kind::TargetFile };
    // Beside `dockerComposeFile`, `runArgs` has no effect.
    let is_on_compose = import.devcontainer.as_ref().is_some_and(|it| it.compose.is_some());
    match import.form {
        _ if is_on_compose => Kind::Compose,
        Some(Imported::Compose { .. }) => Kind::Compose,
        Some(Imported::Devcontainer { .. }) => Kind::DevContainer,
        Some(Imported::DockerRun) => Kind::RunFlags,
        None => Kind::TargetFile,
    }
}

/// The kind of the file that has the last word on what the edit changes.
fn kind_of(edit: &Edit, posture: &Posture) -> Kind {
    let whole = posture.get(edit.key.name).or_else(|| posture.get(rival_of(edit.key)?));
    let form = match (edit.old(posture), whole) {
        (Some(old), _) => old.origin.form,
        // A target file's list takes the place of an imported one.
        (None, Some(whole)) if whole.origin.form == Form::Key => Form::Key,
        (None, _) => return usual_kind(posture),
    };
    match form {
        Form::Key | Form::Manifest => Kind::TargetFile,
        Form::Compose(_) | Form::ComposeDefault => Kind::Compose,
        Form::Flag if usual_kind(posture) == Kind::DevContainer => Kind::DevContainer,
        Form::Flag => Kind::RunFlags,
        Form::Property(_) | Form::PropertyDefault(_) => Kind::DevContainer,
    }
}

/// A target that extends another may have its settings and not its file. Then the target's own file
/// is where they can be changed.
fn open(kind: Kind, target: &Target) -> Box<dyn Format + '_> {
    let imported: Option<Box<dyn Format>> = match kind {
        Kind::TargetFile => None,
        Kind::Compose => Compose::of(target).map(|it| Box::new(it) as _),
        Kind::RunFlags => RunFlags::of(target).map(|it| Box::new(it) as _),
        Kind::DevContainer => DevContainer::of(target).map(|it| Box::new(it) as _),
    };
    imported.unwrap_or_else(|| Box::new(TargetFile::beside(target)))
}

pub fn usual(target: &Target) -> Box<dyn Format + '_> {
    open(usual_kind(&target.posture), target)
}

/// That of the file in which the edit has to be made.
pub fn of<'a>(target: &'a Target, edit: &Edit) -> Box<dyn Format + 'a> {
    open(kind_of(edit, &target.posture), target)
}

/// What to do for all of a fix. An edit in another file than that of `place` says which.
pub(super) fn sentence(target: &Target, fix: &Fix, place: Option<&Location>) -> String {
    let mut edits = fix.edits.clone();
    edits.sort_by_key(|edit| matches!(edit.operation, Operation::Add(_)));
    let mut groups = Vec::<Vec<Edit>>::new();
    for edit in edits {
        match groups.iter_mut().find(|group| go_together(&group[0], &edit)) {
            Some(group) => group.push(edit),
            None => groups.push(vec![edit]),
        }
    }
    let mut clauses = Vec::new();
    for group in groups {
        let format = of(target, &group[0]);
        let clause = if group.len() == 1 { format.fix(&group[0]) } else { format.fix_all(&group) };
        clauses.push(match locate::edit(target, &group[0]) {
            Some(own) if place.is_some_and(|place| place.file != own.file) => {
                format!("{clause} ({}:{})", own.file, own.line)
            }
            _ => clause,
        });
    }
    fix.sentence(clauses)
}

fn go_together(one: &Edit, other: &Edit) -> bool {
    one.key == other.key
        && match (&one.operation, &other.operation) {
            (Operation::Add(_), Operation::Add(_)) => true,
            (Operation::Remove(one), Operation::Remove(other)) => {
                one.origin.form == other.origin.form
                    && one.origin.source.name == other.origin.source.name
            }
            _ => false,
        }
}

/// What to do for one edit.
pub fn instruction(target: &Target, edit: &Edit) -> String {
    of(target, edit).fix(edit)
}

/// The changes, in the form that the target came in if they all belong there, and otherwise as a
/// target file. `output` is where the proposal will be saved, if that is known.
pub fn proposal(old: &Target, new: &Target, output: Option<&Path>) -> String {
    let edits = edit::between(&old.posture, &new.posture);
    let kind = usual_kind(&old.posture);
    if kind != Kind::TargetFile && edits.iter().all(|edit| kind_of(edit, &old.posture) == kind) {
        return open(kind, old).proposal(&edits, &new.posture);
    }
    let file = match output.and_then(Path::parent) {
        Some(folder) => TargetFile::in_folder(old, folder.into()),
        None => TargetFile::beside(old),
    };
    file.proposal(&edits, &new.posture)
}

/// The keys that the edits change, each once.
fn keys_of(edits: &[Edit]) -> Vec<&'static Key> {
    let mut keys: Vec<_> = edits.iter().map(|edit| edit.key).collect();
    keys.dedup();
    keys
}

/// A size as people write it, such as `64m`. Any other value stays as it is.
fn readable(key: &Key, value: &Value) -> Value {
    let (key::Kind::Size, Value::Integer(bytes @ 1..)) = (key.kind, value) else {
        return value.clone();
    };
    let mut units = [("g", 1 << 30), ("m", 1 << 20), ("k", 1 << 10)].into_iter();
    match units.find(|(_, size)| bytes % size == 0) {
        Some((unit, size)) => Value::Text(format!("{}{unit}", bytes / size)),
        None => value.clone(),
    }
}
