//! Translates a request for a route: reads it into a conversation, arranges that for the route, and writes it.

mod history;
mod own_wire;
mod pairing;
mod rejection;
mod tools;

use llm_core::{Failure, Kind};

pub use self::rejection::{Lesson, Optional};
use crate::{
    conversation::{losses::Losses, target::Target},
    json::Object,
    models::facts::Facts,
    restore::Restore,
    wire::Wire,
};

/// The route that a request is translated for.
pub struct Destination<'a> {
    /// The format to write.
    pub wire: Wire,
    /// The model to name.
    pub model: &'a str,
    /// What is known about the route.
    pub facts: &'a Facts<'a>,
    /// Whether to ask for a stream.
    pub streams: bool,
    /// Whether to refuse a request that would lose a hint or a hosted tool.
    pub strict: bool,
}

/// A request as a route gets it.
pub struct Translation {
    /// Its body.
    pub body: Object,
    /// What to undo in the answer.
    pub restore: Restore,
    /// The names of what it left out, or holds only in a weaker form.
    pub dropped: Vec<String>,
    /// What it could do without, should the route reject it.
    pub optional: Optional,
}

#[doc(hidden)]
impl Wire {
    /// A request on this wire, for a route on another.
    pub fn translate(self, request: &Object, to: &Destination<'_>) -> Result<Translation, Failure> {
        let (Some(source), Some(format)) = (self.requests(), to.wire.requests()) else {
            return Err(Failure::new(
                Kind::Unsupported,
                "the route cannot express this kind of request: only conversations are translated",
            ));
        };
        let turns = source.layout().turns;
        if request.raw(turns).is_none() && self != Self::OpenAiResponses {
            let cause = format!("the request has no `{turns}`");
            return Err(Failure::new(Kind::InvalidRequest, cause));
        }
        let losses = Losses::default();
        let mut conversation = source.read(request, &losses);
        losses.verdict(to.strict)?;
        // The servers that take a cap of 0 read it as none.
        conversation.max_tokens.take_if(|cap| *cap == 0);

        let mut target = Target {
            model: to.model,
            streams: to.streams,
            size: request.members().map(|(_, json)| json.len()).sum(),
            facts: to.facts,
            losses: &losses,
            restore: Restore::default(),
            optional: Vec::new(),
            cap: None,
        };
        tools::arrange(&mut conversation, format.layout(), &mut target);
        history::arrange(&mut conversation, format, &mut target);
        let body = format.write(conversation, &mut target).into_body();
        losses.verdict(to.strict)?;
        Ok(Translation {
            body,
            restore: target.restore,
            dropped: losses.names(),
            optional: Optional {
                parameters: target.optional,
                cap: target.cap,
            },
        })
    }
}
