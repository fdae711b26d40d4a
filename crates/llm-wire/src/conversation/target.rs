//! The route that a request is being written for, and the decisions that all writers share.

use serde_json::Number;

use super::{Block, Content, Conversation, Output, OutputSchema, Role, Turn, losses::Losses};
use crate::{
    json::{
        Raw,
        verbatim::{Json, List, Members, Text},
    },
    models::{facts::Facts, profile::Effort},
    restore::Restore,
};

/// The most stop sequences that are looked for in an answer, where the route does not take them.
pub(crate) const MAX_STOPS: usize = 64;

pub(crate) const JSON_ONLY: &str =
    "Reply with JSON and nothing else: no Markdown and no code fence.";

pub(crate) struct Target<'t> {
    pub(crate) model: &'t str,
    pub(crate) streams: bool,
    /// The size of the caller's request, in bytes.
    pub(crate) size: usize,
    pub(crate) facts: &'t Facts<'t>,
    pub(crate) losses: &'t Losses,
    pub(crate) restore: Restore,
    /// The parameters that were sent although the request could do without them.
    pub(crate) optional: Vec<&'static str>,
    /// The output cap that was sent.
    pub(crate) cap: Option<u32>,
}

impl Target<'_> {
    /// An empty request body with room for the translation, which in some formats is longer than the original.
    pub(crate) fn new_body(&self) -> Members {
        Members::with_capacity(self.size + self.size / 4 + 256)
    }

    /// Whether to send a parameter for which there is another way. If the route then rejects it, it is learned.
    pub(crate) fn tries(&mut self, name: &'static str) -> bool {
        let is_taken = !self.facts.rejects(name);
        if is_taken && !self.optional.contains(&name) {
            self.optional.push(name);
        }
        is_taken
    }

    /// `value`, unless the route rejects the parameter, which is then left out.
    pub(crate) fn optional<T>(&mut self, name: &'static str, value: Option<T>) -> Option<T> {
        let value = value?;
        if !self.tries(name) {
            self.losses.leave_out(name);
            return None;
        }
        Some(value)
    }

    /// The cap, lowered to what the model can write.
    pub(crate) fn cap(&mut self, wanted: Option<u32>) -> Option<u32> {
        self.cap = wanted.map(|cap| cap.min(self.facts.max_output_tokens().unwrap_or(cap)));
        self.cap
    }

    /// Adds the sampling parameters for which `spelling` gives a name, and leaves out the others.
    pub(crate) fn write_sampling(
        &mut self,
        conversation: &Conversation<'_>,
        spelling: impl Fn(&'static str) -> Option<&'static str>,
        max_temperature: f64,
        out: &mut Members,
    ) {
        for (name, number) in &conversation.sampling {
            let clamped = |max| Number::from_f64(number.as_f64()?.clamp(0.0, max));
            let number = match *name {
                "temperature" => clamped(max_temperature),
                "top_p" => clamped(1.0),
                // Some servers take 0 or -1 for "all".
                "top_k" => number
                    .as_f64()
                    .filter(|k| *k >= 1.0)
                    .map(|k| (k as u32).into()),
                // Gemini's seeds have 32 bits. Equal seeds stay equal.
                "seed" => number.as_i128().map(|seed| (seed as i32).into()),
                _ => Some(number.clone()).filter(|penalty| penalty.as_f64() != Some(0.0)),
            };
            match spelling(name) {
                Some(spelling) => out.add_some(spelling, self.optional(name, number)),
                None if number.is_some() => self.losses.leave_out(name),
                None => {}
            }
        }
    }

    /// The stop sequences for the route, which takes `most` of them. The answer is cut at the others.
    pub(crate) fn stop_sequences(&mut self, conversation: &Conversation<'_>, most: usize) -> List {
        let mut sent = List::new();
        let mut count = 0;
        for stop in conversation.stop.iter().filter(|stop| !stop.is_empty()) {
            // Anthropic rejects a sequence of white space.
            if count < most && !stop.is_blank() && self.tries("stop") {
                sent.push(stop);
                count += 1;
            } else {
                self.restore.stop.push(stop.decode().into_owned());
            }
        }
        if self.restore.stop.len() > MAX_STOPS {
            self.losses.refuse("so many `stop` sequences");
        }
        sent
    }

    /// Whether to ask the route for one call at a time. Further calls are kept from the caller either way,
    /// since many servers ignore the switch.
    pub(crate) fn asks_for_one_call(&mut self, conversation: &Conversation<'_>) -> bool {
        conversation.one_call_at_a_time && self.tries("parallel_tool_calls")
    }

    /// The level that the model takes and that is nearest to the caller's.
    pub(crate) fn effort(&mut self, conversation: &Conversation<'_>) -> Option<Effort> {
        let wanted = conversation.thinking.level()?;
        let nearest = self.facts.nearest_effort(wanted);
        let cannot_think = self.facts.efforts().is_some_and(<[_]>::is_empty);
        if nearest.is_none() && !(cannot_think && wanted == Effort::None) {
            self.losses.leave_out("reasoning_effort");
        }
        self.optional("reasoning_effort", nearest)
    }

    /// The output schema as the route enforces it, if it can `fit` it. Otherwise it becomes an instruction.
    pub(crate) fn output_schema<'a>(
        &mut self,
        conversation: &mut Conversation<'a>,
        fit: impl FnOnce(Raw<'_>) -> Option<Json<'_>>,
    ) -> Option<OutputSchema<'a>> {
        let Output::Schema(wanted) = &conversation.output else {
            return None;
        };
        if let Some(schema) = fit(wanted.schema.raw()).filter(|_| self.tries("json_schema")) {
            return Some(OutputSchema {
                schema: schema.into_owned(),
                name: wanted.name.clone(),
                description: wanted.description.clone(),
                strict: wanted.strict,
            });
        }
        if wanted.strict {
            self.losses.leave_out("json_schema");
        } else {
            self.losses.stand_in("json_schema");
        }
        let instruction = schema_instruction(wanted.schema.raw(), wanted.description.as_ref());
        self.ask_for_json(conversation, instruction);
        None
    }

    /// Asks for JSON in the system prompt. Models then often add a code fence, which is removed.
    pub(crate) fn ask_for_json<'a>(&mut self, conversation: &mut Conversation<'a>, how: Text<'a>) {
        self.restore.unfence = true;
        instruct(conversation, how);
    }
}

pub(crate) fn schema_instruction(schema: Raw<'_>, about: Option<&Text<'_>>) -> Text<'static> {
    let schema = Text::of_json(schema, |text| text);
    let mut text = Text::concat(&[
        JSON_ONLY,
        " It must fit this JSON Schema: ",
        schema.escaped(),
    ]);
    if let Some(about) = about {
        text.push("\\n");
        text.push(about.escaped());
    }
    text
}

/// Adds to the end of the system prompt.
pub(crate) fn instruct<'a>(conversation: &mut Conversation<'a>, text: Text<'a>) {
    let block = Block::from(Content::Text(text));
    match conversation.turns.first_mut() {
        Some(first) if first.role == Role::System => first.blocks.push(block),
        _ => conversation
            .turns
            .insert(0, Turn::new(Role::System, vec![block])),
    }
}

/// Tells the model what an output schema is for, on an API that has no member for that.
pub(crate) fn describe_output(conversation: &mut Conversation<'_>, output: &OutputSchema<'_>) {
    if let Some(about) = &output.description {
        let lead = "About the JSON that you reply with: ";
        instruct(conversation, Text::concat(&[lead, about.escaped()]));
    }
}

/// Takes the system prompt out of the turns, for an API that has a member for it.
pub(crate) fn take_system_prompt<'a>(conversation: &mut Conversation<'a>) -> Vec<Block<'a>> {
    match conversation.turns.first() {
        Some(first) if first.role == Role::System => conversation.turns.remove(0).blocks,
        _ => Vec::new(),
    }
}
