//! Tests of the real binary over TCP. They are one program so that it is linked once.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

mod support;

mod bits;
mod blocking;
mod clients;
mod copies;
mod diagnostics;
mod geo;
mod hashes;
mod introspection;
mod lists;
mod pubsub;
mod sets;
mod sort;
mod sorted_sets;
mod strings;
mod transactions;
