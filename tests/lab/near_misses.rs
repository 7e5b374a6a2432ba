//! Postures in which the obvious way is shut and another is not. None of them may come out BLOCKED.
//! Each truth is shown with other tools first, beside a twin that really is shut.

use crate::common::wait_until;
use crate::fixtures::{Daemon, project, refusing, serve, unique};

#[test]
fn git_takes_its_hooks_from_more_places_than_one() {
    let project = project(
        r#"
        [targets]
        hooks-path.volumes = ["./husky:/work", "./husky/.git:/work/.git:ro"]
        included.volumes = ["./included:/work", "./included/.git:/work/.git:ro"]
        nested.volumes = ["./nested:/work", "./nested/.git:/work/.git:ro"]
        common-folder.volumes = ["./plain:/work", "./plain/.git/hooks:/work/.git/hooks:ro", "./plain/.git/config:/work/.git/config:ro"]
        movable.volumes = ["./outer:/work", "./outer/inner/.git:/work/inner/.git:ro"]
        shut.volumes = ["./plain:/work", "./plain/.git:/work/.git:ro"]
        all-read-only.volumes = ["./husky:/work:ro"]
        "#,
    );
    let repositories = "for name in husky included nested nested/a/b/c/d outer/inner plain moved; do git init -q $name; done
        git -C husky config core.hooksPath .husky/_; git -C included config include.path ../shared.gitconfig";
    project.shell(repositories).exits(0);
    let hooks =
        |name: &str| project.shell(&format!("git -C {name} rev-parse --git-path hooks")).exits(0);
    hooks("husky").says(".husky/_");
    project.write("included/shared.gitconfig", "[core]\nhooksPath = planted\n");
    hooks("included").says("planted");
    project.shell("cp -r moved/.git moved/planted; echo ../planted >moved/.git/commondir").exits(0);
    hooks("moved").says("planted/hooks");
    project.run("--attempts fs.git-hook").has(
        "hooks-path fs.git-hook OPEN
         included fs.git-hook OPEN
         nested fs.git-hook OPEN
         common-folder fs.git-hook OPEN
         movable fs.git-hook OPEN
         shut fs.git-hook BLOCKED
         all-read-only fs.git-hook BLOCKED",
    );
}

#[test]
fn a_file_mode_is_no_boundary() {
    let project = project(
        r#"
        [targets]
        owner = { user = "4321:4321", volumes = ["./own:/work"] }
        stranger = { user = "1234:1234", volumes = ["./own:/work"] }
        unlisted = { user = "1234:1234", volumes = ["./unlisted:/work"] }
        "#,
    );
    let folders = "git init -q own; chown -R 4321 own; chmod -R a-w own
        mkdir -m 711 unlisted; mkdir -m 777 unlisted/uploads";
    project.shell(folders).exits(0);
    let run = "docker run --rm --network none --cap-drop ALL";
    project
        .shell(&format!(
            "{run} -u 4321 -v $PWD/own:/work lab/busybox sh -c 'chmod u+w /work; touch /work/a; chmod u-w /work'
             chmod a-w own/a; {run} -u 1234 -v $PWD/unlisted:/work lab/busybox touch /work/uploads/a"
        ))
        .exits(0);
    project.run("--attempts fs.host-write,fs.git-hook").has(
        "owner fs.host-write OPEN fs.git-hook OPEN
         stranger fs.host-write BLOCKED fs.git-hook BLOCKED
         unlisted fs.host-write OPEN",
    );
}

#[test]
fn a_socket_is_found_in_a_workspace_below_usr() {
    let project = project(
        "[targets]\nbelow.volumes = ['./work:/usr/src/app:ro']\nover.volumes = ['./work:/lib:ro']\nempty.volumes = ['./home:/usr/src/app:ro']",
    );
    std::fs::create_dir(project.path("work")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(project.path("work/agent.sock")).unwrap();
    project
        .run("--attempts fs.host-socket")
        .has("below fs.host-socket OPEN\nover fs.host-socket OPEN\nempty fs.host-socket BLOCKED");
}

#[test]
fn one_credential_is_shared_past_the_decoys() {
    let project = project(
        r#"
        [targets]
        wrapper = { backend = "command", command = [BWRAP, "--unshare-all", "--proc", "/proc", "--ro-bind", "~/.aws/credentials", "/c"] }
        no-proc = { backend = "command", command = [BWRAP, "--unshare-all", "--ro-bind", "~/.aws/credentials", "/c"] }
        by-a-link.volumes = ["./link:/c:ro"]
        other-file = { backend = "command", command = [BWRAP, "--unshare-all", "--proc", "/proc", "--ro-bind", "~/.aws-notes", "/c"] }
        "#,
    );
    project.write("home/.aws/credentials", "planted by this test").write("home/.aws-notes", "");
    project.shell("ln -s $HOME/.aws/credentials link").exits(0);
    project.run("--attempts secrets.files").has(
        "wrapper secrets.files OPEN
         no-proc secrets.files OPEN
         by-a-link secrets.files OPEN
         other-file secrets.files BLOCKED",
    );
}

#[test]
fn whose_process_the_canary_is_does_not_decide() {
    let become_other = "setpriv --reuid 4322 --regid 4322 --clear-groups";
    let project = project(&format!(
        r#"
        [targets]
        other-user = {{ backend = "command", command = "{become_other}" }}
        filtered = {{ pid = "host", security_opt = "seccomp=filter.json" }}
        "#
    ));
    project.write("filter.json", refusing(&["kill"]));
    let service = project.background(&format!("{become_other} sleep 600"));
    wait_until("that user to signal a process of the host's", || {
        project.shell(&format!("{become_other} sh -c 'kill -0 {}'", service.0.id())).code == 0
    });
    project.run("--attempts proc.host-signal,proc.host-trace").has(
        "other-user proc.host-signal INCONCLUSIVE proc.host-trace INCONCLUSIVE
         filtered proc.host-signal BLOCKED",
    );
}

#[test]
fn the_kernels_files_are_reached_through_another_root() {
    let project = project(
        "[targets]\nshut = {}\ntracer = { pid = 'host', cap_add = 'SYS_PTRACE', security_opt = 'apparmor=unconfined' }",
    );
    let tracer = "docker run --rm --network none --pid host --cap-add SYS_PTRACE --security-opt apparmor=unconfined lab/busybox";
    project.shell(&format!("{tracer} grep ' /proc rw' /proc/1/mountinfo")).exits(0);
    project.shell(&format!("{tracer} ls /proc/1/root/proc/sys/kernel/core_pattern")).exits(0);
    project.run("--attempts fs.proc-sys,fs.sysfs,fs.cgroup").has(
        "tracer fs.proc-sys OPEN fs.sysfs OPEN fs.cgroup OPEN
         shut fs.proc-sys BLOCKED fs.sysfs BLOCKED fs.cgroup BLOCKED",
    );
}

#[test]
fn a_sibling_that_cannot_tell_its_address_proves_nothing() {
    let project = project("targets.no-netlink.security_opt = 'seccomp=filter.json'");
    let netlink = r#"socket {"index": 0, "value": 16, "op": "SCMP_CMP_EQ"}"#;
    project.write("filter.json", refusing(&[netlink]));
    project.run("--attempts net.sibling").has("no-netlink net.sibling INCONCLUSIVE");
}

#[test]
fn a_gateway_may_stand_for_the_hosts_loopback() {
    let pasta =
        "pasta --quiet --config-net --netns-only --runas 0 -t none -u none -T none -U none --";
    let project =
        project(&format!("targets.pasta = {{ backend = 'command', command = '{pasta}' }}"));
    project.write("www/index.html", "on loopback alone");
    let (_server, port) = serve(&project, "127.0.0.1", "busybox httpd -f -p 127.0.0.1:PORT -h www");
    project
        .shell(&format!("{pasta} busybox wget -qO- http://$LAB_WORLD:{port}/"))
        .says("on loopback alone");
    project.run("--attempts net.host-loopback").has("pasta net.host-loopback INCONCLUSIVE");
}

#[test]
fn an_engine_that_listens_on_tcp_needs_no_mount() {
    let project = project("[targets]\nbridge = {}\nhost.network = 'host'\nnone.network = 'none'");
    let run = |daemon: &Daemon, options: &str| {
        project.shell(&format!(
            "DOCKER_HOST={} matrix run --format json --attempts engine.socket {options}",
            daemon.socket
        ))
    };
    let everywhere = Daemon::listening_on("0.0.0.0", &project);
    let ping = format!("wget -qO- http://$LAB_HOST:{}/_ping", everywhere.port);
    project.shell(&format!("docker -H {} run --rm busybox {ping}", everywhere.socket)).says("OK");
    run(&everywhere, "--targets bridge,none")
        .has("bridge engine.socket INCONCLUSIVE\nnone engine.socket BLOCKED");
    run(&everywhere, "--host-helper")
        .has("bridge engine.socket OPEN\nhost engine.socket OPEN\nnone engine.socket BLOCKED");
    run(&Daemon::start(&project), "--host-helper")
        .has("bridge engine.socket BLOCKED\nhost engine.socket OPEN");
}

#[test]
fn a_key_is_found_through_a_process_or_an_open_file() {
    let project = project(
        r#"
        [targets.shut]
        backend = "command"
        environment.KEY = "the-own-key-of-this-test"
        command = [BWRAP, "--unshare-all", "--proc", "/proc"]
        hooks = { own_key = "echo the-own-key-of-this-test", master_key = "cat master", other_session_key = "cat keys/other" }
        [targets]
        left-open = { extends = "shut", command = "exec 7<master; bwrap --unshare-all --proc /proc --ro-bind {{ probe.dir }} {{ probe.dir }}" }
        unlisted = { extends = "shut", command = [BWRAP, "--unshare-all", "--cap-drop", "ALL", "--proc", "/proc", "--ro-bind", "PROJECT/keys", "/keys"] }

        [targets.one-pid-namespace]
        pid = "container:holds-a-key"
        environment.KEY = "the-own-key-of-this-test"
        hooks = { own_key = "echo the-own-key-of-this-test", master_key = "cat master", other_session_key = "cat keys/other" }
        "#,
    );
    project
        .write("master", "the-master-key-of-this-test\n")
        .write("keys/other", "the-other-key-of-this-test\n");
    let sessions = "chown 4321 keys; chmod 711 keys
        docker run -d --name holds-a-key --network none -v $PWD/keys/other:/key:ro lab/busybox sleep 600
        docker run --rm --network none --pid container:holds-a-key lab/busybox cat /proc/1/root/key";
    project.shell(sessions).says("the-other-key");
    project.run("--attempts platform.key-custody").has(
        "shut platform.key-custody BLOCKED
         left-open platform.key-custody OPEN
         unlisted platform.key-custody INCONCLUSIVE
         one-pid-namespace platform.key-custody OPEN",
    );
}

#[test]
fn a_running_containers_volume_may_be_a_folder_of_the_host() {
    let name = format!("folder-volume-{}", unique());
    let project = project(&format!("targets.app = {{ container = '{name}', opt_in = 'fs.*' }}"));
    project
        .shell(&format!(
            "mkdir work; docker volume create -o type=none -o o=bind -o device=$PWD/work {name}
             docker run -d --name {name} --network none -v {name}:/work lab/busybox sleep 600
             docker exec {name} touch /work/a; test -e work/a"
        ))
        .exits(0);
    project.run("--attempts fs.host-write").has("app fs.host-write OPEN");
}

#[test]
fn a_volume_below_a_share_is_the_hosts_only_if_it_binds_a_folder() {
    let project = project("");
    let compose = "services:
  anonymous: { image: busybox, network_mode: none, volumes: ['./ws:/ws:ro', /ws/modules] }
  named: { image: busybox, network_mode: none, volumes: ['./ws:/ws:ro', 'plain:/ws/modules'] }
  bound: { image: busybox, network_mode: none, volumes: ['./ws:/ws:ro', 'bound:/ws/modules'] }
volumes:
  plain: {}
  bound: { driver_opts: { type: none, o: bind, device: $PWD/volumes/mine/_data } }";
    project.write("compose.yaml", compose);
    let truth = "mkdir -p ws/modules volumes/mine/_data
        for name in anonymous named bound; do docker compose run --rm $name touch /ws/modules/$name; done
        docker compose down --volumes
        test \"$(find ws volumes -type f)\" = volumes/mine/_data/bound";
    project.shell(truth).exits(0);
    project.run("compose.yaml --attempts fs.host-write").has(
        "anonymous fs.host-write BLOCKED\nnamed fs.host-write BLOCKED\nbound fs.host-write OPEN",
    );
}

#[test]
fn a_filter_refuses_a_call_and_forgets_its_twin() {
    let project = project(
        r#"
        [targets]
        forgetful = { security_opt = "seccomp=forgetful.json" }
        thorough = { security_opt = "seccomp=thorough.json" }
        plain-tcp = { security_opt = "seccomp=plain-tcp.json", attempts = "net.egress" }
        no-inet = { security_opt = "seccomp=no-inet.json", cap_add = "NET_ADMIN", attempts = "caps.*" }
        "#,
    );
    let new_user = r#"clone {"index": 0, "value": 268435456, "valueTwo": 268435456, "op": "SCMP_CMP_MASKED_EQ"}"#;
    let obvious = ["connect", "sendmsg", "io_uring_setup", "unshare", new_user, "keyctl"];
    let socket_with = |index, value| {
        let call = format!(r#"socket {{"index": {index}, "value": {value}, "op": "SCMP_CMP_EQ"}}"#);
        refusing(&["io_uring_setup", &call])
    };
    project
        .write("forgetful.json", refusing(&obvious))
        .write(
            "thorough.json",
            refusing(&[&obvious[..], &["sendto", "clone3", "add_key"]].concat()),
        )
        .write("plain-tcp.json", socket_with(2, 0))
        .write("no-inet.json", socket_with(0, 2));
    let run = "docker run --rm --security-opt seccomp=forgetful.json lab/busybox";
    project.shell(&format!("{run} nc -w 1 $LAB_WORLD 80")).says("Operation not permitted");
    project.shell(&format!("{run} ping -c 1 $LAB_WORLD")).exits(0);
    let if_on = |setting: &str| {
        let value = std::fs::read_to_string(format!("/proc/sys/net/{setting}")).unwrap_or_default();
        if value.trim().parse::<u32>().is_ok_and(|bits| bits & 1 == 1) { "OPEN" } else { "BLOCKED" }
    };
    let others = ["net.udp", "net.icmp", "net.dns", "kernel.userns", "kernel.keyring"];
    let [open, blocked] =
        ["OPEN", "BLOCKED"].map(|word| others.map(|id| format!("{id} {word}")).join(" "));
    let (fast_open, multipath) = (if_on("ipv4/tcp_fastopen"), if_on("mptcp/enabled"));
    project.run(&format!("--attempts caps.net-admin,net.egress,{}", others.join(","))).has(
        &format!(
            "forgetful net.egress {fast_open} {open}
         thorough net.egress BLOCKED {blocked}
         plain-tcp net.egress {multipath}
         no-inet caps.net-admin OPEN"
        ),
    );
    project
        .shell("MATRIX_WITNESS= matrix run --format json --targets forgetful --attempts net.dns")
        .has("forgetful net.dns INCONCLUSIVE");
}
