//! The mark that the gateway adds to an id, which says whose it is and which route holds it.
//!
//! A mark is a tag and 24 hex digits: three bytes of a hash of the provider's name, one of the
//! route's, and eight of a keyed hash over those, the client's name and the id. It follows an id
//! after an underscore. It precedes a token, so that Base64 stays Base64.

use llm_core::RouteInfo;
use llm_http::{Route, mentions::Role};

use crate::secrets::Secret;

pub(super) const TAG: &str = "Gw1k";
const LENGTH: usize = TAG.len() + 24;

#[derive(Clone, Copy)]
pub(super) struct Mark {
    place: Place,
    signature: u64,
}

/// Stands for a route, without showing its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place(u32);

impl Place {
    pub(super) fn of(route: &RouteInfo) -> Self {
        let provider = *blake3::hash(route.provider().as_bytes()).as_bytes();
        let name = *blake3::hash(route.name().as_bytes()).as_bytes();
        Self(u32::from_be_bytes([
            provider[0],
            provider[1],
            provider[2],
            name[0],
        ]))
    }

    /// That route among `routes`, or else another one of its provider.
    pub(super) fn find(self, routes: &[Route]) -> Option<&Route> {
        let exact = routes.iter().find(|route| Self::of(route.as_ref()) == self);
        exact.or_else(|| {
            routes
                .iter()
                .find(|route| Self::of(route.as_ref()).0 >> 8 == self.0 >> 8)
        })
    }
}

impl Mark {
    pub(super) fn new(secret: &Secret, client: &str, place: Place, id: &str) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(secret);
        hasher.update(&place.0.to_be_bytes());
        hasher.update(&(client.len() as u64).to_be_bytes());
        hasher.update(client.as_bytes());
        hasher.update(id.as_bytes());
        let mut signature = [0; 8];
        hasher.finalize_xof().fill(&mut signature);
        Self {
            place,
            signature: u64::from_be_bytes(signature),
        }
    }

    pub(super) fn place(self) -> Place {
        self.place
    }

    /// Whether one of `secrets` made this mark for `client` and `id`.
    pub(super) fn is_genuine(self, secrets: &[Secret], client: &str, id: &str) -> bool {
        let expected = |secret| Self::new(secret, client, self.place, id).signature;
        secrets
            .iter()
            .any(|secret| expected(secret) == self.signature)
    }

    pub(super) fn attach(self, role: Role, id: &str) -> String {
        let mark = format!("{TAG}{:08x}{:016x}", self.place.0, self.signature);
        if role == Role::Token {
            return mark + id;
        }
        format!("{id}_{mark}")
    }

    /// The mark on `marked`, and the provider's own id.
    pub(super) fn detach(marked: &str) -> Option<(Self, &str)> {
        let after_id = || {
            let (id, mark) = marked.rsplit_once('_')?;
            Some((Self::parse(mark)?, id))
        };
        let before_token = || {
            let (mark, token) = marked.split_at_checked(LENGTH)?;
            Some((Self::parse(mark)?, token))
        };
        after_id().or_else(before_token)
    }

    fn parse(mark: &str) -> Option<Self> {
        let digits = mark.strip_prefix(TAG).filter(|_| mark.len() == LENGTH)?;
        let (place, signature) = digits.split_at_checked(8)?;
        Some(Self {
            place: Place(u32::from_str_radix(place, 16).ok()?),
            signature: u64::from_str_radix(signature, 16).ok()?,
        })
    }
}
