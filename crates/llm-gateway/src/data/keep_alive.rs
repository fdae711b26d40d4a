//! Keeps a streaming caller's connection from looking dead while a model thinks.
//!
//! The stack answers only when a route has produced content, so that it can retry and fall back unseen. Load balancers
//! cut a connection that is silent for that long. So after one interval the gateway commits to a 200 and sends
//! keep-alives, which belong to no route. The stack goes on as before, but a failure can then only be told as an event.

use std::time::Duration;

use futures_util::FutureExt;
use http::{HeaderValue, Response, header};
use llm_stack::{Body, Failure, Kind, Wire};
use tokio::time::timeout;

use super::{
    body::{KeepAlive, ResponseBody},
    headers::{EVENT_STREAM, is_event_stream},
};

/// The response to a request for a stream, which is never silent for longer than `interval`.
pub(super) async fn respond(
    call: impl Future<Output = Response<Body>> + Send + 'static,
    wire: Wire,
    interval: Duration,
) -> Response<ResponseBody> {
    let mut call = call.boxed();
    let keep_alive = |first| KeepAlive::new(wire.keep_alive(), first, interval);
    if let Ok(response) = timeout(interval, &mut call).await {
        if !is_event_stream(&response) {
            return response.map(ResponseBody::new);
        }
        return response.map(|body| ResponseBody::new(body).with_keep_alive(keep_alive(interval)));
    }

    let events = call.map(move |response| into_events(response, wire));
    let body = ResponseBody::pending(events.boxed()).with_keep_alive(keep_alive(Duration::ZERO));
    let mut response = Response::new(body);
    let content_type = HeaderValue::from_static(EVENT_STREAM);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

/// What a response has to say, for a caller who has been promised an event stream.
fn into_events(mut response: Response<Body>, wire: Wire) -> Body {
    if is_event_stream(&response) {
        return response.into_body();
    }
    let failure = response.extensions_mut().remove::<Failure>();
    let failure = failure.unwrap_or_else(|| Kind::ServerError.into());
    wire.error_event(&failure).into()
}
