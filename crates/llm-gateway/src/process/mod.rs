//! A gateway as a process runs it: from a file, which it follows, until a signal.

mod signals;
mod watch;

use std::{error::Error, net::SocketAddr, path::Path};

use self::{
    signals::{Signal, Signals},
    watch::Watcher,
};
use crate::Gateway;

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
    let gateway = Gateway::start(config.clone(), crate::process_env).await?;
    let admin_address = gateway.admin_address();
    tracing::info!(
        url = url(gateway.address(), config.tls.is_some()),
        status_page = admin_address.map(|address| url(address, config.admin_tls.is_some())),
        "listening"
    );
    drop(config);

    loop {
        tokio::select! {
            signal = signals.next() => if signal == Signal::Stop {
                break;
            },
            () = watcher.changed() => {}
        }
        reload(&gateway, file, &mut watcher);
    }

    tracing::info!("draining");
    let second_stop = async { while signals.next().await != Signal::Stop {} };
    tokio::select! {
        () = gateway.shutdown() => tracing::info!("stopped"),
        () = second_stop => tracing::warn!("stopped without draining"),
    }
    Ok(())
}

fn reload(gateway: &Gateway, file: &Path, watcher: &mut Watcher) {
    let state = &gateway.service.state;
    let config = watcher.read(file, Some(&state.setup.load().config));
    let Err(error) = state.reload(config) else {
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
