//! Passes for the operations that follow a token's path.

use std::num::NonZeroUsize;

use decider_core::plan::{Mask, Pass, Schedule, StateCache, TokenTree};
use decider_core::{PromptGroup, QuestionTokens};

pub fn group(state: impl Iterator<Item = u32>, questions: &[&[u32]]) -> PromptGroup {
    let question = |ids: &&[u32]| QuestionTokens { ids: ids.to_vec(), options: vec![0] };
    PromptGroup::new(state.collect(), questions.iter().map(question).collect())
}

pub fn passes(groups: &[PromptGroup], mask: Mask, size: usize) -> Vec<Pass> {
    let mut cache = StateCache::default();
    let tree = TokenTree::new(groups, mask, &mut cache);
    let mut schedule = Schedule::new(tree, NonZeroUsize::new(size).unwrap());
    std::iter::from_fn(|| schedule.next_pass(&mut cache)).collect()
}

/// Nested forks, runs shorter than the convolution, and a path that ends just past 64 keys.
pub fn tree(mask: Mask, size: usize) -> Vec<Pass> {
    let questions: [&[u32]; 5] = [&[1, 2, 3, 4, 5], &[1, 2, 9], &[1, 8, 8, 8], &[1], &[7, 7]];
    let groups =
        [group(0..62, &questions), group([0, 50].into_iter(), &questions), group(90..91, &[&[3]])];
    passes(&groups, mask, size)
}

pub fn full_window() -> Vec<Pass> {
    passes(&[group(0..4090, &[&[1, 2, 3], &[1, 5, 6]])], Mask::Causal, 512)
}
