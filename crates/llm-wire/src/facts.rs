//! What several wires' requests say in the same way.

use bytes::Bytes;

use crate::{
    json::Object,
    lenient::{Raw, members},
};

members! {
    /// A tool as a request declares it: flat, or on the chat wire within `function`.
    struct Tool<'a> {
        r#type: Raw<'a>,
        name: Raw<'a>,
        strict: Raw<'a>,
        parameters: Raw<'a>,
        input_schema: Raw<'a>,
        function: Raw<'a>,
    }
}

members! {
    /// A demand for JSON: flat, within `json_schema` or within `format`.
    struct Demand<'a> {
        r#type: Raw<'a>,
        schema: Raw<'a>,
        json_schema: Raw<'a>,
        format: Raw<'a>,
    }
}

members! {
    struct ToolChoice<'a> {
        r#type: Raw<'a>,
        mode: Raw<'a>,
        allowed_tools: Raw<'a>,
    }
}

/// What a request demands of its answer, given the members that may hold a demand for JSON.
pub(crate) fn shape(request: &Object, members: &[&str]) -> crate::Shape {
    let demand = members
        .iter()
        .find_map(|name| json_demand(&request.shared(name)?, request.value(name)));
    crate::Shape {
        json: demand.is_some(),
        schema: demand.flatten(),
        strict_tools: strict_tools(request),
        tool_required: request.raw("tool_choice").is_some()
            && requires_tool(request.value("tool_choice")),
    }
}

/// `Some` if `value`, which is a part of `within`, demands JSON; with the schema if it gives one.
fn json_demand(within: &Bytes, value: Raw<'_>) -> Option<Option<Bytes>> {
    let outer = value.each::<Demand>();
    let inner = outer
        .member(|it| it.format.or(it.json_schema))
        .each::<Demand>();
    let either =
        |pick: for<'a> fn(&Demand<'a>) -> Raw<'a>| outer.member(pick).or(inner.member(pick));
    let is_json = matches!(
        &*either(|it| it.r#type).text(),
        "json_object" | "json_schema"
    );
    is_json.then(|| slice(within, either(|it| it.schema)))
}

/// The bytes of `value`, which is a part of `within`.
pub(crate) fn slice(within: &Bytes, value: Raw<'_>) -> Option<Bytes> {
    (!value.json().is_empty()).then(|| within.slice_ref(value.json().as_bytes()))
}

fn strict_tools(request: &Object) -> Vec<(String, Bytes)> {
    let Some(all) = request
        .shared("tools")
        .filter(|_| request.may_nest("strict"))
    else {
        return Vec::new();
    };
    let strict = |tool: &Tool<'_>| {
        let schema = slice(&all, tool.parameters).or_else(|| slice(&all, tool.input_schema));
        Some((
            tool.name.text().into_owned(),
            schema.filter(|_| tool.strict.is_true())?,
        ))
    };
    let tools = request.value("tools").each::<Tool>();
    tools
        .iter()
        .filter_map(|tool| strict(tool.function.each().first().unwrap_or(tool)))
        .collect()
}

fn requires_tool(choice: Raw<'_>) -> bool {
    let object = choice.each::<ToolChoice>();
    let allowed = object.member(|it| it.allowed_tools).each::<ToolChoice>();
    let mode = object.member(|it| it.mode).or(allowed.member(|it| it.mode));
    let word = mode.or(object.member(|it| it.r#type)).or(choice).text();
    matches!(&*word, "required" | "any" | "tool" | "function" | "custom")
}

/// Whether the type of one of `tools` starts with none of `callers_own`, so that the provider runs it.
pub(crate) fn has_hosted_tool(tools: Raw<'_>, callers_own: &[&str]) -> bool {
    let is_hosted =
        |kind: &str| !kind.is_empty() && !callers_own.iter().any(|own| kind.starts_with(own));
    let mut found = false;
    tools.visit_entries(|_, members| {
        let mut kinds = members.iter().filter(|(name, _)| name == "type");
        found |= kinds.any(|(_, kind)| is_hosted(&kind.text()));
    });
    found
}

/// Whether a value at `path` under `value` passes `test`. A list on the way stands for each of its items.
pub(crate) fn any_at<'a>(value: Raw<'a>, path: &[&str], test: &impl Fn(Raw<'a>) -> bool) -> bool {
    let [next, rest @ ..] = path else {
        return test(value);
    };
    let mut found = false;
    for item in value.elements() {
        item.visit_members(|name, member| found |= name == *next && any_at(member, rest, test));
    }
    found
}

pub(crate) fn has_any(request: &Object, members: &[&str]) -> bool {
    members.iter().any(|name| request.value(name).is_said())
}

pub(crate) fn mentions(json: &[u8], needle: &str) -> bool {
    memchr::memmem::find(json, needle.as_bytes()).is_some()
}
