//! A short agent's conversation on each wire, which finds faults that a plain prompt cannot.
//!
//! It starts with a tool turn that another vendor might have written. The model must then call the tool, whole and
//! streamed. Its own turn goes back with the result, signed reasoning included, and it must answer in words.

use llm_core::{Failure, Kind};
use llm_http::{Answer, Wire};
use serde_json::{Value, json};

use super::{
    findings::Sample,
    trial::{Check, Trial},
};

/// Each wire, and its name in the findings.
pub(super) const WIRES: [(Wire, &str); 4] = [
    (Wire::OpenAiChat, "chat"),
    (Wire::OpenAiResponses, "responses"),
    (Wire::AnthropicMessages, "messages"),
    (Wire::Gemini, "gemini"),
];

/// How many calls one conversation makes if none fails.
pub(super) const CALLS: usize = 3;

const SYSTEM: &str =
    "You track parcels. Look each one up with the tool, then answer in one sentence.";
const FIRST_QUESTION: &str = "Where is parcel 17?";
const FIRST_ANSWER: &str = "Parcel 17 is in Oslo.";
const SECOND_QUESTION: &str = "And where is parcel 42?";
const FIRST_CALL_ID: &str = "call_parcel17";
const DESCRIPTION: &str = "Gives the city that a parcel is in.";

/// Holds the conversation on `wire`, up to its first failure.
pub(super) async fn converse(trial: &Trial<'_, impl Fn()>, wire: Wire, name: &str) -> Vec<Sample> {
    let conversation = Conversation::new(wire, trial.policy);
    let calls_tool = |answer: &Answer| {
        let mut calls = answer.tool_calls().peekable();
        let is_right = calls.peek().is_some() && calls.all(|call| call.name == tool_name(wire));
        require(
            is_right,
            "the model did not call the tool that it was given",
        )
    };
    let has_words = |answer: &Answer| {
        let has_words = !answer.text().trim().is_empty();
        require(has_words, "the model gave no text after the tool's result")
    };
    let send = async |step: &str, conversation: &Conversation, streams: bool, check: Check<'_>| {
        let (path, body) = conversation.request(streams);
        trial
            .send(format!("{name}, {step}"), &path, body, check)
            .await
    };

    let (streamed, _) = send("streamed tool call", &conversation, true, &calls_tool).await;
    let (whole, reply) = send("tool call", &conversation, false, &calls_tool).await;
    let mut samples = vec![streamed, whole];
    if let Some(reply) = reply {
        let conversation = conversation.answering(&reply);
        samples.push(send("tool result", &conversation, true, &has_words).await.0);
    }
    samples
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Failure> {
    if holds {
        return Ok(());
    }
    Err(Failure::new(Kind::InvalidOutput, otherwise))
}

/// Anthropic takes the long names that MCP tools have, and other vendors do not.
fn tool_name(wire: Wire) -> &'static str {
    match wire {
        Wire::AnthropicMessages => {
            "mcp__logistics_international_shipments__find_the_current_city_of_a_parcel"
        }
        _ => "find_parcel",
    }
}

/// A request as that wire's best-known clients write it.
struct Conversation {
    wire: Wire,
    model: String,
    /// The body without its turns.
    settings: Value,
    turns: Vec<Value>,
}

impl Conversation {
    fn new(wire: Wire, model: &str) -> Self {
        let mut turns = vec![text_turn(wire, "user", FIRST_QUESTION), first_call(wire)];
        turns.extend(results(wire, &[FIRST_CALL_ID], "Oslo"));
        turns.push(text_turn(wire, "assistant", FIRST_ANSWER));
        turns.push(text_turn(wire, "user", SECOND_QUESTION));
        if wire == Wire::OpenAiChat {
            turns.insert(0, text_turn(wire, "system", SYSTEM));
        }
        Self {
            wire,
            model: model.into(),
            settings: settings(wire),
            turns,
        }
    }

    /// Adds the model's turn exactly as it came, and a result for each of its calls.
    fn answering(mut self, reply: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(reply).unwrap_or_default();
        match self.wire {
            Wire::OpenAiChat => self.turns.push(body["choices"][0]["message"].clone()),
            Wire::OpenAiResponses => self
                .turns
                .extend(body["output"].as_array().into_iter().flatten().cloned()),
            Wire::Gemini => self.turns.push(body["candidates"][0]["content"].clone()),
            _ => self
                .turns
                .push(json!({ "role": "assistant", "content": body["content"] })),
        }
        // A translated answer may have new ids, so they are read from what the caller got.
        let written = self.wire.read(reply).unwrap_or_default();
        let ids: Vec<_> = written.tool_calls().map(|call| &*call.id).collect();
        self.turns.extend(results(self.wire, &ids, "Lima"));
        self
    }

    /// The path and the body.
    fn request(&self, streams: bool) -> (String, Vec<u8>) {
        let mut body = self.settings.clone();
        let turns = match self.wire {
            Wire::OpenAiResponses => "input",
            Wire::Gemini => "contents",
            _ => "messages",
        };
        body[turns] = self.turns.clone().into();
        if self.wire != Wire::Gemini {
            body["model"] = self.model.clone().into();
            body["stream"] = streams.into();
        }
        (
            self.wire.path(&self.model, streams),
            body.to_string().into(),
        )
    }
}

fn settings(wire: Wire) -> Value {
    let name = tool_name(wire);
    let schema = json!({
        "type": "object",
        "properties": { "number": { "type": "integer", "minimum": 1 } },
        "required": ["number"],
        "additionalProperties": false,
    });
    match wire {
        Wire::OpenAiChat => {
            let function =
                json!({ "name": name, "description": DESCRIPTION, "parameters": schema });
            json!({ "tools": [{ "type": "function", "function": function }] })
        }
        Wire::OpenAiResponses => json!({
            "instructions": SYSTEM,
            "tools": [{ "type": "function", "name": name, "description": DESCRIPTION, "parameters": schema }],
            "parallel_tool_calls": false,
            "store": false,
            "include": ["reasoning.encrypted_content"],
        }),
        Wire::Gemini => {
            let function =
                json!({ "name": name, "description": DESCRIPTION, "parametersJsonSchema": schema });
            json!({
                "systemInstruction": { "parts": [{ "text": SYSTEM }] },
                "tools": [{ "functionDeclarations": [function] }],
            })
        }
        _ => json!({
            "max_tokens": 32_000,
            "system": [{ "type": "text", "text": SYSTEM, "cache_control": { "type": "ephemeral" } }],
            "tools": [{ "name": name, "description": DESCRIPTION, "input_schema": schema }],
        }),
    }
}

fn text_turn(wire: Wire, role: &str, text: &str) -> Value {
    match (wire, role) {
        (Wire::Gemini, "assistant") => json!({ "role": "model", "parts": [{ "text": text }] }),
        (Wire::Gemini, _) => json!({ "role": role, "parts": [{ "text": text }] }),
        _ => json!({ "role": role, "content": text }),
    }
}

fn first_call(wire: Wire) -> Value {
    let name = tool_name(wire);
    let arguments = json!({ "number": 17 });
    match wire {
        Wire::OpenAiChat => {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            let call = json!({ "id": FIRST_CALL_ID, "type": "function", "function": function });
            json!({ "role": "assistant", "content": null, "tool_calls": [call] })
        }
        Wire::OpenAiResponses => {
            json!({ "type": "function_call", "call_id": FIRST_CALL_ID, "name": name, "arguments": arguments.to_string() })
        }
        Wire::Gemini => {
            let call = json!({ "id": FIRST_CALL_ID, "name": name, "args": arguments });
            json!({ "role": "model", "parts": [{ "functionCall": call }] })
        }
        _ => {
            let call = json!({ "type": "tool_use", "id": FIRST_CALL_ID, "name": name, "input": arguments });
            json!({ "role": "assistant", "content": [call] })
        }
    }
}

/// The turns that give `city` as the result of each of the calls `ids`.
fn results(wire: Wire, ids: &[&str], city: &str) -> Vec<Value> {
    let result = |id: &&str| match wire {
        Wire::OpenAiChat => json!({ "role": "tool", "tool_call_id": id, "content": city }),
        Wire::OpenAiResponses => {
            json!({ "type": "function_call_output", "call_id": id, "output": city })
        }
        Wire::Gemini => {
            let id = Some(id).filter(|id| !id.is_empty());
            json!({ "functionResponse": { "id": id, "name": tool_name(wire), "response": { "output": city } } })
        }
        _ => json!({ "type": "tool_result", "tool_use_id": id, "content": city }),
    };
    let results: Vec<_> = ids.iter().map(result).collect();
    match wire {
        Wire::Gemini => vec![json!({ "role": "user", "parts": results })],
        Wire::AnthropicMessages => vec![json!({ "role": "user", "content": results })],
        _ => results,
    }
}
