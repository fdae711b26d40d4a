//! Vectors, as the cache compares and stores them.

use crate::model::ModelError;

const MAX_DIMENSIONS: usize = 16_384;

/// A model's vector, scaled to length one.
#[derive(Clone)]
pub(crate) struct Embedding(Box<[f32]>);

impl Embedding {
    pub(crate) fn new(vector: Vec<f32>) -> Result<Self, ModelError> {
        let length = dot(&vector, &vector).sqrt();
        if !length.is_normal() || vector.len() > MAX_DIMENSIONS {
            return Err("the embedding is empty, zero, not finite or too large".into());
        }
        Ok(Self(vector.into_iter().map(|x| x / length).collect()))
    }

    pub(crate) fn as_slice(&self) -> &[f32] {
        &self.0
    }

    /// The cosine, or zero if the two have different dimensions.
    pub(crate) fn similarity(&self, other: &Self) -> f32 {
        if self.0.len() != other.0.len() {
            return 0.0;
        }
        dot(&self.0, &other.0)
    }

    /// The same direction in one byte for each dimension.
    pub(crate) fn quantize(&self) -> Vec<i8> {
        let largest = self.0.iter().map(|x| x.abs()).fold(0.0, f32::max);
        let scale = f32::from(i8::MAX) / largest;
        self.0.iter().map(|x| (x * scale).round() as i8).collect()
    }

    pub(crate) fn from_quantized(vector: &[i8]) -> Result<Self, ModelError> {
        Self::new(vector.iter().copied().map(f32::from).collect())
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_vectors_that_cannot_be_compared() {
        for bad in [
            vec![],
            vec![0.0, 0.0],
            vec![f32::NAN, 1.0],
            vec![f32::INFINITY],
            vec![1.0; 20_000],
        ] {
            assert!(Embedding::new(bad).is_err());
        }
    }

    #[test]
    fn quantizing_keeps_the_direction() {
        let mut random = fastrand::Rng::with_seed(1);
        let original = Embedding::new((0..384).map(|_| random.f32() - 0.5).collect()).unwrap();
        let restored = Embedding::from_quantized(&original.quantize()).unwrap();
        assert!(original.similarity(&restored) > 0.9999);
    }
}
