//! What a run makes for itself has a random name, which tells a reader nothing.
//!
//! Such names also come in what other programs say, so they are known by their shape.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex, escape};

use crate::harness::{probe, stage};
use crate::protocol::{CANARY_PREFIX, SET_ID_FOLDER};

const SCRATCH: &str = "<scratch>";
const PROBE: &str = "<probe>";

/// Each shape with what is shown for it. The narrower of two comes first.
static SHAPES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let folders_above = r#"[^\s"'`=(,;:]*"#;
    let run = format!(r"{}[\w-]+", escape(stage::PREFIX));
    let canary = escape(CANARY_PREFIX.trim_start_matches('.'));
    let in_container = format!("{}|{}/probe", escape(SET_ID_FOLDER), escape(probe::FOLDER));
    let shapes = [
        (format!("{folders_above}/{run}/scratch-[0-9a-f]+"), SCRATCH),
        (format!(r"{folders_above}/{run}/probe(/probe)?\b"), PROBE),
        (format!(r"{folders_above}/matrix-[0-9a-f]{{8}}/probe\b"), PROBE),
        (format!(r"({in_container})\b"), PROBE),
        (format!(r"\.?{canary}[\w-]+(/[a-z]+-[0-9a-f]+\b)?"), "<decoy>"),
        (format!(r"{run}|\.matrix-(aside-)?[0-9a-f]{{8,}}\b"), "<temporary>"),
        (r"\bmx[0-9a-f]{32}\b".into(), "<token>"),
    ];
    shapes.map(|(shape, word)| (Regex::new(&shape).expect("it is fixed"), word)).into()
});

/// With a word in place of each of the run's own names.
pub fn plain(text: &str) -> String {
    let mut text = text.to_owned();
    // Most texts have none, and a run of many rows has very many texts.
    if !text.contains("matrix") && !text.contains("mx") {
        return text;
    }
    for (shape, word) in SHAPES.iter() {
        if let Cow::Owned(replaced) = shape.replace_all(&text, *word) {
            text = replaced;
        }
    }
    text
}

/// For a setting's value: `{{ scratch }}` becomes `<scratch>`, and anything but a name `<…>`.
pub fn unbraced(text: &str) -> String {
    static BRACES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\{\{\s*(?<name>\w[\w.]*)\s*\}\}|\{\{.*?\}\}|\{%.*?%\}")
            .expect("it is fixed")
    });
    let word = |found: &Captures| format!("<{}>", found.name("name").map_or("…", |it| it.as_str()));
    BRACES.replace_all(text, word).into()
}

/// Whether the path is there only because the probe was delivered.
pub fn is_the_probes(path: &str) -> bool {
    Path::new(path).starts_with(probe::FOLDER) || plain(path).starts_with(PROBE)
}

pub fn is_in_scratch(path: &str) -> bool {
    unbraced(&plain(path)).starts_with(SCRATCH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::stage::Stage;

    #[test]
    fn the_folders_of_a_real_run_get_words() {
        let stage = Stage::new().unwrap();
        let [scratch, probe] =
            [stage.scratch().unwrap(), stage.probe()].map(|path| path.display().to_string());
        let said = format!("--bind={scratch}/a:/b, execvp '{probe}': no");
        assert_eq!(plain(&said), "--bind=<scratch>/a:/b, execvp '<probe>': no");
        assert!(is_in_scratch(&scratch) && is_in_scratch("{{ scratch }}/tmp"));
        assert!(is_the_probes(&probe) && is_the_probes("/.matrix/socket"));
        assert!(!is_the_probes(&scratch) && !is_in_scratch(&probe));
    }

    #[test]
    fn a_decoy_keeps_its_place() {
        let said = "cat: /my home/.matrix-canary-1f-2-3-4e/public-2e: no; @matrix-canary-4f-d";
        assert_eq!(plain(said), "cat: /my home/<decoy>: no; @<decoy>");
        assert_eq!(plain(&format!("mx{}.zone:80", "0f".repeat(16))), "<token>.zone:80");
    }

    #[test]
    fn a_users_own_names_stay() {
        let said = "/src/matrix-20270101/a, ~/.matrix/keys, /dev/ptmx, mx1.example, matrix-run-1";
        assert_eq!(plain(said), said);
    }

    #[test]
    fn a_value_shows_names_and_no_expression() {
        let value = "{{ scratch }}:{{probe.dir}} {{ 1 + 1 }} {% if a %}${b}";
        assert_eq!(unbraced(value), "<scratch>:<probe.dir> <…> <…>${b}");
    }
}
