//! Writes an answer or an error for a caller on any wire, whole or as a stream.

use llm_core::Failure;

use crate::{
    Answer, RequestView, Wire,
    answer::untranslatable,
    blocks::{BlockWriter, Blocks},
    format::{Caller, Origin},
};

impl RequestView<'_> {
    /// `answer` as a whole body in this request's format.
    pub fn write_whole(&self, answer: &Answer, origin: Origin) -> Result<Vec<u8>, Failure> {
        check(answer, origin)?;
        let mut blocks = self.blocks(Box::new(Vec::new()), origin)?;
        let nowhere = &mut Vec::new();
        while blocks.write_next(answer, true, nowhere)? {}
        blocks.finish(answer, nowhere);
        let format = self.wire.answer_format();
        let body = format.write_whole(&self.caller(origin), &blocks.head, *blocks.writer);
        body.ok_or_else(untranslatable)
    }

    /// A writer of an event stream in this request's format.
    pub fn stream_writer(&self, origin: Origin) -> Result<StreamWriter, Failure> {
        let writer = self.wire.answer_format().block_writer(&self.caller(origin));
        Ok(StreamWriter {
            blocks: self.blocks(writer.ok_or_else(untranslatable)?, origin)?,
            wire: self.wire,
            origin,
        })
    }

    fn caller(&self, origin: Origin) -> Caller<'_> {
        Caller {
            request: *self,
            origin,
        }
    }

    fn blocks<W>(&self, writer: Box<W>, origin: Origin) -> Result<Blocks<W>, Failure>
    where
        W: BlockWriter + ?Sized,
    {
        let dialect = self.wire.answer_format().dialect();
        let dialect = dialect.ok_or_else(untranslatable)?;
        let wants_json = origin == Origin::Translated
            && self
                .json
                .is_some_and(|json| self.wire.format().shape(json).json);
        let model = self.model().unwrap_or_default();
        Ok(Blocks::new(writer, dialect, model, wants_json))
    }
}

/// Writes an answer as an event stream, while it grows.
pub struct StreamWriter {
    blocks: Blocks<dyn BlockWriter>,
    wire: Wire,
    origin: Origin,
}

impl StreamWriter {
    /// The wire that it writes.
    pub fn wire(&self) -> Wire {
        self.wire
    }

    /// Writes what is new in `answer`.
    pub fn write(&mut self, answer: &Answer, out: &mut Vec<u8>) -> Result<(), Failure> {
        while self.blocks.write_next(answer, false, out)? {}
        Ok(())
    }

    /// Writes the rest of a finished `answer`: a run of events for each piece, and then one for the ending.
    pub fn finish(&mut self, answer: &Answer) -> Result<Vec<Vec<u8>>, Failure> {
        check(answer, self.origin)?;
        let mut runs = Vec::new();
        let mut run = Vec::new();
        while self.blocks.write_next(answer, true, &mut run)? {
            if !run.is_empty() {
                runs.push(std::mem::take(&mut run));
            }
        }
        self.blocks.finish(answer, &mut run);
        runs.push(run);
        Ok(runs)
    }
}

/// Fails unless `answer` can be written anew. On its own wire a malformed call is the provider's to show; after a
/// translation, it could look like a finished one.
fn check(answer: &Answer, origin: Origin) -> Result<(), Failure> {
    if !answer.is_translatable() {
        return Err(untranslatable());
    }
    match origin {
        Origin::SameWire => Ok(()),
        Origin::Translated => answer.check_calls(),
    }
}

impl Wire {
    /// `failure` as the body of an error response.
    #[doc(hidden)]
    pub fn write_error(self, failure: &Failure) -> Vec<u8> {
        self.answer_format().write_error(failure)
    }

    /// The event that ends a stream with `failure`, so that the vendor's SDK raises.
    #[doc(hidden)]
    pub fn error_event(self, failure: &Failure) -> Vec<u8> {
        let mut event = Vec::new();
        self.answer_format().write_error_event(failure, &mut event);
        event
    }

    /// Bytes that keep a stream's connection busy, and that the vendor's SDKs skip.
    #[doc(hidden)]
    pub fn keep_alive(self) -> &'static [u8] {
        self.answer_format().keep_alive()
    }

    /// Whether a caller that streams acts on `failure` only if it comes as an event, after a 200.
    #[doc(hidden)]
    pub fn reports_in_stream(self, failure: &Failure) -> bool {
        self.answer_format().reports_in_stream(failure)
    }
}
