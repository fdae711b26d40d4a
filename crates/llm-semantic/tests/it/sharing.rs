//! Entries across configurations, instances and restarts.

use std::{collections::HashMap, sync::Arc, time::Duration};

use llm_cache::{
    CacheStore, Found, Namespace, Notices, Page, Selector, SharedStore, StoreError, StoreKey,
};
use llm_core::Scope;
use llm_mock::{Mock, Reply, chat};
use llm_semantic::{RouteEmbedder, SemanticLayer, SemanticStore};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::fakes::{Behaviour, Model, QUESTION, REWORDED, Rig, TTL, with_header, with_scope};

const SECRET: &str = "a secret of thirty-two characters";

/// A shared store in memory, with two items to a page.
#[derive(Clone, Default)]
struct Remote(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lists: HashMap<StoreKey, Vec<Vec<u8>>>,
    versions: HashMap<StoreKey, u64>,
    subscribers: Vec<Notices>,
    hangs: bool,
}

impl SharedStore for Remote {
    async fn get(
        &self,
        _: StoreKey,
        groups: &[StoreKey],
        _: Duration,
    ) -> Result<Found, StoreError> {
        if self.0.lock().hangs {
            std::future::pending::<()>().await;
        }
        let mut state = self.0.lock();
        let versions = groups
            .iter()
            .map(|group| *state.versions.entry(*group).or_default())
            .collect();
        Ok(Found {
            value: None,
            versions,
        })
    }

    async fn put(&self, _: StoreKey, _: Vec<u8>, _: Duration) -> Result<(), StoreError> {
        Err("only the exact cache puts values".into())
    }

    async fn invalidate(&self, group: StoreKey, notice: Vec<u8>) -> Result<(), StoreError> {
        let mut state = self.0.lock();
        *state.versions.entry(group).or_default() += 1;
        for subscriber in &state.subscribers {
            subscriber.deliver(&notice);
        }
        Ok(())
    }

    fn subscribe(&self, notices: Notices) {
        self.0.lock().subscribers.push(notices);
    }

    async fn append(&self, key: StoreKey, value: Vec<u8>, _: Duration) -> Result<(), StoreError> {
        self.0.lock().lists.entry(key).or_default().push(value);
        Ok(())
    }

    async fn read_list(&self, key: StoreKey, cursor: Option<&str>) -> Result<Page, StoreError> {
        let start: usize = cursor.unwrap_or("0").parse()?;
        let state = self.0.lock();
        let list = state.lists.get(&key).into_iter().flatten();
        let items: Vec<_> = list.skip(start).take(2).cloned().collect();
        Ok(Page {
            cursor: (start + items.len()).to_string(),
            has_more: items.len() == 2,
            items,
        })
    }
}

impl Remote {
    fn store(&self, secret: &str) -> CacheStore {
        CacheStore::default().shared(self.clone(), secret).unwrap()
    }

    /// A new instance, whose provider gives an answer that no other gives.
    fn instance(&self) -> Rig {
        let rig = Rig::with(|cache| cache.sharing(&self.store(SECRET)));
        rig.provider.play([Reply::text("fresh")]);
        rig
    }

    async fn with_answer(answer: &str) -> Self {
        let remote = Self::default();
        let first = remote.instance();
        first.provider.play([Reply::text(answer)]);
        first.ask(chat(QUESTION)).await;
        settle().await;
        remote
    }
}

async fn settle() {
    sleep(Duration::from_secs(1)).await;
}

#[tokio::test]
async fn a_new_layer_carries_on_with_the_entries_of_its_policy_and_embedder() {
    let store = SemanticStore::default();
    let join =
        |cache: SemanticLayer, policy| cache.namespace(Namespace::new(policy, "")).sharing(&store);
    Rig::with(|cache| join(cache, "help"))
        .ask(chat(QUESTION))
        .await;

    let embeddings = Reply::raw(200, "application/json", r#"{"data":[{"embedding":[1,0]}]}"#);
    let other = RouteEmbedder::new(Mock::new([embeddings]), "own/other").unwrap();
    let other = SemanticLayer::new(TTL, other, Model::default());
    for (rig, hits) in [
        (Rig::with(|cache| join(cache, "sales")), 0),
        (Rig::with(|_| join(other, "help")), 0),
        (Rig::with(|cache| join(cache, "help").audit(0.0)), 1),
    ] {
        rig.ask(chat(REWORDED)).await;
        assert_eq!(rig.cache.stats().hits, hits);
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_serves_what_others_stored_before_and_after_it_started() {
    let remote = Remote::with_answer("early").await;
    let second = remote.instance();
    assert_eq!(second.ask(chat(REWORDED)).await, "early");

    let writer = Rig::with(|cache| cache.sharing(&remote.store(SECRET)));
    for number in 1..=5 {
        writer
            .ask(chat(&format!("Where is my order {number}?")))
            .await;
    }
    writer
        .ask(with_header(chat(QUESTION), "cache-control", "no-cache"))
        .await;
    settle().await;
    for rig in [second, remote.instance()] {
        assert_eq!(rig.ask(chat("where is my order 5")).await, "answer 5");
        assert_eq!(rig.ask(chat(REWORDED)).await, "answer 6");
        assert_eq!(rig.cache.stats().entries, 6);
    }
}

#[tokio::test(start_paused = true)]
async fn entries_are_sealed_for_one_secret_and_one_tenant() {
    let remote = Remote::with_answer("a private answer").await;
    let stored: Vec<_> = remote.0.lock().lists.values().flatten().cloned().collect();
    assert_eq!(stored.len(), 1);
    let text = String::from_utf8_lossy(&stored[0]);
    assert!(!text.contains("private") && !text.contains("password"));

    let stranger = Rig::with(|cache| cache.sharing(&remote.store(&SECRET.to_uppercase())));
    assert_eq!(stranger.ask(chat(REWORDED)).await, "answer 1");

    // An item that is copied into another tenant's list does not open there.
    let as_tenant = |question| with_scope(chat(question), Scope::new().tenant("acme"));
    remote
        .instance()
        .ask(as_tenant("Where is my order 1?"))
        .await;
    settle().await;
    for list in remote.0.lock().lists.values_mut() {
        list.push(stored[0].clone());
    }
    assert_eq!(remote.instance().ask(as_tenant(REWORDED)).await, "fresh");
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_reaches_running_and_later_instances() {
    for is_running in [true, false] {
        let remote = Remote::with_answer("old").await;
        let running = remote.instance();
        assert_eq!(running.ask(chat(REWORDED)).await, "old");
        let operator = remote.store(SECRET);
        let invalidator = operator.invalidator();
        invalidator.invalidate(Selector::all()).await.unwrap();
        let rig = if is_running {
            running
        } else {
            remote.instance()
        };
        assert_eq!(rig.ask(chat(REWORDED)).await, "fresh");
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_fails_an_audit_is_evicted_everywhere() {
    let remote = Remote::with_answer("wrong").await;
    let running = remote.instance();
    assert_eq!(running.ask(chat(REWORDED)).await, "wrong");

    let auditor = Rig::with(|cache| cache.sharing(&remote.store(SECRET)).audit(1.0));
    auditor.verifier.set(Behaviour::Disagrees);
    assert_eq!(auditor.ask(chat(QUESTION)).await, "wrong");
    settle().await;
    for rig in [running, remote.instance()] {
        let request = with_header(chat(REWORDED), "cache-control", "ttl=0");
        assert_eq!(rig.ask(request).await, "fresh");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_costs_its_timeout_and_memory_still_serves() {
    let remote = Remote::with_answer("kept").await;
    let rig = remote.instance();
    rig.ask(chat(REWORDED)).await;
    remote.0.lock().hangs = true;
    let start = Instant::now();
    assert_eq!(rig.ask(chat(REWORDED)).await, "kept");
    assert_eq!(start.elapsed(), remote.timeout());
}
