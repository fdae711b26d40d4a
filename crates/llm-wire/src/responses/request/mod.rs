//! OpenAI Responses requests.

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
            turns: "input",
            folds_case: false,
            alternates: false,
            has_allowed_tools: true,
            has_cache_marks: false,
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
        id.len() <= 64
    }

    fn takes_reasoning(&self, signer: Option<Api>, _: &Facts<'_>) -> bool {
        signer == Some(Api::OpenAi)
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
