//! Reads and replaces the ids in a request or a response.
//!
//! Each function calls `edit` with the role and the text of every id, in order. What it returns
//! takes that id's place.

use http::{Response, header};
use llm_core::{Failure, Kind};
pub use llm_wire::stored::Role;
use llm_wire::{EVENT_STREAM, stored};

use crate::{Body, Request, body::content_type};

/// Edits a request. It is an error if the body cannot be read to its end.
pub fn edit_request(
    request: &mut Request,
    edit: impl FnMut(Role, &str) -> Option<String>,
) -> Result<(), Failure> {
    request.json()?;
    let too_many = || Failure::new(Kind::InvalidRequest, "the request holds too many ids");
    let json = request
        .bytes()
        .and_then(|bytes| text(bytes))
        .ok_or_else(too_many)?;
    let mentions = stored::in_request(json).ok_or_else(too_many)?;
    if let Some(edited) = stored::replace(json, &mentions, edit) {
        *request = request.with_body(edited);
    }
    Ok(())
}

/// Edits a whole answer now, or a stream as it is read.
pub fn edit_response(
    response: &mut Response<Body>,
    mut edit: impl FnMut(Role, &str) -> Option<String> + Send + 'static,
) {
    if response.body().is_stream() {
        let edit_frame = move |frame: &[u8]| edit_events(text(frame)?, &mut edit);
        return response.body_mut().edit_frames(edit_frame);
    }
    let body = response.body();
    let Some((bytes, answer)) = body.as_bytes().zip(body.shared_answer()) else {
        return;
    };
    let edited = text(bytes).and_then(|text| {
        if content_type(response.headers()) == EVENT_STREAM {
            edit_events(text, &mut edit)
        } else {
            edit_json(text, &mut edit)
        }
    });
    if let Some(edited) = edited {
        *response.body_mut() = Body::of_answer(edited.into(), answer.clone());
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
}

fn text(bytes: &[u8]) -> Option<&str> {
    let text = simdutf8::basic::from_utf8(bytes).ok()?;
    Some(text.trim_start_matches('\u{feff}'))
}

fn edit_json(json: &str, edit: impl FnMut(Role, &str) -> Option<String>) -> Option<String> {
    stored::replace(json, &stored::in_answer(json)?, edit)
}

/// `events` holds whole events, as a `Body` writes them.
fn edit_events(events: &str, mut edit: impl FnMut(Role, &str) -> Option<String>) -> Option<String> {
    let mut edited = String::new();
    let mut copied = 0;
    let mut end = 0;
    for line in events.split_inclusive('\n') {
        end += line.len();
        let Some(data) = line.strip_prefix("data:") else {
            continue;
        };
        if let Some(new_data) = edit_json(data, &mut edit) {
            edited.extend([&events[copied..end - data.len()], &new_data]);
            copied = end;
        }
    }
    (copied > 0).then(|| edited + &events[copied..])
}
