//! Writes an Anthropic messages request.

use crate::{
    conversation::{
        Block, Content, Conversation, File, FileData, Output, Role, Tool, ToolChoice, Turn,
        schema::Subset,
        target::{JSON_ONLY, Target, describe_output, take_system_prompt},
    },
    json::{
        Raw,
        compose::{WriteJson, WriteMembers, object},
        verbatim::{Json, List, Members, Text, some},
    },
    models::profile::Effort,
};

const MIN_BUDGET: u32 = 1024;
const MAX_STRICT_TOOLS: usize = 20;

const ENFORCED: Subset = Subset {
    takes: |keyword, value| match keyword {
        "const" | "enum" | "allOf" => true,
        "additionalProperties" => matches!(value.json(), "true" | "false"),
        "minItems" => matches!(value.json(), "0" | "1"),
        "format" => matches!(
            &*value.text(),
            "date-time"
                | "time"
                | "date"
                | "duration"
                | "email"
                | "hostname"
                | "uri"
                | "ipv4"
                | "ipv6"
                | "uuid"
        ),
        _ => false,
    },
    is_finite: true,
};

pub(super) fn request(mut conversation: Conversation<'_>, target: &mut Target<'_>) -> Members {
    let output = target.output_schema(&mut conversation, |schema| ENFORCED.fit(schema));
    if let Some(output) = &output {
        describe_output(&mut conversation, output);
    }
    if matches!(conversation.output, Output::Json) {
        target.ask_for_json(&mut conversation, Text::new(JSON_ONLY));
    }
    let wanted = conversation.max_tokens.unwrap_or(default_cap(target));
    let cap = target.cap(Some(wanted)).unwrap_or(wanted);

    let mut body = target.new_body();
    body.add("model", target.model);
    body.add("max_tokens", cap);
    let system = take_system_prompt(&mut conversation);
    body.add_some("system", (!system.is_empty()).then(|| blocks(&system)));
    let messages = List::lazy(|out| conversation.turns.iter().for_each(|it| turn(it, out)));
    body.add("messages", messages);
    body.add_list("tools", tools(&conversation.tools, target));
    body.add_some("tool_choice", tool_choice(&conversation, target));

    let mut config = Members::default();
    let thinking = thinking(&conversation, cap, target, &mut config);
    let format = output.map(|it| object! { "type": "json_schema", "schema": it.schema });
    config.add_some("format", format);
    body.add_some("output_config", config.non_empty());

    // Thinking rules out all but the default sampling, and models take only one of the first two.
    let has_temperature = conversation.sampling.iter().any(|it| it.0 == "temperature");
    let spelling = |name| match name {
        _ if thinking.is_some() => None,
        "temperature" | "top_k" => Some(name),
        "top_p" if !has_temperature => Some(name),
        _ => None,
    };
    target.write_sampling(&conversation, spelling, 1.0, &mut body);
    body.add_some("thinking", thinking);
    if turns_thinking_off(&conversation, target)
        && target.facts.accepts("adaptive_thinking")
        && target.tries("thinking")
    {
        body.add("thinking", object! { "type": "disabled" });
    }
    body.add_list(
        "stop_sequences",
        target.stop_sequences(&conversation, usize::MAX),
    );
    if conversation.cache_key.is_some() {
        target.losses.leave_out("prompt_cache_key");
    }
    body.add_some("cache_control", conversation.cache_mark.map(Json::Read));
    body.add_some("stream", target.streams.then_some(true));
    body
}

/// The API requires a cap. For a whole answer, this is about what a model writes within ten minutes.
fn default_cap(target: &Target<'_>) -> u32 {
    match target.facts.max_output_tokens() {
        None => 8192,
        Some(_) if target.streams => 32_000,
        Some(_) => 20_000,
    }
}

/// A model that always thinks rejects a request to stop, so it gets its lowest effort instead.
fn turns_thinking_off(conversation: &Conversation<'_>, target: &Target<'_>) -> bool {
    let lowest = target.facts.nearest_effort(Effort::None);
    conversation.thinking.level() == Some(Effort::None)
        && lowest.is_none_or(|it| it == Effort::None)
}

/// The value of `thinking`. The effort, where the model has one, goes in `config`.
fn thinking(
    conversation: &Conversation<'_>,
    cap: u32,
    target: &mut Target<'_>,
    config: &mut Members,
) -> Option<Json<'static>> {
    let wanted = conversation.thinking;
    if turns_thinking_off(conversation, target) || (wanted.level().is_none() && !wanted.is_on) {
        return None;
    }
    let effort = target.effort(conversation);
    let is_adaptive = target.facts.accepts("adaptive_thinking");
    if is_adaptive {
        config.add_some("effort", effort);
    }
    let thinking = if conversation.forces_tool() {
        None
    } else if is_adaptive {
        let display = some("display", wanted.is_shown.then_some("summarized"));
        Some(Json::of(object! { "type": "adaptive", ..display }))
    } else {
        // The budget is a part of the cap, and a round of tool use that began without thinking must go on so.
        let budget = wanted.tokens(effort.unwrap_or(Effort::Medium));
        let budget = budget.max(MIN_BUDGET).min(cap / 2);
        let last = conversation
            .turns
            .iter()
            .rfind(|it| it.role == Role::Assistant);
        let is_unsigned_round =
            last.is_some_and(|it| it.calls().next().is_some() && it.signatures().next().is_none());
        (budget >= MIN_BUDGET && !is_unsigned_round)
            .then(|| Json::of(object! { "type": "enabled", "budget_tokens": budget }))
    };
    if thinking.is_none() {
        target.losses.leave_out("thinking");
    }
    target.optional("thinking", thinking)
}

fn tools(tools: &[Tool<'_>], target: &mut Target<'_>) -> List {
    let mut list = List::new();
    let mut strict_count = 0;
    for tool in tools {
        let wanted = tool.schema.as_ref().filter(|_| tool.strict);
        let wanted = target.optional("strict", wanted);
        let enforced = wanted
            .filter(|_| strict_count < MAX_STRICT_TOOLS)
            .and_then(|schema| ENFORCED.fit(schema.raw()));
        match enforced {
            Some(_) => strict_count += 1,
            None if tool.strict => target.losses.leave_out("strict"),
            None => {}
        }
        list.push(object! {
            "name": &tool.name,
            ..some("description", tool.description.as_ref()),
            "input_schema": enforced.as_ref().or(tool.schema.as_ref()),
            ..some("strict", enforced.is_some().then_some(true)),
            ..cache_mark(tool.cache_mark),
        });
    }
    list
}

fn tool_choice(conversation: &Conversation<'_>, target: &mut Target<'_>) -> Option<Json<'static>> {
    let one_call = target.asks_for_one_call(conversation);
    let (kind, name) = match &conversation.tool_choice {
        ToolChoice::Auto if !one_call => return None,
        ToolChoice::Auto => ("auto", None),
        ToolChoice::None => ("none", None),
        ToolChoice::Required => ("any", None),
        ToolChoice::Named(name) => ("tool", Some(name)),
    };
    Some(Json::of(object! {
        "type": kind,
        ..some("name", name),
        ..some("disable_parallel_tool_use", one_call.then_some(true)),
    }))
}

fn cache_mark(mark: Option<Raw<'_>>) -> impl WriteMembers {
    some("cache_control", mark.map(Json::Read))
}

fn turn(turn: &Turn<'_>, out: &mut List) {
    let role = match turn.role {
        Role::Assistant => "assistant",
        _ => "user",
    };
    out.push(object! { "role": role, "content": blocks(&turn.blocks) });
}

fn blocks(blocks: &[Block<'_>]) -> impl WriteJson {
    List::lazy(move |out| blocks.iter().for_each(|block| write_block(block, out)))
}

fn write_block(block: &Block<'_>, out: &mut List) {
    let mark = cache_mark(block.cache_mark);
    match &block.content {
        Content::Text(text) => out.push(object! { "type": "text", "text": text, ..mark }),
        Content::File(file) if file.is_common_image() => {
            out.push(object! { "type": "image", "source": source(file), ..mark });
        }
        Content::File(file) => {
            let title = some("title", file.name.as_ref());
            out.push(object! { "type": "document", "source": source(file), ..title, ..mark });
        }
        Content::Reasoning(_, Some(signature)) if signature.redacted => {
            out.push(object! { "type": "redacted_thinking", "data": &signature.value });
        }
        Content::Reasoning(text, Some(signature)) => {
            out.push(
                object! { "type": "thinking", "thinking": text, "signature": &signature.value },
            );
        }
        Content::Call(call) => out.push(object! {
            "type": "tool_use",
            "id": &call.id,
            "name": &call.name,
            "input": call.arguments.object(),
            ..mark,
        }),
        Content::Result(result) => out.push(object! {
            "type": "tool_result",
            "tool_use_id": &result.id,
            ..some("content", (!result.blocks.is_empty()).then(|| blocks(&result.blocks))),
            ..some("is_error", result.is_error.then_some(true)),
            ..mark,
        }),
        Content::Reasoning(_, None) | Content::Record(..) | Content::Unknown(..) => {}
    }
}

fn source(file: &File<'_>) -> Json<'static> {
    match &file.data {
        FileData::Base64(data) => {
            Json::of(object! { "type": "base64", "media_type": &file.media_type, "data": data })
        }
        _ => Json::of(object! { "type": "url", "url": file.url() }),
    }
}
