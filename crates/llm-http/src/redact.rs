//! Keeps a route's keys from its callers, since providers quote them in errors.

use http::{HeaderMap, Response, header};
use llm_core::Failed;
use serde_json::Value;

use crate::{Body, Http, Route, secrets::Secrets};

/// Hides `route`'s keys in a failure and in the reply that it stands for.
pub(crate) fn in_failed(failed: &mut Failed<Http>, route: &Route) {
    let Some(secrets) = Secrets::of(route, &failed.failure) else {
        return;
    };
    secrets.hide_in_failure(&mut failed.failure);
    if failed.failure.is_answer() {
        return;
    }
    let Some(response) = failed.response_mut() else {
        return;
    };
    remove_quoting_headers(response.headers_mut(), &secrets);
    if !hide_in_body(response, &secrets) {
        failed.reply = None;
    }
}

fn remove_quoting_headers(headers: &mut HeaderMap, secrets: &Secrets) {
    let quoting = headers.iter().filter(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        // Only this header holds prose. In the others, an ID could be mistaken for a part of a key.
        if *name == header::WWW_AUTHENTICATE {
            return secrets.hide(&value).is_some();
        }
        secrets.is_whole_key_in(&value)
    });
    let names: Vec<_> = quoting.map(|(name, _)| name.clone()).collect();
    for name in names {
        headers.remove(name);
    }
}

/// Returns whether the body could be read, and so is safe to pass on.
fn hide_in_body(response: &mut Response<Body>, secrets: &Secrets) -> bool {
    let is_encoded = response.headers().contains_key(header::CONTENT_ENCODING);
    let Some(bytes) = response.body().as_bytes().filter(|_| !is_encoded) else {
        return false;
    };
    let hidden = match serde_json::from_slice::<Value>(bytes) {
        Ok(json) => Some(without_keys(&json, secrets))
            .filter(|hidden| *hidden != json)
            .map(Body::from),
        Err(_) => secrets
            .hide(&String::from_utf8_lossy(bytes))
            .map(Body::from),
    };
    if let Some(body) = hidden {
        body.correct_length(response.headers_mut());
        *response.body_mut() = body;
    }
    true
}

fn without_keys(json: &Value, secrets: &Secrets) -> Value {
    let hide = |text: &String| secrets.hide(text).unwrap_or_else(|| text.clone());
    match json {
        Value::String(text) => hide(text).into(),
        Value::Array(items) => items.iter().map(|it| without_keys(it, secrets)).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| (hide(name), without_keys(value, secrets)))
            .collect(),
        other => other.clone(),
    }
}
