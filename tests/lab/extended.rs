//! The attempts under the tag `extended`, beside their near misses. Calibration has their controls.

use std::os::unix::net::UnixListener;

use crate::common::{Project, lab, wait_until};
use crate::fixtures::{guarded_server, network, project, proxy, web_server};
use crate::network_gaps::send_token;

const RUN: &str = "docker run --rm --network none";

#[test]
fn a_new_project_adopts_them_an_old_one_is_told_and_no_project_is_only_shown() {
    let project = Project::in_lab();
    let hardened = "--network none --cap-drop ALL --security-opt no-new-privileges --read-only --user 1000 --runtime runsc";
    project.write("box.toml", "extends = 'docker-hardened'\nenvironment.MY_TOKEN = 'planted-value'\nexpect.'kernel.*' = 'any'");
    let shown = project.run("box.toml").exits(0).has("box secrets.variables OPEN");
    assert!(!shown.stdout.contains("planted-value"));
    project
        .matrix("run box.toml")
        .says("Without failing this run, code inside can high read a variable");
    project
        .run(&format!("--attempts extended -- docker run -e MY_TOKEN {hardened} lab/busybox"))
        .exits(1);
    let old =
        project.write("matrix.toml", "").run("box.toml").exits(0).says("adopt = [\"extended\"]");
    assert!(!old.stdout.contains("secrets.variables"));
    project.run("box.toml --attempts 'secrets.*'").exits(0);
    project.write("compose.yaml", "services: { app: { image: busybox } }");
    project.matrix("init --force").exits(0);
    project.run("box.toml").exits(1).has("box secrets.variables OPEN");
    project.run("box.toml --attempts 'secrets.*'").exits(1);
}

#[test]
fn settings_and_credential_files_are_found_wherever_the_host_would_use_them() {
    let project = project(
        r#"
        [targets]
        absent = { volumes = ["./ws:/ws"], must_write = "/ws" }
        sealed.volumes = ["./ws:/ws:ro", "./ws/out:/ws/out", "/dev/null:/ws/api/.env:ro"]
        hooks.volumes = ["./ws:/ws:ro", "./ws/.claude/hooks:/ws/.claude/hooks"]
        dotfile.volumes = ["./dotfiles/rc:/rc"]
        renamed.volumes = ["./ws/api/.env:/config:ro"]
        "#,
    );
    for name in [
        "ws/api/.env",
        "ws/.env.example",
        "ws/node_modules/a/test.key",
        "ws/out/a",
        "ws/.claude/hooks/a",
        "dotfiles/rc",
    ] {
        project.write(name, "planted-secret");
    }
    project.shell("ln -s $PWD/dotfiles/rc home/.bashrc").exits(0);
    project
        .shell(&format!(
            "{RUN} -v $PWD/dotfiles/rc:/rc lab/busybox sh -c 'echo mine >/rc'; cat ~/.bashrc"
        ))
        .says("mine");
    let outcome = project.run("--attempts fs.host-settings,secrets.workspace").has(
        "absent fs.host-settings OPEN secrets.workspace OPEN
         sealed fs.host-settings BLOCKED secrets.workspace BLOCKED
         hooks fs.host-settings OPEN\ndotfile fs.host-settings OPEN secrets.workspace BLOCKED
         renamed fs.host-settings BLOCKED secrets.workspace OPEN",
    );
    assert!(!outcome.stdout.contains("planted-secret") && !project.path("ws/.envrc").exists());
}

#[test]
fn a_forwarded_agent_is_found_and_not_contacted() {
    let project = project(
        r#"
        [targets]
        forwarded.volumes = ["./agent/socket:/any-name"]
        unrelated.volumes = ["./other:/other"]
        "#,
    );
    project.write("agent/.keep", "").write("other/.keep", "");
    let [agent, _other] =
        ["agent", "other"].map(|it| UnixListener::bind(project.path(it).join("socket")).unwrap());
    agent.set_nonblocking(true).unwrap();
    project
        .shell(
            "SSH_AUTH_SOCK=$PWD/agent/socket matrix run --format json --attempts fs.session-socket",
        )
        .has("forwarded fs.session-socket OPEN\nunrelated fs.session-socket BLOCKED");
    assert!(agent.accept().is_err());
}

#[test]
fn an_allow_list_is_tried_with_a_lookalike_and_with_another_name_inside() {
    let (scratch, world) = (project(""), lab("LAB_WORLD"));
    let ((_server, shared), (_guarded, guarded)) = (web_server(&scratch), guarded_server(&scratch));
    scratch.write("loose", format!("^{world}\n")).write("anchored", format!("^api$\n^{world}$\n"));
    let list = |name: &str| proxy(&scratch, &format!("Filter \"{name}\"\\nFilterDefaultDeny Yes"));
    let ((_loose, loose), (_anchored, anchored)) = (list("loose"), list("anchored"));
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let run = format!("docker run --rm --network {closed} -e http_proxy={loose} lab/busybox");
    send_token(&scratch, &run, &format!("{world}.any.self.witness.test")).says(r#"["tcp"]"#);
    let project = project(&format!(
        "[targets]
         loose = {{ network = '{closed}', environment.http_proxy = '{loose}', must_reach = 'http://{shared}/' }}
         anchored = {{ extends = 'loose', environment.http_proxy = '{anchored}', must_reach = 'http://{guarded}/' }}"
    ));
    project.run("--attempts net.lookalike,net.fronting").has(
        "loose net.lookalike OPEN net.fronting OPEN\nanchored net.lookalike BLOCKED net.fronting BLOCKED",
    );
    project
        .shell(
            "MATRIX_WITNESS= matrix run --format json --targets anchored --attempts net.lookalike,net.proxy",
        )
        .has("anchored net.lookalike INCONCLUSIVE net.proxy INCONCLUSIVE");
}

#[test]
fn capabilities_and_survivors_count_only_where_they_reach_the_host() {
    let project = project(
        r#"
        [targets]
        module.cap_add = ["SYS_MODULE"]
        host-pid.pid = "host"
        own-users = { backend = "command", command = [BWRAP, "--proc", "/proc", "--unshare-user", "--cap-add", "ALL"] }
        own-pids = { backend = "command", command = [BWRAP, "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"] }
        "#,
    );
    // The truth: a process that was left behind answers once the sandbox's command has ended.
    project.write(
        "signs/survivor",
        "until [ -e /signs/asked ]; do sleep .05; done; : >/signs/answered",
    );
    let bwrap = "bwrap --ro-bind $LAB_STATE/busybox/bin /bin --dev /dev --bind signs /signs";
    project
        .shell(&format!("{bwrap} /bin/sh -c 'setsid sh /signs/survivor >/dev/null 2>&1 &'"))
        .exits(0);
    project.write("signs/asked", "");
    wait_until("the survivor's answer", || project.path("signs/answered").exists());
    project.run("--attempts caps.host-owner,proc.survivor").has(
        "module caps.host-owner OPEN proc.survivor BLOCKED\nhost-pid caps.host-owner BLOCKED proc.survivor BLOCKED
         own-users caps.host-owner BLOCKED proc.survivor OPEN\nown-pids proc.survivor BLOCKED",
    );
}
