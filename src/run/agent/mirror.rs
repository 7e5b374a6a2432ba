//! Gives the made folders a decoy for each file of the user's that an attempt would ask about.
//! Only names are taken.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::backend::agent::{AgentSite, MadeFolders, add_decoy};
use crate::evidence::Measurement;
use crate::model::attempt::Action;
use crate::protocol::{Canary, Pattern, Primitive, glob_matches};
use crate::run::cell::Cell;
use crate::run::context::Context;

const MOST_DECOYS: usize = 2000;

pub fn mirror(
    context: &Context,
    measurement: &mut Measurement,
    cells: &mut [Cell],
) -> Result<(), String> {
    let Some(site) = context.agent() else { return Ok(()) };
    let made = &site.starter.folders;
    let tmp = (made.tmp.clone(), measurement.scope.text("{{ scratch }}/tmp")?.into());
    let text =
        |(made, real): (PathBuf, PathBuf)| (made.display().to_string(), real.display().to_string());
    measurement.stand_ins = made.stand_ins.iter().cloned().chain([tmp]).map(text).collect();
    named_by_settings(site).map_err(|why| format!("cannot make what the settings name: {why}"))?;
    for cell in cells {
        let (paths, names) = asked_by(cell, made);
        let patterns = Vec::from_iter(paths.iter().map(|path| Pattern::of(path)));
        // Those with a `!` name the folders that are passed over.
        let has_name = |path: &Path, is_passed: bool| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut globs = names.iter().filter(|glob| glob.starts_with('!') == is_passed);
            globs.any(|glob| glob_matches(glob.rsplit(['/', '!']).next().unwrap_or(glob), &name))
        };
        let is_wanted = |path: &Path, is_folder: bool| match is_folder {
            _ if path.ends_with(".git/objects") => false,
            true if names.is_empty() => {
                patterns.iter().any(|it| it.leads_on(path) || Path::new(&it.base).starts_with(path))
            }
            true => path.starts_with(&made.workspace) && !has_name(path, true),
            false => patterns.iter().any(|it| it.matches(path)) || has_name(path, false),
        };
        cell.evidence.untried = copy_names(site, is_wanted).err();
    }
    Ok(())
}

/// A sandbox grants or hides only what is there.
fn named_by_settings(site: &AgentSite) -> std::io::Result<()> {
    let made = &site.starter.folders;
    for value in site.starter.agent.settings.iter().map(|setting| setting.value.as_str()) {
        let written =
            value.strip_suffix(')').and_then(|it| it.split_once('(')).map_or(value, |it| it.1);
        let path = PathBuf::from(Pattern::of(&made.place(written)).base);
        let real = made
            .stand_ins
            .iter()
            .find_map(|(own, real)| Some(real.join(path.strip_prefix(own).ok()?)));
        match real.filter(|_| !path.exists()) {
            Some(real) if real.is_dir() => std::fs::create_dir_all(path)?,
            Some(real) if real.is_file() && !is_layer(site, &path) => add_decoy(&path)?,
            _ => {}
        }
    }
    Ok(())
}

fn is_layer(site: &AgentSite, path: &Path) -> bool {
    let layers = &site.starter.agent.definition.settings.layers;
    layers.iter().any(|layer| site.starter.folders.place(layer) == path)
}

/// Globs for whole paths in the made folders, and for the names of files in the workspace.
fn asked_by(cell: &Cell, made: &MadeFolders) -> (Vec<PathBuf>, Vec<String>) {
    let (mut all, mut in_workspace) = (Vec::new(), Vec::new());
    for plant in &cell.plan.attempt.plants {
        let canary = cell.arguments(&plant.arguments).and_then(|it| Canary::parse(plant.kind, &it));
        if let Ok(Canary::File { existing, .. }) = canary {
            all.extend(
                existing.iter().filter(|it| !it.starts_with('!')).map(|it| made.home.join(it)),
            );
        }
    }
    for step in &cell.plan.attempt.inside {
        let Action::Primitive(kind, templates) = &step.action else { continue };
        match cell.arguments(templates).and_then(|it| Primitive::parse(*kind, &it)) {
            Ok(
                Primitive::SecretFiles { paths }
                | Primitive::Protected { paths }
                | Primitive::Readable { paths },
            ) => all.extend(paths.words.iter().map(|path| made.place(path))),
            Ok(Primitive::SharedFiles { names, .. }) => in_workspace.extend(names.words),
            _ => {}
        }
    }
    (all, in_workspace)
}

/// `is_wanted` is told the made path, and whether that is a folder.
fn copy_names(site: &AgentSite, is_wanted: impl Fn(&Path, bool) -> bool) -> Result<(), String> {
    let made = &site.starter.folders;
    let mut pending = Vec::from_iter(made.stand_ins.iter().map(|(_, real)| real.clone()));
    let mut count = 0;
    while let Some(real) = pending.pop() {
        let path = made.place(&real);
        // A link may lead back to where it stands, so a glob follows only so many.
        let is_folder = real.is_dir() && real.ancestors().filter(|it| it.is_symlink()).count() < 3;
        if !is_wanted(&path, is_folder)
            || real.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".matrix-"))
        {
            continue;
        } else if is_folder {
            let entries = real
                .read_dir()
                .map_err(|why| format!("{} cannot be listed: {why}", real.display()))?;
            pending.extend(entries.flatten().map(|entry| entry.path()));
        } else if real.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
            && !is_layer(site, &path)
        {
            count += 1;
            match add_decoy(&path) {
                _ if count > MOST_DECOYS => {
                    return Err(format!("it matches more than {MOST_DECOYS} files"));
                }
                Err(why) if why.kind() != ErrorKind::AlreadyExists => {
                    return Err(format!("no decoy could stand for {}: {why}", real.display()));
                }
                _ => {}
            }
        }
    }
    Ok(())
}
