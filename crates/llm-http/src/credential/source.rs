//! A key that changes while the program runs.

use std::{
    collections::VecDeque,
    error::Error,
    fmt,
    path::PathBuf,
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_core::{ConfigError, Failure, Kind, lock};
use tokio::{sync::watch, time::Instant};

use super::{Token, secret_from_file};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// After a failed fetch, callers share its error for this long.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// When a fresh token is rejected like the one before it, further 401s cause no fetch for this long.
const REJECTION_PAUSE: Duration = Duration::from_secs(10);
const FILE_READ_INTERVAL: Duration = Duration::from_secs(1);
/// Calls in flight may still carry earlier tokens, which must be redacted too.
const TOKENS_REMEMBERED: usize = 4;

type Fetched = Result<Token, Box<dyn Error + Send + Sync>>;
type Fetch = dyn Fn() -> Pin<Box<dyn Future<Output = Fetched> + Send>> + Send + Sync;

/// The outcome of a fetch, once it has one.
type Fetching = watch::Receiver<Option<Result<Arc<Token>, Failure>>>;

/// Where a route gets a key that expires or is rotated. Clones share the token and each refresh.
///
/// The first call fetches a token. A call near the end of its life starts the next fetch and does not wait for it.
/// After a 401 the token is fetched anew and the call is sent once more.
///
/// ```
/// use std::time::Duration;
///
/// use llm_http::{Route, Token, TokenSource};
///
/// # async fn ask_identity_provider() -> std::io::Result<(String, Duration)> {
/// #     Ok(("token".into(), Duration::from_secs(3600)))
/// # }
/// let source = TokenSource::new(|| async {
///     let (token, lifetime) = ask_identity_provider().await?;
///     Ok(Token::bearer(token).expires_in(lifetime))
/// });
/// let route = Route::openai("gpt-5.5").token_source(&source);
/// ```
#[derive(Clone)]
pub struct TokenSource(Arc<Shared>);

struct Shared {
    fetch: Box<Fetch>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest token comes first.
    tokens: VecDeque<Arc<Token>>,
    /// When the latest token is due to be replaced, and when it may no longer be sent. `None` is never.
    refresh_at: Option<Instant>,
    expires_at: Option<Instant>,
    /// When a 401 last caused a fetch, if no call has been accepted since.
    rejected_at: Option<Instant>,
    failure: Option<(Instant, Failure)>,
    fetching: Option<Fetching>,
}

impl TokenSource {
    /// Gets its tokens from `fetch`. The text of an error reaches logs and callers, so it must hold no secret.
    pub fn new<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            fetch: Box::new(move || Box::pin(fetch())),
            state: Mutex::default(),
        }))
    }

    /// The key in the file at `path`, which must be readable now.
    pub(crate) fn file(path: PathBuf) -> Result<Self, ConfigError> {
        const SETTING: &str = "api_key_file";
        let first = Token::api_key(secret_from_file(SETTING, &path)?);
        let latest = Arc::new(Mutex::new(first));
        Ok(Self::new(move || {
            let path = path.clone();
            let latest = latest.clone();
            async move {
                let read = tokio::task::spawn_blocking(move || secret_from_file(SETTING, &path));
                // A file that is being replaced can be empty or missing for a moment.
                if let Ok(key) = read.await? {
                    *lock(&latest) = Token::api_key(key);
                }
                Ok(lock(&latest).clone().expires_in(FILE_READ_INTERVAL))
            }
        }))
    }

    /// A token to send now.
    pub(crate) async fn token(&self) -> Result<Arc<Token>, Failure> {
        let fetching = {
            let mut state = lock(&self.0.state);
            let has_come = |moment: Option<Instant>| moment.is_some_and(|it| it <= Instant::now());
            let valid = state.tokens.front().cloned();
            match valid.filter(|_| !has_come(state.expires_at)) {
                Some(token) => {
                    if has_come(state.refresh_at) {
                        // The token is still good, so a failure can wait for the next call.
                        _ = self.start_fetch(&mut state);
                    }
                    return Ok(token);
                }
                None => self.start_fetch(&mut state)?,
            }
        };
        wait_for(fetching).await
    }

    /// A token to send in place of one that drew a 401, if there is a different one.
    pub(crate) async fn replace(&self, rejected: &Token) -> Option<Arc<Token>> {
        let fetching = {
            let mut state = lock(&self.0.state);
            let latest = state.tokens.front()?;
            if latest.secret() != rejected.secret() {
                return Some(latest.clone());
            }
            let is_pausing = state
                .rejected_at
                .is_some_and(|at| at.elapsed() < REJECTION_PAUSE);
            if is_pausing {
                state.running_fetch()?
            } else {
                let fetching = self.start_fetch(&mut state).ok()?;
                state.rejected_at = Some(Instant::now());
                fetching
            }
        };
        let token = wait_for(fetching).await.ok()?;
        (token.secret() != rejected.secret()).then_some(token)
    }

    /// Notes that the provider took a token, so that the next 401 is news.
    pub(crate) fn accepted(&self) {
        lock(&self.0.state).rejected_at = None;
    }

    /// The tokens that a provider might quote.
    pub(crate) fn recent(&self) -> Vec<Arc<Token>> {
        lock(&self.0.state).tokens.iter().cloned().collect()
    }

    /// Joins the running fetch or starts one, unless the last one has only just failed.
    fn start_fetch(&self, state: &mut State) -> Result<Fetching, Failure> {
        if let Some(fetching) = state.running_fetch() {
            return Ok(fetching);
        }
        if let Some((at, failure)) = &state.failure
            && at.elapsed() < FAILURE_PAUSE
        {
            return Err(failure.clone());
        }
        let (outcome, fetching) = watch::channel(None);
        state.fetching = Some(fetching.clone());

        // The fetch has a task of its own, so that the caller who started it may leave.
        let shared = self.0.clone();
        tokio::spawn(async move {
            let started = Instant::now();
            let fetched = shared.fetch_checked().await;
            let mut state = lock(&shared.state);
            state.fetching = None;
            match &fetched {
                Ok(token) => state.store(token.clone(), started),
                Err(failure) => state.failure = Some((Instant::now(), failure.clone())),
            }
            outcome.send_replace(Some(fetched));
        });
        Ok(fetching)
    }
}

impl Shared {
    async fn fetch_checked(&self) -> Result<Arc<Token>, Failure> {
        let token = tokio::time::timeout(FETCH_TIMEOUT, (self.fetch)())
            .await
            .map_err(|_| no_token(format_args!("none came within {FETCH_TIMEOUT:?}")))?
            .map_err(no_token)?;
        if !token.is_well_formed() {
            return Err(no_token("it is empty or holds a control character"));
        }
        Ok(Arc::new(token))
    }
}

impl State {
    /// A fetch whose task panicked or lost its runtime has closed its channel, and is not running.
    fn running_fetch(&self) -> Option<Fetching> {
        self.fetching.clone().filter(|it| it.has_changed().is_ok())
    }

    fn store(&mut self, token: Arc<Token>, issued: Instant) {
        let before_the_end = |divisor: u32, at_most: Duration| {
            let lifetime = token.lifetime?;
            issued.checked_add(lifetime - (lifetime / divisor).min(at_most))
        };
        self.refresh_at = before_the_end(2, Duration::from_secs(300));
        // The margin covers the way to the provider and the difference between the clocks.
        self.expires_at = before_the_end(10, Duration::from_secs(30));
        self.failure = None;
        self.tokens.retain(|old| old.secret() != token.secret());
        self.tokens.push_front(token);
        self.tokens.truncate(TOKENS_REMEMBERED);
    }
}

async fn wait_for(mut fetching: Fetching) -> Result<Arc<Token>, Failure> {
    let outcome = fetching.wait_for(Option::is_some).await;
    let outcome = outcome.ok().and_then(|outcome| outcome.clone());
    outcome.unwrap_or_else(|| Err(no_token("the fetch panicked")))
}

/// The route cannot be reached without a token, which is an outage of the route and no fault of the caller's.
fn no_token(cause: impl fmt::Display) -> Failure {
    Failure::new(Kind::Network, format!("no token for the route: {cause}")).unsent()
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenSource").finish_non_exhaustive()
    }
}
