//! Tests of the real binary over TCP. They are one program so that it is linked once.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

mod support;

mod acl;
mod advice;
mod append_only;
mod bad_day;
mod bits;
mod blocking;
mod buffers;
mod checkpoints;
mod clients;
mod clock_jumps;
mod compressed_strings;
mod connections;
mod copies;
mod crashes;
mod debugging;
mod deferred_replies;
mod diagnostics;
mod differential;
mod dump_or_aof;
mod every_command;
mod eviction;
mod examples;
mod field_expiry;
mod functions;
mod generator;
mod geo;
mod hashes;
mod introspection;
mod keys;
mod limits;
mod lists;
mod long_elements;
mod lua_differential;
mod manual;
mod memory;
mod migration;
mod monitoring;
mod moving_in;
mod parking;
mod parts;
mod pubsub;
mod quota;
mod replay;
mod replication;
mod script_limits;
mod scripts;
mod sets;
mod snapshots;
mod sort;
mod sorted_sets;
mod startup;
mod streams;
mod strings;
mod swap_faults;
mod swap_tool;
mod swapping;
mod tls;
mod tls_crowds;
mod tracking;
mod transactions;
mod wrapped_disk;
