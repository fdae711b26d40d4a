//! Policies as clients see them: as models, to name in a request and to list in each SDK's format.

use http::{Response, request::Parts};
use llm_stack::{Api, Body, Failure, Kind};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{
    access,
    clients::Client,
    pattern::is_pattern,
    setup::{Policy, Setup},
};

const MAX_QUOTED_BYTES: usize = 80;
const MAX_SUGGESTED_POLICIES: usize = 20;

/// The policy that serves `model`, if `client` may use it.
pub(super) fn find_policy<'a>(
    setup: &'a Setup,
    client: &Client,
    model: &str,
) -> Result<&'a Policy, Failure> {
    let Some((name, policy)) = setup.policy_for(model) else {
        let model = &model[..model.floor_char_boundary(MAX_QUOTED_BYTES)];
        let names: Vec<_> = usable(setup, client).take(MAX_SUGGESTED_POLICIES).collect();
        let names = names.join(", ");
        let message = format!("the model `{model}` is not one of this gateway's policies: {names}");
        let failure = Failure::new(Kind::ModelUnavailable, "`model` names no policy");
        return Err(failure.with_message(message));
    };
    if !client.may_use(name) {
        return Err(access::forbidden(
            "this client may not use the policy that `model` names",
        ));
    }
    Ok(policy)
}

/// Lists the caller's policies, or describes the model `name`. A pattern is no model, so the list leaves it out.
pub(super) fn respond(
    setup: &Setup,
    request: &Parts,
    api: Api,
    name: Option<&str>,
) -> Result<Response<Body>, Failure> {
    let client = setup.clients.identify(request)?;
    let json = match name {
        Some(name) => {
            let name = percent_decode_str(name).decode_utf8_lossy();
            find_policy(setup, &client, &name)?;
            describe(api, &name)
        }
        None => {
            let names = usable(setup, &client).filter(|name| !is_pattern(name));
            list(api, &names.collect::<Vec<_>>())
        }
    };
    Ok(Body::from(json).into_json_response())
}

fn usable<'a>(setup: &'a Setup, client: &Client) -> impl Iterator<Item = &'a str> {
    let names = setup.policies.keys().map(String::as_str);
    names.filter(|name| client.may_use(name))
}

fn list(api: Api, names: &[&str]) -> Value {
    let models: Vec<_> = names.iter().map(|name| describe(api, name)).collect();
    match api {
        Api::Anthropic => json!({
            "data": models,
            "has_more": false,
            "first_id": names.first(),
            "last_id": names.last(),
        }),
        Api::Gemini => json!({ "models": models }),
        _ => json!({ "object": "list", "data": models }),
    }
}

fn describe(api: Api, name: &str) -> Value {
    match api {
        Api::Anthropic => json!({
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": "1970-01-01T00:00:00Z",
            "lifecycle": "active",
        }),
        Api::Gemini => json!({
            "name": format!("models/{name}"),
            "displayName": name,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }),
        _ => json!({ "object": "model", "id": name, "created": 0, "owned_by": "llm-gateway" }),
    }
}
