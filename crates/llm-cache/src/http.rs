//! Caching answers on a provider's wire.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use llm_core::{Call, Ending, Failure};
use llm_http::{Answer, AnswerCheck, Body, Http, Request};

use crate::{
    entry::{Entry, Key, Recording, Stored, StreamForm},
    fill::Fill,
    flight::FlightOutcome,
    normalise::Normalise,
    reuse::{self, CacheControl, Fingerprint},
    settings::{Codec, Settings},
};

pub(crate) struct HttpCodec;

impl Codec<Http> for HttpCodec {
    fn key(
        &self,
        settings: &Settings<Http>,
        Call { request, cx, .. }: &Call<Http>,
    ) -> Result<Option<(Key, CacheControl)>, Failure> {
        let control = CacheControl::of(request.headers());
        if control.bypasses() {
            return Ok(None);
        }
        let Some(content) = normalised_content(settings, request) else {
            return Ok(None);
        };
        let key = Key {
            request: content.sent_as(request, &settings.namespace, cx),
            form: reuse::stream_form(request),
        };
        Ok(Some((key, control)))
    }

    /// No header of the first response is replayed, since headers such as cookies and the request
    /// id belong to that call.
    fn replay(&self, entry: &Entry, request: &Request, key: Key) -> Option<Response<Body>> {
        let recording = entry.recording()?;
        if let Some(check) = request.extensions().get::<AnswerCheck>() {
            check.run(&recording.answer).ok()?;
        }
        let bytes = bytes_in_form(key.form, recording, request)?;
        let mut response = Body::of_answer(bytes, recording.answer.clone()).into_json_response();
        let headers = response.headers_mut();
        if key.form.is_some() {
            let event_stream = HeaderValue::from_static("text/event-stream");
            headers.insert(header::CONTENT_TYPE, event_stream);
        }
        headers.insert(header::AGE, entry.freshness.age().as_secs().into());
        Some(response)
    }

    fn save(
        &self,
        settings: &Settings<Http>,
        request: Request,
        response: &mut Response<Body>,
        fill: Fill,
    ) {
        if reuse::is_uncacheable(response) {
            return fill.finish(FlightOutcome::Unshared);
        }
        let store_if = settings.store_answer_if.clone();
        let complete = move |fill: Fill, bytes: Option<&[u8]>, answer: Option<Arc<Answer>>| {
            let answer = answer
                .filter(|answer| reuse::may_keep(&request, answer))
                .filter(|answer| store_if.is_none_or(|keep| keep(answer)));
            let Some((bytes, answer)) = bytes.zip(answer) else {
                return fill.finish(FlightOutcome::Unshared);
            };
            let form = reuse::stream_form(&request);
            fill.store(Stored::Http(Recording::new(bytes, form, answer)));
        };
        let body = response.body_mut();
        if !body.is_stream() {
            let bytes = body.as_bytes().map(Bytes::as_ref);
            return complete(fill, bytes, body.shared_answer().cloned());
        }
        fill.begin_stream();
        body.keep_transcript(fill.memory.max_entry_weight);
        body.on_end(move |end| match end.ending {
            Ending::Completed => complete(fill, end.transcript, end.answer.cloned().map(Arc::new)),
            Ending::Failed(failure) if failure.is_answer() => fill.finish(FlightOutcome::Unshared),
            Ending::Failed(_) => fill.finish(FlightOutcome::Failed),
            Ending::Dropped => fill.finish(FlightOutcome::Abandoned),
        });
    }

    fn as_http<'r>(&self, request: &'r Request) -> Option<&'r Request> {
        Some(request)
    }
}

fn normalised_content(settings: &Settings<Http>, request: &Request) -> Option<Fingerprint> {
    let content = reuse::content(request)?;
    let normalise = settings.normalise;
    if normalise == Normalise::default() {
        return Some(content);
    }
    // The options are part of the key, so that a layer which does not normalise never gets the
    // answer to a look-alike.
    let with_options =
        |content: Fingerprint| Fingerprint::of_parts([&content.as_bytes()[..], &normalise.flags()]);
    let known = &settings.store.memory.normalised;
    let before = with_options(content);
    if let Some(after) = known.get(&before) {
        return Some(after);
    }
    let after = match request.map_user_text(|text| normalise.apply(text)) {
        Some(edited) => with_options(reuse::content(&edited)?),
        None => before,
    };
    known.insert(before, after);
    Some(after)
}

/// The answer as a whole body or as a stream; `None` if writing it in that form would lose anything.
fn bytes_in_form(form: StreamForm, recording: &Recording, request: &Request) -> Option<Bytes> {
    if form == recording.form {
        return Some(recording.bytes.clone());
    }
    if let Some((known, bytes)) = recording.rewritten.get()
        && *known == form
    {
        return Some(bytes.clone());
    }
    let answer = &recording.answer;
    // Only a stream that does not ask for usage can do without it.
    let lacks_usage = answer.usage.is_none() && request.asking_for_usage().is_none();
    if !answer.is_plain() || lacks_usage {
        return None;
    }
    let response = request.respond(answer.clone()).ok()?;
    let bytes = response.body().as_bytes()?.clone();
    if bytes.len() <= recording.room_to_rewrite() {
        recording
            .rewritten
            .get_or_init(|| (form, Bytes::copy_from_slice(&bytes)));
    }
    Some(bytes)
}
