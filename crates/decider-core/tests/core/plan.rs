//! Plans run on a stand-in for the model whose every state is the list of tokens that it has seen,
//! so any wrong row, slot or order shows exactly.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use decider_core::plan::{
    CacheLimits, History, Mask, Pass, Schedule, Span, StateCache, StatePlace, TokenTree,
};
use decider_core::{Picture, PlacedImage, PromptGroup, QuestionTokens};
use proptest::collection::vec;
use proptest::prelude::*;

type Path = Vec<u32>;

const PLACEHOLDER: u32 = 9;

/// Two pictures of 1 × 1 tokens, and one of 3 × 2.
static PICTURES: LazyLock<[Arc<Picture>; 3]> = LazyLock::new(|| {
    let settings = crate::image_settings(1);
    ["rgb.png", "l.png", "64x96.png"]
        .map(|name| Arc::new(Picture::new(&crate::image(name), &settings).unwrap()))
});

/// The token at `position` as the model reads it: a placeholder is the picture that it stands for.
fn embedded(id: u32, position: usize, images: &[PlacedImage]) -> u32 {
    let covers = |image: &&PlacedImage| {
        (image.start..image.start + image.picture.tokens()).contains(&(position as u32))
    };
    images.iter().find(covers).map_or(id, |image| 1000 + u32::from(image.picture.hash()[0]))
}

fn state_of(group: &PromptGroup) -> Path {
    group.state.iter().enumerate().map(|(at, &id)| embedded(id, at, &group.images)).collect()
}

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
                state.push(embedded(pass.tokens[row as usize], state.len(), &span.images));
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
        let mut schedule = Schedule::new(
            TokenTree::new(groups, Mask::Causal, cache),
            NonZeroUsize::new(size).unwrap(),
        );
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
                let upto = |index: usize| [&state_of(group), &question.ids[..=index]].concat();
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
    PromptGroup::new(state.into_iter().collect(), questions.into_iter().map(question).collect())
}

/// Appends the placeholders of one of the [`PICTURES`] and a token of text to the state.
fn with_picture(mut group: PromptGroup, index: usize) -> PromptGroup {
    let (start, picture) = (group.state.len() as u32, Arc::clone(&PICTURES[index]));
    group.state.extend((0..picture.tokens()).map(|_| PLACEHOLDER).chain([0]));
    group.images.push(PlacedImage { start, picture });
    group
}

/// The stand-in under a bidirectional mask. A key holds its token, and the ids that the token saw.
#[derive(Default)]
struct Keys(HashMap<u32, (u32, Path)>);

impl Keys {
    /// As [`Pools::answer`], with each pass in slices of `size`.
    fn answer(
        &mut self,
        groups: &[PromptGroup],
        cache: &mut StateCache,
        size: usize,
        passes: usize,
    ) -> usize {
        let tree = TokenTree::new(groups, Mask::PrefixBidirectional, cache);
        let mut schedule = Schedule::new(tree, NonZeroUsize::new(size).unwrap());
        let (mut reads, mut tokens) = (HashMap::new(), 0);
        for _ in 0..passes {
            let Some(pass) = schedule.next_pass(cache) else { break };
            tokens += pass.tokens.len();
            let slices = pass.slices(size);
            assert!(slices.iter().all(|slice| slice.tokens.len() <= size));
            // Two layers: ids must be in place before anything can see them.
            for layer in 0..2 {
                for (slice, span) in slices
                    .iter()
                    .flat_map(|slice| slice.spans.iter().map(move |span| (slice, span)))
                {
                    for ((row, key), at) in
                        span.rows.clone().zip(span.first_key()..).zip(span.position..)
                    {
                        let seen = (layer == 1).then(|| {
                            self.seen(slice, span, at).into_iter().map(|(id, _)| id).collect()
                        });
                        let id = embedded(slice.tokens[row as usize], at as usize, &span.images);
                        self.0.insert(key, (id, seen.unwrap_or_default()));
                    }
                }
            }
            for only in slices.iter().map(Pass::reads_only) {
                for (read, span) in only.reads.iter().zip(&only.spans) {
                    assert_eq!(span.rows, read.row..read.row + 1);
                    reads.insert(
                        read.id,
                        (span.position as usize, self.seen(&only, span, span.position)),
                    );
                }
            }
        }
        if schedule.is_done() {
            let questions = groups
                .iter()
                .flat_map(|group| group.questions.iter().map(move |question| (group, question)));
            for ((group, question), planned) in questions.zip(schedule.tree().questions()) {
                let state = state_of(group);
                let whole = [&state[..], &question.ids].concat();
                let keys = state.iter().map(|&id| (id, state.clone()));
                let keys = keys.chain(question.ids.iter().map(|&id| (id, whole.clone())));
                assert_eq!(reads[&planned.answer], (whole.len() - 1, keys.collect()));
            }
        }
        tokens
    }

    fn seen(&self, pass: &Pass, span: &Span, position: u32) -> Vec<(u32, Path)> {
        let path: Vec<u32> = span.keys.iter().cloned().flatten().collect();
        path[pass.visible(span, position, Some(2))].iter().map(|key| self.0[key].clone()).collect()
    }
}

/// Requests with the size of their passes, and how many of those run before they are given up.
fn jobs() -> impl Strategy<Value = Vec<(Vec<PromptGroup>, usize, usize)>> {
    vec((groups(), 1..40_usize, prop_oneof![3 => Just(usize::MAX), 1 => 0..4_usize]), 1..8)
}

/// Two token values and few states, so that prompts often begin alike and states recur.
fn groups() -> impl Strategy<Value = Vec<PromptGroup>> {
    let state = (prop_oneof![0..3_usize, 15..19_usize], vec(0..2_u32, 1..3));
    let picture = proptest::option::weighted(0.3, 0..2_usize);
    let one = (state, vec(vec(0..2_u32, 1..9), 1..7), picture).prop_map(
        |((padding, end), questions, picture)| {
            picture
                .into_iter()
                .fold(group([vec![7; padding], end].concat(), questions), with_picture)
        },
    );
    vec(one, 1..6)
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_token_sees_exactly_its_own_path(jobs in jobs(), states in 0..5_usize, tokens in 0..80_usize) {
        let (mut pools, mut cache) = (Pools::default(), StateCache::new(CacheLimits { states, tokens }));
        for (groups, size, passes) in jobs {
            pools.answer(&groups, &mut cache, size, passes);
            prop_assert!(cache.held().states <= states && cache.held().tokens <= tokens);
        }
        // The pools need rows for the cache, the longest path and one pass, and two slots a tree
        // level.
        prop_assert!(pools.keys.len() <= tokens + 30 + 40 && pools.slots.len() <= states + 14);
    }

    #[test]
    fn a_state_sees_itself_and_a_question_its_prompt(jobs in jobs(), states in 0..5_usize, tokens in 0..80_usize) {
        let (mut keys, mut cache) = (Keys::default(), StateCache::new(CacheLimits { states, tokens }));
        for (groups, size, passes) in jobs {
            keys.answer(&groups, &mut cache, size, passes);
        }
        // The pools need rows for the cache, the longest state and one pass.
        prop_assert!(keys.0.len() <= tokens + 22 + 40);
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

#[test]
fn a_bidirectional_state_is_reused_only_whole() {
    let (mut keys, mut cache) =
        (Keys::default(), StateCache::new(CacheLimits { states: 4, tokens: 1000 }));
    // Questions that begin alike share nothing. Equal questions are merged.
    let asked = |length| group(0..length, [vec![1, 2, 3], vec![1, 2], vec![1, 2, 3]]);
    let mut ask = |groups: &[PromptGroup]| keys.answer(groups, &mut cache, 8, usize::MAX);
    assert_eq!(ask(&[asked(20), asked(21), asked(20)]), 20 + 21 + 2 * 5);
    assert_eq!([20, 22, 19, 21].map(|length| ask(&[asked(length)])), [5, 27, 24, 5]);
}

#[test]
fn a_state_with_other_pixels_is_another_state() {
    let (mut pools, mut cache) =
        (Pools::default(), StateCache::new(CacheLimits { states: 4, tokens: 1000 }));
    let typed = group((0..20).chain([PLACEHOLDER, 0]), [vec![1, 2]]);
    let [first, second] = [0, 1].map(|index| with_picture(group(0..20, [vec![1, 2]]), index));
    assert!(first.state == second.state && first.state == typed.state);
    let mut ask = |group: &PromptGroup| {
        pools.answer(std::slice::from_ref(group), &mut cache, 512, usize::MAX)
    };
    assert_eq!([&first, &second, &typed, &first, &second].map(&mut ask), [24, 24, 24, 2, 2]);
}

#[test]
fn a_picture_spreads_over_three_axes_and_the_text_resumes_after_its_longer_side() {
    let group = [2, 0, 2].into_iter().fold(group(0..10, [vec![1, 2]]), with_picture);
    let text = |positions: std::ops::Range<u32>| positions.map(|at| [at; 3]).collect::<Vec<_>>();
    let grid = |at: u32| {
        [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]].map(|[y, x]| [at, at + y, at + x]).to_vec()
    };
    // The picture of one token, at 14, lies as text would.
    let expected = [text(0..10), grid(10), text(13..16), grid(16), text(19..22)].concat();
    for size in [512, 4] {
        let mut cache = StateCache::new(CacheLimits { states: 1, tokens: 100 });
        // The second time, the state is in the cache.
        for first in [0, group.state.len()] {
            let tree = TokenTree::new([&group], Mask::Causal, &mut cache);
            let mut schedule = Schedule::new(tree, NonZeroUsize::new(size).unwrap());
            let slices = std::iter::from_fn(|| schedule.next_pass(&mut cache))
                .flat_map(|pass| pass.slices(3));
            let found: Vec<_> =
                slices.flat_map(|pass| pass.coordinates().collect::<Vec<_>>()).collect();
            assert_eq!(found, expected[first..]);
        }
    }
}
