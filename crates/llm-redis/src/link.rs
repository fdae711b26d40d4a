//! One connection that mends itself, and whether it is worth using.

use std::{
    borrow::Cow,
    convert::Infallible,
    fmt::Display,
    hash::{BuildHasher, RandomState},
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use llm_limit::store::Unavailable;
use parking_lot::RwLock;
use redis::{Cmd, FromRedisValue, Msg, PushInfo, PushKind, RedisResult, ScriptInvocation};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use crate::{
    options::{MAX_TIMEOUT, RedisOptions},
    server::Connection,
};

/// Raised when keys or messages change their meaning, so that old and new instances keep apart.
const FORMAT: u32 = 1;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
/// How long a silent connection is kept. While it is, no message is lost.
const MAX_SILENCE: Duration = MAX_TIMEOUT;
const DOWN: Unavailable = Unavailable(Cow::Borrowed("Redis is unavailable"));
/// The errors of a server that is starting, or that is no longer the primary.
const FAILOVER_CODES: [&str; 4] = ["CLUSTERDOWN", "LOADING", "MASTERDOWN", "READONLY"];

/// What a link carries. Each has a connection of its own, so that large answers neither delay the counts nor fill
/// the output buffer of a subscriber, which Redis would disconnect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// Limits, budgets, circuits and subscriptions.
    Control,
    /// Cached answers.
    Bulk,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Cache,
    Circuits,
}

/// Takes each message of a topic, and `None` after a gap in which some may have gone by.
type Listener = Box<dyn Fn(Option<&[u8]>) + Send + Sync>;

enum Health {
    Up(Connection),
    Down { since: Instant },
}

pub(crate) struct Link {
    pub(crate) options: RedisOptions,
    traffic: Traffic,
    health: watch::Sender<Health>,
    /// When the connection was last made anew. The server behind it may have lost data.
    pub(crate) reconnected: watch::Sender<Option<Instant>>,
    /// Brings the next heartbeat forward.
    suspect: Notify,
    listeners: RwLock<Vec<(Topic, Listener)>>,
}

/// A connection, and whether it has broken. A cluster's client would mend that unseen, and lose messages.
pub(crate) struct Session {
    connection: Connection,
    has_broken: Arc<AtomicBool>,
}

impl Link {
    pub(crate) fn new(options: RedisOptions, traffic: Traffic) -> Self {
        Self {
            options,
            traffic,
            health: watch::Sender::new(Health::Down {
                since: Instant::now(),
            }),
            reconnected: watch::Sender::new(None),
            suspect: Notify::new(),
            listeners: RwLock::default(),
        }
    }

    pub(crate) fn key(&self, kind: &str, name: impl Display) -> String {
        format!("{}:{FORMAT}:{kind}:{name}", self.options.prefix)
    }

    /// The key of the leases on `counts`. In a cluster, a hash tag puts both on the same node.
    pub(crate) fn leases_key(&self, counts: &str) -> String {
        if self.options.server.is_cluster() && !counts.contains('{') {
            return format!("{{{counts}}}:leases");
        }
        format!("{counts}:leases")
    }

    /// Unlike keys, channels are common to all of a server's databases, so the name includes the database.
    pub(crate) fn channel(&self, topic: Topic) -> String {
        let kind = match topic {
            Topic::Cache => "cache",
            Topic::Circuits => "circuits",
        };
        self.key(kind, self.options.server.info.redis_settings().db())
    }

    pub(crate) fn listen(
        &self,
        topic: Topic,
        listener: impl Fn(Option<&[u8]>) + Send + Sync + 'static,
    ) {
        self.listeners.write().push((topic, Box::new(listener)));
    }

    pub(crate) fn is_up(&self) -> bool {
        self.down_since().is_none()
    }

    pub(crate) fn down_since(&self) -> Option<Instant> {
        match *self.health.borrow() {
            Health::Up(_) => None,
            Health::Down { since } => Some(since),
        }
    }

    /// The connection, unless Redis is being skipped.
    pub(crate) fn connection(&self) -> Result<Connection, Unavailable> {
        match &*self.health.borrow() {
            Health::Up(connection) => Ok(connection.clone()),
            Health::Down { .. } => Err(DOWN),
        }
    }

    pub(crate) async fn until_up(&self) {
        let is_up = |health: &Health| matches!(health, Health::Up(_));
        // This fails only if the sender is gone, and `self` holds it.
        let _ = self.health.subscribe().wait_for(is_up).await;
    }

    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, Unavailable> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await })
            .await
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Unavailable> {
        self.call(|mut connection| async move { command.query_async(&mut connection).await })
            .await
    }

    /// Runs `work` within the timeout, or fails at once while Redis is skipped.
    pub(crate) async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        work: impl FnOnce(Connection) -> F,
    ) -> Result<T, Unavailable> {
        let error = match within(self.options.timeout, work(self.connection()?)).await {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        if let Some(code) = error.code().filter(|code| !FAILOVER_CODES.contains(code)) {
            return Err(Unavailable(format!("Redis answered {code}").into()));
        }
        self.mark_down(&error);
        self.suspect.notify_one();
        Err(DOWN)
    }

    fn mark_down(&self, why: &dyn Display) {
        if self.is_up() {
            let since = Instant::now();
            self.health.send_replace(Health::Down { since });
            tracing::warn!(%why, connection = ?self.traffic, "Redis is skipped until it is back");
        }
        self.set_gauge(0);
    }

    fn mark_up(&self, connection: &Connection) {
        if !self.is_up() {
            self.health.send_replace(Health::Up(connection.clone()));
            tracing::info!(connection = ?self.traffic, "Redis is in use");
        }
        self.set_gauge(1);
    }

    fn set_gauge(&self, up: u8) {
        if self.traffic == Traffic::Control {
            metrics::gauge!("llm_redis_up").set(up);
        }
    }

    /// Makes the first connection, which [`maintain`](Self::maintain) takes over.
    pub(crate) async fn connect(self: &Arc<Self>) -> RedisResult<Session> {
        let session = within(MAX_SILENCE, self.open()).await?;
        self.mark_up(&session.connection);
        Ok(session)
    }

    async fn reconnect(self: &Arc<Self>) -> RedisResult<Session> {
        let session = within(MAX_SILENCE, self.open()).await?;
        for (_, listener) in self.listeners.read().iter() {
            listener(None);
        }
        self.reconnected.send_replace(Some(Instant::now()));
        self.mark_up(&session.connection);
        Ok(session)
    }

    async fn open(self: &Arc<Self>) -> RedisResult<Session> {
        let has_broken = Arc::new(AtomicBool::new(false));
        let broken = has_broken.clone();
        let link = Arc::downgrade(self);
        let on_push = move |push: PushInfo| {
            let Some(link) = link.upgrade() else { return };
            if push.kind == PushKind::Disconnection {
                broken.store(true, Relaxed);
                link.suspect.notify_one();
            } else if let Some(message) = Msg::from_push_info(push) {
                link.deliver(&message);
            }
        };
        // Unboxed, this future is nested more deeply than the compiler allows in a user's crate.
        let mut connection = self.options.server.connect(on_push).boxed().await?;
        // A cluster's client drops the connections that it used only to discover the nodes.
        has_broken.store(false, Relaxed);
        self.heartbeat(&mut connection).await?;
        if self.traffic == Traffic::Control {
            for topic in [Topic::Cache, Topic::Circuits] {
                connection.subscribe(self.channel(topic)).await?;
            }
        }
        Ok(Session {
            connection,
            has_broken,
        })
    }

    fn deliver(&self, message: &Msg) {
        for (topic, listener) in self.listeners.read().iter() {
            if self.channel(*topic) == message.get_channel_name() {
                listener(Some(message.get_payload_bytes()));
            }
        }
    }

    /// Watches the connection, and makes a new one whenever it breaks.
    pub(crate) async fn maintain(self: Arc<Self>, mut attempt: RedisResult<Session>) {
        if let Err(why) = &attempt {
            tracing::warn!(%why, connection = ?self.traffic, "Redis cannot be reached yet");
        }
        loop {
            let Err(why) = async { self.watch(attempt?).await }.await;
            self.mark_down(&why);
            sleep(RECONNECT_DELAY).await;
            attempt = self.reconnect().await;
        }
    }

    async fn watch(&self, session: Session) -> RedisResult<Infallible> {
        while !session.has_broken.load(Relaxed) {
            let mut connection = session.connection.clone();
            let mut heartbeat = pin!(self.heartbeat(&mut connection));
            let Ok(answer) = timeout(self.options.timeout, &mut heartbeat).await else {
                self.mark_down(&"it does not answer in time");
                within(MAX_SILENCE, heartbeat).await?;
                continue;
            };
            answer?;
            if !session.has_broken.load(Relaxed) {
                self.mark_up(&session.connection);
            }
            let _ = timeout(HEARTBEAT_INTERVAL, self.suspect.notified()).await;
        }
        Err(io::Error::from(io::ErrorKind::ConnectionReset).into())
    }

    /// A write that changes nothing. Unlike a `PING`, it fails on a server that has become a replica.
    async fn heartbeat(&self, connection: &mut Connection) -> RedisResult<()> {
        let mut write = redis::cmd("DEL");
        write.arg(self.key("heartbeat", ""));
        write.exec_async(connection).await?;
        connection.check_shards().await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

/// A span as an expiry, which Redis wants to be above zero and far from overflowing.
pub(crate) fn millis(span: Duration) -> u64 {
    span.as_millis().clamp(1, 1 << 50) as u64
}

/// A random number, even in a program that seeds its own generators alike on every instance.
pub(crate) fn unique() -> u64 {
    RandomState::new().hash_one(())
}
