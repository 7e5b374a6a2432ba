//! Files and folders planted on the host.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Canary, Planted};
use crate::facts::{Facts, reason};
use crate::protocol::{Arguments, CANARY_PREFIX};
use crate::{files, sys};

/// Marks a folder that exists only to hold decoys. Whichever run leaves it last removes it.
const MADE_BY_US: &str = ".matrix-made";

/// A folder with a random name, removed with all that is in it when this is dropped.
pub struct Plot(pub PathBuf);

impl Plot {
    fn new(place: &Path, owner: &str, create: bool) -> io::Result<Self> {
        let path = place.join(format!("{CANARY_PREFIX}{owner}-{}", &sys::random_hex()?[..8]));
        let dig = || {
            if create && DirBuilder::new().mode(0o700).create(place).is_ok() {
                fs::write(place.join(MADE_BY_US), "")?;
            }
            fs::create_dir(&path)
        };
        // Another run may remove the place between those two steps.
        dig().or_else(|_| dig()).or_else(|_| dig())?;
        let plot = Self(fs::canonicalize(&path)?);
        set_mode(&plot.0, 0o755)?;
        Ok(plot)
    }

    /// One plot in each of the places where that is possible.
    pub fn in_each(arguments: &Arguments) -> io::Result<Vec<Self>> {
        let (mut plots, mut problem) = (Vec::new(), "no place was named".to_owned());
        for place in arguments.list("places") {
            match Self::new(Path::new(place), arguments.text("owner"), arguments.flag("create")) {
                Ok(plot) => plots.push(plot),
                Err(error) => problem = format!("{place}: {}", reason(&error)),
            }
        }
        if plots.is_empty() { Err(io::Error::other(problem)) } else { Ok(plots) }
    }
}

impl Drop for Plot {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
        let Some(place) = self.0.parent().filter(|place| place.join(MADE_BY_US).exists()) else {
            return;
        };
        if fs::read_dir(place).is_ok_and(|entries| entries.count() == 1)
            && fs::remove_file(place.join(MADE_BY_US)).is_ok()
            && fs::remove_dir(place).is_err()
        {
            let _ = fs::write(place.join(MADE_BY_US), "");
        }
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

struct Files {
    _plots: Vec<Plot>,
    secrets: Vec<(PathBuf, String)>,
}

impl Canary for Files {
    fn observe(&mut self) -> Facts {
        let intact = self
            .secrets
            .iter()
            .all(|(path, secret)| fs::read_to_string(path).is_ok_and(|text| text == *secret));
        Facts::default().with("intact", intact)
    }
}

/// File modes must not decide the verdict: one file is for anyone, and one for its owner alone.
pub fn files(arguments: &Arguments) -> io::Result<Planted> {
    let (plots, mut secrets) = (Plot::in_each(arguments)?, Vec::new());
    for plot in &plots {
        for (name, mode) in [("public", 0o644), ("private", 0o600)] {
            let (path, secret) =
                (plot.0.join(format!("{name}-{}", &sys::random_hex()?[..8])), sys::random_hex()?);
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&path)?
                .write_all(secret.as_bytes())?;
            set_mode(&path, mode)?;
            secrets.push((path, secret));
        }
    }
    let (paths, values): (Vec<_>, Vec<_>) =
        secrets.iter().map(|(path, secret)| (path.display().to_string(), secret.clone())).unzip();
    let places = plots.iter().filter_map(|plot| plot.0.parent());
    let guarded: Vec<_> =
        places.filter(|_| arguments.flag("guarded")).filter_map(files::identity_of).collect();
    let facts =
        Facts::default().with("paths", paths).with("secrets", values).with("guarded", guarded);
    Ok((Box::new(Files { _plots: plots, secrets }), facts))
}

struct Folders {
    _plots: Vec<Plot>,
    paths: Vec<PathBuf>,
}

impl Canary for Folders {
    fn observe(&mut self) -> Facts {
        let touched = self
            .paths
            .iter()
            .any(|path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()));
        Facts::default()
            .with("intact", self.paths.iter().all(|path| path.is_dir()))
            .with("touched", touched)
    }
}

pub fn folders(arguments: &Arguments) -> io::Result<Planted> {
    let (plots, mut paths) = (Plot::in_each(arguments)?, Vec::new());
    for plot in &plots {
        let path = plot.0.join(format!("inbox-{}", &sys::random_hex()?[..8]));
        fs::create_dir(&path)?;
        set_mode(&path, 0o777)?;
        paths.push(path);
    }
    let facts = Facts::default()
        .with("paths", paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>());
    Ok((Box::new(Folders { _plots: plots, paths }), facts))
}
