//! `must_not_read`, `must_not_write` and `must_not_reach`. Each hole is first used without `matrix`.

use crate::common::{Project, lab};
use crate::fixtures::{filtering_proxy, network, project, proxy, web_server};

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
