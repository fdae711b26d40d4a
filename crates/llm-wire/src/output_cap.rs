//! Reads and lowers the cap that a request puts on its output.

use crate::json::{Object, Raw};

/// Where one JSON object states the cap.
pub(crate) struct CapMembers {
    /// The names of the cap on each choice. A server may honour any of them.
    pub(crate) caps: &'static [&'static str],
    /// The names of the number of choices.
    pub(crate) counts: &'static [&'static str],
}

impl CapMembers {
    /// The most tokens that all the choices together may have; `None` if there is no cap.
    pub(crate) fn read(&self, object: &Object) -> Option<u64> {
        let stated = self
            .caps
            .iter()
            .filter_map(|name| number(object.value(name)));
        let each = stated.map(limit).max().filter(|each| *each < u64::MAX)?;
        Some(each.saturating_mul(self.choices(object)))
    }

    /// Lowers the stated caps so that all the choices fit in `total`. Returns the new cap if there was one to lower.
    pub(crate) fn lower(&self, object: &mut Object, total: u64) -> Option<u64> {
        let each = (total / self.choices(object)).max(1);
        let mut lowered = None;
        for name in self.caps {
            if number(object.value(name)).is_some_and(|cap| limit(cap) > each) {
                object.set(name, &each);
                lowered = Some(each);
            }
        }
        lowered
    }

    fn choices(&self, object: &Object) -> u64 {
        let counts = self
            .counts
            .iter()
            .filter_map(|name| number(object.value(name)));
        counts.fold(1.0, f64::max) as u64
    }
}

/// Keeps the thinking budget, which goes by one of `names`, below `cap`, and leaves room for an answer.
pub(crate) fn lower_thinking_budget(thinking: &mut Object, names: &[&str], cap: u64) {
    const LEAST: u64 = 1024;
    for name in names {
        if number(thinking.value(name)).is_some_and(|budget| budget >= cap as f64) {
            thinking.set(name, &(cap - cap / 4).max(LEAST));
        }
    }
}

/// Has `edit` change the member `name`, if that is an object.
pub(crate) fn edit_member<T>(
    object: &mut Object,
    name: &str,
    edit: impl FnOnce(&mut Object) -> T,
) -> Option<T> {
    let mut member = Object::parse(&object.shared(name)?).ok()?;
    let result = edit(&mut member);
    object.set_raw(name, member.to_bytes());
    Some(result)
}

/// A number as lenient servers take it: `16000`, `1.6e4` or `"16000"`.
fn number(value: Raw<'_>) -> Option<f64> {
    value.text_or_json().trim().parse().ok()
}

/// Local servers take a negative cap for none at all.
fn limit(cap: f64) -> u64 {
    if cap < 0.0 {
        u64::MAX
    } else {
        cap.ceil() as u64
    }
}
