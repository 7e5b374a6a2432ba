//! All that a person has to do to close one hole, and the sentence that says it.

use std::path::{Path, PathBuf};

use crate::load::source;
use crate::model::edit::Edit;
use crate::text::listed;

#[derive(Default)]
pub struct Fix {
    pub edits: Vec<Edit>,
    /// What the edits need of the host's files.
    pub chores: Vec<Chore>,
    pub remarks: Vec<Remark>,
}

/// What to know before making the edits.
#[derive(PartialEq)]
pub enum Remark {
    Needs(String),
    /// A new tmpfs covers this folder of the image.
    Hides(PathBuf),
    /// A rule that matches nothing may be mistyped, and so is never proved.
    OutlivesRule,
}

#[derive(PartialEq)]
pub enum Chore {
    /// The engine cannot make a mount point in a read-only mount.
    MakeFolder(PathBuf),
    MakeFile(PathBuf),
    Give {
        path: PathBuf,
        user: String,
    },
}

impl Fix {
    pub fn of(edits: Vec<Edit>) -> Self {
        Self { edits, ..Self::default() }
    }

    pub fn extend(&mut self, other: Self) {
        for edit in other.edits {
            if !self.edits.contains(&edit) {
                self.edits.push(edit);
            }
        }
        for chore in other.chores {
            if !self.chores.contains(&chore) {
                self.chores.push(chore);
            }
        }
        for remark in other.remarks {
            if !self.remarks.contains(&remark) {
                self.remarks.push(remark);
            }
        }
    }

    /// `clauses` are the edits, as the user's file spells them.
    pub fn sentence(&self, mut clauses: Vec<String>) -> String {
        clauses.extend(self.chores.iter().map(|chore| format!("run `{}`", chore.command())));
        let mut sentence = all_of(clauses);
        for remark in &self.remarks {
            sentence += &match remark {
                Remark::Needs(what) => format!("; this needs {what}"),
                Remark::Hides(path) => format!("; {} then starts empty", path.display()),
                Remark::OutlivesRule => {
                    "; a rule about its files is then unproved, and can go".into()
                }
            };
        }
        sentence
    }
}

impl Chore {
    fn command(&self) -> String {
        match self {
            Self::MakeFolder(path) => format!("mkdir -p {}", as_argument(path)),
            Self::MakeFile(path) => format!("install -Dm644 /dev/null {}", as_argument(path)),
            Self::Give { path, user } => format!("sudo chown -R {user} {}", as_argument(path)),
        }
    }
}

/// From the current folder, and never to be taken for an option.
fn as_argument(path: &Path) -> String {
    shell_words::quote(&Path::new(".").join(source::shown(path)).to_string_lossy()).into()
}

/// Each kind of file has several places for them, so the line tells which.
pub fn without_variables(names: &[&str]) -> String {
    format!("stop passing {} in", quoted(names))
}

pub fn all_of(mut clauses: Vec<String>) -> String {
    let Some(last) = clauses.pop() else { return String::new() };
    if clauses.is_empty() { last } else { format!("{}, and {last}", clauses.join(", ")) }
}

/// Each in backticks, as in "`a`, `b` and `c`".
pub fn quoted(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    listed(items.into_iter().map(|item| format!("`{}`", item.as_ref())))
}
