//! Who may come in: keys, and the checks that keep web pages out.

use std::net::IpAddr;

use http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority};
use llm_core::{ConfigError, Failure, Kind};

use crate::Env;

/// A key's digest. Digests compare in constant time, and tell nothing of the key's length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    pub(crate) fn of(key: &[u8]) -> Self {
        Self(blake3::hash(key.trim_ascii()))
    }

    /// Reads the environment variable `name`, which the setting `setting` gave.
    pub(crate) fn from_env(env: &Env, setting: &str, name: &str) -> Result<Self, ConfigError> {
        llm_stack::config::secret_from_env(setting, name, env).map(|key| Self::of(key.as_bytes()))
    }
}

/// The keys that a request carries, in each way that an SDK sends one.
pub(crate) fn presented_keys(parts: &Parts) -> impl Iterator<Item = Key> {
    let headers = ["x-api-key", "x-goog-api-key", "api-key"].into_iter();
    let headers = headers.filter_map(|name| Some(parts.headers.get(name)?.as_bytes()));
    let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let query = query
        .filter(|(name, _)| name == "key")
        .take(1)
        .map(|(_, key)| Key::of(key.as_bytes()));
    authorization(&parts.headers, "bearer")
        .into_iter()
        .chain(headers)
        .map(Key::of)
        .chain(query)
}

/// What follows `scheme` in the `authorization` header.
pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (given, rest) = headers
        .get(header::AUTHORIZATION)?
        .as_bytes()
        .split_at_checked(scheme.len())?;
    rest.strip_prefix(b" ")
        .filter(|_| given.eq_ignore_ascii_case(scheme.as_bytes()))
}

pub(crate) fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// Refuses a request addressed to a foreign name, which is how a page that has rebound its own name to
/// 127.0.0.1 arrives.
pub(crate) fn require_local_host(headers: &HeaderMap) -> Result<(), Failure> {
    // Browsers always send one.
    let Some(host) = headers.get(header::HOST) else {
        return Ok(());
    };
    let is_local = host.as_bytes().starts_with(b"127.0.0.1:")
        || Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
        });
    is_local.then_some(()).ok_or_else(|| {
        forbidden("without a key, this port answers only to the host names localhost, 127.0.0.1 and [::1]")
    })
}

/// Refuses a request that a page of another origin made. Browsers name the origin on every `POST`.
pub(crate) fn require_own_origin(headers: &HeaderMap) -> Result<(), Failure> {
    let Some(origin) = headers.get(header::ORIGIN) else {
        return Ok(());
    };
    let origin = origin
        .to_str()
        .ok()
        .and_then(|origin| Some(origin.split_once("://")?.1));
    // The second test holds behind a proxy that rewrites the host.
    let is_own = origin
        .zip(headers.get(header::HOST))
        .is_some_and(|(origin, host)| host == origin)
        || headers
            .get("sec-fetch-site")
            .is_some_and(|site| site == "same-origin");
    is_own
        .then_some(())
        .ok_or_else(|| forbidden("this port does not take requests from other web pages"))
}

pub(crate) fn forbidden(cause: &'static str) -> Failure {
    Failure::new(Kind::Auth, cause).with_status(StatusCode::FORBIDDEN)
}
