//! OpenAI embeddings.

use crate::{
    Finish, RequestView,
    answer::Delta,
    format::{AnswerFormat, Format, ReadError, Sink},
    json::Object,
    lenient::{self, Raw, members},
    openai,
};

pub(crate) struct Embeddings;

members! {
    struct List<'a> {
        data: Raw<'a>,
        model: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

impl Format for Embeddings {
    fn path(&self, _model: &str, _streams: bool) -> String {
        "/v1/embeddings".into()
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        _model: Option<&str>,
    ) -> String {
        openai::path_on_route(request, base, "/embeddings")
    }

    fn streams(&self, _request: &RequestView<'_>) -> bool {
        false
    }

    fn max_output_tokens(&self, _request: &Object) -> Option<u64> {
        Some(0)
    }
}

impl AnswerFormat for Embeddings {
    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
        let mut list = List::default();
        lenient::parse_object(body, &mut list)?;
        let vectors = list.data.json().strip_prefix('[');
        let Some(vectors) = vectors.filter(|_| !list.error.is_said()) else {
            return Err(ReadError::Reported(body));
        };
        sink(0, Delta::Model(&list.model.text()))?;
        if let Some(usage) = openai::usage(list.usage, Raw::default()) {
            sink(0, Delta::Usage(usage))?;
        }
        if vectors.trim_start() != "]" {
            sink(0, Delta::Other)?;
        }
        Ok(sink(0, Delta::Finish(Finish::Stop))?)
    }
}
