//! The lists in which the semantic cache shares its entries.

use std::time::Duration;

use llm_cache::{CacheStore, Namespace, Selector, SharedList, reuse::Fingerprint};
use tokio::time::sleep;

use crate::{
    rig::{Instance, SECRET, secs},
    server::RedisServer,
};

async fn store_on(server: &RedisServer) -> CacheStore {
    let redis = Instance::on(server).await.redis;
    CacheStore::default().shared(redis, SECRET).unwrap()
}

async fn open(store: &CacheStore) -> SharedList {
    let stamp = store.invalidator().stamp(&Namespace::default(), None);
    let key = Fingerprint::of_parts(["a partition"]);
    store.open_list(key, &stamp, secs(600)).await.unwrap()
}

async fn items(list: &SharedList) -> Vec<String> {
    let mut items = Vec::new();
    let mut cursor = None;
    while let Some(page) = list.read(cursor.as_deref()).await {
        items.extend(page.items.into_iter().flat_map(String::from_utf8));
        cursor = Some(page.cursor);
    }
    items
}

/// Appends `item`, and waits for the write in the background.
async fn append(list: &SharedList, item: &str, ttl: Duration) {
    list.append(item.as_bytes(), ttl);
    for _ in 0..1000 {
        if items(list).await.last().is_some_and(|last| last == item) {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("{item} was never written");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn another_instance_reads_a_list_in_order_until_it_is_invalidated() {
    let server = RedisServer::start();
    let writer = store_on(&server).await;
    let list = open(&writer).await;
    let written: Vec<_> = (0..70).map(|number| format!("item {number}")).collect();
    for item in &written {
        append(&list, item, secs(600)).await;
    }

    let reader = store_on(&server).await;
    let list = open(&reader).await;
    assert!(list.read(None).await.unwrap().has_more);
    assert_eq!(items(&list).await, written);

    let invalidator = writer.invalidator();
    invalidator.invalidate(Selector::all()).await.unwrap();
    assert!(items(&open(&reader).await).await.is_empty());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_list_that_stays_in_use_loses_its_expired_items() {
    let server = RedisServer::start();
    let store = store_on(&server).await;
    let list = open(&store).await;
    append(&list, "lasting", secs(600)).await;
    append(&list, "brief", Duration::from_millis(1)).await;
    sleep(secs(3)).await;
    append(&list, "new", secs(600)).await;
    assert_eq!(items(&list).await, ["lasting", "new"]);
}
