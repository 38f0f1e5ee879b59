use decider_core::{Calibration, Json, Question, QuestionKind};
use serde_json::{Value, json};

/// The answer when the options have these odds at temperature 1.
fn answer(question: &Question, odds: &[f32], ordinal_smoothing: f64) -> Value {
    let calibration = Calibration {
        temperature: 1.0,
        temperature_by_kind: [(QuestionKind::Noul, 0.5)].into(),
        ordinal_smoothing,
    };
    json!(calibration.answer(question, &odds.iter().map(|odds| odds.ln()).collect::<Vec<_>>()))
}

#[test]
fn a_noul_uses_its_own_temperature() {
    // Halving the temperature squares the odds: 4 / (1 + 4).
    assert_eq!(
        answer(&Question::noul(""), &[1.0, 2.0], 0.0),
        json!({ "type": "noul", "noul": 0.8 })
    );
}

#[test]
fn a_choice_rescales_its_top_probability() {
    // (3 · 3/7 − 1) / 2 = 1/7, and the first of two equals wins.
    let expected = json!({
        "type": "choice", "choice": "b", "confidence": 0.1429,
        "probabilities": { "a": 0.1429, "b": 0.4286, "c": 0.4286 },
    });
    assert_eq!(answer(&Question::choice("", ["a", "b", "c"]), &[1.0, 3.0, 3.0], 0.0), expected);
}

#[test]
fn a_score_measures_its_spread() {
    // Mean 1, deviation 0.5 of at most 1; smoothing of 0.04 puts the floor at 0.2: 0.5 / 0.8.
    let expected = json!({
        "type": "score", "score": 1.0, "confidence": 0.625,
        "legend": { "0": "low", "1": "", "2": ["high"] },
        "probabilities": { "0": 0.125, "1": 0.75, "2": 0.125 },
    });
    let levels = [" low\n".into(), Json::Null, Json::Array(vec!["high".into()])];
    assert_eq!(answer(&Question::score("", levels), &[1.0, 6.0, 1.0], 0.04), expected);
}

#[test]
fn a_single_option_is_certain() {
    let choice = answer(&Question::choice("", ["only"]), &[0.3], 0.1);
    assert_eq!(
        (&choice["probabilities"]["only"], &choice["confidence"]),
        (&json!(1.0), &json!(1.0))
    );
    let score = answer(&Question::score("", ["only"]), &[0.3], 0.1);
    assert_eq!((&score["score"], &score["confidence"]), (&json!(0.0), &json!(1.0)));
}

#[test]
fn a_tie_in_the_fifth_decimal_rounds_to_even() {
    // 1/32 = 0.03125 exactly.
    let options = (0..32).map(|index| format!("o{index}"));
    assert_eq!(
        answer(&Question::choice("", options), &[1.0; 32], 0.0)["probabilities"]["o0"],
        0.0312
    );
}
