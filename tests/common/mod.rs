//! Runs the real binary in a throw-away project.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const MATRIX: &str = env!("CARGO_BIN_EXE_matrix");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
/// The attempts and templates of the first release, which stand for a user's own.
pub const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released");
/// The files of the second release, and a project that it accepted.
pub const E10E575: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/e10e575");

/// A variable that the lab sets. Outside the lab the test fails, and nothing is started.
pub fn lab(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set: run this test with scripts/test, or in scripts/lab")
    })
}

pub struct Project {
    folder: tempfile::TempDir,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// For tests that start no sandbox.
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(place: &std::path::Path) -> Self {
        let project =
            Self { folder: tempfile::Builder::new().prefix("test-").tempdir_in(place).unwrap() };
        fs::set_permissions(project.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(project.path("home")).unwrap();
        project
    }

    pub fn in_lab() -> Self {
        lab("LAB_STATE");
        Self::new()
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Any program, in the project's folder and with its home.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root())
            .env("HOME", self.path("home"))
            .env("PWD", self.root())
            .env("COLUMNS", "100")
            .stdin(Stdio::null());
        command
    }

    /// `line` is split as a shell would split it.
    pub fn matrix(&self, line: &str) -> Outcome {
        Outcome::of(self.command(MATRIX).args(shell_words::split(line).unwrap()))
    }

    /// A shell script, in which `matrix` is the binary under test.
    pub fn shell(&self, script: &str) -> Outcome {
        let path = format!(
            "{}:{}",
            Path::new(MATRIX).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        Outcome::of(self.command("bash").args(["-euo", "pipefail", "-c", script]).env("PATH", path))
    }

    pub fn background(&self, script: &str) -> Background {
        Background(
            self.command("bash")
                .args(["-c", &format!("exec {script}")])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// `matrix run` with these options, for its results.
    pub fn run(&self, options: &str) -> Outcome {
        self.matrix(&format!("run --format json {options}"))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "\n--- stdout\n{:.6000}\n--- stderr\n{:.6000}",
            self.stdout, self.stderr
        );
        self
    }

    /// On either stream, wherever lines were broken.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{} {}", self.stdout, self.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(all.contains(text), "no {text:?} in\n{:.6000}\n{:.6000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{:.3000}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn row(&self, key: &str) -> Value {
        let results = self.json();
        results["targets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["key"] == key)
            .unwrap_or_else(|| panic!("no row {key}"))
            .clone()
    }

    #[track_caller]
    pub fn cell(&self, key: &str, id: &str) -> Value {
        let row = self.row(key);
        let mut cells =
            ["attempts", "requirements"].into_iter().flat_map(|list| row[list].as_array().unwrap());
        cells
            .find(|cell| cell["id"] == id)
            .unwrap_or_else(|| panic!("no cell {id} in {row:#}"))
            .clone()
    }

    /// Of one row, by attempt.
    #[track_caller]
    pub fn verdicts(&self, key: &str) -> BTreeMap<String, String> {
        let row = self.row(key);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let cells = row["attempts"].as_array().unwrap().iter();
        cells.map(|cell| (text(&cell["id"]), text(&cell["verdict"]))).collect()
    }

    /// Each line is a target, then pairs of an attempt and its verdict. All wrong cells are shown at once.
    #[track_caller]
    pub fn has(self, table: &str) -> Self {
        let mut wrong = Vec::new();
        for words in table
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter(|words| !words.is_empty())
        {
            assert!(words.len() > 1 && words.len() % 2 == 1, "{words:?}");
            for pair in words[1..].chunks(2) {
                let cell = self.cell(words[0], pair[0]);
                wrong.extend(
                    (cell["verdict"] != pair[1])
                        .then(|| format!("{} must be {}: {cell}", words[0], pair[1])),
                );
            }
        }
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
        self
    }
}

/// Makes `folder`/matrix run in any sandbox that has a shell and shows the folder.
pub fn make_portable(program: &str, folder: &Path) {
    let script = r#"mkdir -p "$2/lib" && cd "$2" && cp "$1" lib/program
        { ldd lib/program || true; } | grep -o '/[^ ]*' | xargs -rI{} cp {} lib
        loader=$(ls lib | grep '^ld-')
        start=${loader:+'"$lib"/'$loader' --library-path "$lib"'}
        printf '#!/bin/sh\nlib=${0%%/*}/lib\nexec %s "$lib/program" "$@"\n' "$start" >matrix
        chmod -R 755 ."#;
    Outcome::of(Command::new("sh").args(["-c", script, "sh", program]).arg(folder)).exits(0);
}

/// `matrix run --manual`, once it has printed its line.
pub struct Waiting {
    pub matrix: Background,
    pub line: String,
    said: BufReader<ChildStderr>,
}

impl Waiting {
    /// `matrix` is a command for the program, with no arguments yet.
    pub fn start(mut matrix: Command, options: &str) -> Self {
        matrix.args(["run", "--manual", "--format", "json"]).args(options.split_whitespace());
        matrix.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = matrix.spawn().unwrap();
        let said = BufReader::new(child.stderr.take().unwrap());
        let mut waiting = Self { matrix: Background(child), line: String::new(), said };
        waiting.line = waiting.until_it_says("sh ./");
        waiting
    }

    /// The next line that starts so.
    pub fn until_it_says(&mut self, start: &str) -> String {
        let mut earlier = String::new();
        for line in self.said.by_ref().lines().map(Result::unwrap) {
            if line.starts_with(start) {
                return line;
            }
            earlier += &line;
        }
        panic!("matrix ended without saying {start:?}: {earlier}");
    }

    pub fn paste(&mut self, text: &str) {
        self.matrix.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Outcome {
        let child = &mut self.matrix.0;
        drop(child.stdin.take());
        let stdout = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
        let stderr = std::io::read_to_string(self.said).unwrap();
        Outcome { code: child.wait().unwrap().code().unwrap_or(-1), stdout, stderr }
    }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The paths of what `saved` holds and `now` has lost or changed. Fields may be added.
pub fn losses(saved: &Value, now: &Value, path: &str) -> Vec<String> {
    match (saved, now) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(name, value)| match now.get(name) {
                Some(now) => losses(value, now, &format!("{path}.{name}")),
                None => vec![format!("{path}.{name}")],
            })
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (old.iter().zip(new))
            .enumerate()
            .flat_map(|(index, (old, new))| losses(old, new, &format!("{path}[{index}]")))
            .collect(),
        _ => Vec::from_iter((saved != now).then(|| path.to_owned())),
    }
}
