//! Caching answers on a provider's wire.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use llm_core::{Call, Context, Ending, Failure, Scope};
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
        let Some(content) = content(settings, request, cx) else {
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

/// The digest of what `request` says. Where that takes rewriting, it is remembered for the next time.
fn content(settings: &Settings<Http>, request: &Request, cx: &Context) -> Option<Fingerprint> {
    let normalise = settings.normalise;
    if normalise == Normalise::default() && request.json().ok()?.is_compact() {
        return reuse::content(request);
    }
    // With the tenant in it, no caller can tell by the time taken what another has sent.
    let tenant = cx.scope().and_then(Scope::tenant_name).unwrap_or_default();
    let sent = reuse::verbatim(request)?;
    let sent = Fingerprint::of_parts([sent.as_bytes(), tenant.as_bytes(), &normalise.flags()]);
    let known = &settings.store.memory.contents;
    known.get(&sent).or_else(|| {
        let content = normalised_content(normalise, request)?;
        known.insert(sent, content);
        Some(content)
    })
}

fn normalised_content(normalise: Normalise, request: &Request) -> Option<Fingerprint> {
    if normalise == Normalise::default() {
        return reuse::content(request);
    }
    let edited = request.map_user_text(|text| normalise.apply(text));
    let content = reuse::content(edited.as_ref().unwrap_or(request))?;
    // The options are part of the key, so that a layer which does not normalise never gets the
    // answer to a look-alike.
    let parts = [&content.as_bytes()[..], &normalise.flags()];
    Some(Fingerprint::of_parts(parts))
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
