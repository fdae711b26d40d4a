use std::fmt;

use bytes::Bytes;

/// What a request demands of its answer, whatever the wire. Schemas are JSON Schema text.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// The answer's text must be JSON.
    pub json: bool,
    /// The answer's text must fit this schema.
    pub schema: Option<Bytes>,
    /// The strict tools, by name, each with the schema that its arguments must fit.
    pub strict_tools: Vec<(String, Bytes)>,
    /// The answer must call a tool.
    pub tool_required: bool,
}

impl Shape {
    /// Whether the request is itself a contract, so that an answer which breaks it is an error.
    pub fn is_contract(&self) -> bool {
        self.json || !self.strict_tools.is_empty()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shape")
            .field("json", &self.json)
            .finish_non_exhaustive()
    }
}
