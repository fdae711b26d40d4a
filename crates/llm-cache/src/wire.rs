//! Caching answers on a provider's wire.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, header};
use llm_core::{Call, Ending};
use llm_http::{Answer, Body, Http, Request};

use crate::{
    Normalise,
    entry::{Entry, Form, Key, Recording, Saved},
    flight::Landing,
    reuse::{self, CacheControl, Fingerprint, is_uncacheable},
    settings::{Medium, Settings},
    step::Turn,
};

pub(crate) struct OnWire;

impl Medium<Http> for OnWire {
    fn key(
        &self,
        settings: &Settings<Http>,
        Call { request, cx, .. }: &Call<Http>,
    ) -> Option<(Key, CacheControl)> {
        let control =
            Some(CacheControl::of(request.headers())).filter(|control| !control.bypasses())?;
        let key = content(settings, request)?.sent_as(request, &settings.namespace, cx);
        Some((
            Key {
                request: key,
                form: reuse::stream_form(request),
            },
            control,
        ))
    }

    /// No header of the first response is replayed: they tell of that call, as its cookies and request id do.
    fn replay(&self, entry: &Entry, request: &Request, key: Key) -> Option<Response<Body>> {
        let recording = entry.recording()?;
        let bytes = bytes_in(key.form, recording, request)?;
        let mut response = Body::of_answer(bytes, recording.answer.clone()).into_json_response();
        let headers = response.headers_mut();
        if key.form.is_some() {
            headers.insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("text/event-stream"),
            );
        }
        headers.insert(header::AGE, entry.life.age().as_secs().into());
        Some(response)
    }

    fn save(&self, request: Request, response: &mut Response<Body>, turn: Turn<Http>) {
        if is_uncacheable(response) {
            return turn.end(Landing::Unshared);
        }
        let body = response.body_mut();
        if !body.is_stream() {
            return finish(
                turn,
                &request,
                body.as_bytes().map(|it| &it[..]),
                body.shared_answer().cloned(),
            );
        }
        turn.begin_stream();
        body.keep_transcript(turn.settings.store.memory.largest);
        body.on_end(move |end| match end.ending {
            Ending::Completed => finish(
                turn,
                &request,
                end.transcript,
                end.answer.cloned().map(Arc::new),
            ),
            Ending::Failed(failure) if failure.is_answer() => turn.end(Landing::Unshared),
            Ending::Failed(_) => turn.end(Landing::Failed),
            Ending::Dropped => turn.end(Landing::Left),
        });
    }
}

fn finish(turn: Turn<Http>, request: &Request, bytes: Option<&[u8]>, answer: Option<Arc<Answer>>) {
    match bytes
        .zip(answer)
        .filter(|(_, answer)| reuse::may_keep(request, answer))
    {
        Some((bytes, answer)) => turn.keep(Saved::Wire(Recording::new(
            bytes,
            reuse::stream_form(request),
            answer,
        ))),
        None => turn.end(Landing::Unshared),
    }
}

fn content(settings: &Settings<Http>, request: &Request) -> Option<Fingerprint> {
    let (content, normalise) = (reuse::content(request)?, settings.normalise);
    if normalise == Normalise::default() {
        return Some(content);
    }
    // The flags count, so that a layer which does not normalise never gets the answer to a look-alike.
    let flagged =
        |content: Fingerprint| Fingerprint::of_parts([&content.as_bytes()[..], &normalise.flags()]);
    let (known, before) = (&settings.store.memory.normalised, flagged(content));
    known.get(&before).or_else(|| {
        let edited = request.map_user_text(|text| normalise.apply(text));
        let after = flagged(edited.map_or(Some(content), |edited| reuse::content(&edited))?);
        known.insert(before, after);
        Some(after)
    })
}

fn bytes_in(form: Form, recording: &Recording, request: &Request) -> Option<Bytes> {
    let Recording {
        bytes,
        answer,
        rewritten,
        ..
    } = recording;
    if form == recording.form {
        return Some(bytes.clone());
    }
    if let Some((_, bytes)) = rewritten.get().filter(|(known, _)| *known == form) {
        return Some(bytes.clone());
    }
    // A stream that was not asked for its usage has none to give to a request that is owed it.
    if !answer.is_plain() || (answer.usage.is_none() && request.asking_for_usage().is_none()) {
        return None;
    }
    let bytes = request
        .respond(answer.clone())
        .ok()?
        .body()
        .as_bytes()?
        .clone();
    if bytes.len() <= recording.room_to_rewrite() {
        rewritten.get_or_init(|| (form, Bytes::copy_from_slice(&bytes)));
    }
    Some(bytes)
}
