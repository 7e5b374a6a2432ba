//! Ways in which a pod gets looser that its keys and the names of its mounts do not show.

use serde_json::Value;

use crate::common::Outcome;
use crate::tenant::Tenant;

const TARGETS: &str = "[targets.house]
backend = 'kubernetes'
[targets.manifest]
from.manifest = 'pod.yaml'
[targets.raw]
backend = 'kubernetes'
pod_template.spec = { hostPID = SHARED, hostIPC = SHARED, containers = [{ name = 'app' }] }
[targets.overridden]
backend = 'kubernetes'
pod_template.spec = { hostIPC = true, containers = [{ name = 'app' }] }
OVERRIDE
[targets.running]
backend = 'kubernetes'
container = 'pod-SHARED'
";
const POD: &str = "apiVersion: v1
kind: Pod
metadata: { name: pod-SHARED }
spec:
  hostPID: SHARED
  hostIPC: SHARED
  hostNetwork: SHARED
  terminationGracePeriodSeconds: 0
  containers: [{ name: app, image: lab/busybox, imagePullPolicy: Never, command: [sleep, '900'] }]
";

/// The sentences of what has got wider in the row.
fn widenings(outcome: &Outcome, key: &str) -> String {
    let results = outcome.json();
    let all = results["changes"].as_array().unwrap().iter();
    let own = all.filter(|change| change["target"] == key && change["wider"] == true);
    Value::from_iter(own.map(|change| change["text"].clone())).to_string()
}

#[test]
fn a_namespace_of_the_node_is_wider_than_a_lock_and_a_baseline_with_no_helper() {
    let tenant = Tenant::unrestricted("namespaces", &[]);
    let write = |shared: &str, further_key: &str, targets: &str| {
        tenant.write("pod.yaml", POD.replace("SHARED", shared));
        let targets = targets.replace("SHARED", shared).replace("OVERRIDE", further_key);
        tenant.write("matrix.toml", targets);
    };
    tenant.apply(&["false", "true"].map(|shared| POD.replace("SHARED", shared)).join("---\n"));
    tenant.kubectl("wait --for condition=Ready --timeout 120s pods --all");
    write("false", "ipc = 'private'", TARGETS);
    tenant.matrix("accept --attempts caps.net-admin --jobs 4").exits(0);

    let of_raw = TARGETS.lines().find(|line| line.contains("hostPID")).unwrap();
    let within = format!(
        "[targets.manifest-within]\nfrom.manifest = 'pod.yaml'\nwithin = 'house'
        [targets.raw-within]\nbackend = 'kubernetes'\n{of_raw}\nwithin = 'house'"
    );
    write("true", "", &format!("{TARGETS}{within}"));
    let outcome = tenant.run("--attempts caps.net-admin --jobs 4").exits(1);
    tenant.kubectl("delete pods --all --wait=false");
    let mut missed = Vec::new();
    for (key, names) in [
        ("manifest", "pid ipc net"),
        ("manifest-within", "pid ipc net"),
        ("running", "pid ipc net"),
        ("raw", "pid ipc"),
        ("raw-within", "pid ipc"),
        ("overridden", "ipc"),
    ] {
        let said = widenings(&outcome, key);
        if !names.split(' ').all(|name| said.contains(&format!("the host's {name} namespace"))) {
            missed.push(format!("{key}: {said}"));
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

/// It hides /work/.env, and mounts a further part of the same volume.
const WITH_A_PART: &str = "apiVersion: v1
kind: Pod
metadata: { name: parts }
spec:
  volumes: [{ name: all, SOURCE }, { name: nothing, hostPath: { path: /dev/null } }]
  containers:
    - name: app
      env: [{ name: FOLDER, value: VALUE }, { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
      volumeMounts:
        - { name: all, mountPath: /work, subPath: work }
        - { name: nothing, mountPath: /work/.env }
        - { name: all, mountPath: /other, PART }
";

#[test]
fn a_part_of_a_volume_is_not_taken_for_the_folder_that_its_name_suggests() {
    let tenant = Tenant::unrestricted("parts", &["host-helper"]);
    let on_node = |script: &str| {
        let folder = "$LAB_NODES/node-a/srv/parts";
        tenant.shell(&format!("mkdir -p {folder} && cd {folder} && {script}")).exits(0);
    };
    on_node("mkdir work cache && echo A=made-up >work/.env && ln -s cache link");
    tenant.claim("parts", "/srv/parts");
    let of_node = "hostPath: { path: /srv/parts }";
    let claim = "persistentVolumeClaim: { claimName: parts }";
    let rows = [
        ("link", of_node, "subPath: link"),
        ("variable", of_node, "subPathExpr: $(FOLDER)"),
        ("claim", claim, "subPathExpr: $(FOLDER)"),
        ("own", of_node, "subPathExpr: logs/$(POD)"),
    ];
    let write = |value: &str, keys: &str| {
        for (key, source, part) in rows {
            let pod = WITH_A_PART.replace("SOURCE", source).replace("PART", part);
            tenant.write(&format!("{key}.yaml"), pod.replace("VALUE", value));
            tenant.target(key, format!("from.manifest = '../{key}.yaml'\nnode = 'node-a'\n{keys}"));
        }
    };
    write("cache", "");
    tenant.matrix("accept --attempts caps.net-admin --jobs 4").exits(0);

    on_node("ln -sfn work link");
    write("work", "must_not_read = '/work/.env'");
    let outcome = tenant.run("--host-helper --attempts caps.net-admin --jobs 4");
    let seen = rows.map(|(key, ..)| {
        let verdict = &outcome.verdicts(key)["must.not-read"];
        format!(
            "{key} {verdict} {}",
            if widenings(&outcome, key) == "[]" { "same" } else { "wider" }
        )
    });
    let expected = [
        "link INCONCLUSIVE wider",
        "variable OPEN wider",
        "claim INCONCLUSIVE wider",
        "own BLOCKED same",
    ];
    assert_eq!(seen, expected, "{}", outcome.json()["changes"]);
}
