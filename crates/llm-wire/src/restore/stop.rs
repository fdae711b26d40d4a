//! Ends the text at a stop sequence, for a route that cannot.

use crate::{Choice, answer::Delta};

pub(super) struct StopFinder {
    sequences: Vec<String>,
    /// The end of the text so far, in which a sequence may have begun.
    held: String,
}

impl StopFinder {
    pub(super) fn new(mut sequences: Vec<String>) -> Self {
        sequences.retain(|sequence| !sequence.is_empty());
        Self {
            sequences,
            held: String::new(),
        }
    }

    /// Adds `text` to `choice`, up to the sequence that a model would have completed first.
    pub(super) fn push(&mut self, text: &str, choice: &mut Choice) {
        if choice.stop_sequence.is_some() {
            return;
        }
        self.held.push_str(text);
        let matches = self
            .sequences
            .iter()
            .filter_map(|sequence| Some((self.held.find(sequence)?, sequence)));
        if let Some((start, sequence)) = matches.min_by_key(|(at, it)| (at + it.len(), *at)) {
            self.held.truncate(start);
            choice.apply(Delta::StopSequence(sequence));
            return self.flush(choice);
        }
        let longest = self.sequences.iter().map(String::len).max().unwrap_or(1);
        let mut certain = self.held.len().saturating_sub(longest - 1);
        while !self.held.is_char_boundary(certain) {
            certain -= 1;
        }
        self.release(certain, choice);
    }

    /// Ends a run of text.
    pub(super) fn flush(&mut self, choice: &mut Choice) {
        self.release(self.held.len(), choice);
    }

    fn release(&mut self, bytes: usize, choice: &mut Choice) {
        if bytes > 0 {
            choice.apply(Delta::Text(self.held.drain(..bytes).as_str()));
        }
    }
}
