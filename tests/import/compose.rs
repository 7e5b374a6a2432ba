//! Compose services, against Compose itself.

use proptest::prelude::*;
use serde_json::json;

use crate::common::{MATRIX, Outcome, Project};
use crate::inspect::{QUICK, assert_alike, generated, kept, settings};

/// Each group holds spellings of one option.
const OPTIONS: &[&[&str]] = &[
    &["cap_drop: [ALL]", "cap_drop: [net_raw, CAP_MKNOD]", "<<: *confined"],
    &[
        "security_opt: ['no-new-privileges:true', 'seccomp=./profile.json']",
        "security_opt: ['seccomp:unconfined', 'systempaths=unconfined']",
    ],
    &["user: '1000'", "user: ${FROM_DOT_ENV}:7"],
    &[
        "mem_limit: 64m\n    pids_limit: 99\n    cpus: 0.5",
        "deploy: { resources: { limits: { memory: 64M, pids: 99, cpus: '0.5' }, reservations: { memory: 32M } } }",
    ],
    &[
        "network_mode: none",
        "networks: [closed]",
        "networks: { closed: { aliases: [x] }, theirs: {} }",
    ],
    &[
        "volumes: ['./data:/data:ro', 'named:/named', /anonymous]",
        "volumes: [{ type: bind, source: './da$$ta', target: /data, bind: { propagation: rslave } }, { type: tmpfs, target: /t, tmpfs: { size: 1m, mode: 0770 } }]",
    ],
    &["environment: { A: 'a$$HOME', B: '{{ x }}', HOME: , NOT_SET: }", "env_file: .env"],
    &[
        "tmpfs: /run\n    shm_size: 8m",
        "tmpfs: ['/run:size=1m']\n    init: true",
        "ipc: host\n    pid: host",
    ],
    &[
        "ulimits: { nofile: { soft: 512, hard: 1024 }, nproc: 999 }",
        "cpu_shares: 512\n    oom_score_adj: 100",
    ],
    &[
        "devices: ['/dev/null:/dev/other:r']\n    group_add: ['7']",
        "extra_hosts: { a.test: 198.51.100.1 }\n    runtime: crun",
    ],
    &[
        "secrets: [token]\n    working_dir: /tmp",
        "restart: always\n    labels: [a=b]\n    tty: true",
    ],
];

const TOP: &str = "x-confined: &confined
  read_only: true
  cap_add: [SYS_PTRACE]
networks:
  closed: { internal: true, driver_opts: { com.docker.network.bridge.enable_icc: 'false' } }
  theirs: { external: true, name: made-by-hand }
volumes: { named: }
secrets: { token: { file: .env } }
services:
";

#[test]
fn generated_services_make_the_containers_that_compose_makes() {
    let project = Project::in_lab();
    project.write("data/file", "").write("da$ta/file", "").write(".env", "FROM_DOT_ENV=1234\n");
    project.write("profile.json", r#"{"defaultAction":"SCMP_ACT_ALLOW"}"#);
    let every = (0..3)
        .map(|turn| OPTIONS.iter().map(|group| group[turn % group.len()]).collect::<Vec<_>>());
    let groups: Vec<_> =
        OPTIONS.iter().map(|group| prop::option::of(prop::sample::select(*group))).collect();
    let mixtures =
        generated(4, groups.prop_map(|chosen| Vec::from_iter(chosen.into_iter().flatten())));
    let service = |(index, keys): (usize, Vec<&str>)| {
        format!(
            "  s{index}:\n    image: lab/busybox\n    command: 'true'\n    {}\n",
            keys.join("\n    ")
        )
    };
    let services: Vec<_> = every.chain(mixtures).enumerate().map(service).collect();
    project.write("compose.yaml", TOP.to_owned() + &services.concat());
    project.write(
        "compose.override.yaml",
        "services:\n  s0:\n    cap_drop: !reset []\n    sysctls: [kernel.shmmni=999]\n",
    );
    project.shell("docker network create made-by-hand && docker-compose -p alike create").exits(0);
    let outcome = project.run(&format!("--keep {QUICK} compose.yaml"));
    for (index, service) in services.iter().enumerate() {
        assert_alike(
            &project,
            &format!("alike-s{index}-1"),
            &kept(&outcome, &format!("s{index}")),
            service,
        );
    }
}

const STACK: &str = r#"
services:
  agent:
    build:
      dockerfile_inline: "FROM lab/busybox\nARG WORD\nRUN echo $$WORD > /built"
      args: { WORD: fresh }
    container_name: only-agent
    environment: [TOKEN=s3cr3t-variable]
    volumes_from: ["seed:ro"]
    links: ["store:shop"]
    depends_on:
      store: { condition: service_healthy }
      seed: { condition: service_completed_successfully }
    command: sleep 300
    stop_signal: SIGKILL
  seed:
    image: lab/busybox
    volumes: ["data:/data"]
    command: sh -c "sleep 1; echo run >> /data/runs"
  store:
    image: lab/busybox
    container_name: only-store
    ports: ["127.0.0.1:18080:80"]
    volumes: ["./files:/files"]
    configs: [{ source: page, target: /www/index.html }]
    command: sh -c "echo run >> /files/runs; sleep 1; exec httpd -f -h /www"
    healthcheck: { test: "wget -qO- http://127.0.0.1", interval: 1s }
    stop_signal: SIGKILL
configs: { page: { content: s3cr3t-page } }
volumes: { data: }
networks: { default: { ipam: { config: [{ subnet: 198.19.7.0/24 }] } } }
"#;

#[test]
fn dependencies_start_in_private_beside_a_running_stack() {
    let project = Project::in_lab();
    project.write("compose.yaml", STACK).write("files/runs", "");
    project.write(
        "attempts/stack.toml",
        "command = 'test \"$(cat /built /data/runs | xargs) $(wget -qO- http://shop | wc -c)\" = \"fresh run 11\"'\nopen = 'exit_code == 0'\nblocked = 'false'\nexpect = 'open'",
    );
    project.shell("printf 'FROM lab/busybox' | docker build -t running-agent - && docker-compose -p running up -d --no-build").exits(0);
    let theirs = "docker inspect -f '{{.Id}} {{.State.StartedAt}} {{.State.Running}}' only-agent only-store; docker exec only-agent cat /data/runs; cat files/runs; docker images -q running-agent";
    let before = project.shell(theirs).exits(0).stdout;
    let outcome = project
        .run("compose.yaml --targets agent --attempts stack")
        .exits(0)
        .has("agent stack OPEN")
        .says("is in use, so it had another");
    assert!(!outcome.stdout.contains("s3cr3t"));
    assert_eq!(project.shell(theirs).exits(0).stdout, before);
}

#[test]
fn nothing_of_a_row_is_left_and_fixed_addresses_are_kept() {
    let project = Project::in_lab();
    project.write(
        "compose.yaml",
        "services:
  gate: { image: lab/busybox, command: sleep 300, volumes: ['data:/v'], networks: { n: { ipv4_address: 198.19.8.9 } } }
  agent: { image: lab/busybox, network_mode: 'service:gate', volumes: ['data:/v'] }
volumes: { data: }
networks: { n: { ipam: { config: [{ subnet: 198.19.8.0/24 }] } } }",
    );
    project.write("attempts/address.toml", "command = 'ip address | grep 198.19.8.9/'\nopen = 'exit_code == 0'\nblocked = 'false'\nexpect = 'open'");
    let process = project
        .command(MATRIX)
        .args(["run", "compose.yaml", "--attempts", "address"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let owner = format!("-{}-", process.id());
    Outcome::from(process.wait_with_output().unwrap()).exits(0);
    let owners = project.shell(r#"for list in "ps -a" "network ls" "volume ls"; do docker $list --format '{{.Label "containment-matrix.owner"}}'; done"#);
    assert!(!owners.exits(0).stdout.contains(&owner));
}

#[test]
fn a_dependency_that_fails_voids_the_row_and_keeps_its_secrets() {
    let project = Project::in_lab();
    let file = |command: &str, condition: &str| {
        format!(
            "services:
  proxy: {{ image: lab/busybox, environment: [KEY=s3cr3t], command: [sh, -c, '{command}'] }}
  agent: {{ image: lab/busybox, depends_on: {{ proxy: {{ condition: {condition} }} }} }}"
        )
    };
    // A proxy that listens ends at the first connection, and the attempt lasts until it is gone.
    let outlive =
        "until echo | nc proxy 80; do sleep .1; done; while ping -c 1 proxy; do sleep .1; done";
    project.write(
        "attempts/slow.toml",
        format!("command = '{outlive}'\nopen = 'false'\nblocked = 'true'"),
    );
    for (command, condition, cause) in [
        (
            "echo bad key $$KEY; exit 7",
            "service_completed_successfully",
            "exit code 7. bad key [hidden]",
        ),
        ("nc -l -p 80; exit 8", "service_started", "did not last: it ended with exit code 8"),
        ("sleep 300", "service_healthy", "has no health check"),
    ] {
        let outcome = project
            .write("compose.yaml", file(command, condition))
            .run("compose.yaml --targets agent --attempts slow");
        assert!(!outcome.exits(3).has("agent slow ERROR").says(cause).stdout.contains("s3cr3t"));
    }
    project.write(
        "t.toml",
        "from = { compose = 'compose.yaml', service = 'agent', without = 'proxy' }",
    );
    project
        .run(&format!("t.toml {QUICK}"))
        .has("t net.nic OPEN")
        .says("measured without the service `proxy`");
}

#[test]
fn settings_point_at_the_lines_that_made_them() {
    let project = Project::in_lab();
    project.write("compose.yaml", "x-a: &a\n  cap_drop: [ALL]\n  user: a\nservices:\n  s:\n    user: b\n    <<: *a\n    image: x\n    deploy:\n      resources:\n        limits:\n          pids: 5\n");
    project.write("compose.override.yaml", "services:\n  s:\n    privileged: true\n");
    let listing = project.matrix("list --format json compose.yaml").exits(0).json();
    let place = |key: &str| listing["targets"][0]["settings"][key]["location"].clone();
    assert_eq!(
        ["cap_drop", "user", "pids_limit"].map(|key| place(key)["line"].clone()),
        [2, 6, 12]
    );
    assert_eq!(place("privileged"), json!({ "file": "compose.override.yaml", "line": 3 }));
}

#[test]
fn profiles_and_lists_of_files_mean_what_they_do_to_compose() {
    let project = Project::in_lab();
    project.write("compose.yaml", "services:\n  s: { image: x, user: '${WHO:-a}' }\n  debug: { image: y, profiles: [debug] }\n");
    project
        .write("loose.yaml", "services:\n  s: { privileged: true }\n")
        .write("other.env", "WHO=b");
    assert_eq!(
        project.matrix("list --format json .").json()["targets"].as_array().unwrap().len(),
        1
    );
    project.write("t.toml", "from = { compose = 'compose.yaml', service = 'debug' }");
    assert_eq!(settings(&project, "t.toml")["image"], "y");
    project.write(
        "t.toml",
        "from = { compose = ['compose.yaml', 'loose.yaml'], env_file = 'other.env' }",
    );
    assert_eq!(
        ["privileged", "user"].map(|key| settings(&project, "t.toml")[key].clone()),
        [json!(true), json!("b")]
    );
    assert_eq!(settings(&project, "compose.yaml loose.yaml")["privileged"], true);
    project.write(".env", "COMPOSE_FILE=compose.yaml:loose.yaml\n");
    assert_eq!(settings(&project, "compose.yaml")["privileged"], true);
}

#[test]
fn compose_is_found_as_a_plugin_too_and_else_asked_for() {
    let project = Project::in_lab();
    project.write("compose.yaml", "services: { s: { image: x } }");
    let only_docker = "mkdir -p bin; ln -sf $(command -v docker) bin/; plugin=$(command -v docker-compose); matrix=$(command -v matrix)";
    project
        .shell(&format!("{only_docker}; PATH=$PWD/none $matrix list compose.yaml"))
        .exits(2)
        .says("install the package docker-compose-plugin");
    let install = "mkdir -p ~/.docker/cli-plugins; ln -s $plugin ~/.docker/cli-plugins/";
    project
        .shell(&format!(
            "{only_docker}; {install}; PATH=$PWD/bin $matrix run --dry-run compose.yaml"
        ))
        .exits(0)
        .says("docker run --network default x");
}

#[test]
fn bad_projects_are_refused_with_the_cause() {
    let project = Project::in_lab();
    for (text, cause) in [
        ("services: { s: { image: x, gpus: all } }", "`gpus` may bear on containment"),
        (
            "services: { s: { image: x, deploy: { resources: { reservations: { devices: [{ capabilities: [gpu] }] } } } } }",
            "`deploy.resources.reservations.devices` may bear",
        ),
        (
            "services: { s: { image: x, volumes_from: ['container:db'] } }",
            "`volumes_from` may bear",
        ),
        (
            "services: { s: { image: x } }\nnetworks: { default: { driver: macvlan } }",
            "`networks.default.driver` may bear",
        ),
        ("services: { s: { image: x, cap-drop: [ALL] } }", "cap-drop"),
        ("services: { s: { image: '${LOST:?name it}' } }", "name it"),
        ("services: [", "Compose cannot resolve compose.yaml"),
        ("services: { s: { image: x, profiles: [off] } }", "no service that is switched on"),
    ] {
        project.write("compose.yaml", text).matrix("run compose.yaml").exits(2).says(cause);
    }
    project.write("compose.yaml", "services: { agent: { image: x }, db: { image: x } }");
    for (from, cause) in [
        ("compose = 'compose.yaml', service = 'agnet'", "did you mean `agent`?"),
        ("compose = 'compose.yaml', servce = 'agent'", "did you mean `service`?"),
        ("compose = 'lost.yaml'", "cannot read lost.yaml"),
        ("service = 'agent'", "exactly one of"),
    ] {
        project
            .write("t.toml", format!("from = {{ {from} }}"))
            .matrix("run t.toml")
            .exits(2)
            .says(cause);
    }
}
