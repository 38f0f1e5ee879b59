//! The engine as a library.

use std::num::NonZeroUsize;

use decider_core::{PromptGroup, Question, QuestionTokens, Request};
use decider_kernels::{Accelerator, Plain};
use decider_model::folder::LocalFolder;
use decider_model::{
    ActivationBits, DeviceChoice, Engine, Format, Model, ModelConfig, Options, Runner,
    RunnerOptions,
};
use futures_lite::future::block_on;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::recorded::{self, BFLOAT16, F32, Q8};
use crate::sandbox::{CODES, GEMMAS, LLAMA, QWEN, Sandbox, VISION};

fn load(model: &str, quant: &str, device: DeviceChoice) -> Engine {
    load_with(model, quant, device, Options::default())
}

fn load_with(model: &str, quant: &str, device: DeviceChoice, options: Options) -> Engine {
    let sandbox = Sandbox::new();
    let folder = LocalFolder::new(sandbox.convert(model, quant));
    block_on(Engine::load(&folder, device, options, &mut drop)).unwrap()
}

fn post(engine: &mut Engine, body: &str) -> (u16, Value) {
    let request = Request::from_json(body.as_bytes()).map_err(Into::into);
    match request.and_then(|request| block_on(engine.system_one(&request))) {
        Ok(response) => (200, json!(response)),
        Err(error) => (422, json!(error.to_string())),
    }
}

fn options(pass_tokens: usize, cache_bytes: usize) -> RunnerOptions {
    let mut options = RunnerOptions::default();
    (options.pass_tokens, options.cache_bytes) =
        (NonZeroUsize::new(pass_tokens).unwrap(), cache_bytes);
    options
}

fn largest_gap(found: &Value, expected: &Value) -> f64 {
    recorded::errors(&found["answers"], &expected["answers"]).into_iter().fold(0.0, f64::max)
}

fn question(state: String) -> Request {
    Request::new(state, [("q".to_owned(), Question::noul("Is it?"))])
}

#[test]
fn the_plain_twins_give_the_references_answers() {
    for model in [QWEN, LLAMA].into_iter().chain(GEMMAS) {
        let mut engine = load(model, "f32", DeviceChoice::Cpu);
        engine.runner().set_ops(Plain);
        recorded::replay(&recorded::cases(model), F32, |body| post(&mut engine, body));
    }
}

#[test]
fn q4_kernels_agree_with_floats_on_the_same_weights() {
    let mut precise = Options::default();
    precise.activations = ActivationBits::Sixteen;
    let [mut twins, mut cpu, mut gpu] = [DeviceChoice::Cpu, DeviceChoice::Cpu, DeviceChoice::Gpu]
        .map(|device| load_with(QWEN, "q4", device, precise.clone()));
    twins.runner().set_ops(Plain);
    for case in recorded::cases(QWEN).iter().filter(|case| case.name.starts_with("plain/")) {
        let expected = post(&mut twins, &case.body).1;
        for engine in [&mut cpu, &mut gpu] {
            let gap = largest_gap(&post(engine, &case.body).1, &expected);
            assert!(gap <= 0.005, "{} on {}: {gap}", case.name, engine.device().name);
        }
    }
}

/// The bounds are those of 8-bit weights with 8-bit activations, which PyTorch has simulated.
#[test]
fn eight_bit_activations_stay_near_floats_on_the_same_weights() {
    for model in [QWEN, LLAMA, GEMMAS[0]] {
        let [mut twins, mut cpu] = [(); 2].map(|()| load(model, "q4", DeviceChoice::Cpu));
        twins.runner().set_ops(Plain);
        let cases = recorded::cases(model);
        let plain = cases.iter().filter(|case| case.name.starts_with("plain/"));
        let gap = |case: &recorded::Case| {
            largest_gap(&post(&mut cpu, &case.body).1, &post(&mut twins, &case.body).1)
        };
        let gaps: Vec<_> = plain.map(gap).collect();
        assert!(!gaps.is_empty() && gaps.iter().all(|&gap| gap <= Q8.max), "{model}: {gaps:?}");
    }
}

/// `verify` replays with 16 bits. Neither its states nor its setting may reach a later request.
#[test]
fn verifying_leaves_eight_bit_activations_as_they_were_also_when_it_is_cancelled() {
    let sandbox = Sandbox::new();
    let folder = LocalFolder::new(sandbox.convert(QWEN, "q4"));
    let mut engine =
        block_on(Engine::load(&folder, DeviceChoice::Cpu, Options::default(), &mut drop)).unwrap();
    let requests: Vec<_> = engine.manifest().evidence.iter().map(|it| it.request.clone()).collect();
    let answers = |engine: &mut Engine| -> Vec<_> {
        requests.iter().map(|request| post(engine, request).1["answers"].take()).collect()
    };
    let before = answers(&mut engine);
    for allowed in 0.. {
        let mut left = 0..allowed;
        let report = block_on(engine.verify(&folder, async || left.next().is_some()));
        assert_eq!(answers(&mut engine), before, "after {allowed} passes");
        if let Ok(report) = report {
            assert!(report.passed && allowed > 1);
            break;
        }
    }
}

/// States and questions from few words, so that they often begin alike or recur.
fn requests() -> impl Strategy<Value = Vec<Request>> {
    let text = |most| {
        vec(prop_oneof![Just("the money"), Just("back")], 0..most).prop_map(|words| words.join(" "))
    };
    let question = (0..3, text(4)).prop_map(|(kind, text)| match kind {
        0 => Question::noul(text),
        1 => Question::choice("Who?", ["billing".to_owned(), text]),
        _ => Question::score(text, ["calm", "annoyed", "furious"]),
    });
    let request = (prop_oneof![Just(0), Just(9)], text(3), vec(question, 1..4)).prop_map(
        |(padding, state, questions)| {
            Request::new(
                "I need ".repeat(padding) + &state,
                (0..).map(|index| format!("q{index}")).zip(questions),
            )
        },
    );
    vec(request, 1..5)
}

fn check_sharing(model: &str, quant: &str, device: DeviceChoice, bound: f64, cases: u32) {
    let (mut alone, mut shared) = (load(model, quant, device), load(model, quant, device));
    alone.runner().set_options(options(512, 0));
    let engines = std::cell::RefCell::new((&mut alone, &mut shared));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    };
    // The smaller cache holds two states, so it evicts often.
    let inputs = (vec(requests(), 1..4), 20..200_usize, prop_oneof![Just(80_000), Just(1 << 28)]);
    let outcome = TestRunner::new(config).run(&inputs, |(jobs, pass_tokens, cache_bytes)| {
        let (alone, shared) = &mut *engines.borrow_mut();
        shared.runner().set_options(options(pass_tokens, cache_bytes));
        for requests in jobs {
            for (request, response) in
                requests.iter().zip(block_on(shared.start(&requests).finish()).unwrap())
            {
                let answers = request.questions.iter().map(|(name, question)| {
                    let single =
                        Request::new(request.state.clone(), [(name.clone(), question.clone())]);
                    (name.clone(), json!(block_on(alone.system_one(&single)).unwrap().answers[0]))
                });
                let gap = largest_gap(
                    &json!(response.unwrap()),
                    &json!({ "answers": answers.collect::<Value>() }),
                );
                prop_assert!(gap <= bound, "{gap}");
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_mix_of_requests_gives_the_answers_of_each_alone_on_the_cpu() {
    check_sharing(QWEN, "f32", DeviceChoice::Cpu, 0.001, 40);
    // A quantized torso gives the same bits, so only the last digit's rounding can differ.
    for (model, cases) in [(QWEN, 40), (LLAMA, 10), (GEMMAS[0], 10)] {
        check_sharing(model, "q4", DeviceChoice::Cpu, 0.00011, cases);
    }
    check_sharing(GEMMAS[0], "f32", DeviceChoice::Cpu, 0.001, 20);
    check_sharing(CODES, "f32", DeviceChoice::Cpu, BFLOAT16.max, 20);
}

#[test]
fn any_mix_of_requests_gives_the_answers_of_each_alone_on_the_gpu() {
    check_sharing(QWEN, "f32", DeviceChoice::Gpu, 0.001, 3);
    check_sharing(QWEN, "q4", DeviceChoice::Gpu, 0.01, 3);
}

#[test]
fn a_bad_request_fails_alone() {
    let mut engine = load(QWEN, "f32", DeviceChoice::Cpu);
    let case = &recorded::cases(QWEN)[0];
    let requests =
        [Request::new("no questions", []), Request::from_json(case.body.as_bytes()).unwrap()];
    let responses = block_on(engine.start(&requests).finish()).unwrap();
    assert_eq!(responses[0].as_ref().unwrap_err().code(), "invalid_request");
    assert!(
        largest_gap(&json!(responses[1].as_ref().unwrap()), &json!({ "answers": case.answers }))
            <= F32.max
    );
}

#[test]
fn a_cancelled_job_stops_and_leaves_no_trace() {
    let mut engine = load(QWEN, "f32", DeviceChoice::Cpu);
    let cases: Vec<_> =
        recorded::cases(QWEN).into_iter().filter(|case| case.name == "window/two-passes").collect();
    let requests = [Request::from_json(cases[0].body.as_bytes()).unwrap()];
    let mut job = engine.start(&requests);
    assert!(block_on(job.step()).unwrap() && !job.is_done());
    drop(job);
    assert_eq!(engine.runner().counters().tokens, 512);
    recorded::replay(&cases, F32, |body| post(&mut engine, body));
}

#[test]
fn a_known_state_is_not_computed_again() {
    let mut engine = load(QWEN, "q8", DeviceChoice::Cpu);
    let request = question("the money ".repeat(30));
    let group = engine.prompt(&request).unwrap().groups.remove(0);
    for _ in 0..2 {
        block_on(engine.system_one(&request)).unwrap();
    }
    assert_eq!(
        engine.runner().counters().tokens as usize,
        group.state.len() + 2 * group.questions[0].ids.len()
    );
}

#[test]
fn no_shader_is_compiled_after_loading() {
    for model in [QWEN, LLAMA, GEMMAS[0], GEMMAS[2], CODES] {
        let mut engine = load(model, "q8", DeviceChoice::Gpu);
        let compiled = engine.runner().accelerator().activity().shaders;
        for words in [0, 10, 25, 40, 600] {
            block_on(engine.system_one(&question("the ".repeat(words)))).unwrap();
        }
        assert_eq!(engine.runner().accelerator().activity().shaders, compiled, "{model}");
    }
}

#[test]
fn a_state_is_known_by_its_pictures_too() {
    let mut engine = load(VISION, "f32", DeviceChoice::Cpu);
    let mut computed = |name: &str| {
        let before = engine.runner().counters();
        recorded::replay(&recorded::case(VISION, name), F32, |body| post(&mut engine, body));
        engine.runner().counters().since(before).tokens
    };
    // These two have the same token ids.
    let [first, other, again] = ["png/square", "png/other-square", "png/square"].map(&mut computed);
    assert!(first == other && again < first, "{first} {other} {again}");
}

#[test]
fn version_2_reuses_a_state_only_whole_and_shares_nothing_of_its_questions() {
    let mut engine = load(CODES, "f32", DeviceChoice::Cpu);
    let state = "the money ".repeat(30);
    let questions = ["Is it?", "Is it late?"].map(|text| (text.to_owned(), Question::noul(text)));
    for (state, is_known) in
        [(state.clone(), false), (state.clone(), true), (state + "back", false)]
    {
        let request = Request::new(state, questions.clone());
        let (group, before) =
            (engine.prompt(&request).unwrap().groups.remove(0), engine.runner().counters());
        block_on(engine.system_one(&request)).unwrap();
        let saved = if is_known { group.state.len() } else { 0 };
        assert_eq!(
            engine.runner().counters().since(before).tokens as usize,
            group.tokens() - saved
        );
    }
}

#[test]
#[ignore = "slow: a soak"]
fn memory_stays_flat_over_many_lengths() {
    let mut engine = load(QWEN, "q8", DeviceChoice::Cpu);
    engine.runner().set_options(options(128, 1 << 20));
    let mut sizes = (0..3000).map(|turn| {
        block_on(
            engine.system_one(&question(format!("{turn} {}", "the ".repeat(turn * 37 % 700)))),
        )
        .unwrap();
        engine.runner().pool_bytes()
    });
    assert_eq!(sizes.nth(500), sizes.last());
}

#[test]
#[ignore = "slow: a model of the 2B's size"]
fn both_devices_agree_at_full_size() {
    let question = QuestionTokens { ids: vec![5, 6, 7, 8], options: vec![0, 1, 2] };
    let group = PromptGroup::new(vec![1, 2, 248_000], vec![question]);
    let [cpu, gpu] = [DeviceChoice::Cpu, DeviceChoice::Gpu].map(|device| {
        let accelerator = block_on(Accelerator::open(device)).unwrap();
        let model = Model::synthetic(&ModelConfig::qwen3_5_2b(), Format::Q4, accelerator.device());
        let mut runner = Runner::new(model.unwrap(), accelerator, RunnerOptions::default());
        let logits = block_on(runner.start([&group]).finish()).unwrap().concat();
        assert!(runner.counters().dispatches <= 220 && runner.counters().passes == 1);
        logits
    });
    // A probability moves by at most half as much as the logits.
    assert!(cpu.iter().zip(&gpu).all(|(cpu, gpu)| (cpu - gpu).abs() <= 0.01), "{cpu:?} {gpu:?}");
    assert!((cpu[0] - cpu[1]).abs() + (cpu[1] - cpu[2]).abs() > 0.1, "nothing to compare: {cpu:?}");
}
