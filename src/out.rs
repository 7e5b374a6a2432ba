//! The folder that `--out` names.

use std::path::Path;

use serde_json::Value;

use crate::load::problem::{Problem, Problems};
use crate::model::project::Project;
use crate::model::results::{Results, WHOLE_RESULTS};
use crate::report::{self, OUT_FILES};
use crate::{files, text};

/// Finds what would keep the reports from being written, before anything is started.
pub fn check(project: &Project) -> Result<(), Problems> {
    let mut templates = Vec::from_iter(OUT_FILES.map(template_of));
    for page in &project.pages {
        files::check_not_input(&page.output)?;
        templates.push(page.template.clone());
    }
    let errors = templates.iter().filter_map(|name| report::check(name, &project.templates).err());
    Problems(errors.map(Problem::new).collect()).or(())?;

    let Some(folder) = &project.settings.out else { return Ok(()) };
    for file in OUT_FILES {
        files::check_not_input(&folder.join(file))?;
    }
    let Err(error) = files::check_folder(folder) else { return Ok(()) };
    let problem = Problem::new(format!("cannot write to {}: {error}", folder.display()));
    Err(problem.fix("name another folder with --out").into())
}

fn template_of(file: &str) -> String {
    format!("{file}.j2")
}

pub fn write(project: &Project, results: &Results) -> anyhow::Result<()> {
    let Some(folder) = &project.settings.out else { return Ok(()) };
    let mut rendered = Vec::new();
    let mut first_error = None;
    // One broken template must not cost the other files.
    for file in OUT_FILES {
        match report::for_its_reader(&template_of(file), results, &project.templates, false) {
            Ok(text) => rendered.push((folder.join(file), text)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    files::write_all(&rendered)?;
    let json = rendered.iter().find(|(path, _)| path.ends_with("results.json"));
    keep_whole(folder, results, json.map(|(_, text)| text.as_str()))?;
    match first_error {
        Some(error) => Err(anyhow::Error::msg(error)),
        None => Ok(()),
    }
}

/// `render` and `diff` need the results whole, whatever a template has `written` as results.json.
fn keep_whole(folder: &Path, results: &Results, written: Option<&str>) -> anyhow::Result<()> {
    let path = folder.join(WHOLE_RESULTS);
    let whole = serde_json::json!(results);
    let written = written.and_then(|text| serde_json::from_str::<Value>(text).ok());
    if written.as_ref() == Some(&whole) {
        // One of an earlier run would hide the new results.
        let _ = std::fs::remove_file(path);
        return Ok(());
    }
    files::write_all(&[(path, text::printable_json(&format!("{whole:#}\n")))])
}
