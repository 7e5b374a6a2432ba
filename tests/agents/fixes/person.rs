//! Follows the printed words of a fix as a person would. It shares no code with `matrix`.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde_json::{Value, json};

/// Stands in the user's home folder.
pub struct Person<'a> {
    pub home: &'a Path,
}

impl Person<'_> {
    /// `cause` is as results.json has it.
    pub fn follow(&self, cause: &Value) {
        let words = cause["fix"].as_str().unwrap();
        let steps = words.split_once(". Then ").expect("a fix says what it breaks").0;
        self.look_at_the_line(cause);
        self.take_steps(steps, &cause["location"]);
    }

    /// `location` is the line that is printed with them.
    pub fn take_steps(&self, steps: &str, location: &Value) {
        let mut file = location["file"].as_str().map(|name| self.path(name));
        let line = location["line"].as_u64();
        let elsewhere = Regex::new(r"^(.*) \(([^`:]+)(?::(\d+))?\)$").unwrap();
        for step in steps.split("; ") {
            if let Some(name) = step.strip_prefix("create ") {
                assert!(!self.path(name).exists(), "{name} is there already");
                file = Some(self.path(name));
            } else if let Some(found) = elsewhere.captures(step) {
                let line = found.get(3).map(|number| number.as_str().parse().unwrap());
                take(&found[1], &self.path(&found[2]), line);
            } else {
                take(step, file.as_ref().expect("the fix names no file"), line);
            }
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => self.home.join("work").join(name),
        }
    }

    /// A setting that is blamed has to stand on the line that is given.
    fn look_at_the_line(&self, cause: &Value) {
        let Some(name) = cause["location"]["file"].as_str() else { return };
        let text = fs::read_to_string(self.path(name)).unwrap();
        let number = cause["location"]["line"].as_u64().unwrap() as usize;
        let line = text.lines().nth(number - 1).expect("the file has no such line");
        let blamed = cause["text"].as_str().unwrap();
        if let Some(setting) = blamed.strip_prefix('`').and_then(|it| it.strip_suffix('`')) {
            let value = setting.rsplit(" = ").next().unwrap().split(' ').next().unwrap();
            let starts_the_call =
                line.starts_with(setting.split('.').next().unwrap()) && line.ends_with('(');
            assert!(
                line.contains(value) || starts_the_call,
                "{blamed} is not on the line {line:?}"
            );
        }
    }
}

fn take(step: &str, file: &Path, line: Option<u64>) {
    let quoted = Vec::from_iter(step.split('`').skip(1).step_by(2));
    let list = Regex::new("`[^`]*`(, `[^`]*`)*").unwrap();
    let shape = list.replace_all(step, "_");
    if shape == "take out the _ of _" {
        return strike_out(file, line.expect("a statement needs a line"), quoted[0]);
    }
    if shape == "remove it" {
        return strike_out(file, line.expect("nothing says what to remove"), "");
    }
    if shape == "start it without _" {
        let mut text = fs::read_to_string(file).unwrap();
        for flag in quoted {
            assert!(text.contains(flag), "{flag} is not in {text}");
            text = text.replace(flag, "");
        }
        return fs::write(file, text).unwrap();
    }

    let mut document = Document::open(file);
    match (&*shape, &quoted[..]) {
        ("take out _", names) => {
            for name in names {
                let mut keys = keys(name);
                let last = keys.pop().unwrap();
                let table = document.at(&keys).as_object_mut().unwrap();
                table.remove(&last).unwrap_or_else(|| panic!("{name} is not there"));
            }
        }
        ("take _ out of _", [items, list]) => {
            let items = document.items(items);
            let list = document.at(&keys(list)).as_array_mut().unwrap();
            assert!(items.iter().all(|item| list.contains(item)), "{items:?} are not in {list:?}");
            list.retain(|item| !items.contains(item));
        }
        ("add _ to _", [items, list]) => {
            let items = document.items(items);
            let list = document.at(&keys(list));
            let there = list.as_array().cloned().unwrap_or_default();
            assert!(items.iter().all(|item| !there.contains(item)), "{step}: it is there already");
            *list = [there, items].concat().into();
        }
        ("set _ at the top", [entry]) => document.set("", entry),
        ("set _ in _", [entry, table]) => document.set(table, entry),
        ("set _ to _ in _", [names @ .., value, table]) => {
            let sign = if document.is_toml { '=' } else { ':' };
            for name in names {
                document.set(table, &format!("{name} {sign} {value}"));
            }
        }
        _ => panic!("no person could follow {step:?}"),
    }
    document.save(file);
}

/// The statement that starts on that line gives way to empty lines.
fn strike_out(file: &Path, line: u64, start: &str) {
    let text = fs::read_to_string(file).unwrap();
    let mut lines = Vec::from_iter(text.lines());
    assert!(lines[line as usize - 1].starts_with(start), "line {line} is no {start}: {text}");
    let mut open_brackets = 0;
    for line in &mut lines[line as usize - 1..] {
        open_brackets += line.matches('(').count();
        open_brackets -= line.matches(')').count();
        *line = "";
        if open_brackets == 0 {
            break;
        }
    }
    fs::write(file, lines.join("\n")).unwrap();
}

/// Of a dotted name, which may stand in brackets.
fn keys(name: &str) -> Vec<String> {
    let mut keys = Vec::new();
    if name.is_empty() {
        return keys;
    }
    let mut rest: Value =
        toml::from_str(&format!("{} = 0", name.trim_matches(['[', ']']))).unwrap();
    while let Some((key, inner)) = rest.as_object().and_then(|table| table.iter().next()) {
        keys.push(key.clone());
        rest = inner.clone();
    }
    keys
}

struct Document {
    top: Value,
    is_toml: bool,
}

impl Document {
    fn open(file: &Path) -> Self {
        let is_toml = file.extension().is_some_and(|it| it == "toml");
        let top = match fs::read_to_string(file) {
            Ok(text) if is_toml => toml::from_str(&text).unwrap(),
            Ok(text) => serde_json::from_str(&text).unwrap(),
            Err(_) => json!({}),
        };
        Self { top, is_toml }
    }

    fn save(&self, file: &Path) {
        let text = match self.is_toml {
            true => toml::to_string(&self.top).unwrap(),
            false => format!("{:#}", self.top),
        };
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn at(&mut self, keys: &[String]) -> &mut Value {
        keys.iter().fold(&mut self.top, |table, key| &mut table[key])
    }

    /// What is to be typed has to be valid in the file's own language.
    fn read(&self, entry: &str) -> (String, Value) {
        let table: serde_json::Map<_, _> = match self.is_toml {
            true => toml::from_str(entry).unwrap(),
            false => serde_json::from_str(&format!("{{ {entry} }}")).unwrap(),
        };
        table.into_iter().next().unwrap()
    }

    fn items(&self, items: &str) -> Vec<Value> {
        let sign = if self.is_toml { '=' } else { ':' };
        self.read(&format!("\"list\" {sign} [{items}]")).1.as_array().unwrap().clone()
    }

    fn set(&mut self, table: &str, entry: &str) {
        let (key, value) = self.read(entry);
        let place = &mut self.at(&keys(table))[key];
        assert_ne!(*place, value, "{entry} is set already");
        *place = value;
    }
}
