//! An operator's chores under steady load: no request is lost, and spend agrees with the provider's bill.

use std::{collections::BTreeMap, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use http::{Request, header};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use llm_mock::{Mock, Reply, Server};
use llm_stack::{Budget, Counters, Kind, Owner, Per, RedisOptions, Usage};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{net::TcpStream, task::JoinSet, time::sleep};
use tower::BoxError;

use crate::{
    process::{Serving, command, put},
    redis_server::Sentinels,
    rig::{CHAT, chat, chat_stream, eventually},
};

const BUDGETED: &str = "budgeted";
const UNLIMITED: &str = "unlimited";
const NEWCOMER: &str = "newcomer";
const BUDGET_TOKENS: u64 = 1_000_000_000;
const TOKENS_PER_CALL: u64 = 30;
const MAX_REQUESTS_PER_CALLER: usize = 20_000;

/// What the provider and the callers have seen.
#[derive(Default)]
struct Books {
    provider_keys: Vec<&'static str>,
    /// The key on the provider's latest call.
    latest_key: String,
    /// The tokens that the provider bills for the budgeted client's calls.
    bill: u64,
    answered: BTreeMap<&'static str, usize>,
    lost: Vec<(&'static str, String)>,
    is_over: bool,
}

struct Site {
    books: Arc<Mutex<Books>>,
    directory: TempDir,
    variables: Vec<(&'static str, String)>,
    toml: String,
    gateway: Serving,
    callers: JoinSet<()>,
    _provider: Server,
}

impl Site {
    async fn start(more: &str, variables: Vec<(&'static str, String)>) -> Self {
        let books = Arc::new(Mutex::new(Books {
            provider_keys: vec!["old-provider-key", "new-provider-key"],
            ..Books::default()
        }));
        let provider = provider(books.clone());
        let directory = tempfile::tempdir().unwrap();
        put(directory.path(), "provider.key", "old-provider-key");
        for client in [BUDGETED, UNLIMITED] {
            put(directory.path(), client, client);
        }
        let toml = format!(
            "listen = '127.0.0.1:0'
            admin_listen = '127.0.0.1:0'
            providers.a = {{ wire = 'openai', base_url = '{}/v1', api_key_file = 'provider.key' }}
            policies.p.chain = ['a/m']
            clients.{UNLIMITED}.key_file = '{UNLIMITED}'
            clients.{BUDGETED} = {{ key_file = '{BUDGETED}', budget = {{ tokens = {BUDGET_TOKENS}, per = 'month' }} }}
            {more}\n",
            provider.url()
        );
        put(directory.path(), "gateway.toml", &toml);
        let gateway = serve(directory.path(), &variables).await;
        let mut site = Self {
            books,
            directory,
            variables,
            toml,
            gateway,
            callers: JoinSet::new(),
            _provider: provider,
        };
        site.add_callers(BUDGETED);
        site.add_callers(UNLIMITED);
        site.goes_on_answering().await;
        site
    }

    /// One caller keeps its connection and streams. The other connects anew for each whole answer.
    fn add_callers(&mut self, client: &'static str) {
        self.books.lock().answered.insert(client, 0);
        for streams in [true, false] {
            let books = self.books.clone();
            self.callers
                .spawn(call_steadily(self.gateway.data.0, client, streams, books));
        }
    }

    async fn goes_on_answering(&self) {
        let before = self.books.lock().answered.clone();
        eventually(async || {
            let books = self.books.lock();
            before
                .iter()
                .all(|(client, count)| books.answered[client] >= count + 40)
        })
        .await;
    }

    async fn rotate_provider_key(&self) {
        put(self.directory.path(), "provider.key", "new-provider-key");
        eventually(async || self.books.lock().latest_key == "new-provider-key").await;
        self.goes_on_answering().await;
        self.books.lock().provider_keys.remove(0);
        self.goes_on_answering().await;
    }

    async fn add_client(&mut self) {
        self.toml += &format!("clients.{NEWCOMER}.key_file = '{NEWCOMER}'\n");
        put(self.directory.path(), NEWCOMER, NEWCOMER);
        put(self.directory.path(), "gateway.toml", &self.toml);
        self.gateway.logs("reloaded").await;
        self.add_callers(NEWCOMER);
        self.goes_on_answering().await;
    }

    async fn replace_process(&mut self) {
        let toml = self.gateway.with_addresses(&self.toml);
        put(self.directory.path(), "gateway.toml", &toml);
        let new = serve(self.directory.path(), &self.variables).await;
        self.goes_on_answering().await;
        self.stop_gateway().await;
        self.gateway = new;
        self.goes_on_answering().await;
    }

    async fn stop_gateway(&mut self) {
        self.gateway.signal("TERM").await;
        self.gateway.logs("message=stopped").await;
        assert!(self.gateway.child.wait().await.unwrap().success());
    }

    async fn do_chores(&mut self) {
        self.rotate_provider_key().await;
        self.add_client().await;
        self.replace_process().await;
        assert_eq!(self.books.lock().lost, []);
    }

    async fn finish(&mut self) {
        self.books.lock().is_over = true;
        while self
            .callers
            .join_next()
            .await
            .transpose()
            .unwrap()
            .is_some()
        {}
        self.stop_gateway().await;
    }
}

async fn serve(directory: &Path, variables: &[(&'static str, String)]) -> Serving {
    let mut command = command(directory, "serve");
    command.envs(variables.iter().cloned());
    Serving::spawn(command).await
}

fn provider(books: Arc<Mutex<Books>>) -> Server {
    let mock = Mock::from_fn(move |request| {
        let mut books = books.lock();
        let bearer = request.headers()[header::AUTHORIZATION].to_str().unwrap();
        let key = bearer.trim_start_matches("Bearer ");
        if !books.provider_keys.contains(&key) {
            return Reply::error(Kind::Auth);
        }
        books.latest_key = key.to_owned();
        if str::from_utf8(request.bytes().unwrap())
            .unwrap()
            .contains(BUDGETED)
        {
            books.bill += TOKENS_PER_CALL;
        }
        let usage = Usage {
            input: 10,
            output: TOKENS_PER_CALL - 10,
            ..Usage::default()
        };
        Reply::text("one two three")
            .every(Duration::from_millis(2))
            .usage(usage)
    });
    mock.serve().unwrap()
}

async fn call_steadily(
    address: SocketAddr,
    client: &'static str,
    streams: bool,
    books: Arc<Mutex<Books>>,
) {
    let mut connection = None;
    for _ in 0..MAX_REQUESTS_PER_CALLER {
        let result = call(address, &mut connection, client, streams).await;
        if !streams {
            connection = None;
        }
        {
            let mut books = books.lock();
            match result {
                Ok(()) => *books.answered.entry(client).or_default() += 1,
                Err(error) => books.lost.push((client, error.to_string())),
            }
            if books.is_over {
                return;
            }
        }
        sleep(Duration::from_millis(5)).await;
    }
}

/// Unlike an SDK it never sends a request twice, so nothing that the gateway loses is hidden.
async fn call(
    address: SocketAddr,
    connection: &mut Option<SendRequest<String>>,
    client: &str,
    streams: bool,
) -> Result<(), BoxError> {
    let is_open = match connection {
        Some(sender) => sender.ready().await.is_ok(),
        None => false,
    };
    if !is_open {
        let (sender, driver) =
            http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
        tokio::spawn(driver);
        *connection = Some(sender);
    }
    let body = if streams {
        chat_stream("p", client)
    } else {
        chat("p", client)
    };
    let request = Request::post(CHAT)
        .header("x-api-key", client)
        .body(body.to_string())?;
    let response = connection.as_mut().unwrap().send_request(request).await?;
    let text = String::from_utf8(response.into_body().collect().await?.to_bytes().into())?;
    if text.contains("three") && !text.contains("\"error\"") {
        return Ok(());
    }
    Err(text.into())
}

async fn spent(counters: &Counters) -> u64 {
    let budget = Budget::tokens(BUDGET_TOKENS, Per::Month);
    let balance = counters.balance(Owner::Tenant(BUDGETED), budget).await;
    balance.unwrap().spent as u64
}

#[tokio::test]
async fn a_key_is_rotated_a_client_added_and_the_process_replaced() {
    let mut site = Site::start("", Vec::new()).await;
    site.do_chores().await;
    site.finish().await;

    let file = site.directory.path().join("gateway.toml.spend");
    let spent = spent(&Counters::new().spend_file(file).unwrap()).await;
    let books = site.books.lock();
    assert_eq!(books.lost, []);
    assert_eq!(spent, books.bill);
}

/// With `--nocapture`, it prints what the failover cost.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_same_on_redis_which_then_fails_over() {
    let mut sentinels = Sentinels::start();
    let url = format!("redis://{}", Sentinels::NAME);
    let variables = vec![
        ("REDIS_URL", url.clone()),
        ("SENTINELS", sentinels.urls().join(",")),
    ];
    let redis = "redis = { url_env = 'REDIS_URL', sentinels_env = 'SENTINELS', secret_env = 'CACHE_SECRET', timeout = '3s' }";
    let mut site = Site::start(redis, variables).await;
    site.do_chores().await;
    sentinels.kill_primary();
    site.goes_on_answering().await;
    site.finish().await;

    let options = RedisOptions::new(&url)
        .unwrap()
        .sentinels(sentinels.urls())
        .unwrap();
    let redis = options
        .timeout(Duration::from_secs(3))
        .unwrap()
        .connect()
        .await
        .unwrap();
    let spent = spent(&Counters::new().share_budgets(redis)).await;
    let books = site.books.lock();
    println!(
        "answered {:?}, refused {}, spent {spent}, billed {}",
        books.answered,
        books.lost.len(),
        books.bill
    );
    for (client, cause) in &books.lost {
        assert!(
            *client == BUDGETED && cause.contains("cannot be checked"),
            "{client}: {cause}"
        );
    }
    // Redis replicates asynchronously, so the last charges before the failure can be lost with the primary.
    assert!(
        spent.abs_diff(books.bill) <= books.bill / 100,
        "{spent} against {}",
        books.bill
    );
}
