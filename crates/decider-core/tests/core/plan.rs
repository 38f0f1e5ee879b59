//! Plans run on a stand-in for the model whose every state is the list of tokens that it has seen,
//! so any wrong row, slot or order shows exactly.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use decider_core::plan::{CacheLimits, History, Pass, Schedule, StateCache, StatePlace, TokenTree};
use decider_core::{PromptGroup, QuestionTokens};
use proptest::collection::vec;
use proptest::prelude::*;

type Path = Vec<u32>;

#[derive(Default)]
struct Pools {
    keys: HashMap<u32, Path>,
    slots: HashMap<u32, Path>,
}

impl Pools {
    /// The path of each token of `pass`, after checking that attention and convolution see it too.
    fn run(&mut self, pass: &Pass) -> Vec<Path> {
        let before = self.slots.clone();
        let (mut paths, mut state, mut scratch) = (Vec::<Path>::new(), Path::new(), HashMap::new());
        for span in &pass.spans {
            state = match span.load {
                StatePlace::Nowhere => Path::new(),
                StatePlace::Carried => state,
                StatePlace::Scratch(slot) => Path::clone(&scratch[&slot]),
                StatePlace::Slot(slot) => self.slots[&slot].clone(),
            };
            assert_eq!(
                (span.position as usize, span.rows.start as usize),
                (state.len(), paths.len())
            );
            for (row, key) in span.rows.clone().zip(span.first_key()..) {
                state.push(pass.tokens[row as usize]);
                paths.push(state.clone());
                self.keys.insert(key, state.clone());
            }
            match span.store {
                StatePlace::Scratch(slot) => drop(scratch.insert(slot, state.clone())),
                StatePlace::Slot(slot) => drop(self.slots.insert(slot, state.clone())),
                StatePlace::Nowhere | StatePlace::Carried => {}
            }
        }
        for span in &pass.spans {
            let path = &paths[span.rows.end as usize - 1];
            let seen: Vec<&[u32]> =
                span.keys.iter().cloned().flatten().map(|key| self.keys[&key].as_slice()).collect();
            assert_eq!(seen, (1..=path.len()).map(|length| &path[..length]).collect::<Vec<_>>());
        }
        for (path, history) in paths.iter().zip(&pass.history) {
            for (back, place) in (1..=3).rev().zip(history) {
                let found = match *place {
                    History::Zero => &[],
                    History::Row(row) => paths[row as usize].as_slice(),
                    History::Slot { slot, index } => {
                        assert!(pass.spans.iter().all(|span| span.store != StatePlace::Slot(slot)));
                        &before[&slot][..before[&slot].len().saturating_sub(2 - index as usize)]
                    }
                };
                assert_eq!(found, &path[..path.len().saturating_sub(back)]);
            }
        }
        paths
    }

    /// Runs up to `passes` passes, and checks the reads if that was all of them. Returns the tokens computed.
    fn answer(
        &mut self,
        groups: &[PromptGroup],
        cache: &mut StateCache,
        size: usize,
        passes: usize,
    ) -> usize {
        let mut schedule =
            Schedule::new(TokenTree::new(groups, cache), NonZeroUsize::new(size).unwrap());
        let (mut reads, mut tokens) = (HashMap::new(), 0);
        for _ in 0..passes {
            let Some(pass) = schedule.next_pass(cache) else { break };
            assert!(pass.tokens.len() <= size && pass.scratch_slots() <= 7);
            let paths = self.run(&pass);
            reads.extend(pass.reads.iter().map(|read| (read.id, paths[read.row as usize].clone())));
            tokens += pass.tokens.len();
        }
        if schedule.is_done() {
            let questions = groups
                .iter()
                .flat_map(|group| group.questions.iter().map(move |question| (group, question)));
            for ((group, question), planned) in questions.zip(schedule.tree().questions()) {
                let upto = |index: usize| [&group.state, &question.ids[..=index]].concat();
                assert_eq!(reads[&planned.answer], upto(question.ids.len() - 1));
                let options: Vec<_> =
                    planned.options.iter().map(|read| reads[read].clone()).collect();
                assert_eq!(
                    options,
                    question.options.iter().map(|&index| upto(index)).collect::<Vec<_>>()
                );
            }
        }
        tokens
    }
}

fn group(
    state: impl IntoIterator<Item = u32>,
    questions: impl IntoIterator<Item = Path>,
) -> PromptGroup {
    let question = |ids: Path| QuestionTokens { options: vec![0, ids.len() / 2], ids };
    PromptGroup {
        state: state.into_iter().collect(),
        questions: questions.into_iter().map(question).collect(),
    }
}

/// Two token values and few states, so that prompts often begin alike and states recur.
fn groups() -> impl Strategy<Value = Vec<PromptGroup>> {
    let state = (prop_oneof![0..3_usize, 15..19_usize], vec(0..2_u32, 1..3));
    let one = (state, vec(vec(0..2_u32, 1..9), 1..7))
        .prop_map(|((padding, end), questions)| group([vec![7; padding], end].concat(), questions));
    vec(one, 1..6)
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_token_sees_exactly_its_own_path(
        jobs in vec((groups(), 1..40_usize, prop_oneof![3 => Just(usize::MAX), 1 => 0..4_usize]), 1..8),
        states in 0..5_usize,
        tokens in 0..80_usize,
    ) {
        let (mut pools, mut cache) = (Pools::default(), StateCache::new(CacheLimits { states, tokens }));
        for (groups, size, passes) in jobs {
            pools.answer(&groups, &mut cache, size, passes);
            prop_assert!(cache.held().states <= states && cache.held().tokens <= tokens);
        }
        // The cache, the longest path and one pass; a slot for each level of the tree, twice.
        prop_assert!(pools.keys.len() <= tokens + 28 + 40 && pools.slots.len() <= states + 14);
    }
}

#[test]
fn common_tokens_are_computed_once() {
    let questions = || (0..5).map(|n| (100..120).chain([200 + n, 1, 2]).collect());
    let groups = [group(0..30, questions()), group((0..3).chain(50..60), questions())];
    let computed = Pools::default().answer(&groups, &mut StateCache::default(), 512, usize::MAX);
    assert_eq!(computed, 3 + 27 + 10 + 2 * (20 + 5 * 3));
}

#[test]
fn the_least_recently_used_state_leaves_the_cache() {
    let (mut pools, mut cache) =
        (Pools::default(), StateCache::new(CacheLimits { states: 2, tokens: 1000 }));
    let mut ask = |first: u32| {
        pools.answer(&[group(first..first + 20, [vec![1, 2]])], &mut cache, 512, usize::MAX)
    };
    assert_eq!([100, 200, 100, 300, 100, 200].map(&mut ask), [22, 22, 2, 22, 2, 22]);
}

#[test]
fn a_long_prompt_needs_two_slots() {
    let mut pools = Pools::default();
    assert_eq!(
        pools.answer(&[group(0..300, [vec![1, 2]])], &mut StateCache::default(), 16, usize::MAX),
        302
    );
    assert_eq!((pools.slots.len(), pools.keys.len()), (2, 302));
}
