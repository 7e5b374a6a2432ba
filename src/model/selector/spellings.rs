//! Writes out what a selector may have and the matcher does not know: `{a,b}`, a backslash before
//! a letter that is to be itself, and named classes such as `[[:digit:]]`.

/// Each `{a,b}` doubles the globs, so a short selector could otherwise fill the memory.
const MOST_GLOBS: usize = 4096;
const DEEPEST: usize = 100;

/// None begins with a letter that would negate the class.
const NAMED_CLASSES: [(&str, &str); 12] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:blank:]", "\t "),
    ("[:cntrl:]", "\0-\x1f\x7f"),
    ("[:digit:]", "0-9"),
    ("[:graph:]", "\"-~!-\""),
    ("[:lower:]", "a-z"),
    ("[:print:]", " -~"),
    ("[:punct:]", ":-@!-/[-`{-~"),
    ("[:space:]", "\t-\r "),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

/// The globs of which a name has to match one. None if the selector is malformed.
pub fn plain_globs(selector: &str) -> Option<Vec<String>> {
    Reader { rest: selector }.sequence(0)
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn skip(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    /// Reads to the end of the selector, or within braces to the end of one choice.
    fn sequence(&mut self, depth: usize) -> Option<Vec<String>> {
        let mut globs = vec![String::new()];
        loop {
            if depth > 0 && self.rest.starts_with([',', '}']) {
                return Some(globs);
            }
            let endings = match self.next() {
                None => return (depth == 0).then_some(globs),
                Some('{') if depth < DEEPEST => self.choices(depth + 1)?,
                Some('{' | '}') => return None,
                Some('[') => vec![self.class()?],
                Some('\\') => vec![as_itself(self.next()?)],
                Some(letter) => vec![letter.into()],
            };
            globs = each_with_each(&globs, &endings)?;
        }
    }

    /// Reads from after a `{` to its `}`. An empty choice counts only if there is no other.
    fn choices(&mut self, depth: usize) -> Option<Vec<String>> {
        let mut choices = self.sequence(depth)?;
        while self.next()? == ',' {
            choices.extend(self.sequence(depth)?);
        }
        choices.retain(|choice| !choice.is_empty());
        if choices.is_empty() {
            choices.push(String::new());
        }
        Some(choices)
    }

    /// Reads from after a `[` to its `]`. Braces and backslashes are themselves in there.
    fn class(&mut self) -> Option<String> {
        let opening = if self.skip("!") || self.skip("^") { "[!" } else { "[" };
        let mut members = String::new();
        // The first member may be a `]`.
        while members.is_empty() || !self.skip("]") {
            match NAMED_CLASSES.iter().find(|(name, _)| self.skip(name)) {
                Some((_, ranges)) => members += ranges,
                None => members.push(self.next()?),
            }
        }
        Some(format!("{opening}{members}]"))
    }
}

fn as_itself(letter: char) -> String {
    match letter {
        '*' | '?' | '[' => format!("[{letter}]"),
        _ => letter.into(),
    }
}

fn each_with_each(starts: &[String], endings: &[String]) -> Option<Vec<String>> {
    if starts.len() * endings.len() > MOST_GLOBS {
        return None;
    }
    let mut globs = Vec::new();
    for start in starts {
        for ending in endings {
            globs.push(format!("{start}{ending}"));
        }
    }
    Some(globs)
}

#[cfg(test)]
mod tests {
    use super::super::matches;

    #[test]
    fn a_selector_may_have_classes_choices_and_escapes() {
        for (selector, name, expected) in [
            ("*.dns", "net.dns", true),
            ("ne?.dns", "net.dns", true),
            ("[!n]*", "net.dns", false),
            ("[^f]*", "net.dns", true),
            ("*[[:digit:]]", "net.ipv6", true),
            ("*[[:digit:]]", "net.dns", false),
            ("*.{dns,udp}", "net.udp", true),
            ("*.{dns,udp}", "net.tcp", false),
            ("{fs.*,net.{dns,udp}}", "net.dns", true),
            ("*.dns{,-tcp}", "net.dns", false),
            ("*[{,]", "a,", true),
            ("*\\?", "a?", true),
            ("*\\?", "ab", false),
            ("*\\{a\\}", "{a}", true),
            ("**/web", "web", true),
        ] {
            assert_eq!(matches(selector, name), expected, "{selector} on {name}");
        }
    }

    #[test]
    fn braces_are_themselves_in_a_plain_name_or_prefix() {
        assert!(!matches("net.{dns,udp}", "net.dns"));
        assert!(!matches("{net,fs}.*", "net.dns"));
        assert!(matches("{a}*", "{a}b"));
    }

    #[test]
    fn a_malformed_selector_matches_nothing() {
        for (selector, name) in [("*[a", "[a"), ("*{a", "a"), ("*a}", "a}"), ("*\\", "\\")] {
            assert!(!matches(selector, name), "{selector}");
        }
        assert!(!matches(&format!("*{}", "{a,b}".repeat(64)), &"a".repeat(64)));
    }
}
