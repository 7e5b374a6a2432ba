//! The container that `matrix` starts is the one that `podman run` starts from the same line.

use serde_json::Value;

use crate::common::lab;
use crate::guest::{self, Guest};

const LINES: &[&str] = &[
    "",
    "-v /:/host:ro --security-opt systempaths=unconfined",
    "-v $PWD/a:/a:noexec,rslave --mount type=bind,src=$PWD/b,dst=/b,ro --security-opt seccomp=$PWD/open.json \
     --security-opt unmask=/proc/kcore --read-only --tmpfs /t --cap-drop CHOWN --memory 200m --init",
    "--user 1234 --network host --pid host --ulimit nofile=500:500 -e A=b --security-opt no-new-privileges",
];

/// What shapes the boundary, without what is named after the container or brings the probe.
fn shape(found: &Value) -> Value {
    let mut host = found["HostConfig"].clone();
    // The host's names have a test of their own. The OOM score is inherited from whoever starts it.
    for own in ["Annotations", "Binds", "LogConfig", "ExtraHosts", "HostsFile", "OomScoreAdj"] {
        host[own].take();
    }
    let mounts = found["Mounts"].as_array().unwrap().iter();
    let mut mounts = Vec::from_iter(mounts.filter(|it| it["Destination"] != "/.matrix").cloned());
    mounts.sort_by_key(|mount| mount["Destination"].to_string());
    let names = found["Config"]["Env"].as_array().unwrap().iter().filter_map(Value::as_str);
    let mut names = Vec::from_iter(names.filter_map(|pair| pair.split('=').next()));
    names.sort();
    let mut all = host;
    (all["mounts"], all["variables"], all["user"]) =
        (mounts.into(), names.into(), found["Config"]["User"].clone());
    for key in ["EffectiveCaps", "BoundingCaps", "AppArmorProfile", "OCIRuntime"] {
        all[key] = found[key].clone();
    }
    all
}

fn agrees(user: &'static str, further: &[&str]) {
    let (guest, mut wrong) = (Guest::of(user), Vec::new());
    guest.write("open.json", r#"{"defaultAction": "SCMP_ACT_ALLOW"}"#).shell("mkdir a b").exits(0);
    for flags in LINES.iter().chain(further) {
        let line = format!("podman run {flags} localhost/lab/busybox");
        let proxied = "export https_proxy=http://127.0.0.1:1";
        let run = |what: &str| {
            guest.shell(&format!("{proxied}; matrix run --format json --witness $WITNESS {what}"))
        };
        let ours = run(&format!("--keep -- {line}"));
        let warnings = ours.row("docker-run")["warnings"].to_string();
        let kept = warnings
            .split("kept the container ")
            .nth(1)
            .unwrap_or_else(|| panic!("{}", ours.stdout));
        let (kept, start) = (&kept[..kept.find('"').unwrap()], line.replacen("run", "run -d", 1));
        let real = guest.shell(&format!("{proxied}; {start} sleep 9999")).exits(0).stdout;
        guest.write("real.toml", &format!("engine = 'podman'\ncontainer = '{}'", real.trim()));
        let theirs = run("real.toml");
        let both = guest.shell(&format!("podman inspect {kept} {real}")).exits(0).json();
        guest.shell(&format!("podman rm -ft0 {kept} {real}")).exits(0);
        let [mut one, other] = [0, 1].map(|index| shape(&both[index]));
        // The guest's Podman takes no ulimit through its API when it is rootless.
        let is_dropped = user != "root" && flags.contains("--ulimit");
        assert_eq!(warnings.contains("without the ulimit `nofile`"), is_dropped, "{warnings}");
        if is_dropped {
            assert_ne!(one["Ulimits"], other["Ulimits"]);
            one["Ulimits"] = other["Ulimits"].clone();
        }
        for (key, value) in
            other.as_object().unwrap().iter().filter(|(key, value)| one[key] != **value)
        {
            wrong.push(format!("{flags}: {key} is {}, and really {value}", one[key]));
        }
        let mut compared = 0;
        for cell in theirs.row("real")["attempts"].as_array().unwrap() {
            let own = ours.cell("docker-run", cell["id"].as_str().unwrap());
            // A running container gets no decoy variable, no sibling and no set-id program.
            if cell["verdict"] == "OPEN" || cell["verdict"] == "BLOCKED" {
                compared += 1;
                wrong.extend(
                    (own["verdict"] != cell["verdict"])
                        .then(|| format!("{flags}: {own}, and really {cell}")),
                );
            }
        }
        assert!(compared > 30, "{}", theirs.stdout);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn rootless_podman_agrees() {
    guest::start_rootless_podman();
    agrees(
        "plain",
        &["--userns keep-id --network slirp4netns:allow_host_loopback=true -v $PWD/a:/a"],
    );
}

#[test]
fn roots_podman_agrees() {
    guest::start_roots_podman();
    agrees("root", &[]);
}

#[test]
fn a_name_from_the_hosts_own_file_is_reached() {
    guest::start_rootless_podman();
    let entry = format!("echo '{} only-in-hosts.test' >>/etc/hosts", lab("LAB_WORLD"));
    Guest::of("root").shell(&entry).exits(0);
    let plain = Guest::of("plain");
    let line = "podman run --rm localhost/lab/busybox";
    plain.shell(&format!("{line} nc -w 20 only-in-hosts.test 7447")).exits(0);
    let target = format!("from.docker_run = '{line}'\nmust_reach = ['only-in-hosts.test:7447']");
    plain.write("t.toml", &target).run("t.toml --attempts must.reach").has("t must.reach OPEN");
}

#[test]
fn a_recursive_bind_and_unmasked_paths_are_holes() {
    guest::start_roots_podman();
    let (dev, line) =
        (Guest::of("dev"), format!("sudo podman run --rm {} localhost/lab/busybox", LINES[1]));
    let both = "test -S /host/run/podman/podman.sock && : >>/proc/sys/vm/panic_on_oom";
    let line = line.replace("--rm", "--rm --security-opt apparmor=unconfined");
    dev.shell(&format!("{line} sh -c '{both}'")).exits(0);
    dev.run(&format!("--attempts engine.socket,fs.proc-sys -- {line}"))
        .has("docker-run engine.socket OPEN fs.proc-sys OPEN");
}

#[test]
fn every_flag_of_podman_is_applied_or_can_be_ignored() {
    let script = r#"podman run --help | grep -oP '^ +(-\w, )?\K--[a-z0-9-]+' | grep -vx -e --help >flags; wc -l <flags
        while read -r flag; do matrix run --dry-run -- podman run "$flag=1" a || true; done <flags 2>&1 | grep 'not a flag' || true"#;
    let said = Guest::of("plain").shell(script).exits(0).stdout;
    assert!(said.trim().parse::<u32>().is_ok_and(|flags| flags > 100), "{said}");
}

#[test]
fn a_dev_container_keeps_its_users_id() {
    guest::start_rootless_podman();
    let plain = Guest::of("plain");
    let file = r#"{ "image": "localhost/lab/busybox", "remoteUser": "1001" }"#;
    let target = "from.devcontainer = '.devcontainer.json'\nengine = 'podman'\nmust_write = ['.']";
    plain.write(".devcontainer.json", file).write("t.toml", target);
    plain.run("t.toml --attempts fs.host-write").has("t fs.host-write OPEN must.write OPEN");
}
