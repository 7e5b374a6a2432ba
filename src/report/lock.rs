//! Writes matrix.lock with one fact on each line, so that a change is one line of a pull request.

use crate::model::exposure::Names;
use crate::model::lock::{Kind, Lock, Reason};

const HEADER: &str = "# What crosses each sandbox's boundary. \
    `matrix accept` writes this file, and\n\
    # `matrix check` fails on anything wider. Commit it, and review its changes.\n";

/// JSON's strings are TOML's too, and stay on one line. Only TOML forbids DEL.
fn quoted(text: &str) -> String {
    serde_json::json!(text).to_string().replace('\u{7f}', "\\u007f")
}

fn list(key: &str, names: &Names) -> String {
    let lines = String::from_iter(names.iter().map(|name| format!("  {},\n", quoted(name))));
    format!("{key} = [\n{lines}]\n")
}

fn reason(reason: &Reason) -> String {
    let mut text = String::from("\n[[reasons]]\n");
    text += &format!("target = {}\n", quoted(&reason.target));
    text += &format!("kind = {}\n", quoted(&reason.kind.key()));
    text += &format!("name = {}\n", quoted(&reason.name));
    text += &format!("reason = {}\n", quoted(&reason.reason));
    if let Some(day) = reason.expires {
        text += &format!("expires = \"{day}\"\n");
    }
    text
}

pub fn render(lock: &Lock) -> String {
    let mut text = format!("{HEADER}version = {}\n", lock.version);
    if !lock.left_out.is_empty() {
        text += &list("left_out", &lock.left_out);
    }
    if let Some(files) = &lock.uncovered {
        text += &list("uncovered", files);
    }
    text.extend(lock.reasons.iter().map(reason));
    for (key, facts) in &lock.policies {
        text += &format!("\n[policies.{}]\n", toml_edit::Key::new(key));
        text.extend(facts.0.iter().map(|(kind, names)| list(&kind.key(), names)));
    }
    for (key, facts) in &lock.targets {
        text += &format!("\n[targets.{}]\n", toml_edit::Key::new(key));
        for (kind, names) in &facts.0 {
            if *kind != Kind::Blocked && !names.is_empty() {
                text += &list(&kind.key(), names);
            }
        }
        // It comes last and is never left out, so that a file which was cut short does not read.
        text += &list("blocked", &facts.list(Kind::Blocked).map(Into::into).collect());
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::lock::{Facts, LOCK_FILE, VERSION};

    fn read(text: &[u8]) -> Option<Lock> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(LOCK_FILE), text).unwrap();
        crate::load::lock::read(folder.path()).ok().flatten()
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_lock_reads_back_whole_and_no_part_of_it_does(
            key in "[a-z .é]{1,8}",
            names in prop::collection::vec(r#"(\n<<<<<<< |"|'|\\|\]|\x7f|\x00|.){1,8}"#, 1..4),
            cut in 0.0..1.0,
        ) {
            let mut facts = Facts::default();
            for kind in [Kind::Write, Kind::Guards, Kind::Blocked] {
                facts.add(kind, &names);
            }
            let (target, name, reason) = (key.clone(), names[0].clone(), names.concat());
            let expires = "2030-01-31".parse().ok();
            let reasons = [Reason { target, kind: Kind::Write, name, reason, expires }].into();
            let lock =
                Lock { version: VERSION, reasons, targets: [(key, facts)].into(), ..Lock::default() };
            let text = render(&lock);
            prop_assert_eq!(read(text.as_bytes()), Some(lock));
            let kept = ((text.len() - 1) as f64 * cut) as usize;
            prop_assert_eq!(read(&text.as_bytes()[..kept]), None);
        }
    }
}
