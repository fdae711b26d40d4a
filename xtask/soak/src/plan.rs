//! What one caller asks, and how it behaves.

use std::time::Duration;

use fastrand::Rng;
use http::Request;
use llm_http::Wire;

use crate::{
    config::{self, CLIENT_TIMEOUT, POLICIES, TENANTS, THRIFTY},
    proof::Asked,
};

/// Questions below this number are asked again and again, by all tenants.
const POPULAR: u64 = 8;

/// How much is asked in one run.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) seconds: u32,
    /// Requests a second.
    pub(crate) rate: u32,
    /// How long after a deadline a response may arrive.
    pub(crate) slack: Duration,
    pub(crate) seed: u64,
}

impl Load {
    pub(crate) fn requests(self) -> u64 {
        u64::from(self.seconds) * u64::from(self.rate)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) asked: Asked,
    pub(crate) wire: Wire,
    pub(crate) policy: &'static str,
    pub(crate) streamed: bool,
    pub(crate) deadline: Option<Duration>,
    pub(crate) manner: Manner,
    pub(crate) padding: usize,
    pub(crate) max_tokens: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Manner {
    Prompt,
    /// Hangs up after this long, if the response has not begun.
    Impatient(Duration),
    /// Hangs up after the first piece of the body.
    Leaving,
    /// Hangs up once it has a chat stream's finish reason, before the usage that follows.
    LeavingAtFinish,
    /// Pauses after each piece.
    Slow(Duration),
    /// Reads nothing for this long, which is more than the gateway allows.
    Stalling(Duration),
}

impl Plan {
    pub(crate) fn plain(tenant: u64, policy: &'static str) -> Self {
        let (asked, wire) = (
            Asked {
                question: 0,
                tenant,
                serial: 0,
            },
            Wire::OpenAiChat,
        );
        Self {
            asked,
            wire,
            policy,
            streamed: false,
            deadline: None,
            manner: Manner::Prompt,
            padding: 0,
            max_tokens: 50,
        }
    }

    pub(crate) fn random(serial: u64, random: &mut Rng) -> Self {
        let is_popular = random.u8(..10) < 4;
        let asked = Asked {
            question: if is_popular {
                random.u64(..POPULAR)
            } else {
                POPULAR + serial
            },
            tenant: if random.u8(..100) == 0 {
                THRIFTY
            } else {
                random.u64(..TENANTS)
            },
            serial,
        };
        let moment = Duration::from_millis(random.u64(..20));
        Self {
            asked,
            wire: match random.u8(..10) {
                0..5 => Wire::OpenAiChat,
                5..8 => Wire::AnthropicMessages,
                8 => Wire::OpenAiResponses,
                _ => Wire::Gemini,
            },
            policy: POLICIES[random.usize(..POLICIES.len())],
            streamed: random.u8(..10) < 4,
            deadline: (random.u8(..20) == 0).then(|| Duration::from_millis(random.u64(5..300))),
            manner: match random.u8(..100) {
                0..30 if asked.has_long_answer() => Manner::Stalling(CLIENT_TIMEOUT * 3 / 2),
                _ if asked.has_long_answer() => Manner::Slow(moment / 4),
                0..3 => Manner::Impatient(moment / 2),
                3..5 => Manner::Leaving,
                5..7 => Manner::Slow(moment * 5),
                _ => Manner::Prompt,
            },
            padding: if asked.question % 500 == 499 {
                100_000
            } else {
                200
            },
            max_tokens: 50,
        }
    }

    pub(crate) fn request(&self) -> http::Result<Request<String>> {
        let Self {
            asked,
            wire,
            policy,
            streamed,
            max_tokens,
            ..
        } = *self;
        let (prompt, head) = (
            asked.prompt(self.padding),
            format!(r#""model":"{policy}","stream":{streamed}"#),
        );
        let body = match wire {
            Wire::Gemini => {
                format!(r#"{{"contents":[{{"role":"user","parts":[{{"text":"{prompt}"}}]}}]}}"#)
            }
            Wire::OpenAiResponses => format!(r#"{{{head},"input":"{prompt}"}}"#),
            _ => format!(
                r#"{{{head},"max_tokens":{max_tokens},"messages":[{{"role":"user","content":"{prompt}"}}]}}"#
            ),
        };
        let mut request = Request::post(wire.path(policy, streamed))
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("x-api-key", config::key(asked.tenant))
            .header("tracestate", asked.tracestate());
        if let Some(deadline) = self.deadline {
            request = request.header("x-llm-deadline-ms", deadline.as_millis().to_string());
        }
        request.body(body)
    }
}
