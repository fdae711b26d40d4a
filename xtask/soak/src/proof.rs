//! Answers that prove whom they were written for.
//!
//! The question is in the prompt. The tenant and the request's serial number travel in `tracestate`, which
//! reaches the provider and is no part of a cache key. So tenants send the very same bodies, and still a
//! cached answer shows who caused it.

use std::hash::{DefaultHasher, Hash, Hasher};

use llm_http::Request;

/// One question in so many has an answer of megabytes, which fills the sockets of a slow reader.
const LONG_EVERY: u64 = 10_000;

/// Who asks what.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(crate) struct Asked {
    pub(crate) question: u64,
    pub(crate) tenant: u64,
    pub(crate) serial: u64,
}

impl Asked {
    pub(crate) fn prompt(self, padding: usize) -> String {
        format!(
            "question={};{}",
            self.question,
            "and so on ".repeat(padding / 10)
        )
    }

    pub(crate) fn tracestate(self) -> String {
        format!("tenant={},serial={}", self.tenant, self.serial)
    }

    /// What a provider learns from a call.
    pub(crate) fn of_request(request: &Request) -> Option<Self> {
        Self::of_call(
            request.bytes()?,
            request.headers().get("tracestate")?.as_bytes(),
        )
    }

    fn of_call(body: &[u8], tracestate: &[u8]) -> Option<Self> {
        Some(Self {
            question: number_after(b"question=", body)?,
            tenant: number_after(b"tenant=", tracestate)?,
            serial: number_after(b"serial=", tracestate)?,
        })
    }

    pub(crate) fn has_long_answer(self) -> bool {
        self.question % LONG_EVERY == LONG_EVERY - 1
    }

    /// The first word is the proof, and the others follow from it. They differ with each `call`, so two
    /// attempts spliced together add up to no answer.
    pub(crate) fn answer(self, call: u64) -> String {
        let mut hasher = DefaultHasher::new();
        (self, call).hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        let (words, repeats) = if self.has_long_answer() {
            (600, 1000)
        } else {
            (random.usize(1..6), 1)
        };
        let mut text = format!(
            "question={},{},call={call} ",
            self.question,
            self.tracestate()
        );
        for _ in 0..words {
            text += &format!("{:04x}한\"", random.u16(..)).repeat(repeats);
            text.push(' ');
        }
        text + "end"
    }

    /// Whom `text` says that it is for, and what all of it must then be.
    pub(crate) fn of_answer(text: &str) -> Option<(Self, String)> {
        let proof = text.split(' ').next()?.as_bytes();
        let asked = Self::of_call(proof, proof)?;
        Some((asked, asked.answer(number_after(b"call=", proof)?)))
    }
}

fn number_after(label: &[u8], text: &[u8]) -> Option<u64> {
    let rest = &text[memchr::memmem::find(text, label)? + label.len()..];
    str::from_utf8(rest.split(|byte| !byte.is_ascii_digit()).next()?)
        .ok()?
        .parse()
        .ok()
}
