//! Fits a request to a route that speaks the caller's own wire. Unknown members stay, and so do most requests' bytes.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Translation, pairing::CallIds, rejection::Optional, tools::plain_name};
use crate::{
    conversation::{
        Content, ToolChoice, Turn, fitter::Fitter, format::RequestFormat, losses::Losses,
    },
    json::{Object, edits::Edits, lone_surrogate, replace_lone_surrogates, verbatim::Text},
    models::facts::Facts,
    restore::{CallerTool, Restore},
    wire::Wire,
};

#[doc(hidden)]
impl Wire {
    /// The request as a route on this same wire should get it; `None` if that is as it came.
    ///
    /// `stands_in` says that it may have been written for another model than the route's.
    pub fn fit(self, request: &Object, facts: &Facts<'_>, stands_in: bool) -> Option<Translation> {
        let format = self.requests()?;
        let losses = Losses::default();
        let mut fitter = Fitter {
            request,
            facts,
            stands_in,
            losses: &losses,
            edits: Edits::default(),
            added: Vec::new(),
            restore: Restore::default(),
        };
        format.remove_foreign_reasoning(&mut fitter);
        let trusting;
        if !stands_in {
            trusting = facts.trusting_the_caller();
            fitter.facts = &trusting;
        }
        format.fit(&mut fitter);
        fit_names(format, &mut fitter);

        let mut body = (!fitter.edits.is_empty()).then(|| fitter.edits.apply_to_request(request));
        for (name, json) in fitter.added {
            let body = body.get_or_insert_with(|| request.clone());
            body.set_raw(name, Bytes::copy_from_slice(json.bytes()));
        }
        if stands_in {
            body = without_lone_surrogates(body.as_ref().unwrap_or(request)).or(body);
        }
        Some(Translation {
            body: body?,
            restore: fitter.restore,
            dropped: losses.names(),
            optional: Optional::default(),
        })
    }
}

/// Shortens the names of tools, and replaces the ids of calls, where the route is known to reject them.
fn fit_names(format: &'static dyn RequestFormat, fitter: &mut Fitter<'_>) {
    let request = fitter.request;
    let most = fitter.facts.max_tool_name().unwrap_or(usize::MAX);
    let has_long_name = most < usize::MAX && has_name_over(most, request.raw("tools"));
    let needs_ids = fitter.stands_in && fitter.facts.rejects("any_call_id");
    if !has_long_name && !needs_ids {
        return;
    }
    let unread = Losses::default();
    let conversation = format.read(request, &unread);
    if !unread.is_all_read() {
        return;
    }
    let is_long = |name: &Text<'_>| name.escaped().len() > most;
    let mut names: Vec<_> = conversation.tools.iter().map(|tool| &tool.name).collect();
    for tool in conversation.tools.iter().filter(|tool| is_long(&tool.name)) {
        let callers = CallerTool {
            name: tool.name.decode().into(),
            namespace: tool.namespace.as_ref().map(|it| it.decode().into()),
            input: tool.input,
        };
        let sent = plain_name(None, &tool.name, most);
        fitter.restore.tools.insert(sent.escaped().into(), callers);
    }
    if let ToolChoice::Named(name) = &conversation.tool_choice {
        names.push(name);
    }
    names.extend(conversation.allowed_tools.iter().flatten());

    let mut ids = CallIds::new(format, fitter.facts);
    let mut new_ids = HashMap::new();
    for content in conversation.turns.iter().flat_map(Turn::contents) {
        let id = match content {
            Content::Call(call) => {
                names.push(&call.name);
                new_ids.insert(&call.id, ids.assign(&call.id));
                &call.id
            }
            Content::Result(result) => {
                names.push(&result.name);
                &result.id
            }
            _ => continue,
        };
        if let Some(new) = new_ids.get(id).filter(|new| needs_ids && *new != id) {
            fitter.edits.replace(id.raw(), new);
        }
    }
    for name in names.into_iter().filter(|name| is_long(name)) {
        fitter
            .edits
            .replace(name.raw(), plain_name(None, name, most));
    }
}

/// Whether some `name` in the JSON of a request's tools may be longer than `most` bytes.
fn has_name_over(most: usize, tools: Option<&[u8]>) -> bool {
    const KEY: &[u8] = b"\"name\"";
    let tools = tools.unwrap_or_default();
    memchr::memmem::find_iter(tools, KEY).any(|at| {
        let value = tools[at + KEY.len()..]
            .trim_ascii_start()
            .strip_prefix(b":");
        let name = value.and_then(|value| value.trim_ascii_start().strip_prefix(b"\""));
        name.is_some_and(|name| memchr::memchr(b'"', name) > Some(most))
    })
}

fn without_lone_surrogates(request: &Object) -> Option<Object> {
    let mut mended = None;
    for (name, json) in request.members() {
        if lone_surrogate(json).is_some() {
            let mut copy = json.to_vec();
            replace_lone_surrogates(&mut copy);
            let mended = mended.get_or_insert_with(|| request.clone());
            mended.set_raw(&String::from_utf8_lossy(name), copy.into());
        }
    }
    mended
}
