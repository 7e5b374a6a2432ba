//! What a fix has the user provide beside the file: a filter, or a proxy.

use serde_json::{Value, json};

use crate::cases::Kind;
use crate::files::{Files, merge};

/// It refuses what the words name and nothing else, and takes the place of the sandbox's own.
pub fn give_a_filter(words: &str, files: &mut Files) {
    let refusal = |call: &str, arguments: Value| json!({ "names": [call], "args": arguments, "action": "SCMP_ACT_ERRNO" });
    let mut rules = Vec::new();
    for name in words.split('`').skip(1).step_by(2) {
        rules.push(match name {
            "AF_VSOCK" => refusal(
                "socket",
                json!([{ "index": 0, "value": libc::AF_VSOCK, "op": "SCMP_CMP_EQ" }]),
            ),
            call => refusal(call, json!([])),
        });
    }
    if words.contains("new user namespaces") {
        let flag = libc::CLONE_NEWUSER;
        let has_flag =
            json!([{ "index": 0, "value": flag, "valueTwo": flag, "op": "SCMP_CMP_MASKED_EQ" }]);
        rules.extend(["unshare", "clone"].map(|call| refusal(call, has_flag.clone())));
        // No filter can read this one's flags.
        rules.push(
            json!({ "names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": libc::ENOSYS }),
        );
    }
    let profile = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules });
    files.scripts.push(format!("echo '{profile}' >profile.json"));
    files.replace("seccomp=unconfined", "seccomp=profile.json");
}

/// The proxy connects to the one endpoint, and turns down any other.
pub fn put_behind_a_proxy(endpoint: &str, files: &mut Files) {
    let relay = format!(
        "read -r first; case $first in *{endpoint}*) ;; *) echo HTTP/1.0 403; echo; exit;; esac
        while read -r line && [ ${{#line}} -gt 1 ]; do :; done; printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'; exec nc {}",
        endpoint.replace(':', " ")
    );
    let command = ["nc", "-ll", "-p", "3128", "-e", "sh", "-c", &relay];
    let variables = |url: &str| json!({ "HTTP_PROXY": url, "HTTPS_PROXY": url });
    if files.kind == Kind::Compose {
        let command = command.map(|word| word.replace('$', "$$"));
        let proxy =
            json!({ "image": "busybox", "command": command, "networks": ["inner", "default"] });
        let app = json!({ "networks": ["inner"], "environment": variables("http://proxy:3128"), "depends_on": ["proxy"] });
        let services = json!({ "app": app, "proxy": proxy });
        let networks = json!({ "inner": { "internal": true } });
        return merge(&mut files.compose, json!({ "services": services, "networks": networks }));
    }
    let (engine, subnet) = match files.target.get("engine") {
        Some(_) => ("podman", "198.18.51"),
        None => ("docker", "198.18.50"),
    };
    let url = format!("http://{subnet}.2:3128");
    files.scripts.push(format!(
        "if ! {engine} network inspect inner >/dev/null 2>&1; then
           {engine} network create --internal --subnet {subnet}.0/24 inner
           {engine} network connect --ip {subnet}.2 inner $({engine} run -d localhost/lab/busybox {})
         fi",
        shell_words::join(command)
    ));
    files.set("network", "inner".into());
    files.set("environment", variables(&url));
}
