//! The commands of the README and the guide, run by an ordinary user, print what the pages show.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::common::{Outcome, Project, REPOSITORY};

const README: &str = include_str!("../../README.md");
const GUIDE: &str = include_str!("../../docs/guide.md");

/// Each with the words after its opening fence.
fn blocks(page: &str) -> Vec<(String, String)> {
    let events = Vec::from_iter(Parser::new(page));
    let block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), Event::Text(text)] => {
            Some((info.to_string(), text.to_string()))
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// Counts differ by host, and lines by the terminal's width.
fn plain(text: &str) -> String {
    let word = |it| if str::parse::<u32>(it).is_ok() { "N" } else { it };
    Vec::from_iter(text.split_whitespace().map(word)).join(" ")
}

/// A member of the docker group, in a folder of their own.
struct Reader(Project);

impl Reader {
    fn new() -> Self {
        let project = Project::in_lab();
        project.write("home/.gitconfig", "[user]\nname = test\nemail = test@example.test");
        project.shell("mkdir home/app; ln $(command -v matrix) . || cp $(command -v matrix) .");
        Self(project)
    }

    fn types(&self, line: &str) -> Outcome {
        self.0.shell(&format!(
            "chown -R 1000:1000 home; cd home/app
             setpriv --reuid 1000 --regid 1000 --groups $(stat -c %g /run/docker.sock) \
               env -i HOME=$HOME PATH=$OLDPWD:$PATH COLUMNS=100 bash -euc {}",
            shell_words::quote(line)
        ))
    }

    fn saves(&self, info: &str, text: &str) {
        let name = format!("home/app/{}", info.split('"').nth(1).unwrap());
        match text.strip_prefix('+') {
            Some(line) => self.0.write(&name, self.0.read(&name) + line),
            None => self.0.write(&name, text),
        };
    }

    /// Returns how many lines of output were compared.
    fn follows(&self, page: &str) -> usize {
        let (mut printed, mut compared) = (String::new(), 0);
        for (info, text) in blocks(page) {
            if info == "sh" {
                printed.clear();
                // This very test is a part of scripts/test.
                for line in text.lines().filter(|line| !line.starts_with("scripts/test")) {
                    let line = line.replace("cargo run --release --", "matrix");
                    let outcome = self.types(&line).exits(line.ends_with("# exits 1").into());
                    printed += &(outcome.stdout + &outcome.stderr);
                }
            } else if info == "text" {
                for line in text.lines().filter(|line| !["", "…"].contains(&line.trim())) {
                    assert!(plain(&printed).contains(&plain(line)), "no {line:?} in\n{printed}");
                    compared += 1;
                }
            } else {
                self.saves(&info, &text);
            }
        }
        compared
    }

    /// With the guide's first file of each kind, in a repository.
    fn with_files() -> Self {
        let reader = Self::new();
        for language in ["yaml", "json"] {
            let (info, text) =
                blocks(GUIDE).into_iter().find(|it| it.0.starts_with(language)).unwrap();
            reader.saves(&info, &text);
        }
        reader.types("git init -q").exits(0);
        reader
    }
}

/// One after another, since only two local witnesses can run at once.
#[test]
fn the_readme_and_both_ways_through_the_guide() {
    let (compose, agent) = GUIDE.split_once("## Start from a coding agent").unwrap();
    assert!(Reader::new().follows(compose) > 20);
    assert!(Reader::new().follows(agent) > 5);
    assert!(Reader::with_files().follows(README) > 5);
}

#[test]
fn a_first_look_fits_a_screen_with_the_worst_hole_on_top() {
    let reader = Reader::with_files();
    let example = format!(
        "cp -r {REPOSITORY}/examples/compose-agent home/app/example; cd home/app/example
        echo PROXY_BASE=$(./offline-base) >.env"
    );
    reader.0.shell(&example).exits(0);
    for (command, first) in [
        ("matrix run compose.yaml", "critical change files on the host"),
        ("matrix run -- docker run -v $PWD:/work busybox", "critical change files on the host"),
        ("matrix run .claude/settings.json", "critical add a git hook"),
        ("cd example; matrix run", "high reach the host's own kernel"),
        ("cd example; rm matrix.toml; matrix run compose.yaml", "critical change files"),
    ] {
        let said = reader.types(&format!("exec 2>&1; {command}")).stdout;
        assert!(said.lines().count() <= 60 && !said.contains("drift"), "{command}:\n{said}");
        let top = said.lines().skip_while(|line| !line.ends_with("ode inside can")).nth(1);
        assert!(top.is_some_and(|line| plain(line).starts_with(first)), "{command}:\n{said}");
    }
}

#[test]
fn every_link_between_the_pages_leads_somewhere() {
    let project = Project::new();
    let pages = project
        .shell(&format!("cd {REPOSITORY}; ls $PWD/*.md $PWD/docs/*.md $PWD/examples/*/*.md"));
    for page in pages.exits(0).stdout.lines().map(std::path::Path::new) {
        for event in Parser::new_ext(
            &std::fs::read_to_string(page).unwrap(),
            pulldown_cmark::Options::ENABLE_TABLES,
        ) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let file = if file.is_empty() { page.into() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                let slug = |line: &str| {
                    line.to_lowercase()
                        .replace(['#', '`', '.', '\'', ',', ':'], "")
                        .trim()
                        .replace(' ', "-")
                };
                text.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            let is_there = file.exists()
                && (anchor.is_empty() || std::fs::read_to_string(&file).is_ok_and(has_heading));
            assert!(
                is_there || dest_url.starts_with("https://"),
                "{dest_url} in {}",
                page.display()
            );
        }
    }
}
