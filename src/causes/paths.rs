//! Paths as they can be committed: as the user wrote them, or from a folder that every machine has.

use std::path::{Component, Path, PathBuf};

use crate::load::source;
use crate::model::mount::{Mount, MountKind};
use crate::model::origin::Origin;
use crate::model::value::{Setting, Value};

/// How one kind of file writes paths.
pub struct Paths {
    /// Where its relative paths start.
    pub folder: PathBuf,
    pub folder_name: &'static str,
    pub home_name: &'static str,
    /// The file has no name for either.
    pub stays_absolute: bool,
    /// Keeps the file's reader from expanding anything in the text.
    pub escape: fn(&str) -> String,
    /// Whether what was written there can be written again in this file.
    pub can_repeat: fn(&Self, &Origin) -> bool,
}

/// As target files and Compose have it.
pub fn double_dollars(text: &str) -> String {
    text.replace('$', "$$")
}

impl Paths {
    /// The value, with text that is fit for the file.
    pub fn written(&self, value: &Value) -> Value {
        match value {
            Value::Mount(mount) => Value::Mount(self.mount(mount)),
            Value::List(items) => {
                let item = |item: &Setting| Setting::new(self.written(&item.value), &item.origin);
                Value::List(items.iter().map(item).collect())
            }
            Value::Text(text) => match text.strip_prefix("seccomp=/") {
                Some(path) => Value::Text(format!("seccomp={}", self.path(&format!("/{path}")))),
                None => value.clone(),
            },
            _ => value.clone(),
        }
    }

    fn mount(&self, mount: &Mount) -> Mount {
        let source = mount.source.as_deref().map(|source| match &mount.written_source {
            Some(written) if self.is_repeated(&written.value, &written.origin) => {
                written.value.clone()
            }
            _ if mount.kind == MountKind::Bind => self.path(source),
            _ => (self.escape)(source),
        });
        Mount { source, target: (self.escape)(&mount.target), ..mount.clone() }
    }

    /// Without a variable, `path` names it as well. In the short form a bare name would be a volume.
    fn is_repeated(&self, written: &str, origin: &Origin) -> bool {
        let is_telling = written.contains('$') || written.starts_with(['.', '~', '{']);
        is_telling && (self.can_repeat)(self, origin)
    }

    fn path(&self, absolute: &str) -> String {
        if self.stays_absolute {
            return (self.escape)(absolute);
        }
        let path = Path::new(absolute);
        let repository = source::repository_of(&self.folder).unwrap_or(&self.folder);
        // The root holds everything, and so says nothing about where a path belongs.
        let holds_it = |folder: &Path| folder.parent().is_some() && path.starts_with(folder);
        if holds_it(repository) {
            return self.below(self.folder_name, &relative(&self.folder, path));
        }
        match std::env::home_dir() {
            Some(home) if holds_it(&home) => self.below(self.home_name, &relative(&home, path)),
            _ => (self.escape)(absolute),
        }
    }

    fn below(&self, name: &str, rest: &Path) -> String {
        let is_above = rest.starts_with("..");
        match (self.escape)(&rest.display().to_string()) {
            rest if rest.is_empty() => name.into(),
            rest if is_above && name == "." => rest,
            rest => format!("{name}/{rest}"),
        }
    }
}

/// The way from one absolute path to another.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let common = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(common).map(|_| Component::ParentDir);
    up.chain(to.components().skip(common)).collect()
}
