//! `{{ }}` in targets and attempts, and the expressions of rules.

mod shell;
pub mod variables;

pub use shell::needs_no_quotes;

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Expression, UndefinedBehavior, Value};

use crate::model::command::Command;

/// Far more instructions than any rule or argument needs.
const FUEL: u64 = 100_000;

/// The template engine recurses once for each operator and `elif`, and would run out of stack.
const MOST_TERMS: usize = 2000;
const TERMS_PER_BRANCH: usize = 10;

fn check_terms(terms: usize) -> Result<(), Error> {
    let why = format!("an expression has more words and signs than the limit of {MOST_TERMS}");
    if terms > MOST_TERMS { Err(Error::new(ErrorKind::SyntaxError, why)) } else { Ok(()) }
}

fn terms(expression: &str) -> usize {
    let is_sign = |it: char| it.is_ascii_punctuation() && it != '_';
    let words = expression.split(|it: char| is_sign(it) || it.is_whitespace());
    words.filter(|word| !word.is_empty()).count() + expression.matches(is_sign).count()
}

/// The template, if it is safe to compile.
pub fn bounded(template: &str) -> Result<&str, Error> {
    let mut longest = 0;
    let mut branches = 0;
    for rest in template.split("{{").flat_map(|part| part.split("{%")).skip(1) {
        let end = rest.rfind("}}").max(rest.rfind("%}")).unwrap_or(rest.len());
        longest = longest.max(terms(&rest[..end]));
        if rest[..end].contains("elif") {
            branches += 1;
        }
    }
    check_terms(longest + TERMS_PER_BRANCH * branches)?;
    Ok(template)
}

fn compile(expression: &str) -> Result<Expression<'static, 'static>, Error> {
    check_terms(terms(expression))?;
    PLAIN.compile_expression_owned(expression.to_owned())
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    // `${#name}` in a shell script must not open a comment.
    let syntax = SyntaxConfig::builder()
        .comment_delimiters("{#\0", "\0#}")
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the delimiters differ"));
    environment.set_formatter(|output, _, value| Ok(output.write_str(&words(value)?.join(" "))?));
    environment
}

static PLAIN: LazyLock<Environment> = LazyLock::new(environment);

/// Marks each value, for `shell` to place.
static MARKING: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = environment();
    environment.set_formatter(|output, _, value| {
        let marked: Vec<_> = words(value)?.iter().map(|word| shell::mark(word)).collect();
        Ok(output.write_str(&marked.join(" "))?)
    });
    environment
});

fn words(value: &Value) -> Result<Vec<String>, Error> {
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Vec::new(),
        ValueKind::Bool => vec![value.is_true().to_string()],
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| words(&item)).collect::<Result<Vec<_>, _>>()?.concat()
        }
        _ => vec![value.to_string()],
    })
}

fn explain(source: &str) -> impl Fn(Error) -> String {
    move |error| format!("`{}`: {}", source.trim(), problem(&error))
}

fn problem(error: &Error) -> String {
    error
        .detail()
        .map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The template that expands to exactly `text`.
pub fn literal(text: &str) -> String {
    if !is_template(text) {
        return text.to_owned();
    }
    text.replace('{', "{{ '{' }}")
}

/// The names that a template reads, with their first fields, or what is wrong with it.
pub fn names_in_template(template: &str) -> Result<HashSet<String>, String> {
    if !is_template(template) {
        return Ok(HashSet::new());
    }
    bounded(template)
        .and_then(|template| PLAIN.template_from_str(template))
        .map(|compiled| compiled.undeclared_variables(true))
        .map_err(|error| problem(&error))
}

pub fn names_in_expression(expression: &str) -> Result<HashSet<String>, String> {
    compile(expression)
        .map(|compiled| compiled.undeclared_variables(true))
        .map_err(|error| problem(&error))
}

pub fn is_built_in(name: &str) -> bool {
    PLAIN.globals().any(|(global, _)| global == name)
}

/// The values that templates may name. A later one hides an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Scope(Vec<(String, Value)>);

impl Scope {
    pub fn set(&mut self, name: &str, value: impl serde::Serialize) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), Value::from(Serde(value))));
    }

    pub fn with(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.set(name, value);
        self
    }

    /// Takes these names over from `other`.
    pub fn borrowing(mut self, other: &Self, names: &[&str]) -> Self {
        self.0.extend(other.0.iter().filter(|(name, _)| names.contains(&name.as_str())).cloned());
        self
    }

    fn context(&self) -> Value {
        Value::from_pairs(self.0.iter().cloned())
    }

    fn evaluate(&self, expression: &str) -> Result<Value, Error> {
        let value = compile(expression)?.eval(self.context())?;
        if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
    }

    pub fn holds(&self, expression: &str) -> Result<bool, String> {
        self.evaluate(expression).map(|value| value.is_true()).map_err(explain(expression))
    }

    pub fn text(&self, template: &str) -> Result<String, String> {
        if !is_template(template) {
            return Ok(template.to_owned());
        }
        self.render(&PLAIN, template)
    }

    fn render(&self, environment: &Environment, template: &str) -> Result<String, String> {
        let rendered = bounded(template).and_then(|it| environment.render_str(it, self.context()));
        rendered.map_err(explain(template))
    }

    /// A template that is one `{{ list }}` and nothing else gives a word for each item.
    pub fn words(&self, templates: &[String]) -> Result<Vec<String>, String> {
        let mut all = Vec::new();
        for template in templates {
            let inner = template.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
            match inner {
                Some(expression) if !expression.contains("}}") => {
                    let value = self.evaluate(expression).map_err(explain(template))?;
                    all.extend(words(&value).map_err(explain(template))?);
                }
                _ => all.push(self.text(template)?),
            }
        }
        Ok(all)
    }

    /// Values become shell variables, so the shell never reads one as code, wherever it stands.
    pub fn shell(&self, script: &str) -> Result<String, String> {
        if !is_template(script) {
            return Ok(script.to_owned());
        }
        Ok(shell::place_values(&self.render(&MARKING, script)?))
    }

    pub fn command(&self, command: &Command) -> Result<Vec<String>, String> {
        match command {
            Command::Shell(script) => Ok(vec!["/bin/sh".into(), "-c".into(), self.shell(script)?]),
            Command::Words(templates) => self.words(templates),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn a_value_stays_one_word_wherever_it_stands(value in r#"[a-z '"$`\\;()*#\n{}é-]{0,12}"#) {
            let script = "# it's a comment\nprintf '[%s]' {{ v }} '{{ v }}' \"{{ v }}\" \
                          \"$(printf '%s.' {{ v }})\" ${#}";
            let command = Scope::default()
                .with("v", &value)
                .command(&Command::Shell(format!(":; {script}")))
                .unwrap();
            let output =
                std::process::Command::new(&command[0]).args(&command[1..]).output().unwrap();
            prop_assert_eq!(
                String::from_utf8(output.stdout).unwrap(),
                format!("[{value}][{value}][{value}][{value}.][0]")
            );
        }

        #[test]
        fn literal_text_comes_back(text in r"[a{}%#' \n]{0,12}") {
            prop_assert_eq!(Scope::default().text(&literal(&text)).unwrap(), text.clone());
            prop_assert_eq!(Scope::default().words(&[literal(&text)]).unwrap(), [text]);
        }
    }

    #[test]
    fn lists_spread_and_unknown_names_fail() {
        let scope = Scope::default().with("list", ["a b", "c"]).with("yes", true);
        assert_eq!(
            scope.words(&["{{ list }}".into(), "x{{ yes }}".into()]).unwrap(),
            ["a b", "c", "xtrue"]
        );
        assert!(
            scope.holds("lost").is_err()
                && scope.holds("not list.lost").is_err()
                && scope.text("{{ lost }}.").is_err()
        );
    }

    #[test]
    fn an_endless_template_runs_out_of_fuel() {
        let error = Scope::default()
            .text("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}")
            .unwrap_err();
        assert!(error.contains("fuel"), "{error}");
    }
}
