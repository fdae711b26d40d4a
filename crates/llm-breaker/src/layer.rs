use std::{fmt, sync::Arc, time::Duration};

use llm_core::{Call, ConfigError, Ending, Next, Outcome, Protocol, RouteInfo, Scope, Step};

use crate::{
    blame::Source,
    circuits::Circuits,
    history,
    open::Caller,
    permit::{Permit, Policy},
    settings::Settings,
    status::Change,
};

/// Stops calling a route that is down, and holds back every caller when a provider asks for a pause.
///
/// A circuit opens on 5 failures in a row, unless the route's recent record makes that streak mere chance, or when
/// nearly all calls fail. Calls that are dropped while the route answers nobody are failures too. After 60 s one
/// call at a time probes it, and 2 successes close it. The last usable route is probed every second.
///
/// One tenant, request or endpoint opens the circuit only for itself. Clones share the circuits.
#[derive(Clone, Default)]
pub struct BreakerLayer {
    policy: Arc<Policy>,
    circuits: Circuits,
    error: Option<ConfigError>,
}

llm_core::layer!(BreakerLayer);
#[cfg(feature = "http")]
llm_http::layer!(BreakerLayer => BreakerService);

impl BreakerLayer {
    /// The defaults, with circuits of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses `circuits`, so that several layers learn from each other's calls.
    pub fn sharing(mut self, circuits: &Circuits) -> Self {
        self.circuits = circuits.clone();
        self
    }

    /// The circuits, to read, watch or steer.
    pub fn circuits(&self) -> &Circuits {
        &self.circuits
    }

    /// How many failures in a row open the circuit; 5 by default.
    pub fn failures(mut self, failures: u32) -> Self {
        if failures == 0 {
            return self.with_error("failures", "must be at least 1");
        }
        self.settings().failures = failures;
        self
    }

    /// Where another route remains, also opens it when this share of the latest calls failed; 0.9 by default.
    pub fn failure_rate(mut self, share: f64) -> Self {
        if !(share > 0.0 && share <= 1.0) {
            return self.with_error("failure_rate", "must be above 0 and at most 1");
        }
        self.settings().failure_rate = share;
        self
    }

    /// How many calls `failure_rate` looks at, from 1 to 128; 40 by default.
    pub fn window(mut self, calls: u32) -> Self {
        if !(1..=history::CAPACITY).contains(&calls) {
            return self.with_error("window", "must be from 1 to 128");
        }
        self.settings().window = calls;
        self
    }

    /// How long an open circuit rests before a probe. By default it is 60 s while another route remains, and 1 s
    /// where the layer is used alone or the chain has one route.
    pub fn cooldown(mut self, cooldown: Duration) -> Self {
        self.settings().cooldown = Some(cooldown);
        self
    }

    /// The cooldown for a request that has no other route left; 1 s by default.
    pub fn last_route_cooldown(mut self, cooldown: Duration) -> Self {
        self.settings().last_route_cooldown = Some(cooldown);
        self
    }

    /// Has requests with no other route wait for an open circuit, up to their deadline or `max_pause`, instead of
    /// failing.
    pub fn wait_for_recovery(mut self, waits: bool) -> Self {
        self.settings().waits_for_recovery = waits;
        self
    }

    /// How many probes may run at once; 1 by default.
    pub fn probes(mut self, probes: u32) -> Self {
        if probes == 0 {
            return self.with_error("probes", "must be at least 1");
        }
        self.settings().probes = probes;
        self
    }

    /// How many good probes close the circuit; 2 by default.
    pub fn successes(mut self, successes: u32) -> Self {
        if successes == 0 {
            return self.with_error("successes", "must be at least 1");
        }
        self.settings().successes = successes;
        self
    }

    /// The pause after a rate limit that states no wait; 500 ms by default.
    pub fn pause(mut self, pause: Duration) -> Self {
        self.settings().pause = pause;
        self
    }

    /// The longest pause before a probe, whatever the provider states; 60 s by default.
    pub fn max_pause(mut self, max_pause: Duration) -> Self {
        self.settings().max_pause = max_pause;
        self
    }

    /// Calls `hook` for each change that this layer's calls make to a circuit. Openings, closings and pauses are
    /// also `tracing` events. [`Circuits::watch`] tells of changes from any cause.
    pub fn on_change(mut self, hook: impl Fn(&Change) + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.policy).hook = Some(Arc::new(hook));
        self
    }

    fn settings(&mut self) -> &mut Settings {
        &mut Arc::make_mut(&mut self.policy).settings
    }

    fn with_error(mut self, key: &str, cause: &str) -> Self {
        self.error.get_or_insert(ConfigError::new(key, cause));
        self
    }

    /// Runs `call` through the circuit of its route, or through the one that `partition` picks behind that route.
    pub(crate) async fn run_in<P: Protocol>(
        &self,
        partition: Option<Vec<u8>>,
        call: Call<P>,
        next: &impl Next<P>,
    ) -> Outcome<P> {
        let cx = &call.cx;
        let route = cx.route().map_or(RouteInfo::UNNAMED, RouteInfo::name);
        let circuit = self.circuits.for_call(route, partition.as_deref());
        cx.set_circuit(circuit.clone());
        let tenant = cx.scope().and_then(Scope::tenant_name);
        let caller = Caller {
            source: Source::new(tenant, P::endpoint(&call.request)),
            position: cx.position(),
            is_in_chain: cx.route().is_some(),
            is_retry: cx.retries() > 0,
            is_resent: P::is_resent(&call.request),
            brings_credential: P::uses_callers_credential(&call.request),
        };
        let mut permit = Permit::acquire(circuit, &self.policy, caller, cx)
            .await
            .map_err(|refusal| cx.refuse(refusal))?;

        let mut response = match next.run(call).await {
            Ok(response) => response,
            Err(failed) => {
                permit.fail(&failed.failure);
                return Err(failed);
            }
        };
        permit.record_answer();
        if P::is_whole(&response) || permit.holds_others_back() {
            permit.succeed();
        } else {
            P::on_end(&mut response, move |end| match end.ending {
                Ending::Completed => permit.succeed(),
                Ending::Failed(failure) => permit.fail(failure),
                Ending::Dropped => drop(permit),
            });
        }
        Ok(response)
    }
}

impl fmt::Debug for BreakerLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BreakerLayer")
            .field("settings", &self.policy.settings)
            .field("circuits", &self.circuits)
            .finish_non_exhaustive()
    }
}

impl<P: Protocol> Step<P> for BreakerLayer {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.run_in(P::partition(&call.request), call, next)
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.error.clone().map_or(Ok(()), Err)
    }
}
