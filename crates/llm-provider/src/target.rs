//! What a route's name and address tell about the model and the service behind it.

use llm_http::{Api, Request, Route};

/// A model's generation, such as `(4, 6)`.
pub(crate) type Version = (u32, u32);

/// The generation of a known family's model whose name gives none, such as `gemini-flash-latest`.
const LATEST: Version = (u32::MAX, 0);

/// Where a request is about to go.
pub(crate) struct Target {
    model: String,
    /// The provider's name and its host.
    service: String,
}

impl Target {
    pub(crate) fn of(request: &Request, route: Option<&Route>) -> Self {
        let model = route
            .and_then(Route::model)
            .map(str::to_owned)
            .or_else(|| request.model());
        let host = route.and_then(Route::authority).or(request.uri().host());
        let service = [route.map(Route::provider), host]
            .map(Option::unwrap_or_default)
            .join(" ");
        Self {
            model: model.unwrap_or_default().to_ascii_lowercase(),
            service: service.to_ascii_lowercase(),
        }
    }

    /// Whether the model's name holds `word`.
    pub(crate) fn model_is(&self, word: &str) -> bool {
        self.model.contains(word)
    }

    /// Whether the provider's name or its host holds one of `words`.
    pub(crate) fn service_is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.service.contains(word))
    }

    /// Whether either of them holds one of `words`.
    pub(crate) fn is(&self, words: &[&str]) -> bool {
        self.service_is(words) || words.iter().any(|word| self.model_is(word))
    }

    /// The model's generation, if it is of `family`: `claude-sonnet-4-6`, `gpt-5.5`, `gemini-2.5-pro`.
    pub(crate) fn version(&self, family: &str) -> Option<Version> {
        let (_, rest) = self.model.split_once(family)?;
        // Longer numbers are dates and sizes.
        let number = |word: &str| {
            word.trim_end_matches('o')
                .parse()
                .ok()
                .filter(|_| word.len() <= 2)
        };
        let mut numbers = rest
            .split(['-', '.', '@', ':'])
            .map(number)
            .skip_while(Option::is_none);
        Some(numbers.next().flatten().map_or(LATEST, |major| {
            (major, numbers.next().flatten().unwrap_or(0))
        }))
    }

    /// Whether it is one of OpenAI's reasoning models, which take only the default sampling.
    pub(crate) fn is_openai_reasoner(&self) -> bool {
        let name = self.model.rsplit('/').next().unwrap_or_default();
        matches!(name.as_bytes(), [b'o', b'1'..=b'9', ..])
            || (!self.model_is("gpt-oss")
                && self
                    .version("gpt-")
                    .is_some_and(|it| ((5, 0)..(35, 0)).contains(&it)))
    }

    /// Whether a chat service is known to reject members that OpenAI's first chat API did not have.
    pub(crate) fn rejects_extensions(&self) -> bool {
        self.service_is(&["groq", "mistral", "googleapis.com"])
    }

    /// Whether a chat route leads to `signer`, and so wants its signed reasoning back.
    pub(crate) fn relays(&self, signer: Api) -> bool {
        self.service_is(&["openrouter"])
            || match signer {
                Api::Anthropic => self.is(&["claude", "anthropic"]),
                Api::Gemini => self.is(&["gemini", "googleapis.com"]),
                _ => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model(name: &str) -> Target {
        Target {
            model: name.into(),
            service: String::new(),
        }
    }

    #[test]
    fn versions_are_read_from_names() {
        for (name, family, version) in [
            ("claude-sonnet-4-6", "claude", Some((4, 6))),
            ("claude-opus-4-20250514", "claude", Some((4, 0))),
            ("claude-3-5-haiku-latest", "claude", Some((3, 5))),
            ("us.anthropic.claude-opus-5-v1:0", "claude", Some((5, 0))),
            ("gemini-2.5-pro", "gemini", Some((2, 5))),
            ("gemini-flash-latest", "gemini", Some(LATEST)),
            ("gpt-4o-mini", "gpt-", Some((4, 0))),
            ("qwen3", "claude", None),
        ] {
            assert_eq!(model(name).version(family), version, "{name}");
        }
    }

    #[test]
    fn reasoners_are_told_from_other_models() {
        assert!(
            ["o3", "openai/o4-mini", "gpt-5.5"]
                .iter()
                .all(|name| model(name).is_openai_reasoner())
        );
        let others = [
            "gpt-4.1",
            "gpt-35-turbo",
            "gpt-oss-20b",
            "olmo",
            "chatgpt-4o-latest",
        ];
        assert!(!others.iter().any(|name| model(name).is_openai_reasoner()));
    }
}
