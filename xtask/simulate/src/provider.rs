//! The simulated providers.

use std::{
    f64::consts::TAU,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use llm_mock::{Mock, Reply};
use llm_stack::{Body, Request};
use tokio::time::Instant;

use crate::scenario::{Questions, World};

const MEDIAN_LATENCY: f64 = 0.8;
const P99_LATENCY: f64 = 3.0;
const Z_99: f64 = 2.326_348;
const FAILS_AFTER: Duration = Duration::from_millis(50);

/// How a provider misbehaves. The numbers are shares of its calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct Behaviour {
    pub(crate) fails: f64,
    pub(crate) crawls: f64,
    pub(crate) breaks_schema: f64,
    pub(crate) dies_before_content: f64,
    pub(crate) dies_after_content: f64,
    pub(crate) outage: Option<Outage>,
    pub(crate) bucket: Option<Bucket>,
}

#[derive(Clone, Copy)]
pub(crate) enum Outage {
    Down,
    Hangs,
}

/// A token bucket with a one-second burst. Past it comes a 429 with `retry-after: 1`, or a 503.
#[derive(Clone, Copy)]
pub(crate) struct Bucket {
    pub(crate) per_second: f64,
    pub(crate) says_429: bool,
}

/// One request. It travels as an extension, so that providers can count the calls made for it.
#[derive(Clone)]
pub(crate) struct Question {
    pub(crate) number: u64,
    /// Seeds what its calls meet, so that every contender has the same luck on the same call.
    pub(crate) luck: u64,
    pub(crate) streams: bool,
    pub(crate) kind: Questions,
    pub(crate) tally: Arc<Tally>,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) primary: AtomicU32,
    pub(crate) spare: AtomicU32,
    pub(crate) rate_limited: AtomicU32,
}

impl Question {
    pub(crate) fn request(&self) -> http::Request<Body> {
        const SCHEMA: &str = r#","response_format":{"type":"json_schema","json_schema":{"schema":{"required":["answer"],"type":"object"}}}"#;
        let Self {
            number,
            streams,
            kind,
            ..
        } = self;
        let schema = if *kind == Questions::Structured {
            SCHEMA
        } else {
            ""
        };
        let turn = format!(r#"{{"role":"user","content":"question {number}"}}"#);
        let body = format!(r#"{{"model":"mock","messages":[{turn}],"stream":{streams}{schema}}}"#);
        let mut request = llm_mock::post("/v1/chat/completions", body);
        request.extensions_mut().insert(self.clone());
        request
    }

    pub(crate) fn right_answer(&self) -> String {
        format!("{{\"answer\": {}}}", self.number)
    }
}

/// The world's providers behind one service; `route_of` says which of them a request is for.
pub(crate) fn providers(
    world: &World,
    route_of: impl Fn(&Request) -> usize + Send + 'static,
) -> Mock {
    let (started, outage) = (
        Instant::now(),
        world.scenario.outage.clone().unwrap_or_default(),
    );
    let new = |&behaviour| Provider {
        behaviour,
        rng: Rng::with_seed(0),
        tokens: f64::MAX,
        filled_at: 0.0,
    };
    let mut providers: Vec<_> = world.scenario.providers.iter().map(new).collect();
    Mock::from_fn(move |request| {
        let Some(question) = request.extensions().get::<Question>() else {
            return Reply::status(400);
        };
        let (route, now) = (
            route_of(request).min(providers.len() - 1),
            started.elapsed().as_secs_f64(),
        );
        let calls = if route == 0 {
            &question.tally.primary
        } else {
            &question.tally.spare
        };
        let call = 2 * u64::from(calls.fetch_add(1, Relaxed)) + route as u64;
        providers[route].rng = Rng::with_seed(question.luck ^ Rng::with_seed(call).u64(..));
        providers[route].reply(question, now, outage.contains(&now))
    })
}

struct Provider {
    behaviour: Behaviour,
    rng: Rng,
    tokens: f64,
    filled_at: f64,
}

impl Provider {
    fn reply(&mut self, question: &Question, now: f64, in_outage: bool) -> Reply {
        let (behaviour, failure) = (self.behaviour, Reply::status(503).after(FAILS_AFTER));
        match behaviour.outage.filter(|_| in_outage) {
            Some(Outage::Down) => return failure,
            Some(Outage::Hangs) => return Reply::hang(),
            None => {}
        }
        match behaviour
            .bucket
            .filter(|bucket| !self.takes_token(bucket.per_second, now))
        {
            Some(Bucket { says_429: true, .. }) => {
                question.tally.rate_limited.fetch_add(1, Relaxed);
                return Reply::status(429)
                    .header("retry-after", "1")
                    .after(FAILS_AFTER);
            }
            Some(_) => return failure,
            None if self.happens(behaviour.fails) => return failure,
            None => {}
        }
        let text = if self.happens(behaviour.breaks_schema) {
            "{\"reply\": 0}".into()
        } else {
            question.right_answer()
        };
        let answer = Reply::text(&text).after(self.latency());
        match self.rng.f64() {
            _ if !question.streams => answer,
            luck if luck < behaviour.dies_before_content => answer.after(FAILS_AFTER).cut_after(0),
            luck if luck < behaviour.dies_before_content + behaviour.dies_after_content => {
                answer.cut_after(1)
            }
            _ => answer,
        }
    }

    fn happens(&mut self, share: f64) -> bool {
        self.rng.f64() < share
    }

    fn takes_token(&mut self, per_second: f64, now: f64) -> bool {
        self.tokens = (self.tokens + (now - self.filled_at) * per_second).min(per_second);
        self.filled_at = now;
        let has_one = self.tokens >= 1.0;
        self.tokens -= f64::from(has_one);
        has_one
    }

    /// Log-normal, by way of Box and Muller's transform.
    fn latency(&mut self) -> Duration {
        let normal = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt() * (TAU * self.rng.f64()).cos();
        let seconds = MEDIAN_LATENCY * (P99_LATENCY / MEDIAN_LATENCY).powf(normal / Z_99);
        Duration::from_secs_f64(if self.happens(self.behaviour.crawls) {
            10.0 * seconds
        } else {
            seconds
        })
    }
}
