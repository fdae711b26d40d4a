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

pub(crate) fn start(random: &mut Rng) -> io::Result<Vec<Provider>> {
    let start = |(name, path, cycle_seconds): (_, _, u64)| {
        let (mut random, started) = (random.fork(), Instant::now());
        let mock = Mock::from_fn(move |request| {
            if started.elapsed().as_secs() % cycle_seconds >= cycle_seconds - OUTAGE_SECONDS {
                return Reply::error(Kind::Overloaded);
            }
            reply(request, &mut random)
        });
        let server = mock.serve()?;
        Ok(Provider {
            name,
            base_url: server.url() + path,
            mock,
            _server: server,
        })
    };
    [
        ("openai", "/v1", 45),
        ("anthropic", "", 30),
        ("gemini", "", 18),
    ]
    .into_iter()
    .map(start)
    .collect()
}

fn reply(request: &Request, random: &mut Rng) -> Reply {
    let call = request.bytes().zip(request.headers().get("tracestate"));
    let Some(asked) =
        call.and_then(|(body, tracestate)| Asked::of_call(body, tracestate.as_bytes()))
    else {
        return Reply::text("The request lost its question on the way.");
    };
    let answer = Reply::text(&asked.answer(random.u64(..1_000_000)));
    let (chunks, moment) = (random.usize(..8), Duration::from_millis(random.u64(1..30)));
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
