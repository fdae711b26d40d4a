//! The endpoints that take a conversation but do not continue it: token counts and compaction.

use http::HeaderMap;
use llm_core::{Failure, Usage};

use crate::{
    Finish, RequestView,
    answer::Delta,
    format::{AnswerFormat, Format, Sink},
    json::Object,
    lenient::{self, Raw, members},
    openai,
    read_error::ReadError,
};

/// An endpoint beside that of its `parent`, whose requests it takes.
pub(crate) struct Auxiliary {
    pub(crate) parent: &'static dyn AnswerFormat,
    /// How the parent's path ends, and what this one has in place of that.
    pub(crate) endings: (&'static str, &'static str),
    pub(crate) is_billed: bool,
}

members! {
    struct Reply<'a> {
        id: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

impl Auxiliary {
    fn beside(&self, path: String) -> String {
        let (parents, own) = self.endings;
        match path.strip_suffix(parents) {
            Some(stem) => [stem, own].concat(),
            // The route has no address, so this is the request's own path.
            None => path,
        }
    }
}

impl Format for Auxiliary {
    fn path(&self, model: &str, _streams: bool) -> String {
        self.beside(self.parent.path(model, false))
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        model: Option<&str>,
    ) -> String {
        self.beside(self.parent.path_on_route(request, base, model))
    }

    fn complete_headers(&self, headers: &mut HeaderMap) {
        self.parent.complete_headers(headers);
    }

    fn model_in_body(&self) -> bool {
        self.parent.model_in_body()
    }

    fn model(&self, request: &RequestView<'_>) -> Option<String> {
        self.parent.model(request)
    }

    fn streams(&self, _request: &RequestView<'_>) -> bool {
        false
    }

    fn max_output_tokens(&self, _request: &Object) -> Option<u64> {
        (!self.is_billed).then_some(0)
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        self.parent.uses_stored_state(request)
    }
}

impl AnswerFormat for Auxiliary {
    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
        let mut reply = Reply::default();
        lenient::parse_object(body, &mut reply)?;
        if reply.error.is_said() {
            return Err(ReadError::Reported(body));
        }
        let usage = if self.is_billed {
            openai::usage(reply.usage, Raw::default())
        } else {
            Some(Usage::default())
        };
        if let Some(usage) = usage {
            sink(0, Delta::Usage(usage))?;
        }
        sink(0, Delta::Id(&reply.id.text()))?;
        sink(0, Delta::Other)?;
        Ok(sink(0, Delta::Finish(Finish::Stop))?)
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        self.parent.write_error(failure)
    }
}
