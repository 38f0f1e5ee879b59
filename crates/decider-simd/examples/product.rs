//! Times one quantized product, for `scripts/bench`. It prints a line of JSON.
//!
//! `cargo run --release -p decider-simd --example product -- TOKENS ROWS COLUMNS q4|q8 8|16 RUNS`

use std::hint::black_box;
use std::time::Instant;

use decider_simd::packed::{self, ActivationBits, Bits, Weights};
use decider_simd::product::{self, Epilogue, Output};
use decider_simd::{BLOCK, InstructionSet, parallel};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [tokens, rows, columns, bits, activations, runs] = &arguments[..] else {
        return Err("give TOKENS ROWS COLUMNS q4|q8 8|16 RUNS".into());
    };
    let (tokens, rows, columns): (usize, usize, usize) =
        (tokens.parse()?, rows.parse()?, columns.parse()?);
    let bits = if bits == "q4" { Bits::Four } else { Bits::Eight };
    let activations =
        if activations == "8" { ActivationBits::Eight } else { ActivationBits::Sixteen };
    let isa = InstructionSet::checked()?;

    let count = rows * columns;
    let mut bytes: Vec<u8> = (0..count * bits as usize / 8).map(|i| (i * 37) as u8).collect();
    bytes.extend([0x00, 0x20].repeat(count / BLOCK));
    let weights = Weights::new(&bytes, bits, [rows, columns]);
    let x: Vec<f32> = (0..tokens * columns).map(|i| (i as f32).sin()).collect();
    let product = || {
        let mut y = vec![0.0; tokens * rows];
        let out = Output { values: &mut y, width: rows, first: 0, epilogue: Epilogue::Store };
        product::quantized(&x, weights, 0..rows, activations, out);
        black_box(y);
    };
    let mut times: Vec<f64> = (0..=runs.parse()?).map(|_: usize| seconds(product)).collect();
    times.sort_by(f64::total_cmp);
    let median = times[(times.len() - 1) / 2];

    let threads = parallel::threads();
    let operations = packed::multiply_idly(isa, bits, activations, PEAK_ROUNDS);
    let on_all_threads = || {
        parallel::for_each(0..threads, |_| {
            packed::multiply_idly(isa, bits, activations, PEAK_ROUNDS);
        });
    };
    let shortest = (0..20).map(|_| seconds(on_all_threads)).fold(f64::MAX, f64::min);
    println!(
        r#"{{"instruction_set": "{}", "threads": {threads}, "seconds": {median}, "gflops": {}, "peak_gflops": {}}}"#,
        isa.name(),
        2e-9 * (tokens * count) as f64 / median,
        1e-9 * operations * threads as f64 / shortest,
    );
    Ok(())
}

/// The rounds that measure the peak rate, which take about five milliseconds.
const PEAK_ROUNDS: usize = 400_000;

fn seconds(work: impl Fn()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
