//! Asks each pair of questions through an empty cache.

use llm_semantic::ModelError;

use crate::{
    models::{Models, THRESHOLDS, ask, dot, percent},
    samples::Pair,
};

#[derive(Clone, Copy, Default)]
struct Score {
    same: usize,
    hits: usize,
    different: usize,
    false_hits: usize,
}

impl Score {
    fn count(&mut self, pair: &Pair, is_hit: bool) {
        if pair.same {
            self.same += 1;
            self.hits += usize::from(is_hit);
        } else {
            self.different += 1;
            self.false_hits += usize::from(is_hit);
        }
    }

    fn print(&self, method: &str) {
        let recall = percent(self.hits, self.same);
        let false_hits = percent(self.false_hits, self.different);
        println!("{method:<16}{recall:>8}{false_hits:>12}");
    }
}

pub(crate) async fn evaluate(models: &Models, pairs: &[Pair]) -> Result<(), ModelError> {
    let mut score = Score::default();
    let mut baselines = [Score::default(); THRESHOLDS.len()];
    for pair in pairs {
        let cache = models.cache();
        ask(&cache, &pair.a, "An answer.").await?;
        let is_hit = ask(&cache, &pair.b, "An answer.").await?;
        if is_hit && !pair.same {
            println!("false hit: {:?} and {:?}", pair.a, pair.b);
        }
        score.count(pair, is_hit);
        let cosine = dot(&models.embed(&pair.a).await?, &models.embed(&pair.b).await?);
        for (baseline, threshold) in baselines.iter_mut().zip(THRESHOLDS) {
            baseline.count(pair, cosine >= threshold);
        }
    }

    println!("{:<16}{:>8}{:>12}", "", "recall", "false hits");
    for (baseline, threshold) in baselines.iter().zip(THRESHOLDS) {
        baseline.print(&format!("cosine {threshold}"));
    }
    score.print("semantic cache");
    let Score {
        same,
        hits,
        different,
        false_hits,
    } = score;
    println!(
        r#"{{"same": {same}, "hits": {hits}, "different": {different}, "false_hits": {false_hits}}}"#
    );
    Ok(())
}
