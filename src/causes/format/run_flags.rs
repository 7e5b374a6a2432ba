//! A `docker run` line.

use super::Format;
use crate::causes::paths::Paths;
use crate::load::document::shell;
use crate::model::edit::Edit;
use crate::model::flag::{Flag, flags};
use crate::model::key::Key;
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::model::value::Value;

/// What edits come to in flags.
#[derive(Default)]
pub struct Exchange {
    pub gone: Vec<Flag>,
    pub added: Vec<Flag>,
}

impl Exchange {
    pub fn of<'a>(
        edits: impl IntoIterator<Item = &'a Edit>,
        posture: &Posture,
        paths: &Paths,
    ) -> Self {
        let spelled = |key: &Key, value: &Value| flags(key, &paths.written(value));
        let mut exchange = Self::default();
        for edit in edits {
            for removal in edit.ousted(posture).iter().chain([edit]) {
                let old = removal.old(posture).map(|old| spelled(removal.key, &old.value));
                for flag in old.unwrap_or_default() {
                    if !exchange.gone.contains(&flag) {
                        exchange.gone.push(flag);
                    }
                }
            }
            exchange
                .added
                .extend(edit.new_value().into_iter().flat_map(|new| spelled(edit.key, new)));
        }
        exchange
    }

    /// `added` is how the new flags are spelled, and where they go.
    pub fn fix(&self, added: &str) -> String {
        if self.added.is_empty() {
            return "remove it".into();
        }
        if self.gone.is_empty() {
            format!("add {added}")
        } else {
            format!("replace it with {added}")
        }
    }
}

pub fn flag_name(key: &Key) -> String {
    format!("--{}", key.spelling.flags.first().copied().unwrap_or(key.name))
}

pub struct RunFlags<'a> {
    posture: &'a Posture,
    home: &'a Origin,
    paths: Paths,
}

impl<'a> RunFlags<'a> {
    pub fn of(target: &'a Target) -> Option<Self> {
        let import = target.posture.import.as_ref()?;
        let paths = Paths {
            folder: import.value.folder.clone(),
            folder_name: ".",
            home_name: "${HOME}",
            escape: shell::escape,
            can_repeat: |_, origin| origin.form == Form::Flag,
        };
        Some(Self { posture: &target.posture, home: &import.origin, paths })
    }

    fn exchange(&self, edits: &[Edit]) -> Exchange {
        Exchange::of(edits, self.posture, &self.paths)
    }
}

impl Format for RunFlags<'_> {
    fn home(&self) -> &Origin {
        self.home
    }

    fn name(&self, key: &Key) -> String {
        flag_name(key)
    }

    fn quote(&self, edit: &Edit) -> String {
        format!("`{}`", line(&self.exchange(std::slice::from_ref(edit)).gone))
    }

    fn fix(&self, edit: &Edit) -> String {
        let exchange = self.exchange(std::slice::from_ref(edit));
        exchange.fix(&format!("`{}`", line(&exchange.added)))
    }

    fn proposal(&self, edits: &[Edit], _: &Posture) -> String {
        let Exchange { gone, added } = self.exchange(edits);
        let mut text = String::new();
        if !gone.is_empty() {
            text += &format!("# Take these flags out of `docker run`:\n{}\n", line(&gone));
        }
        if !added.is_empty() {
            text += &format!("# Add these flags to `docker run`:\n{}\n", line(&added));
        }
        text
    }
}

fn line(flags: &[Flag]) -> String {
    let mut words = Vec::new();
    for flag in flags {
        words.push(format!("--{}", flag.name));
        words.extend(flag.value.as_deref().map(|value| quoted(flag, value)));
    }
    words.join(" ")
}

/// A path may name variables, and `Paths` has escaped the rest of it for double quotes.
fn quoted(flag: &Flag, value: &str) -> String {
    let has_path = ["volume", "mount"].contains(&flag.name) || value.starts_with("seccomp=");
    if has_path && value.contains(['$', '\\', '`']) {
        return format!("\"{}\"", value.replace('"', "\\\""));
    }
    shell_words::quote(value).into()
}
