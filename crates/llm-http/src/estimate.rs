//! What a request may use on its route, and the lower output cap that a budget can give it.

use llm_core::{Context, Estimate, Note, Price, RouteInfo};
use llm_wire::{Wire, json::Object};

use crate::{Request, Route};

const CONVERSATIONS: [Wire; 4] = [
    Wire::OpenAiChat,
    Wire::OpenAiResponses,
    Wire::AnthropicMessages,
    Wire::Gemini,
];
const NOTHING: Estimate = Estimate {
    input: 0,
    max_output: Some(0),
};

/// The most output that the request's budgets pay for. The edge applies it last, since a route may set a cap too.
#[derive(Clone, Copy)]
struct AffordableOutput(u64);

impl Request {
    /// About how many tokens the prompt has, and the output cap that will be sent. Both are zero on an unknown
    /// wire.
    #[doc(hidden)]
    pub fn estimate(&self) -> Estimate {
        let (Some(wire), Ok(json)) = (self.wire(), self.json()) else {
            return NOTHING;
        };
        let api = self.route().and_then(Route::spoken_api);
        let api = api.unwrap_or(wire.api());
        let callers = || Estimate {
            input: self.prompt_size().map_or(0, |size| size.tokens(api)),
            max_output: wire.format().max_output_tokens(json),
        };
        let Some(route) = self.route().filter(|it| it.overrides().next().is_some()) else {
            return callers();
        };
        if route.speaks(wire) {
            let sent = route.overridden(json.clone());
            return Estimate {
                input: wire.prompt_size(&sent).tokens(api),
                max_output: wire.format().max_output_tokens(&sent),
            };
        }
        // The route's members are in its own format, and replace what translation writes.
        let callers = callers();
        let set = route.overridden(Object::default());
        let wires = CONVERSATIONS.into_iter().filter(|it| route.speaks(*it));
        let set_caps = wires.filter_map(|it| it.format().max_output_tokens(&set));
        Estimate {
            max_output: set_caps.max().or(callers.max_output),
            ..callers
        }
    }

    /// The [`estimate`](Self::estimate), unless the provider answers such a request for free.
    pub(crate) fn billed_estimate(&self) -> Estimate {
        if self.wire().is_some_and(Wire::counts_tokens) {
            return NOTHING;
        }
        self.estimate()
    }

    /// The price on `route` of the model that this request would name there.
    pub(crate) fn price_on(&self, route: &RouteInfo) -> Option<Price> {
        route.price_of(|| match self.route() {
            Some(chosen) => chosen.model_for(self),
            None => route.model().map(str::to_owned).or_else(|| self.model()),
        })
    }

    pub(crate) fn set_affordable_output(&mut self, tokens: Option<u64>) {
        if let Some(tokens) = tokens {
            self.parts_mut().extensions.insert(AffordableOutput(tokens));
        } else if self.extensions().get::<AffordableOutput>().is_some() {
            self.parts_mut().extensions.remove::<AffordableOutput>();
        }
    }

    /// This request, with its cap lowered if its budgets pay for less.
    pub(crate) fn with_affordable_cap(self, cx: &Context) -> Self {
        let Some(&AffordableOutput(tokens)) = self.extensions().get() else {
            return self;
        };
        let (Some(wire), Ok(mut json)) = (self.wire(), self.json().cloned()) else {
            return self;
        };
        if !wire.lower_output_cap(&mut json, tokens) {
            return self;
        }
        cx.note(Note::CapLowered);
        self.with_json(json)
    }
}
