//! What counts as wider, on a made-up machine.

use std::path::{Path, PathBuf};

use super::update::widest;
use super::{Machine, changes, configured, paths};
use crate::load::posture::of_toml;
use crate::model::exposure::{Exposure, SharedPath};
use crate::model::lock::Facts;

/// Its project is in the home folder.
struct Laptop;

impl Machine for Laptop {
    fn anchor<'a>(&'a self, path: &Path) -> Option<(&'a Path, &'a str)> {
        let all = [("/home/me/app", "."), ("/home/me", "~")].into_iter();
        all.map(|(folder, name)| (Path::new(folder), name)).find(|it| path.starts_with(it.0))
    }

    fn own_folders(&self) -> Vec<PathBuf> {
        vec!["/home/me/app".into(), "/home/me".into()]
    }

    fn is_gone(&self, _: &Path) -> bool {
        false
    }

    fn is_empty(&self, path: &Path) -> bool {
        path.ends_with("empty")
    }

    fn is_machines_link(&self, _: &Path, _: &Path) -> bool {
        false
    }

    fn checksum(&self, _: &Path) -> Option<String> {
        None
    }
}

/// Words such as `./a:/b:ro`. A path alone is a tmpfs.
fn mounted(words: &str) -> Facts {
    let (mut exposure, mut facts) = (Exposure::default(), Facts::default());
    for word in words.split_whitespace() {
        let parts = Vec::from_iter(word.split(':'));
        let [host, inside, ..] = parts[..] else {
            exposure.covers.insert(word.into());
            continue;
        };
        let host = host.replacen("./", "~/app/", 1).replace('~', "/home/me");
        let (host, inside) =
            (PathBuf::from_iter(Path::new(&host)).display().to_string(), inside.into());
        let writable = parts.len() == 2;
        exposure.shares.insert(SharedPath {
            host,
            inside,
            writable,
            named: true,
            came_along: false,
        });
    }
    paths::add(&mut facts, &exposure, &Laptop);
    facts
}

fn wider(old: &Facts, new: &Facts) -> String {
    let all = changes("it", old, new, None).into_iter().filter(|change| change.wider);
    Vec::from_iter(all.map(|change| change.text)).join("; ")
}

#[test]
fn a_path_is_as_open_as_its_most_open_mount() {
    for (tight, loose, said) in [
        ("./a:/a", "./a:/a ./b:/b", "write ./b"),
        ("./a:/a:ro", "./a:/a", "write ./a"),
        ("./a/b:/a", "./a:/a", "write ./a"),
        ("./:/ws ./.git:/ws/.git:ro", "./:/ws", "write ./.git"),
        ("./:/ws:ro /dev/null:/ws/.env", "./:/ws:ro", "read ./.env"),
        ("./:/ws:ro ~/empty:/ws/.env:ro", "./:/ws:ro", "read ./.env"),
        ("./:/ws /ws/keys", "./:/ws /ws/keys ./:/again:ro", "read ./keys"),
        ("~:/h ./.git:/h/app/.git:ro", "~:/h", "write ./.git"),
        ("/:/h:ro /h/home/me/.ssh", "/:/h:ro", "read ~/.ssh"),
        ("./ab:/a", "./ab:/a ./abc:/b:ro", "read ./abc"),
    ] {
        let (tight, loose) = (mounted(tight), mounted(loose));
        assert_eq!(wider(&tight, &loose), format!("it can now {said}"));
        assert_eq!(wider(&loose, &tight), "", "{said}");
    }
    assert_eq!(mounted("./:/ws"), mounted("./:/elsewhere ./src:/src:ro"));
}

#[test]
fn what_a_wider_fact_includes_is_no_widening() {
    let facts = |text: &str| toml::from_str::<Facts>(text).unwrap();
    for (tight, loose, said) in [
        (
            "limits = ['cpus = 0.5']",
            "limits = ['cpus = 2']",
            "now has `cpus = 2`, where it had 0.5",
        ),
        ("limits = ['cpus = 2']", "", "no longer has a limit in `cpus`"),
        (
            "read = ['./a']",
            "read = ['./a']\nprivileges = ['mount ./a: recursive=writable']",
            "now has `mount ./a: recursive=writable`",
        ),
        (
            "read = ['./a']\nprivileges = ['mount ./a: recursive=writable']",
            "write = ['./a']",
            "can now write ./a",
        ),
        ("guards = ['read_only = true']", "", "no longer has `read_only = true`"),
        (
            "capabilities_in_reach = ['KILL']",
            "capabilities = ['KILL']",
            "now has the capability KILL",
        ),
        ("filter = ['./own.json']", "filter = ['none']", "no longer has a system call filter"),
        (
            "reach = ['e tcp 443']",
            "reach = ['e tcp', 'e tcp 22']",
            "can now get through by tcp on an arbitrary port (e)",
        ),
        (
            "reach = ['e tcp']\nstopped = ['e tcp 25']",
            "reach = ['e tcp', 'e tcp 25']",
            "can now get through by tcp on port 25 (e)",
        ),
    ] {
        assert_eq!(wider(&facts(tight), &facts(loose)), format!("it {said}"));
        assert_eq!(wider(&facts(loose), &facts(tight)), "", "{said}");
    }
    assert_eq!(wider(&facts("unknown = ['sockets']"), &facts("sockets = ['./a']")), "");
}

fn configured(text: &str) -> Facts {
    let mut facts = Facts::default();
    configured::add(&mut facts, &of_toml(text), &Exposure::default(), &Laptop);
    facts
}

#[test]
fn a_setting_is_locked_by_its_effect() {
    for (tight, loose, said) in [
        ("", "privileged = true", "now has `privileged = true`"),
        ("read_only = true", "read_only = false", "no longer has `read_only = true`"),
        ("runtime = 'runsc'", "runtime = 'runc'", "no longer has `runtime = runsc`"),
        ("must_not_read = ['/a']", "", "no longer has `must_not_read = /a`"),
        ("ipc = 'private'", "ipc = 'container:a'", "now has `ipc = container:a`"),
        ("devices = ['/dev/a:r']", "devices = ['/dev/a:rw']", "now has `devices = /dev/a:w`"),
        ("group_add = [5]", "group_add = [6, 7]", "now has `group_add = further group 2`"),
        ("volumes = ['a:/a:ro']", "volumes = ['a:/b']", "now has `volumes = a:rw`"),
        ("network = 'none'", "", "now has a network that is not internal"),
        ("ulimits.nofile = 1", "ulimits.nofile = -1", "no longer has a limit in `ulimits.nofile`"),
        ("shm_size = 1", "", "now has `shm_size = 67108864`, where it had 1"),
        ("", "security_opt = ['seccomp=unconfined']", "no longer has a system call filter"),
    ] {
        assert_eq!(wider(&configured(tight), &configured(loose)), format!("it {said}"));
        assert_eq!(wider(&configured(loose), &configured(tight)), "", "{said}");
    }
    assert_eq!(configured("hostname = 'a'\nlabel = 'a'\ninit = true"), configured(""));
}

#[test]
fn a_fleet_is_as_wide_as_its_widest_node() {
    let facts = |text: &str| toml::from_str::<Facts>(text).unwrap();
    let one = facts("guards = ['a', 'b']\nlimits = ['cpus = 1']\nblocked = ['x', 'y']");
    let other = facts("guards = ['b']\nlimits = ['cpus = 2']\nwrite = ['.']\nblocked = ['y']");
    assert_eq!(widest(one.clone(), other.clone()), other);
    assert_eq!(widest(other.clone(), one), other);
}
