use std::{fmt, sync::Arc};

use llm_core::{Backend, Custom, Protocol, RouteInfo};
#[cfg(feature = "http")]
use llm_http::{Http, HttpService, Route};
use tower_service::Service;

use crate::latency::Latency;

type Rewrite<R> = dyn Fn(R) -> R + Send + Sync;

/// One step of a chain: a route, or a weighted group of equivalent routes. A route or a name converts into one,
/// and a `Vec` of routes into a group of equal weights.
pub struct Link<
    #[cfg(feature = "http")] P: Protocol = Http,
    #[cfg(not(feature = "http"))] P: Protocol,
> {
    pub(crate) members: Vec<Member<P>>,
}

pub(crate) struct Member<P: Protocol> {
    pub(crate) route: P::Route,
    pub(crate) weight: u32,
    pub(crate) rewrite: Option<Arc<Rewrite<P::Request>>>,
    pub(crate) backend: Option<Backend<P>>,
    /// Of whole answers, then of streams' first contents.
    latencies: [Latency; 2],
}

impl<P: Protocol> Member<P> {
    pub(crate) fn info(&self) -> &RouteInfo {
        self.route.as_ref()
    }

    pub(crate) fn latency(&self, streams: bool) -> &Latency {
        &self.latencies[usize::from(streams)]
    }
}

impl<P: Protocol> Link<P> {
    /// A step of one route.
    pub fn new(route: impl Into<P::Route>) -> Self {
        Self {
            members: vec![Member {
                route: route.into(),
                weight: 1,
                rewrite: None,
                backend: None,
                latencies: Default::default(),
            }],
        }
    }

    /// Equivalent routes that share the traffic by weight. The turns of one conversation go to the same one, which
    /// keeps its prompt cache warm. If it fails, the others are tried before the next step; those of weight 0 last.
    pub fn group<L: Into<Self>>(routes: impl IntoIterator<Item = (L, u32)>) -> Self {
        let weighted = routes.into_iter().flat_map(|(link, weight)| {
            link.into()
                .members
                .into_iter()
                .map(move |member| Member { weight, ..member })
        });
        Self {
            members: weighted.collect(),
        }
    }

    /// Changes the caller's request for this step alone. On your own types, this is how a route picks its model.
    pub fn map_request(
        mut self,
        rewrite: impl Fn(P::Request) -> P::Request + Send + Sync + 'static,
    ) -> Self {
        let rewrite: Arc<Rewrite<P::Request>> = Arc::new(rewrite);
        for member in &mut self.members {
            member.rewrite = Some(rewrite.clone());
        }
        self
    }

    /// The step's routes.
    #[doc(hidden)]
    pub fn routes(&self) -> impl Iterator<Item = &P::Route> {
        self.members.iter().map(|member| &member.route)
    }

    fn with_backend(mut self, backend: &Backend<P>) -> Self {
        for member in &mut self.members {
            member.backend = Some(backend.clone());
        }
        self
    }
}

#[cfg(feature = "http")]
impl Link {
    /// A route that calls its own service instead of the one that the layer wraps.
    pub fn with_service(route: impl Into<Route>, service: impl HttpService) -> Self {
        Self::new(route).with_backend(&llm_http::backend(service))
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> Link<Custom<Req, Res, Err>> {
    /// A route that calls its own service on your own types, instead of the one that the layer wraps.
    pub fn with_custom_service<S>(route: impl Into<RouteInfo>, service: S) -> Self
    where
        S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    {
        Self::new(route).with_backend(&Backend::custom(service))
    }
}

#[cfg(feature = "http")]
impl From<Vec<Route>> for Link {
    fn from(routes: Vec<Route>) -> Self {
        Self::group(routes.into_iter().map(|route| (route, 1)))
    }
}

#[cfg(feature = "http")]
impl<P: Protocol<Route: From<Route>>> From<Route> for Link<P> {
    fn from(route: Route) -> Self {
        Self::new(route)
    }
}

impl<P: Protocol<Route = RouteInfo>> From<RouteInfo> for Link<P> {
    fn from(route: RouteInfo) -> Self {
        Self::new(route)
    }
}

impl<P: Protocol> From<&str> for Link<P> {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl<P: Protocol> fmt::Debug for Link<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.routes()).finish()
    }
}
