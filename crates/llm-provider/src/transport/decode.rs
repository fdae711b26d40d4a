//! Decodes a response that is compressed although its request asked for no coding. Some proxies and servers send one,
//! and the official SDKs read it.

use std::io;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use futures_util::TryStreamExt;
use http::{HeaderMap, Response, header};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use llm_http::Body;
use tokio::io::{AsyncBufRead, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

use super::body_failure;

/// Whether a request asks for no coding. A caller who asks for one gets the response as it came.
pub(crate) fn wants_identity(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT_ENCODING)
        .is_some_and(|codings| codings == "identity")
}

/// Decodes `gzip` and `deflate` as the body is read, so that streams flow and size limits apply to the decoded bytes.
pub(crate) fn decode(mut response: Response<Body>, wants_identity: bool) -> Response<Body> {
    let coding = response.headers().get(header::CONTENT_ENCODING);
    let Some(coding) = coding.filter(|_| wants_identity && !response.body().is_end_stream()) else {
        return response;
    };
    let decoder = match &*coding.as_bytes().to_ascii_lowercase() {
        b"gzip" | b"x-gzip" => gunzip,
        b"deflate" => inflate,
        _ => return response,
    };
    response.headers_mut().remove(header::CONTENT_ENCODING);
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(decoder)
}

fn gunzip(body: Body) -> Body {
    let mut decoder = GzipDecoder::new(reader(body));
    decoder.multiple_members(true);
    body_of(decoder)
}

fn inflate(body: Body) -> Body {
    body_of(ZlibDecoder::new(reader(body)))
}

fn reader(body: Body) -> impl AsyncBufRead + Send {
    StreamReader::new(body.map_err(io::Error::other).into_data_stream())
}

fn body_of(decoder: impl AsyncRead + Send + 'static) -> Body {
    let frames = ReaderStream::new(decoder).map_ok(Frame::data);
    let body = StreamBody::new(frames);
    Body::new(BodyExt::map_err(body, |error: io::Error| {
        error
            .downcast()
            .unwrap_or_else(|error| body_failure(&error))
    }))
}
