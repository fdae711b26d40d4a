//! A gateway in front of two scripted providers, `a` and `b`.

use std::{net::SocketAddr, time::Duration};

use http::{HeaderMap, Request};
use llm_gateway::{Config, Gateway};
use llm_http::Body;
use llm_mock::{Mock, Reply, Server};
use llm_stack::HttpBackend;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower::ServiceExt;

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const CHAIN: &str =
    "policies.p = { chain = ['a/m', 'b/m'], retry = { max_retries = 0 } }\n";
pub(crate) const CLIENTS: &str =
    "clients.acme.key_env = 'ACME'\nclients.zenith.key_env = 'ZENITH'\n";
pub(crate) const ACME: (&str, &str) = ("authorization", "Bearer key-of-ACME");
pub(crate) const ZENITH: (&str, &str) = ("authorization", "Bearer key-of-ZENITH");

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

/// Every variable is set, save `UNSET`.
pub(crate) fn env(name: &str) -> Option<String> {
    match name {
        "UNSET" => None,
        "REDIS_URL" => Some("redis://127.0.0.1:1".into()),
        "CACHE_SECRET" => Some("key-of-the-cache".repeat(2)),
        _ => Some(format!("key-of-{name}")),
    }
}

pub(crate) struct Providers {
    pub(crate) a: Mock,
    pub(crate) b: Mock,
    servers: [Server; 2],
}

impl Providers {
    pub(crate) fn start() -> Self {
        let (a, b) = (
            Mock::new([Reply::text("from a")]),
            Mock::new([Reply::text("from b")]),
        );
        Self {
            servers: [a.serve().unwrap(), b.serve().unwrap()],
            a,
            b,
        }
    }

    /// `more` and the providers. `claude` and `gemini` are `a` on other wires.
    pub(crate) fn toml(&self, more: &str) -> String {
        let [a, b] = self.servers.each_ref().map(Server::url);
        format!(
            "listen = '127.0.0.1:0'
            admin_listen = '127.0.0.1:0'
            providers.a = {{ wire = 'openai', base_url = '{a}/v1', api_key_env = 'A' }}
            providers.b = {{ wire = 'openai', base_url = '{b}/v1', api_key_env = 'B' }}
            providers.claude = {{ wire = 'anthropic', base_url = '{a}', api_key_env = 'A' }}
            providers.gemini = {{ wire = 'gemini', base_url = '{a}', api_key_env = 'A' }}
            {more}"
        )
    }
}

pub(crate) struct Rig {
    pub(crate) providers: Providers,
    pub(crate) gateway: Gateway,
    pub(crate) data: Client,
    pub(crate) admin: Client,
}

impl Rig {
    pub(crate) async fn start(more: &str) -> Self {
        let providers = Providers::start();
        let gateway = Gateway::start(Config::parse(&providers.toml(more)).unwrap(), env)
            .await
            .unwrap();
        let (data, admin) = (
            Client(gateway.address()),
            Client(gateway.admin_address().unwrap()),
        );
        Self {
            providers,
            gateway,
            data,
            admin,
        }
    }

    pub(crate) fn reload(&self, more: &str) -> Result<(), String> {
        self.gateway
            .reload(Config::parse(&self.providers.toml(more)).unwrap())
            .map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Client(pub(crate) SocketAddr);

impl Client {
    /// Returns once the response's head has come.
    pub(crate) async fn open(
        self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
        body: impl Into<Body>,
    ) -> http::Response<Body> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.0));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let Ok(response) = HttpBackend::new()
            .oneshot(request.body(body.into()).unwrap())
            .await;
        response
    }

    pub(crate) async fn get(self, path: &str, headers: Headers<'_>) -> Got {
        Got::read(self.open("GET", path, headers, "").await).await
    }

    pub(crate) async fn post(self, path: &str, headers: Headers<'_>, body: impl Into<Body>) -> Got {
        Got::read(self.open("POST", path, headers, body).await).await
    }

    pub(crate) async fn ask(self, policy: &str, headers: Headers<'_>) -> Got {
        self.post(CHAT, headers, chat(policy, "Hi")).await
    }

    /// A connection on which `bytes` have been sent.
    pub(crate) async fn raw(self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(self.0).await.unwrap();
        stream.write_all(bytes.as_ref()).await.unwrap();
        stream
    }
}

pub(crate) async fn read_all(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

#[derive(Debug)]
pub(crate) struct Got {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Got {
    pub(crate) async fn read(response: http::Response<Body>) -> Self {
        let (parts, body) = response.into_parts();
        let text = String::from_utf8(body.bytes().await.unwrap().into()).unwrap();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text,
        }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub(crate) fn served(&self) -> &str {
        self.headers
            .get("x-llm-served")
            .unwrap_or_else(|| panic!("{self:?}"))
            .to_str()
            .unwrap()
    }
}

pub(crate) fn chat(policy: &str, prompt: &str) -> Value {
    json!({ "model": policy, "max_tokens": 50, "messages": [{ "role": "user", "content": prompt }] })
}

pub(crate) fn chat_stream(policy: &str, prompt: &str) -> Value {
    let mut request = chat(policy, prompt);
    request["stream"] = true.into();
    request
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came to hold");
}

/// Moves tokio's clock on at once. It runs again afterwards, since a paused one outruns real sockets.
pub(crate) async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
