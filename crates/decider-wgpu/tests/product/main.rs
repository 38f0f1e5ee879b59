//! The product as its users meet it: the binary, the server and the engine, on micro models whose
//! answers were recorded from the reference. Without a GPU adapter these tests fail.

mod ask;
mod batch;
mod bench;
mod calibrated;
mod codes;
mod convert;
mod engine;
mod eval;
mod folder;
mod formats;
mod gemma;
mod guards;
mod hub;
mod hub_imitation;
mod images;
mod load;
mod models;
mod recorded;
mod rows;
mod sandbox;
mod serve;
mod server;
mod starter;
mod steps;
mod tune;
mod verify;
