//! The semantic cache through a caller's eyes, with scripted models.

mod audit;
mod fakes;
mod hits;
mod invalidation;
mod isolation;
mod outages;
mod pairs;
mod remote;
