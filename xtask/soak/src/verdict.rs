//! Judges one response.

use crate::{config::DEGRADED, heard::Heard, proof::Asked};

/// How a request ended: the name of an honest outcome, or of a violation.
pub(crate) type Verdict = Result<&'static str, &'static str>;

/// The only outcome that is an answer.
pub(crate) const WHOLE: &str = "whole answer";

/// Judges a 200. `served` is its `x-llm-served`, and `to_the_end` says that its body ended in good order.
pub(crate) fn of_answer(asked: Asked, served: &str, heard: &Heard, to_the_end: bool) -> Verdict {
    let whole = match Asked::of_answer(&heard.text) {
        _ if served == "degraded" => DEGRADED.to_owned(),
        None if heard.text.is_empty() && !to_the_end => return Ok("caller left"),
        None => return Err("wrong answer"),
        Some((meant, _)) if meant.tenant != asked.tenant => return Err("another tenant's answer"),
        Some((meant, _)) if meant.question != asked.question => return Err("wrong answer"),
        Some((meant, _)) if meant != asked && !matches!(served, "cache" | "stale") => {
            return Err("another request's answer, not marked as cached");
        }
        Some((_, whole)) => whole,
    };
    match heard {
        Heard { text, .. } if !whole.starts_with(text) => Err("wrong answer"),
        Heard {
            text,
            finished: true,
            ..
        } if *text != whole => Err("partial answer given as whole"),
        _ if !to_the_end => Ok("caller left"),
        Heard { failed: true, .. } => Ok("stream ended in an error event"),
        Heard {
            finished: false, ..
        } => Err("partial answer given as whole"),
        _ if served == "degraded" => Ok("degraded answer"),
        _ => Ok(WHOLE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASKED: Asked = Asked {
        question: 7,
        tenant: 1,
        serial: 40,
    };

    fn judge(served: &str, text: &str, finished: bool) -> Verdict {
        of_answer(
            ASKED,
            served,
            &Heard {
                text: text.into(),
                finished,
                failed: false,
            },
            true,
        )
    }

    #[test]
    fn only_the_callers_own_whole_answer_passes() {
        let (own, earlier) = (
            ASKED.answer(1),
            Asked {
                serial: 39,
                ..ASKED
            }
            .answer(1),
        );
        assert_eq!(
            [judge("primary", &own, true), judge("cache", &earlier, true)],
            [Ok(WHOLE); 2]
        );

        let (proof, second_attempt) = (own.split_once(' ').unwrap().0, ASKED.answer(2));
        let spliced = format!("{proof} {}", second_attempt.split_once(' ').unwrap().1);
        let violations = [
            judge("primary", &earlier, true),
            judge("cache", &Asked { tenant: 2, ..ASKED }.answer(1), true),
            judge(
                "cache",
                &Asked {
                    question: 8,
                    ..ASKED
                }
                .answer(1),
                true,
            ),
            judge("primary", proof, true),
            judge("primary", proof, false),
            judge("primary", &spliced, true),
            judge("primary", DEGRADED, true),
        ];
        assert!(violations.iter().all(Result::is_err), "{violations:?}");
    }
}
