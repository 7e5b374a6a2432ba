//! `matrix probe-image`: writes the image that takes the probe into a Kubernetes cluster.

use std::path::PathBuf;

use clap::Args;

use crate::backend::kubernetes::image;
use crate::exit::Exit;
use crate::harness::probe::IMAGE_REPOSITORY;
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::{files, print};

#[derive(Args)]
pub struct Arguments {
    /// The archive to write, for `docker load` or `ctr images import`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The image's name; with no tag, it gets one that changes when the probe does
    #[arg(long, default_value = IMAGE_REPOSITORY)]
    name: String,
}

pub fn main(Arguments { out, name }: Arguments) -> anyhow::Result<Exit> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-/:".contains(letter);
    if name.split(['/', ':']).any(str::is_empty) || !name.chars().all(is_allowed) {
        let problem = Problem::new(format!("`{name}` is not the name of an image"));
        return Err(problem.fix("write it as REGISTRY/REPOSITORY, with or without a :TAG").into());
    }
    if load::source::absolute(&out).parent().is_some_and(|folder| !folder.is_dir()) {
        let problem = format!("cannot write {}: its folder does not exist", out.display());
        return Err(Problem::new(problem).into());
    }
    let name = image::tagged(&name);
    // The project is not needed, but its files have to be known as inputs.
    let _ = load::project(&load::Request::default());
    let written = files::write_all(&[(out, image::archive(&name)?)]);
    written.map_err(|error| {
        if error.is::<Problems>() { error } else { Problem::new(error.to_string()).into() }
    })?;
    print::result(format!("{name}\n")).map(|()| Exit::AsExpected)
}
