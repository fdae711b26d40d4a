//! Anthropic messages requests.

pub(crate) mod cache_marks;
mod fit;
mod read;
mod write;

use crate::{
    conversation::{
        Conversation, File, PDF, Turn,
        fields::Fields,
        fitter::Fitter,
        format::{Layout, RequestFormat},
        target::Target,
    },
    json::verbatim::Members,
    models::facts::Facts,
    wire::Api,
};

pub(super) struct Requests;

impl RequestFormat for Requests {
    fn layout(&self) -> &'static Layout {
        &Layout {
            turns: "messages",
            folds_case: false,
            alternates: true,
            has_allowed_tools: false,
            has_cache_marks: true,
        }
    }

    fn read_settings<'a>(&self, request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
        read::settings(request, conversation);
    }

    fn read_turn<'a>(
        &self,
        item: &mut Fields<'a>,
        conversation: &mut Conversation<'a>,
    ) -> Turn<'a> {
        read::turn(item, conversation)
    }

    fn takes_file(&self, file: &File<'_>) -> bool {
        file.is_common_image() || file.media_type == PDF
    }

    fn takes_call_id(&self, id: &str) -> bool {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        id.len() <= 64 && id.bytes().all(is_allowed)
    }

    fn takes_reasoning(&self, signer: Option<Api>, _: &Facts<'_>) -> bool {
        signer == Some(Api::Anthropic)
    }

    fn write(&self, conversation: Conversation<'_>, target: &mut Target<'_>) -> Members {
        write::request(conversation, target)
    }

    fn remove_foreign_reasoning(&self, fitter: &mut Fitter<'_>) {
        fit::reasoning(fitter);
    }

    fn fit(&self, fitter: &mut Fitter<'_>) {
        fit::settings(fitter);
    }
}
