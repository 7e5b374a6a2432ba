//! Files as people type them give the same result as clean ones.

use serde_json::json;

use crate::common::Project;
use crate::inspect::settings;

/// As editors on Windows save a file.
fn encodings(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.replace('\n', "\r\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn a_target_may_be_spelt_in_many_ways() {
    let project = Project::new();
    let (home, root) = (project.path("home"), project.root().display());
    project.write(
        "clean.toml",
        format!("cap_drop = ['NET_RAW']\nuser = '1000'\nmem_limit = 536870912\nnetwork = 'none'\nread_only = true\nvolumes = ['{}/a:/a', '{root}/sub/b:/b:ro']", home.display()),
    );
    let clean = settings(&project, "clean.toml");
    for typed in [
        "cap-drop = 'cap_net_raw'\nuser = 1000\nmem_limit = '512MB'\nnetwork_mode = 'none'\nread-only = 'yes'\nvolumes = ['~/a:/a', './b:/b:ro']",
        "Cap_Drop = ['CAP_NET_RAW']\nuser = ' 1000 '\nmemory = '512m'\nnetwork = 'none'\nreadonly = true\nvolumes = ['$HOME/a:/a', { source = '../sub/b', target = '/b', read_only = true }]",
    ] {
        assert_eq!(
            settings(project.write("sub/typed.toml", typed), "sub/typed.toml"),
            clean,
            "{typed}"
        );
    }
}

#[test]
fn every_kind_of_file_may_come_from_windows() {
    for (name, text) in [
        ("targets/t.toml", "cap_drop = [\n  'ALL',\n]\n"),
        (
            "matrix.toml",
            "[targets.t]\nfrom.docker_run = '''\ndocker run \\\n  --cap-drop all \\  \n  x\n'''\n",
        ),
        ("compose.yaml", "services:\n  t:\n    image: x\n    cap_drop:\n      - all\n"),
        (
            ".devcontainer.json",
            "{\n  // note\n  \"image\": \"x\",\n  \"runArgs\": [\"--cap-drop=ALL\"]\n}\n",
        ),
    ] {
        let project = Project::in_lab();
        let clean = settings(project.write(name, text), name);
        assert_eq!(clean["cap_drop"], json!(["ALL"]));
        for bytes in encodings(text) {
            assert_eq!(settings(project.write(name, bytes), name), clean, "{name}");
        }
    }
}

#[test]
fn attempts_and_expectations_may_be_spelt_loosely() {
    let project = Project::in_lab();
    let attempt = "Tags = 'app'\ncommand = '''\ntrue\nexit 3\n'''\nopen = 'exit_code == 0'\nblocked = 'exit_code == 3'\nexpect = 'Open'\n";
    project.write("matrix.toml", "[settings]\nAttempts = 'app, net.nic'\n[targets.t]\nbackend = 'Command'\ncommand = 'env'\nexpect.net.nic = 'OPEN'\nexpect.app.exit = 'Blocked'");
    for bytes in encodings(attempt) {
        project
            .write("attempts/app.exit.toml", bytes)
            .run("")
            .exits(0)
            .has("t app.exit BLOCKED net.nic OPEN");
    }
}

#[test]
fn what_is_ambiguous_names_its_cause() {
    let project = Project::new();
    for (text, cause) in [
        (&b"cap_drop = 'ALL'\ncap-drop = 'MKNOD'"[..], "`cap_drop` is set twice"),
        (b"network = 'none'\nnetworks = 'a'", "cannot both be set"),
        (b"mem_limit = '1,5g'", "a size such as"),
        ("label = “x”".as_bytes(), "curly quotes"),
        (b"label = 'caf\xe9'", "not UTF-8"),
        (b"import = {}", "unknown key `import`"),
    ] {
        project.write("t.toml", text).matrix("run t.toml").exits(2).says(cause);
    }
}
