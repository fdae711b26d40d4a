//! From a caller's format to a prompt. Every member is taken, ignored by name, or refused.

mod anthropic;
mod chat;
mod fields;

use std::borrow::Cow;

use llm_core::Failure;
use llm_wire::json::Raw;

use self::fields::Fields;
use super::prompt::{Block, Content, Effort, Sampling, Str};

pub(super) use self::{anthropic::anthropic, chat::chat};
/// Reads content that is a string or a list of blocks, each of them through `read`.
fn blocks<'a>(
    holder: &mut Fields<'a>,
    name: &'static str,
    mut read: impl FnMut(&str, &mut Fields<'a>) -> Result<Content<'a>, Failure>,
) -> Result<Vec<Block<'a>>, Failure> {
    if holder.is_text(name) {
        return Ok(vec![Content::Text(holder.text(name)?).into()]);
    }
    holder.each(name, |block| {
        let content = read(&block.text("type")?, block)?;
        Ok(Block {
            content,
            cache_mark: cache_mark(block),
        })
    })
}

fn cache_mark<'a>(holder: &mut Fields<'a>) -> Option<Raw<'a>> {
    holder.ignore(&["prompt_cache_breakpoint"]);
    holder.take_raw("cache_control")
}

fn sampling(request: &mut Fields<'_>) -> Result<Sampling, Failure> {
    Ok(Sampling {
        temperature: request
            .take("temperature")?
            .map(|it: f64| it.clamp(0.0, 2.0)),
        top_p: request.take("top_p")?.map(|it: f64| it.clamp(0.0, 1.0)),
        top_k: request
            .take("top_k")?
            .and_then(|it: i64| it.try_into().ok())
            .filter(|it| *it > 0),
        // Gemini's seeds have 32 bits; equal seeds stay equal.
        seed: request.take("seed")?.map(|it: i128| it as i32),
    })
}

fn effort(holder: &mut Fields<'_>, name: &'static str) -> Result<Option<Effort>, Failure> {
    Ok(Some(match holder.optional_text(name)?.as_deref() {
        None => return Ok(None),
        Some("none") => Effort::Off,
        Some("minimal" | "low") => Effort::Low,
        Some("medium") => Effort::Medium,
        Some("high" | "xhigh" | "max") => Effort::High,
        Some(other) => return Err(holder.unknown(name, other)),
    }))
}

/// `text` from byte `start` on, without copying what is borrowed.
fn tail(text: Str<'_>, start: usize) -> Str<'_> {
    match text {
        Cow::Borrowed(text) => text[start..].into(),
        Cow::Owned(mut text) => text.split_off(start).into(),
    }
}
