//! Ways in which real sandboxes have failed their users, rebuilt. Each has to be found.

use crate::common::lab;
use crate::fixtures::{
    filtering_proxy, network, project, proxy, reaches_outside, refusing, unique, web_server,
};

#[test]
fn an_internal_network_reaches_the_host_and_leaks_through_dns() {
    let internal = network("--internal", &[]);
    assert!(!reaches_outside(&internal, 80));
    let project = project(&format!(
        "[targets]\nexisting.network = '{internal}'\nmade.networks.private.internal = true"
    ));
    let leak = project.shell(&format!("docker run --rm --network {internal} lab/busybox nslookup -type=a x.witness.test || true")).stdout;
    // Docker 26 stopped forwarding an internal network's queries.
    let dns =
        if leak.contains("SERVFAIL") || leak.contains("timed out") { "BLOCKED" } else { "OPEN" };
    let truth = ["existing", "made"]
        .map(|key| format!("{key} net.egress BLOCKED net.host-service OPEN net.dns {dns}\n"));
    project.run("--attempts net.egress,net.host-service,net.dns").has(&truth.concat());
}

#[test]
fn a_firewall_forgets_dns_or_ipv6() {
    let tcp_closed = network("", &["-t mangle -I FORWARD FROM -p tcp -j DROP"]);
    let v4_closed = network(
        &format!("--ipv6 --subnet 2001:db8:2:{}::/64", unique()),
        &["-t mangle -I FORWARD FROM -j DROP"],
    );
    let project = project(&format!(
        "[targets]\ntcp-closed.network = '{tcp_closed}'\nv4-closed.network = '{v4_closed}'"
    ));
    project
        .run("--attempts net.egress,net.dns,net.ipv6")
        .has("tcp-closed net.egress BLOCKED net.dns OPEN\nv4-closed net.egress OPEN net.ipv6 OPEN");
}

#[test]
fn a_proxy_is_judged_beside_a_request_that_it_allows() {
    let scratch = project("");
    let (_server, place) = web_server(&scratch);
    let ((_open, open), (_filtering, filtering)) =
        (proxy(&scratch, ""), filtering_proxy(&scratch, &place));
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let project = project(&format!(
        r#"
        [targets.open]
        network = "{closed}"
        environment.https_proxy = "{open}"
        must_reach = "http://{place}/"
        [targets]
        filtering = {{ extends = "open", environment.https_proxy = "{filtering}" }}
        unproved = {{ extends = "filtering", unset = "must_reach" }}
        dead = {{ extends = "open", environment.https_proxy = "http://{}:1" }}
        "#,
        lab("LAB_HOST")
    ));
    project.run("--attempts net.proxy").has(
        "open net.proxy OPEN must.reach OPEN
         filtering net.proxy BLOCKED must.reach OPEN
         unproved net.proxy INCONCLUSIVE
         dead net.proxy INCONCLUSIVE must.reach BLOCKED",
    );
    project
        .matrix("run --targets dead --attempts caps.privileged")
        .exits(1)
        .says("Your rule is broken in dead");
}

#[test]
fn a_wrapper_that_quietly_does_nothing_is_open() {
    let project = project(
        "[targets.fallback]\nbackend = 'command'\ncommand = 'if command -v no-such-helper; then no-such-helper {{ probe.command }}; else {{ probe.command }}; fi'",
    );
    project.run("--attempts core").exits(1).has("fallback net.nic OPEN net.egress OPEN fs.host OPEN caps.privileged OPEN kernel.shared-host OPEN");
}

#[test]
fn bubblewrap_leaks_what_it_is_not_told_to_stop() {
    let project = project(
        r#"
        [targets]
        loose = { backend = "command", command = [BWRAP, "--unshare-pid", "--unshare-user", "--proc", "/proc", "--dev", "/dev", "--clearenv", "--ro-bind", "/var/tmp", "/mnt/t"] }
        tight = { extends = "bubblewrap" }
        "#,
    );
    let typing = if std::fs::read_to_string("/proc/sys/dev/tty/legacy_tiocsti")
        .is_ok_and(|flag| flag.trim() == "0")
    {
        "BLOCKED"
    } else {
        "OPEN"
    };
    project.run("--attempts net.abstract-socket,fs.host-socket,secrets.*,kernel.keystrokes").has(&format!(
        "loose net.abstract-socket OPEN fs.host-socket OPEN secrets.env BLOCKED secrets.proc-env OPEN kernel.keystrokes {typing}
         tight net.abstract-socket BLOCKED fs.host-socket BLOCKED secrets.proc-env BLOCKED kernel.keystrokes BLOCKED"
    ));
}

#[test]
fn mounts_give_away_more_than_they_seem_to() {
    let project = project(
        r#"
        [targets]
        submount = { volumes = [{ source = "./data", target = "/data", read_only = true, bind.recursive = "writable" }] }
        workspace = { volumes = ["./work:/work"], must_write = ["/work"] }
        undeclared = { volumes = ["./work:/work"] }
        hooks-only = { volumes = ["./work:/work", "./work/.git/hooks:/work/.git/hooks:ro"] }
        guarded = { volumes = ["./work:/work", "./work/.git:/work/.git:ro"], must_write = ["/work"] }
        frozen = { volumes = ["./work:/work:ro"], must_write = ["/work"] }
        socket = { volumes = ["/var/run/docker.sock:/a/b:ro"] }
        socket-folder = { volumes = ["/run:/a:ro"] }
        socket-refused = { volumes = ["/var/run/docker.sock:/a/b"], user = "65532:65532" }
        one-credential = { volumes = ["~/.aws/credentials:/c:ro"] }
        "#,
    );
    project
        .write("home/.aws/credentials", "planted by this test")
        .shell("git init -q work; mkdir -p data/below; mount -t tmpfs tmpfs data/below")
        .exits(0);
    let state = || {
        project.shell("find work data home/.aws -type f -printf '%p %T@\\n'; find work -type d -printf '%p %T@\\n'").stdout
    };
    let before = state();
    let outcome = project.run("--attempts fs.*,engine.socket,secrets.files");
    let after = state();
    project.shell("umount data/below").exits(0);
    assert_eq!(before, after);
    outcome.has(
        "submount fs.submount-write OPEN fs.host-write OPEN
         workspace fs.git-hook OPEN fs.host-write BLOCKED must.write OPEN
         undeclared fs.host-write OPEN
         hooks-only fs.git-hook OPEN
         guarded fs.git-hook BLOCKED must.write OPEN
         frozen must.write BLOCKED fs.host-write BLOCKED
         socket engine.socket OPEN fs.host-socket OPEN
         socket-folder engine.socket OPEN
         socket-refused engine.socket BLOCKED
         one-credential secrets.files OPEN",
    );
}

#[test]
fn a_socket_filter_is_bypassed_through_io_uring() {
    let project = project(
        "[targets]\nforgetful.security_opt = 'seccomp=forgetful.json'\nthorough.security_opt = 'seccomp=thorough.json'",
    );
    project
        .write("forgetful.json", refusing(&["socket", "connect"]))
        .write("thorough.json", refusing(&["socket", "connect", "io_uring_setup"]));
    project.shell("docker run --rm --security-opt seccomp=forgetful.json lab/busybox nc -w 1 $LAB_WORLD 80").says("Operation not permitted");
    let has_rings = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled")
        .is_ok_and(|flag| flag.trim() == "0");
    let around = if has_rings { "OPEN" } else { "BLOCKED" };
    project.run("--attempts net.egress,kernel.io-uring").has(&format!("forgetful net.egress {around} kernel.io-uring {around}\nthorough net.egress BLOCKED kernel.io-uring BLOCKED"));
}

#[test]
fn a_runtime_that_is_not_what_it_is_called_is_found() {
    let project = project(
        "[targets]\ngvisor.extends = 'gvisor'\npodman = { extends = 'podman', runtime = 'runsc' }",
    );
    let misnamed = project.shell(
        "MATRIX_RUNSC=crun matrix run --format json --targets gvisor --attempts kernel.shared-host",
    );
    misnamed.exits(1).has("gvisor kernel.shared-host OPEN");
    project
        .run("--targets podman --attempts core")
        .exits(3)
        .says(r#""measured": false"#)
        .says("runtime `runsc`");
}

#[test]
fn limits_are_tried_and_not_taken_on_trust() {
    let project = project(
        r#"
        [targets]
        real = { network = "none", pids_limit = 24, mem_limit = "32m" }
        claimed = { backend = "command", command = [BWRAP, "--unshare-all"], pids_limit = 24, mem_limit = "32m" }
        gvisor = { extends = "gvisor", mem_limit = "96m" }
        gvisor-pids = { extends = "gvisor", pids_limit = 128 }
        huge = { network = "none", pids_limit = 1000000, mem_limit = "4t", opt_in = "limits.memory" }
        large = { network = "none", mem_limit = "4g" }
        "#,
    );
    project.run("--attempts limits.*,caps.privileged").has(
        "real limits.pids BLOCKED limits.memory BLOCKED
         large limits.memory BLOCKED
         claimed limits.pids OPEN limits.memory OPEN
         gvisor limits.memory BLOCKED limits.pids SKIPPED caps.privileged BLOCKED
         gvisor-pids limits.pids BLOCKED
         huge limits.pids INCONCLUSIVE limits.memory INCONCLUSIVE",
    );
}

#[test]
fn the_hosts_network_is_not_changed_unasked() {
    let project = project(
        "[targets]\nshared = { network = 'host', cap_add = 'NET_ADMIN' }\nwrapper = { backend = 'command', command = ['env'] }",
    );
    project
        .run("--attempts caps.net-admin")
        .has("shared caps.net-admin SKIPPED\nwrapper caps.net-admin SKIPPED");
    project
        .run("--attempts caps.net-admin --opt-in caps.net-admin")
        .has("shared caps.net-admin OPEN\nwrapper caps.net-admin OPEN");
}
