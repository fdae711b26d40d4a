use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use llm_core::Failure;
use llm_wire::{
    Answer,
    json::{Object, TOO_DEEP},
};

use super::ReadError;
use crate::MemoryPermit;

/// Buffered bytes, with what has been read from them so that no layer reads it again.
pub(crate) struct Whole {
    bytes: Bytes,
    object: OnceLock<Result<Object, Failure>>,
    answer: OnceLock<Arc<Answer>>,
    share: MemoryPermit,
}

impl Whole {
    pub(crate) fn new(bytes: Bytes) -> Arc<Self> {
        Self::in_room(bytes, MemoryPermit::default())
    }

    pub(crate) fn in_room(bytes: Bytes, share: MemoryPermit) -> Arc<Self> {
        Self::with(bytes, OnceLock::new(), share)
    }

    pub(crate) fn of_object(object: Object) -> Arc<Self> {
        let (bytes, object) = object.into_written();
        Self::with(bytes, Ok(object).into(), MemoryPermit::default())
    }

    fn with(
        bytes: Bytes,
        object: OnceLock<Result<Object, Failure>>,
        share: MemoryPermit,
    ) -> Arc<Self> {
        Arc::new(Self {
            bytes,
            object,
            answer: OnceLock::new(),
            share,
        })
    }

    /// Has bytes that are in memory already counted by `share`, unless they are counted or kept elsewhere.
    pub(crate) fn enter(self: &mut Arc<Self>, mut share: MemoryPermit) -> Result<(), ReadError> {
        if !self.share.is_counted() {
            share
                .resize(self.bytes.len())
                .then_some(())
                .ok_or(ReadError::NoRoom)?;
        }
        if share.is_counted()
            && let Some(whole) = Arc::get_mut(self)
        {
            whole.share = share;
        }
        Ok(())
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn object(&self) -> Result<&Object, Failure> {
        self.object
            .get_or_init(|| Object::parse(&self.bytes))
            .as_ref()
            .map_err(Failure::clone)
    }

    /// Refuses JSON that a layer has found too deep to read, since a provider might read what that layer missed.
    pub(crate) fn check_depth(&self) -> Result<(), Failure> {
        match self.object.get() {
            Some(Err(failure)) if failure.message() == TOO_DEEP => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    pub(crate) fn answer(&self) -> Option<&Arc<Answer>> {
        self.answer.get()
    }

    pub(crate) fn set_answer(&self, answer: Arc<Answer>) {
        self.answer.get_or_init(|| answer);
    }
}
