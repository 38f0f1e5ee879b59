//! What stands for the driver in a build without the `gpu` feature: no adapter is ever found.
//!
//! [`Gpu`] has no values here, so the compiler knows that its methods are never called.

use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};

use crate::activity::Samples;
use crate::{Activity, DeviceError, DeviceInfo, Variant};

pub(crate) enum Tables {}

#[derive(Debug, Default)]
pub(crate) struct OverflowFlag {}

pub(crate) async fn all_gpus() -> Vec<DeviceInfo> {
    Vec::new()
}

pub(crate) async fn preferred_gpu() -> Option<DeviceInfo> {
    None
}

pub(crate) fn long_lived<T>(_: &Device, allocate: impl FnOnce() -> T) -> T {
    allocate()
}

#[derive(Debug)]
pub(crate) enum Gpu {}

type Opened = (Arc<Gpu>, Device, DeviceInfo);

impl Gpu {
    pub async fn open(_: u64) -> Result<Opened, DeviceError> {
        let reason = "this program was built without the cargo feature `gpu`";
        Err(DeviceError::Unavailable(reason.to_owned()))
    }

    pub async fn open_hardware(_: u64) -> Result<Option<Opened>, DeviceError> {
        Ok(None)
    }

    pub fn submit(&self) {
        match *self {}
    }

    pub fn variants(&self) -> Vec<Variant> {
        match *self {}
    }

    pub fn set_rate(&self, _: f64) {
        match *self {}
    }

    pub fn edit_shaders(&self, _: &str, _: &str) {
        match *self {}
    }

    pub fn destroy(&self) {
        match *self {}
    }

    pub fn max_tensor_bytes(&self) -> u64 {
        match *self {}
    }

    pub fn activity(&self) -> Activity {
        match *self {}
    }

    pub fn reserved_bytes(&self) -> u64 {
        match *self {}
    }

    pub fn start_timing(&self) {
        match *self {}
    }

    pub async fn finish_timing(&self) -> Result<Samples, String> {
        match *self {}
    }

    pub async fn compute(
        &self,
        _: impl FnOnce() -> Option<Tensor<2>>,
        _: &OverflowFlag,
    ) -> Result<Option<TensorData>, DeviceError> {
        match *self {}
    }

    pub async fn complete<T>(&self, _: impl FnOnce() -> T) -> Result<T, DeviceError> {
        match *self {}
    }
}
