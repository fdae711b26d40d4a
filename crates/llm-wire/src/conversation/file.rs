//! An image, a document or another file in a conversation.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;

use crate::json::verbatim::Text;

#[derive(Clone)]
pub(crate) struct File<'a> {
    /// In lower case. It is [`IMAGE`] for an image at an address that does not tell its type.
    pub(crate) media_type: String,
    pub(crate) data: FileData<'a>,
    pub(crate) name: Option<Text<'a>>,
}

pub(crate) const IMAGE: &str = "image/*";
pub(crate) const PDF: &str = "application/pdf";

#[derive(Clone)]
pub(crate) enum FileData<'a> {
    /// In the standard alphabet, with padding.
    Base64(Text<'a>),
    Url(Text<'a>),
    Text(Text<'a>),
}

impl<'a> File<'a> {
    pub(crate) fn inline(media_type: &str, base64: Text<'a>) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default();
        let media_type = match essence.trim().to_ascii_lowercase() {
            jpeg if jpeg == "image/jpg" => "image/jpeg".into(),
            other => other,
        };
        Self {
            media_type,
            data: FileData::Base64(base64),
            name: None,
        }
    }

    /// A file in a base64 `data:` URL, or one at any other URL, which is then of `media_type`.
    pub(crate) fn at(url: Text<'a>, media_type: &str) -> Self {
        let data = url.escaped().strip_prefix("data:");
        if let Some((head, base64)) = data.and_then(|data| data.split_once(";base64,")) {
            return Self::inline(&head.replace("\\/", "/"), Text::concat(&[base64]));
        }
        Self {
            media_type: media_type.into(),
            data: FileData::Url(url),
            name: None,
        }
    }

    /// Its address, or its content as a `data:` URL.
    pub(crate) fn url(&self) -> Text<'a> {
        match &self.data {
            FileData::Base64(base64) => {
                let media_type = Text::new(&self.media_type);
                Text::concat(&["data:", media_type.escaped(), ";base64,", base64.escaped()])
            }
            FileData::Url(text) | FileData::Text(text) => text.clone(),
        }
    }

    /// Whether it is an image of a type that OpenAI and Anthropic take.
    pub(crate) fn is_common_image(&self) -> bool {
        matches!(
            &*self.media_type,
            IMAGE | "image/jpeg" | "image/png" | "image/gif" | "image/webp"
        )
    }

    /// Its content, if it is a text file.
    pub(crate) fn text(&self) -> Option<Text<'a>> {
        let is_text = self.media_type.starts_with("text/") || self.media_type == "application/json";
        match &self.data {
            FileData::Text(text) => Some(text.clone()),
            FileData::Base64(data) if is_text => {
                let bytes = BASE64_STANDARD.decode(&*data.decode()).ok()?;
                Some(Text::new(&String::from_utf8_lossy(&bytes)))
            }
            _ => None,
        }
    }

    /// Whether any provider can read it. Another address than one on the public web would reach files that are
    /// stored under the route's key, which may be another caller's.
    pub(crate) fn is_portable(&self) -> bool {
        let FileData::Url(url) = &self.data else {
            return true;
        };
        // Paths are often written with spaces and other characters that a strict parser rejects.
        let origin: String = url.decode().split_inclusive('/').take(3).collect();
        origin.parse::<Uri>().is_ok_and(|url| {
            let is_store = |host: &str| host.to_ascii_lowercase().contains("generativelanguage");
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !is_store(host))
        })
    }

    pub(crate) fn is_inline(&self) -> bool {
        matches!(self.data, FileData::Base64(_))
    }
}
