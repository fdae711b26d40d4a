//! Edits to the conversation in a request. What an edit does not touch keeps its bytes.

use llm_wire::{Answer, Wire, json::Object};

use crate::{Request, uri::relocate};

impl Request {
    /// This conversation, then `answer` as the model's turn, then `user_text` as the user's.
    ///
    /// Tool calls are retold as text. As calls, providers would demand their results, their signatures and
    /// well-formed arguments, which a faulty answer may lack.
    #[doc(hidden)]
    pub fn followed_by(&self, answer: &Answer, user_text: &str) -> Option<Self> {
        self.edited(|wire, json| wire.followed_by(json, answer, user_text))
    }

    /// Asks for the rest of an answer that broke off after `partial_text`.
    ///
    /// It ends with a user turn, since new Anthropic models refuse a final assistant turn.
    pub fn continuing(&self, partial_text: &str) -> Option<Self> {
        self.edited(|wire, json| wire.continuing(json, partial_text))
    }

    /// This request without about the older half of its turns; `None` if none can go.
    ///
    /// System prompts and the last user turn stay, and a tool call stays or goes with its result. Reasoning
    /// that Anthropic signed goes too, since its signature holds only after the same turns.
    pub fn without_oldest_turns(&self) -> Option<Self> {
        self.edited(Wire::without_oldest_turns)
    }

    /// The text of the last turn, and this request with that text left blank.
    ///
    /// `None` unless that turn is the user's and the whole conversation is text, with no image, file or tool
    /// result.
    pub fn last_question(&self) -> Option<(String, Self)> {
        let (text, blanked) = self.wire()?.last_question(self.json().ok()?)?;
        Some((text, self.with_json(blanked)))
    }

    /// This request with each text of the user's turns replaced by what `edit` makes of it.
    #[doc(hidden)]
    pub fn map_user_text(&self, edit: impl FnMut(&str) -> String) -> Option<Self> {
        self.edited(|wire, json| wire.map_user_text(json, edit))
    }

    /// The same request, asking for a whole answer and saying nothing about streams.
    #[doc(hidden)]
    pub fn without_stream_flags(&self) -> Self {
        const FLAGS: [&str; 2] = ["stream", "stream_options"];
        let whole = match self.wire() {
            Some(Wire::Gemini) => self.at_whole_answer_path(),
            _ => self.edited(|_, json| {
                let is_flag = |name: &[u8]| FLAGS.iter().any(|flag| flag.as_bytes() == name);
                json.members().find(|(name, _)| is_flag(name))?;
                let mut json = json.clone();
                for flag in FLAGS {
                    json.remove(flag);
                }
                Some(json)
            }),
        };
        whole.unwrap_or_else(|| self.clone())
    }

    fn at_whole_answer_path(&self) -> Option<Self> {
        let target = llm_wire::whole_answer_target(self.uri())?;
        let mut request = self.clone();
        request.parts_mut().uri = relocate(self.uri(), &target).ok()?;
        Some(request)
    }

    fn edited(&self, edit: impl FnOnce(Wire, &Object) -> Option<Object>) -> Option<Self> {
        Some(self.with_json(edit(self.wire()?, self.json().ok()?)?))
    }
}
