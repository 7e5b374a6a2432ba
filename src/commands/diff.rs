//! `matrix diff`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`diff` is not built yet")
}
