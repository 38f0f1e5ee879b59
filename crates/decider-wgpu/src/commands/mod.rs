//! One module per subcommand, and the arguments that they share.

mod adjusting;
pub mod ask;
mod asking;
pub mod batch;
pub mod bench;
mod collect;
pub mod convert;
pub mod devices;
pub mod eval;
pub mod fit;
pub mod models;
pub mod serve;
pub mod tune;
pub mod verify;

use clap::ValueEnum;
use decider::{
    ActivationBits, Decider, DeviceChoice, Format, Loader, Model, Options, STARTER, Variant,
};
use decider_model::folder;
use futures_lite::future::block_on;

pub use asking::AskingArgs;

use crate::error::Error;
use crate::progress::showing;
use crate::terminal;

const STARTER_NOTICE: &str = "Using the small starter model, which is for trying things out. `mini` is faster and needs no download. For serious use, name StrandsAgents/strands-decider-2B-qwen3.5-v1-2610.";

#[derive(Clone, Copy, ValueEnum)]
pub enum Quant {
    /// The reference's answers, at four bytes a weight.
    F32,
    /// Close to the reference's answers, at about one byte a weight.
    Q8,
    /// About half a byte a weight, at some cost in accuracy.
    Q4,
}

impl From<Quant> for Format {
    fn from(quant: Quant) -> Self {
        match quant {
            Quant::F32 => Self::F32,
            Quant::Q8 => Self::Q8,
            Quant::Q4 => Self::Q4,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Method {
    /// Each weight to its nearest level. It is quick.
    Nearest,
    /// For q4: GPTQ calibration, which keeps the model's outputs close on sample requests. It takes
    /// minutes.
    Calibrated,
}

impl From<Method> for folder::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Nearest => Self::Nearest,
            Method::Calibrated => Self::Calibrated,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    /// The faster of a hardware GPU and the CPU.
    Auto,
    /// Any GPU adapter, even a software one. Also spelled cuda, mps or mlx.
    #[value(aliases = ["cuda", "cuda:0", "mps", "mlx"])]
    Gpu,
    /// The CPU.
    Cpu,
}

impl From<Device> for DeviceChoice {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => Self::Auto,
            Device::Gpu => Self::Gpu,
            Device::Cpu => Self::Cpu,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Activations {
    /// Faster, at a small cost in accuracy.
    #[value(name = "8")]
    Eight,
    /// Closer to a GPU's answers.
    #[value(name = "16")]
    Sixteen,
}

impl From<Activations> for ActivationBits {
    fn from(activations: Activations) -> Self {
        match activations {
            Activations::Eight => Self::Eight,
            Activations::Sixteen => Self::Sixteen,
        }
    }
}

/// Which model to run, and where.
#[derive(clap::Args, Clone)]
pub struct ModelArgs {
    /// A converted folder, a checkpoint folder, a Hub id (org/name[@revision]), the URL of a
    /// converted folder, a GGUF file (a path, a URL or org/name/file.gguf, then perhaps #DECIDER),
    /// `mini`, or `starter`, the default. Checkpoints and GGUF files are converted on first use and cached.
    model: Option<String>,
    /// Where to run.
    #[arg(long, value_enum, default_value = "auto")]
    pub device: Device,
    #[arg(long, value_name = "NAME", help = kernel_help())]
    kernel: Option<Variant>,
    /// The precision that a checkpoint is converted to [default: q8].
    #[arg(long, value_enum)]
    pub quant: Option<Quant>,
    /// How its weights are rounded [default: calibrated for q4, else nearest].
    #[arg(long, value_enum)]
    method: Option<Method>,
    /// The bits of a q4 model's activations on the CPU.
    #[arg(long, value_enum, value_name = "BITS", default_value = "8")]
    activations: Activations,
}

fn kernel_help() -> String {
    let names: Vec<_> = Variant::all().into_iter().map(Variant::name).collect();
    format!(
        "The GPU's kernel for matrix products: {} [default: the fastest, by measurement]",
        names.join(", ")
    )
}

impl ModelArgs {
    pub fn is_named(&self) -> bool {
        self.model.is_some()
    }

    pub fn name(&self) -> &str {
        self.model.as_deref().unwrap_or(STARTER)
    }

    /// Loads the model and starts its queue. The flags override `options`.
    pub fn start(&self, options: Options) -> Result<Decider, Error> {
        Ok(showing(self.loader(options)?, Loader::start_blocking)?)
    }

    /// Loads the model on this thread, for a command that works on its engine.
    pub fn load(&self) -> Result<Model, decider::Error> {
        self.load_with(Options::default())
    }

    pub fn load_with(&self, options: Options) -> Result<Model, decider::Error> {
        showing(self.loader(options)?, |loader| block_on(loader.load()))
    }

    fn loader(&self, options: Options) -> Result<Loader, decider::Error> {
        if self.model.is_none() {
            terminal::notice(STARTER_NOTICE);
        }
        self.quiet_loader(options)
    }

    /// A loader that prints no notice about the starter, for work that loads no model.
    pub fn quiet_loader(&self, mut options: Options) -> Result<Loader, decider::Error> {
        (options.device, options.engine.kernel) = (self.device.into(), self.kernel);
        (options.format, options.method) =
            (self.quant.map(Into::into), self.method.map(Into::into));
        options.engine.activations = self.activations.into();
        let mut loader = Loader::new(self.name())?;
        loader.options = options;
        loader.host.trial_command = crate::trials::command();
        Ok(loader)
    }
}
