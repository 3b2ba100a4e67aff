//! A Redis-compatible server that keeps keys in RAM and swaps cold values to a page file.
pub mod config;
pub mod glob;
pub mod logging;
pub mod number;
pub mod process;
pub mod rdb;
pub mod values;
pub mod words;
