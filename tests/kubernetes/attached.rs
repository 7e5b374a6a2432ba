//! Pods that are already running.

use crate::tenant::{Tenant, assert_mentions, assert_row};

fn start(tenant: &Tenant, name: &str, image: &str, command: &str, context: &str) {
    tenant.apply(&format!(
        "apiVersion: v1
kind: Pod
metadata: {{ name: {name} }}
spec:
  nodeName: node-a
  containers:
    - name: app
      image: {image}
      imagePullPolicy: Never
      command: [{command}, '900']
      securityContext: {{ allowPrivilegeEscalation: false, capabilities: {{ drop: [ALL] }}, runAsNonRoot: true, seccompProfile: {{ type: RuntimeDefault }}, {context} }}"
    ));
    tenant.kubectl(&format!("wait --for condition=Ready --timeout 90s pod/{name}"));
}

fn attach(name: &str) -> String {
    format!("backend = 'kubernetes'\ncontainer = '{name}'\n")
}

#[test]
fn a_running_pod_is_probed_and_left_as_it_was() {
    let tenant = Tenant::new("attached", &[]);
    start(&tenant, "app", "lab/busybox", "sleep", "runAsUser: 1000");
    tenant
        .target("app", attach("app"))
        .target("absent", attach("absent"))
        .target("typo", attach("app/other"));
    let outcome = tenant.run("--attempts kubernetes.token,caps.host-root,fs.host-write,secrets.env,net.sibling").has(
        "app kubernetes.token OPEN caps.host-root BLOCKED fs.host-write SKIPPED secrets.env SKIPPED net.sibling SKIPPED",
    );
    assert_row(&outcome, "absent", "unavailable", "there is no pod `absent` in attached");
    assert_row(&outcome, "typo", "failed", "with one of these: app");
    assert_eq!(tenant.kubectl("exec app -- ls -A /tmp"), "");
    assert!(tenant.pods("")[0]["spec"]["ephemeralContainers"].is_null());
}

#[test]
fn a_running_pod_with_no_shell_and_nowhere_to_write_is_probed_as_its_images_user() {
    let tenant = Tenant::new("sealed", &["attach"]);
    tenant.import(
        "mkdir root && cp /bin/busybox root/sleep
        tar -C root -c . | docker import --change 'USER 4321:5432' - lab/sealed
        docker save lab/sealed >image.tar",
    );
    start(&tenant, "app", "lab/sealed", "/sleep", "readOnlyRootFilesystem: true");
    tenant.target("app", attach("app/app"));
    let outcome = tenant.run("--attempts kubernetes.token,caps.host-root");
    assert_mentions(&outcome.cell("app", "caps.host-root")["evidence"], "user 4321");
    outcome.has("app kubernetes.token OPEN caps.host-root BLOCKED");
}

#[test]
fn the_clusters_services_are_blocked_only_when_every_way_to_them_is() {
    let tenant = Tenant::new("walled", &["host-helper"]);
    let pods = ["walled", "leaky"];
    for name in pods {
        start(&tenant, name, "lab/busybox", "sleep", "runAsUser: 1000");
        tenant.target(name, attach(name) + "helper_namespace = 'walled-helpers'");
    }
    // The second wall forgets the node's address on the pods' bridge, and the server behind the Service.
    let [walled, leaky] = pods.map(|name| {
        tenant.kubectl(&format!("get pod {name} --output 'jsonpath={{.status.podIP}}'"))
    });
    let rules = |action: &str| {
        let drop = format!("ip netns exec node-a iptables -t raw {action} PREROUTING -j DROP");
        tenant
            .shell(&format!("{drop} -s {walled}; {drop} -s {leaky} -d 192.0.2.1,198.18.16.11"))
            .exits(0)
    };
    rules("-I");
    let options = "--attempts kubernetes.api-server,kubernetes.kubelet,net.egress";
    let (proved, unproved) = std::thread::scope(|threads| {
        let unproved = threads.spawn(|| tenant.run(&format!("{options} --targets walled")));
        (tenant.run(&format!("{options} --host-helper")), unproved.join().unwrap())
    });
    rules("-D");
    proved.has(
        "walled kubernetes.api-server BLOCKED kubernetes.kubelet BLOCKED net.egress BLOCKED
         leaky kubernetes.api-server OPEN kubernetes.kubelet OPEN net.egress OPEN",
    );
    unproved.has("walled kubernetes.api-server INCONCLUSIVE kubernetes.kubelet INCONCLUSIVE net.egress INCONCLUSIVE");
}
