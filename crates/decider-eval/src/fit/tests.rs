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
    let mut course = Course::new(&file, examples).unwrap();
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
