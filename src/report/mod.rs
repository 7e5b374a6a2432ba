//! Turns results into text. It reads results and nothing else.

mod findings;
mod fleet;
#[cfg(test)]
mod hostile;
mod html;
mod junit;
pub mod lock;
pub mod markdown;
mod ranking;
mod sarif;
pub mod terminal;
mod view;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value};

use crate::model::project::Templates;
use crate::model::results::Results;
use crate::text;
pub use view::verdict_text;

/// Enough for thousands of targets, and soon used up by a loop that has no end.
const FUEL: u64 = 2_000_000;
const FUEL_PER_CELL: u64 = 1000;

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
        _ => Ok(terminal::render(&fleet::fold(results), screen)),
    }
}

fn environment(templates: &Templates) -> Environment<'static> {
    let (mut environment, templates) = (Environment::new(), templates.clone());
    environment.set_loader(move |name| {
        templates.get(name).map(|text| crate::expand::bounded(text).map(String::from)).transpose()
    });
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_auto_escape_callback(|name| {
        match name.trim_end_matches(".j2").rsplit('.').next() {
            Some("html" | "htm" | "svg" | "xml") => AutoEscape::Html,
            Some("json" | "sarif" | "txt" | "csv") => AutoEscape::None,
            _ => AutoEscape::Custom("markdown".into()),
        }
    });
    environment.set_formatter(|output, state, value| match (state.auto_escape(), value.as_str()) {
        (_, None) if value.kind() == minijinja::value::ValueKind::Bool => {
            Ok(output.write_str(&value.is_true().to_string())?)
        }
        (AutoEscape::Custom(_), _) if value.is_safe() => Ok(write!(output, "{value}")?),
        (AutoEscape::Custom(_), _) if !value.is_undefined() => {
            Ok(output.write_str(&markdown::escape(&value.to_string()))?)
        }
        (AutoEscape::Html, _) if !value.is_safe() && !value.is_undefined() => {
            Ok(output.write_str(&html::escape(&value.to_string()))?)
        }
        _ => minijinja::escape_formatter(output, state, value),
    });
    type Markup = fn(&str) -> String;
    let filters: [(&str, Markup, Markup); 3] = [
        ("code", markdown::code, html::code),
        ("prose", markdown::prose, html::prose),
        ("link", markdown::link, html::link),
    ];
    for (name, in_markdown, in_html) in filters {
        environment.add_filter(name, move |state: &State, text: &str| {
            let is_html = matches!(state.auto_escape(), AutoEscape::Html);
            Value::from_safe_string(if is_html { in_html(text) } else { in_markdown(text) })
        });
    }
    environment.add_test("containing", |list: Vec<Value>, item: Value| list.contains(&item));
    environment.add_filter("line", |text: &str| text::printable(text));
    environment
}

fn explain(error: minijinja::Error) -> String {
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Finds a template that cannot be read, before anything is started.
pub fn check(name: &str, templates: &Templates) -> Result<(), String> {
    environment(templates).get_template(name).map(drop).map_err(explain)
}

pub fn render(name: &str, results: &Results, templates: &Templates) -> Result<String, String> {
    let mut environment = environment(templates);
    environment.set_fuel(Some(
        FUEL + FUEL_PER_CELL * (results.targets.len() * results.attempts.len()) as u64,
    ));
    // People read a fleet folded. Programs get every row.
    let results = if [".md", ".htm", ".svg"].iter().any(|kind| name.contains(kind)) {
        fleet::fold(results)
    } else {
        std::borrow::Cow::Borrowed(results)
    };
    environment
        .get_template(name)
        .and_then(|template| template.render(Serde(view::View::of(&results))))
        .map(|page| if name.ends_with(".json.j2") { text::printable_json(&page) } else { page })
        .map_err(explain)
}
