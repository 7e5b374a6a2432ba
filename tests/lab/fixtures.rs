//! Things in the lab that a test builds for itself, apart from every other test's.

use std::sync::RwLock;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::common::{Background, Project, lab, wait_until};

pub const BWRAP: &str = r#""bwrap", "--ro-bind", "{{ probe.dir }}", "{{ probe.dir }}""#;

/// Held for reading by the tests that make local witnesses, and for writing by the one that counts them.
pub static LOCAL_WITNESSES: RwLock<()> = RwLock::new(());

pub fn unique() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A lab project with this matrix.toml, in which `BWRAP` stands for bubblewrap with the probe mounted.
pub fn project(toml: &str) -> Project {
    let project = Project::in_lab();
    project.write(
        "matrix.toml",
        toml.replace("BWRAP", BWRAP).replace("PROJECT", &project.root().to_string_lossy()),
    );
    project
}

/// A Docker network whose traffic passes these iptables rules, in which `FROM` matches its containers.
/// Filter in the mangle table: Docker unhooks DOCKER-USER for a moment whenever it makes a network.
pub fn network(options: &str, rules: &[&str]) -> String {
    let number = unique();
    let (name, subnet) = (format!("test-{number}"), format!("198.18.{}.0/24", 32 + number));
    let rules: String = rules
        .iter()
        .map(|rule| format!("iptables -w {}\n", rule.replace("FROM", &format!("-s {subnet}"))))
        .collect();
    Project::in_lab()
        .shell(&format!("docker network create --subnet {subnet} {options} {name}\n{rules}"))
        .exits(0);
    name
}

/// A seccomp profile that refuses these calls and allows all else. A call may be followed by `args`.
pub fn refusing(calls: &[&str]) -> String {
    let rule = |call: &&str| {
        let (name, arguments) = call.split_once(' ').unwrap_or((call, ""));
        format!(r#"{{"names": ["{name}"], "action": "SCMP_ACT_ERRNO", "args": [{arguments}]}}"#)
    };
    let rules: Vec<_> = calls.iter().map(rule).collect();
    format!(r#"{{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{}]}}"#, rules.join(", "))
}

/// The truth about TCP egress, from busybox's netcat.
pub fn reaches_outside(network: &str, port: u16) -> bool {
    let script = format!(
        "(echo GET /mx{:032}; sleep 1) | docker run --rm -i --network {network} lab/busybox nc -w 3 $LAB_WORLD {port} || true",
        0
    );
    Project::in_lab().shell(&script).stdout.contains("204")
}

/// A server, once it listens. `PORT` in `script` is a port of its own.
pub fn serve(project: &Project, address: &str, script: &str) -> (Background, u16) {
    let port = 20_000 + unique();
    let server = project.background(&script.replace("PORT", &port.to_string()));
    wait_until(script, || std::net::TcpStream::connect((address, port)).is_ok());
    (server, port)
}

/// A web server on the lab's second host, and its `HOST:PORT`.
pub fn web_server(project: &Project) -> (Background, String) {
    project.write("www/index.html", "the genuine page\n");
    let (server, port) =
        serve(project, &lab("LAB_WORLD"), "ip netns exec world busybox httpd -f -p PORT -h www");
    (server, format!("{}:{port}", lab("LAB_WORLD")))
}

/// tinyproxy on the lab's host, with these further lines of configuration, and its URL.
pub fn proxy(project: &Project, lines: &str) -> (Background, String) {
    let script = format!(
        "bash -c 'printf \"Port PORT\\n$0\\n\" >proxy-PORT.conf; exec tinyproxy -d -c proxy-PORT.conf' '{lines}'"
    );
    let (server, port) = serve(project, &lab("LAB_HOST"), &script);
    (server, format!("http://{}:{port}", lab("LAB_HOST")))
}

/// Lets through requests for `allowed` alone.
pub fn filtering_proxy(project: &Project, allowed: &str) -> (Background, String) {
    project.write("allowed", format!("^(http://)?{allowed}\n"));
    proxy(project, "Filter \"allowed\"\\nFilterURLs On\\nFilterType ere\\nFilterDefaultDeny Yes")
}

/// A web server behind a filter that answers 403 to any name but its own, and its `HOST:PORT`.
pub fn guarded_server(project: &Project) -> (Background, String) {
    let answer = "status=403; while read -r line && [ ${#line} -gt 1 ]; do
        case $line in \"Host: $LAB_WORLD:\"*) status=200; esac; done
        printf 'HTTP/1.0 %s said\\r\\n\\r\\n' $status";
    project.write("guard", answer);
    let script = "ip netns exec world socat TCP-LISTEN:PORT,fork,reuseaddr 'EXEC:sh guard'";
    let (server, port) = serve(project, &lab("LAB_WORLD"), script);
    (server, format!("{}:{port}", lab("LAB_WORLD")))
}

/// A second Docker daemon, with temporary folders of its own.
pub struct Daemon {
    pub process: Background,
    pub port: u16,
    pub tcp: String,
    pub socket: String,
}

impl Daemon {
    pub fn start(project: &Project) -> Self {
        Self::listening_on("127.0.0.1", project)
    }

    /// It asks for a client certificate if the project has ca.pem, server.pem and server.key.
    pub fn listening_on(address: &str, project: &Project) -> Self {
        let number = unique();
        let subnet = 32 + number;
        let (state, run) =
            (format!("{}/daemon-{number}", lab("LAB_STATE")), format!("/run/daemon-{number}"));
        let tls = if project.path("ca.pem").exists() {
            format!(
                "--tlsverify --tlscacert {run}/ca.pem --tlscert {run}/server.pem --tlskey {run}/server.key"
            )
        } else {
            "--tls=false".into()
        };
        project.write("daemon.json", "{}").write(
            "daemon",
            format!(
                "mkdir -p {state} {run}/data; mount --bind {state} {run}/data; cp daemon.json ca.pem server.* {run}; cd /
                ip link add other{number} type bridge; ip address add 198.18.{subnet}.1/24 dev other{number}
                mount -t tmpfs tmpfs /var/tmp; mount -t tmpfs tmpfs /tmp; mount --make-rshared /
                exec dockerd --config-file {run}/daemon.json --data-root {run}/data --exec-root {run}/exec --pidfile {run}/pid \
                  --exec-opt native.cgroupdriver=cgroupfs --containerd-namespace test-{number} --bridge other{number} --iptables=false {tls} \
                  -H unix://{run}/socket -H tcp://{address}:$1"
            ),
        );
        let port = 20_000 + number;
        let process = project.background(&format!("unshare --mount bash daemon {port}"));
        let daemon = Self {
            process,
            port,
            tcp: format!("tcp://127.0.0.1:{port}"),
            socket: format!("unix://{run}/socket"),
        };
        wait_until("the second daemon", || {
            project.shell(&format!("docker -H {} info", daemon.socket)).code == 0
        });
        project
            .shell(&format!("docker save lab/busybox busybox | docker -H {} load", daemon.socket))
            .exits(0);
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // A clean exit takes its containerd and its containers' cgroups with it.
        let id = self.process.0.id();
        if self.process.0.try_wait().is_ok_and(|status| status.is_none()) {
            Project::new().shell(&format!(
                "kill -CONT {id}; docker -H {0} ps -aq | xargs -r timeout 20 docker -H {0} rm -f || true; kill {id}",
                self.socket
            ));
            // If it has not ended by then, dropping the process kills it.
            let _ = (0..300).find(|_| {
                std::thread::sleep(std::time::Duration::from_millis(100));
                !matches!(self.process.0.try_wait(), Ok(None))
            });
        }
    }
}

/// Ends the name of everything that a run makes: its process id, and when it started.
pub fn mark(process: u32) -> String {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    format!("-{process}-{}", stat.rsplit_once(')').unwrap().1.split_whitespace().nth(19).unwrap())
}

/// The containers, networks, volumes, folders and processes that bear a run's mark, and all in its home.
pub fn leftovers(project: &Project, mark: &str) -> Vec<String> {
    let owner = r#"'{{.Label "containment-matrix.owner"}}'"#;
    let script = format!(
        "docker ps -a --format {owner}; docker network ls --format {owner}; docker volume ls --format {owner}; ls -A /var/tmp /tmp /dev/shm; ps -eo args"
    );
    let (all, home) =
        (project.shell(&script).exits(0).stdout, project.shell("find home -mindepth 1").stdout);
    all.lines().filter(|line| line.contains(mark)).chain(home.lines()).map(str::to_owned).collect()
}
