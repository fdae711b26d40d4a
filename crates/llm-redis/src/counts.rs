//! Limits and budgets. Each decision is one run of counts.lua, so it is atomic and on the server's clock.

use std::time::Duration;

use futures_util::future::BoxFuture;
use llm_limit::store::{
    BudgetStore, Claim, Demand, Funds, Lease, LimitStore, Period, Rate, Room, Unavailable,
};

use crate::{Redis, leases::Subject};

/// The lease of a call that only a rate of requests counts.
struct NothingHeld;

impl Lease for NothingHeld {
    fn settle(self: Box<Self>, _used: Option<u64>) {}
}

impl LimitStore for Redis {
    fn enter(&self, demand: Demand) -> BoxFuture<'_, Result<Room, Unavailable>> {
        let Demand {
            key,
            requests,
            tokens,
            reserve,
            max_in_flight,
        } = demand;
        let numbers = |rate: Option<Rate>| {
            rate.map_or((0.0, 0.0), |rate| (rate.per_second / 1000.0, rate.burst))
        };
        Box::pin(async move {
            self.link.check()?;
            let subject = Subject::Limit(key);
            let held =
                (tokens.is_some() || max_in_flight.is_some()).then(|| self.leases.open(subject));
            let mut script =
                self.leases
                    .script("enter", subject, held.as_ref().map(|held| held.number()));
            script
                .arg(numbers(requests))
                .arg(numbers(tokens))
                .arg(reserve)
                .arg(max_in_flight.unwrap_or(0));
            Ok(
                match (u64::try_from(self.link.run::<i64>(&script).await?), held) {
                    (Ok(wait), held) => {
                        held.into_iter().for_each(|held| held.refused());
                        Room::Wait(Duration::from_millis(wait))
                    }
                    (Err(_), Some(held)) => Room::Granted(Box::new(held)),
                    (Err(_), None) => Room::Granted(Box::new(NothingHeld)),
                },
            )
        })
    }
}

impl BudgetStore for Redis {
    fn reserve(
        &self,
        Claim {
            period,
            limit,
            least,
            most,
        }: Claim,
    ) -> BoxFuture<'_, Result<Funds, Unavailable>> {
        Box::pin(async move {
            self.link.check()?;
            let held = self.leases.open(Subject::Budget(period));
            let mut script =
                self.leases
                    .script("reserve", Subject::Budget(period), Some(held.number()));
            script.arg((
                limit,
                least,
                most,
                self.leases.known_spent(period),
                period.ends,
            ));
            let (verdict, spent): (String, u64) = self.link.run(&script).await?;
            self.leases.note_spent(period, spent);
            if verdict == "reserved" {
                return Ok(Funds::Reserved(Box::new(held)));
            }
            held.refused();
            Ok(if verdict == "held" {
                Funds::Held { spent }
            } else {
                Funds::Spent
            })
        })
    }

    fn used(&self, period: Period) -> BoxFuture<'_, Result<u64, Unavailable>> {
        Box::pin(async move {
            let mut script = self.leases.script("used", Subject::Budget(period), None);
            self.link
                .run(script.arg(self.leases.known_spent(period)))
                .await
        })
    }
}
