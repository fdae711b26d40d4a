//! Reads a backend's response far enough to know whether it is an answer.

use std::{future::poll_fn, sync::Arc};

use http::{Response, response::Parts};
use llm_core::{Failed, Failure, Outcome};
use llm_wire::{EVENT_STREAM, Wire, classify};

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
        request.replace_answer(&mut response, answer)?;
    }
    judge(response, flaw)
}

async fn stream(request: &Request, wire: Wire, mut response: Response<Body>) -> Outcome<Http> {
    // What a layer further in has read needs no second reading, unless its usage must be hidden here.
    let is_read = response.body().answer().is_some() && request.before_asking().is_none();
    if is_read && !response.body().is_stream() {
        return Ok(response);
    }
    response.headers_mut().remove(http::header::CONTENT_LENGTH);
    let body = response.body_mut();
    if !is_read {
        body.decode(|source| Events::new(source, wire, request));
    }
    let mut result = match body.events_mut() {
        Some(events) => poll_fn(|cx| events.poll_first_content(cx)).await,
        None => Ok(()),
    };
    if !request.streams() {
        result = body.buffer_stream().await;
        if let Some(answer) = body
            .shared_answer()
            .filter(|answer| answer.is_finished())
            .cloned()
        {
            request.replace_answer(&mut response, answer)?;
        }
    }
    judge(response, result.err())
}

fn judge(response: Response<Body>, failure: Option<Failure>) -> Outcome<Http> {
    match failure {
        None => Ok(response),
        Some(failure) if failure.is_answer() => Err(Failed::with_reply(failure, Ok(response))),
        Some(failure) => Err(classify::with_header_hints(failure, response.headers()).into()),
    }
}
