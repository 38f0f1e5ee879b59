//! Converting from a Hub that fails, in the ways that take too long for a test on a real clock.

use std::sync::Arc;
use std::time::Duration;

use decider::{DeviceChoice, Format, Loader, Location, NoticeKind, Vision};
use futures_lite::future::block_on;

use crate::fixture;
use crate::platform::{ADAPTER, Fault, WEIGHTS, World};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn a_streamed_conversion_has_the_id_of_one_from_a_folder_and_then_needs_no_network() {
    let world = World::default();
    world.assert_answers();
    // Two for the header, one for the embedding, and at most one on each side of it for the rest.
    assert!((4..=5).contains(&world.gets(WEIGHTS).len()), "{:?}", world.gets(WEIGHTS));

    world.plot(|_, _| Some(Fault::Refuse));
    let streamed = block_on(world.loader().load()).unwrap().description();
    assert!(world.state().requests.is_empty() && streamed.is_cached);
    let mut loader = Loader::new(fixture("llama-micro/decider").to_str().unwrap()).unwrap();
    (loader.options.format, loader.options.cache) = (Some(Format::F32), decider::CacheMode::Off);
    assert_eq!(block_on(loader.load()).unwrap().description().id, streamed.id);
}

#[test]
fn an_outage_of_four_minutes_is_ridden_out_and_said_once() {
    for fault in [|| Fault::Refuse, || Fault::Status(502, &[]), || Fault::Hang] {
        let world = World::default();
        world.plot(move |request, now| {
            (request.url.ends_with(WEIGHTS) && now < seconds(240)).then(fault)
        });
        world.assert_answers();
        assert!((seconds(240)..seconds(290)).contains(&world.state().now));
        assert_eq!(world.notices(NoticeKind::Waiting).len(), 1);
    }
}

#[test]
fn a_longer_outage_fails_and_keeps_the_adapter() {
    let world = World::default();
    world.plot(|request, _| request.url.ends_with(WEIGHTS).then_some(Fault::Status(500, &[])));
    let error = world.failure();
    assert!(
        error.code() == "model_unreadable" && error.to_string().contains("HTTP 500"),
        "{error}"
    );
    assert!((seconds(300)..=seconds(310)).contains(&world.state().now));

    world.plot(|_, _| None);
    world.assert_answers();
    assert_eq!(world.gets(ADAPTER), []);
    assert!(world.state().files.keys().all(|(_, file)| !file.starts_with("input")));
}

#[test]
fn half_of_an_adapter_is_kept_too() {
    let world = World::default();
    world.plot(|request, _| match request.url.ends_with(ADAPTER) && !request.is_head {
        true if request.range.is_none() => Some(Fault::Cut(1000)),
        true => Some(Fault::Status(403, &[])),
        false => None,
    });
    assert!(world.failure().to_string().contains("403"));
    world.plot(|_, _| None);
    world.assert_answers();
    assert_eq!(world.gets(ADAPTER), [Some("bytes=1000-".to_owned())]);
}

#[test]
fn a_pause_that_the_hub_asks_for_is_kept() {
    let (sent, later) = ("Wed, 21 Oct 2026 07:28:00 GMT", "Wed, 21 Oct 2026 07:29:40 GMT");
    let by_date: &[_] = Vec::leak(vec![("retry-after", later), ("date", sent)]);
    for headers in [&[("retry-after", "100")], &[("ratelimit", "\"resolvers\";r=0;t=100")], by_date]
    {
        let (world, mut has_refused) = (World::default(), false);
        world.plot(move |_, _| {
            (!std::mem::replace(&mut has_refused, true)).then_some(Fault::Status(429, headers))
        });
        world.assert_answers();
        assert!(world.state().requests[1].1 >= seconds(100));
        assert!(
            matches!(&world.notices(NoticeKind::Waiting)[..], [it] if it.contains("waiting 100 s"))
        );
    }
}

#[test]
fn a_pause_beyond_the_patience_and_a_host_that_was_never_there_fail_at_once() {
    let world = World::default();
    world.plot(|_, _| Some(Fault::Status(429, &[("retry-after", "18446744073709551615")])));
    assert!(world.failure().to_string().contains("try again in"));
    assert_eq!(world.state().now, Duration::ZERO);
    world.plot(|_, _| Some(Fault::Refuse));
    assert!(world.failure().to_string().contains("check the network"));
    assert!(world.state().now < seconds(2));
}

#[test]
fn a_page_or_any_other_body_with_status_200_is_not_kept() {
    for (body, words) in [("<!doctype html><p>Sign in", "web page"), ("Access denied", "")] {
        for file in ["hobson_config.json", "tokenizer.json", ADAPTER, WEIGHTS] {
            let world = World::default();
            world.plot(move |request, _| request.url.ends_with(file).then_some(Fault::Body(body)));
            let message = world.failure().to_string();
            assert!(message.contains(words) && message.contains(file), "{message}");
            world.plot(|_, _| None);
            world.assert_answers();
        }
    }
}

#[test]
fn an_older_converters_model_is_remade_when_the_hub_allows_and_used_until_then() {
    let world = World::default();
    world.assert_answers();
    let entry = |state: &mut crate::platform::State| {
        let (key, bytes) = state.files.iter().find(|(key, _)| key.1 == "entry.json").unwrap();
        (key.clone(), String::from_utf8(bytes.clone()).unwrap())
    };
    let (key, current) = entry(&mut world.state());
    let older = current.replace("\"inputs\":\"0.1.0", "\"inputs\":\"0.0.1");
    assert_ne!(older, current);
    world.state().files.insert(key, older.into());

    world.plot(|_, _| Some(Fault::Hang));
    world.assert_answers();
    assert_eq!(world.state().now, seconds(3));
    assert_eq!(world.notices(NoticeKind::Outdated).len(), 1);
    // A conversion that fails half way must not pass for a finished one.
    world.plot(|request, _| request.url.ends_with(WEIGHTS).then_some(Fault::Status(403, &[])));
    world.assert_answers();
    world.plot(|_, _| None);
    world.assert_answers();
    assert!(!world.gets(WEIGHTS).is_empty());
    assert_eq!(entry(&mut world.state()).1, current);
}

#[test]
fn when_storage_is_full_the_model_is_held_in_memory_and_nothing_is_left() {
    let world = World::default();
    world.state().quota = Some(60_000);
    world.assert_answers();
    assert_eq!(world.notices(NoticeKind::Uncached).len(), 1);
    assert!(world.state().files.is_empty());
}

#[test]
fn storage_that_holds_the_model_but_not_its_adapter_as_well_keeps_the_model() {
    let stored = |world: &World| world.state().files.values().map(Vec::len).sum::<usize>();
    let roomy = World::default();
    roomy.assert_answers();
    let adapter = fixture("llama-micro/decider/lora").join(ADAPTER).metadata().unwrap().len();

    let tight = World::default();
    tight.state().quota = Some(stored(&roomy) + adapter as usize / 2);
    tight.assert_answers();
    assert_eq!(tight.notices(NoticeKind::Uncached), [""; 0]);
    assert_eq!(stored(&tight), stored(&roomy));
}

#[test]
fn a_served_manifest_cannot_name_a_file_that_is_not_the_models() {
    let world = World::default();
    world.assert_answers();
    let manifest = block_on(world.loader().load()).unwrap().description().manifest;
    for (field, value, cause) in [
        ("sha256", "../../notes.txt", "64 hexadecimal digits"),
        ("file", "Entry.json", "a name that the cache needs"),
    ] {
        let mut json = serde_json::to_value(&*manifest).unwrap();
        json["tokenizer"][field] = value.into();
        let (world, text) = (World::default(), &*json.to_string().leak());
        world.plot(move |_, _| Some(Fault::Body(text)));
        let location = Location::Url("http://hub.test/model/manifest.json".to_owned());
        let error = block_on(Loader::on(world.loader().host, location).load()).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(world.state().files.is_empty());
    }
}

#[test]
fn a_load_without_vision_leaves_the_tower_in_the_native_cache_for_others() {
    let cache = tempfile::tempdir().unwrap();
    let takes_images = |vision| {
        let mut loader = Loader::new(fixture("vision-micro/decider").to_str().unwrap()).unwrap();
        loader.host.store = Ok(Arc::new(decider::DiskStore::new(cache.path())));
        let options = &mut loader.options;
        (options.vision, options.device, options.evidence) = (vision, DeviceChoice::Cpu, false);
        block_on(loader.load()).unwrap().description().takes_images
    };
    assert!(!takes_images(Vision::Off));
    assert!(takes_images(Vision::OnDemand));
}

#[test]
fn a_model_too_large_is_refused_before_its_weights_and_inspect_says_so() {
    let world = World::default();
    let mut loader = world.loader();
    loader.host.memory.machine = Some(1000);
    let error = block_on(loader.load()).err().unwrap();
    assert!(
        error.code() == "model_too_large" && error.to_string().contains("has 1.00 kB"),
        "{error}"
    );
    assert_eq!(block_on(loader.inspect()).unwrap().obstacle, Some(error));
    assert_eq!(world.gets(".safetensors"), []);
}
