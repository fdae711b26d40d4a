//! The cache's second tier. llm-cache hashes the keys and seals the values and notices.

use std::{sync::LazyLock, time::Duration};

use llm_cache::{Found, Notices, SharedStore, StoreError, StoreKey};
use redis::Script;

use crate::{
    Redis,
    link::{Topic, millis, unique},
};

/// A larger answer would hold up every other command on the connection, so it stays in memory.
const MAX_VALUE_BYTES: usize = 1 << 20;

static GET: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/get.lua")));

impl SharedStore for Redis {
    async fn get(
        &self,
        key: StoreKey,
        groups: &[StoreKey],
        keep: Duration,
    ) -> Result<Found, StoreError> {
        let mut script = GET.key(self.link.key("answer", key));
        script.arg(millis(keep)).arg(unique());
        for group in groups {
            script.key(self.link.key("group", group));
        }
        let (value, versions) = self.link.run(&script).await?;
        Ok(Found { value, versions })
    }

    async fn put(&self, key: StoreKey, value: Vec<u8>, ttl: Duration) -> Result<(), StoreError> {
        let key = self.link.key("answer", key);
        let mut command = redis::pipe();
        match value.len() > MAX_VALUE_BYTES {
            true => command.del(key),
            false => command.pset_ex(key, value, millis(ttl)),
        };
        Ok(self
            .link
            .call(|mut connection| async move { command.exec_async(&mut connection).await })
            .await?)
    }

    async fn invalidate(&self, group: StoreKey, notice: Vec<u8>) -> Result<(), StoreError> {
        let mut commands = redis::pipe();
        commands
            .del(self.link.key("group", group))
            .publish(self.link.channel(Topic::Cache), notice);
        Ok(self
            .link
            .call(|mut connection| async move { commands.exec_async(&mut connection).await })
            .await?)
    }

    fn subscribe(&self, notices: Notices) {
        self.link.listen(Topic::Cache, move |notice| match notice {
            Some(notice) => notices.deliver(notice),
            None => notices.missed_some(),
        });
    }

    /// Longer than the link's own, which has to run out for Redis to be skipped.
    fn timeout(&self) -> Duration {
        self.link.options.timeout * 2
    }
}
