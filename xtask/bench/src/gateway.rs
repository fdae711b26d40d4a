//! The gateway, over HTTP, beside nginx and TensorZero.

use std::fmt;

use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;

use crate::{
    Result, Run, library,
    load::{self, cpu_per_request},
    policy::Case,
    provider::{Pace, TOKENS},
    requests::{Input, Language, Shape},
    servers::Server,
    table::{Goal, Table, micros},
};

pub(crate) fn requests(run: &Run) -> Result<Table> {
    let columns = [
        "Request",
        "nginx, µs",
        "Ours",
        "Our cache hit",
        "Our cache miss",
        "TensorZero",
    ];
    let mut table = Table::new(
        "The gateway's CPU a request, as a multiple of nginx's",
        &columns,
    );
    let nginx = Server::nginx(Pace::Whole, run.provider)?;
    let (plain, cached) = (run.gateway(Case::PLAIN)?, run.gateway(Case::HIT)?);
    let tensorzero = Server::tensorzero(Case::PLAIN, run.provider)?;
    let targets = [
        (&nginx, Case::PLAIN),
        (&plain, Case::PLAIN),
        (&cached, Case::HIT),
        (&cached, Case::MISS),
        (&tensorzero, Case::PLAIN),
    ];
    for input in run.chosen(Input::all()) {
        let [nginx, others @ ..] =
            run.medians(&targets, |target| cpu_per_request(run, target, input))?;
        let [proxied, hit] = match input.bytes {
            1_000 => [2.5, 1.2].map(Goal::AtMost),
            100_000 => [3.0, 1.0].map(Goal::AtMost),
            _ => [Goal::None; 2],
        };
        let goals = [proxied, hit, Goal::None, Goal::None];
        let ratios = others
            .into_iter()
            .zip(goals)
            .map(|(time, goal)| goal.judge(time / nginx, "x"));
        table.add(input, [micros(nginx)].into_iter().chain(ratios));
    }
    Ok(table)
}

struct Stream(Case);

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = if self.0.wire == Case::PLAIN.wire {
            "passed through"
        } else {
            "translated"
        };
        write!(f, "{how}, {}", self.0.pace.name())
    }
}

pub(crate) fn streams(run: &Run) -> Result<Table> {
    let mut table = Table::new(
        "CPU a streamed token, µs",
        &["Stream", "nginx", "Ours", "TensorZero", "Ratio"],
    );
    let cases = [Pace::Paced, Pace::Burst]
        .map(|pace| [Case::PLAIN, Case::TRANSLATED].map(|it| Stream(Case { pace, ..it })));
    for stream @ Stream(case) in run.chosen(cases.into_iter().flatten()) {
        let servers = [
            Server::nginx(case.pace, run.provider)?,
            run.gateway(case)?,
            Server::tensorzero(case, run.provider)?,
        ];
        let per_token = |server: &Server| {
            Ok(cpu_per_request(run, &(server, case), Input::SMALL)? / TOKENS as f64)
        };
        let times @ [_, ours, peer] = run.medians(&servers, per_token)?;
        table.add(
            stream,
            times
                .map(micros)
                .into_iter()
                .chain([Goal::AtMost(0.5).judge(ours / peer, "x")]),
        );
    }
    Ok(table)
}

pub(crate) fn memory(run: &Run) -> Result<Table> {
    const STREAMS: usize = 5_000;
    let mut table = Table::new("The gateway's resident memory", &["State", "MB"]);
    let case = Case {
        pace: Pace::Held,
        ..Case::PLAIN
    };
    let (server, body) = (
        &run.gateway(case)?,
        &case.body(Input::SMALL, crate::requests::POLICY),
    );
    table.add(
        "idle",
        [Goal::AtMost(20.0).judge(server.peak_memory()?, "")],
    );
    let open = stream::iter(0..STREAMS).map(|_| async move {
        let mut response = load::post(server, body.clone()).await?;
        response
            .frame()
            .await
            .filter(|_| response.status().is_success())
            .ok_or("a stream did not open")??;
        Result::<_>::Ok(response)
    });
    let _open: Vec<_> = run.timer.runtime.block_on(
        open.buffer_unordered(load::CONNECTIONS as usize)
            .try_collect(),
    )?;
    table.add(
        "5,000 open streams",
        [Goal::AtMost(250.0).judge(server.peak_memory()?, "")],
    );
    Ok(table)
}

pub(crate) fn growth(run: &Run) -> Result<Table> {
    const SIZES: [usize; 3] = [100_000, 1_000_000, 10_000_000];
    let columns = [
        "Path",
        "ns a byte, 100 KB",
        "1 MB",
        "10 MB",
        "Gateway's MB above idle, 100 KB",
        "1 MB",
        "10 MB",
    ];
    let mut table = Table::new("Growth with the size of one request", &columns);
    let paths = [
        ("plain", Case::PLAIN),
        ("cache miss", Case::MISS),
        ("translated", Case::TRANSLATED),
    ];
    let shapes = [
        ("turns", Shape::Turns(Language::English)),
        ("long", Shape::Long(Language::Korean)),
    ];
    for ((path, case), (kind, shape)) in paths
        .into_iter()
        .flat_map(|path| shapes.map(|shape| (path, shape)))
    {
        let Some(name) = run.chosen([format!("{path}, {kind}")]).next() else {
            continue;
        };
        let (mut times, mut sizes) = (Vec::new(), Vec::new());
        for input in SIZES.map(|bytes| Input { bytes, shape }) {
            let [time] = run.time(input, &[(&name, library::stacked(case, input)?)])?;
            times.push(Goal::None.judge(time * 1e9 / input.bytes as f64, ""));
            let server = run.gateway(case)?;
            let idle = server.peak_memory()?;
            let response = run
                .timer
                .runtime
                .block_on(load::post(&server, case.body(input, server.model)))?;
            response
                .status()
                .is_success()
                .then_some(())
                .ok_or_else(|| format!("{input} was refused"))?;
            sizes.push(Goal::None.judge(server.peak_memory()? - idle, ""));
        }
        table.add(name, times.into_iter().chain(sizes));
    }
    Ok(table)
}
