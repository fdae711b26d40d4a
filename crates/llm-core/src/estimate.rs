//! Token counts without a tokenizer.

use crate::{Answer, Part, Request, Wire};

const BYTES_PER_TOKEN: usize = 4;
/// About what providers charge for a large image, whatever its size in bytes.
const ATTACHMENT_TOKENS: usize = 1600;

/// What a request may use, as far as can be told before it is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// The tokens of the prompt.
    pub input: u64,
    /// The request's own cap on the answer's tokens.
    pub max_output: Option<u64>,
}

impl Request {
    /// A token for every four bytes of the body, and at most 1,600 for each inline attachment. Nothing on an
    /// unknown wire.
    pub fn estimate(&self) -> Estimate {
        let (Some(wire), Some(body)) = (self.wire(), self.bytes()) else {
            return Estimate {
                input: 0,
                max_output: Some(0),
            };
        };
        let max_output = if wire == Wire::OpenAiEmbeddings {
            Some(0)
        } else {
            self.max_output_tokens()
        };
        let bytes =
            (body.len() - attachment_excess(body)).saturating_sub_signed(self.growth_from_asking());
        Estimate {
            input: tokens(bytes),
            max_output,
        }
    }
}

impl Answer {
    /// The tokens in the content so far, for a stream that ends before its provider has said.
    pub fn estimated_output(&self) -> u64 {
        let bytes = self
            .choices
            .iter()
            .flat_map(|choice| &choice.parts)
            .map(|part| match part {
                Part::Text(text) | Part::Refusal(text) | Part::Reasoning(text) => text.len(),
                Part::ToolCall(call) => call.name.len() + call.arguments.len(),
                Part::Signature(_) | Part::Other => 0,
            });
        tokens(bytes.sum())
    }
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// The bytes of base64 attachments beyond what they count for. Every wire has them as a `data:` URL or as the
/// value of a member whose name ends in `data`.
fn attachment_excess(body: &[u8]) -> usize {
    const COUNTED: usize = ATTACHMENT_TOKENS * BYTES_PER_TOKEN;
    let (mut excess, mut start) = (0, 0);
    // Only a long run between quotes matters, so each step goes to the last quote within that length.
    while let Some(window) = body[start..].get(..=COUNTED) {
        if let Some(quote) = memchr::memrchr(b'"', window) {
            start += quote + 1;
            continue;
        }
        let Some(length) = memchr::memchr(b'"', &body[start..]) else {
            break;
        };
        let run = &body[start..start + length];
        let name = || {
            body[..start]
                .rsplit(|byte| *byte == b'"')
                .nth(2)
                .unwrap_or_default()
        };
        if memchr::memchr(b' ', run).is_none()
            && (run.starts_with(b"data:") || name().ends_with(b"data"))
        {
            excess += length - COUNTED;
        }
        start += length + 1;
    }
    excess
}
