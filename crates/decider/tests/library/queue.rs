//! Calls that overlap. The queue runs on the test's own thread, so the order of events is fixed.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use decider::{
    Answer, CacheMode, Decider, DeviceChoice, Format, Loader, ManyStates, Model, NativeRuntime,
    Pending, Question, Request, Response, Runtime,
};
use futures_lite::future::{block_on, or, poll_once, yield_now, zip};

use crate::{assert_close, fixture, recorded};

/// Lets the callers run between two steps, as a browser's worker does.
struct Cooperative;

impl Runtime for Cooperative {
    fn sleep(&self, time: Duration) -> Pending<'static, ()> {
        NativeRuntime.sleep(time)
    }

    fn yield_now(&self) -> Pending<'static, ()> {
        Box::pin(yield_now())
    }
}

fn loader(device: DeviceChoice) -> Loader {
    let mut loader = Loader::new(fixture("qwen-micro/decider").to_str().unwrap()).unwrap();
    let options = &mut loader.options;
    (options.device, options.format) = (device, Some(Format::F32));
    (options.cache, options.evidence) = (CacheMode::Off, false);
    loader.host.runtime = Arc::new(Cooperative);
    loader
}

fn with_queue<T>(model: Model, test: impl AsyncFnOnce(&Decider) -> T) -> T {
    let (decider, work) = model.into_queue();
    block_on(or(test(&decider), async {
        work.await;
        panic!("the queue ended: {}", decider.stopped().await)
    }))
}

fn on_cpu<T>(test: impl AsyncFnOnce(&Decider) -> T) -> T {
    with_queue(block_on(loader(DeviceChoice::Cpu).load()).unwrap(), test)
}

/// It takes several passes, since no two questions are alike.
fn large(state: &str) -> Request {
    let question = |number| (format!("q{number}"), Question::noul(format!("Is {number} the one?")));
    Request::new(state, (0..200).map(question))
}

fn nouls(response: &Response) -> Vec<f64> {
    let noul = |answer: &Answer| if let Answer::Noul { noul } = answer { *noul } else { panic!() };
    response.answers.values().map(noul).collect()
}

#[test]
fn a_small_request_passes_a_large_one_that_then_gets_the_answers_it_gets_alone() {
    let state = "the parcel ".repeat(20);
    let (alone, passes) = on_cpu(async |decider| {
        (decider.system_one(large(&state)).await.unwrap(), decider.status().passes)
    });
    assert!(passes > 3);
    let (small, expected) = recorded("qwen-micro");
    let shared = on_cpu(async |decider| {
        let mut running = pin!(decider.system_one(large(&state)));
        // The large one has begun by then.
        for _ in 0..3 {
            assert!(poll_once(&mut running).await.is_none());
            yield_now().await;
        }
        assert_close(&decider.system_one(small).await.unwrap(), expected);
        assert!(decider.status().passes < passes);
        running.await.unwrap()
    });
    assert_eq!((shared.usage, shared.answers.len()), (alone.usage, 200));
    assert!(nouls(&shared).iter().zip(nouls(&alone)).all(|(a, b)| (a - b).abs() <= 0.001));
}

#[test]
fn a_higher_priority_goes_first_and_is_not_interrupted() {
    let order = RefCell::new(Vec::new());
    on_cpu(async |decider| {
        let call = async |priority: i8| {
            let own = decider.with_priority(priority.into());
            own.system_one(large(&priority.to_string())).await.unwrap();
            order.borrow_mut().push(priority);
        };
        zip(zip(call(0), call(9)), zip(call(-1), call(5))).await;
    });
    assert_eq!(*order.borrow(), [9, 5, 0, -1]);
}

#[test]
fn a_dropped_call_stops_and_leaves_the_next_answer_right() {
    let (small, expected) = recorded("qwen-micro");
    on_cpu(async |decider| {
        let mut dropped = Box::pin(decider.system_one(large("late")));
        for _ in 0..3 {
            assert!(poll_once(&mut dropped).await.is_none());
            yield_now().await;
        }
        drop(dropped);
        assert_close(&decider.system_one(small).await.unwrap(), expected);
        assert!((2..=3).contains(&decider.status().passes), "{:?}", decider.status());
    });
}

#[test]
fn a_refusal_needs_no_turn_and_many_states_name_the_one_that_fails() {
    let mut loader = loader(DeviceChoice::Cpu);
    loader.options.engine.strict_window = true;
    let long = "the ".repeat(2000);
    // Nothing runs this queue.
    let (decider, _work) = block_on(loader.load()).unwrap().into_queue();
    let refused = block_on(poll_once(decider.system_one(large(&long))));
    assert_eq!(refused.unwrap().unwrap_err().code(), "window_exceeded");

    let body = serde_json::json!({ "states": ["a", "b", long], "questions": { "q": { "instructions": "Is it?" } } });
    let states = ManyStates::from_json(body.to_string().as_bytes()).unwrap();
    let failure = with_queue(block_on(loader.load()).unwrap(), async |decider| {
        decider.system_one_many(states).await.unwrap_err()
    });
    assert_eq!((failure.index, failure.error.code()), (2, "window_exceeded"));
}

#[test]
fn a_queue_that_is_gone_fails_its_calls() {
    let (decider, work) = block_on(loader(DeviceChoice::Cpu).load()).unwrap().into_queue();
    let mut waiting = pin!(decider.system_one(recorded("qwen-micro").0));
    assert!(block_on(poll_once(&mut waiting)).is_none());
    drop(work);
    assert_eq!(block_on(waiting).unwrap_err().code(), "cancelled");
}

#[cfg(feature = "gpu")]
#[test]
fn a_lost_device_is_replaced_and_the_request_is_answered() {
    let mut model = block_on(loader(DeviceChoice::Gpu).load()).unwrap();
    model.engine().runner().accelerator().destroy();
    let (request, expected) = recorded("qwen-micro");
    with_queue(model, async |decider| {
        assert_close(&decider.system_one(request).await.unwrap(), expected);
        assert!(decider.status().reloads == 1 && !decider.status().is_reloading);
    });
}

#[test]
fn threads_share_a_model_and_its_futures_may_move_between_them() {
    let (loader, (request, expected)) = (loader(DeviceChoice::Cpu), recorded("qwen-micro"));
    let starting = loader.start();
    let decider =
        std::thread::scope(|scope| scope.spawn(|| block_on(starting)).join()).unwrap().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            let asking = decider.system_one(request.clone());
            scope.spawn(move || assert_close(&block_on(asking).unwrap(), expected));
        }
    });
    assert_close(&decider.system_one_blocking(request).unwrap(), expected);
}
