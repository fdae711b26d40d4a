//! Connections, kept for reuse.
//!
//! hyper-util's pool has one HTTP/2 connection for each host, so calls past the server's limit on streams wait for
//! an earlier answer to end. This one opens another connection when all are full.

use std::{
    collections::HashMap,
    io,
    ops::Deref,
    sync::{Arc, Weak},
    time::Duration,
};

use http::{
    Uri,
    uri::{Authority, Scheme},
};
use parking_lot::Mutex;
use tokio::{
    runtime::{self, Handle},
    sync::watch,
    time::Instant,
};

use super::{
    connect::{BoxError, Connector},
    connection::{Connection, MAX_STREAMS},
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

/// A connection is driven by the runtime that opened it, so each runtime has its own. A call then never waits for
/// another runtime, which may be busy or no longer running.
type Origin = (runtime::Id, Option<Scheme>, Option<Authority>);
type Hosts = Mutex<HashMap<Origin, Arc<Mutex<Host>>>>;

pub(super) struct Pool {
    pub(super) connector: Connector,
    hosts: Arc<Hosts>,
}

/// The connections to one scheme, host and port.
struct Host {
    /// The connections that have room for a call, the one last used at the end. A full one is held by its leases.
    available: Vec<Arc<Pooled>>,
    /// The connections that are being opened. Each receiver is a call that waits for a place on one.
    opening: Vec<Weak<watch::Sender<()>>>,
    /// How many calls the next connection will probably carry.
    capacity: usize,
}

struct Pooled {
    connection: Connection,
    usage: Mutex<Usage>,
}

struct Usage {
    calls: usize,
    last_used: Instant,
    /// Whether it is in [`Host::available`].
    is_listed: bool,
    is_retired: bool,
}

/// One call's place on a connection, given back when it is dropped.
pub(super) struct Lease {
    pooled: Arc<Pooled>,
    host: Weak<Mutex<Host>>,
    /// Whether the connection was open before this call asked for one.
    pub(super) is_reused: bool,
}

enum Checkout {
    Ready(Arc<Pooled>),
    Wait(watch::Receiver<()>),
    /// Dropping the sender wakes those who wait.
    Open(Arc<watch::Sender<()>>),
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Self {
        Self {
            connector,
            hosts: Arc::default(),
        }
    }

    /// A place on any connection to the host of `uri`.
    pub(super) async fn checkout(&self, uri: &Uri) -> Result<Lease, BoxError> {
        let host = self.host(uri);
        let ready = host.lock().take_available();
        let is_reused = ready.is_some();
        let pooled = match ready {
            Some(pooled) => pooled,
            None => Box::pin(self.within_timeout(self.open_or_wait(&host, uri))).await?,
        };
        Ok(Lease {
            pooled,
            host: Arc::downgrade(&host),
            is_reused,
        })
    }

    /// A new connection that no other call will use.
    pub(super) async fn open_exclusive(&self, uri: &Uri) -> Result<Lease, BoxError> {
        Ok(Lease {
            pooled: Box::pin(self.within_timeout(self.open(uri))).await?,
            host: Weak::new(),
            is_reused: false,
        })
    }

    async fn open_or_wait(&self, host: &Mutex<Host>, uri: &Uri) -> Result<Arc<Pooled>, BoxError> {
        loop {
            let checkout = host.lock().checkout();
            match checkout {
                Checkout::Ready(pooled) => return Ok(pooled),
                Checkout::Wait(mut opened) => _ = opened.changed().await,
                Checkout::Open(_waiters) => {
                    let opened = self.open(uri).await;
                    let mut host = host.lock();
                    // After a failure each waiting call tries for itself, so that they do not fail one by one.
                    host.capacity = opened.as_ref().map_or(1, |it| it.connection.capacity());
                    let pooled = opened?;
                    if host.capacity > 1 {
                        host.list(&pooled);
                    }
                    return Ok(pooled);
                }
            }
        }
    }

    async fn open(&self, uri: &Uri) -> Result<Arc<Pooled>, BoxError> {
        let stream = self.connector.connect(uri.clone()).await?;
        Ok(Arc::new(Pooled {
            connection: Connection::handshake(stream).await?,
            usage: Mutex::new(Usage {
                calls: 1,
                last_used: Instant::now(),
                is_listed: false,
                is_retired: false,
            }),
        }))
    }

    async fn within_timeout<T>(
        &self,
        opening: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError> {
        let limit = self.connector.timeout;
        tokio::time::timeout(limit, opening).await.map_err(|_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("no connection within {limit:?}"),
            )
        })?
    }

    fn host(&self, uri: &Uri) -> Arc<Mutex<Host>> {
        let runtime = Handle::current();
        let origin = (
            runtime.id(),
            uri.scheme().cloned(),
            uri.authority().cloned(),
        );
        let mut hosts = self.hosts.lock();
        if let Some(host) = hosts.get(&origin) {
            return host.clone();
        }
        let may_multiplex = uri.scheme() == Some(&Scheme::HTTPS);
        let host = Arc::new(Mutex::new(Host {
            available: Vec::new(),
            opening: Vec::new(),
            capacity: if may_multiplex { MAX_STREAMS } else { 1 },
        }));
        hosts.insert(origin.clone(), host.clone());
        // A runtime that is shutting down drops the sweeper at once, which takes this lock.
        drop(hosts);
        let hosts = Arc::downgrade(&self.hosts);
        runtime.spawn(Sweeper { hosts, origin }.run());
        host
    }
}

/// Closes a host's idle connections. The pool forgets the host when this ends, or is dropped with its runtime.
struct Sweeper {
    hosts: Weak<Hosts>,
    origin: Origin,
}

impl Sweeper {
    async fn run(self) {
        loop {
            tokio::time::sleep(IDLE_TIMEOUT / 3).await;
            if self.sweep() != Some(true) {
                return;
            }
        }
    }

    /// Returns whether the host is still in use; `None` if the pool is gone.
    fn sweep(&self) -> Option<bool> {
        let hosts = self.hosts.upgrade()?;
        let hosts = hosts.lock();
        let host = hosts.get(&self.origin)?;
        let has_calls = Arc::strong_count(host) > 1 || Arc::weak_count(host) > 0;
        let available = &mut host.lock().available;
        available.retain(|pooled| !pooled.is_spent());
        Some(has_calls || !available.is_empty())
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(hosts) = self.hosts.upgrade() {
            hosts.lock().remove(&self.origin);
        }
    }
}

impl Host {
    fn checkout(&mut self) -> Checkout {
        if let Some(pooled) = self.take_available() {
            return Checkout::Ready(pooled);
        }
        if self.capacity <= 1 {
            return Checkout::Open(Arc::default());
        }
        self.opening.retain(|waiters| waiters.strong_count() > 0);
        let mut opening = self.opening.iter().filter_map(Weak::upgrade);
        if let Some(waiters) = opening.find(|it| it.receiver_count() + 1 < self.capacity) {
            return Checkout::Wait(waiters.subscribe());
        }
        let waiters = Arc::default();
        self.opening.push(Arc::downgrade(&waiters));
        Checkout::Open(waiters)
    }

    fn take_available(&mut self) -> Option<Arc<Pooled>> {
        for index in (0..self.available.len()).rev() {
            let pooled = self.available[index].clone();
            if pooled.is_spent() {
                self.available.remove(index);
                continue;
            }
            if !pooled.connection.is_ready() {
                continue;
            }
            let capacity = pooled.connection.capacity();
            let mut usage = pooled.usage.lock();
            let has_room = usage.calls < capacity;
            usage.calls += usize::from(has_room);
            if usage.calls >= capacity {
                usage.is_listed = false;
                self.available.remove(index);
            }
            if has_room {
                drop(usage);
                return Some(pooled);
            }
        }
        None
    }

    fn list(&mut self, pooled: &Arc<Pooled>) {
        if !pooled.is_spent() && !std::mem::replace(&mut pooled.usage.lock().is_listed, true) {
            self.available.push(pooled.clone());
        }
    }
}

impl Pooled {
    /// Whether it must take no more calls.
    fn is_spent(&self) -> bool {
        let usage = self.usage.lock();
        let has_idled_out = usage.calls == 0 && usage.last_used.elapsed() > IDLE_TIMEOUT;
        usage.is_retired || has_idled_out || self.connection.is_closed()
    }
}

impl Lease {
    /// Gives this connection no more calls. Those that it carries go on.
    pub(super) fn retire(&self) {
        self.pooled.usage.lock().is_retired = true;
    }

    /// Closes the host's idle connections. Whatever killed one of them has probably killed the others.
    pub(super) fn close_idle(&self) {
        if let Some(host) = self.host.upgrade() {
            let available = &mut host.lock().available;
            available.retain(|pooled| pooled.usage.lock().calls > 0);
        }
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.pooled.connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(host) = self.host.upgrade() else {
            return;
        };
        let mut host = host.lock();
        {
            let mut usage = self.pooled.usage.lock();
            usage.calls -= 1;
            usage.last_used = Instant::now();
        }
        host.list(&self.pooled);
    }
}
