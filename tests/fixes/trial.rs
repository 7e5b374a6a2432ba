//! Measures the cases, follows each distinct fix in a copy of its own, and measures the copies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::common::{Project, REPOSITORY, lab};
use crate::files::{Files, folder_of, text};
use crate::reader::{self, Place, Spellings};

/// A web server on each host, an image for Podman, and one with a credential of its own.
const PREPARATION: &str = "echo page >index.html
    ip netns exec world busybox httpd -p 8099 </dev/null >/dev/null 2>&1
    busybox httpd -p 127.0.0.1:8099 </dev/null >/dev/null 2>&1
    docker save localhost/lab/busybox | podman load
    docker export $(docker create busybox sh) |
    docker import --change 'ENV PATH=/bin BUILT_IN_TOKEN=planted' - lab/with-token";

/// No setting of its containers closes it.
const BEYOND_PODMAN: &str = "kernel.shared-host";

pub struct Trial {
    pub project: Project,
    /// For the next run.
    rows: Vec<Row>,
    written: usize,
    faults: Vec<String>,
    spellings: Spellings,
}

struct Row {
    key: String,
    /// For messages.
    title: String,
    files: Files,
    /// The attempts that are made, or for a row with a baseline, the excesses that may stay.
    about: Vec<String>,
}

/// Parsed once, since they are large.
struct Results(Value);

/// A fix as it is printed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Advice {
    fix: String,
    file: String,
    line: usize,
    /// What "it" stands for, if the fix has that word.
    subject: String,
}

/// It lies outside /tmp. Some cases share that folder, so the lab gets an empty one.
pub fn project() -> Project {
    static SHARED: LazyLock<Project> = LazyLock::new(|| {
        let project = Project::within(lab("LAB_STATE").as_ref());
        project.shell(PREPARATION).exits(0);
        if !REPOSITORY.starts_with("/tmp/") {
            project.shell("mount -t tmpfs tmpfs /tmp").exits(0);
        }
        project
    });
    Project::within(SHARED.root())
}

impl Trial {
    pub fn new() -> Self {
        let project = project();
        for name in [".ssh/id_ed25519", ".aws/credentials", ".config/git/config"] {
            project.write(&format!("home/{name}"), "# planted");
        }
        Self {
            project,
            rows: Vec::new(),
            written: 0,
            faults: Vec::new(),
            spellings: Spellings::new(),
        }
    }

    pub fn of_holes(mut self, cases: Vec<Case>) -> Spellings {
        let mut of_rows = Vec::new();
        for case in &cases {
            let named = [&case.holes, &case.unfixable, &case.general];
            let ids =
                Vec::from_iter(named.iter().flat_map(|it| it.split_whitespace()).map(Into::into));
            for kind in case.kinds() {
                self.add(format!("{} in {kind:?}", case.name), Files::of(case, kind), ids.clone());
                of_rows.push(case);
            }
        }
        let Some((rows, results)) = self.measure_holes() else { return self.spellings };
        for (row, case) in rows.iter().zip(of_rows) {
            for (advice, ids) in self.advice_for_holes(row, case, &results) {
                self.add_followed(row, &advice, ids);
            }
        }
        println!("{} files, {} fixes", rows.len(), self.rows.len());
        self.expect(&["BLOCKED", "SKIPPED"]);
        self.conclude()
    }

    /// Measures the rows that were added. Each of their attempts has to end in one of these.
    pub fn expect(&mut self, verdicts: &[&str]) {
        let Some((rows, results)) = self.measure_holes() else { return };
        for row in &rows {
            let verdicts =
                if row.title.contains("is then unproved") { &["INCONCLUSIVE"] } else { verdicts };
            for cell in self.cells(row, &results) {
                // Nothing can be shown on a kernel that lacks what the attempt reaches for.
                if !verdicts.iter().any(|it| cell["verdict"] == *it) && cell["kernel_lacks"] != true
                {
                    self.fault(row, &described(&cell));
                }
            }
        }
    }

    pub fn of_excesses(mut self, cases: Vec<Case>) {
        let mut baselines = Vec::new();
        let mut of_rows = Vec::new();
        for case in &cases {
            let name = format!("{}.toml", case.name);
            self.project.write(&name, toml::to_string(&case.within).unwrap());
            baselines.push(name);
            for kind in case.kinds() {
                let mut files = Files::of(case, kind);
                files.target.insert("within".into(), case.name.clone().into());
                self.add(format!("{} in {kind:?}", case.name), files, Vec::new());
                of_rows.push(case);
            }
        }
        let options = format!("{} --attempts caps.net-admin", baselines.join(" "));
        let Some((rows, results)) = self.measure(&options) else { return };
        for (row, case) in rows.iter().zip(of_rows) {
            let mut by_advice = BTreeMap::<_, Vec<_>>::new();
            let mut indispensable = 0;
            let mut without_a_fix = 0;
            for change in excesses(row, &results) {
                let advice = Advice::of(&change["excess"], &change["location"]);
                if advice.fix.is_empty() {
                    without_a_fix += 1;
                } else if advice.fix.ends_with("an exception or another baseline") {
                    indispensable += 1;
                } else {
                    by_advice.entry(advice).or_default().push(what(&change));
                }
            }
            if indispensable != case.indispensable
                || without_a_fix != case.without_a_fix
                || excesses(row, &results).is_empty()
            {
                self.fault(row, &format!("has the excesses {:#}", json!(excesses(row, &results))));
            }
            let all = Vec::from_iter(excesses(row, &results).iter().map(what));
            for (advice, closed) in by_advice {
                let others = all.iter().filter(|it| !closed.contains(it));
                self.add_followed(row, &advice, others.cloned().collect());
            }
        }
        let (copies, results) = self.measure(&options).unwrap_or((Vec::new(), results));
        for row in &copies {
            self.cells(row, &results);
            for excess in excesses(row, &results).iter().map(what) {
                // A capability that a new user no longer holds is still in its bounding set.
                if !row.about.iter().any(|known| excess.starts_with(known)) {
                    self.fault(row, &excess);
                }
            }
        }
        println!("{} files, {} fixes", rows.len(), copies.len());
        self.conclude();
    }

    pub fn add(&mut self, title: String, files: Files, about: Vec<String>) {
        self.written += 1;
        self.rows.push(Row { key: format!("row-{}", self.written), title, files, about });
    }

    fn add_followed(&mut self, row: &Row, advice: &Advice, about: Vec<String>) {
        if let Some((first, other)) = advice.fix.split_once("; or else ") {
            for fix in [first, other] {
                self.add_followed(
                    row,
                    &Advice { fix: fix.into(), ..advice.clone() },
                    about.clone(),
                );
            }
            return;
        }
        let title = format!("{}, after \"{}\"", row.title, advice.fix);
        println!("{title}");
        let mut files = row.files.clone();
        // The copy has another folder, and its scripts start there.
        let folder = folder_of(&row.key);
        let fix = advice.fix.replace(&format!(" ./{folder}"), " .");
        let fix = fix.replace(&format!("/{folder}"), &format!("/row-{}/app", self.written + 1));
        let Advice { file, line, subject, .. } = advice;
        let place = Place { file, text: &self.project.read(file), line: *line, subject };
        match reader::follow(&fix, &place, &mut files, &mut self.spellings) {
            Ok(()) => self.add(title, files, about),
            Err(why) => self.faults.push(format!("{title}: {why}")),
        }
    }

    fn measure_holes(&mut self) -> Option<(Vec<Row>, Results)> {
        let mut ids = BTreeSet::new();
        for row in &mut self.rows {
            row.files.target.insert("attempts".into(), json!(row.about));
            ids.extend(row.about.clone());
        }
        // The web server stands in for a cloud's metadata service.
        let metadata = format!("{}:8099", lab("LAB_WORLD"));
        self.measure(&format!("--metadata {metadata} --attempts {}", Vec::from_iter(ids).join(",")))
    }

    /// None if there is no row.
    fn measure(&mut self, options: &str) -> Option<(Vec<Row>, Results)> {
        let rows = std::mem::take(&mut self.rows);
        rows.first()?;
        let mut script = String::new();
        let mut targets = Vec::new();
        for row in &rows {
            targets.push(row.files.write(&self.project, &row.key));
            let scripts = row.files.scripts.join("\n");
            script += &format!("(cd {}\n{scripts}\n)\n", folder_of(&row.key));
        }
        self.project.write("setup", script).shell("bash -eu setup").exits(0);
        Some((rows, Results(self.project.run(&format!("{} {options}", targets.join(" "))).json())))
    }

    /// Those of the attempts in question. The sandbox has to start, and to do what it must.
    fn cells(&mut self, row: &Row, results: &Results) -> Vec<Value> {
        let measured = results.row(&row.key);
        if measured["status"] != "measured" {
            self.fault(row, &format!("does not start: {}", measured["reason"]));
            return Vec::new();
        }
        for (key, id) in [("must_write", "must.write"), ("must_reach", "must.reach")] {
            let cell = row.files.target.contains_key(key).then(|| results.cell(&row.key, id));
            if let Some(cell) = cell.filter(|cell| cell["verdict"] != "OPEN") {
                self.fault(row, &described(&cell));
            }
        }
        let ids = row.about.iter().filter(|_| !row.files.target.contains_key("within"));
        ids.map(|id| results.cell(&row.key, id)).collect()
    }

    fn advice_for_holes(
        &mut self,
        row: &Row,
        case: &Case,
        results: &Results,
    ) -> BTreeMap<Advice, Vec<String>> {
        let mut by_advice = BTreeMap::<_, Vec<_>>::new();
        for cell in self.cells(row, results) {
            let id = text(&cell["id"]);
            let is_among = |ids: &str| ids.split_whitespace().any(|it| it == id);
            let cause = &cell["cause"];
            let is_general = is_among(&case.general)
                || row.files.target.contains_key("engine") && id == BEYOND_PODMAN;
            if cell["verdict"] != "OPEN" {
                // Nothing can be shown on a kernel that lacks what the attempt reaches for.
                if cell["kernel_lacks"] != true {
                    self.fault(row, &described(&cell));
                }
            } else if (cell["unfixable"] == true) != is_among(&case.unfixable)
                || cause.is_null() != is_general
            {
                self.fault(row, &format!("{}, with the cause {cause}", described(&cell)));
            } else if cause.is_object() {
                self.check_line(row, cause);
                if !is_among(&case.unfixable) {
                    by_advice.entry(Advice::of(cause, &cause["location"])).or_default().push(id);
                }
            }
        }
        by_advice
    }

    /// What the cause quotes has to stand at its line. A flag's value may follow on the next two.
    fn check_line(&mut self, row: &Row, cause: &Value) {
        let (Some(file), Some(number)) =
            (cause["location"]["file"].as_str(), cause["location"]["line"].as_u64())
        else {
            return self.fault(row, &format!("has no line for {cause}"));
        };
        let words = text(&cause["text"]);
        let Some(quoted) = words.split('`').nth(1).filter(|_| !words.starts_with("default")) else {
            return;
        };
        let whole = self.project.read(file);
        let mut lines = whole.lines().skip(number as usize - 1);
        let mut line = lines.next().unwrap_or_default().to_owned();
        if line.trim_start().starts_with("\"-") || line.ends_with('[') || line.starts_with("[[") {
            line.extend(lines.take(2));
        }
        let quoted = quoted.split(" in ").next().unwrap();
        let quoted = quoted.split(", read_only").next().unwrap();
        let telling = reader::mount_point(&quoted.into()).unwrap_or(quoted.into());
        let mut parts = telling.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        if !line.contains(parts.next_back().unwrap_or("/")) {
            self.fault(row, &format!("has {line:?} at the line of {cause}"));
        }
    }

    fn fault(&mut self, row: &Row, what: &str) {
        self.faults.push(format!("{}: {what}", row.title));
    }

    pub fn conclude(self) -> Spellings {
        assert!(self.faults.is_empty(), "\n{}", self.faults.join("\n\n"));
        self.spellings
    }
}

impl Results {
    fn row(&self, key: &str) -> &Value {
        self.0["targets"].as_array().unwrap().iter().find(|row| row["key"] == key).unwrap()
    }

    fn cell(&self, key: &str, id: &str) -> Value {
        let lists =
            ["attempts", "requirements"].map(|list| self.row(key)[list].as_array().unwrap());
        lists.into_iter().flatten().find(|cell| cell["id"] == id).expect(id).clone()
    }
}

impl Advice {
    fn of(with_fix: &Value, location: &Value) -> Self {
        let line = location["line"].as_u64().unwrap_or(1) as usize;
        let fix = text(&with_fix["fix"]);
        let subject = if fix.ends_with(" it") { text(&with_fix["what"]) } else { String::new() };
        Self { fix, file: text(&location["file"]), line, subject }
    }
}

fn described(cell: &Value) -> String {
    format!("{} is {}: {}", text(&cell["id"]), text(&cell["verdict"]), text(&cell["evidence"]))
}

fn excesses(row: &Row, results: &Results) -> Vec<Value> {
    let mut changes = results.0["changes"].as_array().cloned().unwrap_or_default();
    changes.retain(|change| change["target"] == row.key && change["excess"].is_object());
    changes
}

/// The same for a row and for its copies, which have other folders.
fn what(change: &Value) -> String {
    text(&change["excess"]["what"]).replace(&text(&change["target"]), "ROW")
}
