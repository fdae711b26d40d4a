//! Answers clients: who is calling, what they sent, which policy serves it, and what goes back.

mod body;
mod count;
mod endpoint;
mod headers;
mod keep_alive;
mod models;
mod stored;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode, request::Parts};
use llm_http::error_response;
use llm_stack::{Body, Failure, Kind, Request, SizeLimits, Wire};
use tower::ServiceExt;
use tracing::{Instrument, Span};

pub use self::body::ResponseBody;
use self::endpoint::{Endpoint, callers_wire};
use crate::{
    clients::Client,
    log,
    setup::Policy,
    share::Share,
    state::State,
    upload::{ContentCoding, Upload},
};

pub(crate) async fn handle(
    state: Arc<State>,
    request: http::Request<Body>,
) -> Response<ResponseBody> {
    let (mut parts, body) = request.into_parts();
    let span = log::request_span(&mut parts);
    let wire = callers_wire(&parts);
    let upload = Upload::new(body, state.setup.load().config.client_timeout());
    let response = async {
        let answered = match Endpoint::of(&parts) {
            Endpoint::Model => call_model(&state, parts, upload, wire).await,
            Endpoint::ModelList(name) => {
                models::respond(&state.setup.load(), &parts, wire.api(), name).map(plain)
            }
            Endpoint::WebSocket => Ok(plain(decline_websocket(wire))),
            Endpoint::Health => Ok(plain(state.health())),
            Endpoint::Unknown => Err(unknown_path()),
        };
        answered.unwrap_or_else(|failure| plain(refuse(&state, failure, wire)))
    };
    response.instrument(span).await
}

async fn call_model(
    state: &Arc<State>,
    parts: Parts,
    upload: Upload,
    wire: Wire,
) -> Result<Response<ResponseBody>, Failure> {
    let client = state.setup.load().clients.identify(&parts)?;
    let permit = client.share.admit()?;
    let max_bytes = state.setup.load().config.max_request_bytes;
    let body = read_body(&client.share, &parts.headers, upload, max_bytes).await?;
    let bytes = body.len();
    let answering = answer(state.clone(), parts, body, wire);
    let mut response = state.workers.run(bytes, answering).await?;
    response.body_mut().hold(permit);
    Ok(response)
}

async fn answer(
    state: Arc<State>,
    parts: Parts,
    body: Bytes,
    wire: Wire,
) -> Result<Response<ResponseBody>, Failure> {
    // A reload during the upload may have removed the client, and with it the quota that would hold it back.
    let client = state.setup.load().clients.identify(&parts)?;
    let request = clients_request(&client, parts, body).await?;

    // The JSON is read before the model, since a malformed body should not be blamed on its model's name.
    request.json()?;
    let model = request.model().ok_or_else(|| {
        Failure::new(
            Kind::InvalidRequest,
            "`model` must name one of the gateway's policies",
        )
    })?;
    let policy = models::find_policy(&state.setup.load(), &client, &model)?.clone();
    let streams = request.streams();
    let call = send(&state, &client, policy, request)?;

    let mut response = if streams {
        let interval = state.setup.load().config.keep_alive();
        keep_alive::respond(call.instrument(Span::current()), wire, interval).await
    } else {
        plain(call.await)
    };
    headers::clean_response(&mut response);
    Ok(response)
}

async fn read_body(
    share: &Share,
    headers: &HeaderMap,
    upload: Upload,
    max_bytes: usize,
) -> Result<Bytes, Failure> {
    let coding = ContentCoding::of(headers)?;
    let bytes = upload.read(max_bytes, &share.requests).await?;
    let Some(coding) = coding else {
        return Ok(bytes);
    };
    let decompressor = &share.decompressor;
    decompressor
        .decompress(coding, bytes, max_bytes, &share.requests)
        .await
}

/// The request as the stack gets it: without the client's key, and with its scope and its budget for answers.
async fn clients_request(
    client: &Client,
    mut parts: Parts,
    body: Bytes,
) -> Result<Request, Failure> {
    headers::clean_request(&mut parts);
    parts.extensions.insert(client.share.answers.clone());
    if let Some(scope) = &client.scope {
        parts.extensions.insert(scope.clone());
    }
    let limits = SizeLimits {
        request_bytes: body.len(),
        ..SizeLimits::DEFAULT
    };
    Request::read(parts, body.into(), limits).await
}

/// The call to `policy`, unless the request refers to something stored that is not `client`'s.
fn send(
    state: &State,
    client: &Client,
    policy: Policy,
    request: Request,
) -> Result<impl Future<Output = Response<Body>> + Send + use<>, Failure> {
    let mut admitted = request.clone();
    let secrets = state.secrets.load_full();
    let marker = stored::admit(&mut admitted, client, policy.stack.routes(), secrets)?;
    Ok(async move {
        let wait = policy.history.wait();
        // Keeping `request` also keeps it on the memory budget while the stack sends edited copies, which are on none.
        let Ok(mut response) = policy.service().oneshot(admitted.into_http()).await;
        wait.end(response.extensions().get());
        if let Some(marker) = marker {
            marker.mark(&mut response);
        }
        count::or_estimate(&request, response)
    })
}

fn plain(response: Response<Body>) -> Response<ResponseBody> {
    response.map(ResponseBody::new)
}

/// Codex opens a WebSocket before it tries HTTP. It moves on at once after a 426, and retries after any other status.
fn decline_websocket(wire: Wire) -> Response<Body> {
    let failure = Failure::new(
        Kind::InvalidRequest,
        "the gateway serves no WebSocket; send a POST",
    );
    error_response(
        failure.with_status(StatusCode::UPGRADE_REQUIRED),
        Some(wire),
    )
}

fn unknown_path() -> Failure {
    let cause = "the gateway serves only generation, compaction, embeddings, token counts and the list of models";
    Failure::new(Kind::InvalidRequest, cause).with_status(StatusCode::NOT_FOUND)
}

/// Answers for a request that reached no policy, and so is on no policy's metrics.
fn refuse(state: &State, failure: Failure, wire: Wire) -> Response<Body> {
    let status = failure.status();
    let history = &state.setup.load().lasting.history;
    history.record_refusal(failure.kind(), status);
    let labels = [("status", status.as_str().to_owned())];
    metrics::counter!("llm_gateway_refusals_total", &labels).increment(1);
    tracing::info!(
        target: "llm::request",
        outcome = failure.kind().as_str(),
        status = status.as_u16(),
        cause = %failure,
    );
    error_response(failure, Some(wire))
}
