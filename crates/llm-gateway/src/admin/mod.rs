//! The operator's port: the status page, metrics, invalidation and circuit control.

mod board;
mod prometheus;
mod status;

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use llm_cache::reuse::Selector;
use llm_core::{Failure, Kind};
use llm_http::Body;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use self::status::Status;
use crate::{
    access::{self, Key},
    setup::Setup,
    state::State,
    upload::Upload,
};

pub(crate) use self::{
    board::{Board, Boards},
    prometheus::recorder,
};
const MAX_REQUEST_BYTES: usize = 32 << 10;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                              img-src data:; connect-src 'self'; frame-ancestors 'none'";

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let page = include_str!("page.html").replace("/*page.css*/", include_str!("page.css"));
    page.replace("/*page.js*/", include_str!("page.js"))
});

pub(crate) async fn handle(state: Arc<State>, request: Request<Body>) -> Response<Body> {
    let (parts, body) = request.into_parts();
    let upload = Upload::new(body, state.setup.load().config.client_timeout());
    let answered = answer(&state, &parts, upload).await;
    let mut response = answered.unwrap_or_else(|failure| llm_http::error_response(failure, None));
    let asks_for_key = response.status() == StatusCode::UNAUTHORIZED;
    let mut set = |name, value| {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value))
    };
    set(header::CACHE_CONTROL, "no-store");
    set(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY);
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    if asks_for_key {
        set(header::WWW_AUTHENTICATE, r#"Basic realm="llm-gateway""#);
    }
    response
}

async fn answer(state: &State, parts: &Parts, upload: Upload) -> Result<Response<Body>, Failure> {
    if parts.uri.path() == "/healthz" {
        return Ok(state.health());
    }
    let setup = state.setup.load_full();
    admit(&setup, parts)?;
    let body = upload
        .read(MAX_REQUEST_BYTES, &setup.lasting.total.requests)
        .await?;
    match (&parts.method, parts.uri.path()) {
        (&Method::GET, "/") => Ok(text("text/html; charset=utf-8", PAGE.as_str())),
        (&Method::GET, "/status") => Ok(Body::from(llm_wire::json::to_bytes(&Status::new(
            state, &setup,
        )))
        .into_json_response()),
        (&Method::GET, "/metrics") => metrics(state, &setup),
        (&Method::POST, "/invalidate") => invalidate(&setup, parse(&body)?).await,
        (&Method::POST, "/circuits/open") => steer(&setup, parse(&body)?, true),
        (&Method::POST, "/circuits/reset") => steer(&setup, parse(&body)?, false),
        _ => Err(not_found(
            "the admin port serves GET /, /status, /metrics and /healthz, and POST /invalidate, \
             /circuits/open and /circuits/reset",
        )),
    }
}

fn admit(setup: &Setup, request: &Parts) -> Result<(), Failure> {
    let headers = &request.headers;
    // With a key too: a browser that has been given it sends it along for any page.
    access::require_own_origin(headers)?;
    let Some(key) = setup.admin_key else {
        return access::require_local_host(request);
    };
    let password = || {
        let pair = BASE64_STANDARD
            .decode(access::authorization(headers, "basic")?)
            .ok()?;
        Some(Key::of(&pair[memchr::memchr(b':', &pair)? + 1..]))
    };
    match access::authorization(headers, "bearer")
        .map(Key::of)
        .or_else(password)
        == Some(key)
    {
        true => Ok(()),
        false => Err(Failure::new(
            Kind::Auth,
            "send the admin key as a bearer token, or as the password of any user",
        )),
    }
}

fn metrics(state: &State, setup: &Setup) -> Result<Response<Body>, Failure> {
    let recorder =
        recorder().ok_or_else(|| not_found("this process has a metrics recorder of its own"))?;
    prometheus::sample(state, setup);
    Ok(text(
        "text/plain; version=0.0.4; charset=utf-8",
        recorder.render(),
    ))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    #[serde(default)]
    all: bool,
    policy: Option<String>,
    client: Option<String>,
    label: Option<String>,
}

async fn invalidate(setup: &Setup, selection: Selection) -> Result<Response<Body>, Failure> {
    let Selection {
        all,
        policy,
        client,
        label,
    } = selection;
    let invalid = |cause| Failure::new(Kind::InvalidRequest, cause);
    if all == (policy.is_some() || client.is_some() || label.is_some()) {
        return Err(invalid(
            r#"give either "all": true, or any of "policy", "client" and "label""#,
        ));
    }
    // A misspelt name would otherwise report success and leave the answers in place.
    if policy
        .as_ref()
        .is_some_and(|name| !setup.policies.contains_key(name))
        || client
            .as_ref()
            .is_some_and(|name| !setup.config.clients.contains_key(name))
    {
        return Err(not_found("the configuration has no such policy or client"));
    }
    let mut selector = policy.into_iter().fold(Selector::all(), Selector::policy);
    selector = client.into_iter().fold(selector, Selector::tenant);
    if let Some(label) = label {
        let pair = label.split_once('=').filter(|_| !label.contains(','));
        let (name, value) =
            pair.ok_or_else(|| invalid(r#""label" takes one label, such as "snapshot=42""#))?;
        selector = selector.label(name.trim(), value.trim());
    }
    tracing::warn!(?selector, "an operator invalidated cached answers");
    setup
        .lasting
        .shared
        .invalidator()
        .invalidate(selector)
        .await?;
    Ok(Body::from(json!({ "invalidated": true })).into_json_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    route: String,
}

fn steer(setup: &Setup, Target { route }: Target, open: bool) -> Result<Response<Body>, Failure> {
    if !setup.routes().contains(route.as_str()) {
        return Err(not_found("no policy has that route"));
    }
    let circuits = setup.lasting.shared.circuits();
    if open {
        circuits.force_open(&route)
    } else {
        circuits.reset(&route)
    }
    let circuit = circuits.status(&route).state.as_str();
    tracing::warn!(route, circuit, "an operator set a circuit");
    Ok(Body::from(json!({ "route": route, "circuit": circuit })).into_json_response())
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| {
        Failure::new(
            Kind::InvalidRequest,
            format!("the body is not usable: {error}"),
        )
    })
}

fn text(content_type: &'static str, text: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(text.into());
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn not_found(cause: &'static str) -> Failure {
    Failure::new(Kind::InvalidRequest, cause).with_status(StatusCode::NOT_FOUND)
}
