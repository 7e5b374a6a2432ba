//! Renders results through a template, and escapes each value for the kind of file that it is.

use std::error::Error as _;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value};

use super::view::View;
use super::{fleet, html, markdown};
use crate::model::project::Templates;
use crate::model::results::Results;
use crate::{expand, text};

/// Enough for thousands of targets, and soon used up by a loop that has no end.
const FUEL: u64 = 2_000_000;
const FUEL_PER_CELL: u64 = 1000;

/// Finds a template that cannot be read, before anything is started.
pub fn check(name: &str, templates: &Templates) -> Result<(), String> {
    environment(templates).get_template(name).map(drop).map_err(explain)
}

pub fn is_a_page(name: &str) -> bool {
    [".md", ".htm", ".svg"].iter().any(|kind| name.contains(kind))
}

pub fn render(name: &str, results: &Results, templates: &Templates) -> Result<String, String> {
    let mut environment = environment(templates);
    let cells = results.targets.len() * results.attempts.len();
    environment.set_fuel(Some(FUEL + FUEL_PER_CELL * cells as u64));
    let template = environment.get_template(name).map_err(explain)?;
    // People read a fleet folded. Programs get every row.
    let page = if is_a_page(name) {
        let results = fleet::fold_nodes(results);
        template.render(Serde(View::of(&results).with_rows_of(&fleet::fold_files(&results))))
    } else {
        template.render(Serde(View::of(results)))
    };
    let page = page.map_err(explain)?;
    Ok(if name.ends_with(".json.j2") { text::printable_json(&page) } else { page })
}

fn environment(templates: &Templates) -> Environment<'static> {
    let mut environment = Environment::new();
    let templates = templates.clone();
    environment.set_loader(move |name| match templates.get(name) {
        Some(text) => Ok(Some(expand::bounded(text)?.to_owned())),
        None => Ok(None),
    });
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    add_escaping(&mut environment);
    add_markup(&mut environment, "code", markdown::code, html::code);
    add_markup(&mut environment, "prose", markdown::prose, html::prose);
    add_markup(&mut environment, "link", markdown::link, html::link);
    environment.add_test("containing", |list: Vec<Value>, item: Value| list.contains(&item));
    environment.add_filter("line", |text: &str| text::printable(text));
    environment
}

fn add_escaping(environment: &mut Environment) {
    environment.set_auto_escape_callback(|name| {
        let extension = name.trim_end_matches(".j2").rsplit('.').next();
        match extension {
            Some("html" | "htm" | "svg" | "xml") => AutoEscape::Html,
            Some("json" | "sarif" | "txt" | "csv") => AutoEscape::None,
            _ => AutoEscape::Custom("markdown".into()),
        }
    });
    environment.set_formatter(|output, state, value| {
        let text = match state.auto_escape() {
            _ if value.kind() == ValueKind::Bool => value.is_true().to_string(),
            AutoEscape::Custom(_) if value.is_safe() => value.to_string(),
            AutoEscape::Custom(_) if !value.is_undefined() => markdown::escape(&value.to_string()),
            AutoEscape::Html if !value.is_safe() && !value.is_undefined() => {
                html::escape(&value.to_string())
            }
            _ => return minijinja::escape_formatter(output, state, value),
        };
        Ok(output.write_str(&text)?)
    });
}

type Markup = fn(&str) -> String;

/// A filter that marks text up in the language of the template that calls it.
fn add_markup(
    environment: &mut Environment<'static>,
    name: &'static str,
    in_markdown: Markup,
    in_html: Markup,
) {
    environment.add_filter(name, move |state: &State, text: &str| {
        let is_html = matches!(state.auto_escape(), AutoEscape::Html);
        Value::from_safe_string(if is_html { in_html(text) } else { in_markdown(text) })
    });
}

/// The error with all its causes.
fn explain(error: minijinja::Error) -> String {
    let mut text = error.to_string();
    let mut next = error.source();
    while let Some(cause) = next {
        text += &format!(": {cause}");
        next = cause.source();
    }
    text
}
