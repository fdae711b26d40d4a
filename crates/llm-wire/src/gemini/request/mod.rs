//! Gemini `generateContent` requests.

mod fit;
mod read;
mod write;

use crate::{
    conversation::{
        Content, Conversation, File, Role, Turn,
        fields::Fields,
        fitter::Fitter,
        format::{Layout, RequestFormat},
        target::Target,
    },
    json::verbatim::{List, Members, Text},
    models::facts::Facts,
    wire::Api,
};

pub(super) struct Requests;

impl RequestFormat for Requests {
    fn layout(&self) -> &'static Layout {
        &Layout {
            turns: "contents",
            folds_case: true,
            alternates: true,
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
        write::media_type(file).is_some()
    }

    fn takes_call_id(&self, id: &str) -> bool {
        id.len() <= 64
    }

    fn takes_reasoning(&self, signer: Option<Api>, _: &Facts<'_>) -> bool {
        signer == Some(Api::Gemini)
    }

    fn write_text_turn(&self, role: Role, text: Text<'_>, out: &mut List) {
        write::turn(&Turn::of(role, Content::Text(text)), &Facts::default(), out);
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
