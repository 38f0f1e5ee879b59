//! Stopping work in the middle of a pass: by a slice of time, by setting it aside, and by dropping
//! the future of a step. An undisturbed run of the same model gives the expected bits.

use std::num::NonZeroUsize;
use std::time::Duration;

use decider_core::{PromptGroup, Question, QuestionTokens, Request};
use decider_model::folder::LocalFolder;
use decider_model::{DeviceChoice, Engine, Options, Runner, RunnerOptions, Work};
use futures_lite::future::{block_on, poll_once};

use crate::sandbox::{CODES, GEMMAS, LLAMA, QWEN, Sandbox};

fn load(model: &str, quant: &str, device: DeviceChoice) -> Engine {
    let sandbox = Sandbox::new();
    let folder = LocalFolder::new(sandbox.convert(model, quant));
    block_on(Engine::load(&folder, device, Options::default(), &mut drop)).unwrap()
}

/// Empties the cache, and sets the size of a pass.
fn reset(runner: &mut Runner, pass_tokens: usize) {
    let mut options = RunnerOptions::default();
    options.pass_tokens = NonZeroUsize::new(pass_tokens).unwrap();
    runner.set_options(options);
}

/// A state of so many `tokens` that begins with `first`, and three questions of 20 that share none.
fn group(first: u32, tokens: u32) -> PromptGroup {
    let ids = |first: u32, count| (0..count).map(|index| first + index * 7 % 40).collect();
    let question = |first| QuestionTokens { ids: ids(first, 20), options: vec![3, 11] };
    PromptGroup::new(ids(first, tokens), [50, 51, 52].map(question).into())
}

fn bits(logits: Vec<Vec<f32>>) -> Vec<u32> {
    assert!(logits.iter().all(|own| own[0] != own[1]), "nothing to compare: {logits:?}");
    logits.concat().into_iter().map(f32::to_bits).collect()
}

fn finish(runner: &mut Runner, group: &PromptGroup) -> Vec<u32> {
    bits(block_on(runner.start([group]).finish()).unwrap())
}

/// Steps to the end, stopping wherever the work allows. Returns how many steps that took.
fn crawl(work: &mut Work) -> usize {
    std::iter::from_fn(|| block_on(work.step_for(Duration::ZERO)).unwrap().then_some(())).count()
}

#[test]
fn where_a_pass_stops_changes_no_bit_and_no_counter() {
    // Two passes; under version 2's mask, a state in two slices and then a pass of questions.
    let group = group(5, 333);
    for model in [QWEN, LLAMA, CODES].into_iter().chain(GEMMAS) {
        let steps = ["f32", "q8"].map(|quant| {
            let mut engine = load(model, quant, DeviceChoice::Cpu);
            let runner = engine.runner();
            reset(runner, 300);
            let (expected, once) = (finish(runner, &group), runner.counters());
            reset(runner, 300);
            let mut work = runner.start([&group]);
            let steps = crawl(&mut work);
            assert_eq!(bits(block_on(work.finish()).unwrap()), expected, "{model} at {quant}");
            assert_eq!(runner.counters().since(once), once, "{model} at {quant}");
            steps
        });
        assert!(steps[1] > steps[0], "{model}: only quantized rows are cut into ranges: {steps:?}");
    }
}

#[test]
fn the_cpu_can_stop_after_each_stage_and_a_gpu_takes_its_pass_whole() {
    let group = group(5, 30);
    let mut engine = load(LLAMA, "f32", DeviceChoice::Cpu);
    let layers = engine.manifest().config.layer_types.len();
    assert_eq!(crawl(&mut engine.runner().start([&group])), 5 * layers);

    let mut work = engine.runner().start([&group]);
    assert!(work.is_between_passes());
    assert!(block_on(work.step_for(Duration::ZERO)).unwrap());
    assert!(!work.is_between_passes() && !work.is_done());
    assert!(block_on(work.step()).unwrap() && work.is_between_passes() && work.is_done());

    let mut work = engine.runner().start([&group]);
    assert!(block_on(work.step_for(Duration::MAX)).unwrap() && work.is_done());

    let mut engine = load(LLAMA, "f32", DeviceChoice::Gpu);
    assert_eq!(crawl(&mut engine.runner().start([&group])), 1);
    assert_eq!(engine.runner().counters().waits, 1);
}

#[test]
fn work_that_is_set_aside_keeps_its_answers_and_its_finished_states() {
    let mut engine = load(QWEN, "q8", DeviceChoice::Cpu);
    let (runner, whole) = (engine.runner(), group(5, 30));
    // The first pass has the state, the first question and half of the second.
    reset(runner, 60);
    let expected = block_on(runner.start([&whole]).finish()).unwrap();
    let rest = PromptGroup::new(whole.state.clone(), whole.questions[1..].to_vec());

    // By how many passes and stages were computed: the questions answered, and the tokens left.
    for (passes, stages, answered, left) in [(0, 3, 0, 70), (1, 0, 1, 40), (1, 3, 1, 40)] {
        reset(runner, 60);
        let mut work = runner.start([&whole]);
        (0..passes).for_each(|_| assert!(block_on(work.step()).unwrap()));
        (0..stages).for_each(|_| assert!(block_on(work.step_for(Duration::ZERO)).unwrap()));
        assert_eq!(work.answered(), answered);
        let first = (answered == 1).then(|| expected[0].clone());
        assert_eq!(work.into_answered(), [first, None, None]);

        let before = runner.counters();
        let found = block_on(runner.start([&rest]).finish()).unwrap();
        assert_eq!(runner.counters().since(before).tokens, left, "{passes} and {stages}");
        // Other passes round otherwise. A probability moves by at most half as much as the logits.
        for (found, expected) in found.concat().iter().zip(expected[1..].concat()) {
            assert!((found - expected).abs() <= 0.01, "{found}, not {expected}");
        }
    }
}

/// Polls a step once and drops it. Returns whether it was still waiting then.
fn interrupt(work: &mut Work) -> bool {
    block_on(poll_once(work.step_for(Duration::ZERO))).map(Result::unwrap).is_none()
}

fn check_dropped_steps(device: DeviceChoice) -> usize {
    let (group, other, mut interrupted) = (group(5, 100), group(6, 100), 0);
    for model in [QWEN, CODES] {
        let mut engine = load(model, "q8", device);
        let runner = engine.runner();
        // With the first size all is one pass. With the second, the state alone takes two steps.
        for pass_tokens in [512, 64] {
            reset(runner, pass_tokens);
            let expected = finish(runner, &group);
            let from_cache = finish(runner, &group);
            // Before each run another state fills the rows and slots, so that none is right by luck.
            let spoil = |runner: &mut Runner| {
                reset(runner, pass_tokens);
                finish(runner, &other);
                reset(runner, pass_tokens);
            };

            spoil(runner);
            let mut work = runner.start([&group]);
            while !work.is_done() {
                interrupted += usize::from(interrupt(&mut work));
                block_on(work.step()).unwrap();
            }
            assert_eq!(bits(block_on(work.finish()).unwrap()), expected, "{model}");
            assert_eq!(finish(runner, &group), from_cache, "{model}");

            for sets_aside in [false, true] {
                spoil(runner);
                let mut work = runner.start([&group]);
                interrupt(&mut work);
                // A GPU may be so fast that the one poll finishes the pass.
                let is_unfinished = !work.is_between_passes();
                if sets_aside && is_unfinished {
                    assert_eq!(work.into_answered(), [None, None, None]);
                } else {
                    drop(work);
                }
                let before = runner.counters();
                assert_eq!(finish(runner, &group), expected, "{model}");
                assert_eq!(runner.counters().since(before).tokens, 160, "{model}");
            }
        }
    }
    interrupted
}

#[test]
fn a_dropped_step_changes_no_answer_on_the_cpu() {
    check_dropped_steps(DeviceChoice::Cpu);
}

#[test]
fn a_dropped_step_changes_no_answer_on_the_gpu() {
    assert!(check_dropped_steps(DeviceChoice::Gpu) > 0, "no step was dropped while it waited");
}

#[test]
fn a_job_goes_on_after_a_dropped_step() {
    let mut engine = load(QWEN, "q8", DeviceChoice::Gpu);
    let question = ("q".to_owned(), Question::noul("Is it?"));
    let requests = [Request::new("the money ".repeat(30), [question])];
    let expected = block_on(engine.start(&requests).finish()).unwrap();
    reset(engine.runner(), 512);
    let mut job = engine.start(&requests);
    block_on(poll_once(job.step())).map(Result::unwrap);
    assert_eq!(block_on(job.finish()).unwrap(), expected);
}
