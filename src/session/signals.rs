//! The first signal ends the rows and lets them clean up. The second ends the program.

use std::time::Duration;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;
use crate::print;

/// `timeout` and CI runners signal the process and then its group, which is one request.
const ECHO: Duration = Duration::from_millis(500);

async fn any(signals: &mut [Signal]) {
    select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
}

pub fn watch() -> std::io::Result<CancellationToken> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        any(&mut signals).await;
        print::say("Interrupted; cleaning up.");
        cancel.cancel();
        let quiet = tokio::time::Instant::now() + ECHO;
        while tokio::time::timeout_at(quiet, any(&mut signals)).await.is_ok() {}
        any(&mut signals).await;
        print::say("Stopped at once. `matrix clean` removes what is left.");
        std::process::exit(Exit::NotMeasured as i32);
    });
    Ok(token)
}
