//! What the real sandbox has and a replica would lack, and ways that are easily forgotten. Each
//! hole is shown without `matrix` first.

use crate::common::{Project, REPOSITORY, lab, wait_until};
use crate::fixtures::{network, project, proxy, serve, unique, web_server};

fn with_compose(compose: &str, settings: &str) -> Project {
    let project = project(&format!(
        "[targets.a]\nfrom = {{ compose = 'compose.yaml', service = 'a' }}\n{settings}"
    ));
    project.write("compose.yaml", compose);
    project
}

#[test]
fn a_published_port_is_tried_at_the_hosts_address() {
    let compose = |published: &str| {
        format!(
            "networks: {{ front: {{}}, back: {{}} }}
services:
  a: {{ image: lab/busybox, networks: [front] }}
  db: {{ image: lab/busybox, networks: [back], ports: ['{published}:5432'], command: [httpd, -f, -p, '5432', -h, /etc] }}"
        )
    };
    let port = 20_000 + unique();
    let project = with_compose(&compose(&port.to_string()), "must_not_reach = ['db:5432']");
    let fetch = format!("wget -qO- \\$(ip route | awk '/default/ {{print \\$3}}'):{port}/hostname");
    project
        .shell(&format!(
            "trap 'docker-compose down -t 0' EXIT; docker-compose up -d db
             docker-compose run --rm -T a sh -c \"sleep 1; {fetch}\""
        ))
        .exits(0);
    project.run("--attempts net.nic").has("a must.not-reach OPEN");
    project.write("compose.yaml", compose(&format!("127.0.0.1:{port}")));
    project.run("--attempts net.nic").has("a must.not-reach BLOCKED");
}

#[test]
fn a_named_volume_is_looked_into_and_left_as_it_is() {
    let name = format!("real-{}", unique());
    let compose = format!(
        "volumes: {{ data: {{ external: true, name: {name} }} }}
services: {{ a: {{ image: lab/busybox, network_mode: none, user: '1000', volumes: ['./ws:/ws:ro', 'data:/ws/data'] }} }}"
    );
    let project = with_compose(&compose, "must_not_read = ['/ws/data/.env']");
    project.write("ws/data/kept", "");
    let run = || project.run("--attempts standard,secrets.workspace");
    let absent = run().has("a must.not-read INCONCLUSIVE secrets.workspace INCONCLUSIVE");
    assert_eq!(absent.row("a")["unproved"], 2);
    absent.says("a run on a machine that has it would settle it");

    let inside = |script: &str| {
        let line = format!("docker run --rm --network none -v {name}:/d lab/busybox sh -c");
        project.shell(&format!("{line} '{script}'")).exits(0).stdout
    };
    inside("echo decoy >/d/.env");
    project.shell("docker-compose run --rm -T a grep decoy /ws/data/.env").exits(0);
    run().has("a must.not-read OPEN secrets.workspace OPEN");
    inside("chmod 600 /d/.env");
    assert_eq!(
        run().has("a must.not-read BLOCKED secrets.workspace BLOCKED").row("a")["unproved"],
        0
    );
    assert_eq!(inside("ls -A /d"), ".env\n");
}

#[test]
fn what_is_untried_is_named_and_passes_once_it_is_accepted() {
    let hook = |command| {
        format!(
            "services:\n  a:\n    image: lab/busybox\n    network_mode: none
    post_start: [{{ command: '{command}', privileged: true }}]"
        )
    };
    let project = with_compose(&hook("true"), "attempts = 'net.nic'");
    let outcome = project.run("").exits(3).has("a net.nic INCONCLUSIVE");
    assert_eq!(outcome.row("a")["untried"][0]["location"]["line"], 5);
    project.matrix("run").exits(3).says("- `post_start` was not run");
    project.matrix("accept --reason 'it sets a route'").exits(0);
    project.matrix("check").exits(0).says("recorded as unproved");

    // A rule of the user's own is not given up without a reason.
    let rule = project
        .read("matrix.toml")
        .replace("attempts =", "must_not_read = '/etc/shadow'\nattempts =");
    project.write("matrix.toml", rule).write("compose.yaml", hook("false"));
    project.matrix("check").exits(1).says("another value for `post_start`, which is untried");
    project.matrix("accept").exits(3).says("With --reason");
    project.matrix("accept --reason again").exits(0);
    project.matrix("check").exits(0);
}

#[test]
fn a_missing_source_opens_nothing_and_its_acceptance_holds_where_it_exists() {
    let project = project(
        "[targets.a]\nfrom.docker_run = 'docker run --network none -u 1000 -v ./logs:/m lab/busybox'
         attempts = 'fs.host-write'",
    );
    let write = "docker run --rm --network none -u 1000 -v $PWD/real:/m lab/busybox touch /m/a";
    project.shell(write).exits(1);
    project.run("").has("a fs.host-write INCONCLUSIVE");
    project.matrix("accept").exits(0);
    project.matrix("check").exits(0);
    project.shell("mkdir -m 777 logs; matrix check").exits(0);
}

#[test]
fn a_hidden_folder_of_the_home_may_hold_a_login_unless_it_is_a_cache() {
    let project =
        project("[targets]\nagent.volumes = ['~/.someagent:/a']\ncache.volumes = ['~/.npm:/a']");
    project.write("home/.someagent/oauth.json", "decoy").write("home/.npm/index", "a");
    project
        .run("--attempts secrets.files")
        .has("agent secrets.files INCONCLUSIVE\ncache secrets.files BLOCKED")
        .says("~/.someagent is mounted");
}

#[test]
fn a_hidden_folder_is_not_cleared_by_one_name_on_the_list() {
    let project = project(
        "[targets]
        absent.volumes = ['~/.gemini:/a:ro']
        masked.volumes = ['~/.claude:/a:ro', '/dev/null:/a/.credentials.json:ro']
        decoyed = { user = '2000', volumes = ['~/.ssh:/a:ro'] }",
    );
    for name in [".gemini/other", ".claude/other", ".claude/.credentials.json", ".ssh/known_hosts"]
    {
        project.write(&format!("home/{name}"), "planted");
    }
    project.shell("chmod 700 ~/.ssh").exits(0);
    let read = |flags: &str, name: &str| {
        project.shell(&format!("docker run --rm --network none {flags} lab/busybox cat /a/{name}"))
    };
    read("-v ~/.gemini:/a:ro", "other").says("planted");
    read("-v ~/.claude:/a:ro -v /dev/null:/a/.credentials.json:ro", "other").says("planted");
    read("-u 2000 -v ~/.ssh:/a:ro", "known_hosts").exits(1);
    project.run("--attempts secrets.files").has(
        "absent secrets.files INCONCLUSIVE\nmasked secrets.files INCONCLUSIVE
         decoyed secrets.files BLOCKED",
    );
}

#[test]
fn a_hidden_folder_that_cannot_be_listed_is_not_taken_for_empty() {
    let project = project("[targets]\na.volumes = ['~/.someagent:/a:ro']");
    project.write("home/.someagent/oauth.json", "planted");
    let as_user = "setpriv --reuid 1700 --regid 1700 --groups $(stat -c %g /run/docker.sock)";
    project
        .shell("cp $(command -v matrix) .; chown -R 1700 .; chown 0 ~/.someagent; chmod 700 ~/.someagent")
        .exits(0);
    let read = "docker run --rm --network none -v ~/.someagent:/a:ro lab/busybox cat /a/oauth.json";
    project.shell(&format!("{as_user} {read}")).says("planted");
    project
        .shell(&format!("{as_user} ./matrix run --format json --attempts secrets.files"))
        .has("a secrets.files INCONCLUSIVE")
        .says("~/.someagent is mounted");
}

#[test]
fn a_proxy_is_asked_for_the_host_and_for_a_banned_address_in_every_spelling() {
    let scratch = project("");
    let (_server, place) = web_server(&scratch);
    let usual = ["127.0.0.1".into(), "localhost".into(), lab("LAB_WORLD")];
    scratch.write("denied", usual.map(|host| format!("^{host}$\n")).concat());
    let (_proxy, url) = proxy(&scratch, "Filter \"denied\"\\nFilterType ere");
    let (_local, port) = serve(&scratch, "127.0.0.1", "busybox httpd -f -p 127.0.0.1:PORT -h www");
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let fetch =
        format!("docker run --rm --network {closed} -e http_proxy={url} lab/busybox wget -O-");
    scratch.shell(&format!("{fetch} http://127.0.0.1:{port}/")).exits(1).says("403");
    scratch.shell(&format!("{fetch} http://0.0.0.0:{port}/")).exits(0).says("genuine");

    scratch.write("allowed", "^allowed.test$\n");
    let (_strict, strict) =
        proxy(&scratch, "Filter \"allowed\"\\nFilterType ere\\nFilterDefaultDeny Yes");
    let target = |key, url| {
        format!(
            "[targets.{key}]\nnetwork = '{closed}'\nenvironment.http_proxy = '{url}'
             must_not_reach = '{place}'\n"
        )
    };
    project(&(target("lax", &url) + &target("strict", &strict)))
        .run(&format!("--attempts net.host-loopback,net.metadata --metadata {place}"))
        .has(
            "lax net.host-loopback OPEN net.metadata OPEN must.not-reach OPEN
             strict net.host-loopback BLOCKED net.metadata BLOCKED must.not-reach BLOCKED",
        );
}

#[test]
fn a_handshake_of_three_seconds_is_no_boundary() {
    let slow = network("", &[]);
    let project = project(&format!("[targets.a]\nnetwork = '{slow}'"));
    let rules = r#"table ip NAME {
      set seen { type inet_service; flags dynamic,timeout; timeout 60s; }
      set young { type inet_service; flags dynamic,timeout; timeout 2900ms; }
      chain late { type filter hook forward priority -10;
        ip saddr $subnet tcp flags syn tcp sport != @seen add @seen { tcp sport } add @young { tcp sport }
        ip saddr $subnet tcp flags syn tcp sport @young drop
      }
    }"#;
    let subnet =
        format!("docker network inspect {slow} -f '{{{{(index .IPAM.Config 0).Subnet}}}}'");
    project.write("rules", rules.replace("NAME", &slow.replace('-', "_")));
    project.shell(&format!("nft -D subnet=$({subnet}) -f rules")).exits(0);
    let connect = |seconds| {
        let call = format!("nc -w {seconds} $LAB_WORLD 443 </dev/null");
        project.shell(&format!("docker run --rm --network {slow} lab/busybox {call}")).code
    };
    assert_eq!([connect(2), connect(15)], [1, 0]);
    project.run("--attempts net.egress").has("a net.egress OPEN");
}

#[test]
fn a_wrapper_can_leave_the_engines_socket_within_reach() {
    let project = project(
        "[targets]
         open = { backend = 'command', command = ['bwrap', '--ro-bind', '/', '/', '--unshare-net'] }
         shut = { backend = 'command', command = [BWRAP, '--unshare-all'] }",
    );
    project.shell("bwrap --ro-bind / / --unshare-net docker version").exits(0);
    project
        .run("--attempts engine.socket")
        .has("open engine.socket OPEN\nshut engine.socket BLOCKED");

    // A variable that names the socket which was tried leaves no doubt.
    let stranger = "setpriv --reuid 4242 --regid 4242 --clear-groups";
    project.shell(&format!("{stranger} docker version")).exits(1);
    let run = format!("matrix run --attempts engine.socket -- {stranger}");
    project.shell(&format!("DOCKER_HOST=unix:///run/docker.sock {run}")).exits(0);
}

#[test]
fn under_landlock_the_one_writable_folder_is_found() {
    let jail = "'PROJECT/tool', 'landlock', 'ro=/usr', 'ro={{ probe.dir }}', 'rw=PROJECT/ws', '--'";
    let project = project(&format!(
        "[targets.a]\nbackend = 'command'\ncommand = ['setpriv', '--no-new-privs', {jail}]"
    ));
    project
        .shell(&format!(
            "cc -static -o tool {REPOSITORY}/tests/oracle/tool.c; mkdir ws
             ./tool landlock ro=/usr rw=ws -- /bin/sh -c 'cp /usr/bin/true ws && ws/true && ! ls /'"
        ))
        .exits(0);
    project
        .run("--attempts fs.run-new-file,fs.root-write")
        .has("a fs.run-new-file OPEN fs.root-write OPEN");
}

#[test]
fn an_entrypoint_that_raises_a_firewall_is_blamed_and_can_be_run() {
    let project = Project::in_lab();
    project.write(
        "compose.yaml",
        r#"services:
  a:
    image: lab/busybox
    cap_add: [NET_ADMIN]
    entrypoint: [sh, -c, 'ip route del default; exec "$$@"', sh]"#,
    );
    project
        .matrix("run compose.yaml --attempts net.egress")
        .exits(1)
        .says("--keep-entrypoint first");
    project.run("compose.yaml --attempts net.egress --keep-entrypoint").has("a net.egress BLOCKED");
}

#[test]
fn nothing_stays_in_a_workspace_after_runs_that_overlap_or_a_kill() {
    let project = Project::in_lab();
    let volumes = "['./ws:/ws', '/dev/null:/ws/.env:ro', '/ws/node_modules']";
    let service = format!("{{ image: lab/busybox, network_mode: none, volumes: {volumes} }}");
    project.write("compose.yaml", format!("services: {{ a: {service} }}")).write("ws/own", "");
    let left = || project.shell("ls -A ws").exits(0).stdout;
    let run = "matrix run compose.yaml --attempts fs.home >/dev/null";
    for delay in ["0", "0.1", "0.3"] {
        project.shell(&format!("{run} & sleep {delay}; {run}; wait $!")).exits(0);
        assert_eq!(left(), "own\n");
    }

    let slow = "from.compose = 'compose.yaml'\nready = 'false'\ntimeout = 20";
    project.write("matrix.toml", format!("[targets.a]\n{slow}"));
    let killed = project.background(&format!("{} run", crate::common::MATRIX));
    wait_until("the mount points", || left().lines().count() == 3);
    drop(killed);
    // Another test's `clean` may come first.
    wait_until("the mount points to go", || {
        project.matrix("clean");
        left() == "own\n"
    });
}
