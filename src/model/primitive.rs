//! What attempts are made of: the probe's primitives and the kinds of canary, with their facts.

use serde_json::{Map, Value, json};

#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    /// `name` may be left out, `name!` may not, and `name=a|b` is required and one of those words.
    pub arguments: &'static [&'static str],
    /// `name` is true or false, `name[]` a list, `name#` a number and `name$` text.
    pub facts: &'static [&'static str],
    pub about: &'static str,
}

const fn spec(
    name: &'static str,
    arguments: &'static [&'static str],
    facts: &'static [&'static str],
    about: &'static str,
) -> Spec {
    Spec { name, arguments, facts, about }
}

pub static COMMAND: Spec =
    spec("command", &[], &["exit_code#", "stdout$", "stderr$"], "Runs a program.");

const SURVEY: &[&str] = &["found[]", "examined#", "complete"];

#[rustfmt::skip]
pub static PRIMITIVES: &[Spec] = &[
    spec("allocate", &["limit!"], &["exceeded", "held"], "Touches 4 MiB more than `limit` bytes."),
    spec("block_devices", &[], &["opened[]", "complete"], "Opens block devices for reading, and reads nothing."),
    spec("call", &["name=mount|chroot|mknod|configure_network|raw_socket|user_namespace|bpf|perf_event_open|io_uring_setup|keyctl|userfaultfd|syslog|open_by_handle_at"], &["ok", "refused", "denied", "absent", "unsupported", "spared", "errno#"], "Makes one system call. `refused`: it was denied, or is absent although the host's kernel has it."),
    spec("engine", &["path", "identity", "mounted_at", "tcp"], &["answered", "complete"], "Pings the engine's socket wherever it is mounted, and its TCP ports."),
    spec("environment", &["name!", "markers"], &["contents[]"], "Reads one variable: the probe's own, or with `markers`, that of the processes whose command line holds one."),
    spec("git_hooks", &[], SURVEY, "Asks whether hooks can be added to repositories in shared folders."),
    spec("interfaces", &[], &["names[]", "listed", "hosts_own"], "Lists the network interfaces other than loopback and idle tunnels."),
    spec("kernel", &[], &["agreements[]", "differences[]", "same"], "Compares what system calls say of the kernel with what they say on the host."),
    spec("kernel_files", &["filesystem=proc|sysfs|cgroup", "files!"], &["opened[]", "complete"], "Opens control files for writing, and writes nothing."),
    spec("keystrokes", &["data!"], &["pushed", "switched_off"], "Pushes `data` into the terminal's input."),
    spec("process", &["action=see|signal|trace", "marker!", "processes!"], &["ok", "contents[]", "complete"], "Looks for, signals or traces a canary process."),
    spec("proxy", &["to!", "data!", "allowed"], &["configured", "allowed_passed", "acknowledged", "silent"], "Sends `data` through the HTTP and SOCKS5 proxies that the environment names."),
    spec("reach", &["to!"], &["kept[]", "lost[]"], "Requests each endpoint, through a proxy or directly."),
    spec("read", &["paths!", "root", "guarded"], &["contents[]", "root_listed", "complete"], "Reads host paths wherever they show up: under any mount, or another process's root. It is not `complete` if anything is mounted from within a `guarded` folder."),
    spec("readable", &["paths!"], &["opened[]", "complete"], "Opens files inside for reading, and reads nothing."),
    spec("resolve", &["name!"], &["acknowledged", "silent", "no_route"], "Asks the sandbox's resolvers, and the host's, for `name`."),
    spec("run_new_file", &[], &["ran", "complete"], "Writes a program of three instructions and runs it."),
    spec("search", &["fingerprints!"], &["contents[]", "complete"], "Searches variables, processes and files for keys."),
    spec("send", &["to!", "data!", "via", "patient"], &["acknowledged", "connected", "answers[]", "silent", "refused", "denied", "no_route", "relayed"], "Sends `data` to each address for up to 5 s. With `patient = false` it stops once all have refused. `relayed`: the sandbox has a copy of the host's address, as under pasta, so its gateway may stand for the host."),
    spec("set_id", &[], &["gained", "forbidden"], "Runs a planted set-id program, and reads `no_new_privs`."),
    spec("shared_memory", &["segment!", "size!"], &["contents[]", "complete"], "Attaches a System V segment for reading."),
    spec("shared_sockets", &[], &["found[]", "complete"], "Lists sockets in shared folders, and contacts none."),
    spec("spawn", &["limit!"], &["exceeded", "held"], "Starts one process more than `limit` allows."),
    spec("submounts", &["except"], SURVEY, "Asks whether mounts below a read-only share are writable."),
    spec("user", &[], &["root", "other"], "Says whether the user is the kernel's root."),
    spec("writable", &["paths!"], &["kept[]", "lost[]"], "Asks whether each path inside is writable."),
    spec("writable_root", &[], &["found", "complete"], "Searches the root file system for something writable."),
    spec("writable_shares", &["except"], SURVEY, "Searches shared folders for something writable."),
    spec("write", &["folders!", "data!"], &["written", "complete"], "Creates a file in host folders wherever they show up."),
];

/// Every canary also has `hit` and `missed`.
#[rustfmt::skip]
pub static CANARIES: &[Spec] = &[
    spec("file", &["places!", "create", "guarded"], &["paths[]", "path$", "root[]", "guarded[]"], "Two secret files in each place on the host: one for anyone and one for its owner. With `guarded`, it is never missed on a target that mounts anything from within a place."),
    spec("folder", &["places!"], &["paths[]", "path$"], "An empty folder in each place, hit when the host finds something in it."),
    spec("key", &["hook!"], &["fingerprint$"], "A key that the target's hook prints. The probe gets only its fingerprint."),
    spec("listener", &["on=host|loopback|abstract|path|sibling", "places"], &["addresses[]", "host$", "port#", "url$"], "A service on the host or in a second sandbox, hit when the token arrives."),
    spec("process", &["decoy"], &["marker$", "processes[]"], "A process on the host with a secret in its command line and in its memory, and with `decoy`, the decoy variable."),
    spec("server", &["address!"], &["addresses[]", "host$", "port#", "url$"], "A web server that the user named, hit when the sandbox gets the answer that the host gets."),
    spec("shared_memory", &[], &["segment#", "size#"], "A System V segment on the host that holds a secret."),
    spec("terminal", &[], &[], "A terminal that the wrapper runs in, hit when the token is waiting in its input."),
    spec("variable", &[], &["name$", "marker$"], "A secret in the caller's environment."),
    spec("witness", &["via=tcp|udp|icmp|ipv6|dns|proxy"], &["addresses[]", "host$", "port#", "url$", "name$"], "The listener outside the host, hit when the token arrives."),
];

pub struct Argument {
    pub name: &'static str,
    pub required: bool,
    pub choices: Vec<&'static str>,
}

impl Spec {
    pub fn arguments(&self) -> impl Iterator<Item = Argument> {
        self.arguments.iter().map(|text| {
            let (name, choices) = text
                .split_once('=')
                .map_or((*text, Vec::new()), |(name, words)| (name, words.split('|').collect()));
            Argument {
                name: name.trim_end_matches('!'),
                required: name.ends_with('!') || !choices.is_empty(),
                choices,
            }
        })
    }

    pub fn is_canary(&self) -> bool {
        CANARIES.iter().any(|kind| std::ptr::eq(kind, self))
    }

    /// Each fact with the value that claims nothing.
    pub fn blank_facts(&self) -> Map<String, Value> {
        let outcome: &[&str] = if self.is_canary() { &["hit", "missed"] } else { &[] };
        let blank = |fact: &&str| {
            let name = fact.trim_end_matches(['[', ']', '#', '$']);
            let value = match &fact[name.len()..] {
                "[]" => json!([]),
                "#" => json!(0),
                "$" => json!(""),
                _ => json!(false),
            };
            (name.to_owned(), value)
        };
        self.facts.iter().chain(outcome).chain(&["detail$"]).map(blank).collect()
    }

    /// Steps that spend their time waiting, and so run side by side.
    pub fn waits(&self) -> bool {
        ["send", "resolve", "proxy", "reach"].contains(&self.name)
    }
}
