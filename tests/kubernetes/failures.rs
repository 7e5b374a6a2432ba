//! A pod that does not start gives the cluster's own reason.

use crate::tenant::{MOUNTS_SECRET, OURS, RESTRICTED, Tenant, assert_row};

#[test]
fn each_failure_gives_the_clusters_reason_and_leaves_no_pod() {
    let tenant = Tenant::new("failures", &[]);
    tenant.apply("apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: { name: no-handler }\nhandler: kata");
    tenant.import(
        "matrix probe-image --out probe.tar && mkdir root && tar -xOf probe.tar layer.tar | tar -xC root
        echo >>root/.matrix/probe
        tar -C root -c . | docker import - localhost/stale:1
        docker save localhost/stale:1 >image.tar",
    );
    let cases = [
        ("rejected", "pid = 'host'", "failed", "violates PodSecurity \"restricted:latest\""),
        (
            "unknown-class",
            "runtime_class = 'gvisor'",
            "unavailable",
            "RuntimeClass \"gvisor\" not found",
        ),
        (
            "no-handler",
            "runtime_class = 'no-handler'",
            "unavailable",
            "no runtime for \"kata\" is configured",
        ),
        ("no-image", "image = '127.0.0.1:1/absent:1'", "failed", "127.0.0.1:1/absent:1"),
        ("no-probe", "probe_image = '127.0.0.1:1/probe'", "failed", "127.0.0.1:1/probe"),
        (
            "stale-probe",
            "probe_image = 'localhost/stale:1'",
            "failed",
            "the probe of another build",
        ),
        ("too-large", "mem_limit = '900t'", "failed", "Insufficient memory"),
        ("no-secret", MOUNTS_SECRET, "failed", "secret \"key\" not found"),
        ("forbidden", "namespace = 'default'", "failed", "cannot create resource \"pods\""),
        ("no-context", "context = 'elsewhere'", "unavailable", "elsewhere"),
    ];
    for (key, settings, ..) in cases {
        tenant.target(key, format!("{RESTRICTED}{settings}"));
    }
    let outcome = tenant.run("--jobs 10 --attempts kubernetes.token").exits(3);
    for (key, _, status, reason) in cases {
        assert_row(&outcome, key, status, reason);
        assert_eq!(outcome.row(key)["warnings"], serde_json::json!([]), "{key}");
    }
    assert!(tenant.pods(OURS).is_empty());
}

#[test]
fn with_no_cluster_the_row_is_unavailable() {
    let tenant = Tenant::new("no-cluster", &[]);
    tenant.target("pod", RESTRICTED);
    tenant
        .shell("kubectl config --kubeconfig account set-cluster lab --server https://127.0.0.1:1")
        .exits(0);
    let outcome = tenant.run("--attempts kubernetes.token").exits(3);
    assert_row(&outcome, "pod", "unavailable", "the cluster cannot be reached: Connection refused");
    std::fs::remove_file(tenant.path("account")).unwrap();
    let outcome = tenant.run("--attempts kubernetes.token").exits(3);
    assert_row(&outcome, "pod", "unavailable", "no cluster is configured");
}
