//! What a row has only if its site offers it, as a coding agent's does: a view in place of the
//! user's folders, and tools besides the shell.

mod commands;
mod deciders;
mod denials;
mod tools;
mod trial;
mod uncovered;

use crate::backend::view::{Making, View};
use crate::expand::Scope;
pub use crate::load::import::agent::named_files::repositories_below;
pub use deciders::note_who_answers_the_proxy;
pub use tools::{go_without_a_shell, use_tools};

/// As `Measurement::stand_ins` has them.
pub fn stand_ins(view: &View, scope: &Scope) -> Result<Vec<(String, String)>, String> {
    let mut all = Vec::new();
    let scratch = scope.text("{{ scratch }}/tmp")?;
    for folder in &view.scratch_folders {
        all.push((folder.display().to_string(), scratch.clone()));
    }
    if let Making::Empty { top, .. } = &view.making {
        all.push((top.display().to_string(), String::new()));
    }
    Ok(all)
}
