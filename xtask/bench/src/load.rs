//! Puts a server under load with wrk, and reads what each request cost it.

use std::{fs, io::Write, process::Command};

use http::Response;
use llm_stack::{Body, Client, HttpBackend, ResponseExt};
use tower::layer::util::Identity;

use crate::{
    Result, Run,
    policy::{Case, Source},
    posts::Post,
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
    let post = run.timer.runtime.block_on(Post::of(case, input, server))?;
    check(run, server, &post)?;
    cpu_per_post(run, &(server, case), &[post])
}

/// Sends `request` once. Anything but the provider's whole answer is an error.
pub(crate) fn check(run: &Run, server: &Server, request: &Post) -> Result<()> {
    let answer = run
        .timer
        .runtime
        .block_on(async { Result::<_>::Ok(post(server, request).await?.into_answer().await?) })?;
    if !answer.text().contains(WORD) {
        return Err(format!("{} gave another answer: {}", server.model, answer.text()).into());
    }
    Ok(())
}

/// The mean seconds of CPU that the server takes for `posts`, which are sent in turn.
pub(crate) fn cpu_per_post(run: &Run, &(server, case): &Target<'_>, posts: &[Post]) -> Result<f64> {
    let (script, file) = (run.folder().join("load.lua"), run.folder().join("requests"));
    fs::write(&script, include_str!("load.lua"))?;
    let mut list = Vec::new();
    for Post { path, body } in posts {
        writeln!(list, "{path} {}", body.len())?;
        list.extend_from_slice(body);
    }
    fs::write(&file, list)?;
    let mut wrk = Command::new("wrk");
    // Fewer for the largest, which would otherwise fill the gateway's room for buffered requests.
    let connections = if posts[0].body.len() > 2_000_000 {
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
    wrk.arg(format!("http://{}", server.address))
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

pub(crate) async fn post(server: &Server, post: &Post) -> Result<Response<Body>> {
    let uri = format!("http://{}{}", server.address, post.path).parse()?;
    let mut request = requests::post(uri, post.body.clone());
    request.headers_mut().insert(
        http::header::AUTHORIZATION,
        format!("Bearer {SECRET}").parse()?,
    );
    let client = Client::with_backend(Identity::new(), HttpBackend::new().proxy(None)?);
    Ok(client.send(request).await?)
}
