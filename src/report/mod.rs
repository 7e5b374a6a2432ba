//! Turns results into text. It reads results and nothing else.

mod answer;
mod exposure;
mod findings;
mod fleet;
#[cfg(test)]
mod hostile;
mod html;
mod junit;
mod line_up;
pub mod lock;
pub mod markdown;
mod policy;
mod ranking;
mod rules;
#[cfg(test)]
mod samples;
mod sarif;
mod templates;
pub mod terminal;
mod untried;
mod view;

use crate::model::project::Templates;
use crate::model::results::Results;
use crate::text;
pub use templates::{check, render};
pub use view::verdict_text;

/// The files of `--out`. Each comes from the template of its name plus `.j2`.
pub const OUT_FILES: [&str; 3] = ["results.json", "results.md", "methodology.txt"];

pub fn format(
    name: &str,
    results: &Results,
    templates: &Templates,
    screen: &terminal::Screen,
) -> Result<String, String> {
    let template = |name| for_its_reader(name, results, templates, screen.verbose);
    let shown = || results.shown(screen.verbose);
    match name {
        "markdown" => template("results.md.j2"),
        "json" => template("results.json.j2"),
        "html" => template("results.html.j2"),
        "svg" => template("results.svg.j2"),
        "junit" => junit::render(&shown()),
        "sarif" => Ok(text::printable_json(&sarif::render(&shown()))),
        _ => Ok(terminal::render(&fleet::fold_nodes(&shown()), screen)),
    }
}

/// A template for people gets the results in plain words, and any other gets them as they are.
pub fn for_its_reader(
    name: &str,
    results: &Results,
    templates: &Templates,
    verbose: bool,
) -> Result<String, String> {
    if templates::is_a_page(name) || name.contains(".txt") {
        return render(name, &results.shown(verbose), templates);
    }
    render(name, results, templates)
}
