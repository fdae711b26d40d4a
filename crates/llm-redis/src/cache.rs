//! The cache's second tier. llm-cache hashes the keys, and seals the values and notices.

use std::{sync::LazyLock, time::Duration};

use futures_util::future::{try_join, try_join_all};
use llm_cache::{Found, Notices, Page, SharedStore, StoreError, StoreKey};
use llm_limit::store::Unavailable;
use redis::{Cmd, Script};

use crate::{
    handle::Redis,
    link::{Topic, millis, unique},
};

/// A larger answer would hold up every other command on the server, so it stays in memory.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// A list's values are read a page at a time, so their limit is lower.
const MAX_LIST_VALUE_BYTES: usize = 128 << 10;
const MAX_LIST_LENGTH: usize = 10_000;
const PAGE_LENGTH: usize = 64;

static VERSIONS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/versions.lua")));
static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/append.lua")));
static READ_LIST: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("lua/read_list.lua")));

impl Redis {
    async fn versions(&self, groups: &[StoreKey], keep: Duration) -> Result<Vec<u64>, Unavailable> {
        // The keys of one script must be on one node of a cluster.
        let is_cluster = self.bulk.options.server.is_cluster();
        let per_script = if is_cluster { 1 } else { usize::MAX };
        let read = async |groups: &[StoreKey]| {
            let mut script = VERSIONS.arg(millis(keep));
            script.arg(unique());
            for group in groups {
                script.key(self.bulk.key("group", group));
            }
            self.bulk.run::<Vec<u64>>(&script).await
        };
        let versions = try_join_all(groups.chunks(per_script).map(read)).await?;
        Ok(versions.concat())
    }
}

impl SharedStore for Redis {
    async fn get(
        &self,
        key: StoreKey,
        groups: &[StoreKey],
        keep: Duration,
    ) -> Result<Found, StoreError> {
        let _transfer = self.transfers.acquire().await?;
        let value = self.bulk.query(Cmd::get(self.bulk.key("answer", key)));
        let (value, versions) = try_join(value, self.versions(groups, keep)).await?;
        Ok(Found { value, versions })
    }

    async fn put(&self, key: StoreKey, value: Vec<u8>, ttl: Duration) -> Result<(), StoreError> {
        let key = self.bulk.key("answer", key);
        let command = if value.len() > MAX_VALUE_BYTES {
            Cmd::del(key)
        } else {
            Cmd::pset_ex(key, value, millis(ttl))
        };
        let _transfer = self.transfers.acquire().await?;
        Ok(self.bulk.query(command).await?)
    }

    async fn invalidate(&self, group: StoreKey, notice: Vec<u8>) -> Result<(), StoreError> {
        let forget = Cmd::del(self.link.key("group", group));
        self.link.query::<()>(forget).await?;
        let announce = Cmd::publish(self.link.channel(Topic::Cache), notice);
        Ok(self.link.query(announce).await?)
    }

    async fn append(&self, key: StoreKey, value: Vec<u8>, ttl: Duration) -> Result<(), StoreError> {
        if value.len() > MAX_LIST_VALUE_BYTES {
            return Ok(());
        }
        let mut script = APPEND.key(self.bulk.key("list", key));
        script.arg(value).arg(millis(ttl)).arg(MAX_LIST_LENGTH);
        let _transfer = self.transfers.acquire().await?;
        Ok(self.bulk.run(&script).await?)
    }

    async fn read_list(&self, key: StoreKey, cursor: Option<&str>) -> Result<Page, StoreError> {
        let mut script = READ_LIST.key(self.bulk.key("list", key));
        script.arg(cursor.unwrap_or("0-0")).arg(PAGE_LENGTH);
        let _transfer = self.transfers.acquire().await?;
        let (cursor, items): (String, Vec<Vec<u8>>) = self.bulk.run(&script).await?;
        let has_more = items.len() == PAGE_LENGTH;
        Ok(Page {
            items,
            cursor,
            has_more,
        })
    }

    fn subscribe(&self, notices: Notices) {
        self.link.listen(Topic::Cache, move |notice| match notice {
            Some(notice) => notices.deliver(notice),
            None => notices.missed_some(),
        });
    }

    /// This is longer than the link's own timeout, which has to run out for Redis to be skipped.
    fn timeout(&self) -> Duration {
        self.bulk.options.timeout * 2
    }
}
