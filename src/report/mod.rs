//! Turns results into text. It reads results and nothing else.

mod answer;
mod exposure;
mod findings;
mod fleet;
#[cfg(test)]
mod hostile;
mod html;
mod junit;
pub mod lock;
pub mod markdown;
mod policy;
mod ranking;
#[cfg(test)]
mod samples;
mod sarif;
mod templates;
pub mod terminal;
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
    match name {
        "markdown" => render("results.md.j2", results, templates),
        "json" => render("results.json.j2", results, templates),
        "html" => render("results.html.j2", results, templates),
        "svg" => render("results.svg.j2", results, templates),
        "junit" => junit::render(results),
        "sarif" => Ok(text::printable_json(&sarif::render(results))),
        _ => Ok(terminal::render(&fleet::fold_nodes(results), screen)),
    }
}
