//! Puts a server under load with wrk, and reads what each request cost it.

use std::{fs, process::Command};

use bytes::Bytes;
use http::Response;
use llm_stack::{Body, HttpBackend, ResponseExt};
use tower::ServiceExt;

use crate::{
    Result, Run,
    policy::{Case, Source},
    provider::{self, Pace, WORD},
    requests::{self, Input, SERIAL},
    servers::Server,
};

pub(crate) const CONNECTIONS: u64 = 32;
/// Every key and secret. Servers find it in `BENCH_SECRET`.
pub(crate) const SECRET: &str = "a-secret-that-is-only-for-the-benchmark";

/// A server, and the case that it was set up for.
pub(crate) type Target<'a> = (&'a Server, Case);

/// The seconds of CPU that the server takes for a request. Wrong answers are an error.
pub(crate) fn cpu_per_request(
    run: &Run,
    &(server, case): &Target<'_>,
    input: Input,
) -> Result<f64> {
    let body = case.body(input, server.model);
    let answer = run.timer.runtime.block_on(async {
        Result::<_>::Ok(
            post(server, body.clone())
                .await?
                .into_body()
                .bytes()
                .await?,
        )
    })?;
    let answer = String::from_utf8_lossy(&answer);
    if !answer.contains(WORD) || !answer.contains(r#""finish_reason":"stop""#) {
        return Err(format!("{} gave no whole answer: {answer}", server.model).into());
    }

    let (script, file) = (
        run.folder().join("load.lua"),
        run.folder().join("body.json"),
    );
    fs::write(&script, include_str!("load.lua"))?;
    fs::write(&file, body)?;
    let mut wrk = Command::new("wrk");
    // Fewer for the largest, which would otherwise fill the gateway's room for buffered requests.
    let connections = if input.bytes > 1_000_000 {
        2
    } else {
        CONNECTIONS
    };
    let seconds = run.span().as_secs() * if case.pace == Pace::Paced { 3 } else { 1 };
    wrk.args([
        "-t1",
        &format!("-c{connections}"),
        &format!("-d{seconds}s"),
        "--timeout=30s",
    ]);
    wrk.args(["-H", &format!("Authorization: Bearer {SECRET}")])
        .arg("-s")
        .arg(script);
    wrk.arg(format!("http://{}{}", server.address, server.path))
        .arg("--")
        .arg(file);
    let (cpu, calls, paced) = (server.cpu()?, provider::calls(), provider::paced_answers());
    if case.source == Source::ProviderForNew {
        wrk.args([SERIAL, &(calls + 1).to_string()]);
    }
    let output = String::from_utf8(run.timer.runtime.block_on(output(wrk))?.stdout)?;
    let (cpu, calls) = (server.cpu()? - cpu, provider::calls() - calls);

    let counts = output
        .lines()
        .last()
        .unwrap_or_default()
        .split_whitespace()
        .map(str::parse);
    let Ok(&[requests @ 1..=u64::MAX, 0]) = counts.collect::<Result<Vec<u64>, _>>().as_deref()
    else {
        return Err(format!("requests to {} failed:\n{output}", server.model).into());
    };
    let expected = if case.source == Source::Cache {
        0
    } else {
        requests
    };
    if calls.abs_diff(expected) > 2 * CONNECTIONS {
        return Err(format!(
            "{requests} requests to {} made {calls} calls, not {expected}",
            server.model
        )
        .into());
    }
    if case.pace == Pace::Paced {
        return Ok(cpu / (provider::paced_answers() - paced));
    }
    // Those in flight at the end are half done, on average.
    Ok(cpu / (requests + calls.saturating_sub(requests) / 2) as f64)
}

/// Waits off the runtime, which meanwhile is the provider.
async fn output(mut command: Command) -> Result<std::process::Output> {
    Ok(tokio::task::spawn_blocking(move || command.output()).await??)
}

pub(crate) async fn post(server: &Server, body: Bytes) -> Result<Response<Body>> {
    let mut request = requests::post(
        format!("http://{}{}", server.address, server.path).parse()?,
        body,
    );
    request.headers_mut().insert(
        http::header::AUTHORIZATION,
        format!("Bearer {SECRET}").parse()?,
    );
    let Ok(response) = HttpBackend::new().proxy(None)?.oneshot(request).await;
    Ok(response.error_for_failure()?)
}
