//! Makes the attempts for somebody who has to carry the answers out.

use std::fs::File;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::files;
use crate::protocol::{self, Plan, TRANSCRIPT_FILE, Transcript};

/// `arguments` are a mark, and then the role `run` with its plan.
pub fn answer(arguments: &[String]) -> io::Result<()> {
    let [mark, role, plan @ ..] = arguments else { return Err(io::ErrorKind::InvalidInput.into()) };
    let Plan { nonce, .. } = protocol::received(&plan.concat())?;
    let mut probe = Command::new(files::own_path());
    let said =
        probe.arg(role).args(plan).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output()?;
    // In a frame, the digits stand between these two.
    let frames = said.stdout.split(|byte| matches!(byte, b':' | b']'));
    let messages = frames.filter_map(protocol::decode).collect();
    let block = Transcript { mark: mark.clone(), nonce, messages }.block();

    // The folder may be read-only or a copy, so the block is printed either way.
    let file = File::create_new(files::own_folder().join(TRANSCRIPT_FILE));
    let _ = file.and_then(|mut file| file.write_all(block.as_bytes()));
    write!(io::stdout(), "If matrix is still waiting, paste all of this into it:\n{block}")
}
