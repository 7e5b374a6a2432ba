//! Sizes, times, maps and commands, as people write them.

use indexmap::IndexMap;

use super::document::{Node, Value, read_table};
use super::paths;
use super::problem::Problem;
use crate::expand;
use crate::model::config::{Command, HostStep};

/// A day, which is longer than any run should be.
const LONGEST_DURATION: f64 = 86_400.0;

pub fn table_of<T>(
    node: &Node,
    read: impl Fn(&Node) -> Result<T, Problem>,
) -> Result<IndexMap<String, T>, Problem> {
    node.entries()?.iter().map(|entry| Ok((entry.key.clone(), read(&entry.node)?))).collect()
}

pub fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn with_unit(node: &Node) -> Option<(f64, String)> {
    let text = node.text().ok()?.trim().to_lowercase();
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Some((number(digits)?, unit.to_owned()))
}

/// Units count in 1024s however they are spelled, as they do for Docker. -1 is no limit.
pub fn size(node: &Node) -> Result<i64, Problem> {
    if node.integer().is_ok_and(|number| number == -1) {
        return Ok(-1);
    }
    let bytes = with_unit(node).and_then(|(amount, unit)| {
        let prefix = unit.strip_suffix('b').unwrap_or(&unit);
        let power = ["", "k", "m", "g", "t"].iter().position(|known| {
            *known == prefix || !known.is_empty() && prefix.strip_suffix('i') == Some(known)
        })?;
        Some(amount * 1024_f64.powi(power as i32)).filter(|bytes| *bytes < 2_f64.powi(62))
    });
    bytes
        .map(|bytes| bytes as i64)
        .ok_or_else(|| node.expected("a size such as \"512m\" or \"2GB\""))
}

pub fn seconds(node: &Node) -> Result<f64, Problem> {
    let seconds = with_unit(node).and_then(|(amount, unit)| match unit.as_str() {
        "ms" => Some(amount / 1000.0),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(amount),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(amount * 60.0),
        "h" | "hour" | "hours" => Some(amount * 3600.0),
        _ => None,
    });
    seconds.filter(|seconds| *seconds > 0.0 && *seconds <= LONGEST_DURATION).ok_or_else(|| {
        node.expected("a time such as \"30s\" or \"2m\", above zero and up to a day")
    })
}

pub fn map(node: &Node) -> Result<IndexMap<String, Option<String>>, Problem> {
    let value = |text: &str| paths::variables(text, &node.origin).map(Some);
    if node.is_table() {
        return node
            .dotted(&|_| false)?
            .iter()
            .map(|entry| Ok((entry.key.clone(), value(&entry.node.scalar()?)?)))
            .collect();
    }
    let pair = |text: &String| {
        text.split_once('=')
            .map_or(Ok((text.clone(), None)), |(name, text)| Ok((name.to_owned(), value(text)?)))
    };
    node.list()?.iter().map(pair).collect()
}

pub fn template(node: &Node) -> Result<String, Problem> {
    let text = node.scalar()?;
    let fix = "to keep the braces as they are, put them between {% raw %} and {% endraw %}";
    expand::names_in_template(&text)
        .map_err(|error| node.problem(format!("this template cannot be read: {error}")).fix(fix))?;
    Ok(text)
}

/// A command that runs inside a sandbox, where this machine's paths mean nothing.
pub fn command_inside(node: &Node) -> Result<Command, Problem> {
    let words = node.each(template)?;
    if words.first().is_none_or(|first| first.trim().is_empty()) {
        return Err(node.problem("the command is empty"));
    }
    Ok(if matches!(node.value, Value::List(_)) {
        Command::Words(words)
    } else {
        Command::Shell(words.concat())
    })
}

pub fn command(node: &Node) -> Result<Command, Problem> {
    let mut command = command_inside(node)?;
    if let Command::Words(words) = &mut command {
        for word in words.iter_mut() {
            *word = paths::home(word);
        }
        if words[0].starts_with("./") || words[0].starts_with("../") {
            words[0] = paths::resolve(&words[0], &node.origin);
        }
    }
    Ok(command)
}

pub fn steps(node: &Node) -> Result<Vec<HostStep>, Problem> {
    if !node.items().iter().all(Node::is_table) {
        return Ok(vec![HostStep { id: None, command: command(node)?, capture: None }]);
    }
    let pattern = |node: &Node| {
        let text = node.text()?;
        regex_lite::Regex::new(&text)
            .map(|_| text)
            .map_err(|error| node.problem(format!("this is not a regular expression: {error}")))
    };
    node.each(|step| {
        read_table(step, |fields| {
            let (id, capture) = (fields.get("id", Node::text), fields.get("capture", pattern));
            let command = fields.require("command", "[\"tool\", \"create\"]", command)?;
            Some(HostStep { id, capture, command })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::origin::Origin;

    fn written(text: &str) -> Node {
        Node::from_text(text, Origin::named("test"))
    }

    #[test]
    fn sizes_and_times_are_read_as_people_write_them() {
        for text in ["512m", "512M", "512MB", "512 MiB", "512Mi", "0.5g", "536870912", "536870912b"]
        {
            assert_eq!(size(&written(text)).unwrap(), 512 << 20, "{text}");
        }
        for text in ["", "m", "-5m", "5x", "5i", "1e99", "NaN", "1,5g"] {
            assert!(size(&written(text)).is_err(), "{text}");
        }
        assert_eq!(
            ["90", "90s", "1.5m", "90000ms"].map(|text| seconds(&written(text)).unwrap()),
            [90.0; 4]
        );
        assert!(seconds(&written("0")).is_err());
    }
}
