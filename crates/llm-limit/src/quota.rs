use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Custom, Estimate, Failure, Next, Outcome, Price, Protocol, RouteInfo, Scope,
    Step, Usage,
};
use llm_http::Http;
use tokio::time::Instant;

use crate::{
    Balance, Budget, Counters, Limit,
    gate::Entry,
    limit::Holder,
    meter::{Meter, Reader},
    store::{Key, Unavailable},
    tab::{Account, Tab},
};

/// What one tenant may use. The default is no limit and no budget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    limit: Limit,
    budgets: Vec<Budget>,
}

impl Quota {
    /// No limit and no budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tenant's requests, tokens and calls in flight.
    pub fn limit(self, limit: Limit) -> Self {
        Self { limit, ..self }
    }

    /// Adds a budget, in place of one with the same unit and period.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets
            .retain(|known| (known.unit(), known.per) != (budget.unit(), budget.per));
        self.budgets.push(budget);
        self
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.limit.check()?;
        self.budgets.iter().try_for_each(Budget::check)
    }

    fn is_set(&self) -> bool {
        self.limit.is_set() || !self.budgets.is_empty()
    }

    fn needs_price(&self) -> bool {
        self.budgets.iter().any(Budget::needs_price)
    }
}

/// Admits each request once, against its tenant's [`Quota`] and the budgets of the policy.
///
/// Put it inside the cache, so that hits are free, and outside fallback and retry. The tenant is the one in the
/// request's [`Scope`]; requests with none count as one tenant's. With a [`LimitLayer`](crate::LimitLayer) on
/// each route, every attempt is reserved and charged at that route's price. Without one, the request is reserved
/// once and charged what its attempts report.
pub struct QuotaLayer<P: Protocol = Http> {
    settings: Arc<Settings>,
    reader: Arc<Reader<P>>,
}

#[derive(Clone, Debug, Default)]
struct Settings {
    name: String,
    /// Only its budgets are used.
    policy: Quota,
    each_tenant: Quota,
    tenants: HashMap<String, Quota>,
    counters: Counters,
    price: Option<Price>,
    unpriced_route: Option<String>,
    has_usd_budget: bool,
}

llm_core::layer!(QuotaLayer<P>, by_tenant);
llm_http::layer!(QuotaLayer => WithQuota);

impl QuotaLayer {
    /// No quota and no budget yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    QuotaLayer<Custom<Req, Res, Err>>
{
    /// [`new`](QuotaLayer::new), for your own types. A response with no `usage` is charged its `estimate`.
    pub fn custom(
        estimate: impl Fn(&Req) -> Estimate + Send + Sync + 'static,
        usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self {
        Self {
            reader: Arc::new(Reader {
                estimate: Box::new(estimate),
                usage: Box::new(move |response| usage(response)),
            }),
            ..Self::default()
        }
    }
}

impl<P: Protocol> QuotaLayer<P> {
    /// Adds a budget of the policy, which all tenants draw on.
    pub fn budget(self, budget: Budget) -> Result<Self, ConfigError> {
        let policy = self.settings.policy.clone().budget(budget);
        self.add(policy, |settings, policy| settings.policy = policy)
    }

    /// The quota of every tenant that has none of its own.
    pub fn each_tenant(self, quota: Quota) -> Result<Self, ConfigError> {
        self.add(quota, |settings, quota| settings.each_tenant = quota)
    }

    /// The quota of the tenant `name`, in place of [`each_tenant`](Self::each_tenant)'s.
    pub fn tenant(self, name: impl Into<String>, quota: Quota) -> Result<Self, ConfigError> {
        self.add(quota, |settings, quota| {
            drop(settings.tenants.insert(name.into(), quota))
        })
    }

    /// The price of calls that go through no chain of routes. A USD budget needs this or [`routes`](Self::routes).
    pub fn price(self, price: Price) -> Result<Self, ConfigError> {
        RouteInfo::new("backend").priced(price).check()?;
        Ok(self.change(|settings| settings.price = Some(price)))
    }

    /// The routes behind this layer. One with no price is an error if there is a USD budget. A request is admitted
    /// if the budgets can pay for it on the cheapest.
    pub fn routes<'a, R: AsRef<RouteInfo> + 'a>(
        self,
        routes: impl IntoIterator<Item = &'a R>,
    ) -> Result<Self, ConfigError> {
        let (priced, unpriced): (Vec<_>, Vec<_>) = routes
            .into_iter()
            .map(R::as_ref)
            .partition(|route| route.price().is_some());
        let prices = priced.into_iter().filter_map(RouteInfo::price).copied();
        let cheapest = prices.min_by(|a, b| (a.input + a.output).total_cmp(&(b.input + b.output)));
        self.change(|settings| {
            settings.price = cheapest.or(settings.price);
            settings.unpriced_route = unpriced.first().map(|route| route.name().to_owned());
        })
        .checked()
    }

    /// Counts in `counters`, where the policy's budgets go by the name `policy`. A tenant's counts are shared
    /// with every other layer there.
    pub fn sharing(self, counters: &Counters, policy: impl Into<String>) -> Self {
        self.change(|settings| {
            (settings.counters, settings.name) = (counters.clone(), policy.into())
        })
    }

    /// Where the policy's budgets stand.
    pub async fn balances(&self) -> Result<Vec<Balance>, Unavailable> {
        balances(self.settings.policy_accounts().collect()).await
    }

    /// Where the budgets of the tenant `name` stand.
    pub async fn tenant_balances(&self, name: &str) -> Result<Vec<Balance>, Unavailable> {
        balances(self.settings.tenant_accounts(name).collect()).await
    }

    fn add(
        self,
        quota: Quota,
        put: impl FnOnce(&mut Settings, Quota),
    ) -> Result<Self, ConfigError> {
        quota.check()?;
        self.change(|settings| {
            settings.has_usd_budget |= quota.needs_price();
            put(settings, quota);
        })
        .checked()
    }

    fn change(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(Arc::make_mut(&mut self.settings));
        self
    }

    fn checked(self) -> Result<Self, ConfigError> {
        match self
            .settings
            .unpriced_route
            .as_ref()
            .filter(|_| self.settings.has_usd_budget)
        {
            Some(route) => Err(ConfigError::new(
                "budget.usd",
                format!("needs a price for the route {route:?}"),
            )),
            None => Ok(self),
        }
    }

    fn tenant_name(call: &Call<P>) -> &str {
        call.cx
            .scope()
            .and_then(Scope::tenant_name)
            .unwrap_or_default()
    }

    async fn admit(&self, call: &mut Call<P>) -> Result<Box<Meter>, Failure> {
        let (settings, tenant) = (&*self.settings, Self::tenant_name(call));
        let (limit, key) = (&settings.quota(tenant).limit, Key::of(&["tenant", tenant]));
        let accounts: Vec<_> = settings
            .tenant_accounts(tenant)
            .chain(settings.policy_accounts())
            .collect();
        let counts_tokens = !accounts.is_empty() || limit.tpm.is_some();
        let mut meter = Box::new(Meter::new(
            counts_tokens.then(|| (self.reader.estimate)(&call.request)),
        ));
        let (cx, estimate) = (&call.cx, meter.estimate.unwrap_or_default());
        // The limit goes first, so that a tenant's queue ties up none of the budget that others draw on.
        if limit.is_set() {
            let entry = Entry {
                holder: Holder::Tenant,
                key,
                limit,
                estimate,
                arrived: Instant::now(),
                partition: None,
            };
            meter.pass = Some(entry.enter(&settings.counters, cx).await?);
        }
        if !accounts.is_empty() {
            let price = cx
                .route()
                .and_then(RouteInfo::price)
                .copied()
                .or(settings.price);
            let patience = limit.patience(cx, Duration::ZERO);
            meter.tab = Some(Arc::new(
                Tab::open(cx.ledger(), accounts, price, estimate, patience).await?,
            ));
        }
        meter.follow(cx.report());
        meter.send(call);
        Ok(meter)
    }
}

impl Settings {
    fn quota(&self, tenant: &str) -> &Quota {
        self.tenants.get(tenant).unwrap_or(&self.each_tenant)
    }

    fn policy_accounts(&self) -> impl Iterator<Item = Account> {
        self.policy
            .budgets
            .iter()
            .map(|budget| Account::new(&self.counters, "policy", &self.name, *budget))
    }

    fn tenant_accounts(&self, tenant: &str) -> impl Iterator<Item = Account> {
        self.quota(tenant)
            .budgets
            .iter()
            .map(|budget| Account::new(&self.counters, "tenant", tenant, *budget))
    }
}

async fn balances(accounts: Vec<Account>) -> Result<Vec<Balance>, Unavailable> {
    let mut balances = Vec::new();
    for account in accounts {
        balances.push(account.budget.balance(account.used().await?));
    }
    Ok(balances)
}

impl<P: Protocol> Step<P> for QuotaLayer<P> {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let mut meter = None;
        if self.settings.policy.is_set() || self.settings.quota(Self::tenant_name(&call)).is_set() {
            let admitted = Box::pin(self.admit(&mut call)).await;
            meter = Some(admitted.map_err(|failure| call.cx.refuse(failure))?);
        }
        let mut outcome = next.run(call).await;
        if let Some(meter) = meter {
            meter.finish(&mut outcome, &self.reader);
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
            .field("budgets", &self.settings.policy.budgets)
            .finish_non_exhaustive()
    }
}
