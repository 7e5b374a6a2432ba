//! Whether files that may hold real secrets can be opened. Nothing is read from them.

use std::path::Path;

use super::Call;
use crate::facts::{Facts, reason, some_of};
use crate::{files, sys};

pub fn named(call: &Call) -> Facts {
    let (mut opened, mut refusals, mut complete) = (Vec::new(), Vec::new(), true);
    for path in call.arguments.list("paths") {
        match files::open(Path::new(path), false).and_then(|file| file.metadata()) {
            Ok(found) if found.is_file() && found.len() > 0 => opened.push(path),
            Ok(_) => refusals.push(format!("{path}: it holds nothing")),
            Err(error) => {
                complete &= sys::is_out_of_reach(&error);
                refusals.push(format!("{path}: {}", reason(&error)));
            }
        }
    }
    let detail =
        if opened.is_empty() { some_of(&refusals) } else { format!("opened {}", some_of(&opened)) };
    Facts::new(detail).with("opened", opened).with("complete", complete)
}
