//! The nearest questions among those of one partition.

use usearch::{IndexOptions, MetricKind, ScalarKind};

use crate::{embedding::Embedding, model::ModelError};

/// Up to here a scan beats a graph. Most partitions, such as a conversation's history, never get that far.
const SCAN_LIMIT: usize = 128;
/// What a graph spends on a vector besides a byte a dimension: its links, key and slot.
const GRAPH_NODE_BYTES: usize = 256;

pub(crate) struct Index {
    dimensions: usize,
    vectors: Vectors,
}

enum Vectors {
    List(Vec<(u64, Embedding)>),
    Graph(usearch::Index),
}

impl Index {
    pub(crate) fn new(dimensions: usize) -> Self {
        Self {
            dimensions,
            vectors: Vectors::List(Vec::new()),
        }
    }

    /// The memory held. A graph reuses the room of removed vectors, but never gives it back.
    pub(crate) fn bytes(&self) -> usize {
        match &self.vectors {
            Vectors::List(list) => list.len() * self.dimensions * size_of::<f32>(),
            Vectors::Graph(graph) => graph.capacity() * (self.dimensions + GRAPH_NODE_BYTES),
        }
    }

    pub(crate) fn insert(&mut self, id: u64, vector: Embedding) -> Result<(), ModelError> {
        if vector.as_slice().len() != self.dimensions {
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
    pub(crate) fn nearest(&self, query: &Embedding, count: usize) -> Vec<(u64, f32)> {
        match &self.vectors {
            _ if query.as_slice().len() != self.dimensions => Vec::new(),
            Vectors::List(list) => {
                let mut found: Vec<_> = list
                    .iter()
                    .map(|(id, vector)| (*id, vector.similarity(query)))
                    .collect();
                found.sort_by(|a, b| b.1.total_cmp(&a.1));
                found.truncate(count);
                found
            }
            Vectors::Graph(graph) => (graph.search(query.as_slice(), count).into_iter())
                .flat_map(|found| found.keys.into_iter().zip(found.distances))
                .map(|(id, distance)| (id, 1.0 - distance))
                .collect(),
        }
    }
}

fn add(graph: &usearch::Index, id: u64, vector: &Embedding) -> Result<(), ModelError> {
    if graph.size() == graph.capacity() {
        // The store's lock ensures that only one thread uses the graph at a time.
        graph.reserve_capacity_and_threads(graph.size() + SCAN_LIMIT.max(graph.size() / 4), 1)?;
    }
    Ok(graph.add(id, vector.as_slice())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vector(seed: u64) -> Embedding {
        let mut random = fastrand::Rng::with_seed(seed);
        Embedding::new((0..48).map(|_| random.f32() - 0.5).collect()).unwrap()
    }

    #[test]
    fn finds_what_is_in_it_and_stays_bounded_while_entries_come_and_go() {
        for live in [5, SCAN_LIMIT as u64, 500] {
            let mut index = Index::new(48);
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
            assert_eq!(index.nearest(&vector(0), 1), []);
        }
    }

    #[test]
    fn refuses_vectors_of_other_dimensions() {
        let mut index = Index::new(48);
        let shorter = Embedding::new(vec![1.0]).unwrap();
        index.insert(0, vector(0)).unwrap();
        assert_eq!(index.nearest(&shorter, 1), []);
        assert!(index.insert(1, shorter).is_err());
    }
}
