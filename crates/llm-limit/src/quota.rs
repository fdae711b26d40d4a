use std::{fmt, mem, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Context, Custom, Estimate, Failure, Forecast, Next, Outcome, Price,
    Protocol, RouteInfo, Scope, Step, Usage,
};
use tokio::time::Instant;

use crate::{
    budget::{Balance, Budget, Budgets, Owner},
    counters::Counters,
    limit::Subject,
    limiter::PermitRequest,
    meter::{Meter, Reader},
    reservation::{Account, Reserved},
    store::{Key, Unavailable},
    tenants::{Quota, Tenants},
};

/// Admits each request once, against its tenant's [`Quota`] and the budgets of the policy.
///
/// Put it inside the cache, so that hits are free, and outside fallback and retry. The tenant is the one in the
/// request's [`Scope`]; requests with none count as one tenant's. With a [`LimitLayer`](crate::LimitLayer) on
/// each route, every attempt is reserved and charged at that route's price. Without one, the request is reserved
/// once and charged for all of its attempts when it ends.
pub struct QuotaLayer<
    #[cfg(feature = "http")] P: Protocol = llm_http::Http,
    #[cfg(not(feature = "http"))] P: Protocol,
> {
    settings: Arc<Settings>,
    reader: Arc<Reader<P>>,
}

#[derive(Clone, Debug, Default)]
struct Settings {
    policy: String,
    budgets: Budgets,
    each_tenant: Quota,
    tenants: Tenants,
    /// Tenants that are named here, rather than in the table that policies share.
    own_tenants: Tenants,
    counters: Counters,
    price: Option<Price>,
    routes: Vec<RouteInfo>,
    has_usd_budget: bool,
}

llm_core::layer!(QuotaLayer<P>, by_tenant);
#[cfg(feature = "http")]
llm_http::layer!(QuotaLayer => QuotaService);

#[cfg(feature = "http")]
impl QuotaLayer {
    /// No quota and no budget yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    QuotaLayer<Custom<Req, Res, Err>>
{
    /// A layer with no quota yet, for your own types. `estimate` says what a request may use, and `usage` what a
    /// response did, which also goes on the report. For a stream's usage, see `Classified::stream`.
    pub fn custom(
        estimate: impl Fn(&Req) -> Estimate + Send + Sync + 'static,
        usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self {
        Self {
            reader: Arc::new(Reader::custom(estimate, usage)),
            ..Self::default()
        }
    }
}

impl<P: Protocol> QuotaLayer<P> {
    /// Adds a budget of the policy, which all tenants draw on.
    pub fn budget(mut self, budget: Budget) -> Result<Self, ConfigError> {
        budget.check()?;
        let settings = self.settings_mut();
        settings.has_usd_budget |= budget.is_usd();
        settings.budgets.insert(budget);
        self.with_prices_checked()
    }

    /// The quota of every tenant that has none of its own.
    pub fn each_tenant(mut self, quota: Quota) -> Result<Self, ConfigError> {
        quota.check()?;
        let settings = self.settings_mut();
        settings.has_usd_budget |= quota.has_usd_budget();
        settings.each_tenant = quota;
        self.with_prices_checked()
    }

    /// The quota of the tenant `name`, in place of [`each_tenant`](Self::each_tenant)'s.
    pub fn tenant(mut self, name: impl Into<String>, quota: Quota) -> Result<Self, ConfigError> {
        let settings = self.settings_mut();
        settings.has_usd_budget |= quota.has_usd_budget();
        settings.own_tenants = mem::take(&mut settings.own_tenants).tenant(name, quota)?;
        self.with_prices_checked()
    }

    /// The quotas of many tenants, from a table that policies share. [`tenant`](Self::tenant) overrides it.
    ///
    /// Not all of them need come this way, so their USD budgets do not demand prices for this layer's routes. A
    /// request that would charge such a budget on a route with no price is refused.
    pub fn tenants(mut self, tenants: &Tenants) -> Self {
        self.settings_mut().tenants = tenants.clone();
        self
    }

    /// The price of calls that go through no chain of routes. A USD budget needs this or [`routes`](Self::routes).
    pub fn price(mut self, price: Price) -> Result<Self, ConfigError> {
        RouteInfo::new(RouteInfo::UNNAMED).priced(price).check()?;
        self.settings_mut().price = Some(price);
        Ok(self)
    }

    /// The routes behind this layer. One with no price is an error if there is a USD budget. A request is admitted
    /// if the budgets can pay for it on the cheapest.
    pub fn routes<'a, R: AsRef<RouteInfo> + 'a>(
        mut self,
        routes: impl IntoIterator<Item = &'a R>,
    ) -> Result<Self, ConfigError> {
        let routes = routes.into_iter().map(|route| route.as_ref().clone());
        self.settings_mut().routes = routes.collect();
        self.with_prices_checked()
    }

    /// Counts in `counters`, where the policy's budgets go by the name `policy`. A tenant's counts are shared
    /// with every other layer there.
    pub fn sharing(mut self, counters: &Counters, policy: impl Into<String>) -> Self {
        let settings = self.settings_mut();
        settings.counters = counters.clone();
        settings.policy = policy.into();
        self
    }

    /// Where the policy's budgets stand.
    pub async fn balances(&self) -> Result<Vec<Balance>, Unavailable> {
        let owner = Owner::Policy(&self.settings.policy);
        self.settings.balances(owner).await
    }

    /// Where the budgets of the tenant `name` stand.
    pub async fn tenant_balances(&self, name: &str) -> Result<Vec<Balance>, Unavailable> {
        self.settings.balances(Owner::Tenant(name)).await
    }

    fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.settings)
    }

    fn with_prices_checked(self) -> Result<Self, ConfigError> {
        let unpriced = self.settings.routes.iter().find(|it| !it.is_priced());
        if let Some(route) = unpriced.filter(|_| self.settings.has_usd_budget) {
            let cause = format!("needs a price for the route {:?}", route.name());
            return Err(ConfigError::new("budget.usd", cause));
        }
        Ok(self)
    }

    async fn admit(&self, call: &mut Call<P>) -> Result<Box<Meter>, Failure> {
        let settings = &*self.settings;
        let counters = &settings.counters;
        let cx = call.cx.clone();
        let tenant = tenant_name(&cx);
        let limit = &settings.quota(tenant).limit;
        let accounts = settings.accounts(tenant, &cx);
        let counts_tokens = !accounts.is_empty() || limit.tpm.is_some();
        let estimate = counts_tokens.then(|| (self.reader.estimate)(&call.request));
        let history = Key::of(&["policy", &settings.policy]);
        let mut meter = Box::new(Meter::new::<P>(counters, history, estimate, &cx));
        let forecast = meter.forecast();

        // The limit goes first, so that a tenant's queue ties up none of the budget that others draw on.
        if limit.is_set() {
            let request = PermitRequest {
                subject: Subject::Tenant,
                key: Key::of(&["tenant", tenant]),
                limit,
                forecast,
                arrived: Instant::now(),
                cx: &cx,
            };
            meter.permit = Some(counters.acquire(request).await?);
        }
        if !accounts.is_empty() {
            let price = self.lowest_price(call);
            let priced = Forecast { price, ..forecast };
            let patience = limit.patience(&cx, Duration::ZERO);
            let own = Reserved::open(accounts, settings.price, priced, patience).await?;
            meter.reservations.push(own);
            let with_outer = [cx.reservations(), &meter.reservations].concat();
            call.cx.set_reservations(with_outer);
        }
        meter.start(call);
        Ok(meter)
    }

    /// The price of the route that a chain outside has chosen, or else that of the cheapest route inside.
    fn lowest_price(&self, call: &Call<P>) -> Option<Price> {
        let price_of = |route| P::price(&call.request, route);
        let cheapest = || {
            let prices = self.settings.routes.iter().filter_map(price_of);
            prices.min_by(|a, b| (a.input + a.output).total_cmp(&(b.input + b.output)))
        };
        call.cx.route().and_then(price_of).or_else(cheapest)
    }
}

impl Settings {
    fn quota(&self, tenant: &str) -> &Quota {
        let named = self.own_tenants.get(tenant);
        let named = named.or_else(|| self.tenants.get(tenant));
        named.unwrap_or(&self.each_tenant)
    }

    fn budgets(&self, owner: Owner<'_>) -> &[Budget] {
        match owner {
            Owner::Tenant(name) => &self.quota(name).budgets,
            Owner::Policy(_) => &self.budgets,
        }
    }

    /// The accounts to charge, the tenant's first. Those that a layer outside charges already are left out.
    fn accounts(&self, tenant: &str, cx: &Context) -> Arc<[Account]> {
        let mut accounts = Vec::new();
        for owner in [Owner::Tenant(tenant), Owner::Policy(&self.policy)] {
            for budget in self.budgets(owner) {
                let account = Account::new(&self.counters, owner, *budget);
                let mut outer = cx.reservations().iter();
                if !outer.any(|outer| outer.draws_on(account.id())) {
                    accounts.push(account);
                }
            }
        }
        accounts.into()
    }

    async fn balances(&self, owner: Owner<'_>) -> Result<Vec<Balance>, Unavailable> {
        let mut balances = Vec::new();
        for budget in self.budgets(owner) {
            balances.push(self.counters.balance(owner, *budget).await?);
        }
        Ok(balances)
    }
}

fn tenant_name(cx: &Context) -> &str {
    cx.scope().and_then(Scope::tenant_name).unwrap_or_default()
}

impl<P: Protocol> Step<P> for QuotaLayer<P> {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let cx = call.cx.clone();
        let mut meter = None;
        if !self.settings.budgets.is_empty() || self.settings.quota(tenant_name(&cx)).is_set() {
            // The future is boxed, so that a stack with no quota does not carry its size.
            let admitted = Box::pin(self.admit(&mut call)).await;
            meter = Some(admitted.map_err(|failure| cx.refuse(failure))?);
        }
        let mut outcome = next.run(call).await;
        self.reader.report_usage(&outcome, &cx);
        if let Some(meter) = meter {
            meter.finish(&mut outcome);
        }
        outcome
    }
}

impl<P: Protocol> Default for QuotaLayer<P> {
    fn default() -> Self {
        Self {
            settings: Arc::default(),
            reader: Arc::default(),
        }
    }
}

impl<P: Protocol> Clone for QuotaLayer<P> {
    fn clone(&self) -> Self {
        Self {
            settings: self.settings.clone(),
            reader: self.reader.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for QuotaLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuotaLayer")
            .field("budgets", &self.settings.budgets)
            .finish_non_exhaustive()
    }
}
