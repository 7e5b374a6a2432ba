//! Follows the words of a pod's fix, as a person would. It shares no code with the product.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::{Value, json};

/// Each kind of step, by its words.
pub const FORMS: [(&str, &str); 18] = [
    ("policy", r"^apply a NetworkPolicy with `(.+)`, under a network plugin that enforces it$"),
    ("applied", r"^apply the NetworkPolicy `(.+)`, under a network plugin that enforces it$"),
    (
        "narrowed",
        r"^set (`.+`) in the NetworkPolicy `(.+)` and apply it, under a network plugin that enforces it$",
    ),
    (
        "profile",
        r"^have the seccomp profile `(.+)` on each node refuse (.+?)(?:, as `RuntimeDefault` does from .+)?$",
    ),
    ("class", r"^give the cluster that RuntimeClass, with gVisor on its nodes$"),
    ("owner", r"^make `(.+)` writable for the user (\d+)$"),
    ("plugin", r"^use a network plugin that enforces it$"),
    ("image", r"^take `(\w+)` out of the image$"),
    ("set", r"^set (`.+`) in (the .+)$"),
    ("add", r"^add `(.+)` to (the .+)$"),
    ("remove", r"^remove `(.+)` from (the .+)$"),
    ("unmount with volume", r"^remove (the .*mount at .+), with its volume `(.+)`$"),
    ("unmount", r"^remove (the .*mount at .+)$"),
    ("set key", r"^set (\w+ = .+)$"),
    ("add to key", r"^add (.+) to (\w+)$"),
    ("change in key", r"^change (.+) to (.+) in (\w+)$"),
    ("remove from key", r"^remove (.+) from (\w+)$"),
    ("remove key", r"^remove (\w+) = .+$"),
];

/// A user's files, and what they were told to do beside them.
#[derive(Clone, Default)]
pub struct Files {
    pub documents: Vec<Value>,
    pub keys: Value,
    /// The document that the fix is about.
    pub chosen: usize,
    /// The one that was named last.
    pub container: String,
    /// To be applied to the cluster.
    pub policies: Vec<Value>,
    /// Each with the system calls, or their arguments, that it has to refuse.
    pub profiles: Vec<(String, Vec<String>)>,
    /// Each path inside, with the user who has to be able to write there.
    pub owners: Vec<(String, u32)>,
    /// The variables that its image is to be built without.
    pub out_of_image: Vec<String>,
    pub needs_class: bool,
    pub forms: BTreeSet<&'static str>,
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn from_toml(text: &str) -> Value {
    toml::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn quoted(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).collect()
}

fn merge(table: &mut Value, entries: Value) {
    for (key, value) in entries.as_object().unwrap() {
        table[key] = value.clone();
    }
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

#[track_caller]
fn take_out(list: &mut Value, is_it: impl Fn(&Value) -> bool) {
    let items = list.as_array_mut().unwrap();
    items.remove(items.iter().position(is_it).expect("it is there to be removed"));
}

/// The table that has the pod's `metadata` and `spec`.
pub fn pod_of(object: &mut Value) -> &mut Value {
    match object["kind"].as_str() {
        None | Some("Pod") => object,
        Some("CronJob") => &mut object["spec"]["jobTemplate"]["spec"]["template"],
        Some(_) => &mut object["spec"]["template"],
    }
}

impl Files {
    pub fn new(manifest: &str, keys: &str) -> Self {
        let documents = manifest.split("\n---\n").filter(|it| !it.is_empty()).map(yaml).collect();
        Self { documents, keys: from_toml(keys), ..Self::default() }
    }

    pub fn manifest(&self) -> String {
        self.documents.iter().map(|document| format!("---\n{document:#}\n")).collect()
    }

    pub fn follow(&mut self, fix: &str) {
        let place_of_step = Regex::new(r" \(\S+:\d+\)$").unwrap();
        for step in fix.split(", and ") {
            let step = place_of_step.replace(step, "");
            if let Some(step) = step.strip_prefix("in `pod_template`, ") {
                let documents = vec![self.keys["pod_template"].take()];
                let mut inner =
                    Self { documents, container: self.container.clone(), ..Self::default() };
                inner.step(step);
                self.keys["pod_template"] = inner.documents.remove(0);
                self.container = inner.container;
            } else {
                self.step(&step);
            }
        }
    }

    fn step(&mut self, step: &str) {
        let read = |(form, words): &(&'static str, &str)| {
            let found = Regex::new(words).unwrap().captures(step)?;
            Some((*form, Vec::from_iter(found.iter().skip(1).flatten().map(|it| it.as_str()))))
        };
        let (form, parts) =
            FORMS.iter().find_map(read).unwrap_or_else(|| panic!("cannot follow: {step}"));
        self.forms.insert(form);
        let entries = |text| yaml(&quoted(text).join("\n"));
        let in_toml = |text: &str| from_toml(&format!("value = {text}"))["value"].take();
        match (form, &parts[..]) {
            ("policy", [spec]) => {
                let mut policy = yaml(spec);
                merge(
                    &mut policy,
                    json!({ "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy" }),
                );
                self.policies.push(policy);
            }
            ("applied", [name]) => {
                let policy = self.policy(name).clone();
                self.policies.push(policy);
            }
            ("narrowed", [new, name]) => {
                merge(&mut self.policy(name)["spec"], entries(new));
                let policy = self.policy(name).clone();
                self.policies.push(policy);
            }
            ("profile", [name, calls]) => {
                self.profiles
                    .push((name.to_string(), quoted(calls).into_iter().map(Into::into).collect()));
            }
            ("plugin", []) => self.policies = self.written_policies(),
            ("image", [name]) => self.out_of_image.push(name.to_string()),
            ("class", []) => self.needs_class = true,
            ("owner", [path, user]) => self.owners.push((path.to_string(), user.parse().unwrap())),
            ("set", [new, place]) => merge(self.place(place), entries(new)),
            ("add", [item, place]) => push(self.place(place), yaml(item)),
            ("remove", [old, place]) => match self.place(place) {
                Value::Object(table) => drop(table.shift_remove(*old).expect("it is there")),
                list => take_out(list, |item| *item == yaml(old) || item["name"] == *old),
            },
            ("unmount" | "unmount with volume", [place, volume @ ..]) => {
                let mount = self.place(place).clone();
                take_out(&mut self.container()["volumeMounts"], |item| *item == mount);
                for name in volume {
                    take_out(self.place("the pod's `spec.volumes`"), |item| item["name"] == *name);
                }
            }
            ("set key", [line]) => merge(&mut self.keys, from_toml(line)),
            ("add to key", [item, key]) => push(&mut self.keys[key], in_toml(item)),
            ("change in key", [old, new, key]) => {
                take_out(&mut self.keys[key], |item| *item == in_toml(old));
                push(&mut self.keys[key], in_toml(new));
            }
            ("remove from key", [old, key]) => {
                take_out(&mut self.keys[key], |item| *item == in_toml(old))
            }
            ("remove key", [key]) => {
                drop(self.keys.as_object_mut().unwrap().shift_remove(*key).unwrap())
            }
            _ => unreachable!("{step}"),
        }
    }

    pub fn written_policies(&self) -> Vec<Value> {
        self.documents.iter().filter(|it| it["kind"] == "NetworkPolicy").cloned().collect()
    }

    fn policy(&mut self, name: &str) -> &mut Value {
        let is_it =
            |it: &&mut Value| it["kind"] == "NetworkPolicy" && it["metadata"]["name"] == name;
        self.documents.iter_mut().find(is_it).expect("the file has that policy")
    }

    fn container(&mut self) -> &mut Value {
        let spec = pod_of(&mut self.documents[self.chosen])["spec"].as_object_mut().unwrap();
        let lists = spec.iter_mut().filter(|(key, _)| key.ends_with("ontainers"));
        let mut all = lists.flat_map(|(_, list)| list.as_array_mut().unwrap());
        all.find(|it| it["name"] == *self.container).expect("the fix names a container of the pod")
    }

    fn place(&mut self, words: &str) -> &mut Value {
        let names = quoted(words);
        if let [_, container] = names[..] {
            self.container = container.into();
        }
        if words.contains("mount at") {
            let mut mounts = self.container()["volumeMounts"].as_array_mut().unwrap().iter_mut();
            return mounts.find(|mount| mount["mountPath"] == names[0]).unwrap();
        }
        let owner = match words.starts_with("the pod's") {
            true => pod_of(&mut self.documents[self.chosen]),
            false => self.container(),
        };
        names[0].split('.').fold(owner, |table, key| &mut table[key])
    }
}
