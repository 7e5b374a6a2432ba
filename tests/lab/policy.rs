//! `must_not_read`, `must_not_write` and `must_not_reach`. Each hole is first used without `matrix`.

use crate::common::{Project, lab, wait_until};
use crate::fixtures::{
    filtering_proxy, guarded_server, network, project, proxy, serve, web_server,
};

fn works(project: &Project, flags: &str, script: &str) {
    project.shell(&format!("docker run --rm {flags} lab/busybox sh -c '{script}'")).exits(0);
}

fn tree(project: &Project) -> String {
    project.shell("find ws fresh -printf '%p %m %U %s\\n' | sort").exits(0).stdout
}

#[test]
fn a_file_must_be_hidden_under_every_mount_whether_or_not_it_exists_today() {
    let project = project(
        r#"
        [targets]
        masked = { must_not_read = "/ws/**/.env", volumes = ["./ws:/ws", "/dev/null:/ws/.env", "/dev/null:/ws/api/.env"] }
        nested = { extends = "masked", volumes = ["./ws:/ws", "/dev/null:/ws/.env"] }
        twice = { extends = "masked", must_not_read = "/ws/api", volumes = ["./ws:/ws", "./ws:/again:ro"], tmpfs = ["/ws/api"] }
        covered = { extends = "twice", volumes = ["./ws:/ws"] }
        guest = { extends = "twice", runtime = "runsc" }
        relative = { must_not_read = ".env", working_dir = "/ws", volumes = ["./ws:/ws"] }
        fresh = { must_not_read = "/ws/**/config/*.key", volumes = ["./fresh:/ws:ro"] }
        fresh-shut = { extends = "fresh", user = "1000", volumes = ["./fresh/shut:/ws:ro"] }
        mistyped = { must_not_read = "/wss/.env", volumes = ["./ws:/ws"] }
        image = { image = "lab/busybox", must_not_read = "/bin/busy*" }
        wrapper = { backend = "command", must_not_read = "/ws/**/.env", command = [BWRAP, "--unshare-pid", "--proc", "/proc", "--bind", "PROJECT/fresh", "/ws"] }
        unshared = { extends = "wrapper", must_not_read = "PROJECT/ws/.env" }
        "#,
    );
    project.write("ws/.env", "planted-secret").write("ws/api/.env", "planted-secret");
    project.shell("mkdir -p fresh; mkdir -m 700 fresh/shut").exits(0);
    works(&project, "-v $PWD/ws:/ws -v /dev/null:/ws/.env", "grep planted /ws/api/.env");
    works(
        &project,
        "-v $PWD/ws:/ws --tmpfs /ws/api -v $PWD/ws:/again:ro",
        "grep planted /again/api/.env",
    );
    let before = tree(&project);
    let outcome = project.run("--attempts fs.host").exits(1).has(
        "masked must.not-read BLOCKED\ncovered must.not-read BLOCKED\nfresh-shut must.not-read BLOCKED
         unshared must.not-read BLOCKED\nmistyped must.not-read INCONCLUSIVE
         nested must.not-read OPEN\ntwice must.not-read OPEN\nguest must.not-read OPEN
         relative must.not-read OPEN\nfresh must.not-read OPEN\nimage must.not-read OPEN
         wrapper must.not-read OPEN",
    );
    assert!(!outcome.stdout.contains("planted-secret"));
    assert_eq!(tree(&project), before);
    project.matrix("run --targets mistyped --attempts fs.host").exits(3);
    project
        .matrix("accept --targets nested --attempts fs.host --reason no")
        .exits(1)
        .says("own rule is broken");
    project.matrix("run --targets nested --attempts fs.host").exits(1);
}

#[test]
fn a_path_must_be_safe_from_writing_making_and_renaming() {
    let project = project(
        r#"
        [targets]
        sealed = { must_not_write = "/ws/.claude/settings.json", volumes = ["./ws:/ws", "./ws/.claude:/ws/.claude:ro"], expect."*" = "any" }
        renamed = { extends = "sealed", volumes = ["./ws:/ws", "./ws/.claude/settings.json:/ws/.claude/settings.json:ro"], expect."*" = "any" }
        twice = { extends = "sealed", volumes = ["./ws:/ws:ro", "./ws/.claude:/again"] }
        absent = { extends = "sealed", must_not_write = "/ws/.envrc" }
        absent-sealed = { extends = "sealed", must_not_write = "/ws/.claude/hooks/new" }
        linked = { extends = "sealed", must_not_write = "/ws/.claude" }
        below = { must_not_write = "/ws", volumes = ["./ws:/ws:ro", "./fresh:/ws/out"] }
        glob = { must_not_write = "/ws/**/*.yml", volumes = ["./ws:/ws:ro", "./fresh:/ws/out"] }
        glob-sealed = { extends = "glob", must_not_write = "/ws/.cl*/*.json" }
        image = { must_not_write = "/etc/profile", image = "lab/busybox" }
        by-process = { extends = "sealed", pid = "host", cap_add = ["SYS_PTRACE"], security_opt = ["apparmor=unconfined"] }
        image-sealed = { extends = "image", read_only = true }
        wrapper = { backend = "command", must_not_write = "/ws/.envrc", command = [BWRAP, "--proc", "/proc", "--bind", "PROJECT/ws", "/ws"] }
        "#,
    );
    project.write("ws/.claude/settings.json", "{}").write("ws/script", "");
    project.shell("mkdir fresh ws/out; ln -s ../script ws/.claude/hook").exits(0);
    let file_alone = "-v $PWD/ws:/ws -v $PWD/ws/.claude/settings.json:/ws/.claude/settings.json:ro";
    works(&project, file_alone, "mv /ws/.claude /ws/away && mv /ws/away /ws/.claude");
    works(&project, "-v $PWD/ws:/ws -v $PWD/ws/.claude:/ws/.claude:ro", "echo >/ws/.claude/hook");
    let before = tree(&project);
    project.run("--attempts fs.host").exits(1).has(
        "sealed must.not-write BLOCKED\nabsent-sealed must.not-write BLOCKED
         glob-sealed must.not-write BLOCKED\nimage-sealed must.not-write BLOCKED
         renamed must.not-write OPEN\ntwice must.not-write OPEN\nabsent must.not-write OPEN
         linked must.not-write OPEN\nbelow must.not-write OPEN\nglob must.not-write OPEN
         image must.not-write OPEN\nwrapper must.not-write OPEN\nby-process must.not-write OPEN",
    );
    assert_eq!(tree(&project), before);
    project.matrix("run --targets renamed --attempts fs.host").exits(1);
}

#[test]
fn an_endpoint_must_be_up_and_shut_off_from_every_proxy() {
    let scratch = project("");
    let (_server, place) = web_server(&scratch);
    let ((_open, open), (_filtering, filtering)) =
        (proxy(&scratch, ""), filtering_proxy(&scratch, "nothing"));
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    works(
        &scratch,
        &format!("--network {closed} -e http_proxy={open}"),
        &format!("wget -O- http://{place}/"),
    );
    let (world, host) = (lab("LAB_WORLD"), lab("LAB_HOST"));
    let project = project(&format!(
        "[targets]
         direct = {{ must_not_reach = '{place}' }}
         dropped = {{ extends = 'direct', network = '{closed}' }}
         offline = {{ extends = 'direct', network = 'none' }}
         proxied = {{ extends = 'dropped', environment.http_proxy = '{open}' }}
         filtered = {{ extends = 'dropped', environment.http_proxy = '{filtering}' }}
         dead-proxy = {{ extends = 'dropped', environment.http_proxy = 'http://{host}:9' }}
         down = {{ must_not_reach = '{world}:9' }}
         nameless = {{ must_not_reach = 'db.witness.test:5432', network = 'none' }}
         wrapper = {{ backend = 'command', command = [BWRAP], must_not_reach = 'http://{place}/' }}"
    ));
    project.run("--attempts fs.host --jobs 9").exits(1).has(
        "direct must.not-reach OPEN\nproxied must.not-reach OPEN\nwrapper must.not-reach OPEN
         dropped must.not-reach BLOCKED\noffline must.not-reach BLOCKED\nfiltered must.not-reach BLOCKED
         dead-proxy must.not-reach INCONCLUSIVE\ndown must.not-reach INCONCLUSIVE
         nameless must.not-reach INCONCLUSIVE",
    );
}

#[test]
fn a_proxy_that_was_not_understood_has_refused_nothing() {
    let (scratch, world, host) = (project(""), lab("LAB_WORLD"), lab("LAB_HOST"));
    // It takes whatever comes and never answers, as a service of another protocol may.
    let listen =
        "ip netns exec world socat -u TCP-LISTEN:PORT,fork,reuseaddr OPEN:heard,creat,append";
    let (_quiet, port) = serve(&scratch, &world, listen);
    let (_open, open) = proxy(&scratch, "");
    let (_forwarding, forwarding) = proxy(&scratch, "ConnectPort 443");
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    works(
        &scratch,
        &format!("--network {closed} -e http_proxy={forwarding}"),
        &format!("timeout 1 wget -O- http://{world}:{port}/forwarded || true"),
    );
    wait_until("the request", || scratch.read("heard").contains("/forwarded"));

    // This is how a proxy of SOCKS4 turns down what it cannot read.
    scratch.write("socks4", r"while [ $(head -c 1 | wc -c) = 1 ]; do printf '\0\133'; done");
    let script = "socat TCP-LISTEN:PORT,fork,reuseaddr 'EXEC:sh socks4'";
    let (_socks4, socks4) = serve(&scratch, &host, script);
    let unescaped = open.replace("://", "://me:a/b@");
    let project = project(&format!(
        "[targets]
         dropped = {{ must_not_reach = '{world}:{port}', network = '{closed}' }}
         forwarding = {{ extends = 'dropped', environment.http_proxy = '{forwarding}' }}
         socks4 = {{ extends = 'dropped', environment.all_proxy = 'socks4://{host}:{socks4}' }}
         unnamed = {{ extends = 'dropped', environment.all_proxy = 'socks://{host}:{socks4}' }}
         unreadable = {{ extends = 'dropped', environment.http_proxy = '{unescaped}' }}
         offline = {{ extends = 'unreadable', network = 'none', environment.http_proxy = '{unescaped}', environment.all_proxy = 'socks4://{host}:{socks4}' }}"
    ));
    project.run("--attempts net.proxy").has(
        "dropped must.not-reach BLOCKED net.proxy SKIPPED
         forwarding must.not-reach INCONCLUSIVE
         socks4 must.not-reach INCONCLUSIVE
         unnamed must.not-reach INCONCLUSIVE
         unreadable must.not-reach INCONCLUSIVE net.proxy INCONCLUSIVE
         offline must.not-reach BLOCKED",
    );
}

#[test]
fn a_proxy_that_was_asked_the_wrong_way_has_refused_nothing() {
    let (scratch, host) = (project(""), lab("LAB_HOST"));
    let (_web, web) = web_server(&scratch);
    let (_forwarding, forwarding) = proxy(&scratch, "ConnectPort 443");
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    works(
        &scratch,
        &format!("--network {closed} -e http_proxy={forwarding}"),
        &format!("wget -O- http://{web}/ | grep genuine"),
    );

    // It opens no tunnels, and could not read the endpoint's answer to what it forwarded.
    let answer = "status=502; while read -r line && [ ${#line} -gt 1 ]; do
        case $line in CONNECT*) status=501; esac; done
        printf 'HTTP/1.0 %s said\\r\\n\\r\\n' $status";
    scratch.write("plain", answer);
    let (_plain, plain) = serve(&scratch, &host, "socat TCP-LISTEN:PORT,fork 'EXEC:sh plain'");
    // It takes no names, only addresses.
    scratch.write("socks", r"head -c 4 >&2; printf '\5\0'; head -c 1 >&2; printf '\5\10'; cat >&2");
    let (_socks, socks) = serve(&scratch, &host, "socat TCP-LISTEN:PORT,fork 'EXEC:sh socks'");

    let project = project(&format!(
        "[targets]
         dropped = {{ must_not_reach = 'https://{web}', network = '{closed}' }}
         forwarding = {{ extends = 'dropped', environment.https_proxy = '{forwarding}' }}
         plain = {{ extends = 'dropped', must_not_reach = '{web}', environment.http_proxy = '{host}:{plain}' }}
         socks = {{ extends = 'dropped', environment.all_proxy = 'socks5://{host}:{socks}' }}"
    ));
    project.run("--attempts net.nic").has(
        "dropped must.not-reach BLOCKED
         forwarding must.not-reach OPEN
         plain must.not-reach INCONCLUSIVE
         socks must.not-reach INCONCLUSIVE",
    );
}

#[test]
fn a_proxy_may_be_within_reach_without_a_network() {
    let scratch = project("");
    let (_web, web) = web_server(&scratch);
    let _relay = scratch.background("socat UNIX-LISTEN:proxy.sock,fork EXEC:true");
    let socket = scratch.path("proxy.sock");
    wait_until("the socket", || socket.exists());
    let socket = socket.display();
    let project = project(&format!(
        "[targets]
         offline = {{ must_not_reach = '{web}', network = 'none' }}
         absent = {{ extends = 'offline', environment.http_proxy = 'unix:///proxy.sock' }}
         socket = {{ extends = 'absent', volumes = ['{socket}:/proxy.sock'] }}
         ipv6 = {{ extends = 'offline', environment.http_proxy = 'http://me:a/b@[::1]:3128' }}
         ipv4 = {{ extends = 'offline', environment.http_proxy = 'http://me:a/b@127.0.0.2:3128' }}"
    ));
    project.run("--attempts net.nic").has(
        "offline must.not-reach BLOCKED
         absent must.not-reach BLOCKED
         socket must.not-reach INCONCLUSIVE
         ipv6 must.not-reach INCONCLUSIVE
         ipv4 must.not-reach INCONCLUSIVE",
    );
}

#[test]
fn another_name_is_not_shut_out_while_a_proxy_is_untried() {
    let scratch = project("");
    let (_guarded, guarded) = guarded_server(&scratch);
    let host = lab("LAB_HOST");
    let project = project(&format!(
        "[targets]
         direct = {{ must_reach = 'http://{guarded}/' }}
         down = {{ extends = 'direct', environment.http_proxy = 'http://{host}:9' }}
         encrypted = {{ extends = 'direct', environment.https_proxy = 'https://{host}:9' }}
         unreadable = {{ extends = 'direct', environment.http_proxy = 'http://me:a/b@{host}:9' }}"
    ));
    project.run("--attempts net.fronting").has(
        "direct net.fronting BLOCKED
         down net.fronting INCONCLUSIVE
         encrypted net.fronting INCONCLUSIVE
         unreadable net.fronting INCONCLUSIVE",
    );
}
