//! JSON that is read only as deep as it is edited, so that order and numbers stay as they were written.

use std::{borrow::Cow, fmt};

use llm_core::json::Text;
use serde::{
    Deserialize, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

pub(crate) type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

#[derive(Clone, Default, Serialize)]
#[serde(untagged)]
pub(crate) enum Json<'a> {
    /// An object leaves out a member with this value.
    #[default]
    Absent,
    Raw(&'a RawValue),
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    #[serde(serialize_with = "write_members")]
    Object(Members<'a>),
}

/// An object with these members, less the absent ones.
macro_rules! object {
    ($($name:tt: $value:expr),* $(,)?) => {
        $crate::json::Json::Object(vec![$(($name.into(), $value.into())),*])
    };
}

pub(crate) use object;

fn write_members<S: Serializer>(members: &Members<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    let present = members.iter().filter(|(_, value)| !matches!(value, Json::Absent));
    serializer.collect_map(present.map(|(name, value)| (name, value)))
}

impl<'a> Json<'a> {
    /// Absent unless `json` is JSON.
    pub(crate) fn parse(json: &'a [u8]) -> Self {
        serde_json::from_slice(json).map_or(Self::Absent, Self::Raw)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        llm_core::json::to_bytes(self)
    }

    /// This value, or absent if it is a list or an object with nothing in it.
    pub(crate) fn unless_empty(self) -> Self {
        match &self {
            Self::List(items) if items.is_empty() => Self::Absent,
            Self::Object(members) if members.iter().all(|(_, it)| matches!(it, Self::Absent)) => Self::Absent,
            _ => self,
        }
    }

    pub(crate) fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Raw(raw) = *self {
            *self = read::<Vec<&RawValue>>(raw)?.into_iter().collect();
        }
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub(crate) fn members(&mut self) -> Option<&mut Members<'a>> {
        if let Self::Raw(raw) = *self {
            let Entries(entries) = read(raw)?;
            *self = Self::Object(entries.into_iter().map(|(name, value)| (name, value.into())).collect());
        }
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    pub(crate) fn member(&mut self, name: &str) -> Option<&mut Self> {
        self.members()?.iter_mut().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// A member that has not been edited, as a `T`.
    pub(crate) fn get<T: Deserialize<'a>>(&mut self, name: &str) -> Option<T> {
        if let Self::Raw(raw) = self.member(name)? { read(raw) } else { None }
    }

    /// Whether the member `name` is the string `value`.
    pub(crate) fn says(&mut self, name: &str, value: &str) -> bool {
        self.get::<Text>(name).is_some_and(|text| *text == *value)
    }

    /// Sets a member of an object, in place if it exists.
    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<Self>) {
        if let Some(member) = self.member(name) {
            *member = value.into();
        } else if let Some(members) = self.members() {
            members.push((name.into(), value.into()));
        }
    }
}

/// `raw` as a `T`; `None` if it is something else.
pub(crate) fn read<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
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

json_from!(&'a RawValue => Raw, bool => Bool, i32 => Integer, u32 => Integer, f64 => Float, Vec<Json<'a>> => List);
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

/// An object's members, in order and unread.
pub(crate) struct Entries<'a>(pub(crate) Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}
