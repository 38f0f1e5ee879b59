//! Merges prompts that begin alike into a tree of runs.

use std::sync::Arc;

use indexmap::IndexMap;

use super::cache::{Anchor, StateKey};
use super::{Mask, StateCache};
use crate::{PlacedImage, PromptGroup, QuestionTokens};

/// How deep the tree may branch among states, and among a state's questions. Each fork on a path
/// holds a recurrent state, so depth costs memory. Below these levels no prefix is shared.
const STATE_LEVELS: usize = 3;
const QUESTION_LEVELS: usize = 4;
/// With one level, only paths that are equal throughout are merged.
const WHOLE: usize = 1;

/// Token runs in depth-first order.
#[derive(Debug)]
pub struct TokenTree {
    pub(super) runs: Vec<Run>,
    pub(super) mask: Mask,
    questions: Vec<QuestionReads>,
    reads: usize,
}

/// The rows that answer one question, as numbers of [`Read`](super::Read)s.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct QuestionReads {
    /// The last token of each option.
    pub options: Vec<usize>,
    /// The last token of the question.
    pub answer: usize,
}

#[derive(Debug)]
pub(super) struct Run {
    pub parent: Parent,
    pub tokens: Vec<u32>,
    /// The images of the state that the run belongs to.
    pub images: Arc<[PlacedImage]>,
    pub last_child: Option<usize>,
    /// For each offset in `tokens` whose row is read, the id of that read.
    pub reads: IndexMap<usize, usize>,
    /// The state that ends with this run, if it is to be cached.
    pub keep: Option<StateKey>,
}

#[derive(Debug, Clone)]
pub(super) enum Parent {
    None,
    Run(usize),
    Cached(Anchor),
}

/// Questions with their numbers in the order given.
type Questions<'a> = Vec<(usize, &'a QuestionTokens)>;

impl TokenTree {
    /// The tree of `groups`. States found in `cache` are not computed again, and room is made
    /// there for new ones. Every state and question has at least one token.
    pub fn new<'a>(
        groups: impl IntoIterator<Item = &'a PromptGroup>,
        mask: Mask,
        cache: &mut StateCache,
    ) -> Self {
        let mut by_state: IndexMap<StateKey, (&PromptGroup, Questions)> = IndexMap::new();
        let mut count = 0;
        for group in groups {
            let entry = by_state.entry(StateKey::of(group)).or_insert((group, Vec::new()));
            entry.1.extend((count..).zip(&group.questions));
            count += group.questions.len();
        }
        let questions = vec![QuestionReads::default(); count];
        let mut tree = Self { questions, ..Self::empty(mask) };

        let (mut fresh, mut in_use) = (Vec::new(), 0);
        for (key, (group, questions)) in by_state {
            let Some(anchor) = cache.touch(&key) else {
                fresh.push((key, group, questions));
                continue;
            };
            in_use += 1;
            let first = tree.runs.len();
            tree.add_questions(Parent::Cached(anchor), questions);
            tree.show_images(first, group);
        }
        let admitted = cache.admit(fresh.iter().map(|(key, ..)| key.len()), in_use);
        let mut ended = |tree: &mut Self, run: usize, _, (keep, questions)| {
            tree.runs[run].keep = keep;
            tree.add_questions(Parent::Run(run), questions);
        };
        let mut mergeable = Vec::new();
        for ((key, group, questions), admitted) in fresh.into_iter().zip(admitted) {
            let path = (group.state.as_slice(), (admitted.then_some(key), questions));
            if mask == Mask::Causal && group.images.is_empty() {
                mergeable.push(path);
            } else {
                let first = tree.runs.len();
                tree.grow(Parent::None, vec![path], 0, WHOLE, &mut ended);
                tree.show_images(first, group);
            }
        }
        tree.grow(Parent::None, mergeable, 0, STATE_LEVELS, &mut ended);
        tree
    }

    pub(super) fn empty(mask: Mask) -> Self {
        Self { runs: Vec::new(), mask, questions: Vec::new(), reads: 0 }
    }

    /// Adds a run, all of whose rows are read under the one number `id`.
    pub(super) fn push_read_whole(&mut self, parent: Parent, tokens: &[u32], id: usize) -> usize {
        let run = self.push(parent, tokens);
        self.runs[run].reads = (0..tokens.len()).map(|offset| (offset, id)).collect();
        self.reads = self.reads.max(id + 1);
        run
    }

    /// The reads of every question, in the order of the groups.
    pub fn questions(&self) -> &[QuestionReads] {
        &self.questions
    }

    /// How many distinct rows are read.
    pub fn reads(&self) -> usize {
        self.reads
    }

    /// How many tokens will be computed.
    pub fn tokens(&self) -> usize {
        self.runs.iter().map(|run| run.tokens.len()).sum()
    }

    /// Attaches the images of `group` to run number `first` and every later run.
    fn show_images(&mut self, first: usize, group: &PromptGroup) {
        let images: Arc<[PlacedImage]> = group.images.as_slice().into();
        self.runs[first..].iter_mut().for_each(|run| run.images = Arc::clone(&images));
    }

    fn add_questions(&mut self, parent: Parent, questions: Questions) {
        let paths = questions.into_iter().map(|entry| (entry.1.ids.as_slice(), entry)).collect();
        let levels = if self.mask == Mask::Causal { QUESTION_LEVELS } else { WHOLE };
        self.grow(parent, paths, 0, levels, &mut |tree, run, ids, (number, question)| {
            tree.questions[number] = QuestionReads {
                options: question
                    .options
                    .iter()
                    .map(|index| tree.read(run, ids.len() - index))
                    .collect(),
                answer: tree.read(run, 1),
            };
        });
    }

    /// Adds runs under `parent` for `paths`, whose first `done` tokens are in the tree already,
    /// and calls `ended` with the run where each path ends.
    fn grow<'a, T>(
        &mut self,
        parent: Parent,
        paths: Vec<(&'a [u32], T)>,
        done: usize,
        levels: usize,
        ended: &mut impl FnMut(&mut Self, usize, &'a [u32], T),
    ) {
        let mut branches: IndexMap<&[u32], Vec<(&[u32], T)>> = IndexMap::new();
        for (ids, payload) in paths {
            let key = if levels > 1 { &ids[done..=done] } else { &ids[done..] };
            branches.entry(key).or_default().push((ids, payload));
        }
        for branch in branches.into_values() {
            let first = &branch[0].0[done..];
            let agreement =
                |ids: &[u32]| first.iter().zip(&ids[done..]).take_while(|(a, b)| a == b).count();
            let shared = branch.iter().map(|(ids, _)| agreement(ids)).min().unwrap_or(0);
            let run = self.push(parent.clone(), &first[..shared]);
            let mut longer = Vec::new();
            for (ids, payload) in branch {
                if ids.len() == done + shared {
                    ended(self, run, ids, payload);
                } else {
                    longer.push((ids, payload));
                }
            }
            self.grow(Parent::Run(run), longer, done + shared, levels - 1, ended);
        }
    }

    fn push(&mut self, parent: Parent, tokens: &[u32]) -> usize {
        let index = self.runs.len();
        if let Parent::Run(parent) = parent {
            self.runs[parent].last_child = Some(index);
        }
        let tokens = tokens.to_vec();
        self.runs.push(Run {
            parent,
            tokens,
            images: Arc::default(),
            last_child: None,
            reads: IndexMap::new(),
            keep: None,
        });
        index
    }

    /// The read number of the token `back` places before the end of `run`, on its path.
    fn read(&mut self, mut run: usize, mut back: usize) -> usize {
        while let (true, &Parent::Run(parent)) =
            (back > self.runs[run].tokens.len(), &self.runs[run].parent)
        {
            back -= self.runs[run].tokens.len();
            run = parent;
        }
        let run = &mut self.runs[run];
        let id = *run.reads.entry(run.tokens.len() - back).or_insert(self.reads);
        self.reads = self.reads.max(id + 1);
        id
    }
}
