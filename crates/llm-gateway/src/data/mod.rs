//! The port that clients call.

mod endpoint;
mod headers;
mod models;

mod stored;

use std::sync::Arc;

use http::{Response, StatusCode, request::Parts};
use hyper::body::Incoming;
use llm_core::{Failure, Kind, SizeLimits};
use llm_http::{Api, Body, Request, Wire};

use self::endpoint::{Endpoint, callers_wire};
use crate::{
    access,
    gateway::State,
    intake,
    server::{Handler, Terms},
    setup::{Client, Policy, Setup},
};

pub(crate) use self::stored::Owners;
#[derive(Clone)]
pub(crate) struct Data(pub(crate) Arc<State>);

impl Handler for Data {
    fn terms(&self) -> Terms {
        self.0.setup.load().terms
    }

    async fn handle(self, request: http::Request<Incoming>) -> Response<Body> {
        let (parts, mut body) = request.into_parts();
        let wire = callers_wire(&parts);
        let answered = answer(&self.0, parts, &mut body, wire).await;
        if !answered
            .as_ref()
            .is_err_and(|failure| failure.status() == StatusCode::REQUEST_TIMEOUT)
        {
            intake::discard(body);
        }
        answered.unwrap_or_else(|failure| refuse(failure, wire))
    }
}

async fn answer(
    state: &State,
    mut parts: Parts,
    body: &mut Incoming,
    wire: Wire,
) -> Result<Response<Body>, Failure> {
    let setup = state.setup.load_full();
    let client = match Endpoint::of(&parts) {
        Endpoint::Generate => identify(&setup, &parts)?,
        Endpoint::Models(name) => {
            return models(&setup, identify(&setup, &parts)?, wire.api(), name);
        }
        Endpoint::Health => return Ok(state.health()),
        Endpoint::Unknown => {
            let cause = "the gateway serves only the generation, embedding and model-list paths";
            return Err(
                Failure::new(Kind::InvalidRequest, cause).with_status(StatusCode::NOT_FOUND)
            );
        }
    };
    let mut share = setup.lasting.requests.share();
    let bytes = setup.intake.read(body, &mut share).await?;

    headers::clean_request(&mut parts);
    parts.extensions.insert(setup.lasting.answers.clone());
    if let Some(client) = client {
        parts.extensions.insert(client.scope.clone());
    }
    let limits = SizeLimits {
        request_bytes: bytes.len(),
        ..SizeLimits::DEFAULT
    };
    let request = Request::read(parts, bytes.clone().into(), limits).await?;

    request.json()?;
    let policy = find(&setup, client, &policy_name(&request)?)?;

    if let Some(client) = client.filter(|client| !client.stored_state) {
        state.owners.check(&client.name, &request)?;
    }

    let mut response = policy.send(request.into_http()).await;
    if let Some(client) = client {
        state.owners.note(&client.name, wire, &response);
    }
    intake::keep_while_held(share, &bytes, response.body_mut());
    headers::clean_response(&mut response);
    Ok(response)
}

/// The client whose key the request carries; `None` on a gateway without clients.
fn identify<'a>(setup: &'a Setup, parts: &Parts) -> Result<Option<&'a Client>, Failure> {
    if setup.clients.is_empty() {
        access::require_local_host(&parts.headers)?;
        return access::require_own_origin(&parts.headers).map(|()| None);
    }
    let client = access::presented_keys(parts).find_map(|key| setup.clients.get(&key));
    client.map(Some).ok_or_else(|| {
        Failure::new(
            Kind::Auth,
            "the request carries no key that this gateway knows",
        )
    })
}

fn policy_name(request: &Request) -> Result<String, Failure> {
    let unnamed = || {
        Failure::new(
            Kind::InvalidRequest,
            "`model` must name one of the gateway's policies",
        )
    };
    request.model().ok_or_else(unnamed)
}

fn find<'a>(setup: &'a Setup, client: Option<&Client>, name: &str) -> Result<&'a Policy, Failure> {
    let policy = setup.policies.get(name).ok_or_else(|| {
        let usable = usable(setup, client);
        let (name, usable) = (
            &name[..name.floor_char_boundary(80)],
            usable[..usable.len().min(20)].join(", "),
        );
        Failure::new(Kind::ModelUnavailable, "`model` names no policy").with_message(format!(
            "the model `{name}` is not one of this gateway's policies: {usable}"
        ))
    })?;
    match client.is_none_or(|client| client.may_use(name)) {
        true => Ok(policy),
        false => Err(access::forbidden(
            "this client may not use the policy that `model` names",
        )),
    }
}

fn usable<'a>(setup: &'a Setup, client: Option<&Client>) -> Vec<&'a str> {
    let names = setup.policies.keys().map(String::as_str);
    names
        .filter(|name| client.is_none_or(|client| client.may_use(name)))
        .collect()
}

fn models(
    setup: &Setup,
    client: Option<&Client>,
    api: Api,
    name: Option<&str>,
) -> Result<Response<Body>, Failure> {
    let json = match name.map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy())
    {
        Some(name) => find(setup, client, &name).map(|_| models::one(api, &name))?,
        None => models::list(api, &usable(setup, client)),
    };
    Ok(Body::from(json).into_json_response())
}

/// Answers for a request that reached no policy, and so is on no policy's metrics.
fn refuse(failure: Failure, wire: Wire) -> Response<Body> {
    let status = failure.status().as_u16();
    metrics::counter!("llm_gateway_refusals_total", "status" => status.to_string()).increment(1);
    tracing::info!(target: "llm::request", outcome = failure.kind().as_str(), status, cause = %failure);
    llm_http::error_response(failure, Some(wire))
}
