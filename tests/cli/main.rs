//! The command line where it starts nothing: bad input, listing, previews and the self-test.

#[path = "../common/mod.rs"]
mod common;
mod many;

use std::collections::BTreeSet;
use std::path::PathBuf;

use common::{E10E575, Project, RELEASED, losses};

#[test]
fn every_problem_is_reported_at_once_with_its_line_and_fix() {
    let project = Project::new();
    project
        .write("matrix.toml", "[settings]\njbos = 2\n\n[targets.a]\nextends = 'docker-defualt'\n");
    project.write("targets/b.toml", "read_onyl = true\ncap_add = ['SYS_ADMN']\n\n[expect]\n'net.nick' = 'open'\n'fs.host' = 'closed'\n");
    project.write("attempts/c.toml", "command = 'true'\nopen = 'exitcode == 0'\n");
    let mut outcome = project.matrix("run").exits(2);
    let expected = [
        ("matrix.toml:2:", "`jobs`"),
        ("matrix.toml:5:", "`docker-default`"),
        ("targets/b.toml:1:", "`read_only`"),
        ("targets/b.toml:2:", "`SYS_ADMIN`"),
        ("targets/b.toml:5:", "`net.nic`"),
        ("targets/b.toml:6:", "unknown value `closed`"),
        ("attempts/c.toml:2:", "`exit_code`"),
        ("attempts/c.toml:1:", "`blocked` is missing"),
    ];
    for (place, fix) in expected {
        outcome = outcome.says(place).says(fix);
    }
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_name_that_picks_nothing_is_refused() {
    let project = Project::new();
    let cases = [
        ("run --targets gvisro", "`gvisor`"),
        ("run --attempts net.egres", "`net.egress`"),
        ("run --attempts 'zz.*'", "no attempt"),
        ("run --jobs 0", "at least 1"),
        ("run --witness somewhere", "HOST:PORT"),
        ("run none.toml", "none.toml"),
        ("render", "no results.json"),
    ];
    for (line, said) in cases {
        project.matrix(line).exits(2).says(said);
    }
}

#[test]
fn a_key_that_the_backend_would_ignore_is_refused() {
    let project = Project::new();
    project
        .write("targets/a.toml", "backend = 'command'\ncommand = ['env']\nnetwork = 'none'")
        .write("targets/b.toml", "command = ['sleep', '1']");
    project
        .matrix("run")
        .exits(2)
        .says("`network` means nothing to the command backend")
        .says("`command` means nothing to the docker backend");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let project = Project::new();
    project.write("matrix.toml", "settings.image = 'from-file'\n[targets.a]\nextends = 'gvisor'\nunset = ['tmpfs']\ncap_drop = ['NET_RAW']");
    let preview = project
        .matrix("run --dry-run --attempts core")
        .exits(0)
        .says("--cap-drop NET_RAW --security-opt no-new-privileges from-file")
        .says("tries: net.nic");
    assert!(!preview.stdout.contains("tmpfs") && !preview.stdout.contains("ALL"));
    project
        .shell("MATRIX_IMAGE=from-variable MATRIX_RUNSC=gv MATRIX_OS=other matrix run --dry-run")
        .says("from-variable")
        .says("--runtime gv");
    project
        .shell("MATRIX_IMAGE=from-variable matrix run --dry-run --image from-flag")
        .says("from-flag");
}

#[test]
fn the_self_test_passes_and_can_fail() {
    let project = Project::new();
    project.matrix("self-test").exits(0).says(" 0 failed");
    project.matrix("--self-test").exits(0).says(" 0 failed");
    project.write("attempts/a.toml", "command = 'true'\nopen = 'exit_code == 0'\nblocked = 'false'\nexamples.blocked.exit_code = 1");
    project.write("attempts/b.toml", "inside = { id = 'root', probe = 'writable_root' }\nopen = 'root.found'\nblocked = 'not root.found'");
    project
        .matrix("self-test")
        .exits(1)
        .says("a: the BLOCKED example")
        .says("b: it is BLOCKED with no evidence at all");
}

/// The ids that had this tag in the first release.
fn released_with(tag: &str) -> Vec<String> {
    let files = std::fs::read_dir(format!("{RELEASED}/attempts")).unwrap();
    let has_tag = |path: &PathBuf| {
        let attempt: toml::Table = std::fs::read_to_string(path).unwrap().parse().unwrap();
        attempt["tags"].as_array().unwrap().contains(&tag.into())
    };
    let paths = files.map(|file| file.unwrap().path()).filter(has_tag);
    paths.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect()
}

#[test]
fn the_released_attempts_and_templates_still_load_and_pass_their_examples() {
    let project = Project::new();
    project.write("matrix.toml", "").shell(&format!("cp -r {RELEASED}/* .")).exits(0);
    project.matrix("self-test").exits(0).says(" 0 failed");
    let saved = format!("{}/tests/cli/format-1/results.json", common::REPOSITORY);
    for format in ["markdown", "html", "svg", "json"] {
        project.matrix(&format!("render {saved} --format {format}")).exits(0).says("app.write");
    }
}

/// An attempt that joins a released tag would turn somebody's CI red on an upgrade.
#[test]
fn the_released_tags_keep_their_attempts() {
    for (tag, count) in
        [("core", 5), ("platform", 2), ("kubernetes", 3), ("requirement", 2), ("standard", 57)]
    {
        let line = format!("list --format json --attempts {tag}");
        let listing = Project::new().matrix(&line).exits(0).json();
        let listed = listing["attempts"].as_array().unwrap().iter();
        let ids: BTreeSet<_> = listed.map(|attempt| attempt["id"].as_str().unwrap()).collect();
        let released = released_with(tag);
        assert_eq!(ids, released.iter().map(String::as_str).collect(), "{tag}");
        assert_eq!(ids.len(), count, "{tag}");
    }
}

#[test]
fn the_formats_fixed_fields_are_enough_to_render() {
    let project = Project::new();
    let results = r#"{ "format": 1, "commit": "c", "kernel": "Linux 6.8.0", "docker": "27.1.1", "runsc": "r", "total_attempts": 1,
        "targets": [{ "key": "gvisor", "label": "gVisor", "measured": true, "blocked": 1, "total": 1, "status": "measured",
        "attempts": [{ "id": "net.nic", "verdict": "BLOCKED", "expected": "BLOCKED", "evidence": "only lo" }] }] }"#;
    project
        .write("results.json", results)
        .matrix("render results.json --format markdown")
        .exits(0)
        .says("| gVisor | 0 | 0 | 1 of 1 |");
    project
        .write("results.json", results.replace("\"format\": 1", "\"format\": 2"))
        .matrix("render --format json")
        .exits(2)
        .says("upgrade matrix");
}

#[test]
fn the_reference_page_is_current() {
    let committed =
        std::fs::read_to_string(format!("{}/docs/reference.md", common::REPOSITORY)).unwrap();
    assert!(
        Project::new().matrix("list --reference").stdout == committed,
        "run: matrix list --reference >docs/reference.md"
    );
}

#[test]
fn files_saved_in_format_1_open_whole() {
    let project = Project::new();
    project.shell(&format!("cp -r {}/tests/cli/format-1/* .", common::REPOSITORY)).exits(0);
    for (file, line) in [
        ("results.json", "render results.json --format json"),
        ("listing.json", "list --format json --attempts app.*"),
    ] {
        let saved = serde_json::from_str(&project.read(file)).unwrap();
        assert_eq!(losses(&saved, &project.matrix(line).exits(0).json(), file), [""; 0]);
    }
    project.matrix("self-test").exits(0);
    project.matrix("render results.json").exits(0);
    assert!(project.read("page.md").contains("`app.write`"));
}

#[test]
fn files_saved_with_e10e575_open_whole() {
    let project = Project::new();
    project.shell(&format!("cp {E10E575}/results.json .")).exits(0);
    let saved = serde_json::from_str(&project.read("results.json")).unwrap();
    let now = project.matrix("render results.json --format json").exits(0).json();
    assert_eq!(losses(&saved, &now, "results.json"), [""; 0]);

    // Now its attempts, templates and agents hide the built-in ones.
    project.shell(&format!("cp -r {E10E575}/{{attempts,templates,agents}} .")).exits(0);
    project.write("matrix.toml", "[targets]\na.from.agent = 'claude-code'\nb.from.agent = 'codex'");
    project.matrix("self-test").exits(0).says(" 0 failed");
    for format in ["markdown", "html", "svg", "json"] {
        let line = format!("render results.json --format {format}");
        project.matrix(&line).exits(0).says("fs.host-write");
    }
}
