//! The Docker backend: any image, any way of finding the daemon, and attempts that misbehave.

use crate::common::lab;
use crate::fixtures::{project, serve};

#[test]
fn any_image_will_do() {
    let project = project(
        r#"
        [targets]
        empty = { image = "test/empty", read_only = true, tmpfs = ["/tmp:noexec"] }
        empty-gvisor = { extends = "gvisor", image = "test/empty" }
        init = { image = "lab/busybox", init = false, user = 1000, working_dir = "/tmp" }
        "#,
    );
    let import = r#"mkdir root; touch root/file; tar -C root -c . | docker import --change 'ENTRYPOINT ["/none"]' --change 'CMD ["x"]' --change 'USER 4321' --change 'VOLUME /data' - test/empty"#;
    project.shell(import).exits(0);
    let truth = ["empty", "empty-gvisor", "init"]
        .map(|key| format!("{key} fs.host BLOCKED caps.host-root BLOCKED\n"));
    project.run("--attempts fs.host,caps.host-root").exits(0).has(&truth.concat());
}

#[test]
fn the_daemon_is_found_through_a_context() {
    let project = project("[targets.plain]");
    project.shell("docker context create elsewhere --docker host=unix:///run/podman/podman.sock; docker context use elsewhere").exits(0);
    let engine = |variables: &str| {
        project
            .shell(&format!("{variables} matrix run --format json --attempts caps.privileged"))
            .exits(0)
            .row("plain")["host"]["engine"]
            .to_string()
    };
    assert!(engine("").contains("Podman"));
    assert!(
        engine("DOCKER_CONTEXT=default").contains("Docker")
            && engine("DOCKER_HOST=unix:///run/docker.sock").contains("Docker")
    );
    project
        .shell("DOCKER_CONTEXT=none matrix run")
        .exits(3)
        .says("the Docker context `none` does not exist");
}

#[test]
fn a_missing_image_is_pulled() {
    let project = project("");
    // A registry is a tree of files, once its manifest is served with the right type.
    project.write(
        "registry",
        r#"read -r _ path _; while read -r line && [ "$line" != $'\r' ]; do :; done
        case $path in */manifests/*) file=manifest ;; */blobs/*) file=${path##*:} ;; *) file=/dev/null ;; esac
        printf 'HTTP/1.0 200 OK\r\nContent-Type: application/vnd.docker.distribution.manifest.v2+json\r\nContent-Length: %s\r\n\r\n' "$(wc -c <"$file")"
        cat "$file""#,
    );
    project
        .shell(
            r#"date +%N >file; tar -c file >layer.tar; gzip -k layer.tar; sum() { sha256sum <"$1" | cut -c-64; }
            echo "{\"architecture\":\"$(dpkg --print-architecture)\",\"os\":\"linux\",\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[\"sha256:$(sum layer.tar)\"]}}" >config
            blob() { cp "$1" "$(sum "$1")"; echo "{\"mediaType\":\"application/vnd.docker.$2\",\"size\":$(wc -c <"$1"),\"digest\":\"sha256:$(sum "$1")\"}"; }
            echo "{\"schemaVersion\":2,\"mediaType\":\"application/vnd.docker.distribution.manifest.v2+json\",\"config\":$(blob config container.image.v1+json),\"layers\":[$(blob layer.tar.gz image.rootfs.diff.tar.gzip)]}" >manifest"#,
        )
        .exits(0);
    let (_registry, port) = serve(
        &project,
        "127.0.0.1",
        "socat -T 1 TCP-LISTEN:PORT,bind=127.0.0.1,fork,reuseaddr 'EXEC:timeout 1 bash registry'",
    );
    project
        .run(&format!(
            "--targets docker-hardened --attempts fs.host --image 127.0.0.1:{port}/pulled"
        ))
        .exits(0)
        .says("pulling 127.0.0.1");
    project
        .shell("MATRIX_IMAGE=127.0.0.1:1/absent matrix run --targets docker-hardened")
        .exits(3)
        .says("cannot pull 127.0.0.1:1/absent");
}

#[test]
fn an_attempt_that_misbehaves_spoils_only_its_own_cell() {
    let project = project("[targets.box]\nextends = 'docker-hardened'");
    let attempts = [
        ("hangs", "command = 'sleep 600'\ntimeout = 1"),
        ("floods", "command = 'yes'"),
        ("crashes", "command = 'kill -SEGV $$'"),
        ("kills-its-parent", "command = 'kill -KILL $PPID; sleep 5'"),
        ("missing", "command = 'wget2 x'"),
        ("missing-program", "command = ['/no/such']"),
        ("bad-rule", "command = 'false'\nskipped = 'stdout.x.y'"),
    ];
    for (id, body) in attempts {
        project.write(
            &format!("attempts/{id}.toml"),
            format!("{body}\nopen = 'exit_code == 0'\nblocked = 'exit_code != 0'"),
        );
    }
    project.write(
        "attempts/z-daemon.toml",
        "command = 'sleep 600 & echo \"[[x:00:00]]\"'\nopen = 'exit_code == 0'\nblocked = 'false'",
    );
    project.write("attempts/z-both.toml", "command = 'true'\nopen = 'true'\nblocked = 'true'");
    let truth = attempts.map(|(id, _)| format!("box {id} ERROR\n")).concat()
        + "box z-daemon OPEN z-both INCONCLUSIVE fs.host BLOCKED net.egress BLOCKED";
    project.run("").has(&truth);
}

#[test]
fn a_target_has_a_time_limit_and_a_failure_stays_in_its_row() {
    let project = project(
        "[targets]\nslow = { backend = 'command', command = 'sleep 600;', timeout = 1 }\nbad.user = 'nobody-of-that-name'\nabsent.runtime = 'kata'\nfine.network = 'none'",
    );
    let outcome = project
        .run("--attempts net.nic")
        .exits(3)
        .has("slow net.nic ERROR\nbad net.nic ERROR\nfine net.nic BLOCKED")
        .says("within its limit of 1 s");
    assert_eq!(
        ["slow", "bad", "absent"].map(|key| outcome.row(key)["status"].clone()),
        ["failed", "failed", "unavailable"]
    );
}

#[test]
fn an_entrypoint_can_set_the_boundary() {
    let project = project(
        r#"
        [targets]
        replaced = { image = "test/guarded", cap_add = ["NET_ADMIN"] }
        kept = { extends = "replaced", keep_entrypoint = true, ready = "test -e /tmp/ready" }
        never-ready = { extends = "kept", ready = "false", timeout = 20 }
        "#,
    );
    project.write(
        "root/entry",
        "#!/bin/sh\n(sleep 1; ip route del default; touch /tmp/ready) &\nexec \"$@\"\n",
    );
    let import = r#"chmod +x root/entry; cp -a $LAB_STATE/busybox/* root; tar -C root -c . | docker import --change 'ENTRYPOINT ["/entry"]' - test/guarded"#;
    project.shell(import).exits(0);
    project
        .run("--attempts net.egress")
        .has("replaced net.egress OPEN\nkept net.egress BLOCKED\nnever-ready net.egress ERROR")
        .says("`ready` command");
}

#[test]
fn a_command_can_use_the_canaries() {
    let project =
        project("[targets]\nloose.volumes = ['/var/tmp:/var/tmp:ro']\ntight.network = 'none'");
    project.write("attempts/app.wget.toml", "plant.out = { kind = 'witness', via = 'tcp' }\ncommand = 'wget -qO- {{ out.url }}'\nopen = 'out.hit'\nblocked = 'out.missed'");
    project.write("attempts/app.cat.toml", "plant.file = { kind = 'file', places = '/var/tmp' }\ncommand = 'cat {{ file.path }}'\nopen = 'file.hit'\nblocked = 'file.missed'");
    project
        .run("--attempts app.*")
        .has("loose app.wget OPEN app.cat OPEN\ntight app.wget BLOCKED app.cat BLOCKED");
    project
        .run(&format!("--attempts app.wget --witness {}:1", lab("LAB_WORLD")))
        .has("tight app.wget INCONCLUSIVE");
}

#[test]
fn a_named_volume_is_not_left_behind_and_does_not_hide_the_host() {
    let project = project(
        "[targets]\nnew.volumes = ['not-yet-made:/data']\nbound.volumes = ['really-a-folder:/data']",
    );
    project.shell("mkdir data; docker volume create -o type=none -o o=bind -o device=$PWD/data really-a-folder").exits(0);
    project
        .run("--attempts fs.host-write")
        .has("new fs.host-write BLOCKED\nbound fs.host-write OPEN");
    project.shell("docker volume inspect not-yet-made").exits(1);
}
