use std::time::{Duration, SystemTime};

use http::{Request, Response};
use llm_breaker::Circuits;
use llm_cache::{CacheLayer, CacheStore};
use llm_core::Kind;
use llm_http::{Body, HttpService, ResponseExt};
use llm_limit::{Budget, Counters, Limit, LimitLayer, Per, QuotaLayer};
use llm_mock::{Mock, Reply};
use llm_redis::{Redis, RedisOptions};
use serde_json::json;

use crate::server::RedisServer;

pub(crate) const SECRET: &str = "thirty-two characters, or more...";

/// What one process would have.
pub(crate) struct Instance {
    pub(crate) redis: Redis,
    pub(crate) counters: Counters,
    pub(crate) circuits: Circuits,
    pub(crate) cache: CacheLayer,
}

impl Instance {
    /// With a timeout that a busy test machine does not reach.
    pub(crate) async fn on(server: &RedisServer) -> Self {
        Self::with(
            RedisOptions::new(&server.url())
                .unwrap()
                .timeout(secs(2))
                .unwrap(),
        )
        .await
    }

    pub(crate) async fn with(options: RedisOptions) -> Self {
        let (redis, circuits) = (options.connect().await.unwrap(), Circuits::new());
        redis.share_circuits(&circuits);
        let counters = calendar()
            .share_limits(redis.clone())
            .share_budgets(redis.clone());
        let cache = CacheLayer::new(secs(600))
            .sharing(&CacheStore::default().shared(redis.clone(), SECRET).unwrap());
        Self {
            redis,
            counters,
            circuits,
            cache,
        }
    }

    pub(crate) fn limit(&self, limit: Limit) -> LimitLayer {
        LimitLayer::new()
            .limit(limit)
            .unwrap()
            .sharing(&self.counters)
    }

    pub(crate) fn budget(&self, tokens: u64) -> QuotaLayer {
        QuotaLayer::new()
            .sharing(&self.counters, "p")
            .budget(Budget::tokens(tokens, Per::Day))
            .unwrap()
    }

    pub(crate) async fn spent(&self) -> u64 {
        self.redis.flush().await;
        self.budget(1).balances().await.unwrap()[0].spent as u64
    }

    pub(crate) async fn used(&self) -> u64 {
        self.redis.flush().await;
        self.budget(1).balances().await.unwrap()[0].used as u64
    }
}

/// Counters whose calendar starts on 1 February 2104, so that no test meets the real end of a day.
pub(crate) fn calendar() -> Counters {
    Counters::new().advance_to(SystemTime::UNIX_EPOCH + secs(4_231_267_200))
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Each answer uses 20 tokens.
pub(crate) fn provider() -> Mock {
    Mock::new([Reply::text("the confidential answer")])
}

/// A request that is estimated at 223 tokens.
pub(crate) fn request(streams: bool) -> Request<Body> {
    llm_mock::chat_with(
        "Hi!!!!!!!!",
        json!({ "stream": streams, "max_tokens": 200 }),
    )
}

pub(crate) async fn send(service: impl HttpService, request: Request<Body>) -> Response<Body> {
    service.dispatch(request).await.ok().expect("a response")
}

pub(crate) async fn failure(service: impl HttpService) -> Option<Kind> {
    send(service, request(false))
        .await
        .error_for_failure()
        .err()
        .map(|failure| failure.kind())
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(secs(30), wait)
        .await
        .expect("it comes to hold");
}
