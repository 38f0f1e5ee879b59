//! One module per subcommand, and the arguments that they share.

pub mod ask;
mod asking;
pub mod batch;
pub mod bench;
mod collect;
pub mod convert;
pub mod devices;
pub mod eval;
pub mod models;
pub mod serve;
pub mod tune;
pub mod verify;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use decider_model::folder::{self, LocalFolder};
use decider_model::{DeviceChoice, Engine, Error as EngineError, Format, LoadEvent, Options};
use futures_lite::future::block_on;

pub use asking::AskingArgs;

use crate::error::Error;
use crate::models::{cache, memory, prepare, starter};
use crate::terminal;

#[derive(Clone, Copy, ValueEnum)]
pub enum Quant {
    /// The reference's answers, at four bytes a weight.
    F32,
    /// Close to them, at about one byte a weight.
    Q8,
    /// Half of that again, at some cost in accuracy.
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
    /// For q4: so that the model's outputs stay close on sample requests. It takes minutes.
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
    /// A hardware GPU if there is one, else the CPU.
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

/// Which model to run, and where.
#[derive(clap::Args, Clone)]
pub struct ModelArgs {
    /// A converted folder, a checkpoint folder, a Hub id (org/name[@revision]) or `starter`, the
    /// default. All but the first are converted on first use and cached.
    model: Option<String>,
    /// Where to run.
    #[arg(long, value_enum, default_value = "auto")]
    pub device: Device,
    /// The precision that a checkpoint is converted to [default: q8].
    #[arg(long, value_enum)]
    pub quant: Option<Quant>,
    /// How its weights are rounded [default: calibrated for q4, else nearest].
    #[arg(long, value_enum)]
    method: Option<Method>,
}

impl ModelArgs {
    pub fn is_named(&self) -> bool {
        self.model.is_some()
    }

    pub fn name(&self) -> &str {
        self.model.as_deref().unwrap_or(starter::NAME)
    }

    pub fn load(&self, options: Options) -> Result<Engine, Error> {
        self.load_prepared(&self.prepare()?, options)
    }

    /// The folder to load, downloaded and converted if need be.
    pub fn prepare(&self) -> Result<PathBuf, Error> {
        if self.model.is_none() {
            terminal::notice(starter::NOTICE);
        }
        self.folder()
    }

    fn folder(&self) -> Result<PathBuf, Error> {
        prepare(
            self.name(),
            self.quant.map(Format::from),
            self.method.map(Into::into),
            self.device.into(),
        )
    }

    pub fn load_prepared(&self, folder: &Path, mut options: Options) -> Result<Engine, Error> {
        options.memory_bytes = Some(memory::machine()?);
        match self.load_folder(folder, options.clone()) {
            Err(error @ (EngineError::Damaged { .. } | EngineError::Unreadable { .. }))
                if cache::discard(folder) =>
            {
                terminal::notice(format!("The cached model cannot be used: {error}"));
                Ok(self.load_folder(&self.folder()?, options)?)
            }
            loaded => Ok(loaded?),
        }
    }

    fn load_folder(&self, folder: &Path, options: Options) -> Result<Engine, EngineError> {
        let bar = terminal::progress_bar("Loading", 1, true);
        let mut report = |event| match event {
            LoadEvent::Read { loaded, total } => {
                bar.set_length(total);
                bar.set_position(loaded);
            }
            LoadEvent::GpuRejected(error) => {
                bar.suspend(|| terminal::notice(format!("Using the CPU: {error}")))
            }
            _ => {}
        };
        block_on(Engine::load(&LocalFolder::new(folder), self.device.into(), options, &mut report))
    }
}
