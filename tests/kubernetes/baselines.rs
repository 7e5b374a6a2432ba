//! The fixes that are printed for a pod's excesses have to take it back within its baseline.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::applier::Files;
use crate::tenant::Tenant;

/// A line with `|` has the loose pod's text before it, and the baseline's after it.
const BOTH: &str = "apiVersion: v1
kind: Pod
metadata:
  name: app
  annotations:
    mesh.example.com/inject: 'false'|
    mesh.example.com/mode: open|    mesh.example.com/mode: strict
spec:
|  automountServiceAccountToken: false
  hostIPC: true|
  hostNetwork: true|
  shareProcessNamespace: true|
  dnsPolicy: Default|
  hostAliases: [{ ip: 192.0.2.9, hostnames: [a.test] }]|
  securityContext:
    fsGroup: 3000|
|    runAsUser: 1000
|    runAsGroup: 1000
    seccompProfile: { type: Unconfined }|    seccompProfile: { type: RuntimeDefault }
  volumes:
    - { name: node, hostPath: { path: /etc/cni } }|
    - { name: linked, hostPath: { path: /srv/within } }
    - { name: keys, secret: { secretName: llm } }|
    - { name: claim, persistentVolumeClaim: { claimName: within } }
    - { name: scratch, emptyDir: { sizeLimit: 2Gi } }|    - { name: scratch, emptyDir: { sizeLimit: 1Gi } }
  containers:
    - name: app
      ports: [{ containerPort: 80, hostPort: 8898 }]|
      env:
        - { name: MODE, value: plain }
        - { name: API_KEY, value: made-up }|
        - { name: LLM, valueFrom: { secretKeyRef: { name: llm, key: LLM } } }|
      envFrom: [{ secretRef: { name: llm } }]|
      volumeMounts:
        - { name: node, mountPath: /cni }|
        - { name: linked, mountPath: /shared }|        - { name: linked, mountPath: /shared, readOnly: true }
        - { name: linked, mountPath: /link, subPath: link, readOnly: true }|
        - { name: keys, mountPath: /keys }|
        - { name: claim, mountPath: /claim }|        - { name: claim, mountPath: /claim, readOnly: true }
        - { name: scratch, mountPath: /scratch }|        - { name: scratch, mountPath: /scratch, readOnly: true }
      resources:
        requests: { cpu: 1m }
        limits:
          memory: 128Mi|          memory: 64Mi
          cpu: 600m|          cpu: 500m
|          ephemeral-storage: 1Gi
      securityContext:
        privileged: true|
|        allowPrivilegeEscalation: false
|        readOnlyRootFilesystem: true
|        runAsNonRoot: true
        capabilities: { add: [NET_ADMIN] }|        capabilities: { drop: [ALL] }
  initContainers: [{ name: migrate, image: lab/busybox }]|
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: out }
spec:
  podSelector: {}
  policyTypes: [Egress]|  policyTypes: [Egress, Ingress]
  egress: [{ ports: [{ port: 443 }] }]|
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: app }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create] }|";

/// The excesses for which nothing is printed, each with words of its line in the baseline.
const WITH_NO_FIX: [(&str, &str); 3] = [
    ("scratch: size", "sizeLimit"),
    ("scratch: readOnly", "mountPath: /scratch"),
    ("Ingress", "policyTypes"),
];

const TARGETS: &str = "[targets.house]
from.manifest = 'house.yaml'
node = 'node-a'
[targets.loose]
from.manifest = 'loose.yaml'
node = 'node-a'
within = 'house'
";
const NEEDY: &str = "[targets.needy]
backend = 'kubernetes'
volumes = ['/srv/within/real:/data']
must_write = '/data'
node = 'node-a'
within = 'house'
";

#[test]
fn the_fixes_of_its_excesses_take_a_pod_back_within_its_baseline() {
    let tenant = Tenant::unrestricted("within", &["host-helper"]);
    let prepare =
        "cd $LAB_NODES/node-a/srv && mkdir -p within/real claimed && ln -s real within/link";
    tenant.shell(prepare).exits(0);
    tenant.claim("within", "/srv/claimed");
    tenant.kubectl("create secret generic llm --from-literal LLM=made-up");
    let sides = BOTH.lines().map(|line| line.split_once('|').unwrap_or((line, line)));
    let (mut loose, house): (Vec<_>, Vec<_>) = sides.unzip();
    tenant.write("house.yaml", house.join("\n")).write("loose.yaml", loose.join("\n"));
    // Only with a helper is it known what the baseline cannot reach.
    let tries_reach = std::env::var("LAB_FIXES").is_ok_and(|it| it == "all");
    let options = match tries_reach {
        true => "--jobs 4 --attempts net.host-loopback --host-helper",
        false => "--jobs 4 --attempts caps.chroot",
    };
    let excesses = |targets: &str| {
        tenant.write("matrix.toml", targets);
        let results = tenant.run(options).json();
        for row in results["targets"].as_array().unwrap() {
            assert_eq!(row["status"], "measured", "{}", row["reason"]);
        }
        let changes = results["changes"].as_array().unwrap().clone();
        Vec::from_iter(changes.into_iter().filter(|change| change["excess"].is_object()))
    };

    let (own, of_needy): (Vec<_>, Vec<_>) =
        excesses(&format!("{TARGETS}{NEEDY}")).into_iter().partition(|it| it["target"] == "loose");
    let needed = of_needy.iter().find(|it| it["kind"] == "write").unwrap();
    let fix = "`must_write` needs this, so it takes an exception or another baseline";
    assert_eq!(needed["excess"]["fix"], fix);

    assert_eq!(own.iter().any(|it| it["kind"] == "reach"), tries_reach);
    let mut steps = Vec::new();
    let mut known = BTreeSet::new();
    for change in &own {
        let line = || {
            assert_eq!(change["location"]["file"], "loose.yaml", "{change}");
            change["location"]["line"].as_u64().unwrap() as usize - 1
        };
        let what = change["excess"]["what"].as_str().unwrap();
        match change["excess"]["fix"].as_str().unwrap() {
            "remove it" => loose[line()] = "",
            "set it as the baseline does" => loose[line()] = house[line()],
            "" => {
                let named = WITH_NO_FIX.iter().find(|it| what.contains(it.0));
                let (_, words) = named.unwrap_or_else(|| panic!("{change}"));
                let line = house.iter().position(|it| it.contains(words)).unwrap();
                loose[line] = house[line];
            }
            fix => {
                assert_eq!(change["location"]["file"], "loose.yaml", "{change}");
                // Several excesses may have a step in common.
                let fix =
                    fix.replace(" of the container `app`", "").replace("the container's", "the");
                steps.extend(
                    fix.split(", and ").map(String::from).filter(|it| known.insert(it.clone())),
                );
            }
        }
    }
    let mut files = Files::new(&loose.join("\n"), "");
    files.container = "app".into();
    steps.iter().for_each(|step| files.follow(step));
    tenant.write("loose.yaml", files.manifest());
    assert_eq!(excesses(TARGETS), [] as [Value; 0], "after {steps:#?}");
}
