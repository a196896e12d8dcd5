//! Waits for the signals that ask the program to stop.

#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

/// Returns at Ctrl-C, or when a supervisor asks us to stop.
pub(crate) async fn interruption() {
    #[cfg(unix)]
    if let Ok(mut terminate) = signal(SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        return;
    }
    let _ = tokio::signal::ctrl_c().await;
}

/// Also returns when the terminal is closed. A service must not use this, since it undoes `nohup`.
pub(crate) async fn interruption_or_hangup() {
    #[cfg(unix)]
    if let Ok(mut hangup) = signal(SignalKind::hangup()) {
        tokio::select! {
            _ = hangup.recv() => {}
            () = interruption() => {}
        }
        return;
    }
    interruption().await;
}
