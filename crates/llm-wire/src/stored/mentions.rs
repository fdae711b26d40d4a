//! Finds the ids in a request or an answer, in one pass.

use std::{borrow::Cow, ops::Range};

use super::{
    Role,
    names::{self, Zone},
};
use crate::{
    json::{Fault, Raw, Scanned, Scanner, fold_name},
    signed::FOREIGN_PREFIX,
};

/// A body with more cannot be vouched for.
const MAX_MENTIONS: usize = 1 << 17;

/// A value with a [`Role`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// What it stands for.
    pub role: Role,
    /// Where its JSON text lies in the body.
    pub span: Range<usize>,
}

/// The mentions in a request, in order; `None` if it cannot be read.
pub fn in_request(json: &str) -> Option<Vec<Mention>> {
    find(json, Direction::Request)
}

/// The mentions in an answer or in one event of a stream, in order; `None` if it cannot be read.
///
/// Answers repeat parts of the request. There, every id is a [`Label`](Role::Label), so that a
/// caller cannot make an id look as if the provider had handed it out.
pub fn in_answer(json: &str) -> Option<Vec<Mention>> {
    find(json, Direction::Answer)
}

/// `json` with each mention for which `edit` gives a new text replaced; `None` if there is none.
///
/// `edit` gets a string without its quotes and escapes, and any other value as it is written.
pub fn replace(
    json: &str,
    mentions: &[Mention],
    mut edit: impl FnMut(Role, &str) -> Option<String>,
) -> Option<String> {
    let mut edited = String::new();
    let mut copied = 0;
    for Mention { role, span } in mentions {
        let value = Raw::parse(&json[span.clone()]).unwrap_or_default();
        if let Some(new) = edit(*role, &value.text_or_json()).filter(|_| value.is_text()) {
            edited.push_str(&json[copied..span.start]);
            edited.push_str(&serde_json::Value::from(new).to_string());
            copied = span.end;
        }
    }
    (copied > 0).then(|| edited + &json[copied..])
}

fn find(text: &str, direction: Direction) -> Option<Vec<Mention>> {
    let mut finder = Finder {
        direction,
        found: Vec::new(),
    };
    let root = Place {
        name: "",
        parent: "",
        zone: Zone::Settings,
        level: Level::Root,
    };
    Scanner::run(text, |scanner, at| finder.value(scanner, at, &root)).ok()?;
    finder.found.sort_by_key(|mention| mention.span.start);
    Some(finder.found)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Request,
    Answer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    /// The request or the answer itself.
    Root,
    /// An item of a Responses conversation.
    Item,
    Nested,
}

/// Where a value stands. The items of a list stand where the list does.
struct Place<'p> {
    name: &'p str,
    parent: &'p str,
    zone: Zone,
    level: Level,
}

/// What an object has said of itself. A repeated member counts each time, since servers differ in
/// which copy they read.
#[derive(Default)]
struct Traits {
    has_role_or_call: bool,
    has_content: bool,
    is_encrypted: bool,
    is_unencrypted: bool,
    is_translated: bool,
    is_reasoning: bool,
    is_reference: bool,
    is_function: bool,
    is_other_type: bool,
}

impl Traits {
    const MEMBERS: [&str; 4] = ["type", "role", "callid", "encryptedcontent"];

    fn note(&mut self, name: &str, value: Raw<'_>) {
        match name {
            "type" => {
                let kind = value.text();
                let is_function = matches!(&*kind, "function" | "tool_search");
                self.is_function |= is_function;
                self.is_other_type |= !is_function;
                self.is_reasoning |= kind == "reasoning";
                self.is_reference |= kind.ends_with("reference") || kind == "image_generation_call";
            }
            "encryptedcontent" if value.is_said() => {
                self.is_encrypted = true;
                self.is_translated |= is_translated(value);
            }
            "encryptedcontent" => self.is_unencrypted = true,
            _ => self.has_role_or_call |= value.is_said(),
        }
    }

    /// A provider looks an item up by its id unless the item is a turn in full. Any other object
    /// is taken to be there in full if it has more than an id and a type.
    fn role_of_id(&self, place: &Place<'_>) -> Role {
        if self.is_reference || names::holds_stored(place.name) {
            return Role::Stored;
        }
        if place.level != Level::Item {
            let is_in_full = self.has_content || self.has_role_or_call || self.is_encrypted;
            return if is_in_full || place.name == "toolcalls" {
                Role::Label
            } else {
                Role::Stored
            };
        }
        if self.is_encrypted && !self.is_unencrypted {
            return if self.is_translated {
                Role::Item
            } else {
                Role::EncryptedItem
            };
        }
        if self.has_role_or_call && !self.is_reasoning {
            return Role::Item;
        }
        if self.has_content {
            Role::PartialItem
        } else {
            Role::Stored
        }
    }
}

/// Whether encrypted content is another API's reasoning, which translation has wrapped. Any route
/// can take that.
fn is_translated(content: Raw<'_>) -> bool {
    content
        .json()
        .trim_start_matches('"')
        .starts_with(FOREIGN_PREFIX)
}

struct Finder {
    direction: Direction,
    found: Vec<Mention>,
}

impl Finder {
    fn value(&mut self, scanner: &mut Scanner<'_>, at: usize, place: &Place<'_>) -> Scanned {
        match scanner.byte(at) {
            Some(b'{') => self.object(scanner, at, place),
            Some(b'[') => scanner.list(at, |scanner, at| self.value(scanner, at, place)),
            _ => self.scalar(scanner, at, place),
        }
    }

    fn scalar(&mut self, scanner: &mut Scanner<'_>, at: usize, place: &Place<'_>) -> Scanned {
        let (value, end) = raw(scanner, at)?;
        let Place {
            name, parent, zone, ..
        } = *place;
        let role = if !value.is_said() || value.is_true() {
            None
        } else if !value.is_text() {
            names::of_number(name, parent, zone)
        } else if self.direction == Direction::Request {
            names::of_text(name, parent, zone, value)
        } else if zone == Zone::Conversation {
            // A model can be told to write any address, so only the name may make an id.
            names::of_name(name, parent)
        } else {
            names::of_name(name, parent).map(|_| Role::Label)
        };
        let role = role.filter(|role| *role != Role::Encrypted || !is_translated(value));
        role.map_or(Ok(end), |role| self.add(role, at..end))
    }

    fn object(&mut self, scanner: &mut Scanner<'_>, at: usize, place: &Place<'_>) -> Scanned {
        let mut traits = Traits::default();
        // What these members mean depends on their siblings, which may come after them.
        let mut ids = Vec::new();
        let mut parameters = Vec::new();
        let end = scanner.object(at, |scanner, name, at| {
            match &*folded(scanner.name(name)) {
                "id" if place.zone == Zone::Conversation => ids.push(at),
                "parameters" => parameters.push(at),
                name => {
                    if Traits::MEMBERS.contains(&name) {
                        traits.note(name, raw(scanner, at)?.0);
                    } else {
                        traits.has_content = true;
                    }
                    return self.member(scanner, at, name, place);
                }
            }
            scanner.skip(at)
        })?;
        for at in ids {
            let (id, end) = raw(scanner, at)?;
            if id.is_said() {
                self.add(traits.role_of_id(place), at..end)?;
            }
        }
        // A function's parameters are a schema. Those of a hosted tool are its settings.
        let is_function = (traits.is_function && !traits.is_other_type)
            || matches!(
                place.name,
                "function" | "functions" | "functiondeclarations"
            );
        for at in parameters.into_iter().filter(|_| !is_function) {
            self.member(scanner, at, "parameters", place)?;
        }
        Ok(end)
    }

    /// Scans the value of the member `name` of the object at `owner`.
    fn member(
        &mut self,
        scanner: &mut Scanner<'_>,
        at: usize,
        name: &str,
        owner: &Place<'_>,
    ) -> Scanned {
        if let Some(role) = self.role_of_whole_member(name, owner) {
            let (value, end) = raw(scanner, at)?;
            return if value.is_said() {
                self.add(role, at..end)
            } else {
                Ok(end)
            };
        }
        let is_own_model = owner.level == Level::Root && name == "model";
        if is_own_model || names::is_callers_data(name, owner.zone) {
            return scanner.skip(at);
        }
        let (zone, level) = self.enter(name, owner);
        let place = Place {
            name,
            parent: owner.name,
            zone,
            level,
        };
        self.value(scanner, at, &place)
    }

    /// The role that a member has whatever is inside it.
    fn role_of_whole_member(&self, name: &str, owner: &Place<'_>) -> Option<Role> {
        match (self.direction, name) {
            _ if owner.level != Level::Root => None,
            (Direction::Answer, "id") => Some(Role::Answer),
            // A response in the background is stored itself, and is billed where no caller sees it.
            (Direction::Request, "background") => Some(Role::Stored),
            _ => None,
        }
    }

    fn enter(&self, name: &str, owner: &Place<'_>) -> (Zone, Level) {
        let is_root = owner.level == Level::Root;
        match (self.direction, name) {
            (Direction::Request, "generatecontentrequest")
            | (Direction::Answer, "message" | "response")
                if is_root =>
            {
                (Zone::Settings, Level::Root)
            }
            (Direction::Request, "input" | "instructions")
            | (Direction::Answer, "item" | "output")
                if is_root =>
            {
                (Zone::Conversation, Level::Item)
            }
            (
                Direction::Request,
                "contents" | "messages" | "prediction" | "system" | "systeminstruction",
            )
            | (
                Direction::Answer,
                "annotation" | "candidates" | "choices" | "container" | "content" | "contentblock"
                | "delta" | "part" | "stopdetails",
            ) if is_root => (Zone::Conversation, Level::Nested),
            // Tools can be declared in the conversation too.
            (_, "tool" | "tools") => (Zone::Settings, Level::Nested),
            _ => (owner.zone, Level::Nested),
        }
    }

    fn add(&mut self, role: Role, span: Range<usize>) -> Scanned {
        if self.found.len() == MAX_MENTIONS {
            return Err(Fault::Refused);
        }
        let end = span.end;
        self.found.push(Mention { role, span });
        Ok(end)
    }
}

/// Most names are one word in lower case, and need no copy.
fn folded(name: Cow<'_, str>) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return name;
    }
    let mut folded = String::with_capacity(name.len());
    folded.extend(fold_name(name.as_bytes()).map(char::from));
    folded.into()
}

fn raw<'a>(scanner: &mut Scanner<'a>, at: usize) -> Result<(Raw<'a>, usize), Fault> {
    let mut value = Raw::default();
    let end = scanner.raw(at, |found| value = found)?;
    Ok((value, end))
}
