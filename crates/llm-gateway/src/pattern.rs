//! Policy names with wildcards.

/// A model's name reaches logs and providers' URLs, so a pattern matches only names of a sane length.
const MAX_NAME_BYTES: usize = 256;

/// The policy names that have a `*`, the longest first.
pub(crate) struct Patterns(Vec<String>);

impl Patterns {
    pub(crate) fn among<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        let mut patterns: Vec<_> = names.filter(|name| is_pattern(name)).cloned().collect();
        patterns.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        Self(patterns)
    }

    /// The longest pattern that matches `model`.
    pub(crate) fn find(&self, model: &str) -> Option<&str> {
        if model.is_empty() || model.len() > MAX_NAME_BYTES || model.contains(char::is_control) {
            return None;
        }
        let found = self.0.iter().find(|pattern| matches(pattern, model));
        found.map(String::as_str)
    }
}

pub(crate) fn is_pattern(name: &str) -> bool {
    name.contains('*')
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let prefix = pieces.next().unwrap_or_default();
    let suffix = pieces.next_back().unwrap_or_default();
    let middle = name
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_suffix(suffix));
    let Some(middle) = middle else {
        return false;
    };
    pieces
        .try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_matching_pattern_wins() {
        let names = ["*", "gpt-*", "gpt-*-mini", "*-mini", "a*b*b", "exact"].map(String::from);
        let patterns = Patterns::among(names.iter());
        for (model, expected) in [
            ("gpt-7", "gpt-*"),
            ("gpt-", "gpt-*"),
            ("gpt-7-mini", "gpt-*-mini"),
            ("gpt-mini", "*-mini"),
            ("GPT-7", "*"),
            ("abb", "a*b*b"),
            ("ab", "*"),
            ("exact", "*"),
        ] {
            assert_eq!(patterns.find(model), Some(expected), "{model}");
        }
        for model in ["", "gpt-\n", &"x".repeat(MAX_NAME_BYTES + 1)] {
            assert_eq!(patterns.find(model), None, "{model}");
        }
    }
}
