//! Caching a user's own types.

use llm_core::Tracked;
use llm_core::{Call, Custom};
use serde::Serialize;

use crate::{
    entry::{Entry, Key, Saved},
    reuse::{CacheControl, Fingerprint},
    settings::{Medium, Settings},
    step::Turn,
};

/// What a response counts for where the user has not said.
const USUAL_BYTES: usize = 4096;

/// Holds the user's key function.
pub(crate) struct Own<F>(pub(crate) F);

impl<F, K, Req, Res, Err> Medium<Custom<Req, Res, Err>> for Own<F>
where
    F: Fn(&Req) -> K + Send + Sync,
    K: Serialize,
    Req: Send + 'static,
    Res: Clone + Send + Sync + 'static,
    Err: Send + 'static,
{
    fn key(
        &self,
        settings: &Settings<Custom<Req, Res, Err>>,
        call: &Call<Custom<Req, Res, Err>>,
    ) -> Option<(Key, CacheControl)> {
        let key = serde_json::to_vec(&self.0(&call.request)).ok()?;
        let content = Fingerprint::of_parts([std::any::type_name::<(Req, Res)>().as_bytes(), &key]);
        Some((
            Key {
                request: content.within(&settings.namespace, &call.cx),
                form: None,
            },
            CacheControl::default(),
        ))
    }

    fn replay(&self, entry: &Entry, _: &Req, _: Key) -> Option<Tracked<Res>> {
        if let Saved::Own { response, .. } = &entry.saved {
            response.downcast_ref::<Res>().cloned().map(Tracked::from)
        } else {
            None
        }
    }

    fn save(&self, _: Req, response: &mut Tracked<Res>, turn: Turn<Custom<Req, Res, Err>>) {
        let weight = turn
            .settings
            .weigh
            .as_ref()
            .map_or(USUAL_BYTES, |weigh| weigh(response));
        turn.keep(Saved::Own {
            response: Box::new(Res::clone(response)),
            weight,
        });
    }
}
