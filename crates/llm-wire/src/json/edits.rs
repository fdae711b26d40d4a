//! Changes to JSON text that leave every other byte as it was written.

use std::ops::Range;

use super::{
    Object, Raw, Scanner, compose::WriteJson, raw::USUAL_MEMBERS, verbatim::Json, watched::Watched,
    write_string,
};

pub(crate) type Entries<'a> = Vec<(std::borrow::Cow<'a, str>, Raw<'a>)>;

impl<'a> Raw<'a> {
    /// The member `name`; absent if this is no object, or the member is `null`.
    pub(crate) fn field(self, name: &str) -> Self {
        let mut found = Self::default();
        self.visit_members(|key, value| {
            if key == name {
                found = value.unless_null();
            }
        });
        found
    }

    /// Whether it has a member `name`, even one that is `null`.
    pub(crate) fn has(self, name: &str) -> bool {
        let mut is_found = false;
        self.visit_members(|key, _| is_found |= key == name);
        is_found
    }

    pub(crate) fn is_present(self) -> bool {
        !self.0.is_empty()
    }

    /// Gives each item of a list with its members, in one pass. Any other value stands for a list of one.
    pub(crate) fn visit_entries(self, mut visit: impl FnMut(Self, Entries<'a>)) {
        if !self.0.starts_with('[') {
            if self.is_present() {
                visit(self, self.members().unwrap_or_default());
            }
            return;
        }
        let item = |scanner: &mut Scanner<'a>, at| {
            if scanner.byte(at) != Some(b'{') {
                return scanner.raw(at, |item| visit(item, Vec::new()));
            }
            let mut members = Vec::with_capacity(USUAL_MEMBERS);
            let end = scanner.members(at, |name, value| members.push((name, value)))?;
            visit(Self(&self.0[at..end]), members);
            Ok(end)
        };
        Scanner::rerun(self, |scanner, at| scanner.list(at, item));
    }
}

enum Change {
    Replace(Vec<u8>),
    Remove,
    Rename(&'static str),
    /// Goes before the value.
    Prefix(&'static str),
    /// Goes after the value.
    Suffix(&'static str),
    /// A new first item of a list.
    Prepend(Vec<u8>),
    /// A new last member of an object.
    Append(Vec<u8>),
}

/// Changes to values that are slices of one text. A change within a value that goes is skipped, and so is a
/// change to an absent value.
#[derive(Default)]
pub(crate) struct Edits(Vec<(Range<usize>, Change)>);

fn addresses(bytes: &[u8]) -> Range<usize> {
    let start = bytes.as_ptr().addr();
    start..start + bytes.len()
}

impl Edits {
    fn change(&mut self, value: Raw<'_>, change: Change) {
        if value.is_present() {
            self.0.push((addresses(value.0.as_bytes()), change));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn replace(&mut self, value: Raw<'_>, with: impl WriteJson) {
        self.change(value, Change::Replace(with.to_json()));
    }

    /// Removes an item from its list, or a member, whose name must hold no quote, from its object.
    pub(crate) fn remove(&mut self, value: Raw<'_>) {
        self.change(value, Change::Remove);
    }

    /// Renames the nested member that has this value.
    pub(crate) fn rename(&mut self, value: Raw<'_>, name: &'static str) {
        self.change(value, Change::Rename(name));
    }

    pub(crate) fn wrap(&mut self, value: Raw<'_>, before: &'static str, after: &'static str) {
        self.change(value, Change::Prefix(before));
        self.change(value, Change::Suffix(after));
    }

    pub(crate) fn prepend(&mut self, list: Raw<'_>, item: impl WriteJson) {
        if list.0.starts_with('[') {
            self.change(list, Change::Prepend(item.to_json()));
        }
    }

    /// Adds a member that `object` does not have.
    pub(crate) fn append(&mut self, object: Raw<'_>, name: &str, value: impl WriteJson) {
        let mut member = Vec::new();
        write_string(&mut member, name);
        member.push(b':');
        value.write(&mut member);
        if object.0.starts_with('{') {
            self.change(object, Change::Append(member));
        }
    }

    /// Sets a member of `object` whose present value, if it has one, is `old`.
    pub(crate) fn set(&mut self, object: Raw<'_>, name: &str, old: Raw<'_>, new: impl WriteJson) {
        if old.is_present() {
            self.replace(old, new);
        } else {
            self.append(object, name, new);
        }
    }

    /// `value` with the changes made.
    pub(crate) fn apply<'a>(&self, value: Raw<'a>) -> Json<'a> {
        self.splice(value.0.as_bytes())
            .map_or(Json::Read(value), Json::Written)
    }

    /// A request with the changes made to the values of its members.
    pub(crate) fn apply_to_request(&self, request: &Object) -> Object {
        let mut edited = request.clone();
        // Only what the changes add is scanned, not the values that they are made to.
        let added = self.0.iter().map(|(_, change)| change.watched());
        let added = added.fold(Watched::default(), Watched::and);
        for (name, value) in request.members() {
            match self.splice(value) {
                Some(json) if json.is_empty() => edited.remove(&String::from_utf8_lossy(name)),
                Some(json) => {
                    edited.set_scanned(&String::from_utf8_lossy(name), json.into(), added)
                }
                None => {}
            }
        }
        edited
    }

    /// `None` if no change falls within `text`.
    fn splice(&self, text: &[u8]) -> Option<Vec<u8>> {
        let all = addresses(text);
        let within = self.0.iter().filter(|(at, _)| all.contains(&at.start));
        let mut changes: Vec<_> = within
            .map(|(at, change)| {
                let value = at.start - all.start..at.end - all.start;
                (change.place(text, value), change)
            })
            .collect();
        if changes.is_empty() {
            return None;
        }
        changes.sort_by_key(|(place, _)| (place.start, !place.is_empty()));

        let mut out = Vec::with_capacity(text.len() + 64);
        let mut copied = 0;
        for (place, change) in changes {
            if place.start < copied {
                continue;
            }
            out.extend_from_slice(&text[copied..place.start]);
            copied = text.len() - change.write(&mut out, &text[place.end..]).len();
        }
        out.extend_from_slice(&text[copied..]);
        Some(out)
    }
}

impl Change {
    /// What there is to see in the text that it adds.
    fn watched(&self) -> Watched {
        match self {
            Self::Remove => Watched::default(),
            Self::Replace(json) | Self::Prepend(json) => Watched::of(json),
            Self::Append(member) => Watched::of(&[b"{", &member[..], b"}"].concat()),
            Self::Rename(_) | Self::Prefix(_) | Self::Suffix(_) => Watched::ALL,
        }
    }

    /// The bytes of `text` that it replaces, given those of the value that it is about.
    fn place(&self, text: &[u8], value: Range<usize>) -> Range<usize> {
        let empty_at = |at| at..at;
        let name = || {
            let name = text[..value.start].trim_ascii_end().strip_suffix(b":")?;
            let name = name.trim_ascii_end().strip_suffix(b"\"")?;
            Some(memchr::memrchr(b'"', name)?..name.len() + 1)
        };
        match self {
            Self::Replace(_) => value,
            Self::Remove => name().map_or(value.start, |name| name.start)..value.end,
            Self::Rename(_) => name().unwrap_or(empty_at(value.start)),
            Self::Prefix(_) => empty_at(value.start),
            Self::Suffix(_) => empty_at(value.end),
            Self::Prepend(_) => empty_at(value.start + 1),
            Self::Append(_) => empty_at(value.end - 1),
        }
    }

    /// Writes the change and mends the commas around it. Returns what is left of `rest` to copy.
    fn write<'t>(&self, out: &mut Vec<u8>, rest: &'t [u8]) -> &'t [u8] {
        match self {
            Self::Replace(json) => out.extend_from_slice(json),
            Self::Rename(name) => write_string(out, name),
            Self::Prefix(json) | Self::Suffix(json) => out.extend_from_slice(json.as_bytes()),
            Self::Prepend(item) => {
                out.extend_from_slice(item);
                if !rest.trim_ascii_start().starts_with(b"]") {
                    out.push(b',');
                }
            }
            Self::Append(member) => {
                if !out.trim_ascii_end().ends_with(b"{") {
                    out.push(b',');
                }
                out.extend_from_slice(member);
            }
            Self::Remove => {
                if let Some(after_comma) = rest.trim_ascii_start().strip_prefix(b",") {
                    return after_comma;
                }
                if let Some(before_comma) = out.trim_ascii_end().strip_suffix(b",") {
                    out.truncate(before_comma.len());
                }
            }
        }
        rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(json: &str, edit: impl FnOnce(Raw<'_>, &mut Edits)) -> String {
        let raw = Raw::parse(json).unwrap();
        let mut edits = Edits::default();
        edit(raw, &mut edits);
        edits.apply(raw).raw().json().replace(' ', "")
    }

    #[test]
    fn any_set_of_members_can_go_while_another_is_added() {
        let names = ["a", "b", "c"];
        for set in 0..8 {
            let goes = |at: &usize| set >> at & 1 == 1;
            let json = edited(r#"{ "a" : 1 , "b":1,"c": 1 }"#, |raw, edits| {
                for at in (0..3).filter(goes) {
                    edits.remove(raw.field(names[at]));
                }
                edits.append(raw, "d", 1);
            });
            let kept = (0..3).filter(|at| !goes(at)).map(|at| names[at]);
            let members: Vec<_> = kept.chain(["d"]).map(|it| format!("\"{it}\":1")).collect();
            assert_eq!(json, format!("{{{}}}", members.join(",")));
        }
    }

    #[test]
    fn a_change_within_a_removed_value_is_skipped() {
        let json = edited(r#"[{"a":1},{"a":2}]"#, |raw, edits| {
            let items = raw.elements();
            for item in &items {
                edits.rename(item.field("a"), "b");
                edits.wrap(item.field("a"), "[", "]");
            }
            edits.remove(items[1]);
            edits.prepend(raw, 0);
        });
        assert_eq!(json, r#"[0,{"b":[1]}]"#);
    }
}
