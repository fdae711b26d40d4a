//! A provider on each wire, with random faults and outages.

use std::{io, time::Duration};

use fastrand::Rng;
use llm_core::Kind;
use llm_http::Request;
use llm_mock::{Mock, Reply, Server};
use tokio::time::Instant;

use crate::proof::Asked;

/// Each provider is down for the last seconds of its own cycle, so that now and then all are.
const OUTAGE_SECONDS: u64 = 2;

pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) base_url: String,
    pub(crate) mock: Mock,
    _server: Server,
}

impl Provider {
    /// Each name is also that of the provider's API.
    pub(crate) const NAMES: [&str; 3] = ["openai", "anthropic", "gemini"];

    pub(crate) fn start(name: &'static str, mock: Mock) -> io::Result<Self> {
        let server = mock.serve()?;
        let path = if name == "openai" { "/v1" } else { "" };
        Ok(Self {
            name,
            base_url: server.url() + path,
            mock,
            _server: server,
        })
    }
}

pub(crate) fn start(random: &mut Rng) -> io::Result<Vec<Provider>> {
    let start = |(name, cycle_seconds): (_, u64)| {
        let mut random = random.fork();
        let started = Instant::now();
        let mock = Mock::from_fn(move |request| {
            if started.elapsed().as_secs() % cycle_seconds >= cycle_seconds - OUTAGE_SECONDS {
                return Reply::error(Kind::Overloaded);
            }
            reply(request, &mut random)
        });
        Provider::start(name, mock)
    };
    Provider::NAMES
        .into_iter()
        .zip([45, 30, 18])
        .map(start)
        .collect()
}

fn reply(request: &Request, random: &mut Rng) -> Reply {
    let Some(asked) = Asked::of_request(request) else {
        return Reply::text("The request lost its question on the way.");
    };
    let answer = Reply::text(&asked.answer(random.u64(..1_000_000)));
    let chunks = random.usize(..8);
    let moment = Duration::from_millis(random.u64(1..30));
    match random.u32(..2000) {
        0..20 => Reply::error(Kind::Overloaded),
        20..30 => Reply::error(Kind::ServerError).after(moment),
        30..32 => Reply::rate_limited(moment),
        32..42 => Reply::disconnect(),
        42..47 => Reply::raw(200, "text/html", "<h1>Bad gateway</h1>"),
        47..52 => Reply::text(""),
        52..72 => answer.cut_after(chunks),
        72..92 => answer.end_after(chunks),
        92..96 => answer.stall_after(chunks),
        96..100 => Reply::hang(),
        100..200 if !asked.has_long_answer() => answer.every(moment / 4),
        200..600 => answer.after(moment),
        _ => answer,
    }
}
