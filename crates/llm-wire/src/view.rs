use std::fmt;

use http::Uri;

use crate::{Wire, json::Object};

/// What a format reads of a request: its address and its body.
#[derive(Clone, Copy)]
pub struct RequestView<'a> {
    /// The request's format.
    pub wire: Wire,
    /// Where it is sent.
    pub uri: &'a Uri,
    /// Its top-level members; `None` if the body is not a JSON object.
    pub json: Option<&'a Object>,
}

impl RequestView<'_> {
    /// The model that the caller named.
    pub fn model(&self) -> Option<String> {
        self.wire.format().model(self)
    }

    /// Whether the caller asked for a stream.
    pub fn streams(&self) -> bool {
        self.wire.format().streams(self)
    }
}

impl fmt::Debug for RequestView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RequestView").field(&self.wire).finish()
    }
}

/// `path` under `base`, without repeating a version such as `/v1` that both name.
pub fn join_path(base: &str, path: &str) -> String {
    let base = base.trim_end_matches('/');
    let version = base.rfind('/').map_or("", |slash| &base[slash..]);
    let unversioned = path
        .strip_prefix(version)
        .filter(|rest| rest.starts_with('/'));
    [base, unversioned.unwrap_or(path)].concat()
}
