//! The HTML report in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::common::Project;
use crate::sample::{self, MARKUP};

const ATTEMPTS: &str = "#map .attempt > th code";

#[test]
fn the_page_works_in_a_browser() {
    let project = Project::in_lab();
    project.write("results.html", sample::rendered("html"));
    let mut browser = Browser::open(&project, "results.html");
    works_by_keyboard(&mut browser);
    filters(&mut browser);
    shows_evidence_as_text(&mut browser);
    is_legible(&mut browser);
    assert_eq!(browser.requests().len(), 1, "{:?}", browser.requests());
}

#[test]
fn the_users_rules_are_on_the_first_screen_of_a_hundred_rows() {
    let mut results = sample::results();
    let mut row = results["targets"][0].clone();
    row["group"] = "tasks".into();
    row["host"]["agent"] = "Some Agent 1.2".into();
    row["untried"] = json!([
        { "name": "a", "note": "a hook runs", "ignored": false, "outside": true },
        { "name": "b", "note": "a key was left out", "ignored": false },
    ]);
    let rows = (0..100).map(|number| {
        let mut row = row.clone();
        row["key"] = format!("tasks/{number}").into();
        row
    });
    results["targets"] = rows.collect();
    results["reasons"] = json!([
        { "target": "tasks/0", "kind": "write", "name": "/var/cache/builds", "reason": "a cache" },
    ]);
    let project = Project::in_lab();
    project.write("results.json", results.to_string());
    project.matrix("render results.json --format html --output results.html").exits(0);
    let mut browser = Browser::open(&project, "results.html");

    let mut edge = |selector: &str, side: &str| {
        let element = format!("document.querySelector('{selector}')");
        browser.evaluate(&format!("{element}.getBoundingClientRect().{side}")).as_f64().unwrap()
    };
    let tops = ["#rules", "#outside", "#holes", "#untried"].map(|heading| edge(heading, "top"));
    assert!(tops.is_sorted() && tops[2] < 600.0, "{tops:?}");
    assert!(edge(".accepted li > div", "width") > 600.0);
    assert!(browser.visible("#rules + ul").concat().contains("/tmp can be written"));
    assert!(browser.visible("main > p").concat().contains("Some Agent 1.2"));
    browser.click("#rules + ul summary");
    assert!(browser.visible("#rules + ul details").concat().ends_with("tasks/98, tasks/99"));
}

fn works_by_keyboard(browser: &mut Browser) {
    // Past what crosses the boundary of each of the two rows, to the first filter.
    ["Tab", "Tab", "Tab", "ArrowRight"].into_iter().for_each(|key| browser.press(key));
    assert_eq!(
        browser.visible(ATTEMPTS),
        ["net.nic", "fs.host", "app.absent", "app.shout", "app.vague"]
    );
    // Past the families and the two targets, to the first cell.
    ["Tab", "Tab", "Tab", "Tab", "Enter"].into_iter().for_each(|key| browser.press(key));
    let details = browser.visible("[popover]").concat();
    assert!(
        details.contains("net.nic on loose: OPEN") && details.contains("network = \"none\""),
        "{details}"
    );
    browser.press("Escape");
    assert!(browser.visible("[popover]").is_empty());
}

fn filters(browser: &mut Browser) {
    browser.click("#show-unproved");
    assert_eq!(browser.visible(ATTEMPTS), ["app.absent", "app.vague"]);
    browser.click("#show-all");
    browser.click("#family-2");
    assert_eq!(browser.visible(ATTEMPTS), ["fs.host"]);
    let both = browser.visible(".cell");
    browser.click("#target-1");
    assert_eq!(browser.visible(".cell"), both[1..]);
    browser.click("#target-1");
    browser.click("[name=family]");
}

fn shows_evidence_as_text(browser: &mut Browser) {
    browser.click("[aria-label^='app.shout on loose']");
    assert!(browser.visible("samp").concat().ends_with(MARKUP));
    assert_eq!(browser.visible("[popover] code"), ["shouting"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, script').length"), 0);
    browser.click(":popover-open button");
    assert!(browser.visible("[popover]").is_empty());
}

/// The relative luminance of `rgb(R, G, B)`, as WCAG defines it.
fn luminance(colour: &str) -> f64 {
    let channels = colour.split(['(', ',', ')']).filter_map(|part| part.trim().parse::<f64>().ok());
    let linear = |value: f64| {
        if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
    };
    channels
        .zip([0.2126, 0.7152, 0.0722])
        .map(|(channel, weight)| weight * linear(channel / 255.0))
        .sum()
}

fn is_legible(browser: &mut Browser) {
    for (scheme, is_dark) in [("light", false), ("dark", true)] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.call("Emulation.setEmulatedMedia", features);
        for (selector, word) in [
            ("body", "Containment"),
            (".BLOCKED", "blocked"),
            (".OPEN", "OPEN"),
            (".INCONCLUSIVE", "inconclusive"),
            (".ERROR", "ERROR"),
        ] {
            assert!(browser.visible(selector)[0].contains(word));
            let [text, ground] = ["color", "backgroundColor"].map(|property| {
                let colour = browser.evaluate(&format!(
                    "getComputedStyle(document.querySelector('{selector}')).{property}"
                ));
                luminance(colour.as_str().unwrap()) + 0.05
            });
            assert!(text.max(ground) / text.min(ground) >= 4.5, "{selector} in {scheme}");
            assert!(selector != "body" || (ground < text) == is_dark);
        }
    }
}
