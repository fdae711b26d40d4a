//! Notices when the configuration file, or a file that it names, has changed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use llm_stack::ConfigError;
use tokio::{task::spawn_blocking, time::sleep};

use crate::Config;

/// Polling is cheap, and unlike a file system watch it sees through the symbolic links that Kubernetes swaps.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Each file's version, or `None` while it cannot be found.
type Versions = BTreeMap<PathBuf, Option<Version>>;

#[derive(Clone, PartialEq)]
struct Version {
    size: u64,
    created: Option<SystemTime>,
    modified: Option<SystemTime>,
    /// A key file that could not be read is often mended by `chmod` or `chown`, which only this time records.
    #[cfg(unix)]
    status_changed: (i64, i64),
    /// Known only on Unix.
    inode: Option<u64>,
}

#[derive(Default)]
pub(super) struct Watcher {
    loaded: Versions,
}

impl Watcher {
    /// Reads `file`. From now on, watches it and the files that it or the `running` configuration names.
    pub(super) fn read(
        &mut self,
        file: &Path,
        running: Option<&Config>,
    ) -> Result<Config, ConfigError> {
        // Versions are taken before the files are read, so that a change in between is noticed later.
        self.loaded = versions([file.to_owned()]);
        let config = Config::read(file);
        let named = config.iter().chain(running).flat_map(Config::watched_files);
        self.loaded.extend(versions(named));
        config
    }

    /// Whether another file has taken the place of `file` since it was read, as a rename or a new link makes it.
    pub(super) fn is_replaced(&self, file: &Path) -> bool {
        let loaded = self.loaded.get(file).and_then(Option::as_ref);
        let both = loaded.zip(version(file));
        both.is_some_and(|(loaded, current)| loaded.inode != current.inode)
    }

    /// Waits until a file has changed and all have then stayed the same for a moment, as they do once written.
    pub(super) async fn changed(&self) {
        let mut previous = self.loaded.clone();
        loop {
            sleep(POLL_INTERVAL).await;
            let files: Vec<_> = self.loaded.keys().cloned().collect();
            let Ok(current) = spawn_blocking(|| versions(files)).await else {
                continue;
            };
            if current != self.loaded && current == previous {
                return;
            }
            previous = current;
        }
    }
}

fn versions(files: impl IntoIterator<Item = PathBuf>) -> Versions {
    let versioned = files.into_iter().map(|file| {
        let version = version(&file);
        (file, version)
    });
    versioned.collect()
}

fn version(file: &Path) -> Option<Version> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;

    let metadata = fs::metadata(file).ok()?;
    Some(Version {
        size: metadata.len(),
        created: metadata.created().ok(),
        modified: metadata.modified().ok(),
        #[cfg(unix)]
        status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        #[cfg(unix)]
        inode: Some(metadata.ino()),
        #[cfg(not(unix))]
        inode: None,
    })
}
