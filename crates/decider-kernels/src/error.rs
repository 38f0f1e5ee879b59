//! What can go wrong with a device.

/// A device that is missing or that failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// A GPU was required and none can be used.
    #[error("no usable GPU: {0}")]
    Unavailable(String),
    /// The device reported an error, or was lost. Nothing that it computes can be trusted again.
    #[error("the device failed: {0}")]
    Failed(String),
    /// A value was too large for the f16 tiles of a matrix product, so the results are wrong. The
    /// device is sound, and [`without_f16`](crate::Accelerator::without_f16) computes them
    /// correctly.
    #[error("a value is too large for the f16 tiles of a matrix product")]
    Overflow,
}

impl DeviceError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable(_) => "no_gpu",
            Self::Failed(_) => "device_failed",
            Self::Overflow => "non_finite",
        }
    }
}
