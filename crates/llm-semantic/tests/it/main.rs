//! The semantic cache through a caller's eyes, with scripted models.

mod audit;
mod fakes;
mod hits;
mod invalidation;
mod isolation;
mod outages;
mod remote;
mod samples;
mod sharing;
mod vote;
