//! A conversation that a program builds turn by turn, to be sent as a chat request.

use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    answer::{Answer, Part, ToolCall},
    chat,
    conversation::{Arguments, Call, Content, File, IMAGE, Role, Tool, ToolResult, Turn},
    json::{
        Object,
        verbatim::{Json, List, Text},
    },
    models::{facts::Facts, profile::Profile},
};

/// The turns and tools of a `Chat`.
#[derive(Clone, Default)]
pub struct Draft {
    turns: Vec<Turn<'static>>,
    tools: Vec<Tool<'static>>,
    /// The tool's name and the id that we gave, for each unanswered call that came without one.
    unnamed_calls: VecDeque<(String, String)>,
}

impl Draft {
    /// How many turns it has.
    pub fn turn_count(&self) -> usize {
        self.turns.len()
    }

    /// Adds instructions.
    pub fn system(&mut self, text: &str) {
        self.turns.push(Turn::saying(Role::System, text));
    }

    /// Adds a turn of the user's.
    pub fn user(&mut self, text: &str) {
        self.turns.push(Turn::saying(Role::User, text));
    }

    /// Adds a turn of the model's.
    pub fn assistant(&mut self, text: &str) {
        self.turns.push(Turn::saying(Role::Assistant, text));
    }

    /// Adds a file to the last tool result or turn of the user's, or else as a new turn.
    pub fn attach(&mut self, media_type: &str, content: &[u8]) {
        let base64 = BASE64_STANDARD.encode(content);
        self.add_file(File::inline(media_type, Text::concat(&[&base64])));
    }

    /// [`attach`](Self::attach), for an image at a URL.
    pub fn attach_image_url(&mut self, url: &str) {
        self.add_file(File::at(Text::new(url), IMAGE));
    }

    fn add_file(&mut self, file: File<'static>) {
        let file = Content::File(file);
        let Some(turn) = self.turns.last_mut().filter(|it| it.role == Role::User) else {
            return self.turns.push(Turn::of(Role::User, file));
        };
        match turn.blocks.last_mut().map(|block| &mut block.content) {
            Some(Content::Result(result)) => result.blocks.push(file.into()),
            _ => turn.blocks.push(file.into()),
        }
    }

    /// Offers a tool whose arguments fit `schema`, which must be JSON text.
    pub fn tool(&mut self, name: &str, description: &str, schema: Vec<u8>) {
        self.tools.push(Tool {
            schema: Some(Json::Written(schema)),
            ..Tool::new(Text::new(name), Some(Text::new(description)))
        });
    }

    /// Adds the first choice of `answer` as the model's turn.
    pub fn answer(&mut self, answer: &Answer) {
        let mut contents = Vec::new();
        for part in answer.choices.iter().take(1).flat_map(|it| &it.parts) {
            let content = match (part, contents.last_mut()) {
                (Part::Signature(signature), Some(Content::Reasoning(_, slot @ None))) => {
                    *slot = Some(signature.clone());
                    continue;
                }
                (Part::Signature(it), _) => Content::Reasoning(Text::default(), Some(it.clone())),
                (Part::Reasoning(text), _) => Content::Reasoning(Text::new(text), None),
                (Part::Text(text) | Part::Commentary(text) | Part::Refusal(text), _) => {
                    Content::Text(Text::new(text))
                }
                (Part::ToolCall(call), _) => Content::Call(self.call(call)),
                _ => continue,
            };
            contents.push(content);
        }
        let blocks = contents.into_iter().map(Into::into).collect();
        self.turns.push(Turn::new(Role::Assistant, blocks));
    }

    fn call(&mut self, call: &ToolCall) -> Call<'static> {
        let mut id = call.id.clone();
        if id.is_empty() {
            id = format!("call_{}_{}", self.turns.len(), self.unnamed_calls.len());
            self.unnamed_calls
                .push_back((call.name.clone(), id.clone()));
        }
        let arguments = Text::new(&call.arguments);
        Call {
            id: Text::new(&id),
            name: Text::new(&call.name),
            namespace: None,
            arguments: if call.freeform {
                Arguments::FreeText(arguments)
            } else {
                Arguments::Encoded(arguments)
            },
        }
    }

    /// Adds what a tool gave for `call`.
    pub fn result(&mut self, call: &ToolCall, text: &str, is_error: bool) {
        let is_this = |(name, _): &(String, String)| call.id.is_empty() && *name == call.name;
        let at = self.unnamed_calls.iter().position(is_this);
        let given = at.and_then(|at| self.unnamed_calls.remove(at));
        let result = Content::Result(ToolResult {
            id: Text::new(given.as_ref().map_or(&call.id, |(_, id)| id)),
            name: Text::new(&call.name),
            blocks: vec![Content::Text(Text::new(text)).into()],
            is_error,
        });
        // The results of one turn stay together, so that their files follow the last of them.
        match self.turns.last_mut().filter(|turn| turn.has_result()) {
            Some(turn) => turn.blocks.push(result.into()),
            None => self.turns.push(Turn::of(Role::User, result)),
        }
    }

    /// Adds the turns and tools to a chat request, after those that it has.
    pub fn write(&self, request: &mut Object) {
        // All signatures go in. Each is taken out again on the way to a route that did not make it.
        let keeps_all = Profile::default().accepts(["reasoning_details"]);
        let facts = Facts::default().and(&keeps_all);
        let mut messages = existing(request, "messages");
        let mut tools = existing(request, "tools");
        for turn in &self.turns {
            chat::request::write::turn(turn, &facts, &mut messages);
        }
        for tool in &self.tools {
            tools.push(chat::request::write::tool(tool, false));
        }
        for (name, list) in [("messages", messages), ("tools", tools)] {
            if !list.is_empty() {
                request.set_raw(name, list.finish().into());
            }
        }
    }
}

fn existing(request: &Object, name: &str) -> List {
    let items = request.value(name).elements();
    items.into_iter().map(Json::Read).collect()
}
