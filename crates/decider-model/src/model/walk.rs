//! The layer loop, which can stop after any stage of any layer and go on later.
//!
//! Where it stops changes no bit of the result: the same operations run on the same values. On the
//! CPU a long stage is also cut into ranges of rows, but only where each row's arithmetic does not
//! depend on which other rows are computed with it.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::OnceLock;

use burn::tensor::Tensor;
use decider_core::plan::Pass;
use decider_kernels::{Layout, Ops, Rotary, Rotation, Rows, host};

use super::pools::Pools;
use super::stack::{Stack, StackedLayer};
use crate::torso::{Layer, Stage, Stream};

/// The fewest rows in a range. The CPU unpacks a stage's weights again for each range, so short
/// ones cost speed: about 6% at 64 rows, for the 2B model on one AVX2 thread. Nor would they stop
/// much sooner, since that model's mixer cannot be cut and takes about as long as its widest stage
/// does on 128 rows.
const MIN_RANGE_ROWS: usize = 128;
/// The CPU multiplies this many rows at a time, so a range's length is a multiple of it.
const TILE_ROWS: usize = 4;

/// The tokens of a pass between two stages.
#[derive(Clone)]
pub(super) struct Activations {
    /// The residual stream, `[tokens, hidden]`.
    pub hidden: Tensor<2>,
    /// What the next stage reads. Between layers it is the normed stream.
    pub input: Tensor<2>,
    /// The per-layer inputs, `[tokens, layers · width]`, in a torso that has them.
    per_layer: Option<Tensor<2>>,
}

impl Activations {
    /// The activations in front of the first layer of `stack`.
    pub fn entering(
        ops: &dyn Ops,
        stack: &Stack,
        hidden: Tensor<2>,
        per_layer: Option<Tensor<2>>,
    ) -> Self {
        let input = match stack.norm_before(0) {
            Some(norm) => ops.rms_norm(hidden.clone(), norm),
            None => hidden.clone(),
        };
        Self { hidden, input, per_layer }
    }
}

/// Where a walk ends. Layers are numbered within the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Every row goes through every layer.
    AllRows,
    /// The walk ends as soon as this layer has stored its keys.
    KeysOf(usize),
    /// This is the last layer that stores keys or a state. Later tokens depend on nothing past that
    /// point, so from there on only the rows that the head reads are computed.
    ReadsFrom(usize),
}

/// Decides where a walk stops.
pub(crate) struct Pace<'a> {
    /// If set, a stage with more multiply-adds than this is cut into ranges of rows. Only the CPU
    /// kernels allow that.
    pub range_work: Option<u64>,
    /// Whether to stop now. It is asked after each stage and each range of rows.
    pub is_due: &'a (dyn Fn() -> bool + Sync),
}

impl Pace<'_> {
    /// A pace that never stops a walk before its goal.
    pub const UNBROKEN: Self = Self { range_work: None, is_due: &|| false };
}

/// One pass on its way through some layers.
pub(super) struct Walk {
    positions: Positions,
    cursor: Cursor,
}

impl Walk {
    /// A walk that begins in front of the stack's layer `first`.
    pub fn new(stack: &Stack, first: usize, goal: Goal, activations: Activations) -> Self {
        let rotations = stack.rotaries.iter().map(|_| Default::default()).collect();
        Self {
            positions: Positions { reads_only: OnceLock::new(), rotations },
            cursor: Cursor {
                goal,
                layer: first,
                stage: Some(Stage::Project),
                activations,
                projected: None,
                ranges: Vec::new(),
            },
        }
    }

    pub fn is_done(&self) -> bool {
        self.cursor.stage.is_none()
    }

    pub fn activations(&self) -> &Activations {
        &self.cursor.activations
    }

    /// Goes on until the goal is reached or `pace` says to stop, but always makes some progress.
    /// Every call must take the same `stack` and `pass`. `observe` is shown each finished stage.
    pub fn run(
        &mut self,
        ops: &dyn Ops,
        stack: &Stack,
        pass: &Pass,
        pools: &mut Pools,
        pace: &Pace,
        mut observe: impl FnMut(Stage, &Activations),
    ) {
        let Self { positions, cursor } = self;
        // A GPU uploads each layout once, so layers share them.
        let layouts: Vec<[OnceCell<Layout>; 2]> =
            stack.rotaries.iter().map(|_| Default::default()).collect();
        while let Some(stage) = cursor.stage {
            let stacked = &stack.layers[cursor.layer];
            let is_finished = if stage == Stage::Mix {
                let (rotary, reads_only) = (stacked.rotary, cursor.has_reads_only());
                let layout = layouts[rotary][usize::from(reads_only)]
                    .get_or_init(|| positions.layout(pass, &stack.rotaries, rotary, reads_only));
                cursor.mix(ops, stacked, layout, pools);
                true
            } else {
                cursor.compute_rows(ops, stack, stage, pace.range_work)
            };
            if is_finished {
                observe(stage, &cursor.activations);
                cursor.leave(stage, stack, pass);
            }
            if (pace.is_due)() {
                break;
            }
        }
    }
}

/// The inputs of a pass's layouts, kept so that a stopped walk need not compute them again.
struct Positions {
    reads_only: OnceLock<Pass>,
    /// For each rotary schedule: the rotation of all rows, and that of only the rows that are read.
    rotations: Vec<[OnceLock<Rotation>; 2]>,
}

impl Positions {
    fn layout<'a>(
        &'a self,
        pass: &'a Pass,
        rotaries: &[Rotary],
        rotary: usize,
        reads_only: bool,
    ) -> Layout<'a> {
        let pass =
            if reads_only { self.reads_only.get_or_init(|| pass.reads_only()) } else { pass };
        let rotation = self.rotations[rotary][usize::from(reads_only)]
            .get_or_init(|| rotaries[rotary].rotation(pass.coordinates()));
        Layout::rotated(pass, rotation.clone())
    }
}

/// How far a walk has come.
struct Cursor {
    goal: Goal,
    layer: usize,
    /// The stage that comes next, or `None` at the goal.
    stage: Option<Stage>,
    activations: Activations,
    /// What [`Stage::Project`] leaves for [`Stage::Mix`].
    projected: Option<Tensor<2>>,
    /// The ranges of rows that the current stage has done: each one's output, and its residual
    /// stream if the stage adds to that.
    ranges: Vec<(Tensor<2>, Option<Tensor<2>>)>,
}

impl Cursor {
    /// Whether the activations that enter the current layer are only the rows that are read.
    fn has_reads_only(&self) -> bool {
        matches!(self.goal, Goal::ReadsFrom(layer) if layer < self.layer)
    }

    fn mix(&mut self, ops: &dyn Ops, stacked: &StackedLayer, layout: &Layout, pools: &mut Pools) {
        let [keys_only, narrows] =
            [Goal::KeysOf, Goal::ReadsFrom].map(|goal| self.goal == goal(self.layer));
        let rows = if keys_only || narrows { Rows::Read } else { Rows::All };
        let Activations { hidden, input, per_layer } = &mut self.activations;
        let projected = self.projected.take().expect("a layer projects before it mixes");
        let mixed = pools.with(stacked.pool_owner, |pool| {
            stacked.layer.mix(ops, input.clone(), projected, pool, layout, rows)
        });
        if !keys_only {
            *input = mixed;
        }
        if narrows && layout.has_reads() {
            *per_layer = per_layer.take().map(|all| ops.select_reads(all, layout));
            *hidden = ops.select_reads(hidden.clone(), layout);
        }
    }

    /// Runs a row-by-row `stage` on the next range of rows. Returns whether that was the last.
    fn compute_rows(
        &mut self,
        ops: &dyn Ops,
        stack: &Stack,
        stage: Stage,
        range_work: Option<u64>,
    ) -> bool {
        let layer = &*stack.layers[self.layer].layer;
        let Activations { hidden, input, per_layer } = &mut self.activations;
        let count = input.dims()[0];
        let first = self.ranges.iter().map(|(output, _)| output.dims()[0]).sum();
        let rows = next_range(first..count, layer, stage, range_work);
        let own = |x: &Tensor<2>| {
            if rows.len() == count { x.clone() } else { host::rows(x, rows.clone()) }
        };
        let added = |Stream { hidden, normed }| (normed, Some(hidden));
        self.ranges.push(match stage {
            Stage::Project => (layer.project(ops, own(input)), None),
            Stage::Mix => unreachable!("tokens are mixed all at once"),
            Stage::AddMixed => added(layer.add_mixed(ops, own(input), own(hidden))),
            Stage::Gate => (layer.gate(ops, own(input)), None),
            Stage::AddGated => {
                let (per_layer, next_norm) =
                    (per_layer.as_ref().map(own), stack.norm_before(self.layer + 1));
                added(layer.add_gated(ops, own(input), own(hidden), per_layer, next_norm))
            }
        });
        if rows.end < count {
            return false;
        }

        let (outputs, streams): (Vec<_>, Vec<_>) = self.ranges.drain(..).unzip();
        if let Some(streams) = streams.into_iter().collect() {
            *hidden = joined(streams);
        }
        match stage {
            Stage::Project => self.projected = Some(joined(outputs)),
            _ => *input = joined(outputs),
        }
        true
    }

    /// Moves on from the finished `stage`.
    fn leave(&mut self, stage: Stage, stack: &Stack, pass: &Pass) {
        self.stage = match stage {
            Stage::Project => Some(Stage::Mix),
            Stage::Mix if self.goal == Goal::KeysOf(self.layer) => None,
            Stage::Mix if self.goal == Goal::ReadsFrom(self.layer) && pass.reads.is_empty() => None,
            Stage::Mix => Some(Stage::AddMixed),
            Stage::AddMixed => Some(Stage::Gate),
            Stage::Gate => Some(Stage::AddGated),
            Stage::AddGated => {
                self.layer += 1;
                (self.layer < stack.layers.len()).then_some(Stage::Project)
            }
        };
    }
}

/// The first of the even ranges that the rows `left` are cut into, each of about `range_work`.
fn next_range(
    left: Range<usize>,
    layer: &dyn Layer,
    stage: Stage,
    range_work: Option<u64>,
) -> Range<usize> {
    let Some(range_work) = range_work else { return left };
    let matrices = layer.matrices(stage);
    if !matrices.iter().all(|matrix| matrix.is_quantized()) {
        return left;
    }
    let work = left.len() as u64 * matrices.iter().map(|matrix| matrix.weights()).sum::<u64>();
    let most = (left.len() / MIN_RANGE_ROWS).max(1);
    let ranges = work.div_ceil(range_work.max(1)).clamp(1, most as u64) as usize;
    left.start..left.end.min(left.start + left.len().div_ceil(ranges).next_multiple_of(TILE_ROWS))
}

fn joined(mut ranges: Vec<Tensor<2>>) -> Tensor<2> {
    if ranges.len() == 1 { ranges.remove(0) } else { host::concat(&ranges) }
}
