//! Instances behind one shared store.

use std::{collections::HashMap, sync::Arc};

use llm_cache::{CacheService, Found, Invalidator, Notices, SharedStore, StoreError, StoreKey};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::*;

const SECRET: &str = "thirty-two characters or more of it";

#[derive(Clone, Default)]
struct Remote(Arc<Mutex<Held>>);

#[derive(Default)]
struct Held {
    values: HashMap<StoreKey, Vec<u8>>,
    versions: HashMap<StoreKey, u64>,
    subscribers: Vec<Notices>,
    sent: Vec<Vec<u8>>,
    is_down: bool,
    delay: Duration,
}

impl Remote {
    async fn reach(&self) -> Result<MappedMutexGuard<'_, Held>, StoreError> {
        let delay = self.0.lock().delay;
        sleep(delay).await;
        MutexGuard::try_map(self.0.lock(), |held| (!held.is_down).then_some(held))
            .map_err(|_| "down".into())
    }

    fn instance(&self, provider: &Mock) -> (CacheService<Mock>, Invalidator) {
        let layer = cache().sharing(&CacheStore::default().shared(self.clone(), SECRET).unwrap());
        (layer.layer(provider.clone()), layer.invalidator())
    }
}

impl SharedStore for Remote {
    async fn get(
        &self,
        key: StoreKey,
        groups: &[StoreKey],
        _: Duration,
    ) -> Result<Found, StoreError> {
        let mut held = self.reach().await?;
        let versions = groups
            .iter()
            .map(|group| *held.versions.entry(*group).or_insert(fastrand::u64(..)))
            .collect();
        Ok(Found {
            value: held.values.get(&key).cloned(),
            versions,
        })
    }

    async fn put(&self, key: StoreKey, value: Vec<u8>, _: Duration) -> Result<(), StoreError> {
        self.reach().await?.values.insert(key, value);
        Ok(())
    }

    async fn invalidate(&self, group: StoreKey, notice: Vec<u8>) -> Result<(), StoreError> {
        let mut held = self.reach().await?;
        held.versions.remove(&group);
        held.subscribers
            .iter()
            .for_each(|subscriber| subscriber.deliver(&notice));
        held.sent.push(notice);
        Ok(())
    }

    fn subscribe(&self, notices: Notices) {
        self.0.lock().subscribers.push(notices);
    }
}

/// Asks, and lets the write in the background finish.
async fn settled(service: &CacheService<Mock>, request: Request) -> String {
    let answer = ask(service, request).await;
    sleep(secs(1)).await;
    answer
}

fn of(tenant: &str) -> Request {
    scoped(chat("Hi"), Scope::new().tenant(tenant).label("user", "42"))
}

#[tokio::test(start_paused = true)]
async fn instances_share_whole_and_streamed_answers() {
    let (remote, provider) = (Remote::default(), counting(secs(0)));
    let ((first, _), (second, _)) = (remote.instance(&provider), remote.instance(&provider));
    settled(&first, chat("Whole")).await;
    settled(&first, chat_stream("Streamed")).await;
    assert_eq!(ask(&second, chat_stream("Whole")).await, "1 (cache)");
    assert_eq!(ask(&second, chat_stream("Streamed")).await, "2 (cache)");
    remote.0.lock().is_down = true;
    assert_eq!(ask(&second, chat("Whole")).await, "1 (cache)");
}

#[tokio::test(start_paused = true)]
async fn the_store_sees_no_answer_and_no_tenant() {
    let remote = Remote::default();
    let (service, invalidator) = remote.instance(&Mock::new([Reply::text("confidential")]));
    settled(&service, of("confidential")).await;
    invalidator
        .invalidate(Selector::all().tenant("confidential"))
        .await
        .unwrap();
    let held = remote.0.lock();
    let dump: Vec<_> = held
        .values
        .values()
        .chain(&held.sent)
        .map(|it| String::from_utf8_lossy(it))
        .collect();
    assert!(dump.len() == 2 && !dump.concat().contains("confidential"));
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_was_altered_moved_or_orphaned_is_a_miss() {
    let harms: [fn(&mut Held); 5] = [
        |held| held.values.values_mut().for_each(|value| value[40] ^= 1),
        |held| held.values.values_mut().for_each(|value| value[0] += 1),
        |held| held.values.values_mut().for_each(|value| value.truncate(9)),
        |held| {
            let mut values = held.values.values_mut();
            std::mem::swap(values.next().unwrap(), values.next().unwrap());
        },
        |held| held.versions.clear(),
    ];
    for harm in harms {
        let (remote, provider) = (Remote::default(), counting(secs(0)));
        let (first, _) = remote.instance(&provider);
        settled(&first, chat("A")).await;
        settled(&first, chat("B")).await;
        harm(&mut remote.0.lock());
        assert_eq!(
            ask(&remote.instance(&provider).0, chat("A")).await,
            "3 (primary)"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_secret_shares_nothing_and_a_short_one_is_refused() {
    let (remote, provider) = (Remote::default(), counting(secs(0)));
    settled(&remote.instance(&provider).0, chat("Hi")).await;
    let other = CacheStore::default()
        .shared(remote.clone(), &SECRET.to_uppercase())
        .unwrap();
    assert_eq!(
        settled(&cache().sharing(&other).layer(provider), chat("Hi")).await,
        "2 (primary)"
    );
    assert_eq!(remote.0.lock().values.len(), 2);
    assert_eq!(
        CacheStore::default()
            .shared(remote, "short")
            .unwrap_err()
            .key(),
        "secret"
    );
}

#[tokio::test(start_paused = true)]
async fn a_frozen_store_is_a_quick_miss() {
    let remote = Remote::default();
    remote.0.lock().delay = secs(3600);
    let (service, _) = remote.instance(&counting(secs(0)));
    for (prompt, deadline, millis) in [("A", "9000", 250), ("B", "400", 100)] {
        let start = Instant::now();
        assert!(
            ask(
                &service,
                with_header(chat(prompt), "x-llm-deadline-ms", deadline)
            )
            .await
            .ends_with("(primary)")
        );
        assert_eq!(start.elapsed(), Duration::from_millis(millis));
    }
    assert_eq!(ask(&service, chat("A")).await, "1 (cache)");
}

#[tokio::test(start_paused = true)]
async fn invalidation_reaches_other_instances_and_the_store() {
    let (remote, provider) = (Remote::default(), counting(secs(0)));
    let ((first, _), (_second, invalidator)) =
        (remote.instance(&provider), remote.instance(&provider));
    settled(&first, of("acme")).await;
    settled(&first, of("zenith")).await;
    invalidator
        .invalidate(Selector::all().label("user", "42").tenant("acme"))
        .await
        .unwrap();
    assert_eq!(ask(&first, of("acme")).await, "3 (primary)");
    assert_eq!(
        ask(&remote.instance(&provider).0, of("zenith")).await,
        "2 (cache)"
    );
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_missed_the_notice_cannot_write_the_answer_back() {
    let (remote, provider) = (Remote::default(), counting(secs(5)));
    let ((deaf, _), (other, invalidator)) =
        (remote.instance(&provider), remote.instance(&provider));
    remote.0.lock().subscribers.clear();
    let invalidate = async {
        sleep(secs(1)).await;
        invalidator
            .invalidate(Selector::all().tenant("acme"))
            .await
            .unwrap();
    };
    tokio::join!(settled(&deaf, of("acme")), invalidate);
    assert_eq!(remote.0.lock().values.len(), 1);
    assert_eq!(ask(&other, of("acme")).await, "2 (primary)");
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_outlasts_an_outage_of_the_store() {
    let (remote, provider) = (Remote::default(), counting(secs(0)));
    let ((first, invalidator), (second, _)) =
        (remote.instance(&provider), remote.instance(&provider));
    settled(&second, of("acme")).await;
    remote.0.lock().is_down = true;
    assert!(
        invalidator
            .invalidate(Selector::all().tenant("acme"))
            .await
            .is_err()
    );
    sleep(Duration::from_millis(5500)).await;
    remote.0.lock().is_down = false;
    assert_eq!(settled(&first, of("acme")).await, "2 (primary)");
    assert_eq!(settled(&second, of("acme")).await, "3 (primary)");
    settled(&second, chat("Later")).await;
    assert_eq!(ask(&first, chat("Later")).await, "4 (cache)");
}
