//! Turns away a schema that would take too long to compile or to check against.

use std::{collections::HashMap, ptr};

use llm_wire::json;
use serde_json::Value;

use super::patterns::Patterns;

const MAX_DEPTH: usize = 128;
/// Checking takes stack for each of these, at each level of the answer.
const MAX_CHAIN: usize = 24;
const MAX_EXPANSION: u64 = 200_000;
const MAX_ERRORS: u64 = 1 << 17;

/// What a schema costs. Its references count as if written out, with recursion followed once.
#[derive(Default)]
pub(super) struct Cost {
    pub(super) spread: Spread,
    pub(super) patterns: Patterns,
    is_recursive: bool,
    has_alternatives: bool,
    /// The most bytes of the schema that one subschema's errors can quote.
    most_quoted: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Spread {
    pub(super) subschemas: u64,
    /// The most of them that can apply to one value.
    width: u64,
}

impl Cost {
    /// Whether it is cheap to say why `json` does not fit. The verdict reuses its results, but an explanation
    /// lists the errors of every alternative afresh, which can double at each level.
    pub(super) fn can_explain(&self, json: &Value) -> bool {
        if !self.is_recursive && !self.has_alternatives {
            return true;
        }
        let (values, depth) = measure(json);
        let visits = self
            .spread
            .width
            .saturating_pow(if self.is_recursive { depth } else { 1 });
        visits
            .saturating_mul(values)
            .saturating_mul(1 + self.most_quoted as u64 / 16)
            <= MAX_ERRORS
    }
}

/// How many values `json` holds, and how deep they nest.
fn measure(json: &Value) -> (u64, u32) {
    let members = json
        .as_object()
        .into_iter()
        .flat_map(|members| members.values());
    let inner = members
        .chain(json.as_array().into_iter().flatten())
        .map(measure);
    inner.fold((1, 1), |(values, depth), inner| {
        (values + inner.0, depth.max(1 + inner.1))
    })
}

pub(super) fn vet(root: &Value) -> Result<Cost, String> {
    let mut graph = Graph::new(root);
    graph.index(root);
    graph.cost.spread = graph.expand(root, 0)?;
    let mut chains = Visits::new();
    graph
        .reached
        .iter()
        .try_for_each(|node| graph.chain(node, 0, &mut chains).map(drop))?;
    Ok(graph.cost)
}

/// A figure for each subschema, which is `None` while that subschema is being walked.
type Visits<T> = HashMap<*const Value, Option<T>>;

struct Graph<'a> {
    root: &'a Value,
    anchors: HashMap<&'a str, Option<&'a Value>>,
    /// Whether a subschema's own id could make a `$ref` point somewhere other than where it seems to.
    is_rebased: bool,
    spreads: Visits<Spread>,
    reached: Vec<&'a Value>,
    cost: Cost,
}

impl<'a> Graph<'a> {
    fn new(root: &'a Value) -> Self {
        let (anchors, spreads, reached, cost) = <_>::default();
        Self {
            root,
            anchors,
            is_rebased: false,
            spreads,
            reached,
            cost,
        }
    }

    fn index(&mut self, node: &'a Value) {
        if let Some(anchor) = node["$anchor"].as_str() {
            self.anchors
                .entry(anchor)
                .and_modify(|repeated| *repeated = None)
                .or_insert(Some(node));
        }
        self.is_rebased |= has_id(node) && !ptr::eq(node, self.root);
        let definitions = ["$defs", "definitions"]
            .into_iter()
            .flat_map(|keyword| members(node, keyword));
        beside(node)
            .chain(below(node))
            .chain(properties(node))
            .chain(definitions)
            .for_each(|child| self.index(child));
    }

    fn target(&self, node: &Value) -> Result<Option<&'a Value>, String> {
        if node
            .get("$dynamicRef")
            .or(node.get("$recursiveRef"))
            .is_some()
        {
            return Err("dynamic references are not supported".into());
        }
        let Some(reference) = node["$ref"].as_str() else {
            return Ok(None);
        };
        if self.is_rebased {
            return Err("it has both a `$ref` and a subschema with an id of its own".into());
        }
        let own_id = self.root["$id"]
            .as_str()
            .unwrap_or_default()
            .trim_end_matches('#');
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !document.is_empty() && document != own_id {
            return Err("a `$ref` points outside the schema, and nothing is ever fetched".into());
        }
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let target = self
            .root
            .pointer(&fragment)
            .or_else(|| *self.anchors.get(&*fragment)?);
        target
            .map(Some)
            .ok_or_else(|| "a `$ref` points to nothing".into())
    }

    fn expand(&mut self, node: &'a Value, depth: usize) -> Result<Spread, String> {
        const ONE: Spread = Spread {
            subschemas: 1,
            width: 1,
        };
        if let Some(known) = self.spreads.get(&ptr::from_ref(node)) {
            self.cost.is_recursive |= known.is_none();
            return Ok(known.unwrap_or(ONE));
        }
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} subschemas deep"));
        }
        self.spreads.insert(node, None);
        self.reached.push(node);
        self.is_rebased |= depth > 0 && has_id(node);
        self.count_keywords(node)?;
        let overlapping = self
            .target(node)?
            .into_iter()
            .chain(beside(node))
            .chain(below(node));
        let children = overlapping
            .map(|child| (child, true))
            .chain(properties(node).map(|child| (child, false)));
        let (mut spread, mut widest_property) = (ONE, 0);
        for (child, overlaps) in children {
            let Spread { subschemas, width } = self.expand(child, depth + 1)?;
            spread.subschemas += subschemas;
            match overlaps {
                true => spread.width += width,
                false => widest_property = widest_property.max(width),
            }
            if spread.subschemas > MAX_EXPANSION {
                return Err(format!(
                    "its references expand to more than {MAX_EXPANSION} subschemas"
                ));
            }
        }
        spread.width += widest_property;
        self.spreads.insert(node, Some(spread));
        Ok(spread)
    }

    /// The longest run of subschemas from `node` that all apply to one value.
    fn chain(
        &self,
        node: &'a Value,
        depth: usize,
        chains: &mut Visits<usize>,
    ) -> Result<usize, String> {
        let length = match chains.get(&ptr::from_ref(node)) {
            Some(known) => {
                known.ok_or("its references form a cycle that never reaches into the value")?
            }
            None if depth > MAX_CHAIN => 0,
            None => {
                chains.insert(node, None);
                let mut length = 0;
                for child in self.target(node)?.into_iter().chain(beside(node)) {
                    length = length.max(1 + self.chain(child, depth + 1, chains)?);
                }
                chains.insert(node, Some(length));
                length
            }
        };
        match depth + length > MAX_CHAIN {
            true => Err(format!(
                "it chains more than {MAX_CHAIN} references and combinators on one value"
            )),
            false => Ok(length),
        }
    }

    fn count_keywords(&mut self, node: &Value) -> Result<(), String> {
        const QUOTED: [&str; 7] = [
            "const",
            "dependencies",
            "dependentRequired",
            "enum",
            "not",
            "pattern",
            "required",
        ];
        let quoted = QUOTED
            .iter()
            .filter_map(|keyword| node.get(keyword))
            .map(|it| json::to_bytes(it).len());
        self.cost.most_quoted = self.cost.most_quoted.max(quoted.sum());
        self.cost.has_alternatives |= node.get("anyOf").or(node.get("oneOf")).is_some();
        let names = node["patternProperties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| &**name);
        names
            .chain(node["pattern"].as_str())
            .try_for_each(|pattern| self.cost.patterns.add(pattern))
    }
}

fn has_id(node: &Value) -> bool {
    node["$id"].is_string() || node["id"].is_string()
}

/// The subschemas that apply to the same value as `node`.
fn beside(node: &Value) -> impl Iterator<Item = &Value> {
    subschemas(
        node,
        &["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
        &["dependentSchemas", "dependencies"],
    )
}

/// The subschemas of named members, no two of which apply to the same one.
fn properties(node: &Value) -> impl Iterator<Item = &Value> {
    subschemas(node, &[], &["properties"])
}

/// The other subschemas that apply to parts of the value.
fn below(node: &Value) -> impl Iterator<Item = &Value> {
    const DIRECT: &[&str] = &[
        "additionalItems",
        "additionalProperties",
        "contains",
        "contentSchema",
        "items",
        "prefixItems",
        "propertyNames",
        "unevaluatedItems",
        "unevaluatedProperties",
    ];
    subschemas(node, DIRECT, &["patternProperties"])
}

/// What the keywords in `direct` hold, singly or in a list, and what those in `named` hold by name.
fn subschemas<'a>(
    node: &'a Value,
    direct: &'a [&str],
    named: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    let listed = |held: &'a Value| {
        held.as_array()
            .map_or(std::slice::from_ref(held), Vec::as_slice)
    };
    let direct = direct
        .iter()
        .filter_map(|keyword| node.get(keyword))
        .flat_map(listed);
    direct
        .chain(named.iter().flat_map(|keyword| members(node, keyword)))
        .filter(|child| child.is_object())
}

fn members<'a>(node: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    node[keyword]
        .as_object()
        .into_iter()
        .flat_map(|members| members.values())
}
