//! The gateway, over HTTP, beside nginx and TensorZero.

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Response;
use llm_stack::Body;

use crate::{
    Result, Run, library,
    load::{self, cpu_per_request},
    policy::Case,
    posts::Post,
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
    let nginx = Server::nginx(Case::PLAIN, &run.provider)?;
    let (plain, cached) = (run.gateway(Case::PLAIN)?, run.gateway(Case::HIT)?);
    let tensorzero = Server::tensorzero(Case::PLAIN, &run.provider)?;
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
        let (hit, miss) = match (input.bytes, input.shape) {
            (100_000, Shape::Turns(Language::English)) => (Goal::AtMost(1.3), Goal::AtMost(3.0)),
            (..=100_000, _) => (Goal::AtMost(1.3), Goal::AtMost(4.0)),
            _ => (Goal::None, Goal::None),
        };
        let goals = [proxying_goal(input), hit, miss, Goal::None];
        let ratios = others
            .into_iter()
            .zip(goals)
            .map(|(time, goal)| goal.judge(time / nginx, "x"));
        table.add(input, [micros(nginx)].into_iter().chain(ratios));
    }
    Ok(table)
}

fn proxying_goal(input: Input) -> Goal {
    match input.bytes {
        1_000 => Goal::AtMost(2.0),
        100_000 => Goal::AtMost(2.5),
        _ => Goal::None,
    }
}

pub(crate) fn over_tls(run: &Run) -> Result<Table> {
    let columns = ["Request", "nginx, µs", "Ours", "TensorZero"];
    let mut table = Table::new("The same with the provider on TLS", &columns);
    let servers = [
        Server::nginx(Case::TLS, &run.provider)?,
        run.gateway(Case::TLS)?,
        Server::tensorzero(Case::TLS, &run.provider)?,
    ];
    for input in run.chosen(
        Input::all()
            .into_iter()
            .filter(|input| input.bytes <= 100_000),
    ) {
        let [nginx, ours, peer] = run.medians(&servers, |server| {
            cpu_per_request(run, &(server, Case::TLS), input)
        })?;
        table.add(
            input,
            [
                micros(nginx),
                proxying_goal(input).judge(ours / nginx, "x"),
                Goal::None.judge(peer / nginx, "x"),
            ],
        );
    }
    Ok(table)
}

pub(crate) fn translation(run: &Run) -> Result<Table> {
    let columns = [
        "Direction",
        "Turns: nginx, µs",
        "Ours",
        "Agent: nginx, µs",
        "Ours",
    ];
    let mut table = Table::new(
        "A request of 100 KB in each direction, as a multiple of nginx's CPU",
        &columns,
    );
    for case in Case::PLAIN.in_every_direction() {
        let Some(name) = run.chosen([case.direction()]).next() else {
            continue;
        };
        let servers = [Server::nginx(case, &run.provider)?, run.gateway(case)?];
        let mut cells = Vec::new();
        for shape in [Shape::Turns(Language::English), Shape::Agent] {
            let input = Input {
                bytes: 100_000,
                shape,
            };
            let [nginx, ours] = run.medians(&servers, |server| {
                cpu_per_request(run, &(server, case), input)
            })?;
            let goal = match case.caller == case.route {
                true => proxying_goal(input),
                false => Goal::AtMost(3.0),
            };
            cells.extend([micros(nginx), goal.judge(ours / nginx, "x")]);
        }
        table.add(name, cells);
    }
    Ok(table)
}

pub(crate) fn streams(run: &Run) -> Result<Table> {
    let columns = [
        "Direction",
        "Paced: nginx, µs",
        "Ours",
        "Burst: nginx, µs",
        "Ours",
    ];
    let mut table = Table::new("CPU a streamed token, as a multiple of nginx's", &columns);
    for case in Case::PLAIN.in_every_direction() {
        let Some(name) = run.chosen([case.direction()]).next() else {
            continue;
        };
        let mut cells = Vec::new();
        for pace in [Pace::Paced, Pace::Burst] {
            let case = Case { pace, ..case };
            let servers = [Server::nginx(case, &run.provider)?, run.gateway(case)?];
            let per_token = |server: &Server| {
                Ok(cpu_per_request(run, &(server, case), Input::SMALL)? / TOKENS as f64)
            };
            let [nginx, ours] = run.medians(&servers, per_token)?;
            cells.extend([micros(nginx), Goal::AtMost(1.25).judge(ours / nginx, "x")]);
        }
        table.add(name, cells);
    }
    Ok(table)
}

pub(crate) fn memory(run: &Run) -> Result<Table> {
    let columns = [
        "The provider is on",
        "Idle",
        "5,000 open streams",
        "Each stream, after a 1 MB request",
    ];
    let mut table = Table::new("The gateway's resident memory", &columns);
    for (name, case) in [("HTTP/1.1", Case::PLAIN), ("TLS and HTTP/2", Case::TLS)] {
        let case = Case {
            pace: Pace::Held,
            ..case
        };
        let server = run.gateway(case)?;
        let idle = server.memory()?;
        let open = open_streams(run, &server, case, Input::SMALL, 5_000)?;
        let peak = server.peak_memory()?;
        drop(open);
        let each = kilobytes_per_stream(run, case, Input::english(1_000_000))?;
        table.add(
            name,
            [
                Goal::AtMost(20.0).judge(idle, " MB"),
                Goal::AtMost(150.0).judge(peak, " MB"),
                Goal::AtMost(50.0).judge(each, " KB"),
            ],
        );
    }
    Ok(table)
}

/// The first streams also grow the allocator's pools, so only the later ones are counted.
fn kilobytes_per_stream(run: &Run, case: Case, input: Input) -> Result<f64> {
    const COUNTED: usize = 1_000;
    let server = run.gateway(case)?;
    let _first = open_streams(run, &server, case, input, 100)?;
    let before = server.memory()?;
    let _counted = open_streams(run, &server, case, input, COUNTED)?;
    Ok((server.memory()? - before) * 1e3 / COUNTED as f64)
}

fn open_streams(
    run: &Run,
    server: &Server,
    case: Case,
    input: Input,
    count: usize,
) -> Result<Vec<Response<Body>>> {
    run.timer.runtime.block_on(async {
        let post = Post::of(case, input, server).await?;
        let opening = stream::iter(0..count).map(|_| load::post(server, &post));
        opening.buffer_unordered(8).try_collect().await
    })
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
        ("tools", Shape::Tools),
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
            let post = run.timer.runtime.block_on(Post::of(case, input, &server))?;
            load::check(run, &server, &post)?;
            sizes.push(Goal::None.judge(server.peak_memory()? - idle, ""));
        }
        table.add(name, times.into_iter().chain(sizes));
    }
    Ok(table)
}
