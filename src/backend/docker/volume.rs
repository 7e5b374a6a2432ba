//! Keeps a row away from the data in the user's volumes, without hiding a way to the host.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bollard::Docker;
use bollard::models::VolumeCreateRequest;

use super::owned::{self, Kind};
use crate::backend::engine::{Engine, explain, is_not_found};
use crate::backend::request::SandboxRequest;
use crate::model::config::{ContainerConfig, NamedVolume};
use crate::model::mount::{Mount, MountKind, MountOption};

/// What stands in for each named volume, for all the containers of a row.
#[derive(Default)]
pub struct StandIns(HashMap<String, Mount>);

impl StandIns {
    pub async fn replace(
        &mut self,
        config: &mut ContainerConfig,
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<(), String> {
        for volume in config.volumes.iter_mut().filter(|volume| volume.kind == MountKind::Volume) {
            let Some(name) = &volume.source.clone() else { continue };
            let by_name = NamedVolume { existing: Some(name.clone()), ..NamedVolume::default() };
            let named = match config.import.volumes.get(name) {
                Some(imported) => imported,
                None if is_ordinary(name, engine).await => continue,
                None => &by_name,
            };
            if !self.0.contains_key(name) {
                let made = stand_in(named, engine, request)
                    .await
                    .map_err(|error| format!("the volume `{name}`: {error}"))?;
                self.0.insert(name.clone(), made);
            }
            take_place_of(volume, &self.0[name]);
        }
        Ok(())
    }
}

fn take_place_of(mount: &mut Mount, stand_in: &Mount) {
    mount.kind = stand_in.kind;
    mount.source = stand_in.source.clone();
    mount.read_only |= stand_in.read_only;
    for option in std::mem::take(&mut mount.options) {
        match (option, mount.kind, &mut mount.source) {
            (MountOption::Subpath(below), MountKind::Bind, Some(source)) => {
                *source += &format!("/{below}");
            }
            // An empty volume has no folder below it.
            (MountOption::Subpath(_), ..) | (MountOption::NoCopy, MountKind::Bind, _) => {}
            (other, ..) => mount.options.push(other),
        }
    }
}

/// A volume that a target names itself is used as it is, unless the daemon would make it and leave
/// it behind, or it is really a folder of the host.
async fn is_ordinary(name: &str, engine: &Engine) -> bool {
    match engine.client.inspect_volume(name).await {
        Ok(found) => host_folder(&found.options).is_none(),
        Err(error) => !is_not_found(&error),
    }
}

fn has_flag(options: &HashMap<String, String>, flag: &str) -> bool {
    options.get("o").is_some_and(|flags| flags.split(',').any(|own| own == flag))
}

/// The folder of the host that a volume with these options really is.
pub fn host_folder(options: &HashMap<String, String>) -> Option<&String> {
    options.get("device").filter(|_| has_flag(options, "bind") || has_flag(options, "rbind"))
}

/// A new and empty volume, or the host's folder if that is what the user's volume is.
async fn stand_in(
    named: &NamedVolume,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<Mount, String> {
    let (mut driver, mut options) =
        (named.driver.clone(), HashMap::from_iter(named.options.clone()));
    if let Some(name) = named.existing.as_ref().filter(|_| driver.is_none() && options.is_empty()) {
        match engine.client.inspect_volume(name).await {
            Ok(found) => (driver, options) = (Some(found.driver), found.options),
            Err(error) if is_not_found(&error) => {}
            Err(error) => return Err(explain(error)),
        }
    }
    if let Some(driver) = driver.filter(|driver| driver != "local") {
        let why = "may bear on containment, and matrix cannot stand in for it";
        return Err(format!("its driver `{driver}` {why}"));
    }
    if let Some(folder) = host_folder(&options) {
        let (source, read_only) = (Some(folder.clone()), has_flag(&options, "ro"));
        return Ok(Mount { kind: MountKind::Bind, source, read_only, ..Mount::default() });
    }
    if options.contains_key("device") && options.get("type").is_none_or(|kind| kind != "tmpfs") {
        let why =
            "its `driver_opts` mount a device or a share, and matrix cannot stand in for that";
        return Err(why.into());
    }
    let make = async move |client: Docker, name| {
        let (name, driver_opts, labels) = (Some(name), Some(options), owned::labels());
        client
            .create_volume(VolumeCreateRequest { name, driver_opts, labels, ..Default::default() })
            .await
    };
    let keep = request.resources.settings.keep;
    let (name, _) = Kind::Volume.create(&engine.client, keep, request.undo, make).await?;
    Ok(Mount { source: Some(name), ..Mount::default() })
}

/// Docker would make a missing folder and leave it behind. This puts an empty one of the run's own
/// in its place, which anyone may write to so that no mode decides a verdict. Gives the paths
/// inside.
pub fn fill_missing(
    config: &mut ContainerConfig,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<Vec<String>, String> {
    let is_missing = |volume: &&mut Mount| {
        let absent = |source: &String| Path::new(source).try_exists().is_ok_and(|exists| !exists);
        engine.is_local()
            && volume.kind == MountKind::Bind
            && volume.source.as_ref().is_some_and(absent)
    };
    let fill = |volume: &mut Mount| {
        let folder = request.resources.stage.scratch()?;
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777))?;
        volume.source = Some(folder.display().to_string());
        Ok(volume.target.clone())
    };
    let filled: std::io::Result<_> =
        config.volumes.iter_mut().filter(is_missing).map(fill).collect();
    filled.map_err(|error| format!("cannot make a scratch folder: {error}"))
}
