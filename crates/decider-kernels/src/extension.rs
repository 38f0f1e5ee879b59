//! The burn backend extension, and [`Ops`] on top of it.

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, backend_extension};
use burn::tensor::{DType, Tensor};
pub(crate) use decider_simd::product::Epilogue;

use crate::context::Context;
use crate::{
    Accelerator, Activation, AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout,
    Matrix, Ops, Pointwise, RmsNorm, Rows, driver,
};

pub(crate) const ON_ANOTHER_DEVICE: &str = "weights and activations are on the same device";

/// [`Ops`] on backend primitives. `on` carries the device's abilities and counters.
#[backend_extension(Cube: cfg(feature = "gpu"), Flex)]
pub(crate) trait Kernels: Backend {
    fn rms_norm(x: FloatTensor<Self>, norm: &RmsNorm, on: &Context) -> FloatTensor<Self>;

    fn layer_norm(x: FloatTensor<Self>, norm: &LayerNorm, on: &Context) -> FloatTensor<Self>;

    fn linear(
        x: FloatTensor<Self>,
        weight: &Matrix,
        epilogue: Epilogue,
        on: &Context,
    ) -> FloatTensor<Self>;

    fn pointwise(x: FloatTensor<Self>, steps: &Pointwise, on: &Context) -> FloatTensor<Self>;

    fn clamp_columns(
        x: FloatTensor<Self>,
        bounds: FloatTensor<Self>,
        on: &Context,
    ) -> FloatTensor<Self>;

    fn experts(
        x: FloatTensor<Self>,
        logits: FloatTensor<Self>,
        experts: &Experts,
        on: &Context,
    ) -> FloatTensor<Self>;

    fn add_projection(
        x: FloatTensor<Self>,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: FloatTensor<Self>,
        norm: &RmsNorm,
        on: &Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn attention(
        projected: FloatTensor<Self>,
        pool: FloatTensor<Self>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
        on: &Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn delta_net(
        x: FloatTensor<Self>,
        projected: FloatTensor<Self>,
        pool: FloatTensor<Self>,
        core: &DeltaNetCore,
        layout: &Layout,
        on: &Context,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    fn select_reads(x: FloatTensor<Self>, layout: &Layout, on: &Context) -> FloatTensor<Self>;

    fn copy_rows(
        from: FloatTensor<Self>,
        into: FloatTensor<Self>,
        on: &Context,
    ) -> FloatTensor<Self>;
}

type Routed = FloatTensor<Dispatch>;

fn pair((first, second): (Routed, Routed)) -> (Tensor<2>, Tensor<2>) {
    (Tensor::from_dispatch(first), Tensor::from_dispatch(second))
}

impl Ops for Accelerator {
    fn rms_norm(&self, x: Tensor<2>, norm: &RmsNorm) -> Tensor<2> {
        let op = |on| Dispatch::rms_norm(x.into_dispatch(), norm, on);
        Tensor::from_dispatch(self.context().run("rms_norm", op))
    }

    fn layer_norm(&self, x: Tensor<2>, norm: &LayerNorm) -> Tensor<2> {
        let op = |on| Dispatch::layer_norm(x.into_dispatch(), norm, on);
        Tensor::from_dispatch(self.context().run("layer_norm", op))
    }

    fn linear(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        let op = |on| Dispatch::linear(x.into_dispatch(), weight, Epilogue::Store, on);
        Tensor::from_dispatch(self.context().run("linear", op))
    }

    fn glu(&self, x: Tensor<2>, weight: &Matrix, activation: Activation) -> Tensor<2> {
        let op = |on| Dispatch::linear(x.into_dispatch(), weight, Epilogue::Glu(activation), on);
        Tensor::from_dispatch(self.context().run("glu", op))
    }

    fn pointwise(&self, x: Tensor<2>, steps: &Pointwise) -> Tensor<2> {
        let op = |on| Dispatch::pointwise(x.into_dispatch(), steps, on);
        Tensor::from_dispatch(self.context().run("pointwise", op))
    }

    fn clamp(&self, x: Tensor<2>, bounds: Tensor<2>) -> Tensor<2> {
        let op = |on| Dispatch::clamp_columns(x.into_dispatch(), bounds.into_dispatch(), on);
        Tensor::from_dispatch(self.context().run("clamp", op))
    }

    fn experts(&self, x: Tensor<2>, logits: Tensor<2>, experts: &Experts) -> Tensor<2> {
        let op = |on| Dispatch::experts(x.into_dispatch(), logits.into_dispatch(), experts, on);
        Tensor::from_dispatch(self.context().run("experts", op))
    }

    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        let (x, residual) = (x.into_dispatch(), residual.into_dispatch());
        let op = |on| Dispatch::add_projection(x, weight, branch, residual, norm, on);
        pair(self.context().run("add_projection", op))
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
        let op = |on| Dispatch::attention(projected, pool, core, layout, rows, on);
        pair(self.context().run("attention", op))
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
        let op = |on| Dispatch::delta_net(x, projected, pool, core, layout, on);
        pair(self.context().run("delta_net", op))
    }

    fn select_reads(&self, x: Tensor<2>, layout: &Layout) -> Tensor<2> {
        let op = |on| Dispatch::select_reads(x.into_dispatch(), layout, on);
        Tensor::from_dispatch(self.context().run("select_reads", op))
    }

    fn pool(&self, old: Option<Tensor<2>>, shape: [usize; 2]) -> Tensor<2> {
        let device = self.device();
        let pool = driver::long_lived(device, || Tensor::<2>::empty(shape, (device, DType::F32)));
        let Some(old) = old else { return pool };
        let op = |on| Dispatch::copy_rows(old.into_dispatch(), pool.into_dispatch(), on);
        Tensor::from_dispatch(self.context().run("copy_rows", op))
    }
}
