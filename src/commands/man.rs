//! `matrix man`: one page, with a section for each command.

use clap_mangen::Man;

use crate::exit::Exit;
use crate::print;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  matrix man | man -l -")]
pub struct Arguments {}

pub fn main(program: clap::Command) -> anyhow::Result<Exit> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let whole = Man::new(program.clone());
    let mut page = Vec::new();
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        let part = Man::new(command.clone());
        let mut text = Vec::new();
        part.render_description_section(&mut text)?;
        part.render_synopsis_section(&mut text)?;
        part.render_options_section(&mut text)?;
        let text =
            String::from_utf8(text)?.replace(".SH DESCRIPTION\n", "").replace(".SH ", ".SS ");
        page += &format!(".SH \"MATRIX {}\"\n{text}", command.get_name().to_uppercase());
    }
    let codes = program.get_after_help().map(ToString::to_string).unwrap_or_default();
    page += &format!(".SH \"EXIT STATUS\"\n.nf\n{codes}\n.fi\n");
    print::result(page).map(|()| Exit::AsExpected)
}
