//! Gemini names the model, and asks for a stream, in the URL. A token count may name the model in its body too.

use bytes::Bytes;
use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{Wire, json::Object};

const WHOLE: &str = ":generateContent";
const STREAM: &str = ":streamGenerateContent";
const AS_EVENTS: &str = "alt=sse";
const VERSION: &str = "/v1beta";
const MODELS: &str = "/models/";
const TUNED_MODELS: &str = "/tunedModels/";

/// What a model's name may not hold, lest it reach another path or add to the query.
const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'@');

pub(super) fn usual(model: &str, streams: bool) -> String {
    let ending = if streams {
        [STREAM, "?", AS_EVENTS]
    } else {
        [WHOLE, "", ""]
    };
    [VERSION, &resource(model), &ending.concat()].concat()
}

/// The caller's `path` under a route's `base` path, for the route's `model`.
pub(super) fn on_route(path: &str, base: Option<&str>, model: Option<&str>) -> String {
    let root = split(path).map_or("", |(root, _)| root);
    let root: String = match base.map(|base| base.trim_end_matches('/')) {
        None if model.is_none() => return path.into(),
        None => root.into(),
        Some(base) if version(base).is_some() => base.into(),
        Some(base) => [base, version(root).unwrap_or(VERSION)].concat(),
    };
    let resource = model
        .map(str::to_owned)
        .or_else(|| self::model(path))
        .map(|model| resource(&model));
    [
        &*root,
        resource.as_deref().unwrap_or(MODELS),
        if streams(path) { STREAM } else { WHOLE },
    ]
    .concat()
}

pub(super) fn model(path: &str) -> Option<String> {
    let (_, resource) = split(path)?;
    let name = resource.strip_prefix(MODELS).unwrap_or(&resource[1..]);
    Some(percent_decode_str(name).decode_utf8_lossy().into_owned())
}

pub(super) fn streams(path: &str) -> bool {
    path.trim_end_matches('/').ends_with(STREAM)
}

/// Without `alt=sse`, a stream is one JSON list of chunks, which layers treat as a whole answer.
pub(super) fn asks_for_events(uri: &Uri) -> bool {
    streams(uri.path()) && pairs(uri).any(|pair| pair == AS_EVENTS)
}

/// The path and query that ask for a whole answer in place of the events that `uri` asks for.
pub fn whole_answer_target(uri: &Uri) -> Option<String> {
    let (model, _) = uri
        .path()
        .rsplit_once(STREAM)
        .filter(|_| asks_for_events(uri))?;
    let query = pairs(uri)
        .filter(|pair| *pair != AS_EVENTS)
        .collect::<Vec<_>>()
        .join("&");
    Some(
        [
            model,
            WHOLE,
            if query.is_empty() { "" } else { "?" },
            &query,
        ]
        .concat(),
    )
}

fn pairs(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().into_iter().flat_map(|query| query.split('&'))
}

/// What goes before the model's collection, and the collection with the model.
fn split(path: &str) -> Option<(&str, &str)> {
    let (path, _method) = path.rsplit_once(':')?;
    Some(path.split_at(path.find(MODELS).or_else(|| path.find(TUNED_MODELS))?))
}

fn resource(model: &str) -> String {
    let (collection, name) = collection_and_name(model);
    format!("{collection}{}", utf8_percent_encode(name, UNSAFE))
}

fn collection_and_name(model: &str) -> (&'static str, &str) {
    let named = [MODELS, TUNED_MODELS]
        .into_iter()
        .find_map(|all| Some((all, model.strip_prefix(&all[1..])?)));
    named.unwrap_or((MODELS, model))
}

impl Wire {
    /// `request` with `model` in the request that it wraps; `None` if it wraps none.
    #[doc(hidden)]
    pub fn with_nested_model(self, request: &Object, model: &str) -> Option<Object> {
        if self != Self::GeminiTokenCount {
            return None;
        }
        let (member, nested) = ["generateContentRequest", "generate_content_request"]
            .into_iter()
            .find_map(|member| Some((member, request.raw(member)?)))?;
        let mut nested = Object::parse(&Bytes::copy_from_slice(nested)).ok()?;
        let (collection, name) = collection_and_name(model);
        nested.set("model", &[&collection[1..], name].concat());
        let mut request = request.clone();
        request.set_raw(member, nested.to_bytes());
        Some(request)
    }
}

/// The segment of `path` that is a version, such as `/v1alpha`.
fn version(path: &str) -> Option<&str> {
    let from = &path[path.find("/v1")?..];
    let segment = from[1..].find('/').map_or(from, |end| &from[..=end]);
    segment[1..]
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric())
        .then_some(segment)
}
