//! Turns a [`Reply`] into the response to one request.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use llm_core::Failure;
use llm_http::{Answer, Body, Request};

use crate::{
    Reply,
    reply::{Content, Fault},
};

/// Plays `reply`, keeping `in_flight` until the body has ended or been dropped.
pub(crate) async fn play(
    reply: Reply,
    request: &Request,
    in_flight: impl Send + 'static,
) -> io::Result<Response<Body>> {
    pause(reply.delay).await;
    let (mut response, chunks) = match &reply.content {
        Content::Disconnect => return Err(io::ErrorKind::ConnectionReset.into()),
        Content::Raw(chunks) => (Response::new(()), chunks.clone()),
        Content::Error(failure) => {
            on_the_wire(llm_http::error_response(failure.clone(), request.wire()))
        }
        Content::Answer(parts, finish) => {
            let mut answer = Answer::of_parts(parts.clone(), *finish);
            answer.id = "mock-1".into();
            answer.usage = Some(reply.usage);
            answer.model = request.model().unwrap_or_default();
            write(answer, request).unwrap_or_else(|failure| {
                on_the_wire(llm_http::error_response(failure, request.wire()))
            })
        }
    };
    *response.status_mut() = reply.status_code().unwrap_or(response.status());
    for (name, value) in &reply.headers {
        let name = HeaderName::try_from(name).map_err(io::Error::other)?;
        response.headers_mut().insert(
            name,
            HeaderValue::try_from(value).map_err(io::Error::other)?,
        );
    }
    Ok(response.map(|()| match (&chunks[..], reply.fault) {
        ([whole], None) => whole.clone().into(),
        _ => paced(chunks, reply.gap, reply.fault, in_flight),
    }))
}

fn write(answer: Answer, request: &Request) -> Result<(Response<()>, Vec<Bytes>), Failure> {
    if !request.streams() {
        return request.respond(answer).map(on_the_wire);
    }
    let mut response = Response::new(());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    Ok((
        response,
        request
            .write_events(&answer)?
            .into_iter()
            .map(Bytes::from)
            .collect(),
    ))
}

/// Strips a response to what a real provider could send, so that layers must read its bytes for themselves.
fn on_the_wire(response: Response<Body>) -> (Response<()>, Vec<Bytes>) {
    let (mut parts, body) = response.into_parts();
    parts.extensions.clear();
    (
        Response::from_parts(parts, ()),
        body.as_bytes().cloned().into_iter().collect(),
    )
}

fn paced(
    mut chunks: Vec<Bytes>,
    gap: Duration,
    fault: Option<(usize, Fault)>,
    in_flight: impl Send + 'static,
) -> Body {
    match (&mut chunks[..], fault) {
        (_, None) => {}
        ([whole], Some((1.., _))) => whole.truncate(whole.len() / 2),
        (_, Some((kept, _))) => chunks.truncate(kept.min(chunks.len().saturating_sub(1))),
    }
    let chunks = stream::iter(chunks)
        .enumerate()
        .then(move |(position, chunk)| async move {
            pause(if position == 0 { Duration::ZERO } else { gap }).await;
            Ok(Frame::data(chunk))
        });
    let ending = stream::iter(fault).filter_map(move |(_, fault)| {
        let _held_by_the_stream = &in_flight;
        async move {
            // A server needs this turn to flush what came before.
            tokio::task::yield_now().await;
            pause(gap).await;
            match fault {
                Fault::Cut => Some(Err(io::Error::from(io::ErrorKind::ConnectionReset))),
                Fault::End => None,
                Fault::Stall => std::future::pending().await,
            }
        }
    });
    Body::new(StreamBody::new(chunks.chain(ending)))
}

async fn pause(duration: Duration) {
    match duration {
        Duration::ZERO => {}
        Duration::MAX => std::future::pending().await,
        _ => tokio::time::sleep(duration).await,
    }
}
