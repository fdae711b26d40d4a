//! llm-http from the outside: providers' bytes go in, and a caller's view comes out.

mod addressing;
mod answer_events;
mod bills;
mod calls;
mod caps;
mod classifier;
mod conversation;
mod corpus;
mod endings;
mod facts;
mod hints;
mod json;
mod lifecycle;
mod properties;
mod readers;
mod restore;
mod rig;
mod verdicts;
mod writers;
