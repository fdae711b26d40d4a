//! Asks a stream of questions through one cache. A hit is wrong if its answer was written for another category.

use std::{collections::HashMap, sync::mpsc};

use llm_semantic::ModelError;
use tokio::time::Instant;
use unicode_normalization::UnicodeNormalization;

use crate::{
    models::{Models, THRESHOLDS, ask, dot, percent},
    samples::Question,
};

#[derive(Default)]
struct Score {
    hits: usize,
    wrong: usize,
}

impl Score {
    fn count_hit(&mut self, asked: &Question, stored: &Question) {
        self.hits += 1;
        self.wrong += usize::from(asked.category != stored.category);
    }

    fn print(&self, method: &str) {
        let Self { hits, wrong } = *self;
        println!("{method:<16}{hits:>8}{wrong:>8}{:>8}", percent(wrong, hits));
    }
}

pub(crate) async fn evaluate(models: &Models, questions: &[Question]) -> Result<(), ModelError> {
    let (sender, hits) = mpsc::channel();
    let cache = models.cache().on_hit(move |hit| {
        let _ = sender.send(key(hit.stored));
    });
    let mut missed = HashMap::new();
    let mut score = Score::default();
    let mut times = Vec::new();
    for asked in questions {
        let start = Instant::now();
        let is_hit = ask(&cache, &asked.text, &asked.answer).await?;
        times.push(start.elapsed());
        if !is_hit {
            missed.insert(key(&asked.text), asked);
            continue;
        }
        let stored = missed[&hits.recv()?];
        score.count_hit(asked, stored);
        if asked.category != stored.category {
            println!(
                "wrong: {:?} got the answer to {:?}",
                asked.text, stored.text
            );
        }
    }

    let mut vectors = Vec::new();
    for question in questions {
        vectors.push(models.embed(&question.text).await?);
    }
    println!("{:<16}{:>8}{:>8}{:>8}", "", "hits", "wrong", "share");
    for threshold in THRESHOLDS {
        plain_cache(questions, &vectors, threshold).print(&format!("cosine {threshold}"));
    }
    score.print("semantic cache");

    times.sort();
    let median_ms = times[times.len() / 2].as_millis();
    let p90_ms = times[times.len() * 9 / 10].as_millis();
    let Score { hits, wrong } = score;
    let count = questions.len();
    let bypassed = cache.stats().bypassed;
    println!(
        r#"{{"questions": {count}, "hits": {hits}, "wrong": {wrong}, "bypassed": {bypassed}, "median_ms": {median_ms}, "p90_ms": {p90_ms}}}"#
    );
    Ok(())
}

/// The cache reports a question with its accents and apostrophes normalised, so the key must not depend on them.
fn key(question: &str) -> String {
    question
        .nfc()
        .filter(|c| !matches!(c, '\'' | '’'))
        .collect()
}

/// Scores a cache that serves the nearest question's answer if its cosine reaches `threshold`.
fn plain_cache(questions: &[Question], vectors: &[Vec<f32>], threshold: f32) -> Score {
    let mut stored: Vec<(&Question, &Vec<f32>)> = Vec::new();
    let mut score = Score::default();
    for (asked, vector) in questions.iter().zip(vectors) {
        let nearest = stored
            .iter()
            .map(|(question, other)| (*question, dot(vector, other)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        match nearest {
            Some((question, cosine)) if cosine >= threshold => score.count_hit(asked, question),
            _ => stored.push((asked, vector)),
        }
    }
    score
}
