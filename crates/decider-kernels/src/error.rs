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
}

impl DeviceError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable(_) => "no_gpu",
            Self::Failed(_) => "device_failed",
        }
    }
}
