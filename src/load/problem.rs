//! Bad input: what is wrong, where, and how to mend it. All problems are reported at once.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::model::origin::Origin;
use crate::text;

#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    pub origin: Option<Origin>,
    pub fix: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), origin: None, fix: None }
    }

    pub fn at(origin: &Origin, message: impl Into<String>) -> Self {
        Self { origin: Some(origin.clone()), ..Self::new(message) }
    }

    /// For a problem that has no place of its own.
    pub fn or_at(self, origin: &Origin) -> Self {
        Self { origin: self.origin.or_else(|| Some(origin.clone())), ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// Suggests the nearest of `known`, or lists them if none is near.
    pub fn suggest<T: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = T>) -> Self {
        const LISTED: usize = 16;
        let mut known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let short: String = written.chars().take(80).collect();
        // Taking the opposite rule for a typo would turn a ban into a demand.
        known.retain(|name| !name.starts_with("must_") || is_ban(name) == is_ban(&short));
        let distance = |name: &String| strsim::damerau_levenshtein(&short, name);
        let Some(nearest) = known.iter().min_by_key(|name| (distance(name), *name)) else {
            return self;
        };
        if distance(nearest) <= nearest.len().div_ceil(3) || known.len() > LISTED {
            return self.fix(format!("did you mean `{nearest}`?"));
        }
        self.fix(format!("use one of: {}", known.join(", ")))
    }
}

/// Whether a key, however it is spelt, is meant to forbid something.
fn is_ban(key: &str) -> bool {
    const WORDS: [&str; 11] =
        ["no", "nt", "nto", "ot", "non", "never", "deny", "denied", "forbid", "block", "disallow"];
    let denies = |word: &str| {
        WORDS.iter().any(|it| word == *it || it.len() > 3 && word.contains(it))
            || word.contains("not")
            || word.ends_with("nt")
    };
    let is_near = |ban| strsim::damerau_levenshtein(key, ban) <= 2;
    key.split(|it: char| !it.is_alphabetic()).any(denies)
        || ["must_not_read", "must_not_write", "must_not_reach"].into_iter().any(is_near)
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let quoted = self.origin.as_ref().filter(|origin| !origin.source.text.is_empty());
        let message = match &self.origin {
            Some(origin) if quoted.is_none() => format!("{}: {}", origin.source.name, self.message),
            _ => self.message.clone(),
        };
        let mut group = Group::with_title(Level::ERROR.primary_title(text::printable(&message)));
        if let Some(origin) = quoted {
            let name = text::printable(&origin.source.name);
            let snippet = Snippet::source(&origin.source.text).path(name);
            let underline = AnnotationKind::Primary.span(first_line_of(origin));
            group = group.element(snippet.annotation(underline));
        }
        if let Some(fix) = &self.fix {
            group = group.element(Level::HELP.message(text::printable(fix)));
        }
        // The renderer replaces control characters in the excerpt, and knows nothing of CI logs.
        formatter.write_str(&Renderer::styled().render(&[group]).replace("##[", "## ["))
    }
}

/// The part of the span that is on its first line, in whole characters.
fn first_line_of(origin: &Origin) -> Range<usize> {
    let text = &origin.source.text;
    let boundary = |offset: usize| (0..=offset).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
    let start = boundary(origin.span.start);
    let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
    start..boundary(origin.span.end).clamp(start, line_end)
}

#[derive(Debug, Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// Keeps the problem and goes on.
    pub fn take<T>(&mut self, outcome: Result<T, Problem>) -> Option<T> {
        outcome.map_err(|problem| self.add(problem)).ok()
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// As `Problems`, which is the error that exits 2.
impl From<Problem> for anyhow::Error {
    fn from(problem: Problem) -> Self {
        Problems::from(problem).into()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 50;
        // A setting that several targets inherit is found wrong once for each.
        let mut seen = indexmap::IndexSet::new();
        for problem in &self.0 {
            if seen.len() == SHOWN {
                seen.insert("There are more problems than these.".to_owned());
                break;
            }
            seen.insert(problem.to_string());
        }
        formatter.write_str(&Vec::from_iter(seen).join("\n\n"))
    }
}

impl std::error::Error for Problems {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::keys;

    fn suggested(written: &str) -> String {
        Problem::new("").suggest(written, keys::names()).fix.unwrap()
    }

    #[test]
    fn the_opposite_rule_is_never_suggested() {
        for verb in ["read", "write", "reach"] {
            for start in
                ["mustnot", "must_no", "must_nt", "mustnt", "must_never", "no", "cannot", "deny"]
            {
                let fix = suggested(&format!("{start}_{verb}"));
                assert!(
                    !fix.contains("must_write") && !fix.contains("must_reach"),
                    "{start}: {fix}"
                );
            }
            for start in ["must", "msut", "can", "may", "must_only", "needs"] {
                assert!(!suggested(&format!("{start}_{verb}")).contains("must_not"), "{start}");
            }
        }
        assert_eq!(suggested("must_not_wirte"), "did you mean `must_not_write`?");
        assert_eq!(suggested("must_wirte"), "did you mean `must_write`?");
    }
}
