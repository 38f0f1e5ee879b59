//! Every kernel against its plain twin, on the CPU and on a GPU, on shapes that fit no tile.
//! Without a GPU adapter these tests fail.

mod attention;
mod bounds;
mod delta_net;
mod experts;
mod faults;
mod formats;
mod pace;
mod plans;
mod pointwise;
mod products;
mod variants;

use std::sync::LazyLock;

use burn::tensor::{Bytes, Device, Tensor, TensorData};
use decider_kernels::{
    Accelerator, DeviceChoice, DeviceInfo, Format, Matrix, MatrixPart, Ops, Plain, RmsNorm,
    parameter,
};
use futures_lite::future::block_on;

/// Error budgets: the largest difference, as a share of the expected values' root mean square.
/// In f32 only the order of the sums differs.
const F32_BUDGET: f32 = 5e-5;
/// Tiles in f16 round both factors to 11 bits.
const F16_BUDGET: f32 = 4e-3;
/// The CPU rounds activations to 16 bits.
const ROUNDED_BUDGET: f32 = 2e-4;

fn open_gpu() -> Accelerator {
    block_on(Accelerator::open(DeviceChoice::Gpu)).expect("the tests need a GPU adapter")
}

static GPU: LazyLock<Accelerator> = LazyLock::new(open_gpu);

/// Makes the same seeded tensors on any device.
struct Maker {
    device: Device,
    state: u32,
}

impl Maker {
    fn new(device: &Device) -> Self {
        Self { device: device.clone(), state: 1 }
    }

    /// Uniform within `± spread`.
    fn values(&mut self, count: usize, spread: f32) -> Vec<f32> {
        let mut next = || {
            self.state = self.state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            self.state as i32 as f32 / i32::MAX as f32 * spread
        };
        (0..count).map(|_| next()).collect()
    }

    fn tensor_of(&self, values: Vec<f32>, width: usize) -> Tensor<2> {
        let rows = values.len() / width;
        Tensor::from_data(TensorData::new(values, [rows, width]), &self.device)
    }

    fn tensor(&mut self, [rows, width]: [usize; 2], spread: f32) -> Tensor<2> {
        let values = self.values(rows * width, spread);
        self.tensor_of(values, width)
    }

    fn matrix_of(&self, format: Format, values: &[f32], columns: usize) -> MatrixPart {
        let bytes = Bytes::from_bytes_vec(format.encode(values).unwrap());
        MatrixPart::new(bytes, format, [values.len() / columns, columns], &self.device)
    }

    fn matrix(&mut self, parts: &[(Format, usize)], columns: usize) -> Matrix {
        let mut part = |&(format, rows): &(Format, usize)| {
            let values = self.values(rows * columns, (3.0 / columns as f32).sqrt());
            self.matrix_of(format, &values, columns)
        };
        Matrix::new(parts.iter().map(&mut part).collect())
    }

    fn rms_norm(&mut self, width: usize) -> RmsNorm {
        let weight = self.values(width, 0.5).iter().map(|value| value + 1.0).collect();
        RmsNorm { weight: parameter(weight, [width], &self.device), eps: 1e-3 }
    }
}

/// What `work` gives on `accelerator`, with the device's errors checked.
fn run(
    accelerator: &Accelerator,
    work: impl FnOnce(&dyn Ops, &mut Maker) -> Vec<Tensor<2>> + Send,
) -> Vec<Vec<f32>> {
    let outputs =
        block_on(accelerator.complete(|| work(accelerator, &mut Maker::new(accelerator.device()))))
            .unwrap();
    outputs
        .into_iter()
        .map(|output| block_on(accelerator.compute(|| Some(output))).unwrap())
        .collect()
}

/// Runs `work` on the twins and on each accelerator, and compares within that accelerator's budget.
fn check(
    what: &str,
    devices: &[(Accelerator, f32)],
    work: impl Fn(&dyn Ops, &mut Maker) -> Vec<Tensor<2>> + Sync,
) {
    let twins = work(&Plain, &mut Maker::new(&Device::flex()));
    let expected: Vec<Vec<f32>> =
        twins.iter().map(|output| output.to_data().try_to_vec().unwrap()).collect();
    for (accelerator, budget) in devices {
        for (index, (found, expected)) in run(accelerator, &work).iter().zip(&expected).enumerate()
        {
            let DeviceInfo { name, variant, .. } = accelerator.info();
            let what = format!("{what}, output {index}, on {name} in {variant:?}");
            assert_close(&what, found, expected, *budget);
        }
    }
}

/// Holds the twin and both accelerators to the `expected` values of a calculation by hand.
fn check_by_hand(
    what: &str,
    expected: &[f32],
    work: impl Fn(&dyn Ops, &mut Maker) -> Vec<Tensor<2>> + Sync,
) {
    let twin = Tensor::cat(work(&Plain, &mut Maker::new(&Device::flex())), 0).into_data();
    assert_close(&format!("{what}, twin"), &twin.try_to_vec().unwrap(), expected, F32_BUDGET);
    for (accelerator, budget) in both(F32_BUDGET) {
        let what = format!("{what}, on {}", accelerator.info().name);
        assert_close(&what, &run(&accelerator, &work).concat(), expected, budget);
    }
}

fn assert_close(what: &str, found: &[f32], expected: &[f32], budget: f32) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let size =
        (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    assert!(size > 0.0, "{what}: nothing to compare");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= budget * size,
            "{what}: [{index}] is {found}, not {expected} (rms {size})"
        );
    }
}

fn both(budget: f32) -> [(Accelerator, f32); 2] {
    [(Accelerator::cpu(), budget), (GPU.clone(), budget)]
}

/// The GPU in the variant called `name`.
fn gpu_in(name: &str) -> Accelerator {
    GPU.clone().with_variant(name.parse().unwrap()).unwrap()
}

/// The error budget for one sum of a product with a matrix of `format`.
fn product_budget(accelerator: &Accelerator, format: Format) -> f32 {
    match accelerator.info().variant {
        _ if format == Format::F32 => F32_BUDGET,
        None => ROUNDED_BUDGET,
        Some(variant) if variant.has_half_tiles() => F16_BUDGET,
        Some(_) => F32_BUDGET,
    }
}

/// The CPU, and the GPU with f16 and with f32 tiles. Each comes with its error budget for an output
/// that combines `sums` sums over a matrix of `format`. `variants.rs` tests the other variants.
fn multipliers(format: Format, sums: f32) -> [(Accelerator, f32); 3] {
    [Accelerator::cpu(), gpu_in("rolled-f16"), GPU.clone().without_f16()].map(|device| {
        let budget = sums * product_budget(&device, format);
        (device, budget)
    })
}
