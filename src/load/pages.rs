//! Reads `[[pages]]` and the project's templates.

use std::path::Path;

use super::document::{Node, read_table};
use super::problem::{Problem, Problems};
use super::{built_in, paths, source};
use crate::model::project::{Page, Templates};

pub fn templates(root: Option<&Path>, problems: &mut Problems) -> Templates {
    let mut templates = built_in::templates();
    let Some(root) = root else { return templates };
    for path in problems.take(source::files_in(&root.join("templates"))).unwrap_or_default() {
        // The folder's name is common, and another program's templates may share it.
        if path.extension().is_some_and(|extension| extension == "j2")
            && let Some(file) = problems.take(source::read(&path))
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            templates.insert(name.into_owned(), file.text.clone());
        }
    }
    templates
}

/// The name among `templates` of the file or built-in template that `node` names, which is added if
/// need be.
pub fn template(node: &Node, templates: &mut Templates) -> Result<String, Problem> {
    let written = node.text()?;
    let path = paths::resolve(&written, &node.origin.folder());
    let name = written.strip_prefix("templates/").unwrap_or(&written).to_owned();
    if Path::new(&path).exists() {
        templates.insert(name.clone(), source::read(path.as_ref())?.text.clone());
    }
    if !templates.contains_key(&name) {
        return Err(node
            .problem(format!("there is no template `{written}`"))
            .suggest(&name, templates.keys()));
    }
    Ok(name)
}

/// A page that does not narrow itself shows what `[settings]` makes a full run.
pub fn read(
    node: &Node,
    settings: Option<&Node>,
    templates: &mut Templates,
) -> Result<Page, Problem> {
    let path = |node: &Node| Ok(paths::resolve(&node.text()?, &node.origin.folder()).into());
    let usual = |key| settings?.field(key)?.names().ok();
    read_table(node, |fields| {
        let example = "\"templates/page.md.j2\"";
        let template = fields.require("template", example, |node| template(node, templates));
        let output = fields.require("output", "\"docs/containment.md\"", path);
        let results = fields.get("results", path);
        let targets = fields.get("targets", Node::names).or_else(|| usual("targets"));
        let attempts = fields.get("attempts", Node::names).or_else(|| usual("attempts"));
        Some(Page { template: template?, output: output?, results, targets, attempts })
    })
}
