//! Results go to standard output and everything else to standard error. Colour is taken out for
//! pipes and NO_COLOR.

use std::fmt::Display;
use std::io::{self, Write};

/// A reader that has gone, as `head` does, is no failure. A full disk is.
pub fn result(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}

/// `text` must already be safe to print.
pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn say(text: impl AsRef<str>) {
    note(crate::text::printable(text.as_ref()));
}
