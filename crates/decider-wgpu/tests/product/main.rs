//! The product as its users meet it: the binary, the server and the engine, on micro models whose
//! answers were recorded from the reference. Without a GPU adapter these tests fail.

mod ask;
mod convert;
mod engine;
mod folder;
mod hub;
mod recorded;
mod sandbox;
mod serve;
