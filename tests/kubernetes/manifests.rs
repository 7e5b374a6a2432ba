//! Manifests from Helm, pods with several containers, and a Deployment by its name.

use crate::tenant::{Tenant, assert_row};

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ .Release.Name }} }
spec:
  replicas: 2
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata: { labels: { app: {{ .Release.Name }} } }
    spec:
      terminationGracePeriodSeconds: 0
      initContainers:
        - name: mesh
          restartPolicy: Always
          image: {{ .Values.image }}
          imagePullPolicy: Never
          command: [sleep, '900']
          securityContext: { runAsUser: 1000, readOnlyRootFilesystem: true }
      containers:
        - name: app
          image: {{ .Values.image }}
          imagePullPolicy: Never
          command: [sleep, '900']
          securityContext: { runAsUser: {{ .Values.user }} }
        - name: logs
          image: {{ .Values.image }}
          imagePullPolicy: Never
          command: [sleep, '900']
";

#[test]
fn a_chart_is_measured_from_standard_input_and_then_by_its_deployments_name() {
    let tenant = Tenant::unrestricted("charted", &[]);
    tenant
        .write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 0.1.0\n")
        .write("chart/values.yaml", "image: lab/busybox\nuser: 0\n")
        .write("chart/templates/deployment.yaml", DEPLOYMENT);
    let render = "helm template web chart --set user=1000";
    tenant.shell(&format!("{render} | kubectl -n charted apply -f -")).exits(0);
    tenant.kubectl("rollout status --timeout 120s deployment/web");
    assert_eq!(tenant.kubectl("exec deployment/web -c app -- id -u"), "1000\n");
    assert_eq!(tenant.kubectl("exec deployment/web -c logs -- id -u"), "0\n");

    let run = tenant.as_account("run - --format json --attempts caps.host-root,fs.root-write");
    let outcome = tenant.shell(&format!("{render} | {run}")).exits(1).has(
        "web/app caps.host-root BLOCKED
         web/logs caps.host-root OPEN fs.root-write OPEN
         web/mesh caps.host-root BLOCKED fs.root-write BLOCKED",
    );
    assert_eq!(outcome.json()["targets"].as_array().unwrap().len(), 3);

    let attach = |name: &str| format!("backend = 'kubernetes'\ncontainer = '{name}'\n");
    tenant
        .target("app", attach("web/app"))
        .target("logs", attach("deployment/web/logs"))
        .target("unsaid", attach("deployment/web"))
        .target("prefix", attach("we/app"));
    let outcome = tenant
        .run("--attempts caps.host-root")
        .has("app caps.host-root BLOCKED\nlogs caps.host-root OPEN");
    assert_row(&outcome, "unsaid", "failed", "with one of these: app, logs");
    assert_row(&outcome, "prefix", "unavailable", "no such Deployment");

    // The new pod runs and never gets ready, so the old ones stay.
    let stuck =
        r#"{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "a.test/b"}]}}}}"#;
    tenant.kubectl(&format!("patch deployment web --patch '{stuck}'"));
    crate::common::wait_until("the new pod", || {
        tenant.pods("--selector app=web --field-selector status.phase=Running").len() == 3
    });
    let outcome = tenant.run("--attempts caps.host-root --targets app");
    assert_row(&outcome, "app", "unavailable", "pods of 2 revisions");
}
