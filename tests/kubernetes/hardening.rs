//! `matrix harden` on a manifest.

use serde_json::Value;

use crate::applier::Files;
use crate::tenant::Tenant;

const MANIFEST: &str = "apiVersion: v1
kind: Secret
metadata: { name: llm }
stringData: { key: made-up }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        # It serves the shop.
        - name: app
          image: lab/busybox
          securityContext:
            capabilities: { add: [NET_ADMIN, KILL] }
";
const ATTEMPTS: &str = "--attempts caps.net-admin,kernel.keyring,net.nic";

#[test]
fn the_proposal_changes_the_manifest_itself_and_closes_what_it_says() {
    let tenant = Tenant::unrestricted("hardening", &[]);
    tenant.write("deploy.yaml", MANIFEST);
    let outcome = tenant
        .shell(&format!(
            "COLUMNS=400 {}",
            tenant.as_account(&format!("harden deploy.yaml {ATTEMPTS} -o new.yaml"))
        ))
        .exits(0)
        .says("deploy.yaml:19: remove `NET_ADMIN`")
        .says("deploy.yaml:18: set `seccompProfile: {type: RuntimeDefault}`")
        .says("closes kernel.keyring");
    assert!(!outcome.stdout.contains("made-up"), "{}", outcome.stdout);

    // Its words, its diff and its file all come to the same.
    let changes = outcome.stdout.split("Changes").nth(1).unwrap().split("\n\n").next().unwrap();
    let changes = changes.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut by_hand = Files::new(MANIFEST, "");
    by_hand.chosen = 1;
    for change in changes.split("deploy.yaml:").skip(1) {
        by_hand.follow(change.split_once(": ").unwrap().1.split(" closes ").next().unwrap());
    }
    let written = tenant.read("new.yaml");
    assert_eq!(Value::from(Files::new(&written, "").documents), Value::from(by_hand.documents));
    assert!(written.contains("# It serves the shop."));
    tenant.write("proposal", &outcome.stdout[outcome.stdout.find("--- deploy.yaml").unwrap()..]);
    tenant.shell("git apply -p0 --unidiff-zero proposal && cmp deploy.yaml new.yaml").exits(0);

    tenant.kubectl("apply --dry-run=server -f deploy.yaml");
    tenant
        .run(&format!("deploy.yaml {ATTEMPTS}"))
        .has("deploy caps.net-admin BLOCKED kernel.keyring BLOCKED");
}

#[test]
fn standard_input_has_lines_too_and_a_target_file_can_still_be_asked_for() {
    let tenant = Tenant::unrestricted("piped", &[]);
    tenant.write("deploy.yaml", MANIFEST.replace("image: lab/busybox", "workingDir: /"));
    let piped = |line: &str| tenant.shell(&format!("{} <deploy.yaml", tenant.as_account(line)));
    let outcome = piped("run - --format json --attempts caps.net-admin");
    let cause = &outcome.cell("web/app", "caps.net-admin")["cause"];
    assert_eq!(cause["text"], "`NET_ADMIN` in `capabilities.add`, line 19 of standard input");
    piped("harden - --attempts caps.net-admin,kubernetes.token --leave cap_add -o new.toml")
        .exits(0)
        .says("line 13 of standard input: set `automountServiceAccountToken: false`")
        .says("since --leave names cap_add");
    assert!(tenant.read("new.toml").contains("service_account_token = false"));
}
