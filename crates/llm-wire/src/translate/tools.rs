//! Brings a conversation's tools into the form that every route takes: functions, in one list, with plain names.

use std::collections::{HashMap, HashSet};

use crate::{
    conversation::{
        Content, Conversation, Tool, ToolChoice, format::Layout, schema, target::Target,
    },
    json::{
        compose::object,
        verbatim::{Json, Text},
    },
    restore::{CallerTool, ToolInput},
};

/// The limit of OpenAI and of most servers that imitate it.
const USUAL_MAX_NAME: usize = 64;

/// The namespace of the tools that are in no other.
const DEFAULT_NAMESPACE: &str = "functions";

pub(super) fn arrange(
    conversation: &mut Conversation<'_>,
    layout: &Layout,
    target: &mut Target<'_>,
) {
    conversation.tools = without_repeats(std::mem::take(&mut conversation.tools));
    limit_to_allowed(conversation, layout, target);
    check_choice(conversation, target);
    if conversation.tools.is_empty() {
        conversation.tool_choice = ToolChoice::Auto;
    }
    conversation.one_call_at_a_time &=
        !conversation.tools.is_empty() && conversation.tool_choice != ToolChoice::None;
    target.restore.one_call = conversation.one_call_at_a_time;

    rename(conversation, target);
    for tool in &mut conversation.tools {
        tool.schema = Some(match tool.input {
            ToolInput::FreeText => Json::of(object! {
                "type": "object",
                "properties": object! { "input": object! { "type": "string" } },
                "required": ["input"],
                "additionalProperties": false,
            }),
            _ => schema::parameters(tool.schema.take()),
        });
    }
}

/// A tool that is declared again keeps its place and takes the newer definition.
fn without_repeats(tools: Vec<Tool<'_>>) -> Vec<Tool<'_>> {
    let mut places = HashMap::with_capacity(tools.len());
    let mut distinct = Vec::with_capacity(tools.len());
    for tool in tools {
        let key = (tool.namespace.clone(), tool.name.clone());
        match *places.entry(key).or_insert(distinct.len()) {
            at if at < distinct.len() => distinct[at] = tool,
            _ => distinct.push(tool),
        }
    }
    distinct
}

/// Callers limit the choice instead of the list, so that the prompt's start stays cached. Where the route has no
/// way to say that, the other tools go.
fn limit_to_allowed(conversation: &mut Conversation<'_>, layout: &Layout, target: &mut Target<'_>) {
    let Some(allowed) = conversation.allowed_tools.take() else {
        return;
    };
    let allowed: HashSet<_> = allowed.into_iter().collect();
    let names = conversation.tools.iter().map(|tool| tool.name.clone());
    let names: Vec<_> = names.filter(|name| allowed.contains(name)).collect();
    match (&conversation.tool_choice, &names[..]) {
        (ToolChoice::Required, [only]) => {
            conversation.tool_choice = ToolChoice::Named(only.clone())
        }
        (ToolChoice::None, _) => {}
        _ if names.len() == conversation.tools.len() => {}
        (_, [_, ..]) if layout.has_allowed_tools && target.tries("allowed_tools") => {
            conversation.allowed_tools = Some(names);
        }
        _ => {
            conversation
                .tools
                .retain(|tool| allowed.contains(&tool.name));
            target.losses.stand_in("allowed_tools");
        }
    }
}

fn check_choice(conversation: &Conversation<'_>, target: &Target<'_>) {
    let losses = target.losses;
    let may_call = conversation.tool_choice != ToolChoice::None;
    for hosted in &conversation.hosted_tools {
        if conversation.tools.is_empty() && may_call {
            losses.refuse(format_args!("the hosted tool `{hosted}`"));
        }
        losses.leave_out(format_args!("tools.{hosted}"));
    }
    if !conversation.forces_tool() {
        return;
    }
    let is_chosen = |tool: &Tool<'_>| match &conversation.tool_choice {
        ToolChoice::Named(name) => tool.name == *name,
        _ => true,
    };
    if !conversation.tools.iter().any(is_chosen) {
        losses.refuse("a `tool_choice` that forces none of the caller's own tools");
    }
    if target.facts.rejects("forced_tool_choice") {
        losses.refuse("a `tool_choice` that forces a call, on this model");
    }
}

/// Gives tools, past calls and the forced tool the names that the route gets.
fn rename<'a>(conversation: &mut Conversation<'a>, target: &mut Target<'_>) {
    let most = target.facts.max_tool_name().unwrap_or(USUAL_MAX_NAME);
    let count = conversation.tools.len();
    let mut taken = HashSet::with_capacity(count);
    let mut by_full_name = HashMap::with_capacity(count);
    let mut by_own_name = HashMap::with_capacity(count);
    for tool in &mut conversation.tools {
        let mut sent = plain_name(tool.namespace.as_ref(), &tool.name, most);
        if !taken.insert(sent.clone()) {
            let plain = sent.escaped();
            sent = with_digest(plain, &format!("{plain} {}", taken.len()), most);
            taken.insert(sent.clone());
        }
        let own = tool.name.decode();
        if sent.escaped() != own || tool.namespace.is_some() || tool.input != ToolInput::Json {
            let callers = CallerTool {
                name: own.into(),
                namespace: tool.namespace.as_ref().map(|it| it.decode().into()),
                input: tool.input,
            };
            target.restore.tools.insert(sent.escaped().into(), callers);
        }
        let own = std::mem::replace(&mut tool.name, sent.clone());
        by_own_name
            .entry(own.clone())
            .or_insert_with(|| sent.clone());
        by_full_name.insert((tool.namespace.take(), own), sent);
    }

    let sent_name = |namespace, name: &Text<'a>| {
        let key = (namespace, name.clone());
        let declared = by_full_name.get(&key).or_else(|| by_own_name.get(name));
        declared.map_or_else(|| plain_name(key.0.as_ref(), name, most), Text::clone)
    };
    if let ToolChoice::Named(name) = &mut conversation.tool_choice {
        *name = sent_name(None, name);
    }
    for name in conversation.allowed_tools.iter_mut().flatten() {
        *name = sent_name(None, name);
    }
    for block in conversation.turns.iter_mut().flat_map(|it| &mut it.blocks) {
        match &mut block.content {
            Content::Call(call) => call.name = sent_name(call.namespace.take(), &call.name),
            Content::Result(result) if !result.name.is_empty() => {
                result.name = sent_name(None, &result.name);
            }
            _ => {}
        }
    }
}

/// A name that every vendor takes. It depends on nothing but the tool, so it stays the same from turn to turn.
pub(super) fn plain_name<'a>(
    namespace: Option<&Text<'_>>,
    name: &Text<'a>,
    most: usize,
) -> Text<'a> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    let may_begin = |letter: char| letter.is_ascii_alphabetic() || letter == '_';
    let is_plain = |name: &str| {
        name.len() <= most && name.starts_with(may_begin) && name.chars().all(is_allowed)
    };
    let full = match namespace.filter(|it| it.escaped() != DEFAULT_NAMESPACE) {
        Some(namespace) => format!("{}__{}", namespace.decode(), name.decode()),
        None if is_plain(name.escaped()) => return name.clone(),
        None => name.decode().into_owned(),
    };
    if is_plain(&full) {
        return Text::new(&full);
    }
    let mut plain = full.replace(|letter| !is_allowed(letter), "_");
    if !plain.starts_with(may_begin) {
        plain.insert(0, '_');
    }
    with_digest(&plain, &full, most)
}

/// `plain`, shortened in the middle if need be, and a digest of `source`. Servers' prefixes come first in long
/// names, and what the tool does comes last.
fn with_digest(plain: &str, source: &str, most: usize) -> Text<'static> {
    // FNV-1a, which is the same in every process and release.
    let digest = source.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    let room = most - "_01234567".len();
    if plain.len() <= room {
        return Text::new(&format!("{plain}_{digest:08x}"));
    }
    let start = &plain[..room / 3];
    let end = &plain[plain.len() - (room - start.len())..];
    Text::new(&format!("{start}{end}_{digest:08x}"))
}
