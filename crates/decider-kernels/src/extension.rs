//! The burn backend extension, and [`Ops`] on top of it.

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, backend_extension};
use burn::tensor::{DType, Tensor};

use crate::{
    Accelerator, AttentionCore, DeltaNetCore, LayerNorm, Layout, Matrix, Ops, RmsNorm, Rows, gpu,
};

/// What a matrix product does with its sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Epilogue {
    Store,
    /// Two neighbouring columns become one: `silu(even) · odd`.
    SwiGlu,
}

impl Epilogue {
    /// Output columns for so many rows of a weight.
    pub fn outputs(self, rows: usize) -> usize {
        if self == Self::SwiGlu { rows / 2 } else { rows }
    }
}

/// [`Ops`] on backend primitives. `on` carries the device's abilities and counters.
#[backend_extension(Cube, Flex)]
pub(crate) trait Kernels: Backend {
    fn rms_norm(x: FloatTensor<Self>, norm: &RmsNorm, on: &gpu::Context) -> FloatTensor<Self>;

    fn layer_norm(x: FloatTensor<Self>, norm: &LayerNorm, on: &gpu::Context) -> FloatTensor<Self>;

    fn linear(
        x: FloatTensor<Self>,
        weight: &Matrix,
        epilogue: Epilogue,
        on: &gpu::Context,
    ) -> FloatTensor<Self>;

    fn add_projection(
        x: FloatTensor<Self>,
        weight: &Matrix,
        residual: FloatTensor<Self>,
        norm: &RmsNorm,
        on: &gpu::Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn attention(
        projected: FloatTensor<Self>,
        pool: FloatTensor<Self>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
        on: &gpu::Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn delta_net(
        x: FloatTensor<Self>,
        projected: FloatTensor<Self>,
        pool: FloatTensor<Self>,
        core: &DeltaNetCore,
        layout: &Layout,
        on: &gpu::Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn select_reads(x: FloatTensor<Self>, layout: &Layout, on: &gpu::Context) -> FloatTensor<Self>;

    fn copy_rows(
        from: FloatTensor<Self>,
        into: FloatTensor<Self>,
        on: &gpu::Context,
    ) -> FloatTensor<Self>;
}

type Routed = FloatTensor<Dispatch>;

fn pair((first, second): (Routed, Routed)) -> (Tensor<2>, Tensor<2>) {
    (Tensor::from_dispatch(first), Tensor::from_dispatch(second))
}

impl Ops for Accelerator {
    fn rms_norm(&self, x: Tensor<2>, norm: &RmsNorm) -> Tensor<2> {
        Tensor::from_dispatch(Dispatch::rms_norm(x.into_dispatch(), norm, self.context()))
    }

    fn layer_norm(&self, x: Tensor<2>, norm: &LayerNorm) -> Tensor<2> {
        Tensor::from_dispatch(Dispatch::layer_norm(x.into_dispatch(), norm, self.context()))
    }

    fn linear(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        Tensor::from_dispatch(Dispatch::linear(
            x.into_dispatch(),
            weight,
            Epilogue::Store,
            self.context(),
        ))
    }

    fn swiglu(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        Tensor::from_dispatch(Dispatch::linear(
            x.into_dispatch(),
            weight,
            Epilogue::SwiGlu,
            self.context(),
        ))
    }

    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        let (x, residual) = (x.into_dispatch(), residual.into_dispatch());
        pair(Dispatch::add_projection(x, weight, residual, norm, self.context()))
    }

    fn attention(
        &self,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        let (projected, pool) = (projected.into_dispatch(), pool.into_dispatch());
        pair(Dispatch::attention(projected, pool, core, layout, rows, self.context()))
    }

    fn delta_net(
        &self,
        x: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &DeltaNetCore,
        layout: &Layout,
    ) -> (Tensor<2>, Tensor<2>) {
        let (x, projected, pool) =
            (x.into_dispatch(), projected.into_dispatch(), pool.into_dispatch());
        pair(Dispatch::delta_net(x, projected, pool, core, layout, self.context()))
    }

    fn select_reads(&self, x: Tensor<2>, layout: &Layout) -> Tensor<2> {
        Tensor::from_dispatch(Dispatch::select_reads(x.into_dispatch(), layout, self.context()))
    }

    fn pool(&self, old: Option<Tensor<2>>, shape: [usize; 2]) -> Tensor<2> {
        let device = self.device();
        let pool = gpu::long_lived(device, || Tensor::<2>::empty(shape, (device, DType::F32)));
        let Some(old) = old else { return pool };
        Tensor::from_dispatch(Dispatch::copy_rows(
            old.into_dispatch(),
            pool.into_dispatch(),
            self.context(),
        ))
    }
}
