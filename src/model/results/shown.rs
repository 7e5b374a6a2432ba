//! The results as people are shown them: in plain words, or with `--verbose` in full.

use serde_json::Value;

use super::{Cell, Results, Row};
use crate::model::exposure::Exposure;
use crate::text::own::{is_in_scratch, is_the_probes};
use crate::text::{plain, unbraced};

impl Results {
    /// It is for printing only, since it no longer has all that a lock is made from.
    pub fn shown(&self, verbose: bool) -> Self {
        let mut shown = self.clone();
        if verbose {
            shown.targets.iter_mut().for_each(tell_in_full);
            return shown;
        }
        shown.targets.iter_mut().for_each(tell_plainly);
        for change in &mut shown.changes {
            change.text = unbraced(&plain(&change.text));
        }
        shown
    }
}

impl Cell {
    /// Passes its evidence, and the sentences that are taken from that, through `change`.
    pub fn reword(&mut self, change: &dyn Fn(&str) -> String) {
        let doubts = self.doubts.iter_mut().map(|doubt| &mut doubt.text);
        for text in doubts.chain(&mut self.gist).chain([&mut self.evidence]) {
            *text = change(text);
        }
    }
}

fn tell_in_full(row: &mut Row) {
    for cell in row.cells_mut() {
        if let Some(detail) = &cell.detail {
            cell.evidence = detail.clone();
        }
    }
    for rule in &mut row.about.rules {
        if let Some(detail) = &rule.detail {
            rule.evidence = detail.clone();
        }
    }
    if row.about.detail.is_some() {
        row.about.reason = row.about.detail.clone();
    }
}

/// Evidence and reasons are plain already, unless an earlier release wrote them.
fn tell_plainly(row: &mut Row) {
    for cell in row.cells_mut() {
        cell.reword(&plain);
        for entry in cell.rule.iter_mut().flat_map(|rule| &mut rule.entries) {
            *entry = unbraced(entry);
        }
        // A line of the user's own is quoted as they wrote it, so that they can find and change it.
        if let Some(cause) = &mut cell.cause {
            for text in [&mut cause.text, &mut cause.fix] {
                *text = plain(text);
                if cause.location.is_none() {
                    *text = unbraced(text);
                }
            }
        }
    }
    let about = &mut row.about;
    let mut texts = Vec::from_iter(&mut about.warnings);
    texts.extend(&mut about.reason);
    texts.extend(&mut about.alarm);
    texts.extend(about.host.values_mut());
    texts.extend(about.untried.iter_mut().map(|untried| &mut untried.note));
    texts.extend(about.rules.iter_mut().map(|rule| &mut rule.evidence));
    for text in texts {
        *text = plain(text);
    }
    for setting in about.settings.values_mut() {
        unbrace(&mut setting.value);
    }
    if let Some(exposure) = &mut about.exposure {
        leave_out_the_runs_own(exposure);
    }
}

fn unbrace(value: &mut Value) {
    match value {
        Value::String(text) => *text = unbraced(text),
        Value::Array(items) => items.iter_mut().for_each(unbrace),
        Value::Object(fields) => fields.values_mut().for_each(unbrace),
        _ => {}
    }
}

fn leave_out_the_runs_own(exposure: &mut Exposure) {
    for mut share in std::mem::take(&mut exposure.shares) {
        if is_the_probes(&share.host) {
            continue;
        }
        // What a sandbox mounts from within it is as short-lived, and often has a random name too.
        let is_scratch = is_in_scratch(&share.host);
        share.host = if is_scratch { "a scratch folder".into() } else { plain(&share.host) };
        share.inside = plain(&share.inside);
        exposure.shares.insert(share);
    }
    let own = std::mem::take(&mut exposure.own_sockets);
    if let Some(sockets) = &mut exposure.sockets {
        sockets.retain(|socket| !own.contains(socket));
    }
    let mut lists = vec![&mut exposure.covers, &mut exposure.devices, &mut exposure.descriptors];
    lists.extend(&mut exposure.sockets);
    lists.extend(&mut exposure.pipes);
    for names in lists {
        *names = names.iter().filter(|name| !is_the_probes(name)).map(|it| plain(it)).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved() -> Results {
        serde_json::from_str(include_str!("../../../tests/fixtures/e10e575/results.json")).unwrap()
    }

    #[test]
    fn the_results_of_an_earlier_release_are_shown_plainly_too() {
        let rows = |results: Results| serde_json::json!(results.targets).to_string();
        let whole = rows(saved().shown(true));
        let plain = rows(saved().shown(false));
        for own in ["{{ scratch }}", ".matrix-run-", ".matrix-canary-"] {
            assert!(whole.contains(own), "{own}");
            assert!(!plain.contains(own), "{own} in {plain}");
        }
        assert!(plain.contains("a scratch folder"));
    }

    #[test]
    fn verbose_puts_each_detail_in_the_place_of_its_short_form() {
        let mut results = saved();
        let row = &mut results.targets[0];
        row.attempts[0].detail = Some("all of it".into());
        row.about.detail = Some("the whole reason".into());
        let row = results.shown(true).targets.remove(0);
        assert_eq!(row.attempts[0].evidence, "all of it");
        assert_eq!(row.about.reason.unwrap(), "the whole reason");
        assert_ne!(results.shown(false).targets[0].attempts[0].evidence, "all of it");
    }
}
