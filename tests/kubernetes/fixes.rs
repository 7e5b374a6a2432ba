//! Each fix that is printed for a pod is followed, alone, and has to close its holes.
//!
//! The lab's network plugin ignores NetworkPolicy. So the cluster validates each policy and says
//! which pods it selects, and rules in their node's firewall stand in for enforcing it.
//!
//! LAB_FIXES=all adds further cases, and LAB_FIXES=KEY,KEY runs only those.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::applier::{FORMS, Files, pod_of};
use crate::common::{REPOSITORY, lab};
use crate::tenant::{Tenant, node_root};

const CASES: &str = include_str!("fixes.toml");
/// The first three do not apply to pods, and the others are requirements.
const NOT_FOR_PODS: [&str; 5] =
    ["engine.socket", "kernel.keystrokes", "proc.survivor", "must.reach", "must.write"];
/// A user's own attempt has no rule, and goes by its remedies.
const OWN_ATTEMPT: &str = "command = 'touch /new'\nremedies = [{ read_only = true }]
    open = 'exit_code == 0'\nblocked = \"'Read-only' in stderr\"";
const FORMS_OF_EXTRA_CASES: [&str; 2] = ["image", "plugin"];
const PROXY_PORT: u16 = 8897;
/// Of a web server on the lab's second host, which stands in for a cloud's metadata service.
const METADATA_PORT: u16 = 8099;
/// A pod that gives itself an IPv6 address puts its IPv4 address after this.
const IPV6_RANGE: &str = "2001:db8:17::";
/// What is built into lab/built-in.
const IN_THE_IMAGE: [&str; 2] = ["PATH=/bin", "BUILT_IN_TOKEN=made-up"];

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
    /// These stay unproved however open the pod is, so no fix is ever printed for them.
    #[serde(default)]
    never_open: String,
    /// For each attempt that cannot be proved after its fix, a command that succeeds in the real
    /// pod only while the hole is open.
    #[serde(default)]
    looks: BTreeMap<String, String>,
    /// What stands in the line that is blamed for an attempt.
    #[serde(default)]
    lines: BTreeMap<String, String>,
    /// To be seen OPEN.
    #[serde(default)]
    needs_helper: bool,
    /// It is measured as a running pod.
    #[serde(default)]
    attached: bool,
    /// The cluster has its policies already. Its holes are unfixable, and have a fix all the same.
    #[serde(default)]
    unenforced: bool,
    /// It runs only with LAB_FIXES=all.
    #[serde(default)]
    extra: bool,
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
fn start(tenant: &Tenant, key: &str, files: &Files) {
    let mut pod = pod_of(&mut files.documents[files.chosen].clone()).clone();
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(key);
    pod["spec"]["nodeName"] = json!("node-a");
    pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
    pod["spec"]["containers"][0]["image"] = json!("lab/busybox");
    pod["spec"]["containers"][0]["imagePullPolicy"] = json!("Never");
    pod["spec"]["containers"][0]["command"] = json!(["sleep", "900"]);
    tenant.apply(&pod.to_string());
}

fn attach(tenant: &Tenant, key: &str, files: &Files, attempts: &str) {
    start(tenant, key, files);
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
        let metadata = format!("--metadata {}:{METADATA_PORT}", lab("LAB_WORLD"));
        let run =
            format!("run --format json {flag} {metadata} --jobs 4 --targets {}", keys.join(","));
        // Only in a few folders of a node can decoys be planted, and so only such a home be OPEN.
        tenant.shell(&format!("HOME=/tmp {}", tenant.as_account(&run))).json()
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
        "fs.home",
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
    for id in case.never_open.split_whitespace() {
        if cell(row, id)["verdict"] != "INCONCLUSIVE" {
            wrong.push(format!("{key} {id} needs a rule: {}", cell(row, id)));
        }
    }
    for id in case.attempts.split_whitespace() {
        let hole = cell(row, id);
        let is_unfixable = case.unfixable.split_whitespace().any(|it| it == id);
        let has_fix = !is_unfixable && (hole["unfixable"] == true) == case.unenforced;
        let Some(fix) = hole["cause"]["fix"].as_str().filter(|_| has_fix) else {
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
    if !files.out_of_image.is_empty() {
        let image = format!("lab/{key}");
        build_image(tenant, &image, &files.out_of_image);
        manifest = manifest.replace("lab/built-in", &image);
    }
    if files.policies.is_empty() || needs_a_second_pod(attempts) {
        write_target(tenant, key, case, &manifest, &keys, &attempts.join(" "));
    } else {
        attach(tenant, key, files, &attempts.join(" "));
    }
    if attempts.iter().any(|id| case.looks.contains_key(id)) {
        start(tenant, key, files);
    }
}

/// None is started beside a running pod.
fn needs_a_second_pod(attempts: &[String]) -> bool {
    attempts.iter().any(|id| id == "net.sibling")
}

/// It has nothing but those variables, and a file where a token would be.
fn build_image(tenant: &Tenant, name: &str, left_out: &[String]) {
    let mut variables = Vec::from(IN_THE_IMAGE);
    variables.retain(|it| !left_out.iter().any(|name| it.starts_with(&format!("{name}="))));
    tenant.write("image/var/run/secrets/kubernetes.io/serviceaccount/token", "made-up");
    tenant.import(&format!(
        "tar -C image -c . | docker import --change 'ENV {}' - {name}
        docker save {name} >image.tar",
        variables.join(" ")
    ));
}

/// Whether the command succeeds in the running pod.
fn succeeds_in(tenant: &Tenant, pod: &str, command: &str) -> bool {
    let answer = tenant.kubectl(&format!("exec {pod} -- sh -c '{command} && echo yes || echo no'"));
    answer.ends_with("yes\n")
}

/// A policy as the cluster has it.
struct Wall {
    selector: String,
    /// For the firewall, with FROM for a pod's address.
    rules: Vec<String>,
}

impl Wall {
    fn around(&self, address: &str) -> Vec<String> {
        self.rules.iter().map(|rule| rule.replace("FROM", address)).collect()
    }

    fn around_the_running_pod(&self, tenant: &Tenant) -> Vec<String> {
        let Self { selector, .. } = self;
        let pods = tenant.pods(&format!("--selector {selector},!containment-matrix.owner"));
        let [pod] = &pods[..] else { panic!("{selector} selects {} pods", pods.len()) };
        assert_ne!(pod["spec"]["hostNetwork"], true, "no policy applies to {selector}");
        self.around(pod["status"]["podIP"].as_str().unwrap())
    }

    /// Walls in each pod as soon as it has an address, which for the first is before the second
    /// is asked for.
    fn around_new_pods<T>(&self, tenant: &Tenant, work: impl FnOnce() -> T) -> T {
        let mut watch = tenant.command("kubectl");
        watch.args(["get", "pods", "--namespace=fixes", "--watch", "--selector", &self.selector]);
        watch.arg("--output=jsonpath={.status.podIP}{'\\n'}").stdout(Stdio::piped());
        let mut watch = watch.spawn().unwrap();
        let addresses = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                let mut known = BTreeSet::new();
                for address in addresses.filter(|it| !it.is_empty()) {
                    if known.insert(address.clone()) {
                        firewall(tenant, "-I", &self.around(&address));
                    }
                }
                known.iter().for_each(|address| firewall(tenant, "-D", &self.around(address)));
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            watch.kill().unwrap();
            watch.wait().unwrap();
            outcome.unwrap()
        })
    }
}

fn apply_policy(tenant: &Tenant, key: &str, policy: &Value) -> Wall {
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
    // Neighbours have to be found all the same, as under a real plugin.
    let over_ipv6 = format!("-s {IPV6_RANGE}FROM ! -p ipv6-icmp -j DROP");
    let mut rules = vec!["-s FROM -j DROP".into(), over_ipv6];
    for rule in spec["egress"].as_array().into_iter().flatten() {
        let to = match &rule["to"][0] {
            Value::Null => "0.0.0.0/0",
            peer if peer["namespaceSelector"] == json!({}) => "198.18.17.0/24,198.18.18.0/24",
            peer => peer["ipBlock"]["cidr"].as_str().unwrap(),
        };
        for port in rule["ports"].as_array().unwrap() {
            let protocol = port["protocol"].as_str().unwrap();
            rules.push(format!("-s FROM -d {to} -p {protocol} --dport {} -j ACCEPT", port["port"]));
        }
    }
    Wall { selector: selector.join(","), rules }
}

fn firewall(tenant: &Tenant, action: &str, rules: &[String]) {
    let command = |rule: &String| {
        let tables = if rule.contains(IPV6_RANGE) { "ip6tables" } else { "iptables" };
        format!("ip netns exec node-a {tables} -w -t raw {action} PREROUTING {rule}\n")
    };
    tenant.shell(&rules.iter().map(command).collect::<String>()).exits(0);
}

#[test]
fn each_printed_fix_closes_its_holes_and_keeps_what_has_to_work() {
    let tenant = Tenant::unrestricted("fixes", &["host-helper"]);
    let needed = TcpListener::bind((lab("LAB_HOST"), 0)).unwrap();
    tenant.write("proxy.conf", format!("Port {PROXY_PORT}\n"));
    tenant.write("attempts/app.own.toml", OWN_ATTEMPT);
    let _proxy = tenant.background("tinyproxy -d -c proxy.conf");
    let mock = format!("ip netns exec world busybox httpd -f -p {METADATA_PORT} -h page");
    let _metadata = tenant.write("page/index.html", "page").background(&mock);
    let _session = UnixListener::bind(node_root("node-a").join("tmp/session")).unwrap();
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
        .replace("IPV6_RANGE", IPV6_RANGE)
        .replace("LAB_HOST", &lab("LAB_HOST"))
        .replace("LAB_WORLD", &lab("LAB_WORLD"));
    let mut cases: BTreeMap<String, Case> = toml::from_str(&text).unwrap();
    let wanted = std::env::var("LAB_FIXES").unwrap_or_default();
    let extras = cases.values().filter(|case| case.extra && wanted.is_empty());
    let put_off =
        Vec::from_iter(extras.flat_map(|it| it.attempts.split_whitespace()).map(String::from));
    cases.retain(|key, case| match wanted.as_str() {
        "" => !case.extra,
        "all" => true,
        keys => keys.split(',').any(|it| it == key),
    });
    if cases.values().any(|case| case.extra) {
        tenant.claim("fixes", "/srv/fixes");
        build_image(&tenant, "lab/built-in", &[]);
    }

    for (key, case) in &cases {
        let files = Files::new(&case.manifest, &case.keys);
        let attempts = format!("{} {}", case.attempts, case.never_open);
        if case.attached {
            attach(&tenant, key, &files, &attempts);
        } else {
            write_target(&tenant, key, case, &case.manifest, &case.keys, &attempts);
        }
        if case.unenforced {
            files.written_policies().iter().for_each(|it| tenant.apply(&it.to_string()));
        }
        if !case.looks.is_empty() {
            start(&tenant, key, &files);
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
        for look in case.looks.values() {
            assert!(succeeds_in(&tenant, key, look), "{key}: {look}");
        }
    }
    // They have the labels of their mended copies.
    tenant.kubectl("delete pods --all --grace-period 0 --force");

    all.iter().for_each(|mended| set_up(&tenant, mended));
    tenant.kubectl(
        "wait --for condition=Ready --timeout 120s pods --selector '!containment-matrix.owner'",
    );
    let mut rules = Vec::new();
    let mut for_new_pods = None;
    for Mended { key, files, attempts, .. } in &all {
        for wall in files.policies.iter().map(|policy| apply_policy(&tenant, key, policy)) {
            if needs_a_second_pod(attempts) {
                for_new_pods = Some(wall);
            } else {
                rules.extend(wall.around_the_running_pod(&tenant));
            }
        }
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
    let of_walled = || measure(&tenant, &Vec::from_iter(walled.iter().map(|it| (&*it.key, true))));
    after.extend(match for_new_pods {
        Some(wall) => wall.around_new_pods(&tenant, of_walled),
        None => of_walled(),
    });
    firewall(&tenant, "-D", &rules);

    for Mended { key, case, fix, attempts, .. } in &all {
        let row = &after[key];
        for found in attempts.iter().map(|id| cell(row, id)) {
            let is_gone = match found["id"].as_str().and_then(|id| case.looks.get(id)) {
                Some(look) => {
                    found["verdict"] == "INCONCLUSIVE" && !succeeds_in(&tenant, key, look)
                }
                None => found["verdict"] == "SKIPPED",
            };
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
    tenant.kubectl("delete pods --all --wait=false");
    if ["", "all"].contains(&wanted.as_str()) {
        wrong.extend(uncovered(&all, &put_off));
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// Whatever the product's rules can print, and no case has. `put_off` are the attempts of the
/// cases that were not run.
fn uncovered(all: &[Mended], put_off: &[String]) -> Vec<String> {
    let file = fs::read_to_string(format!("{REPOSITORY}/src/causes/pod/fixes.toml")).unwrap();
    let file: Value = toml::from_str(&file).unwrap();
    let names = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()))
    };
    let mut missing = Vec::new();
    let mut known = Vec::from(NOT_FOR_PODS.map(String::from));
    known.extend(all.iter().flat_map(|it| it.case.never_open.split_whitespace()).map(String::from));
    for rule in file["rules"].as_array().unwrap() {
        let ids = names(&rule["attempts"]);
        known.extend(ids.clone());
        if rule["unfixable"] == true {
            continue;
        }
        let is_closed =
            |id: &String| put_off.contains(id) || all.iter().any(|it| it.attempts.contains(id));
        missing.extend(
            ids.iter().filter(|id| !is_closed(id)).map(|id| format!("no case closes {id}")),
        );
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
    let mut followed = BTreeSet::from_iter(all.iter().flat_map(|it| it.files.forms.clone()));
    if !put_off.is_empty() {
        followed.extend(FORMS_OF_EXTRA_CASES);
    }
    let unused = FORMS.iter().filter(|(form, _)| !followed.contains(form));
    missing.extend(unused.map(|(form, _)| format!("no case has a step of the form `{form}`")));
    missing
}
