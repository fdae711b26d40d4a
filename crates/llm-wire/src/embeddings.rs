//! OpenAI embeddings.

use llm_core::{Failure, Kind};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Finish, RequestView, Wire,
    answer::Delta,
    format::{AnswerFormat, Format, Sink},
    json::Object,
    lenient::{self, Raw, members},
    openai,
    read_error::ReadError,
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

#[derive(Deserialize)]
struct Vectors {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Wire {
    /// The body of a request for the embeddings of `texts`.
    #[doc(hidden)]
    pub fn embeddings_request(model: &str, texts: &[String]) -> Vec<u8> {
        crate::json::to_bytes(&json!({ "model": model, "input": texts }))
    }

    /// The vectors in an answer to a request for `count` texts, in the order of those texts.
    #[doc(hidden)]
    pub fn read_vectors(body: &[u8], count: usize) -> Result<Vec<Vec<f32>>, Failure> {
        let list = serde_json::from_slice::<Vectors>(body).ok();
        let Some(mut list) = list.filter(|list| list.data.len() == count) else {
            let cause = "the answer is not one vector for each text";
            return Err(Failure::new(Kind::InvalidOutput, cause));
        };
        list.data.sort_by_key(|item| item.index);
        Ok(list.data.into_iter().map(|item| item.embedding).collect())
    }
}
