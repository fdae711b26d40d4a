//! Reads one item of a response's output.

use std::borrow::Cow;

use llm_core::Failure;

use crate::{
    Api, Signature, ToolCall,
    answer::Delta,
    format::Emit,
    lenient::{Each, Raw, members},
    signed,
};

/// The items, beside calls and their outputs, that tell of the provider's own work.
const HOSTED_ITEMS: [&str; 7] = [
    "additional_tools",
    "compaction",
    "configuration_update",
    "current_time_reminder",
    "mcp_list_tools",
    "program",
    "reasoning_deadline",
];

members! {
    /// An item of `output`.
    pub(super) struct Item<'a> {
        r#type: Raw<'a>,
        id: Raw<'a>,
        content: Each<Content<'a>>,
        summary: Each<Content<'a>>,
        phase: Raw<'a>,
        call_id: Raw<'a>,
        name: Raw<'a>,
        namespace: Raw<'a>,
        arguments: Raw<'a>,
        input: Raw<'a>,
        action: Raw<'a>,
        encrypted_content: Raw<'a>,
        format: Raw<'a>,
        _bookkeeping | "role" | "status": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Content<'a> {
        text: Raw<'a>,
        refusal: Raw<'a>,
        annotations: Raw<'a>,
        logprobs: Raw<'a>,
        _bookkeeping | "type": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Action<'a> {
        r#type: Raw<'a>,
    }
}

/// Whether an item of this type can be left out of the answer without losing what is meant for the caller.
pub(super) fn is_hosted_work(kind: &str) -> bool {
    let is_tool = kind.ends_with("_call") || kind.ends_with("_output");
    (is_tool && kind != "image_generation_call") || HOSTED_ITEMS.contains(&kind)
}

impl<'a> Item<'a> {
    pub(super) fn kind(&self) -> Cow<'a, str> {
        self.r#type.text()
    }

    pub(super) fn is_commentary(&self) -> bool {
        self.phase.text() == "commentary"
    }

    pub(super) fn has_words(&self) -> bool {
        self.content
            .iter()
            .any(|it| it.text.or(it.refusal).is_said())
    }

    /// The id by which an output refers to this item, if it is a call or a request for approval.
    pub(super) fn call_id(&self) -> Cow<'a, str> {
        match &*self.kind() {
            "mcp_approval_request" => self.id.text(),
            _ => self.call_id.text(),
        }
    }

    /// Whether a `web_search_call` is a search, which has a fee. Opening a page has none.
    pub(super) fn is_search(&self) -> bool {
        let action = self.action.each::<Action>().member(|it| it.r#type);
        matches!(&*action.text(), "" | "search")
    }

    pub(super) fn read_extras(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        for content in self.content.iter() {
            if content.annotations.or(content.logprobs).is_said() {
                emit(Delta::Annotation)?;
            }
            if content.unknown.is_said() {
                emit(Delta::Extra)?;
            }
        }
        if self.phase.or(self.unknown).is_said() {
            emit(Delta::Extra)?;
        }
        Ok(())
    }

    pub(super) fn call(&self, index: usize, freeform: bool) -> ToolCall {
        let arguments = if freeform {
            self.input.text()
        } else {
            self.arguments.text_or_json()
        };
        let namespace = self.namespace.text();
        ToolCall {
            namespace: (!namespace.is_empty()).then(|| namespace.into_owned()),
            freeform,
            index: Some(index),
            ..ToolCall::new(self.call_id.text(), self.name.text(), arguments)
        }
    }

    pub(super) fn read_message(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        for content in self.content.iter() {
            let text = content.text.text();
            if self.is_commentary() {
                emit(Delta::Commentary(&text))?;
            } else {
                emit(Delta::Text(&text))?;
            }
            emit(Delta::Refusal(&content.refusal.text()))?;
        }
        Ok(())
    }

    pub(super) fn read_reasoning(
        &self,
        has_text: bool,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        if !has_text {
            let texts = self.summary.iter().chain(self.content.iter());
            let texts: Vec<_> = texts.map(|content| content.text.text()).collect();
            emit(Delta::Reasoning(&texts.join("\n\n")))?;
        }
        if let Some(signature) = self.signature() {
            emit(Delta::Signature(signature))?;
        }
        // The caller may send the item back by its id, which writing it anew would lose.
        emit(Delta::Extra)
    }

    fn signature(&self) -> Option<Signature> {
        let slot = self.encrypted_content.text();
        // OpenRouter names the vendor behind it.
        let signer = match &*self.format.text() {
            "" => Api::OpenAi,
            format => signed::signer_of_format(format)?,
        };
        let signature = signed::open(&slot, signer)?;
        if signer == Api::OpenAi && !slot.starts_with(signed::FOREIGN_PREFIX) {
            return Some(signed::openai_signature(&self.id.text(), &slot));
        }
        Some(signature)
    }
}
