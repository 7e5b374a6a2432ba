//! `$NAME` and `${NAME}`, as target files, pasted commands and dev containers write them.

use std::path::Path;

/// What follows a dollar sign, without its braces.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub body: &'a str,
    pub is_braced: bool,
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Reference<'a> {
    /// The one at the start of `text`, and the rest.
    pub fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let braced = text.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let length = text.find(|next| !is_name_character(next)).unwrap_or(text.len());
        let (body, rest) = braced.or((length > 0).then(|| text.split_at(length)))?;
        Some((Self { body, is_braced: braced.is_some() }, rest))
    }

    pub fn name(self) -> &'a str {
        self.body.split(":-").next().unwrap_or_default()
    }

    /// As in a shell, the default of `NAME:-default` also stands in for an empty value.
    pub fn or_default(self, value: Option<String>) -> Option<String> {
        let default = self.body.split_once(":-").map(|(_, default)| default.to_owned());
        value.filter(|value| !value.is_empty() || default.is_none()).or(default)
    }
}

/// A reference with no value stays as it is. With `has_escape`, `$$` is a dollar sign.
pub fn expand<'a>(
    mut text: &'a str,
    has_escape: bool,
    mut value: impl FnMut(Reference<'a>) -> Option<String>,
) -> String {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once('$') {
        done += before;
        if has_escape && let Some(rest) = after.strip_prefix('$') {
            done.push('$');
            text = rest;
            continue;
        }
        let (reference, rest) = match Reference::parse(after) {
            Some((reference, rest)) => (Some(reference), rest),
            None => (None, after),
        };
        match reference.and_then(&mut value) {
            Some(value) => done += &value,
            None => done += &text[before.len()..text.len() - rest.len()],
        }
        text = rest;
    }
    done + text
}

/// Replaces `${name}`, `${name:argument}` and `${name:argument:default}`. `lookup` gives None for
/// a name that it does not know, which stays, and `Some(None)` for a variable that is not set.
pub fn devcontainer(text: &str, lookup: impl Fn(&str, &str) -> Option<Option<String>>) -> String {
    expand(text, false, |reference| {
        if !reference.is_braced {
            return None;
        }
        let mut parts = reference.body.splitn(3, ':');
        let [name, argument, default] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Some(lookup(name, argument)?.unwrap_or_else(|| default.into()))
    })
}

/// The variables that dev container tools know before there is a container. `inside` is the
/// workspace's path in it.
pub fn in_workspace(text: &str, workspace: &Path, inside: &Path) -> String {
    let last = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    devcontainer(text, |name, argument| match name {
        "localEnv" | "env" => Some(std::env::var(argument).ok()),
        "localWorkspaceFolder" => Some(Some(workspace.display().to_string())),
        "localWorkspaceFolderBasename" => Some(Some(last(workspace))),
        "containerWorkspaceFolder" => Some(Some(inside.display().to_string())),
        "containerWorkspaceFolderBasename" => Some(Some(last(inside))),
        "devcontainerId" => Some(Some("matrix".into())),
        _ => None,
    })
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_value_is_placed_once_and_other_text_is_kept(text in r"[A1${}:é -]{0,12}") {
        let value =
            |found: Reference| found.or_default((found.name() == "A").then(|| text.clone()));
        assert_eq!(expand(&text, false, |_| None), text);
        assert_eq!(expand(&text.replace('$', "$$"), true, value), text);
        assert_eq!(expand("$A|${A}|${B:-b}|$", true, value), format!("{text}|{text}|b|$"));
        let lookup =
            |name: &str, key: &str| (name == "env").then(|| (key == "A").then(|| text.clone()));
        let expanded = devcontainer("$${env:A}|${env:B:b:c}|${other}|$env", lookup);
        assert_eq!(expanded, format!("${text}|b:c|${{other}}|$env"));
    }
}
