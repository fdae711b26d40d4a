//! The one connection, and whether it is worth using.

use std::{
    borrow::Cow,
    convert::Infallible,
    fmt::Display,
    hash::{BuildHasher, RandomState},
    io,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use llm_limit::store::Unavailable;
use parking_lot::RwLock;
use redis::{
    AsyncConnectionConfig, FromRedisValue, Msg, PushInfo, PushKind, RedisResult, ScriptInvocation,
    aio::MultiplexedConnection,
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use crate::RedisOptions;

/// Raised when keys or messages change their meaning, so that old and new instances keep apart.
const FORMAT: u32 = 1;
const HEARTBEAT: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(250);
const DOWN: Unavailable = Unavailable(Cow::Borrowed("Redis is unavailable"));
/// How long a silent connection is kept. While it is, no message is lost.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Cache,
    Circuits,
}

/// Takes each message of a topic, and `None` after a gap in which some may have gone by.
type Listener = Box<dyn Fn(Option<&[u8]>) + Send + Sync>;

pub(crate) struct Link {
    pub(crate) options: RedisOptions,
    /// `None` while Redis is skipped.
    usable: watch::Sender<Option<MultiplexedConnection>>,
    /// Brings the next heartbeat forward.
    suspect: Notify,
    listeners: RwLock<Vec<(Topic, Listener)>>,
}

impl Link {
    pub(crate) fn new(options: RedisOptions) -> Self {
        Self {
            options,
            usable: watch::Sender::new(None),
            suspect: Notify::new(),
            listeners: RwLock::default(),
        }
    }

    pub(crate) fn key(&self, kind: &str, name: impl Display) -> String {
        format!("{}:{FORMAT}:{kind}:{name}", self.options.prefix)
    }

    /// Unlike keys, channels are common to all of a server's databases.
    pub(crate) fn channel(&self, topic: Topic) -> String {
        let database = self
            .options
            .client
            .get_connection_info()
            .redis_settings()
            .db();
        self.key(
            if topic == Topic::Cache {
                "cache"
            } else {
                "circuits"
            },
            database,
        )
    }

    pub(crate) fn listen(
        &self,
        topic: Topic,
        listener: impl Fn(Option<&[u8]>) + Send + Sync + 'static,
    ) {
        self.listeners.write().push((topic, Box::new(listener)));
    }

    pub(crate) fn is_up(&self) -> bool {
        self.usable.borrow().is_some()
    }

    pub(crate) fn check(&self) -> Result<(), Unavailable> {
        self.is_up().then_some(()).ok_or(DOWN)
    }

    pub(crate) async fn until_up(&self) {
        // It fails only once `self` is gone.
        let _ = self.usable.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, Unavailable> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await })
            .await
    }

    /// Runs `work` within the timeout, or fails at once while Redis is skipped.
    pub(crate) async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        work: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, Unavailable> {
        let connection = self.usable.borrow().clone().ok_or(DOWN)?;
        let error = match within(self.options.timeout, work(connection)).await {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        if let Some(code) = error.code() {
            return Err(Unavailable(format!("Redis answered {code}").into()));
        }
        self.skip(&error);
        self.suspect.notify_one();
        Err(DOWN)
    }

    fn skip(&self, why: &dyn Display) {
        if self
            .usable
            .send_if_modified(|usable| usable.take().is_some())
        {
            tracing::warn!(%why, "Redis is skipped until it is back");
        }
        metrics::gauge!("llm_redis_up").set(0);
    }

    fn resume(&self, connection: &MultiplexedConnection) {
        if self
            .usable
            .send_if_modified(|usable| usable.replace(connection.clone()).is_none())
        {
            tracing::info!("Redis is in use");
        }
        metrics::gauge!("llm_redis_up").set(1);
    }

    pub(crate) async fn connect(self: &Arc<Self>) -> RedisResult<MultiplexedConnection> {
        let this = Arc::downgrade(self);
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let config = config.set_push_sender(move |push| {
            Weak::upgrade(&this).inspect(|this| this.hear(push));
            Ok::<_, Infallible>(())
        });
        let connection = within(PATIENCE, async {
            let mut connection = self
                .options
                .client
                .get_multiplexed_async_connection_with_config(&config)
                .await?;
            self.beat(&mut connection).await?;
            for topic in [Topic::Cache, Topic::Circuits] {
                connection.subscribe(self.channel(topic)).await?;
            }
            Ok(connection)
        })
        .await?;
        self.listeners
            .read()
            .iter()
            .for_each(|(_, listener)| listener(None));
        self.resume(&connection);
        Ok(connection)
    }

    fn hear(&self, push: PushInfo) {
        if push.kind == PushKind::Disconnection {
            self.suspect.notify_one();
        } else if let Some(message) = Msg::from_push_info(push) {
            let listeners = self.listeners.read();
            let listeners = listeners
                .iter()
                .filter(|(topic, _)| self.channel(*topic) == message.get_channel_name());
            listeners.for_each(|(_, listener)| listener(Some(message.get_payload_bytes())));
        }
    }

    /// Watches the connection, and makes a new one whenever it breaks.
    pub(crate) async fn maintain(self: Arc<Self>, mut attempt: RedisResult<MultiplexedConnection>) {
        if let Err(why) = &attempt {
            tracing::warn!(%why, "Redis cannot be reached yet");
        }
        loop {
            let Err(why) = async { self.watch(attempt?).await }.await;
            self.skip(&why);
            sleep(RECONNECT).await;
            attempt = self.connect().await;
        }
    }

    async fn watch(&self, connection: MultiplexedConnection) -> RedisResult<Infallible> {
        loop {
            let mut probe = connection.clone();
            let mut beat = pin!(self.beat(&mut probe));
            if let Ok(answer) = timeout(self.options.timeout, &mut beat).await {
                answer?;
                self.resume(&connection);
                let _ = timeout(HEARTBEAT, self.suspect.notified()).await;
            } else {
                self.skip(&"it does not answer in time");
                within(PATIENCE, beat).await?;
            }
        }
    }

    /// A write that changes nothing. Unlike a `PING`, it fails on a server that has become a replica.
    async fn beat(&self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        redis::cmd("DEL")
            .arg(self.key("heartbeat", ""))
            .exec_async(connection)
            .await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

/// Redis takes no expiry of zero.
pub(crate) fn millis(span: Duration) -> u64 {
    span.as_millis().clamp(1, 1 << 50) as u64
}

/// A random number, even in a program that seeds its own generators alike on every instance.
pub(crate) fn unique() -> u64 {
    RandomState::new().hash_one(())
}
