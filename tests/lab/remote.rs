//! The command backend's remote form, against a real sshd that has a root folder of its own.

use crate::common::lab;
use crate::fixtures::{project, serve};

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
