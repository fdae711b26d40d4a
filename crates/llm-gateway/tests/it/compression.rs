//! Compressed requests.

use std::io::Read;

use flate2::{
    Compression,
    read::{GzEncoder, ZlibEncoder},
};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::rig::{CHAIN, CHAT, Got, Rig, chat};

const CODINGS: [&str; 3] = ["gzip", "deflate", "zstd"];

fn compress(coding: &str, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    match coding {
        "gzip" => GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut out),
        "deflate" => ZlibEncoder::new(bytes, Compression::fast()).read_to_end(&mut out),
        _ => return compress_to_vec(bytes, CompressionLevel::Fastest),
    }
    .unwrap();
    out
}

async fn post(rig: &Rig, coding: &str, body: Vec<u8>) -> Got {
    rig.data
        .post(CHAT, &[("content-encoding", coding)], body)
        .await
}

#[tokio::test]
async fn a_compressed_request_reaches_the_provider_plain() {
    let rig = Rig::start(CHAIN).await;
    let prompt = "x".repeat(300_000);
    let request = chat("p", &prompt).to_string().into_bytes();
    let (first, second) = request.split_at(20);
    let mut bodies = CODINGS
        .map(|coding| (coding, compress(coding, &request)))
        .to_vec();
    for coding in ["gzip", "zstd"] {
        bodies.push((
            coding,
            [compress(coding, first), compress(coding, second)].concat(),
        ));
    }
    for (coding, body) in bodies {
        assert_eq!(
            post(&rig, &coding.to_uppercase(), body).await.status,
            200,
            "{coding}"
        );
        let sent = rig.providers.a.requests().pop().unwrap();
        assert!(!sent.headers().contains_key("content-encoding"));
        assert!(
            str::from_utf8(sent.bytes().unwrap())
                .unwrap()
                .contains(&prompt)
        );
    }
}

#[tokio::test]
async fn the_size_limit_holds_for_what_a_request_expands_to() {
    let rig = Rig::start(&format!("max_request_bytes = 100_000\n{CHAIN}")).await;
    let request = chat("p", &"x".repeat(400_000)).to_string();
    for coding in CODINGS {
        let body = compress(coding, request.as_bytes());
        assert!(body.len() < 100_000);
        assert_eq!(post(&rig, coding, body).await.status, 413, "{coding}");
    }
    assert_eq!(rig.providers.a.calls(), 0);
}

#[tokio::test]
async fn an_unknown_or_broken_coding_is_named() {
    let rig = Rig::start(CHAIN).await;
    let request = chat("p", "Hi").to_string().into_bytes();
    for coding in CODINGS {
        let mut cut = compress(coding, &request);
        cut.truncate(cut.len() / 2);
        for body in [cut, request.clone()] {
            let got = post(&rig, coding, body).await;
            assert!(
                got.status == 400 && got.text.contains("content-encoding"),
                "{coding}: {got:?}"
            );
        }
    }
    assert_eq!(post(&rig, "br", request.clone()).await.status, 415);
    assert_eq!(post(&rig, "identity", request).await.status, 200);
}
