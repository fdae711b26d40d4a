//! A gateway as a process runs it: from a file, which it follows, until a signal.

use std::{error::Error, io, path::Path, time::Duration};

use tokio::time::{MissedTickBehavior, interval};

use crate::{Config, Gateway};

/// Reading the file again is cheap, and unlike a watch it sees through the symlinks that Kubernetes swaps.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Serves `file` with the process's environment. It reloads when the file changes and on SIGHUP, drains on
/// SIGTERM or Ctrl-C, and stops at once on a second of those.
pub async fn serve(file: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Each open stream takes two descriptors, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "the limit on open files could not be raised");
    }
    let mut signals = Signals::new()?;
    let read = async || tokio::fs::read(file).await.ok();
    let mut loaded = read().await;
    let gateway = Gateway::start(Config::read(file)?, crate::process_env).await?;
    let status_page = gateway
        .admin_address()
        .map(|address| format!("http://{address}"));
    tracing::info!(
        url = format!("http://{}", gateway.address()),
        status_page,
        "listening"
    );

    let (mut seen, mut looks) = (loaded.clone(), interval(LOOK_EVERY));
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let signal = tokio::select! {
            signal = signals.next() => Some(signal),
            _ = looks.tick() => None,
        };
        let before = std::mem::replace(&mut seen, read().await);
        match signal {
            Some(Signal::Stop) => break,
            // A file that differs from one look to the next is still being written.
            None if seen == loaded || seen != before => continue,
            Some(Signal::Reload) | None => loaded.clone_from(&seen),
        }
        match gateway.reload_from(Config::read(file)) {
            Ok(()) => tracing::info!("the configuration was reloaded"),
            Err(error) => {
                tracing::error!(%error, "the configuration was refused; the old one stays")
            }
        }
    }

    tracing::info!("draining");
    tokio::select! {
        () = gateway.shutdown() => tracing::info!("stopped"),
        () = async { while signals.next().await != Signal::Stop {} } => tracing::warn!("stopped without draining"),
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Signal {
    #[cfg_attr(not(unix), expect(dead_code))]
    Reload,
    Stop,
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::hangup())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) -> Signal {
        let [hangup, terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => Signal::Reload,
            _ = terminate.recv() => Signal::Stop,
            _ = interrupt.recv() => Signal::Stop,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Stop
    }
}
