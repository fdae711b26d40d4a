//! Carries plans out, one at a time, and judges what comes back.

use std::{net::SocketAddr, time::Duration};

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use memchr::memmem::find;
use tokio::time::{Instant, sleep};

use crate::{
    clock::Clock,
    config::{CLIENT_TIMEOUT, DEADLINE, IDLE_TIMEOUT},
    connection::Connection,
    heard::Heard,
    plan::{Manner, Plan},
    verdict::{self, Verdict},
};

/// What came of a plan.
#[derive(Debug, Default)]
pub(crate) struct Record {
    pub(crate) status: StatusCode,
    pub(crate) served: String,
    pub(crate) trail: String,
    /// How long after the deadline the response began.
    pub(crate) overrun: Duration,
    pub(crate) body: Vec<u8>,
}

pub(crate) struct Caller<'a> {
    clock: &'a Clock,
    address: SocketAddr,
    slack: Duration,
    kept: Option<(Connection, Instant)>,
}

impl<'a> Caller<'a> {
    pub(crate) fn new(clock: &'a Clock, address: SocketAddr, slack: Duration) -> Self {
        Self {
            clock,
            address,
            slack,
            kept: None,
        }
    }

    pub(crate) async fn ask(&mut self, plan: &Plan, record: &mut Record) -> Verdict {
        let mut connection = match self.kept.take() {
            Some((connection, since)) if since.elapsed() < CLIENT_TIMEOUT / 2 => connection,
            _ => Connection::open(self.address)
                .await
                .or(Err("connection refused"))?,
        };
        let request = plan.request().or(Err("request not built"))?;
        let (started, deadline) = (self.clock.now(), plan.deadline.unwrap_or(DEADLINE));
        let (patience, on_giving_up) = match plan.manner {
            Manner::Impatient(patience) => (patience, Ok("caller left")),
            _ => (deadline + self.slack, Err("past its deadline")),
        };
        let Some(response) = self.clock.timeout(patience, connection.send(request)).await else {
            return on_giving_up;
        };
        let begun = Instant::now();
        let (head, body) = response
            .or(Err("connection broken before the response"))?
            .into_parts();
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|it| it.to_str().ok())
                .unwrap_or_default()
                .into()
        };
        (record.status, record.served, record.trail) =
            (head.status, header("x-llm-served"), header("x-llm-trail"));
        record.overrun = (self.clock.now() - started).saturating_sub(deadline);

        let to_the_end = self.read(body, plan.manner, &mut record.body).await?;
        if to_the_end {
            // The gateway's idle time counts from when it has written all, which may be long before it is read.
            self.kept = Some((connection, begun));
        }
        let is_stream = plan.streamed && head.status.is_success();
        if !to_the_end && !is_stream {
            return Ok("caller left");
        }
        let heard = Heard::read(plan.wire, is_stream, &record.body).or(Err("body is not JSON"))?;
        match head.status.as_u16() {
            200 if heard.text.is_empty() && record.trail.contains("=empty") => {
                Ok("provider's empty answer, as it came")
            }
            200 => {
                let has_all = to_the_end
                    || (heard.finished && matches!(plan.manner, Manner::LeavingAtFinish));
                verdict::of_answer(plan.asked, &record.served, &heard, has_all)
            }
            429 | 502..=504 if heard.failed => Ok("error response"),
            _ => Err("an error that nothing called for"),
        }
    }

    /// Says whether the body was read to its end.
    async fn read(
        &self,
        mut body: Incoming,
        manner: Manner,
        into: &mut Vec<u8>,
    ) -> Result<bool, &'static str> {
        if let Manner::Stalling(pause) = manner {
            sleep(pause).await;
        }
        loop {
            let frame = self
                .clock
                .timeout(IDLE_TIMEOUT + self.slack, body.frame())
                .await;
            match frame.ok_or("past its idle timeout")? {
                None => return Ok(true),
                Some(Ok(frame)) => into.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(_)) if matches!(manner, Manner::Stalling(_)) => return Ok(false),
                Some(Err(_)) => return Err("connection broken in the body"),
            }
            match manner {
                Manner::Leaving => return Ok(false),
                Manner::LeavingAtFinish if find(into, b"\"stop\"").is_some() => return Ok(false),
                Manner::Slow(pause) => sleep(pause).await,
                _ => {}
            }
        }
    }
}
