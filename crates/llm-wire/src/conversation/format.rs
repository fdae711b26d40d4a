//! What each API provides for its requests.

use super::{
    Conversation, File, Role, Turn, fields::Fields, fitter::Fitter, losses::Losses, target::Target,
};
use crate::{
    json::{
        Object, Raw,
        compose::object,
        verbatim::{List, Members, Text},
    },
    models::facts::Facts,
    wire::Api,
};

/// The plain facts about an API's requests.
pub(crate) struct Layout {
    /// The member that holds the turns.
    pub(crate) turns: &'static str,
    /// Whether a member may be spelled in `snake_case` as well as in `camelCase`.
    pub(crate) folds_case: bool,
    /// Whether the user must speak first, and no later turn can be the system's.
    pub(crate) alternates: bool,
    /// Whether it can limit the model to some of the tools that it is shown.
    pub(crate) has_allowed_tools: bool,
    /// Whether it has Anthropic's `cache_control`.
    pub(crate) has_cache_marks: bool,
}

/// The requests of one API.
pub(crate) trait RequestFormat: Sync {
    fn layout(&self) -> &'static Layout;

    /// Reads all but the list of turns. A system prompt becomes the first turn.
    fn read_settings<'a>(&self, request: &mut Fields<'a>, conversation: &mut Conversation<'a>);

    /// Reads an item of the list of turns, which may also declare tools or change settings.
    fn read_turn<'a>(&self, item: &mut Fields<'a>, conversation: &mut Conversation<'a>)
    -> Turn<'a>;

    fn takes_file(&self, file: &File<'_>) -> bool;

    fn takes_call_id(&self, id: &str) -> bool;

    /// Whether the route wants past reasoning back that has this signer, or none.
    fn takes_reasoning(&self, signer: Option<Api>, facts: &Facts<'_>) -> bool;

    /// Adds a turn of the user's or the model's that only says `text`.
    fn write_text_turn(&self, role: Role, text: Text<'_>, out: &mut List) {
        let role = match role {
            Role::Assistant => "assistant",
            _ => "user",
        };
        out.push(object! { "role": role, "content": text });
    }

    /// Writes a conversation whose turns and tools have been arranged for this API.
    fn write(&self, conversation: Conversation<'_>, target: &mut Target<'_>) -> Members;

    /// On the caller's own wire, removes the signed reasoning that the route must not get.
    fn remove_foreign_reasoning(&self, fitter: &mut Fitter<'_>);

    /// On the caller's own wire, changes the settings that the route is known to reject.
    fn fit(&self, fitter: &mut Fitter<'_>);
}

impl dyn RequestFormat {
    pub(crate) fn read<'a>(&self, request: &'a Object, losses: &'a Losses) -> Conversation<'a> {
        let mut fields = Fields::of_request(request, self.layout().folds_case, losses);
        let mut conversation = Conversation::default();
        fields.ignore(&["model", "stream"]);
        let turns = fields.raw(self.layout().turns).unwrap_or_default();
        self.read_settings(&mut fields, &mut conversation);
        self.read_turns(turns, &mut conversation, losses);
        conversation
    }

    /// Reads a list of turns, or a single one.
    pub(crate) fn read_turns<'a>(
        &self,
        turns: Raw<'a>,
        conversation: &mut Conversation<'a>,
        losses: &'a Losses,
    ) {
        let layout = self.layout();
        Fields::top(layout.folds_case, losses).visit(layout.turns, turns, |mut item| {
            let turn = self.read_turn(&mut item, conversation);
            conversation.turns.push(Turn {
                source: item.source,
                ..turn
            });
        });
    }
}
