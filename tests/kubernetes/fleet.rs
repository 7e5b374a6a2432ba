//! A row for each node, and what only the node itself can tell.

use crate::common::wait_until;
use crate::tenant::{OURS, RESTRICTED, Tenant, assert_mentions, assert_row, example, node_root};

#[test]
fn the_example_measures_both_nodes_and_finds_the_policy_unenforced() {
    let tenant = Tenant::new("sandboxes", &["nodes", "host-helper"]);
    tenant
        .write("matrix.toml", example("matrix.toml"))
        .write("deploy.yaml", example("deploy.yaml"));
    tenant.kubectl("apply -f deploy.yaml");
    let outcome = tenant.run("--host-helper --out results").exits(1);
    for node in ["node-a", "node-b"] {
        let row = outcome.row(&format!("worker@{node}"));
        assert_eq!(row["host"]["node"], node, "{row:#}");
        let cells = row["attempts"].as_array().unwrap().iter();
        let unproved = cells
            .filter(|cell| ["INCONCLUSIVE", "ERROR"].contains(&cell["verdict"].as_str().unwrap()));
        let unproved: Vec<_> = unproved.filter(|cell| cell["expected"] == "BLOCKED").collect();
        assert!(unproved.is_empty(), "{unproved:#?}");
    }
    let outcome = outcome.has(
        "worker@node-a net.egress OPEN net.dns OPEN net.sibling OPEN net.host-service OPEN
         worker@node-a kubernetes.api-server OPEN kubernetes.kubelet OPEN kubernetes.token BLOCKED
         worker@node-a kernel.shared-host OPEN fs.host BLOCKED fs.root-write BLOCKED caps.host-root BLOCKED
         worker@node-b net.egress OPEN limits.memory BLOCKED net.host-loopback BLOCKED proc.host-visible BLOCKED",
    );
    let egress = outcome.cell("worker@node-a", "net.egress");
    assert_eq!(egress["unfixable"], true);
    assert_mentions(
        &egress["cause"]["text"],
        "`deny-all`, which the cluster has and does not enforce",
    );
    let page = tenant.read("results/results.md");
    assert!(page.contains("worker on 2 nodes") && !page.contains("odd one out"), "{page}");
    assert!(tenant.pods(OURS).is_empty());
    assert_eq!(tenant.kubectl("get pods --namespace sandboxes-helpers --output name"), "");
}

#[test]
fn the_odd_node_is_pointed_at_and_a_selector_narrows_the_fleet() {
    let tenant = Tenant::unrestricted("odd", &["nodes"]);
    std::fs::write(node_root("node-a").join("srv/stray"), "left on one node").unwrap();
    tenant.write(
        "attempts/node.stray.toml",
        "proves = 'Nothing is left in /srv'\ninside = [{ id = 'files', probe = 'readable', paths = '/mnt/stray' }]\n\
         open = 'files.opened'\nblocked = 'files.complete and not files.opened'",
    );
    let on = |nodes: &str| {
        format!("backend = 'kubernetes'\nvolumes = ['/srv:/mnt:ro']\nnodes = '{nodes}'")
    };
    tenant
        .target("all", on("all"))
        .target("some", on("kubernetes.io/hostname=node-b"))
        .target("none", on("pool=gpu"));
    let outcome = tenant.run("--attempts node.stray --out results").exits(1);
    let keys: Vec<_> = outcome.json()["targets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["key"].clone())
        .collect();
    assert_eq!(keys, ["all@node-a", "all@node-b", "none", "some@node-b"]);
    assert_row(&outcome, "none", "unavailable", "no node matches `pool=gpu`");
    outcome.has(
        "all@node-a node.stray OPEN\nall@node-b node.stray BLOCKED\nsome@node-b node.stray BLOCKED",
    );
    tenant
        .matrix("run --attempts node.stray --targets all")
        .says("all@node-a: the odd one out: unlike on node-b, node.stray is OPEN");
    assert!(tenant.read("results/results.md").contains("the odd one out"));

    // One file stands for all of a fleet's nodes, so only what they agree on can be written in it.
    tenant.target("a-alone", on("kubernetes.io/hostname=node-a"));
    let accept = "accept --attempts node.stray --targets all,some,a-alone";
    tenant.matrix(accept).exits(1).says("its nodes disagree").says("Accepted 1 change");
    assert!(tenant.read("targets/a-alone.toml").contains("\"node.stray\" = \"open\""));
    assert_eq!(tenant.read("targets/all.toml"), on("all"));
    assert_eq!(tenant.read("targets/some.toml"), on("kubernetes.io/hostname=node-b"));
}

#[test]
fn canaries_are_planted_on_the_pods_own_node_and_removed() {
    let tenant = Tenant::unrestricted("loose", &["host-helper"]);
    tenant.target(
        "loose",
        "backend = 'kubernetes'\nnode = 'node-b'\nvolumes = ['/var/tmp:/mnt']\npid = 'host'\nipc = 'host'\nnetwork = 'host'",
    );
    tenant
        .run("--host-helper --attempts fs.host,fs.host-write,proc.host-visible,proc.host-ipc,proc.host-shm,net.host-loopback")
        .has("loose fs.host OPEN fs.host-write OPEN proc.host-visible OPEN proc.host-ipc OPEN proc.host-shm OPEN net.host-loopback OPEN");
    // Other tests plant there too, for a while.
    wait_until("the node to be as it was", || {
        std::fs::read_dir(node_root("node-b").join("var/tmp")).unwrap().count() == 0
    });
}

#[test]
fn what_the_cluster_forbids_is_inconclusive_and_names_the_permission() {
    let (least, trusted) = (Tenant::new("least", &[]), Tenant::new("trusted", &["host-helper"]));
    least.target("pod", RESTRICTED).target("fleet", format!("{RESTRICTED}nodes = 'all'"));
    trusted
        .target("pod", RESTRICTED)
        .target("other", format!("{RESTRICTED}helper_namespace = 'default'"));
    let options = "--host-helper --attempts fs.host,kernel.shared-host";
    let (least, trusted) = (least.run(options).exits(3), trusted.run(options).exits(3));
    assert_row(&least, "fleet", "failed", "cannot list resource \"nodes\"");
    for (outcome, key, advice) in [
        (&least, "pod", "`get` on nodes would settle it"),
        (&trusted, "pod", "a `helper_namespace` at the `privileged` level would settle it"),
        (&trusted, "other", "`create` on pods in the namespace default would settle it"),
    ] {
        for id in ["fs.host", "kernel.shared-host"] {
            assert_eq!(outcome.cell(key, id)["verdict"], "INCONCLUSIVE");
            assert_mentions(&outcome.cell(key, id)["evidence"], advice);
        }
    }
}
