//! Sends a call, and sends it again if the server never took it.

use std::{error::Error, io, time::Duration};

use http::{Request, Response, request::Parts};
use http_body_util::BodyExt;
use llm_core::{Context, Failure};
use llm_http::Body;
use tokio::time::Instant;

use super::pool::Pool;
use crate::transport;

/// The last try has a connection to itself, where no other call can use up the server's patience first.
const TRIES: usize = 3;

/// A connection that died while idle fails within a round trip of its next use. One that fails later than this
/// had delivered the call.
const DEAD_CONNECTION_FAILS_WITHIN: Duration = Duration::from_secs(2);

/// `may_repeat` says whether no harm is done if the server did get the call after all.
pub(super) async fn send(
    pool: &Pool,
    head: Parts,
    mut body: Body,
    mut may_repeat: bool,
) -> Result<Response<Body>, Failure> {
    let copy = body.as_bytes().cloned();
    let cx: Context = head.extensions.get().cloned().unwrap_or_default();
    let mut tries_left = TRIES;
    loop {
        tries_left -= 1;
        let lease = match tries_left {
            0 => cx.before_sending(pool.open_exclusive(&head.uri)).await,
            _ => cx.before_sending(pool.checkout(&head.uri)).await,
        };
        let lease = lease.map_err(|error| transport::call_failure(&*error).unsent())?;

        let started = Instant::now();
        let mut error = match lease.send(request(&head, body)).await {
            Ok(response) => {
                let response = response.map(|body| {
                    Body::new(body.map_err(move |error| {
                        // The body owns this closure, and so holds the lease until it is dropped.
                        let _ = &lease;
                        transport::body_failure(&error)
                    }))
                });
                let wants_identity = transport::wants_identity(&head.headers);
                return Ok(transport::decode(response, wants_identity));
            }
            Err(error) => error,
        };
        let unsent_body = error.take_message().map(Request::into_body);
        let error = error.into_error();

        let mut failure = transport::call_failure(&error);
        if unsent_body.is_some() || error.is_canceled() || transport::is_refusal(&error) {
            failure = failure.unsent();
        } else if lease.is_reused
            && may_repeat
            && is_disconnect(&error)
            && started.elapsed() < DEAD_CONNECTION_FAILS_WITHIN
        {
            lease.close_idle();
            // The server may have got this call, so a second such break is left to the layers, which count it.
            may_repeat = false;
        } else {
            return Err(failure);
        }
        lease.retire();
        match unsent_body.or_else(|| copy.clone().map(Body::from)) {
            Some(again) if tries_left > 0 => body = again,
            _ => return Err(failure),
        }
    }
}

fn request(head: &Parts, body: Body) -> Request<Body> {
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.clone();
    *request.headers_mut() = head.headers.clone();
    request
}

fn is_disconnect(error: &hyper::Error) -> bool {
    let is_io = !error.is_user() && error.source().is_some_and(|it| it.is::<io::Error>());
    is_io || error.is_incomplete_message()
}
