//! The check of one choice against what its own request demands.

use llm_http::{Choice, Finish, ToolCall};
use llm_wire::Shape;
use serde::de::IgnoredAny;

use crate::{
    schema::{Fit, Meter, Uncheckable, parse},
    store::SchemaStore,
};

/// Checks what needs no schema: that JSON is JSON, and that a required call was made.
pub(crate) fn check_syntax(shape: &Shape, choice: &Choice) -> Result<(), String> {
    let require_json = |text: &str, what: &str| {
        let parsed = serde_json::from_str::<IgnoredAny>(text);
        parsed
            .map(drop)
            .map_err(|error| format!("{what} is not JSON: {error}"))
    };
    for call in choice.tool_calls().filter(|call| !call.freeform) {
        require_json(call.arguments_json(), "a tool call's input")?;
    }
    if !owes_text(choice) {
        return Ok(());
    }
    if shape.tool_required {
        return Err("the answer calls no tool, though the request demands it".into());
    }
    if shape.json || shape.schema.is_some() {
        require_json(&choice.text(), "the answer")?;
    }
    Ok(())
}

/// Checks the text against the request's schema, and each call against that of its strict tool.
pub(crate) fn check_schemas(
    shape: &Shape,
    choice: &Choice,
    store: &SchemaStore,
    meter: &mut Meter,
) -> Result<Fit, Uncheckable> {
    if let Some(schema) = shape.schema.as_ref().filter(|_| owes_text(choice)) {
        let fit = check(schema, &choice.text(), store, meter)?;
        return Ok(fit.about("the answer does not fit the schema"));
    }
    Fit::all(
        choice
            .tool_calls()
            .map(|call| check_call(shape, call, store, meter)),
    )
}

/// Whether the text is the model's final word, or would have been but for the output cap.
fn owes_text(choice: &Choice) -> bool {
    let is_cut_off = choice.finish == Some(Finish::Truncated) && !choice.is_paused();
    choice.owes_text() || (is_cut_off && !choice.calls_tool())
}

fn check_call(
    shape: &Shape,
    call: &ToolCall,
    store: &SchemaStore,
    meter: &mut Meter,
) -> Result<Fit, Uncheckable> {
    meter.charge(shape.strict_tools.len())?;
    let mut strict_tools = shape.strict_tools.iter();
    let Some((name, schema)) = strict_tools.find(|(name, _)| *name == call.name) else {
        return Ok(Fit::Fits);
    };
    let fit = check(schema, call.arguments_json(), store, meter)?;
    Ok(fit.about(&format!(
        "the arguments for the tool `{name}` do not fit its schema"
    )))
}

fn check(
    schema: &[u8],
    text: &str,
    store: &SchemaStore,
    meter: &mut Meter,
) -> Result<Fit, Uncheckable> {
    let schema = match store.compile(schema, meter) {
        Err(Uncheckable::Unsupported(_)) => return Ok(Fit::Undecided),
        compiled => compiled?,
    };
    // The syntax has been checked, so this fails only on a limit of the parser, such as its depth.
    match parse(text, meter)? {
        Ok(json) => schema.check(&json, meter),
        Err(_) => Ok(Fit::Undecided),
    }
}
