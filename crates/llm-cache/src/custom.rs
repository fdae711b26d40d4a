//! Caching a user's own types.

use std::{any::type_name, fmt::Display};

use llm_core::{Call, Custom, Failure, Kind, Protocol, Tracked};
use serde::Serialize;

use crate::{
    custom_key::spell,
    entry::{Entry, Key, Stored},
    fill::Fill,
    flight::FlightOutcome,
    reuse::{CacheControl, Fingerprint},
    settings::{Codec, Settings},
};

/// What a response counts for where the user has not said.
const USUAL_BYTES: usize = 4096;

/// The user's functions.
pub(crate) struct CustomCodec<KeyFn, Res, Saved> {
    pub(crate) key: KeyFn,
    pub(crate) save: Box<SaveFn<Res, Saved>>,
    pub(crate) restore: Box<dyn Fn(&Saved) -> Res + Send + Sync>,
}

type SaveFn<Res, Saved> = dyn Fn(&Res) -> Option<Saved> + Send + Sync;

impl<KeyFn, K, Saved, Req, Res, Err> Codec<Custom<Req, Res, Err>> for CustomCodec<KeyFn, Res, Saved>
where
    KeyFn: Fn(&Req) -> K + Send + Sync,
    K: Serialize,
    Saved: Send + Sync + 'static,
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    fn key(
        &self,
        settings: &Settings<Custom<Req, Res, Err>>,
        call: &Call<Custom<Req, Res, Err>>,
    ) -> Result<Option<(Key, CacheControl)>, Failure> {
        let spell_key = || spell(&(self.key)(&call.request)).map_err(bad_key);
        let spelling = spell_key()?;
        if spell_key()? != spelling {
            return Err(bad_key(
                "it differs each time that it is made for one request",
            ));
        }
        let content = Fingerprint::of_parts([type_name::<(Req, Res)>().as_bytes(), &spelling]);
        let key = Key {
            request: content.within(&settings.namespace, &call.cx),
            form: None,
        };
        Ok(Some((key, CacheControl::default())))
    }

    fn replay(&self, entry: &Entry, _: &Req, _: Key) -> Option<Tracked<Res>> {
        let Stored::Custom { value, .. } = &entry.stored else {
            return None;
        };
        // One store holds the values of layers with different types.
        Some((self.restore)(value.downcast_ref()?).into())
    }

    fn save(
        &self,
        settings: &Settings<Custom<Req, Res, Err>>,
        _: Req,
        response: &mut Tracked<Res>,
        fill: Fill,
    ) {
        let is_wanted = Custom::<Req, Res, Err>::is_whole(response)
            && settings
                .store_response_if
                .as_ref()
                .is_none_or(|keep| keep(response));
        let Some(value) = is_wanted.then(|| (self.save)(response)).flatten() else {
            return fill.finish(FlightOutcome::Unshared);
        };
        fill.store(Stored::Custom {
            value: Box::new(value),
            weight: settings
                .weigh
                .as_ref()
                .map_or(USUAL_BYTES, |weigh| weigh(response)),
        });
    }
}

fn bad_key(cause: impl Display) -> Failure {
    const SUMMARY: &str = "the cache's key cannot be used";
    Failure::new(Kind::InvalidRequest, SUMMARY).with_message(format!("{SUMMARY}: {cause}"))
}
