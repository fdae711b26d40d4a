//! The admin port's bodies and errors.

use std::borrow::Cow;

use http::{HeaderValue, Response, StatusCode, header};
use llm_stack::{Body, Failure, Kind};
use serde::{Serialize, de::DeserializeOwned};

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body)
        .map_err(|error| invalid(format!("the body is not usable: {error}")))
}

pub(super) fn json(value: impl Serialize) -> Response<Body> {
    text("application/json", llm_wire::json::to_bytes(&value))
}

pub(super) fn text(content_type: &'static str, text: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(text.into());
    let content_type = HeaderValue::from_static(content_type);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

pub(super) fn invalid(cause: impl Into<Cow<'static, str>>) -> Failure {
    Failure::new(Kind::InvalidRequest, cause)
}

pub(super) fn not_found(cause: &'static str) -> Failure {
    invalid(cause).with_status(StatusCode::NOT_FOUND)
}
