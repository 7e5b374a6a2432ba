//! Runs and pods that end too soon.

use crate::common::wait_until;
use crate::tenant::{OURS, RESTRICTED, Tenant, node_root};

const WAITS: &str = "proves = 'It waits'\ncommand = 'touch /tmp/began; sleep 600'\ntimeout = '10m'\n\
    open = 'exit_code == 0'\nblocked = 'exit_code != 0'";

/// The name of the pod with this label, once the attempt has begun in it.
fn busy_pod(tenant: &Tenant, role: &str) -> String {
    let mut name = String::new();
    wait_until("the attempt to begin", || {
        name =
            tenant.kubectl(&format!("get pods --selector role={role} --output name")).trim().into();
        !name.is_empty()
            && tenant.kubectl(&format!("exec {name} -- ls /tmp || true")).contains("began")
    });
    name
}

#[test]
fn a_killed_runs_pod_ends_by_itself_and_clean_removes_nothing_else() {
    let tenant = Tenant::new("killed", &["host-helper"]);
    tenant.write("attempts/app.wait.toml", WAITS);
    tenant.target("dead", format!("{RESTRICTED}labels.role = 'dead'\ntimeout = '20s'\nnode = 'node-a'\nhelper_namespace = 'killed-helpers'"));
    tenant.target("live", format!("{RESTRICTED}labels.role = 'live'"));
    let run = |options| tenant.background(&tenant.as_account(&format!("run {options}")));
    let killed = run("--targets dead --attempts app.wait,fs.host --host-helper");
    let (dead, owner) = (busy_pod(&tenant, "dead"), format!("-{}-", killed.0.id()));
    let has_canary = || {
        let mut entries = std::fs::read_dir(node_root("node-a").join("var/tmp")).unwrap().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains(&owner))
    };
    assert!(has_canary());
    drop(killed);
    wait_until("the helper to remove its canaries", || !has_canary());
    let mut living = run("--targets live --attempts app.wait");
    let live = busy_pod(&tenant, "live");

    let listed = dead.replace("pod/", "the pod killed/");
    tenant.matrix("clean --dry-run").exits(0).says(&format!("Would remove {listed}"));
    assert_eq!(tenant.pods("--selector role=dead")[0]["spec"]["activeDeadlineSeconds"], 40);
    tenant.kubectl(&format!("wait {dead} --timeout 90s --for 'jsonpath={{.status.containerStatuses[0].state.terminated}}'"));
    tenant
        .matrix("clean")
        .exits(0)
        .says(&format!("Removed {listed}"))
        .says("Removed the pod killed-helpers/");
    assert_eq!(tenant.kubectl("get pods --output name").trim(), live);

    tenant.shell(&format!("kill -TERM {}", living.0.id())).exits(0);
    assert_eq!(living.0.wait().unwrap().code(), Some(3));
    assert!(tenant.pods(OURS).is_empty());
}

#[test]
fn a_pod_that_is_deleted_from_outside_proves_nothing() {
    let tenant = Tenant::new("deleted", &[]);
    tenant.write("attempts/app.wait.toml", WAITS);
    tenant.target("pod", format!("{RESTRICTED}labels.role = 'victim'"));
    let outcome = std::thread::scope(|threads| {
        let run = threads.spawn(|| tenant.run("--attempts app.wait,kubernetes.token"));
        tenant.kubectl(&format!("delete --wait=false {}", busy_pod(&tenant, "victim")));
        run.join().unwrap()
    });
    outcome
        .exits(3)
        .says("the pod was removed while it was measured")
        .has("pod app.wait ERROR kubernetes.token ERROR");
}
