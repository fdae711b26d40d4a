//! Providers that keep their own bill, to hold the gateway's charges against.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use fastrand::Rng;
use llm_core::{Kind, Usage};
use llm_http::{Request, Wire};
use llm_mock::{Mock, Reply};
use parking_lot::Mutex;

use crate::{proof::Asked, providers::Provider};

/// Dollars for a million tokens.
pub(crate) const INPUT_PRICE: f64 = 1.0;
pub(crate) const CACHED_INPUT_PRICE: f64 = 0.1;
pub(crate) const OUTPUT_PRICE: f64 = 4.0;
pub(crate) const MAX_OUTPUT_TOKENS: u64 = 800;

/// A prompt with this word in it makes every provider fail.
pub(crate) const POISON: &str = "poison";
/// A prompt with this word in it takes seconds to answer.
pub(crate) const SLOW: &str = "dawdle";
/// A prompt with this word in it gets JSON.
pub(crate) const JSON: &str = "structured";

/// What each tenant owes all the providers, in dollars.
#[derive(Clone, Default)]
pub(crate) struct Bill(Arc<Mutex<HashMap<u64, f64>>>);

impl Bill {
    pub(crate) fn of(&self, tenant: u64) -> f64 {
        self.0.lock().get(&tenant).copied().unwrap_or_default()
    }

    fn add(&self, asked: Asked, calls: f64) {
        let Usage {
            input,
            cached_input,
            output,
            ..
        } = usage(asked);
        let micro_dollars = (input - cached_input) as f64 * INPUT_PRICE
            + cached_input as f64 * CACHED_INPUT_PRICE
            + output as f64 * OUTPUT_PRICE;
        *self.0.lock().entry(asked.tenant).or_default() += calls * micro_dollars / 1e6;
    }

    /// Takes off the calls that the gateway hung up on, whose usage it was never told.
    pub(crate) fn waive(&self, asked: Asked, calls: usize) {
        self.add(asked, -(calls as f64));
    }
}

/// Every call for one request uses the same tokens.
fn usage(asked: Asked) -> Usage {
    let mut random = Rng::with_seed(asked.serial);
    let input = random.u64(50..90);
    Usage {
        input,
        cached_input: random.u64(..input),
        output: random.u64(200..MAX_OUTPUT_TOKENS),
        ..Usage::default()
    }
}

pub(crate) fn start_providers(bill: &Bill, random: &mut Rng) -> io::Result<Vec<Provider>> {
    let start = |name| {
        let bill = bill.clone();
        let mut random = random.fork();
        let script = move |request: &Request| reply(request, &bill, &mut random);
        Provider::start(name, Mock::from_fn(script))
    };
    Provider::NAMES.into_iter().map(start).collect()
}

fn reply(request: &Request, bill: &Bill, random: &mut Rng) -> Reply {
    let Some(asked) = Asked::of_request(request) else {
        return Reply::text("The request lost its question on the way.");
    };
    let body = request.bytes().cloned().unwrap_or_default();
    let says = |word: &str| memchr::memmem::find(&body, word.as_bytes()).is_some();
    if request.wire() == Some(Wire::OpenAiEmbeddings) {
        return Reply::raw(404, "application/json", r#"{"detail":"Not Found"}"#);
    }
    if says(POISON) {
        return Reply::error(Kind::ServerError);
    }
    let text = match random.u32(..1000) {
        0..3 => return Reply::error(Kind::Overloaded),
        // A generation that fails is billed all the same.
        3..6 => String::new(),
        _ if says(JSON) => r#"{"a":1}"#.to_owned(),
        _ => asked.answer(random.u64(..1_000_000)),
    };
    bill.add(asked, 1.0);
    let delay = if says(SLOW) { 3000 } else { random.u64(20..40) };
    Reply::text(&text)
        .usage(usage(asked))
        .after(Duration::from_millis(delay))
}
