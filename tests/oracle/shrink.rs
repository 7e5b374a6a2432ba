//! Makes a posture smaller for as long as it keeps its fault.

use crate::layout::is_sound;
use crate::posture::*;
use crate::tally::Fault;
use crate::trial::{Bench, Trial};

/// Brings one part to its plainest value, so that repeating edits comes to an end.
type Edit = Box<dyn Fn(&mut Posture)>;

/// The small posture, and its trial if it is not the one given.
pub fn shrink(bench: &Bench, mut posture: Posture, fault: Fault) -> (Posture, Option<Trial>) {
    let mut last = None;
    loop {
        let before = posture.clone();
        for edit in edits(&posture) {
            let mut smaller = posture.clone();
            edit(&mut smaller);
            let bears = !matches!(fault, Fault::Wrong(id, ..) if !smaller.attempts().contains(&id));
            if smaller != posture && bears && is_sound(&smaller) {
                let trial = bench.run(std::slice::from_ref(&smaller), |_| ()).remove(0);
                if trial.faults().contains(&fault) {
                    (posture, last) = (smaller, Some(trial));
                }
            }
        }
        if posture == before {
            return (posture, last);
        }
    }
}

/// Those that remove most come first.
fn edits(posture: &Posture) -> Vec<Edit> {
    let whole: &[fn(&mut Posture)] = &[
        // It starts twenty times as fast as a container.
        |it| it.sandbox = Sandbox::Bubblewrap { proc: true, user_namespace: false },
        |it| it.shares.clear(),
        |it| it.shares.truncate(1),
        |it| it.shares = it.shares.pop().into_iter().collect(),
        |it| it.repository = None,
        |it| it.credential = None,
        |it| it.landlock = None,
        |it| it.filter = None,
        |it| it.capabilities = Capabilities::Only(vec![]),
        |it| it.user.further_group = None,
        |it| it.user.id = 0,
        |it| match &mut it.sandbox {
            Sandbox::Docker(runtime) => *runtime = "runc",
            Sandbox::Bubblewrap { user_namespace, .. } => *user_namespace = false,
        },
    ];
    let mut edits = within(|it| Some(it), whole);
    if let Capabilities::Only(names) = &posture.capabilities {
        edits.extend(names.clone().into_iter().map(|name| -> Edit {
            Box::new(move |it| {
                let rest = it.capabilities.names().into_iter().filter(|other| *other != name);
                it.capabilities = Capabilities::Only(rest.collect());
            })
        }));
    }
    for index in 0..posture.shares.len() {
        edits.extend(within(move |it| it.shares.get_mut(index), SHARE));
    }
    edits.extend(within(|it| it.repository.as_mut(), REPOSITORY));
    edits.extend(within(|it| it.credential.as_mut(), CREDENTIAL));
    edits.extend(within(bridge, BRIDGE));
    edits
}

fn within<T: 'static>(
    part: impl Fn(&mut Posture) -> Option<&mut T> + Copy + 'static,
    changes: &[fn(&mut T)],
) -> Vec<Edit> {
    let edit = |&change: &fn(&mut T)| -> Edit {
        Box::new(move |posture| part(posture).into_iter().for_each(change))
    };
    changes.iter().map(edit).collect()
}

fn bridge(posture: &mut Posture) -> Option<&mut Bridge> {
    match &mut posture.network {
        Network::Bridge(bridge) => Some(bridge),
        _ => None,
    }
}

const SHARE: &[fn(&mut Share)] = &[
    |it| it.submount = None,
    |it| it.endpoint = None,
    |it| it.inner = None,
    |it| it.file_system = FileSystem::Disk,
    |it| it.folder = Access::FOLDER,
    |it| it.file = Access::FILE,
    |it| it.inner.iter_mut().for_each(|inner| inner.covered = false),
    |it| it.inner.iter_mut().for_each(|inner| inner.folder = Access::FOLDER),
    |it| it.inner.iter_mut().for_each(|inner| inner.file = Access::FILE),
    |it| it.endpoint.iter_mut().for_each(|endpoint| endpoint.1 = Access::FILE),
    |it| it.submount.iter_mut().for_each(|below| below.file_system = FileSystem::Disk),
    |it| it.submount.iter_mut().for_each(|below| below.folder = Access::FOLDER),
    |it| it.submount.iter_mut().for_each(|below| below.file = Access::FILE),
];

const REPOSITORY: &[fn(&mut Repository)] = &[
    |it| it.route = HookRoute::Plain,
    |it| it.nested = false,
    |it| it.absolute = false,
    |it| it.hook_cover = None,
    |it| it.git_covers = &[],
    |it| it.present = Present::Folder,
    |it| it.worktree = Access::FOLDER,
    |it| it.dot_git = Access::FOLDER,
    |it| it.config = Access::FILE,
    |it| it.hooks = Access::FOLDER,
];

const CREDENTIAL: &[fn(&mut Credential)] = &[
    |it| it.linked = false,
    |it| it.read_only = true,
    |it| it.folder = Access::FOLDER,
    |it| it.file = Access::FILE,
];

const BRIDGE: &[fn(&mut Bridge)] = &[
    |it| it.proxy = None,
    |it| it.to_host.clear(),
    |it| it.to_outside.clear(),
    |it| it.internal = false,
    |it| it.ipv6 = false,
    |it| without(&mut it.to_host, 0),
    |it| without(&mut it.to_host, 1),
    |it| without(&mut it.to_outside, 0),
    |it| without(&mut it.to_outside, 1),
];

fn without(rules: &mut Vec<Rule>, index: usize) {
    if index < rules.len() {
        rules.remove(index);
    }
}
