//! Fits of an imagined model, whose features are seeded noise with or without a trace of the label.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use decider_core::{Question, most_probable, softmax};

use super::*;

const OPTIONS: [&str; 3] = ["a", "b", "c"];
const WIDTH: usize = 48;

/// The features hold `signal` in the place of `label`. The logits are `own`.
fn reading(seed: u64, label: usize, signal: f32, own: [f32; 3]) -> Reading {
    let mut random = fastrand::Rng::with_seed(seed);
    let feature = |index| random.f32() - 0.5 + if index == label { signal } else { 0.0 };
    Reading::new(own.into(), vec![(0..WIDTH).map(feature).collect()])
}

fn fit(rows: impl IntoIterator<Item = (String, Label, Reading)>) -> Fitted {
    let file = QuestionFile::new([("q".to_owned(), Question::choice("Which?", OPTIONS))]).unwrap();
    let split =
        |(text, label, reading): (String, Label, _)| (Example::new(text, [("q", label)]), reading);
    let (examples, readings): (Vec<_>, Vec<_>) = rows.into_iter().map(split).unzip();
    learn(Course::new(&file, examples).unwrap(), readings)
}

fn learn(mut course: Course, readings: Vec<Reading>) -> Fitted {
    for (index, reading) in readings.into_iter().enumerate() {
        course.add(index, vec![reading], false);
    }
    let model = FittedModel { id: "abc".into(), name: "imagined".into(), quant: "f32".into() };
    let learning = pin!(course.learn(model, |_| std::future::ready(())));
    let Poll::Ready(fitted) = learning.poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("no pause waits")
    };
    fitted.unwrap()
}

/// Rows whose labels go through the first `classes` options in turn, from a model with no opinion.
fn rows(count: usize, classes: usize, signal: f32) -> Vec<(String, Label, Reading)> {
    let row = |index: usize| {
        let label = index % classes;
        (
            format!("text {index}"),
            Label::Index(label),
            reading(index as u64, label, signal, [0.0; 3]),
        )
    };
    (0..count).map(row).collect()
}

fn accuracies(fitted: &Fitted) -> [f64; 2] {
    let report = &fitted.report.questions[0];
    [report.before, report.after].map(|figures| figures.accuracy.unwrap().value)
}

#[test]
fn a_clear_signal_is_learned_and_its_file_is_right_about_new_rows() {
    let fitted = fit(rows(60, 3, 3.0));
    // Without an opinion the model gives the first option, which is a third of the labels.
    assert_eq!(accuracies(&fitted), [1.0 / 3.0, 1.0]);
    let stored = Fit::parse(fitted.fit.to_text().as_bytes()).unwrap();
    assert_eq!(stored, fitted.fit);
    assert!(!stored.to_text().contains("text 1"));
    for seed in 1000..1030 {
        let label = seed as usize % 3;
        let logits = stored.corrections()["q"].apply(&reading(seed, label, 3.0, [0.0; 3])).unwrap();
        assert!(softmax(&logits, 1.0)[label] > 0.9, "{logits:?}");
    }
}

/// With 48 features, 30 rows of noise can be learned by heart. A copy across a fold would show that.
#[test]
fn noise_is_left_alone_however_often_its_rows_are_repeated() {
    let shouted =
        rows(30, 3, 0.0).into_iter().map(|(text, a, b)| (text.to_uppercase() + "!", a, b));
    let repeated = (0..5).flat_map(|_| rows(30, 3, 0.0)).chain(shouted);
    let fitted = fit(repeated);
    let report = &fitted.report.questions[0];
    assert_eq!((report.verdict, report.rows), (Verdict::NoGain, 180));
    assert!(report.remarks.last().unwrap().starts_with("150 rows repeat"), "{report:?}");
    assert!(fitted.fit.corrections().is_empty());
    let is_right = |(index, answer): &(usize, &IndexMap<String, HonestAnswer>)| {
        most_probable(answer["q"].held_out.as_ref().unwrap()) == index % 3
    };
    assert!(fitted.answers.iter().enumerate().filter(is_right).count() < 110);
}

#[test]
fn the_order_of_the_rows_does_not_change_the_file() {
    assert_eq!(fit(rows(30, 3, 2.0)).fit, fit(rows(30, 3, 2.0).into_iter().rev()).fit);
}

#[test]
fn five_rows_or_one_label_leave_the_question_alone_and_say_why() {
    for (rows, verdict, words) in [
        (rows(5, 3, 3.0), Verdict::TooFewRows, "10 different labelled texts, and there are 5"),
        (rows(40, 1, 3.0), Verdict::OneLabel, "every row has the same label"),
    ] {
        let fitted = fit(rows);
        let report = &fitted.report.questions[0];
        assert!(report.verdict == verdict && report.remarks[0].contains(words), "{report:?}");
        assert!(fitted.fit.corrections().is_empty());
    }
}

/// The model gives `c` a third of each of 60 rows, and it is allowed one. With odds of ½ · e^shift,
/// that takes e^shift ≤ 2/59, so the first quarter step below ln(2/59) = −3.38.
#[test]
fn an_option_with_no_row_is_still_given_when_the_model_is_sure_of_it() {
    let fitted = fit(rows(60, 2, 3.0));
    assert_eq!(fitted.report.questions[0].untaught, ["c"]);
    let correction = &fitted.fit.corrections()["q"];
    assert_eq!(correction.untaught_shift, -3.5);
    let answer = |own| softmax(&correction.apply(&reading(99, 1, 3.0, own)).unwrap(), 1.0);
    let odds = (6.0_f64 - 3.5).exp() / 2.0;
    assert!((answer([0.0, 0.0, 6.0])[2] - odds / (1.0 + odds)).abs() < 1e-4);
    assert_eq!(most_probable(&answer([0.0; 3])), 1);
}

#[test]
fn another_models_answers_teach_its_doubt_too() {
    let soft = |(index, (text, _, reading)): (usize, (String, Label, Reading))| {
        let share = |option| if option == index % 3 { 0.7 } else { 0.15 };
        let named = (0..3).map(|option| (OPTIONS[option].to_owned(), share(option)));
        (text, Label::Probabilities(named.rev().collect()), reading)
    };
    let fitted = fit(rows(150, 3, 3.0).into_iter().enumerate().map(soft));
    assert_eq!(fitted.report.questions[0].after.agreement.unwrap().value, 1.0);
    let correction = &fitted.fit.corrections()["q"];
    let answer = softmax(&correction.apply(&reading(999, 2, 3.0, [0.0; 3])).unwrap(), 1.0);
    assert!(correction.distilled && (answer[2] - 0.7).abs() < 0.05, "{answer:?}");
}

#[test]
fn more_rows_are_asked_for_only_while_they_help() {
    let advice = |count, signal| fit(rows(count, 3, signal)).report.questions[0].more_rows;
    assert_eq!(advice(150, 0.5), MoreRows::Likely);
    assert_eq!(advice(150, 3.0), MoreRows::Unlikely);
    assert_eq!(advice(20, 0.0), MoreRows::Unknown);
}

#[test]
fn a_bad_label_names_its_example() {
    let file = QuestionFile::new([("q".to_owned(), Question::noul("Is it?"))]).unwrap();
    let partial = Label::Probabilities([("true".to_owned(), 1.0)].into());
    for (name, label, message) in [
        ("q", "maybe".into(), "examples.1: \"maybe\" is neither yes nor no for q"),
        ("r", true.into(), "examples.1: \"r\" is not one of the questions"),
        ("q", Label::Index(2), "examples.1: q has no option 2"),
        ("q", partial, "examples.1: the answer to q does not give a probability to each"),
        ("q", "".into(), "examples: none of them has a label"),
    ] {
        let examples = vec![Example::new("a", [("q", "?")]), Example::new("b", [(name, label)])];
        let refusal = Course::new(&file, examples).err().unwrap().to_string();
        assert!(refusal.starts_with(message), "{refusal}");
    }
}

/// The model favours `c` in every row. The sample lacks it, and has `b` only once.
#[test]
fn an_option_that_a_small_sample_lacks_is_no_proof_that_the_fit_helps() {
    let row = |index: usize| {
        let own = [2.0, 0.0, 4.0];
        (
            format!("text {index}"),
            Label::Index(usize::from(index == 0)),
            reading(index as u64, 0, 0.0, own),
        )
    };
    assert_eq!(fit((0..24).map(row)).report.questions[0].verdict, Verdict::NoGain);
}

/// A yes/no reading of a text of kind `kind`, whose log odds of yes are `odds`.
fn answered(seed: u64, kind: usize, odds: f32) -> Reading {
    Reading::new(vec![0.0, odds], reading(seed, kind, 4.0, [0.0; 3]).features)
}

/// One text of kind `wrong` is corrected to no. The anchors are of kinds 0 to 9, and all score `odds`.
fn refined(wrong: usize, odds: f32, change: impl FnOnce(&mut Refinement)) -> Fit {
    let file = QuestionFile::new([("q".to_owned(), Question::noul("Is it?"))]).unwrap();
    let mut refinement = Refinement::new((0..40).map(|index| format!("anchor {index}")));
    change(&mut refinement);
    let course = Course::new(&file, vec![Example::new("wrong", [("q", false)])]).unwrap();
    let anchors = (0..40).map(|index| answered(index, index as usize % 10, odds));
    let readings = [answered(99, wrong, odds)].into_iter().chain(anchors).collect();
    learn(course.refining(refinement).unwrap(), readings).fit
}

fn yes(fit: &Fit, kind: usize, odds: f32) -> f64 {
    softmax(&fit.corrections()["q"].apply(&answered(500, kind, odds)).unwrap(), 1.0)[1]
}

#[test]
fn one_correction_turns_texts_of_its_kind_and_no_others() {
    let fit = refined(20, 2.0, |_| ());
    assert!(yes(&fit, 20, 2.0) < 0.5 && yes(&fit, 3, 2.0) > 0.75 && yes(&fit, 30, 2.0) > 0.5);
}

/// The threshold's log odds are 4, so log odds of 6 lie as far above it as 2 do above even odds.
#[test]
fn a_refinement_is_the_same_around_any_threshold() {
    let threshold = 1.0 / (1.0 + (-4.0_f64).exp());
    let (plain, high) =
        (refined(20, 2.0, |_| ()), refined(20, 6.0, |own| own.threshold = threshold));
    assert!((yes(&plain, 20, 2.0) - yes(&high, 20, 2.0)).abs() < 0.01);
}

#[test]
fn a_refinement_keeps_what_the_earlier_fit_had_learned() {
    let first = refined(20, 2.0, |_| ());
    let second = refined(21, 2.0, |own| own.from = Some(first));
    assert!(
        yes(&second, 20, 2.0) < 0.5 && yes(&second, 21, 2.0) < 0.5 && yes(&second, 3, 2.0) > 0.7
    );
}

#[test]
fn a_refinement_names_what_it_cannot_take() {
    let refusal = |question: Question, label: &str, refinement: Refinement| {
        let file = QuestionFile::new([("q".to_owned(), question)]).unwrap();
        let course = Course::new(&file, vec![Example::new("a", [("q", label)])]).unwrap();
        course.refining(refinement).err().unwrap().to_string()
    };
    let (one, noul) = (Refinement::new(["b"]), || Question::noul("Is it?"));
    assert!(refusal(Question::choice("Which?", OPTIONS), "a", one.clone()).contains("only yes/no"));
    assert!(refusal(noul(), "yes", Refinement::new([""; 0])).contains("1 to 1000 anchors"));
    assert!(refusal(noul(), "yes", Refinement { threshold: 1.0, ..one.clone() }).contains("is 1"));
    assert!(refusal(noul(), "yes", Refinement { strength: f64::NAN, ..one }).contains("is NaN"));
}
