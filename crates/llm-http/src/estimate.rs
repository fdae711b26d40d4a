//! Token counts without a tokenizer.

use llm_core::Estimate;
use llm_wire::{Answer, Part, Wire};

use crate::Request;

const BYTES_PER_TOKEN: usize = 4;
/// About what providers charge for a large image, whatever its size in bytes.
const ATTACHMENT_TOKENS: usize = 1600;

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

/// The tokens in the content so far, for a stream that ends before its provider has said.
pub(crate) fn output_tokens(answer: &Answer) -> u64 {
    let bytes = answer
        .choices
        .iter()
        .flat_map(|choice| &choice.parts)
        .map(|part| match part {
            Part::Text(text) | Part::Refusal(text) | Part::Reasoning(text) => text.len(),
            Part::ToolCall(call) => call.name.len() + call.arguments.len(),
            _ => 0,
        });
    tokens(bytes.sum())
}
