//! Token counts without a tokenizer.

mod pdf;
mod text;

use crate::{Answer, Api, Part, Wire, json::Object};

/// Weights are in 32nds of a token.
const TOKEN: u64 = 32;
/// What the provider's template puts around the messages.
const FRAMING: u64 = 6 * TOKEN;
/// A member's name, which the model sees only in schemas and arguments.
const NAME: u64 = 3 * TOKEN / 2;
/// About what a large image counts for, whatever its size in bytes. A linked file of any size gets this too.
const ATTACHMENT: u64 = 1200 * TOKEN;
/// For each byte of signed or encrypted reasoning.
const ENCRYPTED_BYTE: u64 = 2;
/// The instructions that Anthropic adds to a request with tools.
const ANTHROPIC_TOOL_PROMPT: u64 = 500 * TOKEN;
/// How much of a string is read to tell encoded bytes from prose.
const SAMPLE_BYTES: usize = 128;

/// The size of a prompt, whichever API gets it.
#[derive(Clone, Copy)]
pub struct PromptSize {
    weight: u64,
    /// These are not in the weight, since APIs differ widely in what a page counts for.
    pdf_pages: u64,
}

impl PromptSize {
    /// About how many tokens it has at `api`.
    pub fn tokens(self, api: Api) -> u64 {
        self.weight.div_ceil(TOKEN) + self.pdf_pages * pdf::tokens_per_page(api)
    }
}

impl Wire {
    /// The size of the prompt of `request`.
    #[doc(hidden)]
    pub fn prompt_size(self, request: &Object) -> PromptSize {
        let mut size = PromptSize {
            weight: FRAMING,
            pdf_pages: 0,
        };
        for (name, value) in request.members() {
            // Asking for usage on the caller's behalf must not change the estimate.
            if name != b"stream_options" {
                size.weight += NAME + value_weight(value, &mut size.pdf_pages);
            }
        }
        if self.api() == Api::Anthropic && request.raw("tools").is_some_and(|it| it != b"[]") {
            size.weight += ANTHROPIC_TOOL_PROMPT;
        }
        size
    }
}

impl Answer {
    /// About how many tokens the content so far has, for an answer whose provider has not said.
    #[doc(hidden)]
    pub fn estimated_output(&self) -> u64 {
        let of = |text: &String| text::weight(text.as_bytes(), 0..text.len());
        let parts = self.choices.iter().flat_map(|choice| &choice.parts);
        let weights = parts.map(|part| match part {
            Part::Text(text)
            | Part::Commentary(text)
            | Part::Refusal(text)
            | Part::Reasoning(text) => of(text),
            Part::ToolCall(call) => of(&call.name) + of(&call.arguments),
            Part::Signature(_) | Part::HostedTool | Part::Other => 0,
        });
        weights.sum::<u64>().div_ceil(TOKEN)
    }
}

/// An object or a list that is being read.
#[derive(Default)]
struct Level<'a> {
    /// The name of the member that it is the value of.
    name: &'a [u8],
    /// It is within a schema or a tool's arguments or result, where every string is text to the model.
    is_free_form: bool,
    /// It gives its own type as text, which may come before or after its data.
    is_typed_as_text: bool,
    /// What its attachments would add if they were text after all.
    uncounted: u64,
}

/// The weight of `json`, which has been checked for grammar and depth. Adds to `pdf_pages`.
fn value_weight(json: &[u8], pdf_pages: &mut u64) -> u64 {
    let mut weight = 0;
    let mut outer_levels = Vec::new();
    let mut level = Level::default();
    let mut name: &[u8] = b"";
    let mut at = 0;
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' => {
                let inner = Level {
                    name,
                    is_free_form: level.is_free_form || holds_free_form(name),
                    ..Level::default()
                };
                outer_levels.push(std::mem::replace(&mut level, inner));
            }
            b'}' | b']' => {
                if level.is_typed_as_text {
                    weight += level.uncounted;
                }
                name = level.name;
                level = outer_levels.pop().unwrap_or_default();
            }
            b'"' => {
                let (text, as_text) = text::read_string(&json[at..]);
                at += text.len() + 1;
                let rest = json.get(at..).unwrap_or_default();
                if rest.trim_ascii_start().starts_with(b":") {
                    name = text;
                    weight += NAME;
                } else {
                    weight += level.weigh(name, text, as_text, pdf_pages);
                }
            }
            // A number is about one token, which is exact for a prompt that is given as token ids.
            b'0'..=b'9' if !json.get(at).is_some_and(u8::is_ascii_digit) => weight += TOKEN,
            _ => {}
        }
    }
    weight
}

impl Level<'_> {
    /// What the string `text` in the member `name` counts for.
    fn weigh(&mut self, name: &[u8], text: &[u8], as_text: u64, pdf_pages: &mut u64) -> u64 {
        if self.is_free_form {
            return as_text;
        }
        if name.ends_with(b"type") || name == b"mimeType" {
            self.is_typed_as_text |= text.starts_with(b"text");
        }
        if name.ends_with(b"ignature") || name.starts_with(b"encrypted") {
            return text.len() as u64 * ENCRYPTED_BYTE;
        }
        if is_inline_attachment(name, text) {
            let pages = pdf::pages(text);
            let counted = pages.map_or(as_text.min(ATTACHMENT), |_| 0);
            *pdf_pages += pages.unwrap_or(0);
            self.uncounted += as_text - counted;
            return counted;
        }
        if self.is_linked_attachment(name) && !text.starts_with(b"data:") {
            return as_text.max(ATTACHMENT);
        }
        as_text
    }

    fn is_linked_attachment(&self, name: &[u8]) -> bool {
        match name {
            b"url" => self.name.ends_with(b"_url") || self.name == b"source",
            b"image_url" | b"file_url" | b"document_url" => true,
            b"file_id" | b"file_uri" | b"fileUri" => true,
            _ => false,
        }
    }
}

fn holds_free_form(name: &[u8]) -> bool {
    name.starts_with(b"parameters")
        || name.ends_with(b"chema")
        || matches!(name, b"input" | b"args" | b"arguments" | b"response")
}

/// Whether `text` is a file's bytes. It takes the member's name to say so: a message may start with `data:` too.
fn is_inline_attachment(name: &[u8], text: &[u8]) -> bool {
    let sample = &text[..text.len().min(SAMPLE_BYTES)];
    let may_hold_bytes = match name {
        b"data" | b"file_data" | b"input_audio" => true,
        _ => name.ends_with(b"url") && sample.starts_with(b"data:"),
    };
    may_hold_bytes && !sample.contains(&b' ') && !sample.starts_with(b"data:text")
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::{Value, json};

    use super::*;

    fn of_text(json: String) -> u64 {
        let request = Object::parse(&json.into()).unwrap();
        Wire::OpenAiChat.prompt_size(&request).tokens(Api::OpenAi)
    }

    fn of(content: Value) -> u64 {
        of_text(json!({ "messages": [{ "role": "user", "content": content }] }).to_string())
    }

    #[test]
    fn english_is_about_four_characters_a_token() {
        let prose = "The quick brown fox jumps over the lazy dog, again and again. ".repeat(100);
        assert!((1300..1700).contains(&of(json!(prose))));
    }

    #[test]
    fn korean_is_a_token_a_syllable_however_it_is_escaped() {
        let plain = of(json!("한".repeat(1000)));
        let escaped = r"\ud55c".repeat(1000);
        let escaped = format!(r#"{{"messages": [{{"role": "user", "content": "{escaped}"}}]}}"#);
        assert!((1000..1020).contains(&plain));
        assert_eq!(of_text(escaped), plain);
    }

    #[test]
    fn an_attachment_counts_the_same_whether_inline_or_linked() {
        let bytes = "iVBORw0K".repeat(50_000);
        for part in [
            json!({ "image_url": { "url": format!("data:image/png;base64,{bytes}") } }),
            json!({ "image_url": { "url": "https://example.com/cat.png" } }),
            json!({ "source": { "type": "base64", "data": bytes } }),
            json!({ "inlineData": { "mimeType": "image/png", "data": bytes } }),
            json!({ "fileData": { "fileUri": "gs://bucket/cat.png" } }),
        ] {
            assert!((1200..1240).contains(&of(json!([part]))));
        }
    }

    #[test]
    fn a_pdf_counts_by_its_pages_and_by_the_api_that_reads_it() {
        let file = BASE64_STANDARD.encode(format!("%PDF-1.4 {}", "<</Type/Page>>".repeat(50)));
        let part =
            json!({ "file": { "file_data": format!("data:application/pdf;base64,{file}") } });
        let request = json!({ "messages": [{ "content": [part] }] }).to_string();
        let size = Wire::OpenAiChat.prompt_size(&Object::parse(&request.into()).unwrap());
        let apis = [Api::OpenAi, Api::Anthropic, Api::Gemini];
        assert_eq!(apis.map(|api| size.tokens(api) / 50), [1200, 3000, 560]);
    }

    #[test]
    fn text_that_looks_like_an_attachment_counts_in_full() {
        let text = format!("data:image/png;base64,{}", "iVBORw0K".repeat(50_000));
        for content in [
            json!(text),
            json!([{ "type": "text", "text": text }]),
            json!([{ "source": { "data": text, "type": "text" } }]),
            json!([{ "type": "tool_use", "input": { "data": text } }]),
            json!([{ "functionResponse": { "response": { "rows": [{ "url": text }] } } }]),
        ] {
            assert!(of(content) > 100_000);
        }
    }
}
