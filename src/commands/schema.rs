//! `matrix schema`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn main(_: Arguments) -> anyhow::Result<crate::exit::Exit> {
    anyhow::bail!("`schema` is not built yet")
}
