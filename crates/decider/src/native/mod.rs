//! The library on a machine with files, threads and an environment.

mod card;
mod checkpoint;
mod disk;
mod downloads;
mod environment;
mod export;
mod fitted;
mod http;
mod hub_cache;

use std::sync::PoisonError;
use std::time::Duration;
use std::{io, thread};

use decider_core::{Request, Response};
use decider_model::Error as EngineError;
use decider_model::folder::{LocalFolder, MANIFEST, Manifest, Source};
use futures_lite::future::{self, block_on};

pub(crate) use card::{Licences, licence_in};
pub use card::{MODEL_CARD, is_model_card};
pub(crate) use checkpoint::{base_folder, stamp, stamp_of_files};
pub use disk::DiskStore;
pub use fitted::{add_fit, copy_folder};
pub use http::HttpClient;
pub(crate) use hub_cache::Snapshot;

use crate::{Decider, Error, Host, Loader, Location, Pending, Runtime};

/// A load is one large future, which a thread's usual 2 MiB would not hold.
pub(crate) const STACK_BYTES: usize = 16 << 20;

/// Timers that work on any executor.
#[derive(Debug, Clone, Copy, Default)]
pub struct NativeRuntime;

impl Runtime for NativeRuntime {
    fn sleep(&self, time: Duration) -> Pending<'static, ()> {
        Box::pin(futures_timer::Delay::new(time))
    }
}

impl Loader {
    /// For the model called `name`, as [`Location::parse`] reads it, on [this machine](Host::native).
    pub fn new(name: &str) -> Result<Self, Error> {
        Ok(Self::on(Host::native()?, Location::parse(name)?))
    }

    /// Loads the model on a thread of its own, where it stays to answer. Dropping the future stops
    /// a download.
    pub async fn start(&self) -> Result<Decider, Error> {
        let (loader, (sender, loaded)) = (self.clone(), async_channel::bounded(1));
        let serve = async move || {
            let abandoned = async {
                sender.closed().await;
                Err(EngineError::Cancelled.into())
            };
            match future::or(loader.load(), abandoned).await {
                Ok(model) => {
                    let (decider, work) = model.into_queue();
                    // If the caller has left, the `Decider` is dropped here, and the work ends.
                    let _ = sender.try_send(Ok(decider));
                    drop(sender);
                    work.await;
                }
                Err(error) => drop(sender.try_send(Err(error))),
            }
        };
        let thread = thread::Builder::new().name("decider".to_owned()).stack_size(STACK_BYTES);
        let failed = |reason: &dyn ToString| {
            let reason = format!("its thread failed: {}", reason.to_string());
            Error::from(decider_kernels::DeviceError::Failed(reason))
        };
        let thread = thread.spawn(move || block_on(serve())).map_err(|error| failed(&error))?;
        let decider: Decider = loaded.recv().await.map_err(|_| failed(&"it panicked"))??;
        *decider.lifeline.thread.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread);
        Ok(decider)
    }

    /// [`start`](Self::start), for a program without an executor.
    pub fn start_blocking(&self) -> Result<Decider, Error> {
        block_on(self.start())
    }
}

impl Decider {
    /// Loads `mini`, `starter`, a folder, a Hub id (`org/name[@revision]`), the URL of a converted folder
    /// or a GGUF file, with the default options. A checkpoint is converted on first use, and cached.
    /// [`Loader`] has the options.
    pub async fn load(name: &str) -> Result<Self, Error> {
        Loader::new(name)?.start().await
    }

    /// [`load`](Self::load), for a program without an executor.
    pub fn load_blocking(name: &str) -> Result<Self, Error> {
        block_on(Self::load(name))
    }

    /// [`system_one`](Self::system_one), for a program without an executor. Threads that call it at
    /// once share their passes.
    pub fn system_one_blocking(&self, request: Request) -> Result<Response, Error> {
        block_on(self.system_one(request))
    }
}

/// Runs blocking `work` on a new thread. It fails if there can be none, or if `work` panics.
pub(crate) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, done) = async_channel::bounded(1);
    thread::Builder::new().spawn(move || drop(sender.try_send(work())))?;
    done.recv().await.map_err(|_| io::Error::other("its thread panicked"))
}

pub(crate) async fn manifest_of(folder: &LocalFolder) -> Result<Manifest, EngineError> {
    Manifest::parse(&folder.read(MANIFEST).await?)
}
