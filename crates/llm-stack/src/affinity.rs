//! Sends a follow-up to the route that holds its stored state or can read its encrypted reasoning.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use http::{Response, StatusCode};
use llm_core::{Call, Context, Failed, Kind, Next, Outcome, RouteInfo, Scope, Step};
use llm_http::{
    Body, Http, Request, Route, Wire,
    mentions::{self, Role},
};
use quick_cache::sync::Cache;

/// About 10 MB when full.
const REMEMBERED: usize = 1 << 17;

/// The route that a request depends on. As a request extension, it outranks what the stack remembers.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum Holder {
    /// Only this route's provider has the state that the request refers to.
    Required(Arc<str>),
    /// Another route can answer too, but without the request's encrypted reasoning.
    Preferred(Arc<str>),
}

/// Which route handed out each recent id, by a hash of the tenant and the id.
#[derive(Clone, Debug)]
pub(crate) struct Holders {
    routes: Arc<Cache<u64, Arc<str>>>,
    hasher: RandomState,
}

impl Default for Holders {
    fn default() -> Self {
        Self {
            routes: Arc::new(Cache::new(REMEMBERED)),
            hasher: RandomState::new(),
        }
    }
}

impl Holders {
    fn key(&self, cx: &Context, id: &str) -> u64 {
        self.hasher
            .hash_one((cx.scope().and_then(Scope::tenant_name), id))
    }

    /// The holder of the last thing in `request` that is remembered. Stored state outranks reasoning.
    fn find(&self, request: &Request, cx: &Context) -> Option<Holder> {
        let is_required = request.uses_stored_state();
        if !is_required && !request.json().ok()?.may_nest("encrypted_content") {
            return None;
        }
        let mut route = None;
        let note = |role: Role, id: &str| {
            let counts = if is_required {
                role.reaches_stored()
            } else {
                role == Role::Encrypted
            };
            if counts && let Some(known) = self.routes.get(&self.key(cx, id)) {
                route = Some(known);
            }
            None
        };
        mentions::edit_request(&mut request.clone(), note).ok()?;
        route.map(if is_required {
            Holder::Required
        } else {
            Holder::Preferred
        })
    }

    fn remember(&self, response: &mut Response<Body>, cx: Context) {
        let Some(route) = answering_route(&cx) else {
            return;
        };
        let this = self.clone();
        mentions::edit_response(response, move |role, id| {
            if role != Role::Label {
                this.routes.insert(this.key(&cx, id), route.clone());
            }
            None
        });
    }
}

fn answering_route(cx: &Context) -> Option<Arc<str>> {
    Some(cx.report()?.route()?.into())
}

/// The step, which stands just outside the chain.
#[derive(Clone)]
pub(crate) struct Affinity {
    routes: Arc<[RouteInfo]>,
    holders: Holders,
}

impl Affinity {
    /// `None` for a chain that has no choice to make.
    pub(crate) fn new(routes: &[Route], holders: Option<Holders>) -> Option<Self> {
        (routes.len() > 1).then(|| Self {
            routes: routes.iter().map(|route| route.as_ref().clone()).collect(),
            holders: holders.unwrap_or_default(),
        })
    }

    /// Points `cx` at `holder`. Returns whether the chain has a route that can stand for it.
    fn steer(&self, cx: &mut Context, holder: &Holder) -> bool {
        let (Holder::Required(name) | Holder::Preferred(name)) = holder;
        let holding = RouteInfo::new(name);
        // Any model can read what was stored under its provider's account.
        let same_account = self
            .routes
            .iter()
            .filter(|it| it.provider() == holding.provider());
        let names: Vec<&str> = same_account.map(RouteInfo::name).collect();
        let Some(first) = names.first() else {
            return false;
        };
        let is_in_chain = names.contains(&holding.name());
        cx.prefer_route(if is_in_chain { holding.name() } else { first });
        if matches!(holder, Holder::Required(_)) {
            cx.pin_routes(names);
        }
        true
    }

    /// State that was made elsewhere, or before a restart, may be at any deployment of the model.
    async fn search(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let first_failure = match next.run(call.clone()).await {
            Err(failed) if is_not_found(&failed) => failed,
            outcome => return outcome,
        };
        let attempts = call.cx.report().map(|it| it.attempts()).unwrap_or_default();
        let Some(tried) = attempts.last().and_then(|attempt| attempt.route.clone()) else {
            return Err(first_failure);
        };
        let is_sibling =
            |route: &&RouteInfo| route.model() == tried.model() && route.name() != tried.name();
        let siblings: Vec<_> = self.routes.iter().filter(is_sibling).collect();
        for route in siblings {
            let mut call = call.clone();
            call.cx.pin_routes([route.name()]);
            match next.run(call).await {
                Err(failed) if is_not_found(&failed) || failed.kind() == Kind::Unsupported => {}
                outcome => return outcome,
            }
        }
        Err(first_failure)
    }
}

impl Step<Http> for Affinity {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        if !may_involve_state(&call.request) {
            return next.run(call).await;
        }
        let named = call.request.extensions().get().cloned();
        let holder = named.or_else(|| self.holders.find(&call.request, &call.cx));
        let is_steered = holder.is_some_and(|holder| self.steer(&mut call.cx, &holder));
        let cx = call.cx.clone();
        let mut response = if is_steered || !call.request.uses_stored_state() {
            next.run(call).await?
        } else {
            Box::pin(self.search(call, next)).await?
        };
        self.holders.remember(&mut response, cx);
        Ok(response)
    }
}

/// Whether the request may use or make anything that a provider keeps. Others are not searched for ids.
fn may_involve_state(request: &Request) -> bool {
    request.wire() == Some(Wire::OpenAiResponses)
        || request.extensions().get::<Holder>().is_some()
        || request.json().is_ok_and(|json| json.raw("audio").is_some())
        || request.uses_stored_state()
        || request.uses_live_data()
}

fn is_not_found(failed: &Failed<Http>) -> bool {
    let failure = &failed.failure;
    let is_refusal = matches!(
        failure.kind(),
        Kind::InvalidRequest | Kind::ModelUnavailable
    );
    let says_so = failure.message().to_ascii_lowercase().contains("not found");
    is_refusal && (says_so || failure.status() == StatusCode::NOT_FOUND)
}
