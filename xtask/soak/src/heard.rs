//! Reads a response as a client would, with none of the gateway's own readers.

use llm_http::Wire;
use serde_json::Value;

/// What a body adds up to.
#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) text: String,
    pub(crate) finished: bool,
    pub(crate) failed: bool,
}

impl Heard {
    /// Reads a whole body, or the complete events of a stream.
    pub(crate) fn read(wire: Wire, streamed: bool, body: &[u8]) -> serde_json::Result<Self> {
        let mut heard = Self::default();
        if !streamed {
            heard.add(wire, &serde_json::from_slice(body)?);
            return Ok(heard);
        }
        let lines = body
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        for data in lines
            .filter_map(|line| line.strip_prefix(b"data: "))
            .filter(|data| data != b"[DONE]\n")
        {
            heard.add(wire, &serde_json::from_slice(data)?);
        }
        Ok(heard)
    }

    fn add(&mut self, wire: Wire, json: &Value) {
        self.failed |= json["error"].is_object();
        match wire {
            Wire::OpenAiChat => {
                let choice = &json["choices"][0];
                self.say([&choice["message"]["content"], &choice["delta"]["content"]]);
                self.finished |= choice["finish_reason"] == "stop";
            }
            Wire::OpenAiResponses => {
                self.say(texts(&json["output"][0]["content"]));
                self.say((json["type"] == "response.output_text.delta").then_some(&json["delta"]));
                self.finished |=
                    json["status"] == "completed" || json["type"] == "response.completed";
            }
            Wire::AnthropicMessages => {
                self.say(texts(&json["content"]).chain([&json["delta"]["text"]]));
                self.finished |= [json, &json["delta"]]
                    .iter()
                    .any(|it| it["stop_reason"] == "end_turn");
            }
            _ => {
                let candidate = &json["candidates"][0];
                self.say(texts(&candidate["content"]["parts"]));
                self.finished |= candidate["finishReason"] == "STOP";
            }
        }
    }

    fn say<'a>(&mut self, pieces: impl IntoIterator<Item = &'a Value>) {
        self.text
            .extend(pieces.into_iter().filter_map(Value::as_str));
    }
}

fn texts(parts: &Value) -> impl Iterator<Item = &Value> {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .map(|part| &part["text"])
}
