//! OpenAI embeddings.

use crate::{
    Finish, RequestView,
    answer::Delta,
    format::{Format, Sink, Unread},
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

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        let mut list = List::default();
        lenient::parse_object(body, &mut list)?;
        let vectors = list
            .data
            .json()
            .strip_prefix('[')
            .filter(|_| !list.error.is_said());
        let vectors = vectors.ok_or(Unread::Error(body))?;
        sink(0, Delta::Model(&list.model.text()))?;
        openai::usage(list.usage)
            .into_iter()
            .try_for_each(|usage| sink(0, Delta::Usage(usage)))?;
        if vectors.trim_start() != "]" {
            sink(0, Delta::Other)?;
        }
        Ok(sink(0, Delta::Finish(Finish::Stop))?)
    }
}
