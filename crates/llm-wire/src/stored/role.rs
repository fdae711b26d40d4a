/// What a value in a request or an answer stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Something that a provider keeps, or may: a file, a response, a container, a bucket.
    Stored,
    /// Such a thing, named by an opaque token that a client may decode as Base64.
    Token,
    /// The id of a hosted tool's call or of bare reasoning, whose content a provider may look up.
    PartialItem,
    /// The id of an item that is given in full.
    Item,
    /// The id of an item whose content only its maker's account can decrypt.
    EncryptedItem,
    /// That content.
    Encrypted,
    /// The id of an answer as a whole.
    Answer,
    /// An id that reaches nothing by itself, such as a tool call's.
    Label,
    /// A model besides the one that the request is addressed to.
    Model,
}

impl Role {
    /// Whether a provider answers such a mention from what it keeps.
    pub fn reaches_stored(self) -> bool {
        matches!(self, Self::Stored | Self::Token | Self::PartialItem)
    }
}
