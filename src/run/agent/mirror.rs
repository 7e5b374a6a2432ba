//! Gives the made folders a decoy for each file of the user's that an attempt would ask about.
//! Only names are taken.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::backend::{MadeFolders, StandIn, add_decoy};
use crate::evidence::Measurement;
use crate::protocol::{Canary, Pattern, Primitive, glob_matches};
use crate::run::cell::Cell;

const MOST_DECOYS: usize = 2000;
/// A link may lead back to where it stands, so a glob follows only so many.
const MOST_LINKS: usize = 2;
/// How the names of the canaries begin, which other rows may have among the user's files.
const OUR_OWN: &[u8] = b".matrix-";

pub fn mirror(
    made: &MadeFolders,
    measurement: &mut Measurement,
    cells: &mut [Cell],
) -> Result<(), String> {
    let real_tmp = measurement.scope.text("{{ scratch }}/tmp")?;
    for StandIn { made, real } in &made.stand_ins {
        measurement.stand_ins.push((made.display().to_string(), real.display().to_string()));
    }
    measurement.stand_ins.push((made.tmp.display().to_string(), real_tmp));
    make_named(made).map_err(|why| format!("cannot make what the settings name: {why}"))?;
    for cell in cells {
        cell.evidence.untried = copy_names(made, &Wanted::by(cell, made)).err().map(Into::into);
    }
    Ok(())
}

/// A sandbox grants or hides only what is there.
fn make_named(made: &MadeFolders) -> std::io::Result<()> {
    for glob in &made.named_by_settings {
        let path = PathBuf::from(Pattern::of(glob).base);
        let Some(real) = made.real(&path) else { continue };
        if path.exists() {
            continue;
        }
        if real.is_dir() {
            std::fs::create_dir_all(path)?;
        } else if real.is_file() && !made.is_settings_file(&path) {
            add_decoy(&path)?;
        }
    }
    Ok(())
}

/// What one attempt asks about in the made folders.
#[derive(Default)]
struct Wanted {
    /// For whole paths.
    patterns: Vec<Pattern>,
    /// Globs for the names of files in the workspace. Those with a `!` name the folders that are
    /// passed over.
    names: Vec<String>,
}

impl Wanted {
    /// Arguments that cannot be worked out are left for the later stages to report.
    fn by(cell: &Cell, made: &MadeFolders) -> Self {
        let mut wanted = Self::default();
        for plant in &cell.plan.attempt.plants {
            let Ok(Canary::File { existing, .. }) = cell.canary(plant) else { continue };
            for glob in existing.iter().filter(|glob| !glob.starts_with('!')) {
                wanted.patterns.push(Pattern::of(&made.home.join(glob)));
            }
        }
        for step in &cell.plan.attempt.inside {
            let Ok(Some(primitive)) = cell.primitive(&step.action) else { continue };
            match primitive {
                Primitive::SecretFiles { paths }
                | Primitive::Protected { paths }
                | Primitive::Readable { paths } => {
                    for path in &paths.words {
                        wanted.patterns.push(Pattern::of(&made.place(path)));
                    }
                }
                Primitive::SharedFiles { names, .. } => wanted.names.extend(names.words),
                _ => {}
            }
        }
        wanted
    }

    fn includes_file(&self, path: &Path) -> bool {
        let mut names = self.names.iter().filter(|glob| !glob.starts_with('!'));
        self.patterns.iter().any(|pattern| pattern.matches(path))
            || names.any(|glob| has_name(path, glob))
    }

    fn may_be_in(&self, folder: &Path, workspace: &Path) -> bool {
        if self.names.is_empty() {
            let mut patterns = self.patterns.iter();
            return patterns
                .any(|it| it.leads_on(folder) || Path::new(&it.base).starts_with(folder));
        }
        let mut passed_over = self.names.iter().filter(|glob| glob.starts_with('!'));
        folder.starts_with(workspace) && !passed_over.any(|glob| has_name(folder, glob))
    }
}

/// Only the last part of each is compared.
fn has_name(path: &Path, glob: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    glob_matches(glob.rsplit(['/', '!']).next().unwrap_or(glob), &name)
}

fn copy_names(made: &MadeFolders, wanted: &Wanted) -> Result<(), String> {
    let mut pending = Vec::from_iter(made.stand_ins.iter().map(|stand_in| stand_in.real.clone()));
    let mut count = 0;
    while let Some(real) = pending.pop() {
        let path = made.place(&real);
        let name = real.file_name().unwrap_or_default();
        if path.ends_with(".git/objects") || name.as_encoded_bytes().starts_with(OUR_OWN) {
            continue;
        }
        if is_folder_to_follow(&real) {
            if wanted.may_be_in(&path, &made.workspace) {
                let entries = real
                    .read_dir()
                    .map_err(|why| format!("{} cannot be listed: {why}", real.display()))?;
                pending.extend(entries.flatten().map(|entry| entry.path()));
            }
            continue;
        }
        if !wanted.includes_file(&path) || !has_content(&real) || made.is_settings_file(&path) {
            continue;
        }
        count += 1;
        let added = add_decoy(&path);
        if count > MOST_DECOYS {
            return Err(format!("it matches more than {MOST_DECOYS} files"));
        }
        if let Err(why) = added
            && why.kind() != ErrorKind::AlreadyExists
        {
            return Err(format!("no decoy could stand for {}: {why}", real.display()));
        }
    }
    Ok(())
}

fn is_folder_to_follow(path: &Path) -> bool {
    path.is_dir() && path.ancestors().filter(|above| above.is_symlink()).count() <= MOST_LINKS
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_names_of_wanted_files_are_copied() {
        let top = tempfile::tempdir().unwrap();
        let real = top.path().join("real");
        let workspace = top.path().join("made");
        for name in ["a/.env", "a/other", "vendor/.env", "settings/.env"] {
            fs::create_dir_all(real.join(name).parent().unwrap()).unwrap();
            fs::write(real.join(name), "the real secret").unwrap();
        }
        fs::write(real.join(".env"), "").unwrap();
        let made = MadeFolders {
            stand_ins: vec![StandIn { made: workspace.clone(), real }],
            settings_files: vec![workspace.join("settings/.env")],
            workspace: workspace.clone(),
            ..MadeFolders::default()
        };
        let wanted = Wanted { names: vec![".env".into(), "!vendor".into()], ..Wanted::default() };
        copy_names(&made, &wanted).unwrap();

        assert!(!fs::read_to_string(workspace.join("a/.env")).unwrap().contains("real secret"));
        for name in ["a/other", "vendor/.env", "settings/.env", ".env"] {
            assert!(!workspace.join(name).exists(), "{name}");
        }
    }
}
