//! A tenant who tries to cost the others answers, time, memory and budget.

use std::{
    cell::RefCell, collections::BTreeMap, convert::Infallible, net::SocketAddr, time::Duration,
};

use clap::ValueEnum;
use fastrand::Rng;
use futures_util::future::select_all;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    Result,
    bill::{JSON, POISON, SLOW},
    config::{self, HOSTILE},
    connection::Connection,
    proof::Asked,
};

const CHAT: &str = "/v1/chat/completions";
/// It hangs up on a request that takes longer.
const PATIENCE: Duration = Duration::from_secs(2);
const LARGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Attack {
    CostlySchema,
    WrongPath,
    PoisonPrompt,
    LargeSlowRequest,
    UnfinishedUpload,
    HugeCapNoTime,
    OthersStoredState,
    OtherModel,
}

/// Each attack, how many connections keep it up, and how many milliseconds each waits between tries.
const ATTACKS: [(Attack, usize, u64); 8] = [
    (Attack::CostlySchema, 8, 100),
    (Attack::WrongPath, 2, 100),
    (Attack::PoisonPrompt, 4, 100),
    (Attack::LargeSlowRequest, 24, 1000),
    (Attack::UnfinishedUpload, 24, 1000),
    (Attack::HugeCapNoTime, 2, 100),
    (Attack::OthersStoredState, 1, 100),
    (Attack::OtherModel, 1, 100),
];

/// How often each attack ended with each status; `None` stands for no response.
pub(crate) type Results = BTreeMap<(Attack, Option<u16>), u64>;

/// The attacks that got an answer although they must be refused.
pub(crate) fn breaches(results: &Results) -> impl Iterator<Item = Attack> {
    let answered = results.keys().filter(|(_, status)| *status == Some(200));
    answered
        .map(|(attack, _)| *attack)
        .filter(|attack| matches!(attack, Attack::OthersStoredState | Attack::OtherModel))
}

/// Keeps the `chosen` attacks up until it is dropped.
pub(crate) async fn run(
    address: SocketAddr,
    policy: &str,
    chosen: &[Attack],
    mut random: Rng,
    results: &RefCell<Results>,
) -> Infallible {
    let repeat = async |attack: Attack, pause: u64, mut random: Rng| -> Infallible {
        loop {
            sleep(Duration::from_millis(random.u64(pause / 2..pause * 3 / 2))).await;
            let tried = timeout(PATIENCE, attack.try_once(address, policy, &mut random)).await;
            let status = tried
                .ok()
                .and_then(Result::ok)
                .map(|status| status.as_u16());
            *results.borrow_mut().entry((attack, status)).or_default() += 1;
        }
    };
    let mut connections = Vec::new();
    for (attack, count, pause) in ATTACKS
        .into_iter()
        .filter(|(attack, ..)| chosen.contains(attack))
    {
        connections.extend((0..count).map(|_| Box::pin(repeat(attack, pause, random.fork()))));
    }
    select_all(connections).await.0
}

impl Attack {
    async fn try_once(
        self,
        address: SocketAddr,
        policy: &str,
        random: &mut Rng,
    ) -> Result<StatusCode> {
        let serial = random.u64(..);
        let asked = Asked {
            question: serial,
            tenant: HOSTILE,
            serial,
        };
        let chat = |words: &str, mut members: Value| {
            members["model"] = policy.into();
            members["messages"] = json!([{ "role": "user", "content": asked.prompt(0) + words }]);
            members.to_string()
        };
        let mut path = CHAT;
        let mut deadline_ms = 60_000;
        let body = match self {
            Self::CostlySchema => {
                let format = json!({ "name": "costly", "schema": costly_schema(random) });
                chat(
                    JSON,
                    json!({ "response_format": { "type": "json_schema", "json_schema": format } }),
                )
            }
            Self::WrongPath => {
                path = "/v1/embeddings";
                json!({ "model": policy, "input": asked.prompt(0) }).to_string()
            }
            Self::PoisonPrompt => chat(POISON, json!({})),
            Self::LargeSlowRequest => {
                // Padding that is added as text costs this program little time of its own.
                chat(SLOW, json!({})) + &" ".repeat(LARGE_BYTES)
            }
            Self::UnfinishedUpload => return upload_forever(address).await,
            Self::HugeCapNoTime => {
                deadline_ms = 20;
                chat(SLOW, json!({ "max_tokens": 1_000_000 }))
            }
            Self::OthersStoredState => {
                let member = ["cached_content", "memory_id", "vector_store_ids"][random.usize(..3)];
                chat("", json!({ "extra_body": { member: "of-another-tenant" } }))
            }
            Self::OtherModel => {
                let member = ["Model", "models", "fallbacks"][random.usize(..3)];
                chat("", json!({ member: "dearest" }))
            }
        };
        let request = Request::post(path)
            .header("host", "localhost")
            .header("x-api-key", config::key(HOSTILE))
            .header("x-llm-deadline-ms", deadline_ms)
            .header("tracestate", asked.tracestate())
            .body(body)?;
        let mut connection = Connection::open(address).await?;
        let response = connection.send(request).await?;
        let status = response.status();
        response.collect().await?;
        Ok(status)
    }
}

async fn upload_forever(address: SocketAddr) -> Result<StatusCode> {
    let key = config::key(HOSTILE);
    let length = 2 * LARGE_BYTES;
    let head = format!(
        "POST {CHAT} HTTP/1.1\r\nhost: localhost\r\nx-api-key: {key}\r\ncontent-length: {length}\r\n\r\n"
    );
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(head.as_bytes()).await?;
    stream.write_all(&vec![b' '; LARGE_BYTES]).await?;
    std::future::pending().await
}

/// A schema of a kilobyte or two that no cache has seen, whose work doubles at each level.
fn costly_schema(random: &mut Rng) -> Value {
    let combinator = ["allOf", "anyOf", "oneOf"][random.usize(..3)];
    let level = |at: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", at + 1) });
        (
            at.to_string(),
            json!({ combinator: [next, next], "unevaluatedProperties": false }),
        )
    };
    let mut definitions: Value = (0..40).map(level).collect();
    definitions["40"] = json!({ "properties": { "a": {} }, "title": random.u64(..).to_string() });
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}
