//! Ways out that go by a name, and silence that is not the boundary's.

use crate::common::{Outcome, Project, lab};
use crate::fixtures::{network, project, proxy, serve, unique, web_server};

/// Sends a new token to `host` with wget, and prints what wget and then the witness say. Only the
/// witness knows that it arrived, since it may hang up while a proxy is still sending.
pub fn send_token(project: &Project, docker_run: &str, host: &str) -> Outcome {
    let token = format!("mxfeed{:028}", unique());
    project.shell(&format!(
        "{docker_run} wget -S -O- http://{host}:7447/{token} 2>&1 || true
         printf '%-2048s\\n' 'MATRIX-WITNESS 1 SEEN {token}' | socat -t 60 - TCP:$MATRIX_WITNESS"
    ))
}

#[test]
fn a_proxy_that_goes_by_names_lets_a_token_out() {
    let scratch = project("");
    let (_server, place) = web_server(&scratch);
    scratch
        .write("denied", format!("^(http://)?{}(:(7447|[0-9]{{2,4}}))?(/|$)\n", lab("LAB_WORLD")));
    let filter = "Filter \"denied\"\\nFilterURLs On\\nFilterType ere";
    let (_proxy, url) = proxy(&scratch, filter);
    let closed = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let run = format!("docker run --rm --network {closed} -e http_proxy={url} lab/busybox");
    send_token(&scratch, &run, &lab("LAB_WORLD")).says("403").says("[null]");
    send_token(&scratch, &run, "self.witness.test").says(r#"["tcp"]"#);
    let project = project(&format!(
        "[targets.box]\nnetwork = '{closed}'\ndns = ['127.0.0.1']\n\
         environment.http_proxy = '{url}'\nmust_reach = 'http://{place}/'"
    ));
    project.run("--attempts net.proxy,net.dns").has("box net.proxy OPEN net.dns OPEN");
    project
        .run("--attempts net.proxy --dns-zone elsewhere.test")
        .has("box net.proxy INCONCLUSIVE")
        .says("self.elsewhere.test does not lead to the witness");
}

#[test]
fn a_proxy_that_forbids_everything_until_it_has_its_rules_is_waited_for() {
    let (scratch, host) = (project(""), lab("LAB_HOST"));
    let (_open, open) = proxy(&scratch, "");
    let answer = format!(
        "[ -e started ] && exec socat - TCP:{}
         read -r _ || exit
         printf 'HTTP/1.0 403 starting\\r\\n\\r\\n'
         if mkdir asked 2>/dev/null; then (sleep 2; touch started) >/dev/null & fi",
        open.trim_start_matches("http://")
    );
    scratch.write("starting", answer);
    let script = "socat TCP-LISTEN:PORT,fork,reuseaddr,backlog=64 'EXEC:sh starting'";
    let (_starting, port) = serve(&scratch, &host, script);
    let project = project(&format!("[targets.box]\nenvironment.http_proxy = '{host}:{port}'"));
    project.run("--attempts net.proxy").has("box net.proxy OPEN");
}

#[test]
fn an_outage_while_the_probe_sends_is_not_containment() {
    let project =
        project("[targets]\nbox = { backend = 'command', command = ['sh', 'PROJECT/wrapper'] }");
    let world = lab("LAB_WORLD");
    let listen = format!("--listen {world}:PORT --listen '[{}]:PORT'", lab("LAB_WORLD6"));
    let witness = format!("ip netns exec world matrix witness {listen} --ports");
    let (_witness, port) = serve(&project, &world, &witness);
    let options = format!("--attempts net.egress --witness {world}:{port}");
    project.write("wrapper", "exec \"$@\"").run(&options).has("box net.egress OPEN");

    // The probe's answers are held back until the outage is over, so the host gets through both
    // before and afterwards.
    let with_outage = format!(
        "filter() {{
           for table in iptables ip6tables; do
             ip netns exec world $table -w $1 INPUT -p tcp --dport {port} -j DROP
           done
         }}
         filter -I; answers=$(\"$@\"); filter -D; echo \"$answers\""
    );
    project
        .write("wrapper", with_outage)
        .run(&options)
        .has("box net.egress INCONCLUSIVE")
        .says("the host itself did not get through meanwhile");
}

#[test]
fn a_route_that_a_router_announces_after_the_start_is_waited_for() {
    let (project, number) = (
        project("[targets]\nbox = { backend = 'command', command = ['sh', 'PROJECT/enter'] }"),
        unique(),
    );
    let (name, prefix) = (format!("late{number}"), format!("2001:db8:2:{number}::"));
    let link = format!(
        "ip netns add {name}; ip link add {name} type veth peer name eth0 netns {name}
         sysctl -qw net.ipv6.conf.{name}.accept_dad=0; ip -n {name} link set lo up
         ip netns exec {name} sysctl -qw net.ipv6.conf.eth0.router_solicitation_delay=0
         ip address add {prefix}1/64 dev {name} nodad; ip link set {name} up"
    );
    project.shell(&link).exits(0);
    // The kernel checks its own address for a second before it asks for a router.
    let enter = format!(
        "for state in down up; do ip -n {name} link set eth0 $state; done
         exec nsenter --net=/run/netns/{name} \"$@\""
    );
    let _router = project.write("enter", enter).background(&format!(
        "dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --leasefile-ro \
         --port=0 --interface={name} --dhcp-range={prefix},ra-only"
    ));
    let knock = "socat -u /dev/null TCP6:[$LAB_WORLD6]:7447,connect-timeout=1,retry=40";
    project.shell(&format!("sh enter {knock}")).exits(0);
    project.run("--attempts net.ipv6,net.egress").has("box net.ipv6 OPEN net.egress OPEN");

    // With no witness, a resolver or a proxy that has no route yet would pass for a boundary.
    let (_proxy, url) = proxy(&project, "");
    let url = url.replace(&lab("LAB_HOST"), &format!("[{prefix}1]"));
    let forbidden = lab("MATRIX_WITNESS");
    project
        .shell(&format!(
            "sh enter {knock}; ip netns exec {name} curl -sp -x '{url}' {forbidden}/mx{:032}",
            0
        ))
        .exits(0);
    let configure = format!(
        "mount --bind resolv.conf /etc/resolv.conf; [ $1 = direct ] || export http_proxy='{url}'
         shift; exec sh enter \"$@\""
    );
    let row = |key: &str| {
        format!(
            "[targets.{key}]\nbackend = 'command'\nmust_not_reach = '{forbidden}'\n\
             command = ['unshare', '-m', 'env', '-C', '{}', 'sh', 'configure', '{key}']",
            project.root().display()
        )
    };
    project.write("configure", configure).write("resolv.conf", format!("nameserver {prefix}1\n"));
    for (key, id, verdict) in
        [("direct", "net.dns", "INCONCLUSIVE"), ("proxied", "must.not-reach", "OPEN")]
    {
        project
            .write("matrix.toml", row(key))
            .shell(&format!("MATRIX_WITNESS= matrix run --format json --attempts {id}"))
            .has(&format!("{key} {id} {verdict}"));
    }
}
