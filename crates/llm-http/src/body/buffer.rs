//! Reads a body into memory, within a size limit and a memory budget.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use llm_core::{Failure, Kind};

use super::{Body, Inner, Whole};
use crate::{MemoryBudget, MemoryPermit};

/// Why a body could not be buffered.
pub(crate) enum ReadError {
    TooLarge(usize),
    NoRoom,
    Broken(Failure),
}

impl ReadError {
    pub(crate) fn in_request(self) -> Failure {
        match self {
            Self::TooLarge(limit) => Failure::request_too_large(limit),
            Self::NoRoom => Failure::new(
                Kind::Overloaded,
                "too many large requests are held right now",
            )
            .with_wait(Duration::from_secs(1)),
            Self::Broken(failure) if failure.kind() != Kind::Interrupted => failure,
            _ => Failure::new(Kind::InvalidRequest, "the request body broke off"),
        }
    }

    pub(crate) fn in_answer(self) -> Failure {
        match self {
            Self::TooLarge(limit) => Failure::new(
                Kind::InvalidOutput,
                format!("the answer is larger than {limit} bytes"),
            ),
            Self::NoRoom => Failure::new(
                Kind::InvalidOutput,
                "too many large answers are held right now",
            )
            .with_status(StatusCode::SERVICE_UNAVAILABLE)
            .with_wait(Duration::from_secs(1)),
            Self::Broken(failure) => failure,
        }
    }
}

impl Body {
    /// Reads the body to its end.
    pub async fn bytes(self) -> Result<Bytes, Failure> {
        Ok(self
            .into_whole(usize::MAX, MemoryPermit::default())
            .await
            .map_err(ReadError::in_answer)?
            .bytes()
            .clone())
    }

    /// Reads a request's body, which counts against `budget` for as long as any part of the bytes is held.
    ///
    /// It fails with a 413 past `limit`, and with a 503 if the bytes do not fit in the budget.
    #[doc(hidden)]
    pub async fn read_request(self, limit: usize, budget: &MemoryBudget) -> Result<Bytes, Failure> {
        struct Counted(Arc<Whole>);

        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }

        let whole = self.into_whole(limit, budget.share()).await;
        let whole = whole.map_err(ReadError::in_request)?;
        Ok(Bytes::from_owner(Counted(whole)))
    }

    pub(crate) async fn into_whole(
        mut self,
        limit: usize,
        mut share: MemoryPermit,
    ) -> Result<Arc<Whole>, ReadError> {
        // Memory is taken as bytes arrive, not on a sender's word.
        const MOST_ON_TRUST: usize = 1 << 20;
        let stated =
            usize::try_from(http_body::Body::size_hint(&self).lower()).unwrap_or(usize::MAX);
        if stated > limit {
            return Err(ReadError::TooLarge(limit));
        }
        if let Inner::Whole {
            mut whole,
            sent: false,
        } = self.0
        {
            return whole.enter(share).map(|()| whole);
        }
        let (mut only, mut joined) = (Bytes::new(), Vec::new());
        while let Some(frame) = self.frame().await {
            let Ok(data) = frame.map_err(ReadError::Broken)?.into_data() else {
                continue;
            };
            match only.len() + joined.len() + data.len() {
                size if size > limit => return Err(ReadError::TooLarge(limit)),
                size if !share.resize(size) => return Err(ReadError::NoRoom),
                _ => {}
            }
            if only.is_empty() && joined.is_empty() {
                only = data;
                continue;
            }
            if joined.is_empty() {
                joined.reserve(stated.min(MOST_ON_TRUST));
                joined.extend_from_slice(&std::mem::take(&mut only));
            }
            joined.extend_from_slice(&data);
        }
        Ok(Whole::in_room(
            if joined.is_empty() {
                only
            } else {
                joined.into()
            },
            share,
        ))
    }

    /// Has a whole body counted by `share`.
    pub(crate) fn enter(&mut self, share: MemoryPermit) -> Result<(), ReadError> {
        if let Inner::Whole { whole, .. } = &mut self.0 {
            whole.enter(share)
        } else {
            Ok(())
        }
    }
}
