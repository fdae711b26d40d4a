//! The nearest questions among those that share a context.

use usearch::{IndexOptions, MetricKind, ScalarKind};

use crate::ModelError;

/// Up to here a scan beats a graph. Most contexts, such as a conversation's history, never get that far.
const SCAN_LIMIT: usize = 128;
const MAX_DIMENSIONS: usize = 16_384;
/// What a graph spends on a vector besides a byte a dimension: its links, key and slot.
const GRAPH_NODE_BYTES: usize = 256;

/// An embedding of length one.
#[derive(Clone)]
pub(crate) struct Direction(Box<[f32]>);

impl Direction {
    pub(crate) fn new(vector: Vec<f32>) -> Result<Self, ModelError> {
        let length = dot(&vector, &vector).sqrt();
        if !length.is_normal() || vector.len() > MAX_DIMENSIONS {
            return Err("the embedding is empty, zero, not finite or too large".into());
        }
        Ok(Self(vector.into_iter().map(|x| x / length).collect()))
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(crate) struct Index {
    dimensions: usize,
    vectors: Vectors,
}

enum Vectors {
    List(Vec<(u64, Direction)>),
    Graph(usearch::Index),
}

impl Index {
    /// An empty index for vectors of the dimensions of `sample`.
    pub(crate) fn like(sample: &Direction) -> Self {
        Self {
            dimensions: sample.0.len(),
            vectors: Vectors::List(Vec::new()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        match &self.vectors {
            Vectors::List(list) => list.is_empty(),
            Vectors::Graph(graph) => graph.size() == 0,
        }
    }

    /// The memory held. A graph reuses the room of removed vectors, but never gives it back.
    pub(crate) fn bytes(&self) -> usize {
        match &self.vectors {
            Vectors::List(list) => list.len() * self.dimensions * size_of::<f32>(),
            Vectors::Graph(graph) => graph.capacity() * (self.dimensions + GRAPH_NODE_BYTES),
        }
    }

    pub(crate) fn insert(&mut self, id: u64, vector: Direction) -> Result<(), ModelError> {
        if vector.0.len() != self.dimensions {
            return Err("the embedder changed its dimensions".into());
        }
        match &mut self.vectors {
            Vectors::List(list) if list.len() < SCAN_LIMIT => list.push((id, vector)),
            Vectors::List(list) => {
                let graph = usearch::Index::new(&IndexOptions {
                    dimensions: self.dimensions,
                    metric: MetricKind::Cos,
                    quantization: ScalarKind::I8,
                    ..IndexOptions::default()
                })?;
                list.iter()
                    .chain([&(id, vector)])
                    .try_for_each(|(id, vector)| add(&graph, *id, vector))?;
                self.vectors = Vectors::Graph(graph);
            }
            Vectors::Graph(graph) => add(graph, id, &vector)?,
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: u64) {
        match &mut self.vectors {
            Vectors::List(list) => list.retain(|(other, _)| *other != id),
            // A node left behind is harmless: its id leads to no entry.
            Vectors::Graph(graph) => drop(graph.remove(id)),
        }
    }

    /// The `count` nearest ids, each with its cosine, nearest first.
    pub(crate) fn nearest(&self, query: &Direction, count: usize) -> Vec<(u64, f32)> {
        match &self.vectors {
            _ if query.0.len() != self.dimensions => Vec::new(),
            Vectors::List(list) => {
                let mut found: Vec<_> = list
                    .iter()
                    .map(|(id, vector)| (*id, dot(&vector.0, &query.0)))
                    .collect();
                found.sort_by(|a, b| b.1.total_cmp(&a.1));
                found.truncate(count);
                found
            }
            Vectors::Graph(graph) => (graph.search(&query.0, count).into_iter())
                .flat_map(|found| found.keys.into_iter().zip(found.distances))
                .map(|(id, distance)| (id, 1.0 - distance))
                .collect(),
        }
    }
}

fn add(graph: &usearch::Index, id: u64, vector: &Direction) -> Result<(), ModelError> {
    if graph.size() == graph.capacity() {
        // One thread at a time: the store's lock sees to that.
        graph.reserve_capacity_and_threads(graph.size() + SCAN_LIMIT.max(graph.size() / 4), 1)?;
    }
    Ok(graph.add(id, &vector.0)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vector(seed: u64) -> Direction {
        let mut random = fastrand::Rng::with_seed(seed);
        Direction::new((0..48).map(|_| random.f32() - 0.5).collect()).unwrap()
    }

    #[test]
    fn finds_what_is_in_it_and_stays_bounded_while_entries_come_and_go() {
        for live in [5, SCAN_LIMIT as u64, 500] {
            let mut index = Index::like(&vector(0));
            let mut bytes_when_full = 0;
            for id in 0..5 * live {
                if id >= live {
                    index.remove(id - live);
                }
                index.insert(id, vector(id)).unwrap();
                if id == live {
                    bytes_when_full = index.bytes();
                }
            }
            assert_eq!(index.bytes(), bytes_when_full);
            let nearest = |id| index.nearest(&vector(id), 1)[0];
            assert!((0..4 * live).all(|removed| nearest(removed).0 >= 4 * live));
            let found = (4 * live..5 * live)
                .filter(|&id| matches!(nearest(id), (hit, 0.99..) if hit == id));
            assert!(found.count() as u64 >= live * 99 / 100);
            (4 * live..5 * live).for_each(|id| index.remove(id));
            assert!(index.is_empty());
        }
    }

    #[test]
    fn refuses_vectors_that_cannot_be_compared() {
        for bad in [
            vec![],
            vec![0.0, 0.0],
            vec![f32::NAN, 1.0],
            vec![f32::INFINITY],
            vec![1.0; 20_000],
        ] {
            assert!(Direction::new(bad).is_err());
        }
        let (mut index, shorter) = (Index::like(&vector(0)), Direction::new(vec![1.0]).unwrap());
        index.insert(0, vector(0)).unwrap();
        assert_eq!(index.nearest(&shorter, 1), []);
        assert!(index.insert(1, shorter).is_err());
    }
}
