//! The targets for what a folder, and the folders below it, configure.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::load::import::found::{self, Found, Kind, Search};
use crate::load::import::request::Request;
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, source};
use crate::model::origin::Origin;

pub struct NewTarget {
    pub key: String,
    /// The inside of its `from`.
    pub from: String,
    pub is_glob: bool,
}

/// A project below this one answers for its own files.
pub fn search(folder: &Path) -> Search {
    let mut search = found::search(folder);
    search.found.retain(|found| {
        let mut between = found.folder.ancestors().take_while(|above| *above != folder);
        !between.any(|above| above.join(PROJECT_FILE).is_file())
    });
    search
}

pub fn of(all: &[Found]) -> Result<Vec<NewTarget>, Problem> {
    let mut targets = Vec::new();
    let mut below = IndexMap::<_, Vec<&Found>>::new();
    for found in all {
        if found.is_below {
            below.entry((&found.kind, glob_for(found))).or_default().push(found);
        } else {
            add_own(&mut targets, found)?;
        }
    }
    for ((kind, glob), alike) in below {
        // A glob would take in files that the search passed over, or that are no manifests.
        if alike.len() > 1 && *kind != Kind::Manifest && found::count(&glob) == alike.len() {
            let top = glob.iter().next().unwrap_or_default().to_string_lossy();
            let name = if top == "*" { source::stem(&alike[0].file) } else { top.into() };
            add(&mut targets, &name, from(kind, &glob)).is_glob = true;
            continue;
        }
        for found in alike {
            let name = [source::shown(&found.folder)].into_iter().chain(found.name());
            add(&mut targets, &Vec::from_iter(name).join("-"), from(kind, &found.file));
        }
    }
    Ok(targets)
}

/// Each service and server of the folder's own gets a table, so that it can be taken out.
fn add_own(targets: &mut Vec<NewTarget>, found: &Found) -> Result<(), Problem> {
    let whole = from(&found.kind, &found.file);
    if let Some(name) = found.name() {
        add(targets, &name, whole);
        return Ok(());
    }
    let request = Request {
        importer: found.kind.importer(),
        files: vec![found.file.clone()],
        ignore: Vec::new(),
        origin: Origin::named("matrix init"),
    };
    let chooser = if found.kind == Kind::Compose { "service" } else { "server" };
    for part in request.read()? {
        add(targets, &part.name, format!("{whole}, {chooser} = {}", quoted(&part.name)));
    }
    Ok(())
}

/// It keeps the first folder, and stands for those that are as deep below that.
fn glob_for(found: &Found) -> PathBuf {
    let folder = PathBuf::from(source::shown(&found.folder));
    let depth = folder.iter().count();
    let mut glob = PathBuf::from_iter(folder.iter().take(usize::from(depth > 1)));
    while glob.iter().count() < depth {
        glob.push("*");
    }
    glob.join(found.file.strip_prefix(&found.folder).unwrap_or(&found.file))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn from(kind: &Kind, file: &Path) -> String {
    let file = quoted(&source::shown(file).replace('$', "$$"));
    match kind {
        Kind::Agent(name) => {
            format!("agent = {}, settings = [{file}], personal = false", quoted(name))
        }
        Kind::Compose => format!("compose = {file}"),
        Kind::Devcontainer => format!("devcontainer = {file}"),
        Kind::Manifest => format!("manifest = {file}"),
        Kind::Mcp => format!("mcp = {file}"),
    }
}

fn add<'a>(targets: &'a mut Vec<NewTarget>, name: &str, from: String) -> &'a mut NewTarget {
    let taken: Vec<_> = targets.iter().map(|target| target.key.as_str()).collect();
    let key = found::unused(&found::plain(name), &taken);
    targets.push(NewTarget { key, from, is_glob: false });
    targets.last_mut().expect("one was just added")
}
