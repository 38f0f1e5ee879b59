//! The token tree of a sentence encoder, whose readout needs the mean of each text's rows.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::tree::Parent;
use super::{Mask, TokenTree};
use crate::prompt::Sentences;
use crate::{OptionRole, PromptGroup};

/// In a pass, the bits of a token's id from this one up hold its type, which has an embedding too.
/// The type is 1 in a question, plus 2 if the token is repeated: in a text that is read alone, if it
/// occurs twice there, and in a question, if the window has it.
pub const TYPE_SHIFT: u32 = 30;

/// A question is answered only once it has been through every window. So a state of several windows
/// is read again for each round of questions with about this many tokens, and a long request has
/// answers to keep when the queue sets it aside.
const ROUND_TOKENS: usize = 512;

/// The distinct texts of some groups. All rows of a text are read under that text's number, so that
/// they can be averaged.
#[derive(Debug, Clone, Default)]
pub struct Texts {
    /// By number: how many tokens the text has.
    pub lengths: Vec<usize>,
    /// The token ids of the options, which are the texts with the lowest numbers.
    pub options: Vec<Vec<u32>>,
    /// Each question's texts, in the order of the groups.
    pub questions: Vec<QuestionTexts>,
}

/// The numbers of the texts that answer one question.
#[derive(Debug, Clone)]
pub struct QuestionTexts {
    /// For each window of the state: the window, and the question as read after that window.
    pub windows: Vec<[usize; 2]>,
    /// Each option, with what it stands for.
    pub options: Vec<(usize, OptionRole)>,
}

impl Texts {
    /// Plans `groups`. An option whose mean `is_known` gets a number and is not computed.
    pub fn plan<'a>(
        groups: impl IntoIterator<Item = &'a PromptGroup>,
        is_known: impl Fn(&[u32]) -> bool,
    ) -> (Self, TokenTree) {
        let mut options: IndexSet<Vec<u32>> = IndexSet::new();
        // By round and window, the questions that continue it.
        let mut asked: IndexMap<(usize, &[u32]), IndexSet<&[u32]>> = IndexMap::new();
        // Until all texts are counted, a window's entry holds its index in `asked` and then the
        // question's index among that window's.
        let mut questions = Vec::new();
        for group in groups {
            let bare = group.sentences.is_none().then(|| Sentences::of_ids(group));
            let Some(sentences) = group.sentences.as_ref().or(bare.as_ref()) else { continue };
            let mut rest = group.state.as_slice();
            let windows = sentences.windows.iter().map_while(|&length| rest.split_off(..length));
            let (windows, mut tokens): (Vec<_>, _) = (windows.collect(), 0);
            for question in &group.questions {
                let round = if windows.len() > 1 { tokens / ROUND_TOKENS } else { 0 };
                tokens += question.ids.len();
                let ask = |&window: &&'a [u32]| {
                    let entry = asked.entry((round, window));
                    [entry.index(), entry.or_default().insert_full(&question.ids).0]
                };
                let windows = windows.iter().map(ask).collect();
                let own = question.options.iter().filter_map(|&index| sentences.options.get(index));
                let own = own.map(|(ids, role)| (options.insert_full(ids.clone()).0, *role));
                questions.push(QuestionTexts { windows, options: own.collect() });
            }
        }

        let (mut tree, mut lengths) = (TokenTree::empty(Mask::PrefixBidirectional), Vec::new());
        for ids in &options {
            if !is_known(ids) {
                tree.push_read_whole(Parent::None, &typed(ids, &counts(ids), false), lengths.len());
            }
            lengths.push(ids.len());
        }
        let mut window_numbers = Vec::new();
        for ((_, window), questions) in &asked {
            window_numbers.push(lengths.len());
            let counts = counts(window);
            let run =
                tree.push_read_whole(Parent::None, &typed(window, &counts, false), lengths.len());
            lengths.push(window.len());
            for ids in questions {
                tree.push_read_whole(Parent::Run(run), &typed(ids, &counts, true), lengths.len());
                lengths.push(ids.len());
            }
        }
        for [window, question] in questions.iter_mut().flat_map(|texts| &mut texts.windows) {
            *window = window_numbers[*window];
            *question += *window + 1;
        }
        (Self { lengths, options: options.into_iter().collect(), questions }, tree)
    }
}

fn counts(ids: &[u32]) -> HashMap<u32, u32> {
    let mut counts = HashMap::new();
    ids.iter().for_each(|&id| *counts.entry(id).or_default() += 1);
    counts
}

/// `ids` with their token types in the top bits. `counts` says how often each token occurs in the
/// text itself, or for a question, in the window before it.
fn typed(ids: &[u32], counts: &HashMap<u32, u32>, is_question: bool) -> Vec<u32> {
    let asks = u32::from(is_question);
    let is_repeated = |id| counts.get(id).is_some_and(|count| count + asks > 1);
    ids.iter().map(|id| id | (asks + 2 * u32::from(is_repeated(id))) << TYPE_SHIFT).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::QuestionTokens;

    /// A state of so many tokens, and three different questions of 300.
    fn plan(state: u32) -> (Texts, TokenTree) {
        let question = |id| QuestionTokens { ids: vec![id; 300], options: vec![0] };
        let group = PromptGroup::new((0..state).collect(), (1..=3).map(question).collect());
        Texts::plan([&group], |_| true)
    }

    #[test]
    fn only_a_state_of_several_windows_is_read_again_for_later_questions() {
        assert_eq!(plan(128).1.tokens(), 128 + 900);
        let (texts, tree) = plan(200);
        assert_eq!(tree.tokens(), 2 * 200 + 2 * 900);
        // After the one option come 2 · 3 texts for the first two questions, and 2 · 2 for the third.
        let numbers: Vec<_> = texts.questions.into_iter().map(|own| own.windows).collect();
        assert_eq!(numbers, [[[1, 2], [4, 5]], [[1, 3], [4, 6]], [[7, 8], [9, 10]]]);
    }

    #[test]
    fn a_token_is_repeated_if_its_window_has_it_elsewhere() {
        let types = |ids: Vec<u32>| ids.iter().map(|id| id >> TYPE_SHIFT).collect::<Vec<_>>();
        let window = [5, 6, 5];
        assert_eq!(types(typed(&window, &counts(&window), false)), [2, 0, 2]);
        assert_eq!(types(typed(&[6, 7, 7], &counts(&window), true)), [3, 1, 1]);
    }
}
