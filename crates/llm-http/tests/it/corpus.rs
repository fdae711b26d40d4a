//! Provider replies with the verdict that each must get. The cases are model-labelled, and their bodies are
//! rebuilt from the source that each names.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use llm_core::Failure;
use llm_http::Wire;
use llm_mock::Reply;
use serde::Deserialize;

use crate::rig::see;

#[derive(Deserialize)]
pub(crate) struct Case {
    id: String,
    pub(crate) wire: Wire,
    status: u16,
    headers: BTreeMap<String, String>,
    pub(crate) body: String,
    pub(crate) stream: bool,
    kind: String,
    wait_ms: Option<u64>,
    after_content: Option<bool>,
}

impl Case {
    /// This case's status and headers with another body.
    pub(crate) fn reply(&self, body: impl Into<Bytes>) -> Reply {
        self.headers
            .iter()
            .fold(Reply::raw(self.status, "", body), |reply, (name, value)| {
                reply.header(name, value)
            })
    }
}

pub(crate) fn cases() -> Vec<Case> {
    include_str!("provider-failures.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn every_case_gets_its_kind_wait_and_content_flag() {
    let cases = cases();
    assert_eq!(cases.len(), 104);
    for case in cases {
        let seen = see(case.wire, case.stream, case.reply(case.body.clone())).await;
        let wait = seen.failure.as_ref().and_then(Failure::wait);
        assert_eq!(
            (
                seen.verdict(),
                wait,
                case.stream.then_some(seen.passed_gate)
            ),
            (
                &*case.kind,
                case.wait_ms.map(Duration::from_millis),
                case.after_content
            ),
            "{}",
            case.id
        );
    }
}
