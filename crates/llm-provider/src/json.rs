//! JSON that is read only as deep as it is edited, so that order and numbers stay as they were written.

use std::borrow::Cow;

use llm_wire::json::{self, Object, Raw};

pub(crate) type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

#[derive(Clone, Default)]
pub(crate) enum Json<'a> {
    /// An object leaves out a member with this value.
    #[default]
    Absent,
    Raw(Raw<'a>),
    /// JSON text that has been written already.
    Written(Vec<u8>),
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Members<'a>),
}

/// An object with these members, less the absent ones.
macro_rules! object {
    ($($name:tt: $value:expr),* $(,)?) => {
        $crate::json::Json::Object(vec![$(($name.into(), $value.into())),*])
    };
}

pub(crate) use object;

impl<'a> Json<'a> {
    /// The JSON text, which is expected to take about `size` bytes.
    pub(crate) fn to_bytes(&self, size: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(size);
        self.write(&mut out);
        out
    }

    /// The members of this object, in about `size` bytes.
    pub(crate) fn into_object(mut self, size: usize) -> Object {
        Object::of_members(
            size,
            self.members()
                .into_iter()
                .flat_map(|members| present(members)),
            Self::write,
        )
    }

    /// A list whose items are written as they are made, so that a long one is never a tree.
    pub(crate) fn long_list<E>(items: impl Iterator<Item = Result<Self, E>>) -> Result<Self, E> {
        let (mut out, mut error) = (Vec::new(), None);
        let items = items.map_while(|item| item.map_err(|it| error = Some(it)).ok());
        write_between(&mut out, *b"[]", items, |item, out| item.write(out));
        error.map_or(Ok(Self::Written(out)), Err)
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Absent => json::write(out, &()),
            Self::Raw(raw) => out.extend_from_slice(raw.json().as_bytes()),
            Self::Written(json) => out.extend_from_slice(json),
            Self::Bool(flag) => json::write(out, flag),
            Self::Integer(number) => json::write(out, number),
            Self::Float(number) => json::write(out, number),
            Self::Text(text) => json::write_string(out, &**text),
            Self::List(items) => write_between(out, *b"[]", items, Self::write),
            Self::Object(members) => {
                write_between(out, *b"{}", present(members), |(name, value), out| {
                    json::write_string(out, name);
                    out.push(b':');
                    value.write(out);
                });
            }
        }
    }

    /// This value, or absent if it is a list or an object with nothing in it.
    pub(crate) fn unless_empty(self) -> Self {
        match &self {
            Self::List(items) if items.is_empty() => Self::Absent,
            Self::Object(members) if members.iter().all(|(_, it)| matches!(it, Self::Absent)) => {
                Self::Absent
            }
            _ => self,
        }
    }

    pub(crate) fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Raw(raw) = *self {
            *self = raw.items()?.into_iter().collect();
        }
        if let Self::List(items) = self {
            Some(items)
        } else {
            None
        }
    }

    pub(crate) fn members(&mut self) -> Option<&mut Members<'a>> {
        if let Self::Raw(raw) = *self {
            *self = Self::Object(
                raw.members()?
                    .into_iter()
                    .map(|(name, value)| (name, value.into()))
                    .collect(),
            );
        }
        if let Self::Object(members) = self {
            Some(members)
        } else {
            None
        }
    }

    pub(crate) fn member(&mut self, name: &str) -> Option<&mut Self> {
        self.members()?
            .iter_mut()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    /// A member that has not been edited.
    pub(crate) fn raw(&mut self, name: &str) -> Raw<'a> {
        if let Some(Self::Raw(raw)) = self.member(name) {
            *raw
        } else {
            Raw::default()
        }
    }

    /// Whether the member `name` is the string `value`.
    pub(crate) fn says(&mut self, name: &str, value: &str) -> bool {
        self.raw(name).text() == value
    }

    /// Sets a member of an object, in place if it exists.
    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<Self>) {
        let value = value.into();
        if let Some(member) = self.member(name) {
            *member = value;
        } else if let Some(members) = self.members().filter(|_| !matches!(value, Self::Absent)) {
            members.push((name.into(), value));
        }
    }
}

fn present<'a, 'b>(members: &'b Members<'a>) -> impl Iterator<Item = (&'b [u8], &'b Json<'a>)> {
    members
        .iter()
        .filter(|(_, value)| !matches!(value, Json::Absent))
        .map(|(name, value)| (name.as_bytes(), value))
}

fn write_between<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

macro_rules! json_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

json_from!(Raw<'a> => Raw, bool => Bool, i32 => Integer, u32 => Integer, f64 => Float, Vec<Json<'a>> => List);
json_from!(&'a str => Text, String => Text, Cow<'a, str> => Text);

impl<'a> From<&'a Cow<'_, str>> for Json<'a> {
    fn from(text: &'a Cow<'_, str>) -> Self {
        Self::Text(Cow::Borrowed(text))
    }
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<'a, T: Into<Json<'a>>> FromIterator<T> for Json<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
