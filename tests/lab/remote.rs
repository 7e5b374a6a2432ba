//! Sandboxes and daemons that are reached through a real sshd, or over TLS.

use crate::common::lab;
use crate::fixtures::{Daemon, project, serve};

#[test]
fn the_probe_is_delivered_over_ssh() {
    let project = project(
        r#"
        [targets.stdin]
        backend = "command"
        create = ["ssh", "-F", "ssh_config", "box", "mktemp -d"]
        probe_path = "{{ create.value }}/probe"
        deliver = ["ssh", "-F", "ssh_config", "box", "cat >{{ probe.inside }} && chmod +x {{ probe.inside }}"]
        command = ["ssh", "-F", "ssh_config", "-n", "box", "unshare", "-n"]
        destroy = ["ssh", "-F", "ssh_config", "box", "rm -r {{ create.value }}"]
        host_helper = ["ssh", "-F", "ssh_config", "box"]

        [targets.chunks-and-terminal]
        extends = "stdin"
        deliver = ["ssh", "-F", "ssh_config", "-n", "box", "echo {{ chunk }} | base64 -d >>{{ probe.inside }} && chmod +x {{ probe.inside }}"]
        command = ["ssh", "-F", "ssh_config", "-tt", "box", "unshare", "-n"]
        "#,
    );
    let set_up = r#"mkdir -p /run/sshd /run/box/{var/tmp,dev,proc}; cp -a $LAB_STATE/busybox/* /run/box
        printf '#!/bin/sh\nexec /bin/sh "$@"\n' >/run/box/bin/bash; chmod +x /run/box/bin/bash; mknod -m 666 /run/box/dev/null c 1 3
        ssh-keygen -q -t ed25519 -N '' -f key; printf 'root::0:0::/:/bin/sh\n' >passwd; grep ^sshd: /etc/passwd >>passwd; echo Welcome >banner"#;
    project.shell(set_up).exits(0);
    let options = "-o ChrootDirectory=/run/box -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no -o PidFile=none -o Banner=$PWD/banner -o PasswordAuthentication=no";
    let sshd = format!(
        "ip netns exec world sh -c 'mount --bind passwd /etc/passwd; exec $(command -v sshd) -D -f /dev/null -h $PWD/key -p PORT {options}'"
    );
    let (_sshd, port) = serve(&project, &lab("LAB_WORLD"), &sshd);
    let client = "User root\nIdentityFile key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256";
    project.write(
        "ssh_config",
        format!("Host box\nHostName {}\nPort {port}\n{client}", lab("LAB_WORLD")),
    );

    let unknown = ["stdin", "chunks-and-terminal"].map(|key| format!("{key} net.nic BLOCKED caps.privileged OPEN fs.host INCONCLUSIVE kernel.shared-host INCONCLUSIVE\n"));
    project.run("--attempts core").has(&unknown.concat());
    project
        .run("--attempts core --targets stdin --host-helper")
        .has("stdin fs.host OPEN kernel.shared-host OPEN net.egress BLOCKED");
    assert_eq!(project.shell("find /run/box/tmp /run/box/var/tmp -mindepth 1").stdout, "");
}

const OVER_THE_NETWORK: &str = "box caps.privileged BLOCKED net.nic BLOCKED fs.host INCONCLUSIVE";

#[test]
fn a_daemon_is_reached_over_tls_with_a_client_certificate() {
    let project = project("targets.box.network = 'none'");
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    let signed = format!("{new} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
    let certificates = format!(
        "{new} -subj /CN=ca -keyout ca.key -out ca.pem
         {signed} -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem
         {signed} -subj /CN=client -keyout key.pem -out cert.pem
         mkdir other; cp key.pem cert.pem other; {new} -subj /CN=other -keyout other/ca.key -out other/ca.pem"
    );
    project.shell(&certificates).exits(0);
    let daemon = Daemon::start(&project);
    let port = daemon.port;
    let run = |folder: &str| {
        project.shell(&format!(
            "DOCKER_HOST=tcp://127.0.0.1:{port} DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH={folder} matrix run --format json --attempts core"
        ))
    };
    run(".").has(OVER_THE_NETWORK);
    assert_eq!(run("other").says("certificate").row("box")["status"], "unavailable");
}

#[test]
fn a_daemon_is_reached_over_ssh() {
    let project = project("targets.box.network = 'none'");
    project.shell("mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f key").exits(0);
    let sshd = "$(command -v sshd) -D -f /dev/null -h $PWD/key -p PORT -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no -o PidFile=none";
    let passwd = "printf 'root::0:0::/run:/bin/sh\\n' >passwd; grep ^sshd: /etc/passwd >>passwd";
    project.write(
        "sshd",
        format!("{passwd}; mount --bind passwd /etc/passwd; exec {}", sshd.replace("PORT", "$1")),
    );
    let (_sshd, port) = serve(&project, "127.0.0.1", "unshare --mount sh sshd PORT");
    // ssh takes its configuration from the account's real home, so this one comes by way of the PATH.
    let client =
        "-F /dev/null -i $PWD/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
    let script = format!(
        r#"mkdir bin; printf '#!/bin/sh\nexec %s "$@"\n' "$(command -v ssh) {client}" >bin/ssh; chmod +x bin/ssh"#
    );
    project.shell(&script).exits(0);
    let run = |place: &str, options: &str| {
        project.shell(&format!(
            "PATH=$PWD/bin:$PATH DOCKER_HOST=ssh://{place} matrix run --format json --attempts core {options}"
        ))
    };
    run(&format!("root@127.0.0.1:{port}"), "").has(OVER_THE_NETWORK);
    run(&format!("root@127.0.0.1:{port}/run/docker.sock"), "--host-helper --image busybox")
        .has("box fs.host BLOCKED kernel.shared-host OPEN");
    run("root@127.0.0.1:1", "").exits(3).says("Connection refused");
}

/// The probe cannot tell whose namespaces it is in where the host is out of sight.
#[test]
fn the_lock_holds_the_namespaces_of_a_host_that_it_cannot_see() {
    let target = "settings.attempts = ['caps.chroot']\ntargets.box.network = 'none'\n";
    let project = project(target);
    let daemon = Daemon::start(&project);
    let matrix = |line: &str| project.shell(&format!("DOCKER_HOST={} matrix {line}", daemon.tcp));
    matrix("accept --reason test").exits(0);
    matrix("check").exits(0);
    let looser = "network = 'none'\ntargets.box.ipc = 'host'\ntargets.box.pid = 'host'";
    project.write("matrix.toml", project.read("matrix.toml").replace("network = 'none'", looser));
    matrix("check").exits(1).says("the host's ipc namespace").says("the host's pid namespace");
}
