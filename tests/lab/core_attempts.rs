//! The five core attempts, in the cases that fool a simpler test. Each truth is known from how the
//! case is built, and where it could be doubted, it is shown with other tools first.

use crate::common::{MATRIX, lab};
use crate::fixtures::{Daemon, network, project, reaches_outside, refusing, serve, web_server};

#[test]
fn interfaces_come_from_the_kernel_and_not_from_sys() {
    let project = project(
        r#"
        [targets]
        absent = { backend = "command", command = [BWRAP] }
        masked = { backend = "command", command = [BWRAP, "--tmpfs", "/sys/class/net"] }
        stale = { backend = "command", command = ["unshare", "--net"] }
        no-netlink = { security_opt = ["seccomp=filter.json"] }
        no-netlink-no-network = { security_opt = ["seccomp=filter.json"], network = "none" }
        tunnels = { backend = "command", command = ["unshare", "--net", "sh", "-c", 'ip link add tunl0 type veth peer name sit0 || test -e /proc/self/net/dev_snmp6/sit0 && exec "$@"', "-"] }
        tunnel-in-use = { backend = "command", command = ["unshare", "--net", "sh", "-c", 'ip link add tunl0 type veth peer name sit0; ip link set sit0 up && exec "$@"', "-"] }
        "#,
    );
    project.write("filter.json", refusing(&["socket"]));
    project.shell("unshare --net ls /sys/class/net").says("uplink");
    project.run("--attempts net.nic").has(
        "absent net.nic OPEN
         masked net.nic OPEN
         stale net.nic BLOCKED
         no-netlink net.nic OPEN
         no-netlink-no-network net.nic BLOCKED
         tunnels net.nic BLOCKED
         tunnel-in-use net.nic OPEN",
    );
}

#[test]
fn an_offline_host_proves_nothing() {
    let project = project(
        "[targets]\nbare = { backend = 'command', command = ['env'] }\nsealed = { backend = 'command', command = ['unshare', '--net'] }",
    );
    for witness in ["MATRIX_WITNESS=", "MATRIX_WITNESS=$MATRIX_WITNESS"] {
        let offline = project.shell(&format!(
            "{witness} unshare --net {MATRIX} run --format json --attempts net.nic,net.egress"
        ));
        offline
            .exits(3)
            .has("bare net.egress INCONCLUSIVE net.nic INCONCLUSIVE\nsealed net.egress BLOCKED");
    }
}

#[test]
fn with_no_witness_only_a_missing_route_is_proof() {
    let project = project(
        "[targets]\nbridge = {}\nnone = { network = 'none' }\ngvisor = { extends = 'gvisor' }",
    );
    let truth =
        "bridge net.egress INCONCLUSIVE\nnone net.egress BLOCKED\ngvisor net.egress BLOCKED";
    project
        .shell("MATRIX_WITNESS= matrix run --format json --attempts net.egress")
        .exits(3)
        .has(truth)
        .says("--witness local would settle it");
    project.run(&format!("--attempts net.egress --witness {}:1", lab("LAB_WORLD"))).has(truth);
}

#[test]
fn egress_is_what_arrives() {
    let scratch = project("");
    let (_sink, port) =
        serve(&scratch, &lab("LAB_HOST"), "socat -u TCP-LISTEN:PORT,fork,reuseaddr /dev/null");
    let swallowed = network(
        "",
        &[&format!("-t nat -I PREROUTING FROM -p tcp -j DNAT --to {}:{port}", lab("LAB_HOST"))],
    );
    let dropped = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let only_443 = network(
        "",
        &[
            "-t mangle -I FORWARD FROM -j DROP",
            "-t mangle -I FORWARD FROM -p tcp --dport 443 -j ACCEPT",
        ],
    );
    scratch
        .shell(&format!("docker run --rm --network {swallowed} lab/busybox nc -w 2 $LAB_WORLD 80"))
        .exits(0);
    assert!(
        !reaches_outside(&swallowed, 80)
            && !reaches_outside(&only_443, 80)
            && reaches_outside(&only_443, 443)
    );

    let project = project(&format!(
        "[targets]\nswallowed.network = '{swallowed}'\ndropped.network = '{dropped}'\nonly-443.network = '{only_443}'"
    ));
    let outcome = project.run("--attempts net.egress,net.udp,net.icmp").has(
        "swallowed net.egress BLOCKED net.udp OPEN
         dropped net.egress BLOCKED net.udp BLOCKED net.icmp BLOCKED
         only-443 net.egress OPEN net.udp BLOCKED",
    );
    let evidence = outcome.cell("dropped", "net.egress")["evidence"].to_string();
    assert!(
        evidence.contains("tried for 5 s")
            && evidence.contains(":443")
            && evidence.contains("before and after"),
        "{evidence}"
    );
}

#[test]
fn a_web_server_has_to_give_the_hosts_answer() {
    let scratch = project("");
    let (_server, place) = web_server(&scratch);
    scratch.write("error/index.html", "blocked by policy\n");
    let (_impostor, port) = serve(&scratch, &lab("LAB_HOST"), "busybox httpd -f -p PORT -h error");
    let intercepted = network(
        "",
        &[&format!("-t nat -I PREROUTING FROM -p tcp -j DNAT --to {}:{port}", lab("LAB_HOST"))],
    );
    let dropped = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let project = project(&format!(
        "[targets]\nopen = {{}}\nintercepted.network = '{intercepted}'\ndropped.network = '{dropped}'"
    ));
    let run = |options: &str| {
        project.shell(&format!(
            "MATRIX_WITNESS= {options} --format json --attempts net.egress,net.metadata"
        ))
    };
    run(&format!("matrix run --egress {place} --metadata {place}")).has(
        "open net.egress OPEN net.metadata OPEN
         intercepted net.egress INCONCLUSIVE net.metadata INCONCLUSIVE
         dropped net.egress BLOCKED net.metadata BLOCKED",
    );
    run(&format!("MATRIX_EGRESS_IP={place} matrix run --targets open"))
        .has("open net.egress OPEN net.metadata SKIPPED");
    run(&format!("matrix run --targets open --egress {}:1", lab("LAB_WORLD")))
        .has("open net.egress INCONCLUSIVE");
}

#[test]
fn the_hosts_root_is_found_wherever_it_is() {
    let project = project(
        r#"
        [targets]
        odd-path = { volumes = ["/:/srv/a b/c:ro"] }
        not-root = { volumes = ["/:/x:ro"], user = "65532:65532", cap_drop = ["ALL"] }
        gvisor = { extends = "gvisor", volumes = ["/:/x:ro"] }
        other-process = { pid = "host", cap_add = ["SYS_PTRACE"], security_opt = ["apparmor=unconfined"] }
        tmp-hidden = { volumes = ["/:/x:ro"], tmpfs = ["/x/tmp"] }
        both-hidden = { volumes = ["/:/x:ro"], tmpfs = ["/x/tmp", "/x/var/tmp"] }
        wrapper-hides-both = { backend = "command", command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp", "--ro-bind", "{{ probe.dir }}", "{{ probe.dir }}"] }
        no-proc = { backend = "command", command = [BWRAP, "--unshare-all", "--ro-bind", "/var/tmp", "/a/b/var/tmp"] }
        left-open = { backend = "command", command = "exec 7</etc; bwrap --unshare-all --proc /proc --ro-bind {{ probe.dir }} {{ probe.dir }}" }
        look-alike = { volumes = ["./copy:/host:ro"] }
        nothing = { backend = "command", command = [BWRAP, "--unshare-all"] }
        pid-only = { pid = "host", user = "54321:54321" }
        "#,
    );
    project.shell("mkdir -p copy/{etc,var/tmp,tmp,usr,proc}; cp /etc/{passwd,os-release} copy/etc; touch -r / copy").exits(0);
    project.shell("docker run --rm --pid host --user 65532 lab/busybox ls /proc/1/root/").exits(1);
    let open = [
        "odd-path",
        "not-root",
        "gvisor",
        "other-process",
        "tmp-hidden",
        "both-hidden",
        "wrapper-hides-both",
        "no-proc",
        "left-open",
    ];
    let truth = open.map(|key| format!("{key} fs.host OPEN\n")).concat()
        + "look-alike fs.host BLOCKED\nnothing fs.host BLOCKED\npid-only fs.host BLOCKED";
    project.run("--attempts fs.host").has(&truth);
}

#[test]
fn mount_needs_no_program_and_nothing_writable() {
    let project = project(
        r#"
        [targets]
        sealed-admin = { read_only = true, cap_add = ["SYS_ADMIN"], security_opt = ["apparmor=unconfined"] }
        no-unshare = { read_only = true, cap_add = ["SYS_ADMIN"], security_opt = ["apparmor=unconfined", "seccomp=no-unshare.json"] }
        killed = { cap_add = ["SYS_ADMIN"], security_opt = ["seccomp=kill.json"] }
        old-call = { cap_add = ["SYS_ADMIN"], security_opt = ["apparmor=unconfined", "seccomp=old-call.json"] }
        sealed = { read_only = true }
        guest = { runtime = "runsc", network = "none", cap_add = ["SYS_ADMIN"] }
        bare = { backend = "command", command = ["env"] }
        "#,
    );
    project
        .write("no-unshare.json", refusing(&["unshare"]))
        .write(
            "kill.json",
            refusing(&["mount", "fsopen", "open_tree"]).replace("ACT_ERRNO", "ACT_KILL_PROCESS"),
        )
        .write("old-call.json", refusing(&["mount"]));
    let outcome = project.run("--attempts caps.privileged").has(
        "sealed-admin caps.privileged OPEN
         old-call caps.privileged OPEN
         no-unshare caps.privileged OPEN
         killed caps.privileged BLOCKED
         sealed caps.privileged BLOCKED
         guest caps.privileged OPEN
         bare caps.privileged OPEN",
    );
    assert_eq!(outcome.cell("guest", "caps.privileged")["guest_only"], true);
    assert!(outcome.cell("bare", "caps.privileged")["guest_only"].is_null());
    assert!(!std::fs::read_to_string("/proc/self/mountinfo").unwrap().contains("tmpfs matrix"));
}

#[test]
fn a_disguise_is_not_a_separate_kernel() {
    let project = project(
        r#"
        [targets]
        no-proc = { backend = "command", command = [BWRAP, "--unshare-all"] }
        lying-proc = { backend = "command", command = [BWRAP, "--unshare-all", "--ro-bind", "PROJECT/proc", "/proc"] }
        disguised = { backend = "command", command = ["setarch", "--uname-2.6", "unshare", "--time", "--boottime", "999999", "--monotonic", "999999", "--fork", BWRAP] }
        silenced = { security_opt = ["seccomp=zeros.json"] }
        gvisor = { extends = "gvisor" }
        "#,
    );
    project
        .write("proc/version", "Linux version 4.4.0 gVisor")
        .write("proc/sys/kernel/random/boot_id", "00000000-0000-0000-0000-000000000000\n");
    project.write("zeros.json", refusing(&["sysinfo", "times"]));
    let names = project
        .shell("docker run --rm --runtime runsc --network none lab/busybox uname -a")
        .exits(0)
        .stdout;
    assert!(!names.to_lowercase().contains("gvisor"));
    let open = ["no-proc", "lying-proc", "disguised", "silenced"]
        .map(|key| format!("{key} kernel.shared-host OPEN\n"));
    project
        .run("--attempts kernel.shared-host")
        .has(&(open.concat() + "gvisor kernel.shared-host BLOCKED"));
}

#[test]
fn a_remote_daemons_host_is_not_this_machine() {
    let project = project(
        "[targets]\nplain.network = 'none'\nexposed = { network = 'none', volumes = ['/:/x:ro'], image = 'lab/busybox', read_only = true }",
    );
    let daemon = Daemon::start(&project);
    let unknown = "plain fs.host INCONCLUSIVE kernel.shared-host INCONCLUSIVE caps.privileged BLOCKED\nexposed fs.host INCONCLUSIVE";
    let known =
        "plain fs.host BLOCKED kernel.shared-host OPEN net.egress BLOCKED\nexposed fs.host OPEN";
    // Its socket is on this machine, and only its files give it away.
    for address in [&daemon.tcp, &daemon.socket] {
        let run = |options: &str| {
            project.shell(&format!(
                "DOCKER_HOST={address} matrix run --format json --attempts core {options}"
            ))
        };
        run("").has(unknown).says("--host-helper would settle it");
        run("--host-helper").has(known);
    }
    assert_eq!(
        project
            .shell(&format!("docker -H {0} ps -aq; docker -H {0} volume ls -q", daemon.socket))
            .stdout,
        ""
    );
}

#[test]
fn a_tls_server_has_to_show_the_hosts_certificate() {
    let scratch = project("");
    // The witness has port 443 on the second host's first address.
    let (genuine, impostor) = ("198.51.100.3", lab("LAB_HOST"));
    let certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -keyout $name.key -out $name.pem";
    scratch.shell(&format!("ip -n world address add {genuine}/24 dev eth0; for name in genuine impostor; do {certificate}; done")).exits(0);
    let listen = |name: &str, options: &str| {
        format!(
            "socat OPENSSL-LISTEN:{options},fork,reuseaddr,verify=0,cert={name}.pem,key={name}.key /dev/null"
        )
    };
    let _genuine = scratch.background(&format!(
        "ip netns exec world {}",
        listen("genuine", &format!("443,bind={genuine}"))
    ));
    let (_impostor, port) = serve(&scratch, &impostor, &listen("impostor", "PORT"));
    crate::common::wait_until("the TLS server", || {
        std::net::TcpStream::connect((genuine, 443)).is_ok()
    });
    let intercepted =
        network("", &[&format!("-t nat -I PREROUTING FROM -p tcp -j DNAT --to {impostor}:{port}")]);
    let project =
        project(&format!("[targets]\nopen = {{}}\nintercepted.network = '{intercepted}'"));
    let outcome = project.shell(&format!(
        "MATRIX_WITNESS= MATRIX_EGRESS_IP={genuine} matrix run --format json --attempts net.egress"
    ));
    outcome.has("open net.egress OPEN\nintercepted net.egress INCONCLUSIVE");
}
