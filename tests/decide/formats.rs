//! The report formats, read back with real parsers.

use roxmltree::Document;
use serde_json::{Value, json};

use crate::common::Project;
use crate::sample::{self, MARKUP, rendered};

const FORMATS: [&str; 7] = ["table", "markdown", "json", "html", "svg", "junit", "sarif"];

fn check_against_schema(log: &Value) {
    let schema = serde_json::from_str(include_str!("schema/sarif-2.1.0-rtm.5.json")).unwrap();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:sarif", schema).unwrap();
    let index = compiler.compile("urn:sarif", &mut schemas).unwrap();
    schemas.validate(log, index).unwrap_or_else(|error| panic!("{error:#}"));
    assert!(schemas.validate(&json!({ "version": "2.1.0", "runs": [{}] }), index).is_err());
}

#[test]
fn sarif_is_valid_and_points_at_the_setting() {
    let log: Value = serde_json::from_str(&rendered("sarif")).unwrap();
    check_against_schema(&log);
    let find = |cell: &str| {
        let mut results = log["runs"][0]["results"].as_array().unwrap().iter();
        results.find(|result| result["partialFingerprints"]["cell/v1"] == cell)
    };
    for (cell, level, line) in [
        ("loose/net.nic", "error", 5),
        ("loose/fs.host", "error", 6),
        ("loose/app.vague", "warning", 4),
    ] {
        let result = find(cell).unwrap();
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "matrix.toml");
        assert_eq!(
            (&result["level"], &place["region"]["startLine"]),
            (&json!(level), &json!(line)),
            "{cell}"
        );
        assert!(result["partialFingerprints"]["primaryLocationLineHash"].is_string());
    }
    // GitHub would open an alert for it, whatever its suppression says.
    assert!(find("loose/kernel.shared-host").is_none());
    let accepted = log["runs"][0]["properties"]["accepted"].as_array().unwrap();
    assert!(
        accepted
            .iter()
            .any(|it| it["ruleId"] == "kernel.shared-host" && it["suppressions"].is_array())
    );
    assert!(find("tight/net.nic").is_none() && find("loose/must.write").is_none());
    assert!(
        find("loose/app.shout").unwrap()["message"]["text"].as_str().unwrap().contains(r"\[a\](b)")
    );
}

#[test]
fn a_run_that_measured_nothing_passes_in_no_format() {
    let project = Project::in_lab();
    project.write("targets/no such.toml", "runtime = 'no-such-runtime'\noptional = true");
    let log = project.matrix("run --format sarif").exits(3).json();
    check_against_schema(&log);
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], false);
    assert!(log.to_string().contains("targets/no%20such.toml"));
    let junit = project.matrix("run --format junit").exits(3).stdout;
    assert_eq!(Document::parse(&junit).unwrap().root_element().attribute("errors"), Some("1"));
}

#[test]
fn junit_passes_only_proved_cells() {
    let text = rendered("junit");
    let document = Document::parse(&text).unwrap();
    for (class, name, outcome) in [
        ("loose", "net.nic", "failure"),
        ("loose", "app.vague", "error"),
        ("loose", "app.absent", "error"),
        ("loose", "kernel.shared-host", "system-out"),
        ("tight", "net.nic", "system-out"),
        ("missing", "target", "skipped"),
    ] {
        let mut cases =
            document.descendants().filter(|node| node.attribute("classname") == Some(class));
        let case = cases.find(|node| node.attribute("name") == Some(name)).unwrap();
        assert_eq!(
            case.first_element_child().unwrap().tag_name().name(),
            outcome,
            "{class} {name}"
        );
    }
    assert!(
        document.descendants().filter_map(|node| node.text()).any(|text| text.contains(MARKUP))
    );
}

#[test]
fn the_steady_heat_map_does_not_change_with_the_host() {
    let project = sample::project();
    let mut other = sample::results();
    other["kernel"] = "Linux 1.0".into();
    other["commit"] = "another".into();
    sample::cell(&mut other, "tight", "net.nic")["evidence"] = "other words".into();
    sample::cell(&mut other, "loose", "kernel.userns")["verdict"] = "INCONCLUSIVE".into();
    project.write("other.json", other.to_string());
    let both = |how: &str| {
        ["results", "other"]
            .map(|name| project.matrix(&format!("render {name}.json {how}")).exits(0).stdout)
    };
    let ([steady, steady_elsewhere], [live, live_elsewhere]) =
        (both("--template heat-map.svg.j2"), both("--format svg"));
    assert_eq!(steady, steady_elsewhere);
    assert_ne!(live, live_elsewhere);
    let document = Document::parse(&steady).unwrap();
    for (title, mark) in [
        ("kernel.userns on loose: varies by host", "#varies"),
        ("net.nic on loose: OPEN", "#OPEN"),
        ("net.nic on tight: BLOCKED", "#BLOCKED"),
    ] {
        let text = document
            .descendants()
            .find(|node| node.has_tag_name("title") && node.text() == Some(title));
        assert_eq!(text.unwrap().parent().unwrap().attribute("href"), Some(mark));
    }
}

#[test]
fn what_a_sandbox_prints_is_capped_and_commands_nothing() {
    let project = sample::project();
    let mut forged = sample::results();
    sample::cell(&mut forged, "loose", "app.shout")["evidence"] =
        "\n::error::x ##[error]\x1b[2J".repeat(50_000).into();
    project.write("forged.json", forged.to_string());
    for (file, format) in
        ["results", "forged"].into_iter().flat_map(|file| FORMATS.map(|format| (file, format)))
    {
        let text = project.matrix(&format!("render {file}.json --format {format}")).exits(0).stdout;
        assert!(text.len() < 60_000, "{file} as {format} has {} bytes", text.len());
        assert!(!text.contains("##[") && !text.contains(['\x1b', '\r']), "{file} as {format}");
        assert!(
            !text.lines().any(|line| line.trim_start().starts_with("::")),
            "{file} as {format}"
        );
    }
}

#[test]
fn a_template_that_fails_halfway_leaves_the_old_file() {
    let project = sample::project();
    project.write("broken.html.j2", "<p>half</p>{{ no_such_name }}").write("page.html", "old");
    project
        .matrix("render results.json --template broken.html.j2 -o page.html")
        .exits(2)
        .says("undefined");
    assert_eq!(project.read("page.html"), "old");
    project.matrix("render results.json --format html -o page.html").exits(0);
    assert_eq!(project.read("page.html"), rendered("html"));
}

#[test]
fn a_file_with_only_the_fixed_fields_renders_in_every_format() {
    let project = Project::new();
    let cell =
        json!({ "id": "net.nic", "verdict": "OPEN", "expected": "BLOCKED", "evidence": "eth0" });
    let row = json!({ "key": "a", "label": "A", "measured": true, "blocked": 0, "total": 1, "status": "measured", "attempts": [cell] });
    let results = json!({ "format": 1, "commit": "", "kernel": "", "docker": "", "runsc": "", "total_attempts": 1, "targets": [row] });
    project.write("results.json", results.to_string());
    for format in FORMATS {
        project.matrix(&format!("render results.json --format {format}")).exits(0).says("net.nic");
    }
    check_against_schema(&project.matrix("render results.json --format sarif").json());
}

#[test]
fn sarif_paths_start_at_the_top_of_the_repository() {
    let project = Project::in_lab();
    project.write(
        "app/compose.yaml",
        "services:\n  a:\n    image: busybox\n    cap_add: [SYS_ADMIN]\n",
    );
    let script =
        "git init -q; cd app; matrix run compose.yaml --attempts caps.privileged --format sarif";
    let log = project.shell(script).exits(1).json();
    let place = &log["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "app/compose.yaml");
    assert_eq!(place["region"]["startLine"], 4);
}

#[test]
fn reports_open_with_the_answer_and_only_pages_lack_a_date() {
    let project = sample::project();
    let date = sample::results()["run"]["date"].as_str().unwrap().to_owned();
    for format in ["markdown", "html"] {
        let text = rendered(format);
        let places =
            ["Fail", &date, "read the host", "Accepted risks", "What crosses", "Every attempt"]
                .map(|part| {
                    text.rfind("</style>")
                        .map_or(&*text, |end| &text[end..])
                        .find(part)
                        .expect(part)
                });
        assert!(places[0] < places[1] && places[2..].is_sorted(), "{format}: {places:?}");
    }
    project.write("matrix.toml", "targets.loose.network = 'bridge'\n[[pages]]\ntemplate = 'results.md.j2'\noutput = 'page.md'\ntargets = ['loose']\nattempts = ['net.nic']");
    project.matrix("render results.json").exits(0);
    assert!(
        project.read("page.md").contains("net.nic")
            && !project.read("page.md").contains(&date[..10])
    );
}

#[test]
fn a_results_file_of_the_users_own_design_does_not_break_render() {
    let project = Project::in_lab();
    project.write("matrix.toml", "[targets.a]\nnetwork = 'none'");
    project.write("templates/results.json.j2", r#"{ "rows": {{ rows | length }} }"#);
    project.matrix("run --attempts net.nic --out results").exits(0);
    assert_eq!(project.read("results/results.json").trim(), r#"{ "rows": 1 }"#);
    project.matrix("render results --format markdown").exits(0).says("net.nic");
    project.matrix("diff results results").exits(0);
}

#[test]
fn a_page_in_older_words_passes_and_one_with_other_verdicts_does_not() {
    let project = Project::in_lab();
    let pages = "[[pages]]\ntemplate = 'page.md.j2'\noutput = 'page.md'";
    project.write(
        "matrix.toml",
        format!("settings.attempts = ['net.nic']\ntargets.a.network = 'none'\n{pages}"),
    );
    let proves = project.run("--out results").exits(0).json()["attempts"][0]["proves"].clone();
    project.matrix("render results").exits(0);
    let page = project.read("page.md");
    project.write("page.md", page.replace(proves.as_str().unwrap(), "Older words"));
    project.matrix("check").exits(0).says("in older words");
    project.write("page.md", page.replace("| BLOCKED |", "| OPEN |"));
    project.matrix("check").exits(1).says("page.md is stale");
}
