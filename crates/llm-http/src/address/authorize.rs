//! Puts a route's token on a call, and sends the call once more if the token has been revoked.

use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, header, request::Parts,
};
use llm_core::{Context, Failure, Kind};
use llm_wire::{Api, Wire};

use crate::{
    body::Body,
    credential::{Placement, Token, TokenSource},
    respond::error_response,
    route::{Key, Route},
};

/// Calls `send` with the request, which has been addressed to `route`.
///
/// Each layer's edge does this again, so the innermost one signs what is really sent, with a token that is still
/// valid after the waits of the layers outside it.
pub(crate) async fn send<F, E>(
    request: Request<Body>,
    route: Option<&Route>,
    send: impl Fn(Request<Body>) -> F,
) -> Result<Response<Body>, E>
where
    F: Future<Output = Result<Response<Body>, E>>,
{
    if let Some(route) = route
        && let Some(Key::Source(source)) = &route.0.key
    {
        return Box::pin(send_with_token(request, route, source, send)).await;
    }
    send(request).await
}

async fn send_with_token<F, E>(
    request: Request<Body>,
    route: &Route,
    source: &TokenSource,
    send: impl Fn(Request<Body>) -> F,
) -> Result<Response<Body>, E>
where
    F: Future<Output = Result<Response<Body>, E>>,
{
    let (head, mut body) = request.into_parts();
    let wire = Wire::of(&head);
    let copy = body.as_bytes().cloned();
    let cx: Context = head.extensions.get().cloned().unwrap_or_default();
    let mut token = match cx.before_sending(source.token()).await {
        Ok(token) => token,
        Err(failure) => return Ok(error_response(failure, wire)),
    };
    let mut may_repeat = copy.clone();
    loop {
        let mut head = head.clone();
        if let Err(failure) = authorize(&mut head, copy.as_deref(), route, &token).await {
            return Ok(error_response(failure, wire));
        }
        let response = send(Request::from_parts(head, body)).await?;
        if response.status().is_success() {
            source.accepted();
        }
        // A response with a failure on it comes from a layer further in, which has tried a fresh token already.
        let is_rejected = response.status() == StatusCode::UNAUTHORIZED
            && response.extensions().get::<Failure>().is_none();
        if !is_rejected {
            return Ok(response);
        }
        let Some(bytes) = may_repeat.take() else {
            return Ok(response);
        };
        let Some(fresh) = cx.before_sending(source.replace(&token)).await else {
            return Ok(response);
        };
        token = fresh;
        body = bytes.into();
    }
}

async fn authorize(
    head: &mut Parts,
    body: Option<&[u8]>,
    route: &Route,
    token: &Token,
) -> Result<(), Failure> {
    let header = match &token.placement {
        Placement::Signed(signer) => return signer.sign(head, body).await,
        Placement::Bearer => (header::AUTHORIZATION, "Bearer "),
        Placement::KeyHeader => key_header(route, Wire::of(head)),
    };
    insert_key(&mut head.headers, header, token.secret())
}

/// The header in which `route` takes its key for a request on `wire`, and what goes before the key.
pub(crate) fn key_header(route: &Route, wire: Option<Wire>) -> (HeaderName, &'static str) {
    let api = route.spoken_api().or(wire.map(Wire::api));
    let usual = || api.unwrap_or(Api::OpenAi).key_header();
    route.0.key_header.clone().unwrap_or_else(usual)
}

pub(crate) fn insert_key(
    headers: &mut HeaderMap,
    (name, prefix): (HeaderName, &str),
    key: &str,
) -> Result<(), Failure> {
    let mut value = HeaderValue::try_from([prefix, key].concat()).map_err(|_| Kind::Auth)?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(())
}
