use std::{fmt, sync::Arc, time::Duration};

use futures_core::future::BoxFuture;
use llm_core::{Call, Contract, Custom, Failure, Next, Outcome, Protocol, Served, Step};
#[cfg(feature = "http")]
use llm_http::Http;

type Source<P> = dyn Fn(<P as Protocol>::Request, Failure) -> BoxFuture<'static, Option<<P as Protocol>::Response>>
    + Send
    + Sync;

/// Answers from fixed text or your own function when no route could. The answer is always marked: the report
/// and `x-llm-served` say `degraded`.
///
/// It never hides a failure that the caller caused, and never gives an answer that breaks the request's contract.
pub struct DegradeLayer<
    #[cfg(feature = "http")] P: Protocol = Http,
    #[cfg(not(feature = "http"))] P: Protocol,
>(Arc<Settings<P>>);

struct Settings<P: Protocol> {
    source: Arc<Source<P>>,
    contract: Option<Arc<dyn Contract<P>>>,
    timeout: Duration,
    /// Whether the source's answer to a request needs a contract to vouch for it.
    needs_contract: fn(&P::Request) -> bool,
}

llm_core::layer!(DegradeLayer<P>);

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    DegradeLayer<Custom<Req, Res, Err>>
{
    /// Answers on your own types with what `answer` finds. With `None`, the failure stands. To mark the
    /// response, see `Classified::on_report`.
    pub fn custom<F>(answer: impl Fn(Req, Failure) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Res>> + Send + 'static,
    {
        let source = move |request, failure| {
            let response = answer(request, failure);
            async { Some(response.await?.into()) }
        };
        Self::of_source(source, |_| false)
    }
}

impl<P: Protocol> DegradeLayer<P> {
    pub(crate) fn of_source<F>(
        source: impl Fn(P::Request, Failure) -> F + Send + Sync + 'static,
        needs_contract: fn(&P::Request) -> bool,
    ) -> Self
    where
        F: Future<Output = Option<P::Response>> + Send + 'static,
    {
        let source: Arc<Source<P>> =
            Arc::new(move |request, failure| Box::pin(source(request, failure)));
        Self(Arc::new(Settings {
            source,
            contract: None,
            timeout: Duration::from_secs(2),
            needs_contract,
        }))
    }

    /// Holds the answer to `contract`, such as a `ValidateLayer`. Without one, a request with a schema gets no
    /// degraded answer, since nothing could check it.
    pub fn contract(self, contract: Arc<dyn Contract<P>>) -> Self {
        Self(Arc::new(Settings {
            source: self.0.source.clone(),
            contract: Some(contract),
            ..*self.0
        }))
    }

    /// How long your function and the contract's check may take; 2 s by default. The deadline has often passed
    /// by then, so this comes on top of it.
    pub fn timeout(self, timeout: Duration) -> Self {
        let Settings {
            source,
            contract,
            needs_contract,
            ..
        } = &*self.0;
        Self(Arc::new(Settings {
            source: source.clone(),
            contract: contract.clone(),
            timeout,
            needs_contract: *needs_contract,
        }))
    }
}

impl<P: Protocol<Request: Clone>> DegradeLayer<P> {
    async fn stand_in(&self, request: P::Request, failure: Failure) -> Option<P::Response> {
        let Settings {
            source,
            contract,
            needs_contract,
            ..
        } = &*self.0;
        if contract.is_none() && needs_contract(&request) {
            return None;
        }
        let response = source(request.clone(), failure).await?;
        if let Some(contract) = contract {
            let verdict = contract.check(&request, &response);
            verdict.await.ok()?;
        }
        Some(response)
    }
}

impl<P: Protocol> Clone for DegradeLayer<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for DegradeLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DegradeLayer")
            .field("timeout", &self.0.timeout)
            .finish_non_exhaustive()
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for DegradeLayer<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let (request, cx) = (call.request.clone(), call.cx.clone());
        let failed = match next.run(call).await {
            Err(failed) if failed.allows_stand_in() => failed,
            outcome => return outcome,
        };
        let stand_in = tokio::time::timeout(
            self.0.timeout,
            self.stand_in(request, failed.failure.clone()),
        );
        let response = Box::pin(stand_in).await.ok().flatten().ok_or(failed)?;
        cx.served_without_call(Served::Degraded, None, None);
        Ok(response)
    }
}
