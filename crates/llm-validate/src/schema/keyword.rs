//! The compiled form of a schema.

use std::{collections::HashMap, sync::Arc};

use super::{assertions::Assertions, pattern::Pattern};

/// Who wrote a schema, which decides what it may ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// The program or its configuration.
    Operator,
    /// Whoever sent the request, and so possibly an attacker.
    Caller,
}

/// The position of a subschema in its schema's list. The root is at 0.
pub(super) type Id = usize;

/// A subschema: keywords that must all hold, in the order in which they are evaluated.
pub(super) type Subschema = Vec<Keyword>;

pub(super) enum Keyword {
    /// The schema `false`.
    False,
    Assertions(Arc<Assertions>),
    Pattern(Arc<Pattern>),
    Ref(Id),
    AllOf(Vec<Id>),
    AnyOf(Vec<Id>),
    OneOf(Vec<Id>),
    Not(Id),
    If {
        condition: Id,
        then: Option<Id>,
        otherwise: Option<Id>,
    },
    DependentSchemas(Vec<(String, Id)>),
    Properties(Box<Properties>),
    PropertyNames(Id),
    Items {
        prefix: Vec<Id>,
        rest: Option<Id>,
    },
    Contains(Contains),
    /// `unevaluatedProperties` and `unevaluatedItems`, which come after all other keywords.
    Unevaluated {
        properties: Option<Id>,
        items: Option<Id>,
    },
}

/// `properties`, `patternProperties` and `additionalProperties`.
pub(super) struct Properties {
    pub(super) named: HashMap<String, Id>,
    pub(super) patterns: Vec<(Arc<Pattern>, Id)>,
    pub(super) additional: Option<Id>,
}

/// `contains`, `minContains` and `maxContains`.
pub(super) struct Contains {
    pub(super) schema: Id,
    pub(super) min: u64,
    pub(super) max: u64,
    /// Whether a matching item counts as evaluated, as it does from draft 2020-12 on.
    pub(super) evaluates: bool,
}
