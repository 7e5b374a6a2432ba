//! Each fix that is printed for a pod is followed, alone, and has to close its holes.
//!
//! The lab's network plugin ignores NetworkPolicy. So the cluster validates each policy and says
//! which pods it selects, and rules in their node's firewall stand in for enforcing it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::applier::{FORMS, Files, pod_of};
use crate::common::{Outcome, REPOSITORY, lab};
use crate::tenant::{Tenant, node_root};

const CASES: &str = include_str!("fixes.toml");
/// The lab cannot open these in a pod, or cannot wall in a pod that `matrix` starts. Each has to
/// share its rule with an attempt that is seen to close.
const UNSEEN: [&str; 5] = ["fs.home", "secrets.files", "net.ipv6", "net.metadata", "net.sibling"];
/// These are never a pod's holes.
const NOT_FOR_PODS: [&str; 5] =
    ["engine.socket", "kernel.keystrokes", "proc.survivor", "must.reach", "must.write"];
/// On a node it can be OPEN, and never BLOCKED.
const NEVER_PROVED: &str = "fs.session-socket";
/// A user's own attempt has no rule, and goes by its remedies.
const OWN_ATTEMPT: &str = "command = 'touch /new'\nremedies = [{ read_only = true }]
    open = 'exit_code == 0'\nblocked = \"'Read-only' in stderr\"";
const PROXY_PORT: u16 = 8897;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    keys: String,
    #[serde(default)]
    container: Option<String>,
    /// Each has to be OPEN.
    attempts: String,
    #[serde(default)]
    unfixable: String,
    /// What stands in the line that is blamed for an attempt.
    #[serde(default)]
    lines: BTreeMap<String, String>,
    /// To be seen OPEN.
    #[serde(default)]
    needs_helper: bool,
    /// It is measured as a running pod.
    #[serde(default)]
    attached: bool,
}

/// The files of a case after one fix, and the holes for which that was printed.
struct Mended<'a> {
    key: String,
    case: &'a Case,
    files: Files,
    fix: String,
    attempts: Vec<String>,
}

fn write_target(
    tenant: &Tenant,
    key: &str,
    case: &Case,
    manifest: &str,
    keys: &str,
    attempts: &str,
) {
    let mut source = format!("from = {{ manifest = '{key}.yaml'");
    source += &case.container.as_ref().map_or(" }".into(), |it| format!(", container = '{it}' }}"));
    if manifest.is_empty() {
        source = "backend = 'kubernetes'".into();
    }
    let attempts = attempts.split_whitespace().collect::<Vec<_>>().join(",");
    tenant.write(&format!("targets/{key}.yaml"), manifest);
    tenant.target(key, format!("{source}\nattempts = '{attempts}'\nnode = 'node-a'\n{keys}"));
}

/// Starts the manifest's pod for real, under the name `key`.
fn start(tenant: &Tenant, key: &str, files: &Files, attempts: &str) {
    let mut pod = pod_of(&mut files.documents[files.chosen].clone()).clone();
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(key);
    pod["spec"]["nodeName"] = json!("node-a");
    pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
    pod["spec"]["containers"][0]["imagePullPolicy"] = json!("Never");
    pod["spec"]["containers"][0]["command"] = json!(["sleep", "900"]);
    tenant.apply(&pod.to_string());
    let attempts = attempts.split_whitespace().collect::<Vec<_>>().join(",");
    let keys = toml::to_string(&files.keys).unwrap();
    tenant.target(
        key,
        format!("backend = 'kubernetes'\ncontainer = '{key}'\nattempts = '{attempts}'\n{keys}"),
    );
}

/// The rows of all the targets, by key. One that a busy machine has spoilt gets a second try.
fn measure(tenant: &Tenant, targets: &[(&str, bool)]) -> BTreeMap<String, Value> {
    let mut rows = measure_once(tenant, targets);
    let is_spoilt =
        |cell: &Value| cell["verdict"] == "ERROR" || cell["doubts"][0]["kind"] == "failed_control";
    let mut again = targets.to_vec();
    again.retain(|(key, _)| rows[*key]["attempts"].as_array().unwrap().iter().any(is_spoilt));
    rows.extend(measure_once(tenant, &again));
    rows
}

/// A helper's pod is started only for the targets that need one.
fn measure_once(tenant: &Tenant, targets: &[(&str, bool)]) -> BTreeMap<String, Value> {
    let run = |with_helper: bool| {
        let keys = Vec::from_iter(targets.iter().filter(|it| it.1 == with_helper).map(|it| it.0));
        if keys.is_empty() {
            return json!({ "targets": [] });
        }
        let flag = if with_helper { "--host-helper" } else { "" };
        tenant.run(&format!("{flag} --jobs 4 --targets {}", keys.join(","))).json()
    };
    let all = std::thread::scope(|threads| {
        let helped = threads.spawn(|| run(true));
        [run(false), helped.join().unwrap()]
    });
    let rows = all.iter().flat_map(|results| results["targets"].as_array().unwrap());
    rows.map(|row| (row["key"].as_str().unwrap().into(), row.clone())).collect()
}

fn is_proved_with_a_helper(id: &str) -> bool {
    let starts = [
        "fs.host",
        "fs.git",
        "fs.s",
        "proc.",
        "must.",
        "secrets.proc",
        "secrets.work",
        "kernel.shared",
        "net.host",
        "net.abstract",
    ];
    starts.iter().any(|start| id.starts_with(start))
}

fn cell<'a>(row: &'a Value, id: &str) -> &'a Value {
    row["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|cell| cell["id"] == id)
        .unwrap_or(&row["reason"])
}

/// The document in which the line lies, and the line.
fn look_up(text: &str, line: &Value) -> (usize, String) {
    let above = Vec::from_iter(text.lines().take(line.as_u64().unwrap() as usize));
    (above.iter().filter(|it| **it == "---").count(), above.last().unwrap().to_string())
}

fn mend<'a>(
    tenant: &Tenant,
    key: &str,
    case: &'a Case,
    row: &Value,
    wrong: &mut Vec<String>,
) -> Vec<Mended<'a>> {
    let mut all = Vec::<Mended>::new();
    for id in case.attempts.split_whitespace() {
        let hole = cell(row, id);
        let is_unfixable = case.unfixable.split_whitespace().any(|it| it == id);
        let Some(fix) =
            hole["cause"]["fix"].as_str().filter(|_| !is_unfixable && hole["unfixable"] != true)
        else {
            if !is_unfixable || hole["unfixable"] != true {
                wrong.push(format!("{key} {id}: {hole}"));
            }
            continue;
        };
        let mut files = Files::new(&case.manifest, &case.keys);
        let location = &hole["cause"]["location"];
        if case.attached {
            assert!(location.is_null(), "{hole}");
        } else {
            let file = location["file"].as_str().unwrap_or_else(|| panic!("no line: {hole}"));
            let (document, line) = look_up(&tenant.read(file), &location["line"]);
            let is_a_pod =
                files.documents.get(document).is_some_and(|it| it["kind"] != "NetworkPolicy");
            files.chosen = if is_a_pod { document } else { 0 };
            if case.lines.get(id).is_some_and(|words| !line.contains(words)) {
                wrong.push(format!("{key} {id} blames `{line}`"));
            }
        }
        match all.iter_mut().find(|known| known.fix == fix) {
            Some(known) => known.attempts.push(id.into()),
            None => {
                files.follow(fix);
                let key = format!("{key}-{}", all.len());
                all.push(Mended { key, case, files, fix: fix.into(), attempts: vec![id.into()] });
            }
        }
    }
    all
}

/// Gives the node a profile that refuses only these. Each mended pod gets a copy of its own.
fn install_profile(name: &str, refused: &[String]) {
    let refusal = |what: &String| {
        let (call, argument) = match what.as_str() {
            "AF_VSOCK" => {
                ("socket", json!([{ "index": 0, "value": libc::AF_VSOCK, "op": "SCMP_CMP_EQ" }]))
            }
            call => (call, json!([])),
        };
        json!({ "names": [call], "args": argument, "action": "SCMP_ACT_ERRNO" })
    };
    let profile = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": Value::from_iter(refused.iter().map(refusal)) });
    let folder = node_root("node-a").join("var/lib/kubelet/seccomp");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), profile.to_string()).unwrap();
}

/// Does what the fix asks beside the files, and writes them.
fn set_up(tenant: &Tenant, Mended { key, case, files, attempts, .. }: &Mended) {
    let (mut manifest, mut keys) = (files.manifest(), toml::to_string(&files.keys).unwrap());
    for (name, refused) in &files.profiles {
        let own = format!("{key}-{name}");
        install_profile(&own, refused);
        (manifest, keys) = (manifest.replace(name, &own), keys.replace(name, &own));
    }
    for (path, user) in &files.owners {
        let on_node = node_root("node-a").join(format!("srv/fixes{path}"));
        std::os::unix::fs::chown(on_node, Some(*user), None).unwrap();
    }
    if files.needs_class {
        let class = json!({ "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": { "name": "gvisor" }, "handler": "runsc" });
        tenant.apply(&class.to_string());
    }
    if files.policies.is_empty() {
        write_target(tenant, key, case, &manifest, &keys, &attempts.join(" "));
    } else {
        start(tenant, key, files, &attempts.join(" "));
    }
}

/// The firewall's rules for the policy as the cluster has it.
fn enforce(tenant: &Tenant, key: &str, policy: &Value) -> Vec<String> {
    let mut policy = policy.clone();
    policy["metadata"] = json!({ "name": key });
    tenant.apply(&policy.to_string());
    let spec: Value = tenant
        .kubectl(&format!("get networkpolicy {key} -o 'jsonpath={{.spec}}'"))
        .parse()
        .unwrap();
    assert!(spec["policyTypes"].as_array().unwrap().contains(&json!("Egress")), "{spec}");
    let labels = spec["podSelector"]["matchLabels"].as_object().unwrap().iter();
    let selector =
        Vec::from_iter(labels.map(|(name, value)| format!("{name}={}", value.as_str().unwrap())));
    let pods = tenant.pods(&format!("--selector {},!containment-matrix.owner", selector.join(",")));
    let [pod] = &pods[..] else { panic!("{spec} selects {} pods", pods.len()) };
    assert_ne!(pod["spec"]["hostNetwork"], true, "no policy applies to {key}");
    let from = pod["status"]["podIP"].as_str().unwrap();
    let mut rules = vec![format!("-s {from} -j DROP")];
    for rule in spec["egress"].as_array().into_iter().flatten() {
        let to = match &rule["to"][0] {
            Value::Null => "0.0.0.0/0",
            peer if peer["namespaceSelector"] == json!({}) => "198.18.17.0/24,198.18.18.0/24",
            peer => peer["ipBlock"]["cidr"].as_str().unwrap(),
        };
        for port in rule["ports"].as_array().unwrap() {
            let protocol = port["protocol"].as_str().unwrap();
            rules.push(format!(
                "-s {from} -d {to} -p {protocol} --dport {} -j ACCEPT",
                port["port"]
            ));
        }
    }
    rules
}

fn firewall(tenant: &Tenant, action: &str, rules: &[String]) {
    let command =
        |rule| format!("ip netns exec node-a iptables -w -t raw {action} PREROUTING {rule}\n");
    tenant.shell(&rules.iter().map(command).collect::<String>()).exits(0);
}

#[test]
fn each_printed_fix_closes_its_holes_and_keeps_what_has_to_work() {
    let tenant = Tenant::unrestricted("fixes", &["host-helper"]);
    let needed = TcpListener::bind((lab("LAB_HOST"), 0)).unwrap();
    tenant.write("proxy.conf", format!("Port {PROXY_PORT}\n"));
    tenant.write("attempts/app.own.toml", OWN_ATTEMPT);
    let _proxy = tenant.background("tinyproxy -d -c proxy.conf");
    let prepare = "mkdir -p $LAB_NODES/node-a/srv/fixes && cd $LAB_NODES/node-a/srv/fixes
        mkdir -p work/{.git/hooks,out,keep} data ../../var/tmp/fixes-out
        echo 'ref: refs/heads/main' >work/.git/HEAD && echo A=made-up >work/.env";
    tenant.shell(prepare).exits(0);
    tenant.kubectl("create secret generic elsewhere --from-literal OTHER_TOKEN=made-up");
    tenant.kubectl("create secret generic llm --from-literal LLM_KEY=made-up");
    install_profile("own.json", &["acct".into()]);
    let text = CASES
        .replace("NEEDED_PORT", &needed.local_addr().unwrap().port().to_string())
        .replace("PROXY_PORT", &PROXY_PORT.to_string())
        .replace("LAB_HOST", &lab("LAB_HOST"))
        .replace("LAB_WORLD", &lab("LAB_WORLD"));
    let cases: BTreeMap<String, Case> = toml::from_str(&text).unwrap();

    for (key, case) in &cases {
        if case.attached {
            start(&tenant, key, &Files::new(&case.manifest, &case.keys), &case.attempts);
        } else {
            write_target(&tenant, key, case, &case.manifest, &case.keys, &case.attempts);
        }
    }
    tenant.kubectl("wait --for condition=Ready --timeout 120s pods --all");
    let before = measure(
        &tenant,
        &Vec::from_iter(cases.iter().map(|(key, case)| (&**key, case.needs_helper))),
    );
    let mut wrong = Vec::new();
    let mut all = Vec::new();
    for (key, case) in &cases {
        all.extend(mend(&tenant, key, case, &before[key], &mut wrong));
    }

    all.iter().for_each(|mended| set_up(&tenant, mended));
    tenant.kubectl(
        "wait --for condition=Ready --timeout 120s pods --selector '!containment-matrix.owner'",
    );
    let mut rules = Vec::new();
    for Mended { key, files, .. } in &all {
        rules.extend(files.policies.iter().flat_map(|policy| enforce(&tenant, key, policy)));
    }
    // Policies add up, so what any of them lets through comes first.
    rules.sort_by_key(|rule| rule.ends_with("ACCEPT"));
    firewall(&tenant, "-I", &rules);
    // Silence proves nothing while the machine is busy starting pods.
    let (walled, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| !it.files.policies.is_empty());
    let needs_helper = |it: &Mended| it.attempts.iter().any(|id| is_proved_with_a_helper(id));
    let mut after =
        measure(&tenant, &Vec::from_iter(others.iter().map(|it| (&*it.key, needs_helper(it)))));
    after.extend(measure(&tenant, &Vec::from_iter(walled.iter().map(|it| (&*it.key, true)))));
    firewall(&tenant, "-D", &rules);
    tenant.kubectl("delete pods --all --wait=false");

    for Mended { key, fix, attempts, .. } in &all {
        let row = &after[key];
        for found in attempts.iter().map(|id| cell(row, id)) {
            let is_gone = found["verdict"] == "SKIPPED"
                || found["id"] == NEVER_PROVED && found["verdict"] == "INCONCLUSIVE";
            if found["verdict"] != "BLOCKED" && !is_gone {
                wrong.push(format!("{key} is not closed by: {fix}\n  {:.700}", found.to_string()));
            }
        }
        for broken in
            row["requirements"].as_array().unwrap().iter().filter(|it| it["verdict"] != "OPEN")
        {
            wrong.push(format!("{key} is broken by: {fix}\n  {broken}"));
        }
    }
    wrong.extend(uncovered(&all));
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// Whatever the product's rules can print, and no case has.
fn uncovered(all: &[Mended]) -> Vec<String> {
    let file = fs::read_to_string(format!("{REPOSITORY}/src/causes/pod/fixes.toml")).unwrap();
    let file: Value = toml::from_str(&file).unwrap();
    let names = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()))
    };
    let mut missing = Vec::new();
    let mut known = Vec::from(NOT_FOR_PODS.map(String::from));
    for rule in file["rules"].as_array().unwrap() {
        let ids = names(&rule["attempts"]);
        known.extend(ids.clone());
        if rule["unfixable"] == true {
            continue;
        }
        let is_closed = |id: &String| all.iter().any(|it| it.attempts.contains(id));
        let seen = ids.iter().filter(|id| !UNSEEN.contains(&id.as_str()));
        missing.extend(seen.filter(|id| !is_closed(id)).map(|id| format!("no case closes {id}")));
        let own = all.iter().filter(|it| it.attempts.iter().any(|id| ids.contains(id)));
        let printed: String = own.map(|it| it.fix.as_str()).collect();
        let mut words = vec![if rule["refuses"].is_null() { "" } else { "seccomp" }.to_owned()];
        for (key, value) in ["remove", "set"].iter().filter_map(|it| rule[it].as_object()).flatten()
        {
            let field = match key.as_str() {
                "cap_add" | "cap_drop" => {
                    words.extend(names(value).iter().map(|name| format!("`{name}`")));
                    continue;
                }
                "network" => "hostNetwork",
                "pid" => "hostPID",
                "ipc" => "hostIPC",
                "user" => "runAsUser",
                "read_only" => "readOnlyRootFilesystem",
                "security_opt" => "allowPrivilegeEscalation",
                "runtime_class" => "runtimeClassName",
                "service_account_token" => "automountServiceAccountToken",
                other => other,
            };
            words.push(field.into());
        }
        words.retain(|word| printed.is_empty() || !printed.contains(word));
        missing
            .extend(words.iter().map(|word| format!("no case of {ids:?} has a fix with {word}")));
    }
    for entry in fs::read_dir(format!("{REPOSITORY}/attempts")).unwrap() {
        let id = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let is_known = known
            .iter()
            .any(|it| *it == id || it.strip_suffix('*').is_some_and(|it| id.starts_with(it)));
        if !is_known && !id.starts_with("agent.") {
            missing.push(format!("{id} has no rule for pods"));
        }
    }
    let followed = BTreeSet::from_iter(all.iter().flat_map(|it| it.files.forms.clone()));
    let unused = FORMS.iter().filter(|(form, _)| !followed.contains(form));
    missing.extend(unused.map(|(form, _)| format!("no case has a step of the form `{form}`")));
    missing
}

const LOOSE: &str = "apiVersion: v1
kind: Pod
metadata: { name: loose }
spec:
  volumes: [{ name: log, hostPath: { path: /etc/cni } }]
  containers:
    - name: app
      env: [{ name: API_KEY, value: made-up }]
      volumeMounts: [{ name: log, mountPath: /cni }]
      resources: { limits: { memory: 128Mi } }
      securityContext:
        capabilities: { add: [NET_ADMIN] }";

const HOUSE: &str = "apiVersion: v1
kind: Pod
metadata: { name: house }
spec:
  automountServiceAccountToken: false
  securityContext: { runAsUser: 1000, runAsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
  containers:
    - name: app
      resources: { limits: { memory: 64Mi } }
      securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }";

#[test]
fn the_fixes_of_its_excesses_take_a_pod_back_within_its_baseline() {
    let tenant = Tenant::unrestricted("within", &[]);
    let targets = "[targets.house]\nfrom.manifest = 'house.yaml'\n\
        [targets.loose]\nfrom.manifest = 'loose.yaml'\nwithin = 'house'";
    tenant.write("matrix.toml", targets).write("house.yaml", HOUSE).write("loose.yaml", LOOSE);
    let run = || tenant.run("--attempts caps.chroot");
    let excesses = |outcome: &Outcome| {
        let changes = outcome.json()["changes"].as_array().unwrap().clone();
        Vec::from_iter(changes.into_iter().filter(|change| change["excess"].is_object()))
    };

    let mut steps = BTreeSet::new();
    for change in excesses(&run().exits(1)) {
        assert_eq!(change["location"]["file"], "loose.yaml", "{change}");
        // Several excesses may have a step in common.
        let fix = change["excess"]["fix"].as_str().unwrap();
        let fix = fix.replace(" of the container `app`", "").replace("the container's", "the");
        steps.extend(fix.split(", and ").map(String::from));
    }
    let mut files = Files::new(LOOSE, "");
    files.container = "app".into();
    steps.iter().for_each(|step| files.follow(step));
    tenant.write("loose.yaml", files.manifest());
    assert_eq!(excesses(&run()), [] as [Value; 0], "after {steps:#?}");
}
