//! A chat stream reports its usage only if the request sets `stream_options.include_usage`.

use crate::{
    facts,
    json::{Object, Raw, compose::WriteJson, verbatim::ObjectOf},
};

const OPTIONS: &str = "stream_options";
const INCLUDE_USAGE: &str = "include_usage";

/// Whether the caller asked for the usage. Of a repeated member, most servers read the last.
pub(super) fn is_set(request: &Object) -> bool {
    let options = request.value(OPTIONS).members().unwrap_or_default();
    let last = options.iter().rfind(|(name, _)| name == INCLUDE_USAGE);
    last.is_some_and(|(_, value)| value.is_true())
}

/// `request` with the option set in a way that no server can read otherwise; `None` if it already is.
pub(super) fn set(request: &Object) -> Option<Object> {
    let options = request.value(OPTIONS).members().unwrap_or_default();
    let (copies, mut others): (Vec<_>, Vec<_>) = options
        .into_iter()
        .partition(|(name, _)| name.eq_ignore_ascii_case(INCLUDE_USAGE));
    if is_set(request) && copies.iter().all(|(_, value)| value.is_true()) {
        return None;
    }
    others.push((INCLUDE_USAGE.into(), Raw::TRUE));
    let mut request = request.clone();
    request.set_raw(OPTIONS, ObjectOf(others).to_json().into());
    Some(request)
}

pub(super) fn is_named_in(error: &[u8]) -> bool {
    facts::mentions(error, OPTIONS) || facts::mentions(error, INCLUDE_USAGE)
}
