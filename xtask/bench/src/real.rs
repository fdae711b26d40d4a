//! Requests from a file, such as those of real agents, over TLS.

use llm_stack::Wire;

use crate::{
    Result, Run,
    load::{self, cpu_per_post},
    policy::Case,
    posts::Recorded,
    servers::Server,
    table::{Goal, Table, micros},
};

pub(crate) fn requests(run: &Run) -> Result<Table> {
    let columns = [
        "Direction",
        "Requests",
        "Mean KB",
        "nginx, µs",
        "Ours",
        "TensorZero",
        "Ours to TensorZero",
    ];
    let mut table = Table::new(
        "Requests from the file, over TLS, as a multiple of nginx's CPU",
        &columns,
    );
    let Some(file) = &run.options.requests else {
        return Ok(table);
    };
    let all = Recorded::read(file)?;
    for case in Case::TLS.in_every_direction() {
        let Some(name) = run.chosen([case.direction()]).next() else {
            continue;
        };
        let mut servers = vec![Server::nginx(case, &run.provider)?, run.gateway(case)?];
        if case.caller == Wire::OpenAiChat && Server::tensorzero_reaches(case.route) {
            servers.push(Server::tensorzero(case, &run.provider)?);
        }
        // The provider's one answer does not suit every request, and TensorZero does not take them all.
        let is_served = |request: &&Recorded| {
            request.wire == case.caller
                && servers
                    .iter()
                    .all(|server| load::check(run, server, &request.to(server)).is_ok())
        };
        let served: Vec<_> = all.iter().filter(is_served).collect();
        if served.is_empty() {
            continue;
        }
        let posts = |server| {
            served
                .iter()
                .map(|request| request.to(server))
                .collect::<Vec<_>>()
        };
        let bytes: usize = posts(&servers[0]).iter().map(|post| post.body.len()).sum();
        let contenders = [0, 1, 2].map(|at| servers.get(at));
        let [nginx, ours, peer] = run.medians(&contenders, |server| match server {
            Some(server) => cpu_per_post(run, &(server, case), &posts(server)),
            None => Ok(f64::NAN),
        })?;
        let mut cells = vec![
            served.len().to_string(),
            Goal::None.judge(bytes as f64 / served.len() as f64 / 1e3, ""),
            micros(nginx),
            Goal::None.judge(ours / nginx, "x"),
        ];
        if peer.is_nan() {
            cells.extend([String::new(), String::new()]);
        } else {
            cells.extend([
                Goal::None.judge(peer / nginx, "x"),
                Goal::AtMost(0.25).judge(ours / peer, "x"),
            ]);
        }
        table.add(name, cells);
    }
    Ok(table)
}
