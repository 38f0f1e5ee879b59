//! Reading a tensor back, in a future that may be dropped.
//!
//! CubeCL maps a staging buffer for each read, and unmaps it only when the read has ended. If its
//! future were dropped, the buffer would return to the pool still mapped, and the next read would
//! fail the device. So a read that nobody waits for any longer is finished in the background.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use burn::tensor::{Tensor, TensorData};
use cubecl::future::{DynFut, spawn_detached};

/// Holds CubeCL's future until it has ended.
pub(super) struct Read<T: Send + 'static>(Option<DynFut<Result<T, String>>>);

impl<T: Send> Read<T> {
    pub fn new(read: impl Future<Output = Result<T, String>> + Send + 'static) -> Self {
        Self(Some(Box::pin(read)))
    }
}

impl Read<TensorData> {
    pub fn of(tensor: Tensor<2>) -> Self {
        // The tensor lives until the read ends, or another thread could be given its buffer.
        Self::new(async move { tensor.to_data_async().await.map_err(|error| error.to_string()) })
    }
}

impl<T: Send> Future for Read<T> {
    type Output = Result<T, String>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let read = self.0.as_mut().expect("a read is not polled after it has ended");
        let data = ready!(read.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(data)
    }
}

impl<T: Send> Drop for Read<T> {
    fn drop(&mut self) {
        // A future that has panicked cannot go on.
        if let Some(read) = self.0.take().filter(|_| !std::thread::panicking()) {
            spawn_detached(async { drop(read.await) });
        }
    }
}
