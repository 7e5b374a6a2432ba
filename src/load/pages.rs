//! Reads `[[pages]]` and the project's templates.

use std::path::Path;

use super::document::{Node, read_table};
use super::problem::{Problem, Problems};
use super::{built_in, paths, source};
use crate::model::project::{Page, Templates};

pub fn templates(root: Option<&Path>, problems: &mut Problems) -> Templates {
    let mut templates = built_in::templates();
    let files = root
        .and_then(|root| problems.take(source::files_in(&root.join("templates"))))
        .unwrap_or_default();
    // The folder's name is common, and another program's templates may share it.
    for path in
        files.iter().filter(|path| path.extension().is_some_and(|extension| extension == "j2"))
    {
        templates.extend(problems.take(source::read(path)).map(|file| {
            (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), file.text.clone())
        }));
    }
    templates
}

/// The name among `templates` of the file or built-in template that `node` names, which is added if
/// need be.
pub fn template(node: &Node, templates: &mut Templates) -> Result<String, Problem> {
    let written = node.text()?;
    let path = paths::resolve(&written, &node.origin);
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
    read_table(node, |fields| {
        let template = fields
            .require("template", "\"templates/page.md.j2\"", |node| template(node, templates));
        let output = fields.require("output", "\"docs/containment.md\"", |node| {
            Ok(paths::resolve(&node.text()?, &node.origin))
        });
        let results =
            fields.get("results", |node| Ok(paths::resolve(&node.text()?, &node.origin).into()));
        let [targets, attempts] = ["targets", "attempts"].map(|name| {
            fields.get(name, Node::names).or_else(|| settings?.field(name)?.names().ok())
        });
        Some(Page { template: template?, output: output?.into(), results, targets, attempts })
    })
}
