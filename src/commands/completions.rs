//! `matrix completions`.

use clap_complete::Shell;

use crate::exit::Exit;
use crate::print;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(matrix completions bash)")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn main(arguments: Arguments, mut program: clap::Command) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut program, "matrix", &mut script);
    print::result(String::from_utf8(script)?).map(|()| Exit::AsExpected)
}
