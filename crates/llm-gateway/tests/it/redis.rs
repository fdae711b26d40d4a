//! Two gateways on one `redis-server`.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use llm_gateway::{Config, Gateway};
use llm_mock::Reply;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{redis_server::RedisServer, rig::*};

const REDIS: &str = "redis.url_env = 'REDIS_URL'\nredis.secret_env = 'CACHE_SECRET'\n";
/// A timeout that a busy test machine does not reach.
const PATIENT: &str = "redis.timeout = '3s'\n";
const CACHED: &str = "policies.p = { chain = ['a/m'], cache = { ttl = '10m' } }\n";

struct Fleet {
    server: RedisServer,
    providers: Providers,
    gateways: Vec<Gateway>,
}

impl Fleet {
    async fn start(more: &str) -> Self {
        let (server, providers, mut gateways) =
            (RedisServer::start(), Providers::start(), Vec::new());
        for _ in 0..2 {
            let (config, url) = (
                Config::parse(&providers.toml(&format!("{REDIS}{more}"))).unwrap(),
                server.url(),
            );
            let env = move |name: &str| {
                if name == "REDIS_URL" {
                    Some(url.clone())
                } else {
                    env(name)
                }
            };
            gateways.push(Gateway::start(config, env).await.unwrap());
        }
        Self {
            server,
            providers,
            gateways,
        }
    }

    fn data(&self, turn: usize) -> Client {
        Client(self.gateways[turn % 2].address())
    }

    fn admin(&self, turn: usize) -> Client {
        Client(self.gateways[turn % 2].admin_address().unwrap())
    }

    async fn is_open(&self, turn: usize) -> bool {
        self.admin(turn).get("/status", &[]).await.json()["policies"][0]["routes"][0]["circuit"]
            == "open"
    }

    async fn stored(&self, answers: usize) {
        eventually(async || self.server.ask(&["KEYS", "*:answer:*"]).lines().count() >= answers)
            .await;
    }

    /// How many of `count` requests, sent to both gateways at once, get a 200.
    async fn answered(&self, count: usize, policy: &str) -> usize {
        let answers = join_all((0..count).map(|turn| self.data(turn).ask(policy, &[]))).await;
        answers.iter().filter(|got| got.status == 200).count()
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn hits_and_invalidations_are_shared_and_a_dump_shows_nothing() {
    let fleet = Fleet::start(&format!("{PATIENT}{CACHED}{CLIENTS}")).await;
    fleet
        .providers
        .a
        .play([Reply::text("an unmistakable answer")]);
    let ask = async |turn, client| {
        fleet
            .data(turn)
            .post(CHAT, &[client], chat("p", "an unmistakable prompt"))
            .await
    };
    assert_eq!(ask(0, ACME).await.served(), "primary");
    fleet.stored(1).await;
    let hit = ask(1, ACME).await;
    assert!(
        hit.served() == "cache" && hit.text.contains("an unmistakable answer"),
        "{hit:?}"
    );
    assert_eq!(ask(1, ZENITH).await.served(), "primary");
    fleet.stored(2).await;

    let dump = fleet.server.dump();
    assert!(dump.contains("llm:1:answer:"));
    for secret in ["unmistakable", "acme", "key-of"] {
        assert!(!dump.contains(secret), "{secret}");
    }

    fleet.providers.a.play([Reply::text("a corrected answer")]);
    assert_eq!(
        fleet
            .admin(0)
            .post("/invalidate", &[], json!({ "client": "acme" }))
            .await
            .status,
        200
    );
    eventually(async || ask(1, ACME).await.text.contains("corrected")).await;
    assert!(ask(0, ACME).await.text.contains("corrected"));
    assert_eq!(ask(0, ZENITH).await.served(), "cache");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_circuit_that_one_gateway_opens_spares_the_other_the_failures() {
    let fleet = Fleet::start(&format!("{PATIENT}{CHAIN}")).await;
    fleet.providers.a.play([Reply::status(503)]);
    eventually(async || fleet.data(0).ask("p", &[]).await.status == 200 && fleet.is_open(0).await)
        .await;
    eventually(async || fleet.is_open(1).await).await;
    let calls = fleet.providers.a.calls();
    assert_eq!(fleet.data(1).ask("p", &[]).await.served(), "fallback");
    assert_eq!(fleet.providers.a.calls(), calls);

    fleet.providers.a.play([Reply::text("back")]);
    fleet
        .admin(1)
        .post("/circuits/reset", &[], json!({ "route": "a/m" }))
        .await;
    eventually(async || fleet.data(0).ask("p", &[]).await.served() == "primary").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn limits_hold_over_both_gateways() {
    let routes = "routes.'a/m'.max_in_flight = 2\nroutes.'b/m'.rpm = 1\n";
    let policies =
        "policies.few.chain = ['a/m']\npolicies.rare = { chain = ['b/m'], deadline = '20s' }\n";
    let fleet = Fleet::start(&format!("{PATIENT}{routes}{policies}")).await;
    fleet
        .providers
        .a
        .play([Reply::text("slow").after(Duration::from_millis(100))]);
    assert_eq!(fleet.answered(12, "few").await, 12);
    assert!(fleet.providers.a.peak() <= 2);
    assert_eq!(
        (fleet.answered(6, "rare").await, fleet.providers.b.calls()),
        (1, 1)
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_budget_holds_over_both_gateways_and_refuses_without_redis() {
    let policy = |name: &str| {
        format!(
            "policies.{name} = {{ chain = ['a/m'], budget = {{ tokens = 200, per = 'month' }} }}\n"
        )
    };
    let mut fleet = Fleet::start(&format!("{PATIENT}{}{}", policy("p"), policy("untouched"))).await;
    // Each reserves 67 tokens and uses 20, so the seventh is the last to find room.
    assert_eq!(
        (fleet.answered(20, "p").await, fleet.providers.a.calls()),
        (7, 7)
    );

    fleet.server.kill();
    let refused = fleet.data(0).ask("untouched", &[]).await;
    assert!(
        refused.status == 503 && refused.text.contains("cannot be checked"),
        "{refused:?}"
    );
    fleet.server.revive();
    eventually(async || fleet.data(0).ask("untouched", &[]).await.status == 200).await;
}

/// With `--nocapture`, it prints what each fault cost.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_request_fails_while_redis_is_frozen_or_killed_under_load() {
    const CALLERS: usize = 8;
    let limits = "routes.'a/m' = { rpm = 600_000, tpm = 100_000_000, max_in_flight = 64 }\n";
    let mut fleet = Fleet::start(&format!("{limits}{CACHED}")).await;
    let (clients, sent) = ([fleet.data(0), fleet.data(1)], Cell::new(0));
    let ask = async |client: Client| {
        let (start, prompt) = (
            Instant::now(),
            format!("question {}", sent.replace(sent.get() + 1)),
        );
        let got = client.post(CHAT, &[], chat("p", &prompt)).await;
        assert_eq!(got.status, 200, "{got:?}");
        start.elapsed()
    };
    type Change = fn(&mut RedisServer);
    let phases: [(&str, Change); 5] = [
        ("healthy", |_| ()),
        ("frozen", |server| server.freeze()),
        ("thawed", |server| server.thaw()),
        ("killed", RedisServer::kill),
        ("revived", RedisServer::revive),
    ];
    for (phase, change) in phases {
        let load = join_all((0..CALLERS).map(async |caller| {
            let mut times = Vec::new();
            for _ in 0..40 {
                times.push(ask(clients[caller % 2]).await);
                sleep(Duration::from_millis(20)).await;
            }
            times
        }));
        let fault = async {
            sleep(Duration::from_millis(100)).await;
            change(&mut fleet.server);
        };
        let mut times = tokio::join!(load, fault).0.concat();
        times.sort();
        let (slowest, median) = (times[times.len() - 1], times[times.len() / 2]);
        let slow = times.iter().filter(|time| time.as_millis() >= 200).count();
        println!(
            "{phase}: median {median:.1?}, slowest {slowest:.1?}, {slow} of {} took 200 ms",
            times.len()
        );
    }

    // They share again.
    eventually(async || {
        let request = chat("p", &format!("question {}", sent.replace(sent.get() + 1)));
        clients[0].post(CHAT, &[], request.clone()).await;
        sleep(Duration::from_millis(50)).await;
        clients[1].post(CHAT, &[], request).await.served() == "cache"
    })
    .await;
}

#[test]
fn a_wrong_redis_setting_names_its_key_and_no_secret() {
    let valid = "providers.a = { wire = 'openai', base_url = 'http://127.0.0.1:1/v1' }\npolicies.p.chain = ['a/m']\n";
    for (redis, key) in [
        (
            "url_env = 'UNSET'\nsecret_env = 'CACHE_SECRET'",
            "redis.url_env",
        ),
        (
            "url_env = 'A'\nsecret_env = 'CACHE_SECRET'",
            "redis.url_env",
        ),
        (
            "url_env = 'REDIS_URL'\nsecret_env = 'A'",
            "redis.secret_env",
        ),
        (
            "url_env = 'REDIS_URL'\nsecret_env = 'CACHE_SECRET'\ntimeout = '0s'",
            "redis.timeout",
        ),
        (
            "url_env = 'REDIS_URL'\nsecret_env = 'CACHE_SECRET'\nca_file = 'missing.pem'",
            "redis.ca_file",
        ),
    ] {
        let error = Gateway::check(
            Config::parse(&format!("{valid}[redis]\n{redis}")).unwrap(),
            env,
        )
        .unwrap_err();
        assert!(
            error.key() == key && !error.to_string().contains("key-of"),
            "{error}"
        );
    }
}
