//! The headers and query parameters that carry a credential.

use std::borrow::Cow;

use http::{HeaderName, Uri, header, request::Parts};
use percent_encoding::percent_decode_str;

/// Every header that identifies a caller to some provider.
pub static HEADERS: [HeaderName; 11] = [
    API_KEY,
    X_API_KEY,
    X_GOOG_API_KEY,
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
    HeaderName::from_static("ocp-apim-subscription-key"),
    HeaderName::from_static("openai-organization"),
    HeaderName::from_static("openai-project"),
    HeaderName::from_static("x-amz-security-token"),
    HeaderName::from_static("x-goog-user-project"),
];

const API_KEY: HeaderName = HeaderName::from_static("api-key");
const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const X_GOOG_API_KEY: HeaderName = HeaderName::from_static("x-goog-api-key");

/// Every query parameter that does.
const PARAMETERS: [&str; 7] = [
    "$key",
    "access_token",
    "api-key",
    "api_key",
    "apikey",
    "key",
    "subscription-key",
];

/// The keys that a request carries, in each way that an SDK sends one. There is at most one from each header and
/// one from the query, so that a request cannot try many guesses at once.
pub fn presented(parts: &Parts) -> impl Iterator<Item = Cow<'_, [u8]>> {
    let bearer = parts.headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, key) = value.as_bytes().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(key)
    });
    let plain = [X_API_KEY, X_GOOG_API_KEY, API_KEY]
        .into_iter()
        .filter_map(|name| Some(parts.headers.get(name)?.as_bytes()));
    let in_query = query_pairs(&parts.uri)
        .find(|pair| is_parameter(pair.name))
        .map(|pair| percent_decode_str(pair.value).into());
    bearer
        .into_iter()
        .chain(plain)
        .map(Cow::from)
        .chain(in_query)
}

/// Whether the query parameter `name` carries a caller's credential, however it is escaped.
pub(crate) fn is_parameter(name: &str) -> bool {
    let name = percent_decode_str(name).decode_utf8_lossy();
    PARAMETERS.iter().any(|it| it.eq_ignore_ascii_case(&name))
}

/// Whether a header or parameter that a route adds is to be kept secret.
///
/// Proxies in front of providers each have a name of their own, so this goes by the words in it.
pub(crate) fn may_hold_secret(name: &str) -> bool {
    const WORDS: [&str; 9] = [
        "auth",
        "code",
        "cookie",
        "credential",
        "key",
        "password",
        "secret",
        "sig",
        "token",
    ];
    let name = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
    HEADERS.iter().any(|header| *header == *name) || WORDS.iter().any(|word| name.contains(word))
}

/// One `name=value` of a query, still escaped.
pub(crate) struct Pair<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    pub(crate) text: &'a str,
}

pub(crate) fn query_pairs(uri: &Uri) -> impl Iterator<Item = Pair<'_>> {
    let texts = uri.query().into_iter().flat_map(|query| query.split('&'));
    texts.map(|text| {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        Pair { name, value, text }
    })
}
