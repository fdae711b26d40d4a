//! OpenAI chat requests.

mod fit;
mod read;
pub(crate) mod write;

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
            alternates: false,
            has_allowed_tools: false,
            has_cache_marks: false,
        }
    }

    fn read_settings<'a>(&self, request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
        read::settings(request, conversation);
    }

    fn read_turn<'a>(
        &self,
        item: &mut Fields<'a>,
        _conversation: &mut Conversation<'a>,
    ) -> Turn<'a> {
        read::turn(item)
    }

    fn takes_file(&self, file: &File<'_>) -> bool {
        let is_document = file.media_type == PDF || write::audio_format(file).is_some();
        file.is_common_image() || (is_document && file.is_inline())
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= 40
    }

    fn takes_reasoning(&self, signer: Option<Api>, facts: &Facts<'_>) -> bool {
        match signer {
            Some(signer) => fit::relays(signer, facts),
            None => !facts.rejects("reasoning_content"),
        }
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
