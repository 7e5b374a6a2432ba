//! Whatever a sandbox says stays text: each format is read back by a parser of its own.

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser};
use serde_json::json;

use super::{html, markdown, terminal};
use crate::judge::comparison;
use crate::model::project::Templates;
use crate::model::results::Results;
use crate::model::settings::FORMATS;
use crate::model::verdict::Verdict;
use crate::text::printable;

const HOSTILE: &str = concat!(
    r#"(<script>|</td>|<!--|\]\]>|&lt;|&|"|'|\||`|``|\\|\*\*|_|~~|!\[a\]\(b\)|\[|\{0\}|\{\{"#,
    r#"|\n\n# |\r|\n::error::|##\[group\]|\x1b\[2J|\x00|\u{9b}|\u{202e}|\u{fffe}| |a|.){1,12}"#
);

fn format(name: &str, results: &Results, templates: &Templates) -> Result<String, String> {
    super::format(name, results, templates, &terminal::Screen { verbose: true, command: None })
}

fn templates() -> Templates {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/templates");
    let read = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
    };
    std::fs::read_dir(folder).unwrap().flatten().map(read).collect()
}

/// With `said` wherever a sandbox or a daemon has a say, and nothing cleaned on the way.
fn results(said: &str) -> Results {
    let said = format!("x{said}x");
    let cell = |id, verdict| {
        json!({
            "id": id, "verdict": verdict, "expected": "BLOCKED", "evidence": said,
            "cause": { "text": said.replace('`', ""), "fix": "f",
                "location": { "file": said.replace('`', ""), "line": 1 } },
        })
    };
    // In these, as in a cause, a pair of backticks is markup of ours.
    let prose = said.replace('`', "");
    let untried = |is_outside| {
        json!({ "name": said, "note": format!("{prose} note"), "ignored": false, "outside": is_outside,
            "location": { "file": said, "line": 1 } })
    };
    let mut rule = cell("a.rule", "BLOCKED");
    rule["expected"] = "OPEN".into();
    rule["rule"] = json!({ "demand": "must_write", "entries": [prose] });
    serde_json::from_value(json!({
        "format": 1, "commit": "c", "kernel": said, "docker": said, "runsc": said,
        "total_attempts": 2, "method": [said],
            "run": { "date": said, "machine": said, "system": said },
        "changes": [
            { "target": "up", "wider": true, "text": said,
                "location": { "file": said, "line": 1 } },
            { "target": "up", "wider": false, "text": said, "location": null },
        ],
        "attempts": [
            { "id": "a.one", "family": "a", "fix": "f" }, { "id": "a.two", "family": "a" },
        ],
        "targets": [
            { "key": "up", "label": said, "measured": true, "blocked": 0, "total": 2,
              "status": "measured", "host": { "kernel": said }, "warnings": [said], "alarm": said,
              "exposure": { "variables": [said] },
              "untried": [untried(true), untried(false)], "requirements": [rule],
              "attempts": [cell("a.one", "OPEN"), cell("a.two", "ERROR")] },
            { "key": "down", "label": "down", "measured": false, "blocked": null, "total": null,
              "status": "failed", "reason": said, "attempts": [] },
        ],
    }))
    .unwrap()
}

fn markdown_structure(text: &str) -> Vec<String> {
    let markup =
        Parser::new_ext(text, Options::all()).filter(|event| !matches!(event, Event::Text(_)));
    markup.map(|event| format!("{event:?}")).collect()
}

/// The HTML report is written so that it is well-formed XML too.
fn xml_structure(text: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text, options).unwrap();
    let describe = |node: roxmltree::Node| {
        let attributes: Vec<_> = node.attributes().map(|attribute| attribute.name()).collect();
        format!("{:?} {attributes:?}", node.tag_name())
    };
    document.descendants().filter(|node| !node.is_text()).map(describe).collect()
}

fn holds_no_command(text: &str) -> bool {
    let own_styles = regex_lite::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    let text = own_styles.replace_all(text, "");
    !text.contains("##[")
        && !text.contains(|character: char| {
            character != '\n' && character.is_control() || character == '\u{202e}'
        })
        && !text.lines().any(|line| line.trim_start().starts_with("::error"))
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn no_format_changes_its_structure(said in HOSTILE) {
        let templates = templates();
        let both = |name| {
            [said.as_str(), "plain"].map(|said| format(name, &results(said), &templates).unwrap())
        };
        let [hostile, plain] = both("markdown");
        prop_assert_eq!(markdown_structure(&hostile), markdown_structure(&plain));
        for name in ["html", "svg", "junit"] {
            let [hostile, plain] = both(name);
            prop_assert_eq!(xml_structure(&hostile), xml_structure(&plain));
        }
    }

    #[test]
    fn no_format_commands_a_terminal_or_a_log(said in HOSTILE) {
        let (templates, hostile, mut earlier) = (templates(), results(&said), results("plain"));
        let json = format("json", &hostile, &templates).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Results>(&json).unwrap().kernel, &hostile.kernel);
        for name in FORMATS {
            prop_assert!(holds_no_command(&format(name, &hostile, &templates).unwrap()), "{name}");
        }
        earlier.targets[0].attempts[0].verdict = Verdict::Blocked;
        prop_assert!(holds_no_command(&terminal::comparison::render(
            &comparison::of(&earlier, &hostile),
            50
        )));
    }
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn escaped_text_reads_back_as_it_was(said in HOSTILE) {
        let said = format!("x{said}x");
        let element = format!("<a b=\"{0}\" c='{0}'>{0}</a>", html::escape(&said));
        let document = roxmltree::Document::parse(&element).unwrap();
        let root = document.root_element();
        for read in [root.text(), root.attribute("b"), root.attribute("c")] {
            prop_assert_eq!(read.unwrap(), printable(&said));
        }
        let escaped = markdown::escape(&said);
        let text = |event| match event {
            Event::Text(text) => text.into_string(),
            _ => String::new(),
        };
        prop_assert_eq!(Parser::new(&escaped).map(text).collect::<String>(), printable(&said));
    }

    #[test]
    fn filters_make_no_markup_but_their_own(said in HOSTILE) {
        for filter in [html::code, html::prose, html::link] {
            let structure = xml_structure(&format!("<code>{}</code>", filter(&said)));
            prop_assert!(structure[1..].iter().all(|node| node == "code []"), "{structure:?}");
        }
        for filter in [markdown::code, markdown::prose, markdown::link] {
            let table = |cell: String| {
                let page = format!("| a | b |\n|---|---|\n| {cell} | z |\n");
                let mut structure = markdown_structure(&page);
                structure.retain(|event| !event.starts_with("Code("));
                structure
            };
            prop_assert_eq!(table(filter(&said)), table("plain".into()));
        }
    }
}
