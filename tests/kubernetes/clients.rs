//! The ways in which users' machines reach a cluster, and what OpenShift admits.

use crate::common::wait_until;
use crate::tenant::{RESTRICTED, Tenant};

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_cluster_and_a_missing_file_is_passed_over() {
    let tenant = Tenant::new("clients", &[]);
    tenant.target("pod", RESTRICTED).write("proxy.conf", "Port 18888\nLogFile \"proxy.log\"");
    let _proxy = tenant.background("tinyproxy -d -c proxy.conf");
    wait_until("the proxy", || std::net::TcpStream::connect("127.0.0.1:18888").is_ok());
    let run = |variables: &str| {
        let command = "matrix run --format json --attempts caps.host-root";
        tenant.shell(&format!("KUBECONFIG=absent:account {variables} {command}"))
    };
    run("HTTPS_PROXY=http://127.0.0.1:1").exits(3).says("cannot be reached");
    run("HTTPS_PROXY=http://127.0.0.1:1 NO_PROXY=198.18.16.0/24").exits(0);
    run("HTTPS_PROXY=http://127.0.0.1:18888 NO_PROXY=127.0.0.1").exits(0);
    assert!(tenant.read("proxy.log").contains("CONNECT 198.18.16.1"));
}

/// A policy stands in for OpenShift's own admission.
#[test]
fn the_probes_own_container_takes_a_user_from_the_namespaces_range() {
    let tenant = Tenant::new("ranged", &[]);
    tenant.apply(
        r#"apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: ranged }
spec:
  matchConstraints: { resourceRules: [{ apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }] }
  validations:
    - expression: "object.metadata.namespace != 'ranged' || object.spec.initContainers.all(it, it.securityContext.runAsUser >= 1000680000)"
      message: outside the range
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: ranged }
spec: { policyName: ranged, validationActions: [Deny] }"#,
    );
    tenant.target("pod", format!("{RESTRICTED}image = 'lab/busybox'"));
    let run = || tenant.run("--attempts caps.host-root");
    wait_until("the policy", || run().stdout.contains("outside the range"));
    tenant.kubectl("annotate namespace ranged openshift.io/sa.scc.uid-range=1000680000/10000");
    run().exits(0);
}
