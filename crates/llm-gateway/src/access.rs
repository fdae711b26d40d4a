//! Who may come in: keys, and the checks that keep web pages out.

use std::{net::IpAddr, path::PathBuf};

use http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority};
use llm_stack::{
    ConfigError, Failure, Kind,
    config::{secret_from_env, secret_from_file},
};

use crate::Env;

/// A key's digest. Digests compare in constant time, and tell nothing of the key's length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    pub(crate) fn of(key: &[u8]) -> Self {
        Self(blake3::hash(key.trim_ascii()))
    }

    /// Reads the key that the setting `STEM_env` or `STEM_file` points to, and says which of them it was.
    pub(crate) fn read(
        stem: &str,
        variable: &Option<String>,
        file: &Option<PathBuf>,
        env: &Env,
    ) -> Result<Option<(String, Self)>, ConfigError> {
        let suffix = if file.is_some() { "file" } else { "env" };
        let setting = format!("{stem}_{suffix}");
        let key = match (variable, file) {
            (None, None) => return Ok(None),
            (Some(variable), None) => secret_from_env(&setting, variable, env)?,
            (None, Some(file)) => secret_from_file(&setting, file)?,
            (Some(_), Some(_)) => {
                return Err(ConfigError::new(
                    setting,
                    format!("cannot be given beside {stem}_env"),
                ));
            }
        };
        Ok(Some((setting, Self::of(key.as_bytes()))))
    }
}

/// What follows `scheme` in the `authorization` header.
pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let value = headers.get(header::AUTHORIZATION)?.as_bytes();
    let (given, rest) = value.split_at_checked(scheme.len())?;
    if !given.eq_ignore_ascii_case(scheme.as_bytes()) {
        return None;
    }
    rest.strip_prefix(b" ")
}

pub(crate) fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// Refuses a request addressed to a foreign name, which is how a page that has rebound its own name to
/// 127.0.0.1 arrives.
pub(crate) fn require_local_host(request: &Parts) -> Result<(), Failure> {
    // Over HTTP/2, which a server that mounts the gateway may speak, the host is in the URI.
    let in_uri = || Some(request.uri.authority()?.as_str().as_bytes());
    let host = request.headers.get(header::HOST).map(AsRef::as_ref);
    // A request with no host is not a browser's.
    if host.or_else(in_uri).is_none_or(is_local) {
        return Ok(());
    }
    Err(forbidden(
        "without a key, this port answers only to the host names localhost, 127.0.0.1 and [::1]",
    ))
}

fn is_local(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    })
}

/// Refuses a request that a page of another origin made. Browsers name the origin on every `POST`.
pub(crate) fn require_own_origin(headers: &HeaderMap) -> Result<(), Failure> {
    let text = |name| headers.get(name)?.to_str().ok();
    if !headers.contains_key(header::ORIGIN) {
        return Ok(());
    }
    let origin = text("origin").and_then(|origin| Some(origin.split_once("://")?.1));
    let is_own_host = origin.is_some() && origin == text("host");
    // This holds also behind a proxy that rewrites the host.
    let browser_says_so = text("sec-fetch-site") == Some("same-origin");
    if is_own_host || browser_says_so {
        return Ok(());
    }
    Err(forbidden(
        "this port does not take requests from other web pages",
    ))
}

pub(crate) fn forbidden(cause: &'static str) -> Failure {
    Failure::new(Kind::Auth, cause).with_status(StatusCode::FORBIDDEN)
}
