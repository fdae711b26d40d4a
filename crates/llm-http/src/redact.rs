//! Keeps a route's keys from its callers, since providers quote them in errors, whole or in part.
//!
//! A caller can make a provider quote any text, and sees whether it was hidden. So only a whole key, or a fixed
//! four characters at its ends, decide what is hidden: nobody can work a key out piece by piece.

use http::{Response, header};
use llm_core::{Failed, Failure, Kind};
use serde_json::Value;

use crate::{Body, CREDENTIAL_HEADERS, Http, Route};

const HIDDEN: &str = "[redacted]";
/// A shorter key is a placeholder, which may well be part of an ordinary word.
const SHORTEST_SECRET: usize = 8;
const END: usize = 4;

struct Keys<'a> {
    keys: Vec<&'a str>,
    /// Only an error about the key says how it ends, as in "the key ending in wxyz".
    is_about_key: bool,
}

/// Hides `route`'s keys in a failure and in the reply that it stands for.
pub(crate) fn in_failed(failed: &mut Failed<Http>, route: &Route) {
    let Some(keys) = Keys::of(route, &failed.failure) else {
        return;
    };
    keys.hide_in_failure(&mut failed.failure);
    if !failed.failure.is_answer()
        && failed
            .response_mut()
            .is_some_and(|response| !keys.hide_in_response(response))
    {
        failed.reply = None;
    }
}

/// Hides `route`'s keys in a failure's message.
pub(crate) fn in_failure(failure: &mut Failure, route: &Route) {
    if let Some(keys) = Keys::of(route, failure) {
        keys.hide_in_failure(failure);
    }
}

impl<'a> Keys<'a> {
    fn of(route: &'a Route, failure: &Failure) -> Option<Self> {
        let headers = CREDENTIAL_HEADERS
            .iter()
            .filter_map(|name| route.headers().get(name)?.to_str().ok());
        let query = route
            .0
            .base_url
            .iter()
            .filter_map(|url| url.query())
            .flat_map(|query| query.split('&'));
        let keys = headers.filter_map(|value| value.rsplit(' ').next());
        let keys = keys
            .chain(query.filter_map(|pair| pair.strip_prefix("key=")))
            .chain(route.key());
        let keys: Vec<_> = keys.filter(|key| !key.is_empty()).collect();
        (!keys.is_empty()).then(|| Self {
            keys,
            is_about_key: failure.kind() == Kind::Auth,
        })
    }

    fn hide_in_failure(&self, failure: &mut Failure) {
        if let Some(message) = self.hide(failure.message()) {
            *failure = failure.clone().with_message(message);
        }
    }

    /// Returns whether the response could be read, and so is safe to pass on.
    fn hide_in_response(&self, response: &mut Response<Body>) -> bool {
        let headers = response.headers_mut();
        let quoting = headers.iter().filter(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (**name == header::WWW_AUTHENTICATE && self.hide(&value).is_some())
                || self.secrets().any(|key| value.contains(key))
        });
        for name in quoting.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            headers.remove(name);
        }
        let is_encoded = headers.contains_key(header::CONTENT_ENCODING);
        let Some(bytes) = response.body().as_bytes().filter(|_| !is_encoded) else {
            return false;
        };
        let body = match serde_json::from_slice(bytes) {
            Ok(mut json) => self.hide_in_json(&mut json).then(|| Body::from(json)),
            Err(_) => self.hide(&String::from_utf8_lossy(bytes)).map(Body::from),
        };
        if let Some(body) = body {
            body.correct_length(response.headers_mut());
            *response.body_mut() = body;
        }
        true
    }

    fn hide_in_json(&self, json: &mut Value) -> bool {
        let visit = |changed, inner| self.hide_in_json(inner) | changed;
        match json {
            Value::String(text) => self.hide(text).map(|hidden| *text = hidden).is_some(),
            Value::Array(items) => items.iter_mut().fold(false, visit),
            Value::Object(members) => members.values_mut().fold(false, visit),
            _ => false,
        }
    }

    fn secrets(&self) -> impl Iterator<Item = &&str> {
        self.keys.iter().filter(|key| key.len() >= SHORTEST_SECRET)
    }

    /// `None` if `text` quotes no key.
    fn hide(&self, text: &str) -> Option<String> {
        let without_whole = self
            .secrets()
            .fold(text.to_owned(), |text, key| text.replace(key, HIDDEN));
        let ends_word = |it: char| !it.is_ascii_alphanumeric() && !"-_.*•…".contains(it);
        let pieces = without_whole.split_inclusive(ends_word).flat_map(|piece| {
            let word = piece.trim_end_matches(ends_word).trim_end_matches('.');
            [
                if self.shows_key(word) { HIDDEN } else { word },
                &piece[word.len()..],
            ]
        });
        Some(pieces.collect::<String>()).filter(|hidden| hidden != text)
    }

    fn shows_key(&self, word: &str) -> bool {
        let is_shown = |part: &str| part.contains(|it: char| it.is_ascii_alphanumeric());
        let is_masked = ["***", "•••"].iter().any(|mask| word.contains(mask)) && is_shown(word);
        let is_elided = ["...", "…"]
            .iter()
            .any(|dots| word.split_once(dots).is_some_and(|(_, end)| is_shown(end)));
        let shares_an_end = self.secrets().any(|key| {
            let (start, end) = (
                key.get(..END),
                key.get(key.len() - END..).filter(|_| self.is_about_key),
            );
            start.is_some_and(|start| word.len() > END && word.starts_with(start))
                || end.is_some_and(|end| word.ends_with(end))
        });
        is_masked || is_elided || shares_an_end || self.keys.contains(&word)
    }
}
