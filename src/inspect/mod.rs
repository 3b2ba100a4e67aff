//! `pagedis-swap`: sees inside a swap file, sizes one from a dump, and watches a server swap.
//!
//! It only reads. A [`survey::Survey`] says what a file holds: exactly, if a [`remote::Remote`]
//! or a [`checkpoint`] names the live pages, or else as well as a [`scan`] of the file alone can tell.

mod checkpoint;
mod cli;
mod commands;
mod error;
mod fault;
mod image;
mod login;
mod mapping;
mod output;
mod picture;
mod remote;
mod scan;
mod scratch_parts;
mod sizing;
mod survey;

pub use cli::run;
