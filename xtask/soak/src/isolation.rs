//! Runs the same load twice, the second time beside a hostile tenant, and compares the two.

use std::{
    cell::{Cell, RefCell},
    fmt,
    path::Path,
    time::Duration,
};

use fastrand::Rng;
use futures_util::future::join_all;
use llm_http::Wire;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    Result,
    bill::{self, Bill, MAX_OUTPUT_TOKENS},
    caller::{Caller, Record},
    clock::Clock,
    config::{self, SHARED_POLICY, TENANTS},
    gateway::Gateway,
    hostile::{self, Attack},
    plan::{Load, Manner, Plan},
    verdict::WHOLE,
};

const CALLERS: usize = 128;
const MAX_SUCCESS_LOSS: f64 = 0.01;
const MAX_P99_RATIO: f64 = 2.0;
const MAX_BILL_ERROR: f64 = 0.01;

/// What the well-behaved tenants got in one run.
#[derive(Default)]
struct Figures {
    latencies: Vec<Duration>,
    answered: usize,
    violations: Vec<&'static str>,
    /// The largest share by which a tenant's charges differ from its bill.
    bill_error: f64,
}

impl Figures {
    fn success(&self) -> f64 {
        self.answered as f64 / self.latencies.len() as f64
    }

    fn p99(&self) -> Duration {
        let mut latencies = self.latencies.clone();
        latencies.sort_unstable();
        latencies[latencies.len() * 99 / 100]
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.2}% of {} answered, p99 {:.0?}, charges within {:.2}% of the bill",
            100.0 * self.success(),
            self.latencies.len(),
            self.p99(),
            100.0 * self.bill_error,
        )
    }
}

pub(crate) async fn run(binary: &Path, load: Load, chosen: &[Attack]) -> Result<()> {
    let calm = run_once(binary, load, None).await?;
    println!("Without the hostile tenant: {calm}");
    let attacks = RefCell::default();
    let attacked = run_once(binary, load, Some((chosen, &attacks))).await?;
    println!("With the hostile tenant:    {attacked}");
    let attacks = attacks.into_inner();
    for ((attack, status), count) in &attacks {
        let status = status.map_or("no response".into(), |status| status.to_string());
        println!("{count:>9}  {attack:?}: {status}");
    }
    if let Some(attack) = hostile::breaches(&attacks).next() {
        return Err(format!("{attack:?} was answered").into());
    }
    judge(&calm, &attacked)?;
    println!("Isolation passed.");
    Ok(())
}

fn judge(calm: &Figures, attacked: &Figures) -> Result<(), &'static str> {
    if let Some(violation) = calm.violations.first().or(attacked.violations.first()) {
        return Err(violation);
    }
    if calm.success() < 1.0 - MAX_SUCCESS_LOSS {
        return Err("too few requests were answered even without the hostile tenant");
    }
    if attacked.success() < calm.success() - MAX_SUCCESS_LOSS {
        return Err("the hostile tenant cost the others more than 1% of their answers");
    }
    if calm.bill_error.max(attacked.bill_error) > MAX_BILL_ERROR {
        return Err("a tenant's charges differ from its bill by more than 1%");
    }
    if attacked.p99() > calm.p99().mul_f64(MAX_P99_RATIO) {
        return Err("the hostile tenant more than doubled the others' p99");
    }
    Ok(())
}

async fn run_once(
    binary: &Path,
    load: Load,
    attacks: Option<(&[Attack], &RefCell<hostile::Results>)>,
) -> Result<Figures> {
    let mut random = Rng::with_seed(load.seed);
    let bill = Bill::default();
    let providers = bill::start_providers(&bill, &mut random)?;
    // The budget that all tenants share covers a few times what they use, so that only an
    // overcharge can empty it.
    let budget_usd = 10.0 + load.requests() as f64 * 0.005 + f64::from(load.seconds) * 0.5;
    let gateway = Gateway::start(binary, &config::isolation(&providers, budget_usd))?;
    let clock = Clock::new();
    let attack_random = random.fork();
    let attack = async {
        match attacks {
            Some((chosen, results)) => {
                hostile::run(
                    gateway.address,
                    SHARED_POLICY,
                    chosen,
                    attack_random,
                    results,
                )
                .await
            }
            None => std::future::pending().await,
        }
    };
    let mut figures = tokio::select! {
        never = clock.run() => match never {},
        never = attack => match never {},
        figures = send_all(load, &gateway, &clock, &bill) => figures,
    };
    // The calls of callers who left at the finish reason are still being settled.
    sleep(Duration::from_secs(1)).await;
    for tenant in 0..TENANTS {
        let error = (gateway.budget(tenant).await?.spent / bill.of(tenant) - 1.0).abs();
        figures.bill_error = figures.bill_error.max(error);
    }
    gateway.check_no_panic()?;
    Ok(figures)
}

async fn send_all(load: Load, gateway: &Gateway, clock: &Clock, bill: &Bill) -> Figures {
    let figures = RefCell::new(Figures::default());
    let started = Instant::now();
    let next = Cell::new(0);
    let call = async || {
        let mut caller = Caller::new(clock, gateway.address, load.slack);
        while next.get() < load.requests() {
            let serial = next.replace(next.get() + 1);
            // Latency counts from here even if every caller is busy, so that a stall counts in full.
            let due = started + Duration::from_secs(serial) / load.rate;
            sleep_until(due).await;
            let plan = plan(serial, load.seed);
            let mut record = Record::default();
            let verdict = caller.ask(&plan, &mut record).await;
            bill.waive(plan.asked, record.trail.matches("=cancelled").count());
            let mut figures = figures.borrow_mut();
            figures.latencies.push(due.elapsed());
            figures.answered += usize::from(verdict == Ok(WHOLE));
            figures.violations.extend(verdict.err());
        }
    };
    join_all((0..CALLERS).map(|_| call())).await;
    figures.into_inner()
}

/// The same for the same `serial` in both runs.
fn plan(serial: u64, seed: u64) -> Plan {
    let plan = Plan::random(serial, &mut Rng::with_seed(seed ^ serial.rotate_left(32)));
    let mut asked = plan.asked;
    asked.tenant %= TENANTS;
    // An even question never has a long answer.
    asked.question *= 2;
    let leaves_early = plan.streamed && plan.wire == Wire::OpenAiChat && serial.is_multiple_of(4);
    Plan {
        asked,
        policy: SHARED_POLICY,
        deadline: None,
        manner: if leaves_early {
            Manner::LeavingAtFinish
        } else {
            Manner::Prompt
        },
        padding: 200,
        max_tokens: MAX_OUTPUT_TOKENS,
        ..plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(answered: usize, p99_ms: u64, bill_error: f64) -> Figures {
        Figures {
            latencies: vec![Duration::from_millis(p99_ms); 1000],
            answered,
            violations: Vec::new(),
            bill_error,
        }
    }

    #[test]
    fn each_target_decides_the_verdict() {
        let calm = figures(1000, 40, 0.0);
        assert_eq!(judge(&calm, &figures(991, 79, 0.009)), Ok(()));
        for attacked in [
            figures(989, 40, 0.0),
            figures(1000, 81, 0.0),
            figures(1000, 40, 0.011),
        ] {
            assert!(judge(&calm, &attacked).is_err(), "{attacked}");
        }
    }
}
