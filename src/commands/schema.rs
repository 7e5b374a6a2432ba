//! `matrix schema`: prints the JSON Schema of a kind of file.

use crate::exit::Exit;
use crate::print;
use crate::reference::schema;

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// matrix.toml
    #[value(alias = "matrix", alias = "matrix.toml")]
    Project,
    /// A file in targets/
    #[value(alias = "targets")]
    Target,
    /// A file in attempts/
    #[value(alias = "attempts")]
    Attempt,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(default_value = "project", ignore_case = true)]
    file: File,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let (title, mut schema) = match arguments.file {
        File::Project => ("matrix.toml", schema::project()),
        File::Target => ("A target of matrix", schema::target()),
        File::Attempt => ("An attempt of matrix", schema::attempt()),
    };
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    print::result(format!("{schema:#}\n")).map(|()| Exit::AsExpected)
}
