//! Tests that drive the layers step by step on real embedded stores, in one process. That lets them choose the link
//! boundaries, the cuts and the order of a race, which the tests of the binary in `tests/e2e` cannot.
#![cfg(test)]

mod conformance;
mod laws;
mod learning;
mod links;
mod plans;
mod races;
mod simulation;
mod sql_files;
mod world;
