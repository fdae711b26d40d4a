//! Reads a backend's response far enough to know whether it is an answer.

use std::{future::poll_fn, sync::Arc};

use http::{HeaderMap, Response, header, response::Parts};
use llm_core::{Failed, Failure, Outcome};
use llm_wire::{Answer, EVENT_STREAM, Origin, Wire, classify};

use crate::{
    Body, Http, Request,
    body::{self, Events, ReadError, Whole},
};

/// An error page says what it has to say well within this.
const MAX_ERROR_BYTES: usize = 1 << 20;

pub(super) async fn inspect(request: &Request, response: Response<Body>) -> Outcome<Http> {
    if let Some(failure) = response.extensions().get::<Failure>() {
        return Err(Failed::with_reply(failure.clone(), Ok(response)));
    }
    let status = response.status();
    match request.wire() {
        // We asked for no content coding. The caller may still be able to read this one, so it passes unread.
        Some(_) if status.is_success() && is_encoded(response.headers()) => Ok(response),
        Some(wire) if status.is_success() => {
            let content_type = body::content_type(response.headers());
            let is_stream = content_type.eq_ignore_ascii_case(EVENT_STREAM);
            if is_stream || (!content_type.ends_with("json") && request.streams()) {
                Box::pin(stream(request, wire, response)).await
            } else {
                let (parts, body) = response.into_parts();
                let read = body
                    .into_whole(request.limits().answer_bytes, request.answer_share())
                    .await;
                whole(request, wire, parts, read.map_err(ReadError::in_answer)?)
            }
        }
        None if status.as_u16() < 400 => Ok(response),
        _ => Err(Box::pin(error(request, response)).await),
    }
}

fn is_encoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::CONTENT_ENCODING).iter();
    // Some servers put a character set here, which clients ignore.
    let known: [&[u8]; 5] = [b"gzip", b"x-gzip", b"deflate", b"br", b"zstd"];
    codings.any(|coding| {
        known
            .iter()
            .any(|it| coding.as_bytes().eq_ignore_ascii_case(it))
    })
}

async fn error(request: &Request, response: Response<Body>) -> Failed<Http> {
    let (parts, body) = response.into_parts();
    let whole = body
        .into_whole(MAX_ERROR_BYTES, request.answer_share())
        .await
        .ok();
    let bytes = whole.as_ref().map_or(&[][..], |whole| whole.bytes());
    let failure = classify::error_response(
        request.wire().is_some(),
        request.extensions().get(),
        parts.status,
        &parts.headers,
        bytes,
    );
    // A client would follow a redirect, and take its key along.
    match whole.filter(|_| parts.status.as_u16() >= 400) {
        Some(whole) => Failed::with_reply(
            failure,
            Ok(Response::from_parts(parts, Body::of_whole(whole))),
        ),
        None => failure.into(),
    }
}

fn whole(request: &Request, wire: Wire, parts: Parts, whole: Arc<Whole>) -> Outcome<Http> {
    let answer = match whole.answer() {
        Some(answer) => answer.clone(),
        None => {
            Arc::new(wire.read_with(whole.bytes(), &parts.headers, request.extensions().get())?)
        }
    };
    whole.set_answer(answer.clone());
    let flaw = request.flaw_in(&answer);
    let mut response = Response::from_parts(parts, Body::of_whole(whole));
    // A client that asked for a stream would find no events in a whole answer.
    if request.streams() {
        rewrite(request, &mut response, answer)?;
    }
    judge(request, response, flaw)
}

async fn stream(request: &Request, wire: Wire, mut response: Response<Body>) -> Outcome<Http> {
    // What a layer further in has read needs no second reading, unless its usage must be hidden here.
    let is_read = response.body().answer().is_some() && request.before_asking().is_none();
    if is_read && !response.body().is_stream() {
        return Ok(response);
    }
    response.headers_mut().remove(header::CONTENT_LENGTH);
    let body = response.body_mut();
    if !is_read {
        body.decode(|source| Events::new(source, wire, request.stream_options()));
    }
    let mut result = match body.events_mut() {
        Some(events) => poll_fn(|cx| events.poll_first_content(cx)).await,
        None => Ok(()),
    };
    if !request.streams() {
        result = body.buffer_stream().await;
        if let Some(answer) = body.shared_answer().filter(|it| it.is_finished()).cloned() {
            rewrite(request, &mut response, answer)?;
        }
    }
    judge(request, response, result.err())
}

/// Turns a whole answer into a stream or the reverse, for a provider that ignored which was asked for.
fn rewrite(
    request: &Request,
    response: &mut Response<Body>,
    answer: Arc<Answer>,
) -> Result<(), Failure> {
    let usage = answer.usage;
    let rewritten = request.replace_answer(response, answer, Origin::SameWire);
    rewritten.map_err(|failure| failure.with_usage(usage))
}

fn judge(request: &Request, response: Response<Body>, failure: Option<Failure>) -> Outcome<Http> {
    let Some(failure) = failure else {
        return Ok(response);
    };
    if failure.is_answer() {
        return Err(Failed::with_reply(failure, Ok(response)));
    }
    let failure = classify::with_header_hints(failure, response.headers());
    if request
        .wire()
        .is_some_and(|wire| wire.reports_in_stream(&failure))
    {
        let reply = request.error_response(failure.clone());
        return Err(Failed::with_reply(failure, Ok(reply)));
    }
    Err(failure.into())
}
