//! The three ways in which Redis is deployed, behind one kind of connection.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, Pipeline,
    PushInfo, RedisFuture, RedisResult, TlsCertificates, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo, SingleNodeRoutingInfo},
    sentinel::{SentinelClientBuilder, SentinelServerType},
};

/// A cluster's client follows redirections by itself. Waiting out a failover is left to the link.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_RETRY_WAIT_MS: (u64, u64) = (5, 50);

/// Where Redis is.
#[derive(Clone)]
pub(crate) struct Server {
    /// The server, or a cluster's first node. Behind sentinels, its host is the name that they know the primary by.
    pub(crate) info: ConnectionInfo,
    pub(crate) topology: Topology,
    /// The certificates to trust instead of the system's, as PEM.
    pub(crate) ca: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(crate) enum Topology {
    Single,
    Sentinels(Vec<ConnectionInfo>),
    Cluster {
        given: Vec<ConnectionAddr>,
        /// The nodes that the cluster last named, which are tried too in case the given ones have gone.
        discovered: Arc<Mutex<BTreeSet<Node>>>,
    },
}

/// The host and port of one node of a cluster.
pub(crate) type Node = (String, u16);

#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Server {
    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster { .. })
    }

    /// Connects to whatever is the primary now. `on_push` gets messages, and the news of a broken connection.
    pub(crate) async fn connect(
        &self,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> RedisResult<Connection> {
        let on_push = move |push| {
            on_push(push);
            Ok::<_, Infallible>(())
        };
        let client = match &self.topology {
            Topology::Single => self.client(self.info.clone())?,
            Topology::Sentinels(sentinels) => self.ask_for_primary(sentinels).await?,
            Topology::Cluster { given, discovered } => {
                let mut seeds = given.clone();
                seeds.extend(discovered.lock().iter().map(|node| self.address_of(node)));
                let seeds = seeds.into_iter().map(|it| self.info.clone().set_addr(it));
                let mut builder = ClusterClient::builder(seeds)
                    .tcp_settings(self.info.tcp_settings().clone())
                    .retries(CLUSTER_RETRIES)
                    .min_retry_wait(CLUSTER_RETRY_WAIT_MS.0)
                    .max_retry_wait(CLUSTER_RETRY_WAIT_MS.1)
                    .push_sender(on_push);
                if let Some(certificates) = self.certificates() {
                    builder = builder.certs(certificates);
                }
                let mut cluster = builder.build()?.get_async_connection().await?;
                let slots = redis::cmd("CLUSTER").arg("SLOTS").clone();
                let slots: Vec<Vec<Value>> = slots.query_async(&mut cluster).await?;
                let nodes = slots.iter().flat_map(|range| nodes_of(range));
                *discovered.lock() = nodes.collect();
                return Ok(Connection::Cluster(cluster));
            }
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(on_push);
        let connection = client.get_multiplexed_async_connection_with_config(&config);
        connection.await.map(Connection::Single)
    }

    /// A client for one server, with the certificates to trust.
    pub(crate) fn client(&self, info: ConnectionInfo) -> RedisResult<Client> {
        match self.certificates() {
            Some(certificates) if is_tls(&info) => Client::build_with_tls(info, certificates),
            _ => Client::open(info),
        }
    }

    async fn ask_for_primary(&self, sentinels: &[ConnectionInfo]) -> RedisResult<Client> {
        let addresses = sentinels.iter().map(|it| it.addr().clone());
        let name = host(&self.info).unwrap_or_default();
        let mut builder = SentinelClientBuilder::new(addresses, name, SentinelServerType::Master)?;

        let primary = self.info.redis_settings();
        builder = builder
            .set_client_to_redis_db(primary.db())
            .set_client_to_redis_protocol(primary.protocol())
            .set_client_to_redis_tcp_settings(self.info.tcp_settings().clone());
        if let Some(user) = primary.username() {
            builder = builder.set_client_to_redis_username(user);
        }
        if let Some(password) = primary.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if is_tls(&self.info) {
            builder = builder.set_client_to_redis_tls_mode(redis::TlsMode::Secure);
        }
        if let Some(certificates) = self.certificates() {
            builder = builder.set_client_to_redis_certificates(certificates);
        }

        // The options have checked that there is a sentinel, and that all are reached alike.
        let sentinel = &sentinels[0];
        if let Some(user) = sentinel.redis_settings().username() {
            builder = builder.set_client_to_sentinel_username(user);
        }
        if let Some(password) = sentinel.redis_settings().password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(certificates) = self.certificates().filter(|_| is_tls(sentinel)) {
            builder = builder.set_client_to_sentinel_certificates(certificates);
        }
        builder.build()?.async_get_client().await
    }

    fn certificates(&self) -> Option<TlsCertificates> {
        self.ca.clone().map(|pem| TlsCertificates {
            client_tls: None,
            root_cert: Some(pem),
        })
    }

    /// The address of `node`, with TLS if the first node has it.
    fn address_of(&self, node: &Node) -> ConnectionAddr {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = node.clone();
        }
        address
    }
}

impl Connection {
    pub(crate) async fn subscribe(&mut self, channel: String) -> RedisResult<()> {
        match self {
            Self::Single(connection) => connection.subscribe(channel).await,
            Self::Cluster(connection) => connection.subscribe(channel).await,
        }
    }

    /// Fails unless every primary of a cluster answers. A single server needs no such check.
    pub(crate) async fn check_shards(&mut self) -> RedisResult<()> {
        if let Self::Cluster(cluster) = self {
            let everywhere = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
            let answers = cluster
                .route_command(redis::cmd("PING"), everywhere)
                .await?;
            answers.extract_error()?;
        }
        Ok(())
    }

    /// Every key that matches `pattern`, from all of a cluster's primaries.
    pub(crate) async fn scan(&mut self, pattern: &str) -> RedisResult<Vec<String>> {
        let mut keys = Vec::new();
        for primary in self.primaries().await? {
            let mut cursor = 0_u64;
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg((cursor, "MATCH", pattern, "COUNT", 1000));
                let page = match (&mut *self, primary.clone()) {
                    (Self::Cluster(cluster), Some((host, port))) => {
                        let node = SingleNodeRoutingInfo::ByAddress { host, port };
                        let routing = RoutingInfo::SingleNode(node);
                        cluster.route_command(scan, routing).await?
                    }
                    (connection, _) => connection.req_packed_command(&scan).await?,
                };
                let (next, found) = <(u64, Vec<String>)>::from_redis_value(page)?;
                keys.extend(found);
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(keys)
    }

    /// A cluster's primaries, or one `None` that stands for a single server.
    async fn primaries(&mut self) -> RedisResult<BTreeSet<Option<Node>>> {
        let Self::Cluster(cluster) = self else {
            return Ok([None].into());
        };
        let slots = redis::cmd("CLUSTER").arg("SLOTS").clone();
        let slots: Vec<Vec<Value>> = slots.query_async(cluster).await?;
        let primaries = slots.iter().filter_map(|range| nodes_of(range).next());
        Ok(primaries.map(Some).collect())
    }
}

/// The nodes in one row of `CLUSTER SLOTS`, the primary first. They follow the row's first and last slot.
fn nodes_of(range: &[Value]) -> impl Iterator<Item = Node> {
    range.iter().skip(2).filter_map(|node| {
        let [host, port, ..] = node.as_sequence()? else {
            return None;
        };
        let host = String::from_redis_value_ref(host).ok()?;
        Some((host, u16::from_redis_value_ref(port).ok()?))
    })
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(connection) => connection.req_packed_command(command),
            Self::Cluster(connection) => connection.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(connection) => connection.req_packed_commands(commands, offset, count),
            Self::Cluster(connection) => connection.req_packed_commands(commands, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(connection) => connection.get_db(),
            Self::Cluster(connection) => connection.get_db(),
        }
    }
}

pub(crate) fn is_tls(info: &ConnectionInfo) -> bool {
    matches!(info.addr(), ConnectionAddr::TcpTls { .. })
}

pub(crate) fn host(info: &ConnectionInfo) -> Option<&str> {
    match info.addr() {
        ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => Some(host),
        _ => None,
    }
}
