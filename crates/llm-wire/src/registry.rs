//! Which format each wire has. A new API is a directory of its own, a variant of [`Wire`] and a line here.

use http::{HeaderMap, HeaderValue, header};

use crate::{
    JSON, Wire, anthropic,
    auxiliary::Auxiliary,
    chat,
    conversation::format::RequestFormat,
    embeddings,
    format::{AnswerFormat, Format},
    gemini, responses,
};

impl Wire {
    pub(crate) fn answer_format(self) -> &'static dyn AnswerFormat {
        match self {
            Self::OpenAiChat => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::OpenAiEmbeddings => &embeddings::Embeddings,
            Self::AnthropicMessages => &anthropic::Messages,
            Self::Gemini => &gemini::Gemini,
            Self::OpenAiCompaction => &Auxiliary {
                parent: &responses::Responses,
                endings: ("/responses", "/responses/compact"),
                is_billed: true,
            },
            Self::OpenAiTokenCount => &Auxiliary {
                parent: &responses::Responses,
                endings: ("/responses", "/responses/input_tokens"),
                is_billed: false,
            },
            Self::AnthropicTokenCount => &Auxiliary {
                parent: &anthropic::Messages,
                endings: ("/messages", "/messages/count_tokens"),
                is_billed: false,
            },
            Self::GeminiTokenCount => &Auxiliary {
                parent: &gemini::Gemini,
                endings: (":generateContent", ":countTokens"),
                is_billed: false,
            },
        }
    }

    #[doc(hidden)]
    pub fn format(self) -> &'static dyn Format {
        self.answer_format()
    }

    pub(crate) fn requests(self) -> Option<&'static dyn RequestFormat> {
        self.answer_format().requests()
    }

    /// Its usual path and query.
    pub fn path(self, model: &str, streams: bool) -> String {
        self.format().path(model, streams)
    }

    /// Whether it continues a conversation, so that its answers have text and can be written on another wire.
    #[doc(hidden)]
    pub fn is_conversation(self) -> bool {
        self.answer_format().dialect().is_some()
    }

    /// Adds the headers that the API requires and the caller left out.
    #[doc(hidden)]
    pub fn complete_headers(self, headers: &mut HeaderMap) {
        let json = HeaderValue::from_static(JSON);
        headers.entry(header::CONTENT_TYPE).or_insert(json);
        self.format().complete_headers(headers);
    }

    /// Lowers the output caps that `request` states, so that all its choices fit in `total` tokens. It adds no cap.
    /// Returns whether it changed one.
    #[doc(hidden)]
    pub fn lower_output_cap(self, request: &mut crate::json::Object, total: u64) -> bool {
        self.format().lower_output_cap(request, total)
    }
}
