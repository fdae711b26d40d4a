//! What a request loses on its way to a route.

use std::{cell::RefCell, fmt::Display};

use llm_core::{Failure, Kind};

/// The names go into a header and a log line, so a request cannot add any number of them.
const MAX_NAMES: usize = 32;

/// The most turns, blocks and tools that are read. Each takes far more memory than the few bytes that can write one.
const MAX_ITEMS: usize = 200_000;

/// Readers and writers never fail: they note here what they could not carry, and go on. So the same reader
/// serves an edit, which needs only the turns, and a translation, which then asks for the [`verdict`](Self::verdict).
#[derive(Default)]
pub(crate) struct Losses(RefCell<Noted>);

#[derive(Default)]
struct Noted {
    names: Vec<String>,
    first_hint: Option<String>,
    obstacle: Option<String>,
    items: usize,
}

impl Losses {
    /// Notes a member or a hosted tool that is left out. Strict translation refuses that.
    pub(crate) fn leave_out(&self, name: impl Display) {
        self.0
            .borrow_mut()
            .first_hint
            .get_or_insert_with(|| name.to_string());
        self.stand_in(name);
    }

    /// Notes something that reaches the route in a weaker form, such as history that it cannot hold.
    pub(crate) fn stand_in(&self, name: impl Display) {
        let names = &mut self.0.borrow_mut().names;
        if names.len() == MAX_NAMES {
            return;
        }
        let name = name.to_string();
        if !names.contains(&name) {
            names.push(name);
        }
    }

    /// Notes something without which the answer would be to another question.
    pub(crate) fn refuse(&self, what: impl Display) {
        self.0
            .borrow_mut()
            .obstacle
            .get_or_insert_with(|| what.to_string());
    }

    /// Counts an item of a list. Returns whether it may still be read.
    pub(crate) fn admits_item(&self) -> bool {
        self.0.borrow_mut().items += 1;
        if !self.is_all_read() {
            self.refuse(format_args!(
                "more than {MAX_ITEMS} turns, blocks and tools"
            ));
        }
        self.is_all_read()
    }

    pub(crate) fn is_all_read(&self) -> bool {
        self.0.borrow().items <= MAX_ITEMS
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.borrow().names.clone()
    }

    /// Whether the request may be sent with these losses.
    pub(crate) fn verdict(&self, strict: bool) -> Result<(), Failure> {
        let noted = self.0.borrow();
        let cause = match (&noted.obstacle, &noted.first_hint) {
            (Some(obstacle), _) => format!("the route cannot express {obstacle}"),
            (None, Some(hint)) if strict => {
                format!("translation is strict, and would leave out `{hint}`")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(Kind::Unsupported, cause))
    }
}

/// The caller's word if it is a mere name. Names are logged, so free text stays out of them.
pub(crate) fn identifier(word: &str) -> &str {
    let is_name = (1..=48).contains(&word.len())
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    if is_name { word } else { "?" }
}
