//! Takes JSON out of the Markdown code fence that a model put it in, while the text arrives.

use std::mem::take;

const FENCE: &str = "```";

/// A fence that does not open within this many bytes is part of the text.
const MAX_PREAMBLE: usize = 2048;

#[derive(Default)]
pub(super) struct Unfencer {
    state: State,
    /// Text that may yet turn out to be a fence, or the words before one.
    held: String,
}

#[derive(Default)]
enum State {
    #[default]
    Undecided,
    Unfenced,
    Inside,
    Closed,
}

impl Unfencer {
    /// Takes more text, and returns what can be passed on.
    pub(super) fn push(&mut self, text: &str) -> String {
        self.held.push_str(text);
        if let State::Undecided = self.state {
            self.decide();
        }
        match self.state {
            State::Undecided => String::new(),
            State::Unfenced => take(&mut self.held),
            State::Inside => self.take_json(),
            State::Closed => {
                self.held.clear();
                String::new()
            }
        }
    }

    /// Ends a run of text, and returns what was held back.
    pub(super) fn flush(&mut self) -> String {
        let held = take(&mut self.held);
        match self.state {
            State::Inside if held.contains(FENCE) => {
                self.state = State::Closed;
                String::new()
            }
            _ => held,
        }
    }

    fn decide(&mut self) {
        if starts_json(&self.held) {
            self.state = State::Unfenced;
            return;
        }
        let opening = self.held.find(FENCE).filter(|at| *at <= MAX_PREAMBLE);
        let json = opening.map(|at| {
            let rest = self.held[at..].trim_start_matches('`');
            rest.trim_start_matches(char::is_alphanumeric).trim_start()
        });
        match json {
            Some(json) if starts_json(json) => {
                self.held = json.to_owned();
                self.state = State::Inside;
            }
            Some("") if self.held.len() <= 2 * MAX_PREAMBLE => {}
            None if self.held.len() < MAX_PREAMBLE + FENCE.len() => {}
            _ => self.state = State::Unfenced,
        }
    }

    fn take_json(&mut self) -> String {
        // A JSON string cannot hold a line break, so a fence at the start of a line is the closing one.
        if let Some(end) = self.held.find("\n```") {
            self.held.truncate(end);
            self.state = State::Closed;
            return take(&mut self.held).trim_end().to_owned();
        }
        let may_close = |character: char| character == '`' || character.is_whitespace();
        let certain = self.held.trim_end_matches(may_close).len();
        self.held.drain(..certain).collect()
    }
}

fn starts_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
