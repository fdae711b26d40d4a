//! The operator's port: the status page, metrics, budgets, invalidation and circuit control.

mod actions;
mod budgets;
mod problems;
mod prometheus;
mod reply;
mod status;

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use llm_http::error_response;
use llm_stack::{Body, Circuits, Failure, Kind};

pub(crate) use self::prometheus::recorder;
use self::{
    reply::{json, not_found, parse, text},
    status::Status,
};
use crate::{
    access::{self, Key},
    setup::Setup,
    state::State,
    upload::Upload,
};

const MAX_REQUEST_BYTES: usize = 32 << 10;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                              img-src data:; connect-src 'self'; frame-ancestors 'none'";

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(
        include_str!("page/dom.js"),
        include_str!("page/format.js"),
        include_str!("page/page.js"),
    );
    include_str!("page/page.html")
        .replace("/*style*/", include_str!("page/page.css"))
        .replace("/*script*/", script)
});

pub(crate) async fn handle(state: Arc<State>, request: Request<Body>) -> Response<Body> {
    let (parts, body) = request.into_parts();
    let upload = Upload::new(body, state.setup.load().config.client_timeout());
    let answered = answer(&state, &parts, upload).await;
    let mut response = answered.unwrap_or_else(|failure| error_response(failure, None));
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
    Ok(match (&parts.method, parts.uri.path()) {
        (&Method::GET, "/") => text("text/html; charset=utf-8", PAGE.as_str()),
        (&Method::GET, "/status") => json(Status::new(state, &setup)),
        (&Method::GET, "/metrics") => {
            let metrics = prometheus::render(state, &setup).await?;
            text("text/plain; version=0.0.4; charset=utf-8", metrics)
        }
        (&Method::GET, "/budgets") => {
            json(serde_json::json!({ "budgets": budgets::list(&setup).await? }))
        }
        (&Method::POST, "/budgets") => json(budgets::correct(&setup, parse(&body)?).await?),
        (&Method::POST, "/invalidate") => json(actions::invalidate(&setup, parse(&body)?).await?),
        (&Method::POST, "/circuits/open") => json(actions::set_circuit(
            &setup,
            parse(&body)?,
            Circuits::force_open,
        )?),
        (&Method::POST, "/circuits/reset") => json(actions::set_circuit(
            &setup,
            parse(&body)?,
            Circuits::reset,
        )?),
        _ => {
            return Err(not_found(
                "the admin port serves GET /, /status, /budgets, /metrics and /healthz, and POST /budgets, \
                 /invalidate, /circuits/open and /circuits/reset",
            ));
        }
    })
}

fn admit(setup: &Setup, request: &Parts) -> Result<(), Failure> {
    // This holds with a key too: a browser that has been given the key sends it along for any page.
    access::require_own_origin(&request.headers)?;
    let Some(key) = setup.admin_key else {
        return access::require_local_host(request);
    };
    if presented_key(&request.headers) != Some(key) {
        let cause = "send the admin key as a bearer token, or as the password of any user";
        return Err(Failure::new(Kind::Auth, cause));
    }
    Ok(())
}

fn presented_key(headers: &HeaderMap) -> Option<Key> {
    if let Some(token) = access::authorization(headers, "bearer") {
        return Some(Key::of(token));
    }
    let encoded = access::authorization(headers, "basic")?;
    let user_and_password = BASE64_STANDARD.decode(encoded).ok()?;
    let password = user_and_password.splitn(2, |byte| *byte == b':').nth(1)?;
    Some(Key::of(password))
}
