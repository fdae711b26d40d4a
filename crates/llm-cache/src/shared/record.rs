//! An entry as bytes: a line of JSON, then the answer as its first caller got it.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use llm_http::Request;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    entry::{Entry, Freshness, Recording, Stored},
    reuse::{Fingerprint, Stamp},
};

#[derive(Serialize, Deserialize)]
struct Head {
    /// By the wall clock, the only one that instances share.
    written: SystemTime,
    fresh: Duration,
    stale: Duration,
    route: Option<String>,
    form: Option<[u8; 32]>,
}

pub(super) fn encode(entry: &Entry) -> Option<Vec<u8>> {
    let recording = entry.recording()?;
    let Freshness { fresh, stale, .. } = entry.freshness;
    let form = recording.form.map(|form| *form.as_bytes());
    let head = Head {
        written: SystemTime::now(),
        fresh,
        stale,
        route: entry.route.clone(),
        form,
    };
    Some(
        [
            &serde_json::to_vec(&head).ok()?[..],
            b"\n",
            &recording.bytes,
        ]
        .concat(),
    )
}

pub(super) async fn decode(plain: Bytes, request: &Request, stamp: Stamp) -> Option<Entry> {
    let end = plain.iter().position(|byte| *byte == b'\n')?;
    let Head {
        written,
        fresh,
        stale,
        route,
        form,
    } = serde_json::from_slice(&plain[..end]).ok()?;
    let bytes = plain.slice(end + 1..);
    let answer = request
        .read_stored(bytes.clone(), form.is_some())
        .await
        .ok()?;
    let stored = Stored::Http(Recording::new(
        &bytes,
        form.map(Fingerprint::from),
        Arc::new(answer),
    ));
    let freshness = Freshness {
        arrived: Instant::now(),
        age_on_arrival: written.elapsed().unwrap_or_default(),
        fresh,
        stale,
    };
    Some(Entry {
        stored,
        stamp,
        route,
        freshness,
        passed: OnceLock::new(),
    })
}
