//! A `docker run` line, or the same words in the `args` of an MCP server.

use serde_json::json;

use super::{Format, readable};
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
        let spelled = |key: &Key, value: &Value| flags(key, &paths.written(&readable(key, value)));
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

    /// As items of a list of arguments, which is called `list`.
    pub fn fix_in(&self, list: &str) -> String {
        let (gone, added) = (arguments(&self.gone), arguments(&self.added));
        match (self.gone.is_empty(), self.added.is_empty()) {
            (_, true) => format!("remove {gone} from `{list}`"),
            (true, _) => format!("add {added} to `{list}`"),
            _ => format!("replace {gone} with {added} in `{list}`"),
        }
    }
}

/// As items of a list in JSON, each flag in one string with its value.
pub fn arguments(flags: &[Flag]) -> String {
    let strings = flags.iter().map(|flag| json!(flag.words().join("=")).to_string());
    format!("`{}`", Vec::from_iter(strings).join(", "))
}

pub fn flag_name(key: &Key) -> String {
    format!("--{}", key.spelling.flags.first().copied().unwrap_or(key.name))
}

pub struct RunFlags<'a> {
    posture: &'a Posture,
    home: &'a Origin,
    paths: Paths,
    /// Each word is an item of a server's `args`.
    is_list: bool,
}

impl<'a> RunFlags<'a> {
    pub fn of(target: &'a Target) -> Option<Self> {
        let import = target.posture.import.as_ref()?;
        let is_of_a_server = !import.value.defined_at.is_empty();
        // In a server's script, every word stands at the place of the whole.
        let is_own_word = |image: &Origin| !image.text().contains(' ');
        let is_list = is_of_a_server && target.posture.origin("image").is_none_or(is_own_word);
        let paths = Paths {
            folder: import.value.folder.clone(),
            folder_name: ".",
            home_name: "${HOME}",
            // Clients differ in where they start a server, and in the variables that they know.
            stays_absolute: is_of_a_server,
            escape: if is_list { str::to_owned } else { shell::escape },
            can_repeat: |_, origin| origin.form == Form::Flag,
        };
        Some(Self { posture: &target.posture, home: &import.origin, paths, is_list })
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
        let gone = self.exchange(std::slice::from_ref(edit)).gone;
        if self.is_list { arguments(&gone) } else { format!("`{}`", line(&gone)) }
    }

    fn fix(&self, edit: &Edit) -> String {
        self.fix_all(std::slice::from_ref(edit))
    }

    fn fix_all(&self, edits: &[Edit]) -> String {
        let exchange = self.exchange(edits);
        let (gone, added) = (line(&exchange.gone), line(&exchange.added));
        match (gone.is_empty(), added.is_empty()) {
            (true, false) if self.is_list => exchange.fix_in("args") + " before the image",
            _ if self.is_list => exchange.fix_in("args"),
            (_, true) => format!("remove `{gone}`"),
            (true, _) => format!("add `{added}`"),
            _ => format!("replace `{gone}` with `{added}`"),
        }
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
