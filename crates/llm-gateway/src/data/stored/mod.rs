//! Keeps clients out of each other's data at a provider, where all of it lies under one key.
//!
//! Each id that a client is given carries a signed [`Mark`], and a request may reach stored things
//! only by ids with that client's mark. So the gateway remembers nothing, and any instance that has
//! the same secret can tell whose an id is and where it lies.

mod mark;

use std::{collections::HashSet, sync::Arc};

use http::Response;
use llm_core::{Failure, Report, RouteInfo};
use llm_http::{
    Body, Request, Route, Wire,
    mentions::{self, Role},
};
use llm_stack::Holder;

use self::mark::{Mark, Place, TAG};
use crate::{access::forbidden, clients::Client, secrets::Secrets};

const NOT_OWNED: &str = "the request refers to something stored at the provider that this gateway \
    did not give to this client: send the content itself, or ask the gateway's operator to set \
    `stored_state` for this client";
const HELD_ELSEWHERE: &str =
    "the request refers to something stored at a provider that this policy does not use";
const OTHER_MODEL: &str = "the request names a model besides its policy: leave that out, or ask \
    the gateway's operator to set `stored_state` for this client";

/// Marks the ids in the response to one request.
pub(super) struct Marker {
    secrets: Arc<Secrets>,
    client: String,
    /// Whether the provider keeps the answer and its items, so that they can be referred to.
    is_stored: bool,
    /// The ids that are known to be the client's. A response repeats them under other names.
    owned: HashSet<String>,
}

/// Takes the marks off the request's ids, and points the request at the route that holds them.
///
/// A client with `stored_state` may refer to anything, and its responses get no marks.
pub(super) fn admit(
    request: &mut Request,
    client: &Client,
    routes: &[Route],
    secrets: Arc<Secrets>,
) -> Result<Option<Marker>, Failure> {
    let unrestricted = client.stored_state;
    let has_marks = |body: &[u8]| memchr::memmem::find(body, TAG.as_bytes()).is_some();
    if unrestricted && !request.bytes().is_some_and(|body| has_marks(body)) {
        return Ok(None);
    }
    let mut admission = Admission {
        client: &client.name,
        routes,
        secrets: &secrets,
        needs_holder: request.uses_stored_state(),
        owned: HashSet::new(),
        required: None,
        preferred: None,
        objection: None,
    };
    mentions::edit_request(request, |role, text| admission.examine(role, text))?;
    if let Some(objection) = admission.objection.filter(|_| !unrestricted) {
        return Err(forbidden(objection));
    }
    if let Some(holder) = admission.holder()? {
        request.parts_mut().extensions.insert(holder);
    }
    Ok((!unrestricted).then(|| Marker {
        client: client.name.clone(),
        is_stored: is_stored(request),
        owned: admission.owned,
        secrets: secrets.clone(),
    }))
}

fn is_stored(request: &Request) -> bool {
    request.json().is_ok_and(|json| match request.wire() {
        Some(Wire::OpenAiResponses) => json.get("store") != Some(false),
        _ => json.raw("thread").is_some(),
    })
}

/// What the mentions in one request add up to.
struct Admission<'a> {
    client: &'a str,
    routes: &'a [Route],
    secrets: &'a Secrets,
    /// Whether no other provider could answer. A hosted tool's past call alone is only history.
    needs_holder: bool,
    owned: HashSet<String>,
    required: Option<Place>,
    preferred: Option<Place>,
    objection: Option<&'static str>,
}

impl Admission<'_> {
    /// Returns the id without its mark, if it has one.
    fn examine(&mut self, role: Role, text: &str) -> Option<String> {
        if role == Role::Model && !self.routes.iter().any(|route| route.model() == Some(text)) {
            self.objection = Some(OTHER_MODEL);
        }
        let marked = Mark::detach(text);
        if role.reaches_stored() {
            let is_genuine =
                |(mark, id): &(Mark, &str)| mark.is_genuine(self.secrets.all(), self.client, id);
            match marked.filter(is_genuine) {
                Some((mark, id)) => self.note_owned(role, mark, id),
                None => self.objection = Some(NOT_OWNED),
            }
        }
        let (mark, id) = marked?;
        if role == Role::EncryptedItem {
            self.preferred = Some(mark.place());
        }
        Some(id.to_owned())
    }

    fn note_owned(&mut self, role: Role, mark: Mark, id: &str) {
        self.owned.insert(id.to_owned());
        if role != Role::PartialItem || (self.needs_holder && self.required.is_none()) {
            self.required = Some(mark.place());
        }
    }

    fn holder(&self) -> Result<Option<Holder>, Failure> {
        let name = |place: Place| Some(Arc::from(place.find(self.routes)?.name()));
        let Some(required) = self.required else {
            return Ok(self.preferred.and_then(name).map(Holder::Preferred));
        };
        let name = name(required).ok_or_else(|| forbidden(HELD_ELSEWHERE))?;
        Ok(Some(Holder::Required(name)))
    }
}

impl Marker {
    pub(super) fn mark(mut self, response: &mut Response<Body>) {
        let Some(route) = response.extensions().get().and_then(Report::route) else {
            return;
        };
        let place = Place::of(&RouteInfo::new(route));
        mentions::edit_response(response, move |role, id| {
            let is_given = match role {
                Role::Stored | Role::Token | Role::PartialItem | Role::EncryptedItem => true,
                Role::Item | Role::Answer => self.is_stored,
                Role::Encrypted | Role::Label | Role::Model => false,
            };
            if is_given {
                self.owned.insert(id.to_owned());
            } else if !self.owned.contains(id) {
                return None;
            }
            let mark = Mark::new(self.secrets.current(), &self.client, place, id);
            Some(mark.attach(role, id))
        });
    }
}
