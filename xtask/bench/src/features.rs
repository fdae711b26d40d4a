//! Every other feature, once: as a single layer, in the stack and in the gateway, whole and streamed.

use std::time::Duration;

use llm_core::Step;
use llm_http::{Http, Layered};
use llm_provider::TranslateLayer;
use llm_stack::{
    Api, Body, Budget, CacheLayer, CacheStore, FallbackLayer, Hedge, Limit, LimitLayer, Normalise,
    Per, PromptCacheLayer, QuotaLayer, RetryLayer, Route, Selector, Shared, ValidateLayer, Wire,
};
use tower::service_fn;

use crate::{
    Result, Run,
    backing::{Backing, Shelf},
    library,
    load::cpu_per_request,
    policy::{Case, Source},
    provider::{self, Pace},
    requests::Input,
    servers::Server,
    table::{Table, micros},
    timing::Job,
};

const HOUR: Duration = Duration::from_secs(3600);
const AMPLE: u64 = 1_000_000_000_000;

const SCHEMA: &str = r#","response_format":{"type":"json_schema","json_schema":{"name":"reply","strict":true,"schema":{"type":"object","properties":{"label":{"enum":["billing","other"]},"reply":{"type":"string"}},"required":["label","reply"],"additionalProperties":false}}}"#;
const ROUTE_LIMITS: &str = r#"[routes."main/gpt-4o-mini"]
    rpm = 1_000_000_000
    tpm = 1_000_000_000_000
    max_in_flight = 10_000"#;
const BUDGET: &str = r#"budget = { tokens = 1_000_000_000_000, per = "day" }"#;
const NORMALISED: &str =
    r#"cache = { ttl = "1h", normalise = { unicode = true, spacing = true, case = true } }"#;
const MARKS: &str = "prompt_cache = true";
const CLIENT: &str = r#"cache = { ttl = "1h" }
    [clients.acme]
    key_env = "BENCH_SECRET""#;

const TWO_CLIENTS: &str = r#"[clients.acme]
    key_env = "BENCH_SECRET"
    [clients.other]
    key_env = "BENCH_OTHER_SECRET""#;

/// Makes the job of a feature in process.
type Make = fn(Case, Input, &Shared) -> Result<Job>;

struct Feature {
    name: &'static str,
    case: Case,
    /// The layer by itself; `None` for a feature of the gateway alone.
    alone: Option<Make>,
    backing: fn() -> Result<Backing>,
}

fn features() -> Vec<Feature> {
    let of = |name, case, alone: Make| Feature {
        name,
        case,
        alone: Some(alone),
        backing: || Ok(Backing::Memory),
    };
    let in_gateway = |name, case| Feature {
        name,
        case,
        alone: None,
        backing: || Ok(Backing::Memory),
    };
    let encrypted = |feature| Feature {
        backing: || Ok(Backing::Encrypted(Shelf::default())),
        ..feature
    };
    let on_redis = |feature| Feature {
        backing: || Server::redis().map(Backing::Redis),
        ..feature
    };
    let set = |settings| Case {
        settings,
        ..Case::PLAIN
    };
    let cache: Make =
        |case, input, shared| alone(CacheLayer::new(HOUR).sharing(shared.cache()), case, input);
    let limits: Make = |case, input, shared| {
        let limit = Limit::new()
            .rpm(AMPLE / 1000)
            .tpm(AMPLE)
            .max_in_flight(10_000);
        alone(
            LimitLayer::new().limit(limit)?.sharing(shared.counters()),
            case,
            input,
        )
    };
    let budget: Make = |case, input, shared| {
        let quota = QuotaLayer::new().budget(Budget::tokens(AMPLE, Per::Day))?;
        alone(quota.sharing(shared.counters(), "alone"), case, input)
    };
    vec![
        of("defaults (alone: retry)", Case::PLAIN, |case, input, _| {
            alone(RetryLayer::new(), case, input)
        }),
        in_gateway("two clients", set(TWO_CLIENTS)),
        in_gateway(
            "two clients, on Responses",
            Case {
                caller: Wire::OpenAiResponses,
                route: Wire::OpenAiResponses,
                ..set(TWO_CLIENTS)
            },
        ),
        of("cache hit", Case::HIT, cache),
        in_gateway(
            "cache hit, with a client's key",
            Case {
                settings: CLIENT,
                ..Case::HIT
            },
        ),
        of("cache miss", Case::MISS, cache),
        of(
            "cache miss, normalised",
            Case {
                settings: NORMALISED,
                ..Case::MISS
            },
            |case, input, _| alone(CacheLayer::new(HOUR).normalise(Normalise::ALL), case, input),
        ),
        of(
            "validation",
            Case {
                members: SCHEMA,
                ..Case::PLAIN
            },
            |case, input, _| alone(ValidateLayer::new(), case, input),
        ),
        of("translation", Case::TRANSLATED, |case, input, _| {
            translated(None, case, input)
        }),
        of(
            "translation, prompt-cache marks",
            Case {
                settings: MARKS,
                ..Case::TRANSLATED
            },
            |case, input, _| translated(Some(PromptCacheLayer::new()), case, input),
        ),
        of("hedging", set(r#"hedge = "1h""#), |case, input, _| {
            alone(
                FallbackLayer::new(["main/a", "main/b"])?.hedge(Hedge::After(HOUR)),
                case,
                input,
            )
        }),
        of("route limits", set(ROUTE_LIMITS), limits),
        of("budget", set(BUDGET), budget),
        encrypted(of("encrypted store, hit", Case::HIT, cache)),
        encrypted(of("encrypted store, miss", Case::MISS, cache)),
        on_redis(of("Redis, hit", Case::HIT, cache)),
        on_redis(of("Redis, miss", Case::MISS, cache)),
        on_redis(of("Redis, route limits", set(ROUTE_LIMITS), limits)),
        on_redis(of("Redis, budget", set(BUDGET), budget)),
    ]
}

fn alone(step: impl Step<Http>, case: Case, input: Input) -> Result<Job> {
    library::requests_to(
        Layered::new(service_fn(provider::answer::<Body>), step),
        case,
        input,
    )
}

/// Translation needs a chain to name its route.
fn translated(marks: Option<PromptCacheLayer>, case: Case, input: Input) -> Result<Job> {
    let route = Route::new("main/claude-sonnet-4-6").api(Api::Anthropic);
    let route = route.base_url(format!("http://provider.test/{}", case.pace.name()));
    alone(
        (FallbackLayer::new([route])?, (TranslateLayer::new(), marks)),
        case,
        input,
    )
}

pub(crate) fn each(run: &Run) -> Result<Table> {
    let columns = [
        "Feature",
        "Layer, 1 KB",
        "100 KB",
        "stream",
        "Stack, 1 KB",
        "100 KB",
        "stream",
        "Gateway, 1 KB",
        "100 KB",
        "stream",
    ];
    let mut table = Table::new(
        "Each feature, µs of CPU a request; a stream is 1 KB and 200 tokens",
        &columns,
    );
    for Feature {
        name,
        case,
        alone,
        backing,
    } in features()
    {
        let Some(name) = run.chosen([name]).next() else {
            continue;
        };
        let (backing, streamed) = (
            backing()?,
            Case {
                pace: Pace::Burst,
                ..case
            },
        );
        let loads = [
            (case, Input::SMALL),
            (case, Input::english(100_000)),
            (streamed, Input::SMALL),
        ];
        let mut times = Vec::new();
        for make in [alone, alone.and(Some(library::sharing))] {
            for load in loads {
                times.push(
                    make.map(|make| in_process(run, name, make, load, &backing))
                        .transpose()?,
                );
            }
        }
        for (case, input) in loads {
            let gateway = match &backing {
                Backing::Memory => Some(run.gateway(case)?),
                // A gateway serves every hit but the first from its memory.
                Backing::Redis(redis) if case.source != Source::Cache => {
                    Some(run.gateway_on(case, Some(redis))?)
                }
                _ => None,
            };
            times.push(
                gateway
                    .map(|gateway| cpu_per_request(run, &(&gateway, case), input))
                    .transpose()?,
            );
        }
        table.add(
            name,
            times
                .into_iter()
                .map(|time| time.map(micros).unwrap_or_default()),
        );
    }
    Ok(table)
}

fn in_process(
    run: &Run,
    name: &str,
    make: Make,
    (case, input): (Case, Input),
    backing: &Backing,
) -> Result<f64> {
    let job = run.timer.runtime.block_on(async {
        let job = make(case, input, &backing.shared(CacheStore::default()).await?)?;
        if case.source != Source::Cache || matches!(backing, Backing::Memory) {
            return Ok(job);
        }
        // One instance writes the answer, and another, with no memory to keep it in, reads it again and again.
        job.repeat(1).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        make(case, input, &backing.shared(CacheStore::new(0)).await?)
    })?;
    run.timer.time(run, name, &job)
}

pub(crate) fn invalidation(run: &Run) -> Result<Table> {
    let mut table = Table::new(
        "Invalidating one tenant among others' answers",
        &["Answers in memory", "µs"],
    );
    for answers in run.chosen([1_000, 10_000]) {
        let shared = Shared::new();
        run.timer
            .runtime
            .block_on(library::sharing(Case::MISS, Input::SMALL, &shared)?.repeat(answers));
        let job = Job::new(shared.invalidator(), |invalidator| {
            invalidator.invalidate_locally(Selector::all().tenant("acme"));
            std::future::ready(())
        });
        let time = run.timer.time(run, "invalidation", &job)?;
        table.add(shared.cache().entries(), [micros(time)]);
    }
    Ok(table)
}
