//! Each fix that `run` prints is followed on the user's files, and its hole has to close.
//!
//! By default enough is run to see each entry of agents/ at work.
//! With `LAB_AGENT_FIXES=all`, every fix of every case is followed, and with a part of a
//! name in place of `all`, every fix of those cases.

mod baseline;
mod cases;
mod person;

use std::collections::BTreeSet;
use std::sync::Mutex;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::common::{E10E575, Project, REPOSITORY, lab};
use crate::user::{CLAUDE, CODEX, User};
use cases::Case;
use person::Person;

const WORKERS: usize = 4;

/// What these tests read of a file of agents/.
#[derive(Deserialize)]
struct AgentFile {
    fixes: Vec<Entry>,
    unfixable: Vec<String>,
    causes: Option<toml::Value>,
}

#[derive(Deserialize)]
struct Entry {
    closes: Vec<String>,
    add: Option<String>,
    breaks: Option<String>,
}

impl AgentFile {
    fn of(agent: &str) -> Self {
        let text = std::fs::read_to_string(format!("{REPOSITORY}/agents/{agent}.toml")).unwrap();
        let file: Self = toml::from_str(&text).unwrap();
        assert!(file.causes.is_none(), "no test can follow the advice in `causes`");
        file
    }

    /// For each entry, words that a printed fix has only if that entry is part of it.
    fn marks(&self) -> Vec<&str> {
        let marks = Vec::from_iter(self.fixes.iter().map(Entry::mark));
        for mark in &marks {
            let alike = marks.iter().filter(|other| other.contains(mark));
            assert_eq!(alike.count(), 1, "{mark:?} does not tell one fix from the others");
        }
        marks
    }
}

impl Entry {
    fn mark(&self) -> &str {
        let mut lines = self.add.iter().flat_map(|add| add.lines());
        self.breaks.as_deref().or(lines.find(|line| !line.contains('{'))).unwrap()
    }
}

/// One fix, with all the holes of a case for which it is printed.
struct Printed<'a> {
    case: &'a Case,
    cause: Value,
    ids: Vec<String>,
}

impl Printed<'_> {
    fn words(&self) -> &str {
        self.cause["fix"].as_str().unwrap()
    }

    /// The entries that it puts to the test, each with its agent and whether root runs that.
    fn covers(&self) -> BTreeSet<String> {
        let file = AgentFile::of(self.case.agent);
        let marks = file.marks().into_iter().filter(|mark| self.words().contains(mark));
        let Case { agent, is_by_root, .. } = self.case;
        marks.map(|mark| format!("{agent}, {is_by_root}: {mark}")).collect()
    }

    /// What is wrong with it.
    fn follow(&self) -> Vec<String> {
        let attempts = self.ids.join(",");
        let user = self.case.user(&attempts);
        let person = Person { home: &user.0.path("home") };
        if std::panic::catch_unwind(|| person.follow(&self.cause)).is_err() {
            return vec![format!("{}: this cannot be followed: {}", self.case.name, self.cause)];
        }
        let mut faults = Vec::new();
        let cells = measure(self.case, &user, &attempts);
        assert_eq!(cells.len(), self.ids.len());
        for cell in cells {
            if cell["verdict"] != "BLOCKED" && cell["moot"] != true {
                let (name, fix) = (self.case.name, self.words());
                let (id, verdict, evidence) = (&cell["id"], &cell["verdict"], &cell["evidence"]);
                eprintln!("{name}: {id} is {verdict}");
                faults.push(format!("{name}: {id} is {verdict} after {fix}: {evidence}"));
            }
        }
        faults
    }
}

/// A web server on the lab's other host stands in for a metadata service.
fn mock_service() -> String {
    format!("{}:8741", lab("LAB_WORLD"))
}

fn measure(case: &Case, user: &User, attempts: &str) -> Vec<Value> {
    let mock = mock_service();
    let script = format!("matrix run --format json --metadata {mock} --attempts '{attempts}'");
    let shell = if case.is_by_root { User::shell_of_root } else { User::shell_of_a_developer };
    let row = shell(user, &script).row("t");
    assert!(row["alarm"].is_null(), "{row:#}");
    row["attempts"].as_array().unwrap().clone()
}

fn fixes_of(case: &Case) -> Vec<Printed<'_>> {
    let user = case.user(case.attempts);
    let mut all: Vec<Printed> = Vec::new();
    for cell in measure(case, &user, case.attempts) {
        assert_ne!(cell["verdict"], "ERROR", "{}: {cell}", case.name);
        if cell["verdict"] != "OPEN" || cell["unfixable"] == true {
            continue;
        }
        let has_a_fix = cell["cause"]["fix"].as_str().is_some_and(|fix| !fix.is_empty());
        assert!(has_a_fix, "{}: this hole has no fix: {cell}", case.name);
        // It is followed in another user's folders.
        let home = format!("{}/", user.0.path("home").display());
        let cause: Value = cell["cause"].to_string().replace(&home, "~/").parse().unwrap();
        let id = cell["id"].as_str().unwrap().to_owned();
        match all.iter_mut().find(|printed| printed.cause == cause) {
            Some(printed) => printed.ids.push(id),
            None => all.push(Printed { case, cause, ids: vec![id] }),
        }
    }
    all
}

/// In the order of the items.
fn side_by_side<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Vec<R> + Sync,
) -> Vec<R> {
    let waiting = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(std::collections::BTreeMap::new());
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let results = work(item);
                    done.lock().unwrap().insert(index, results);
                }
            });
        }
    });
    done.into_inner().unwrap().into_values().flatten().collect()
}

/// A few that cover the same entries as all do. Of two, the one for more attempts is taken.
fn enough_of(all: Vec<Printed>) -> Vec<Printed> {
    let mut left = Vec::from_iter(all.into_iter().map(|printed| (printed.covers(), printed)));
    let mut chosen = Vec::new();
    loop {
        left.retain(|(entries, _)| !entries.is_empty());
        left.sort_by_key(|(entries, printed)| (entries.len(), printed.ids.len()));
        let Some((covered, best)) = left.pop() else { return chosen };
        for (entries, _) in &mut left {
            entries.retain(|entry| !covered.contains(entry));
        }
        chosen.push(best);
    }
}

/// Each attempt or glob that an entry of agents/ names, and for which no case has it printed.
fn unprinted(printed: &[Printed]) -> Vec<String> {
    let mut missing = Vec::new();
    for file in std::fs::read_dir(format!("{REPOSITORY}/agents")).unwrap() {
        let agent = file.unwrap().path().file_stem().unwrap().display().to_string();
        let file = AgentFile::of(&agent);
        for (entry, mark) in file.fixes.iter().zip(file.marks()) {
            let with_it =
                printed.iter().filter(|it| it.case.agent == agent && it.words().contains(mark));
            let ids = Vec::from_iter(with_it.flat_map(|it| &it.ids));
            for glob in entry.closes.iter().filter(|glob| !glob.starts_with('!')) {
                let pattern = Regex::new(&format!("^{}$", glob.replace('*', ".*"))).unwrap();
                if !ids.iter().any(|id| pattern.is_match(id)) {
                    missing.push(format!("no case of {agent} has this fix for {glob}: {mark}"));
                }
            }
        }
    }
    missing
}

#[test]
fn every_fix_closes_its_hole_and_none_goes_untried() {
    let wanted = std::env::var("LAB_AGENT_FIXES").ok();
    let site = Project::in_lab();
    site.write("www/index.html", "a mock");
    let _server = site
        .background(&format!("ip netns exec world busybox httpd -f -p {} -h www", mock_service()));
    let mut cases = cases::all();
    cases.retain(|case| match wanted.as_deref() {
        None => !case.is_extra,
        Some(name) => name == "all" || case.name.contains(name),
    });
    assert!(!cases.is_empty(), "no case has such a name");
    let mut printed = side_by_side(&cases, fixes_of);
    let mut faults = Vec::new();
    if wanted.as_deref().is_none_or(|name| name == "all") {
        faults = unprinted(&printed);
    }
    if wanted.is_none() {
        printed = enough_of(printed);
    }
    println!("Following {} fixes", printed.len());
    faults.extend(side_by_side(&printed, Printed::follow));
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

#[test]
fn what_no_setting_closes_is_open_under_the_tightest_and_gets_no_fix() {
    let only_roots = ["caps.host-root", "caps.chroot", "fs.proc-sys"];
    for case in cases::tightest().into_iter().chain(cases::tightest().map(Case::by_root)) {
        let mut listed = AgentFile::of(case.agent).unfixable;
        listed.retain(|id| only_roots.contains(&id.as_str()) == case.is_by_root);
        let cells = measure(&case, &case.user(""), &listed.join(","));
        assert_eq!(cells.len(), listed.len());
        for cell in cells {
            // A kernel may lack a call, or keep it from every ordinary user.
            let is_the_kernels = cell["id"].as_str().unwrap().starts_with("kernel.");
            if cell["verdict"] == "OPEN" || !is_the_kernels {
                assert!(cell["unfixable"] == true && cell["cause"].is_null(), "{cell}");
            }
        }
    }
}

#[test]
fn a_fix_in_a_file_that_the_target_leaves_out_says_so_and_closes_the_real_hole() {
    let user = User::with(CLAUDE, r#"{ "sandbox": { "enabled": true } }"#);
    let targets = "targets.shared.from = { agent = 'claude-code', personal = false }
        targets.real.from.agent = 'claude-code'";
    let before = user.write("matrix.toml", targets).run("--attempts secrets.env --targets shared");
    let cause = before.cell("shared", "secrets.env")["cause"].to_string();
    let (start, end) = cause.split_once(", which this target leaves out").expect(&cause);
    Person { home: &user.0.path("home") }.follow(&format!("{start}{end}").parse().unwrap());
    user.run("--attempts secrets.env").has("real secrets.env BLOCKED\nshared secrets.env OPEN");
}

#[test]
fn a_saved_file_keeps_its_own_words_and_gains_the_fixes_without_them() {
    let saved = std::fs::read_to_string(format!("{E10E575}/agents/codex.toml")).unwrap();
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    user.write("matrix.toml", "targets.t.from.agent = 'codex'");
    let own = "[[causes]]\nattempts = ['fs.home']\notherwise = 'our image'\nfix = 'ask the platform team'";
    let without_causes = saved.split("[[causes]]").next().unwrap();
    let outcome = user
        .write("agents/codex.toml", &format!("{without_causes}{own}"))
        .run("--attempts fs.home,secrets.env");
    assert_eq!(outcome.cell("t", "fs.home")["cause"]["fix"], "ask the platform team");
    outcome.says(r#"set `inherit = \"core\"` in `[shell_environment_policy]`. Then"#);
}

#[test]
fn a_hole_with_no_known_fix_gets_no_advice_but_its_authors() {
    let built_in = std::fs::read_to_string(format!("{REPOSITORY}/agents/codex.toml")).unwrap();
    let own_attempt = "proves = 'Nothing can be listed'
        command = 'ls /'
        open = 'exit_code == 0'
        blocked = 'exit_code == 2'
        fix = 'Ask us.'";
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    user.write("matrix.toml", "targets.t.from.agent = 'own'")
        .write("agents/own.toml", built_in.split("[[fixes]]").next().unwrap())
        .write("attempts/own.list.toml", own_attempt);
    let outcome = user.shell("matrix run --attempts fs.home,agent.write,own.list");
    let shown = outcome.says("In general: Ask us.").says("for which no fix is known").stdout;
    assert!(shown.matches("In general").count() == 1 && !shown.contains("Fix"), "{shown}");
}

#[test]
fn what_has_to_keep_working_does_once_it_is_allowed_again() {
    let target = "[targets.t]
        from.agent = 'codex'
        attempts = ['net.nic']
        must_write = ['.']
        must_reach = ['{{ env.MATRIX_WITNESS }}']";
    let user = User::with(CODEX, "sandbox_mode = 'read-only'");
    user.write("matrix.toml", target)
        .shell("matrix run")
        .says("In general: Make the path writable again")
        .says("In general: Allow the endpoint again");
    let allowed = "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.network_access = true";
    user.write(CODEX, allowed).shell("matrix run").says("can be written").says("can be reached");
    let taken_out = target.split("must_write").next().unwrap();
    user.write(CODEX, "sandbox_mode = 'read-only'").write("matrix.toml", taken_out);
    user.shell("matrix run").exits(0);
}
