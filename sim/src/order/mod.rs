//! Finds missing barriers and cache flushes, for `OCHRE_SIM=strict`.
//!
//! Each packet finishes here before the next starts, and memory has no caches, so results cannot show such a mistake.
//! Instead every access is recorded, byte by byte, and each later one must be *known* to come after those that it
//! conflicts with. Only the packets that order work on the chip give that knowledge.
//!
//! | Module | Holds |
//! |---|---|
//! | `knowledge` | A vector clock: what has finished, and what each cache has been invalidated after |
//! | `timeline` | How a ring's packets add to the knowledge at each stage of its pipeline |
//! | `tracker` | How it passes between rings, submissions and the host |
//! | `ledger` | The accesses to each page that may still matter |
//! | `rules` | Which pairs of accesses need what between them |
//! | `watch` | One thread's accesses, checked as they happen |
//!
//! The accesses of one packet are not compared here: the shader cores check a shader's own fences.

mod bytes;
mod client;
mod knowledge;
mod ledger;
mod rules;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;
mod watch;

pub use client::{Client, Gate, Path, Unit, Use};
pub use rules::Rigour;
pub use timeline::Timeline;
pub use tracker::{Submission, Tracker};
pub use watch::Watch;

pub use crate::command::RingId;
