//! Whole responses, with their wait hints: an error status is a failure, which every wire can carry.
//! The text is header lines, a blank line, and the body.
#![no_main]

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use llm_core::Failure;
use llm_stack_fuzz::{WIRES, assert_json, pick, plain_request, receive};

llm_stack_fuzz::target!(check);

async fn check(wire: u8, status: u8, text: Bytes) {
    let status = if status < 200 {
        400 + u16::from(status)
    } else {
        200
    };
    let mut reply = Response::new(Bytes::new());
    *reply.status_mut() = StatusCode::from_u16(status).unwrap();
    let mut lines = text.split_inclusive(|byte| *byte == b'\n');
    for line in lines.by_ref().take_while(|line| line != b"\n").take(50) {
        let mut halves = line.splitn(2, |byte| *byte == b':').map(<[u8]>::trim_ascii);
        let name = halves
            .next()
            .and_then(|name| HeaderName::from_bytes(name).ok());
        let value = halves
            .next()
            .and_then(|it| HeaderValue::from_bytes(it).ok());
        reply.headers_mut().extend(name.zip(value));
    }
    *reply.body_mut() = lines.flatten().copied().collect();
    llm_wire::classify::headroom(reply.headers());

    let response = receive(
        plain_request(pick(&WIRES, wire), false).await,
        reply,
        usize::MAX,
    )
    .await;
    let Some(failure) = response.extensions().get::<Failure>() else {
        return assert_eq!(status, 200);
    };
    for wire in WIRES {
        let written = llm_http::error_response(failure.clone(), Some(wire));
        assert!(!written.status().is_success());
        assert_json(written.body().as_bytes().unwrap());
    }
}
