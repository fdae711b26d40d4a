use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use super::stream::StreamHandle;
use crate::{End, Ending, Summary, Usage};

/// A response of the user's own type as layers hold it, with a way to follow it to its end if it streams.
///
/// Only a [`Step`](crate::Step) sees one. The caller gets the response itself.
pub struct Tracked<Res> {
    pub(super) value: Res,
    pub(super) usage: Option<Usage>,
    pub(super) stream: Option<StreamHandle>,
}

impl<Res> Tracked<Res> {
    pub(super) fn summary(&self) -> Option<Summary<'static>> {
        summary(self.usage, self.stream.is_none())
    }

    pub(super) fn on_end(&mut self, hook: impl FnOnce(&End<'_>) + Send + 'static) {
        match &self.stream {
            Some(stream) => stream.on_end(Box::new(hook)),
            None => hook(&End {
                ending: Ending::Completed,
                summary: self.summary(),
            }),
        }
    }
}

/// Without its usage, nothing is known of what a response says.
pub(super) fn summary(usage: Option<Usage>, is_finished: bool) -> Option<Summary<'static>> {
    usage.is_some().then(|| Summary {
        usage,
        is_finished,
        ..Summary::default()
    })
}

/// A whole response that no provider was paid for, such as a stored one.
impl<Res> From<Res> for Tracked<Res> {
    fn from(value: Res) -> Self {
        Self {
            value,
            usage: None,
            stream: None,
        }
    }
}

impl<Res> Deref for Tracked<Res> {
    type Target = Res;

    fn deref(&self) -> &Res {
        &self.value
    }
}

impl<Res> DerefMut for Tracked<Res> {
    fn deref_mut(&mut self) -> &mut Res {
        &mut self.value
    }
}

impl<Res> fmt::Debug for Tracked<Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracked")
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}
