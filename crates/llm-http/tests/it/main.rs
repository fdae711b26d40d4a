//! llm-core from the outside: providers' bytes go in, and a caller's view comes out.

mod addressing;
mod classifier;
mod conversation;
mod corpus;
mod facts;
mod json;
mod lifecycle;
mod properties;
mod readers;
mod rig;
mod writers;
