//! How the neighbours of a question decide together.

use std::time::Duration;

use llm_http::ResponseExt;
use llm_mock::{Mock, Reply, chat};
use llm_semantic::{Embedder, Language, ModelFuture, SemanticLayer, Verdict, Verifier};
use tower::{Layer, ServiceExt};

use crate::fakes::{TTL, with_header};

const ASKED: &str = "Where can I see the status of my parcel?";
const STORED: [&str; 7] = [
    "How do I track a delivery?",
    "Is there a way to follow the shipment?",
    "What is the progress of the package?",
    "I want to know how far the courier is",
    "Tell me when the goods will come",
    "Is the box still at the depot?",
    "How can I locate the things that I bought?",
];

/// Gives each stored question its cosine with any other text, and the two a dimension of their own.
struct Geometry(Vec<f32>);

impl Embedder for Geometry {
    fn embed<'a>(&'a self, question: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
        let mut vector = vec![0.0; STORED.len() + 1];
        vector[0] = 1.0;
        if let Some(place) = STORED.iter().position(|stored| *stored == question) {
            vector[0] = self.0[place];
            vector[place + 1] = (1.0 - self.0[place].powi(2)).sqrt();
        }
        Box::pin(async { Ok(vector) })
    }

    /// An answer is an angle in radians.
    fn embed_answer<'a>(&'a self, answer: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
        Box::pin(async {
            let angle: f32 = answer.parse()?;
            Ok(vec![angle.cos(), angle.sin()])
        })
    }
}

struct Says(Verdict);

impl Verifier for Says {
    fn covers(&self, _: Language) -> bool {
        true
    }

    fn same_question<'a>(&'a self, _: &'a str, _: &'a str) -> ModelFuture<'a, Verdict> {
        Box::pin(async { Ok(self.0) })
    }

    fn same_answer<'a>(&'a self, _: &'a str, _: &'a str, _: &'a str) -> ModelFuture<'a, bool> {
        Box::pin(async { Ok(true) })
    }
}

/// Stores questions with these cosines and answers, and returns the stored answer that `asked` gets.
async fn served(stored: &[(f32, &str)], verdict: Verdict, asked: &str) -> Option<String> {
    let cosines = stored.iter().map(|(cosine, _)| *cosine).collect();
    let cache = SemanticLayer::new(TTL, Geometry(cosines), Says(verdict));
    for (question, (_, answer)) in STORED.iter().zip(stored) {
        let service = cache.layer(Mock::new([Reply::text(answer)]));
        let request = with_header(chat(question), "cache-control", "no-cache");
        service.oneshot(request).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let service = cache.layer(Mock::new([Reply::text("fresh")]));
    let response = service.oneshot(chat(asked)).await.unwrap();
    let body = response.error_for_failure().unwrap().into_body();
    let answer = body.into_answer().await.unwrap().text().into_owned();
    (answer != "fresh").then_some(answer)
}

#[tokio::test(start_paused = true)]
async fn the_more_evidence_there_is_the_less_the_verifier_must_vouch() {
    let alone = [(0.8, "0")];
    let supported = [(0.8, "0"), (0.78, "0")];
    let same_words = "How can I track a delivery";
    for (stored, asked, enough, too_little) in [
        (&alone[..], ASKED, Verdict::Same, Verdict::Likely),
        (&alone, same_words, Verdict::Likely, Verdict::Compatible),
        (&supported, ASKED, Verdict::Compatible, Verdict::Different),
    ] {
        assert_eq!(served(stored, enough, asked).await.as_deref(), Some("0"));
        assert_eq!(served(stored, too_little, asked).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_question_with_another_answer_prevents_a_hit_and_a_distant_one_does_not() {
    for (stored, is_hit) in [
        (&[(0.9, "0"), (0.88, "1")][..], false),
        (&[(0.9, "0"), (0.6, "1")], true),
        (&[(0.85, "0"), (0.84, "1"), (0.8, "0")], false),
        (&[(0.85, "0"), (0.7, "1"), (0.8, "0")], true),
    ] {
        let answer = served(stored, Verdict::Same, ASKED).await;
        assert_eq!(answer.is_some(), is_hit, "{stored:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn distant_questions_do_not_make_a_hit_by_agreeing() {
    let stored = [(0.65, "0"), (0.64, "0")];
    assert_eq!(served(&stored, Verdict::Compatible, ASKED).await, None);
}

#[tokio::test(start_paused = true)]
async fn answers_agree_within_the_variation_in_wording_that_the_cache_has_seen() {
    let with_answers = |answers: [&'static str; 7]| {
        let cosines = [0.92, 0.925, 0.93, 0.935, 0.94, 0.945, 0.95];
        cosines.into_iter().zip(answers).collect::<Vec<_>>()
    };
    let reworded = with_answers(["0", "0.2", "0.01", "0.21", "0.02", "0.22", "0.03"]);
    let answer = served(&reworded, Verdict::Compatible, ASKED).await;
    assert_eq!(answer.as_deref(), Some("0.03"));

    // Where answers are set phrases, the same small difference makes another answer.
    let set_phrases = with_answers(["0", "0", "0", "0", "0", "0", "0.2"]);
    assert_eq!(served(&set_phrases, Verdict::Same, ASKED).await, None);
}

#[tokio::test(start_paused = true)]
async fn agreement_does_not_outweigh_a_contrast() {
    let stored = [(0.95, "0"), (0.9, "0")];
    for asked in [
        "How do I cancel a delivery?",
        "How do I track a delivery in Spain?",
        "How do I not track a delivery?",
        "How do I track delivery 12?",
    ] {
        assert_eq!(served(&stored, Verdict::Same, asked).await, None, "{asked}");
    }
}
