//! Turns away a schema that would take too long to compile or to check against.

use std::{collections::HashMap, ptr};

use serde_json::Value;

const MAX_DEPTH: usize = 128;
/// Checking takes stack for each of these, at each level of the answer.
const MAX_CHAIN: usize = 24;
const MAX_EXPANSION: u64 = 200_000;
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 4096;

/// What a schema costs.
pub(super) struct Cost {
    /// Its subschemas, with each `$ref` written out and recursion followed once.
    pub(super) expansion: u64,
    pub(super) patterns: usize,
}

pub(super) fn vet(root: &Value) -> Result<Cost, String> {
    let mut graph = Graph::new(root);
    graph.index(root);
    let expansion = graph.expand(root, 0)?;
    let (nodes, mut chains) = (std::mem::take(&mut graph.reached), Visits::new());
    nodes.into_iter().try_for_each(|node| graph.chain(node, 0, &mut chains).map(drop))?;
    Ok(Cost { expansion, patterns: graph.patterns })
}

/// A figure for each subschema, which is `None` while that subschema is being walked.
type Visits<T> = HashMap<*const Value, Option<T>>;

struct Graph<'a> {
    root: &'a Value,
    anchors: HashMap<&'a str, Option<&'a Value>>,
    /// Whether a subschema's own id could make a `$ref` point somewhere other than where it seems to.
    is_rebased: bool,
    expansions: Visits<u64>,
    reached: Vec<&'a Value>,
    patterns: usize,
}

impl<'a> Graph<'a> {
    fn new(root: &'a Value) -> Self {
        let (anchors, expansions) = <_>::default();
        Self { root, anchors, is_rebased: false, expansions, reached: Vec::new(), patterns: 0 }
    }

    fn index(&mut self, node: &'a Value) {
        if let Some(anchor) = node["$anchor"].as_str() {
            self.anchors.entry(anchor).and_modify(|repeated| *repeated = None).or_insert(Some(node));
        }
        self.is_rebased |= has_id(node) && !ptr::eq(node, self.root);
        let definitions = ["$defs", "definitions"].into_iter().flat_map(|keyword| members(node, keyword));
        beside(node).chain(below(node)).chain(definitions).for_each(|child| self.index(child));
    }

    fn target(&self, node: &Value) -> Result<Option<&'a Value>, String> {
        if node.get("$dynamicRef").or(node.get("$recursiveRef")).is_some() {
            return Err("dynamic references are not supported".into());
        }
        let Some(reference) = node["$ref"].as_str() else { return Ok(None) };
        if self.is_rebased {
            return Err("it has both a `$ref` and a subschema with an id of its own".into());
        }
        let own_id = self.root["$id"].as_str().unwrap_or_default().trim_end_matches('#');
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !document.is_empty() && document != own_id {
            return Err("a `$ref` points outside the schema, and nothing is ever fetched".into());
        }
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let target = self.root.pointer(&fragment).or_else(|| *self.anchors.get(&*fragment)?);
        target.map(Some).ok_or_else(|| "a `$ref` points to nothing".into())
    }

    fn expand(&mut self, node: &'a Value, depth: usize) -> Result<u64, String> {
        if let Some(known) = self.expansions.get(&ptr::from_ref(node)) {
            return Ok(known.unwrap_or(1));
        }
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} subschemas deep"));
        }
        self.expansions.insert(node, None);
        self.reached.push(node);
        self.is_rebased |= depth > 0 && has_id(node);
        self.count_patterns(node)?;
        let mut expansion = 1;
        for child in self.target(node)?.into_iter().chain(beside(node)).chain(below(node)) {
            expansion += self.expand(child, depth + 1)?;
            if expansion > MAX_EXPANSION {
                return Err(format!("its references expand to more than {MAX_EXPANSION} subschemas"));
            }
        }
        self.expansions.insert(node, Some(expansion));
        Ok(expansion)
    }

    /// The longest run of subschemas from `node` that all apply to one value.
    fn chain(&self, node: &'a Value, depth: usize, chains: &mut Visits<usize>) -> Result<usize, String> {
        let length = match chains.get(&ptr::from_ref(node)) {
            Some(known) => known.ok_or("its references form a cycle that never reaches into the value")?,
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
            true => Err(format!("it chains more than {MAX_CHAIN} references and combinators on one value")),
            false => Ok(length),
        }
    }

    fn count_patterns(&mut self, node: &Value) -> Result<(), String> {
        let names = node["patternProperties"].as_object().into_iter().flatten().map(|(name, _)| &**name);
        for pattern in names.chain(node["pattern"].as_str()) {
            self.patterns += 1;
            if self.patterns > MAX_PATTERNS || pattern.len() > MAX_PATTERN_BYTES {
                return Err(format!(
                    "it has more than {MAX_PATTERNS} patterns, or one of more than {MAX_PATTERN_BYTES} bytes"
                ));
            }
        }
        Ok(())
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

/// The subschemas that apply to parts of the value.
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
    subschemas(node, DIRECT, &["properties", "patternProperties"])
}

/// What the keywords in `direct` hold, singly or in a list, and what those in `named` hold by name.
fn subschemas<'a>(node: &'a Value, direct: &'a [&str], named: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let listed = |held: &'a Value| held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice);
    let direct = direct.iter().filter_map(|keyword| node.get(keyword)).flat_map(listed);
    direct.chain(named.iter().flat_map(|keyword| members(node, keyword))).filter(|child| child.is_object())
}

fn members<'a>(node: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    node[keyword].as_object().into_iter().flat_map(|members| members.values())
}
