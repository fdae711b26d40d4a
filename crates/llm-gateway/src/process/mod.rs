//! A gateway as a process runs it: from a file, which it follows, until a signal.

mod signals;
mod watch;

use std::{error::Error, net::SocketAddr, path::Path, sync::Arc};

use self::{
    signals::{Signal, Signals},
    watch::Watcher,
};
use crate::{Gateway, config::Restrictions, workers::Workers};

/// Serves `file` with the process's environment. It reloads on SIGHUP, and when the file or a key or certificate that
/// it names has changed. It drains on SIGTERM or Ctrl-C, and stops at once on a second of those.
pub async fn serve(file: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Each open stream takes two descriptors, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "the limit on open files could not be raised");
    }
    let mut signals = Signals::new()?;
    let mut watcher = Watcher::default();
    let config = watcher.read(file, None)?;
    // They outlive the gateway, whose last charges may still be on their way when its connections have closed.
    let workers = Arc::new(Workers::start()?);
    let gateway = Gateway::start_on(workers.clone(), config.clone(), crate::process_env).await?;
    let admin_address = gateway.admin_address();
    tracing::info!(
        url = url(gateway.address(), config.tls.is_some()),
        status_page = admin_address.map(|address| url(address, config.admin_tls.is_some())),
        "listening"
    );
    let mut restrictions = Restrictions::of(&config);
    drop(config);

    loop {
        let file_state = tokio::select! {
            signal = signals.next() => match signal {
                Signal::Stop => break,
                Signal::Reload => FileState::Complete,
            },
            () = watcher.changed() => match watcher.is_replaced(file) {
                true => FileState::Complete,
                false => FileState::MayBeCutOff,
            },
        };
        reload(&gateway, file, &mut watcher, &mut restrictions, file_state);
    }

    tracing::info!("draining");
    let second_stop = async { while signals.next().await != Signal::Stop {} };
    tokio::select! {
        () = gateway.shutdown() => tracing::info!("stopped"),
        () = second_stop => tracing::warn!("stopped without draining"),
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum FileState {
    /// The operator has said so, with a signal or by renaming the file into place.
    Complete,
    /// It is being written in place, and the writer may not be done.
    MayBeCutOff,
}

fn reload(
    gateway: &Gateway,
    file: &Path,
    watcher: &mut Watcher,
    restrictions: &mut Restrictions,
    file_state: FileState,
) {
    let state = &gateway.service.state;
    let mut config = watcher.read(file, Some(&state.setup.load().config));
    if file_state == FileState::MayBeCutOff {
        config = config.and_then(|config| restrictions.check(&config).map(|()| config));
    }
    let Err(error) = state.reload(config) else {
        let loaded = &state.setup.load().config;
        match file_state {
            FileState::Complete => *restrictions = Restrictions::of(loaded),
            FileState::MayBeCutOff => restrictions.update(loaded),
        }
        tracing::info!("the configuration was reloaded");
        return;
    };
    // A mistake in the file must not keep a certificate from being renewed, or a key from being replaced.
    if let Err(stale) = state.refresh()
        && stale != error
    {
        tracing::error!(error = %stale, "the old keys and certificates stay");
    }
    tracing::error!(%error, "the configuration was refused; the old one stays");
}

fn url(address: SocketAddr, has_tls: bool) -> String {
    let scheme = if has_tls { "https" } else { "http" };
    format!("{scheme}://{address}")
}
