//! The product as its users meet it: the binary, the server and the engine, on micro models whose
//! answers were recorded from the reference. Without a GPU adapter these tests fail.

mod ask;
mod batch;
mod bench;
mod cache_repair;
mod calibrated;
mod codes;
mod convert;
mod cpu;
mod deployment;
mod engine;
mod eval;
mod fit;
mod folder;
mod formats;
mod gemma;
mod gemma_images;
mod gguf;
mod guards;
mod hub;
mod hub_imitation;
mod hub_outages;
mod hub_variables;
mod ids;
mod images;
mod kernels;
mod load;
mod mini;
mod models;
mod policy;
mod proxy_imitation;
mod published;
mod recorded;
mod released_cache;
mod rows;
mod sandbox;
mod serve;
mod server;
mod starter;
mod steps;
#[cfg(target_os = "linux")]
mod trials;
mod tune;
mod turns;
mod verify;
