//! The changes, in the form that the target came in.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::json;

use super::compose::{self, Changed};
use crate::commands::session::spelling::{Speller, flags, toml};
use crate::load::source;
use crate::model::config::{Devcontainer, IMPORT, Import, Imported};
use crate::model::posture::value;
use crate::model::target::Target;
use crate::text::printable;

fn changed<'a>(old: &Target, new: &'a Target) -> Vec<Changed<'a>> {
    let keys: IndexSet<_> = old.posture.keys().chain(new.posture.keys()).copied().collect();
    let now = keys.into_iter().map(|key| (key, new.posture.get(key).map(|setting| &setting.value)));
    now.filter(|(key, value)| old.posture.get(key).map(|setting| &setting.value) != *value)
        .collect()
}

/// `output` is where it will be saved, if that is known.
pub fn write(old: &Target, new: &Target, output: Option<&Path>) -> String {
    let changed = changed(old, new);
    // What a target file sets on top of an import cannot be changed in the imported file.
    let file_of = |key: &str| old.posture.get(key)?.origin.source.path.as_deref();
    let import = value::<Import>(&old.posture, IMPORT);
    // Beside `dockerComposeFile`, `runArgs` has no effect, and the dev container's file wins.
    let on_compose = import.devcontainer.as_ref().filter(|it| it.compose.is_some());
    let is_overridden = changed.iter().any(|(key, _)| {
        let is_own = |it: &Devcontainer| {
            file_of(key) == file_of(IMPORT) || *key == "volumes" && !it.mounts.is_empty()
        };
        file_of(key).is_some_and(source::is_toml) || on_compose.is_some_and(is_own)
    });
    match on_compose.map_or(&import.form, |it| &it.compose) {
        Some(Imported::Compose { file, service }) if !is_overridden => {
            compose::override_file(file, service, old, &changed)
        }
        Some(Imported::Devcontainer { file }) if !is_overridden => {
            let [gone, added] = flags(old, new).map(|flags| json!(flags.concat()));
            format!(
                "// In {}, take out what stands for the first list, and add the second to \
                 runArgs.\n{{\n  \"remove\": {gone},\n  \"runArgs\": {added}\n}}\n",
                printable(&source::shown(file))
            )
        }
        Some(Imported::DockerRun) => {
            let line = |(title, flags): (&str, Vec<Vec<String>>)| {
                (!flags.is_empty())
                    .then(|| format!("# {title}\n{}\n", shell_words::join(flags.concat())))
            };
            let titles =
                ["Take these flags out of `docker run`:", "Add these flags to `docker run`:"];
            titles.into_iter().zip(flags(old, new)).filter_map(line).collect()
        }
        _ => target_file(old, &changed, output),
    }
}

fn target_file(old: &Target, changed: &[Changed], output: Option<&Path>) -> String {
    let speller = output
        .and_then(Path::parent)
        .map_or_else(|| Speller::beside(old), |folder| Speller { folder: folder.into() });
    let unset: Vec<_> =
        changed.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| *key).collect();
    let mut lines = Vec::new();
    // One combination of a target's axes cannot be extended.
    if old.expect_table.iter().any(|name| name == "expect_for") {
        lines.push(format!("# In the table whose axes make {}.", old.key));
        lines.extend((!unset.is_empty()).then(|| format!("# Take out: {}", unset.join(", "))));
    } else {
        lines.push("# Save this as a new target, or make the same changes in the old one.".into());
        lines.push(format!("extends = {}", json!(old.key)));
        lines.extend((!unset.is_empty()).then(|| format!("unset = {}", toml(&json!(unset)))));
    }
    let set = changed.iter().filter_map(|(key, value)| Some((key, (*value)?)));
    lines.extend(set.map(|(key, value)| format!("{key} = {}", toml(&speller.value(key, value)))));
    lines.join("\n") + "\n"
}
