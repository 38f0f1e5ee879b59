//! The contest on a rig with a fake clock and planted candidates, and the stored format.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use decider_kernels::{DeviceInfo, Format};
use futures_lite::future::block_on;

use super::*;
use crate::ModelConfig;
use crate::model::Noise;

const FIXTURE: &[u8] = include_bytes!("../../../../tests/fixtures/formats/tuning.json");

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    Wrong,
    /// Its check takes this many seconds.
    Compiles(u64),
    FailsCheck,
    /// It passes its check, and loses the device after this many samples.
    FailsAfter(usize),
    /// It ends the process that runs the contest.
    Kills,
    /// It ends a separate trial process, and the contest survives.
    Crashes,
    NoDevice,
}

/// A name, a speed in TFLOP/s, and a flaw.
type Planted = (&'static str, f64, Flaw);

struct FakeRig {
    planted: Vec<Planted>,
    now: Duration,
    /// How long the download lasts.
    download: Duration,
    /// The most that a sample's time is off, as a share of it.
    spread: f32,
    /// The seconds that a sample takes besides its work.
    latency: f64,
    noise: Noise,
    stored: Option<Record>,
    is_read_only: bool,
    checked: Vec<String>,
    samples: BTreeMap<String, usize>,
    longest_sample: Duration,
}

impl FakeRig {
    fn new(planted: &[Planted]) -> Self {
        Self {
            planted: planted.to_vec(),
            now: Duration::ZERO,
            download: Duration::ZERO,
            spread: 0.0,
            latency: 0.0005,
            noise: Noise(0),
            stored: None,
            is_read_only: false,
            checked: Vec::new(),
            samples: BTreeMap::new(),
            longest_sample: Duration::ZERO,
        }
    }

    /// One process's contest, from what is stored. `None` if a candidate killed the process.
    fn run(&mut self, effort: Effort) -> Option<Record> {
        (self.now, self.checked) = (Duration::ZERO, Vec::new());
        let mut record = self.stored.clone().unwrap_or_else(|| Record::new(conditions()));
        let names: Vec<_> = self.planted.iter().map(|planted| planted.0).collect();
        let run = AssertUnwindSafe(|| block_on(contest(self, &names, effort, &mut record)));
        catch_unwind(run).ok().map(|()| record)
    }

    fn winner(&mut self, effort: Effort) -> String {
        self.run(effort).unwrap().kernel.unwrap()
    }

    fn find(&self, kernel: &str) -> Planted {
        *self.planted.iter().find(|planted| planted.0 == kernel).unwrap()
    }

    fn spend(&mut self, time: Duration, deadline: Option<Duration>) -> Result<Duration, Fault> {
        let end = deadline.map_or(Duration::MAX, |deadline| self.download + deadline);
        self.now = end.min(self.now + time);
        if self.now < end { Ok(time) } else { Err(Fault::Overdue) }
    }
}

impl Rig for FakeRig {
    fn waited(&self) -> Duration {
        self.now.saturating_sub(self.download)
    }

    async fn check(&mut self, kernel: &str, deadline: Option<Duration>) -> Result<Duration, Fault> {
        self.checked.push(kernel.to_owned());
        match self.find(kernel).2 {
            Flaw::Wrong => Err(Fault::Wrong("planted".to_owned())),
            Flaw::FailsCheck => Err(Fault::Failed("planted".to_owned())),
            Flaw::NoDevice => Err(Fault::NoDevice),
            Flaw::Crashes => Err(Fault::Crashed),
            Flaw::Kills => resume_unwind(Box::new(())),
            Flaw::Compiles(seconds) => self.spend(Duration::from_secs(seconds), deadline),
            _ => self.spend(Duration::from_millis(60), deadline),
        }
    }

    async fn time(
        &mut self,
        kernel: &str,
        flops: f64,
        deadline: Option<Duration>,
    ) -> Result<Sample, Fault> {
        assert!(self.checked.iter().any(|checked| checked == kernel), "{kernel} is unchecked");
        let (_, speed, flaw) = self.find(kernel);
        let count = self.samples.entry(kernel.to_owned()).or_default();
        if flaw == Flaw::FailsAfter(*count) {
            return Err(Fault::Failed("planted".to_owned()));
        }
        *count += 1;
        let error = f64::from(self.noise.floats(1, 1.0, self.spread)[0]);
        let time = Duration::from_secs_f64((self.latency + flops / (speed * 1e12)) * error);
        self.longest_sample = self.longest_sample.max(time);
        self.spend(time, deadline).map(|time| Sample { flops, time })
    }

    async fn save(&mut self, record: &Record) -> bool {
        self.stored = Some(record.clone()).filter(|_| !self.is_read_only);
        !self.is_read_only
    }
}

fn conditions() -> Conditions {
    Conditions::of(&DeviceInfo::cpu(), "", Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4))
}

const fn sound(name: &'static str, speed: f64) -> Planted {
    (name, speed, Flaw::None)
}

/// Sound and flawed candidates. Each flawed one would win if its flaw went unnoticed.
const FIELD: [Planted; 7] = [
    sound("default", 1.0),
    ("wrong", 9.0, Flaw::Wrong),
    sound("slow", 0.12),
    ("rejected", 9.0, Flaw::FailsCheck),
    sound("fast", 1.8),
    ("lost", 9.0, Flaw::FailsAfter(5)),
    sound("middling", 1.3),
];

/// How often each candidate wins in 1,000 contests whose samples are off by up to 20 % either way.
fn wins(planted: &[Planted]) -> BTreeMap<String, usize> {
    let mut wins = BTreeMap::new();
    for seed in 0..1000 {
        let mut rig = FakeRig { spread: 0.2, noise: Noise(seed), ..FakeRig::new(planted) };
        *wins.entry(rig.winner(Effort::Quick)).or_default() += 1;
        assert!(rig.now <= BUDGET, "{:?}", rig.now);
    }
    println!("{wins:?}");
    wins
}

#[test]
fn the_fastest_right_candidate_wins_and_the_flawed_are_named() {
    let mut rig = FakeRig::new(&FIELD);
    let record = rig.run(Effort::Quick).unwrap();
    assert_eq!((record.kernel.as_deref(), &record.trying), (Some("fast"), &None));
    // The wait for the result is at most a tenth of a sample.
    assert!((1.62e12..=1.8e12).contains(&record.flops().unwrap()), "{record:?}");
    let verdicts = ["wrong", "rejected", "lost"].map(|name| record.verdicts[name].to_string());
    assert_eq!(verdicts, ["wrong: planted", "failed: planted", "failed: planted"]);
    assert_eq!((record.verdicts.len(), rig.stored), (FIELD.len(), Some(record)));
}

#[test]
fn noise_of_a_fifth_neither_hides_the_winner_nor_makes_one() {
    assert_eq!(wins(&FIELD), [("fast".to_owned(), 1000)].into());
    let equals = ["default", "b", "c", "d"].map(|name| sound(name, 1.0));
    assert!(wins(&equals)["default"] >= 980);
    assert_eq!(wins(&[sound("default", 1.0), sound("slower", 0.85)])["default"], 1000);
    assert!(wins(&[sound("default", 1.0), sound("faster", 1.5)])["faster"] >= 980);
}

#[test]
fn a_small_gain_changes_nothing_and_an_earlier_winner_defends() {
    let mut rig = FakeRig::new(&[sound("default", 1.0), sound("other", 1.08)]);
    assert_eq!(rig.winner(Effort::Quick), "default");
    rig.planted[1].1 = 1.2;
    assert_eq!(rig.winner(Effort::Full), "other");
    rig.planted[1].1 = 0.95;
    assert_eq!(rig.winner(Effort::Full), "other");
}

#[test]
fn samples_stay_short_on_any_device() {
    for speed in [0.0005, 0.18, 5.0, 300.0] {
        let mut rig = FakeRig::new(&[sound("default", speed), sound("other", 2.0 * speed)]);
        assert_eq!(rig.winner(Effort::Quick), "other");
        assert!(rig.longest_sample < Duration::from_millis(60), "{:?}", rig.longest_sample);
    }
}

#[test]
fn full_effort_tells_candidates_apart_behind_a_long_wait_for_each_result() {
    // In short samples the two take 36 + 4 ms and 36 + 2.7 ms, less than the 10 % gain needed.
    let mut rig = FakeRig::new(&[sound("default", 0.001), sound("other", 0.0015)]);
    rig.latency = 0.036;
    assert_eq!(rig.winner(Effort::Full), "other");
    assert!(rig.longest_sample < Duration::from_millis(400), "{:?}", rig.longest_sample);
}

#[test]
fn a_slow_compiler_costs_the_budget_at_most_and_full_effort_finishes() {
    let planted = [sound("default", 1.0), ("stuck", 9.0, Flaw::Compiles(40)), sound("fast", 2.0)];
    let mut rig = FakeRig::new(&planted);
    let record = rig.run(Effort::Quick).unwrap();
    assert_eq!((record.kernel.as_deref(), rig.now), (Some("default"), BUDGET));
    assert!(!record.verdicts.contains_key("fast"));
    let record = rig.run(Effort::Full).unwrap();
    assert_eq!(record.kernel.as_deref(), Some("fast"));
    assert_eq!(record.verdicts["stuck"], Verdict::SlowToCompile);
}

#[test]
fn a_check_that_cannot_end_in_time_is_begun_only_during_a_download() {
    let planted = [("default", 1.0, Flaw::Compiles(1)), ("fast", 2.0, Flaw::Compiles(3))];
    let mut rig = FakeRig::new(&planted);
    assert_eq!((rig.winner(Effort::Quick).as_str(), rig.checked.len()), ("default", 1));
    let mut rig = FakeRig { download: Duration::from_secs(60), ..FakeRig::new(&planted) };
    assert_eq!((rig.winner(Effort::Quick).as_str(), rig.waited()), ("fast", Duration::ZERO));
}

#[test]
fn a_candidate_that_kills_the_process_is_left_out_afterwards() {
    let planted = [sound("default", 1.0), ("killer", 9.0, Flaw::Kills), sound("fast", 2.0)];
    let mut rig = FakeRig::new(&planted);
    assert_eq!(rig.run(Effort::Quick), None);
    assert_eq!(rig.stored.as_ref().unwrap().trying.as_deref(), Some("killer"));
    assert_eq!(rig.winner(Effort::Quick), "fast");
    // Full effort gives it one more chance, and no third.
    assert_eq!(rig.run(Effort::Full), None);
    for _ in 0..2 {
        assert_eq!(
            rig.run(Effort::Full).unwrap().verdicts["killer"],
            Verdict::Crashed { times: 2 }
        );
        assert_eq!(rig.checked, ["fast", "default"]);
    }
}

#[test]
fn a_crash_in_another_process_is_counted_and_the_contest_goes_on() {
    let planted = [sound("default", 1.0), ("crasher", 9.0, Flaw::Crashes), sound("fast", 2.0)];
    let mut rig = FakeRig::new(&planted);
    for (effort, times) in [(Effort::Quick, 1), (Effort::Full, 2), (Effort::Full, 2)] {
        let record = rig.run(effort).unwrap();
        assert_eq!(record.kernel.as_deref(), Some("fast"));
        assert_eq!(record.verdicts["crasher"], Verdict::Crashed { times });
    }
}

#[test]
fn a_champion_that_fails_later_gives_way_to_the_one_that_it_beat() {
    // "lost" wins its first duel in twelve samples, and fails during the next.
    let planted = [sound("default", 1.0), ("lost", 9.0, Flaw::FailsAfter(13)), sound("slow", 0.1)];
    let record = FakeRig::new(&planted).run(Effort::Full).unwrap();
    assert_eq!(record.verdicts["lost"].to_string(), "failed: planted");
    assert_eq!(record.kernel.as_deref(), Some("default"));
}

#[test]
fn where_a_crash_could_not_be_remembered_only_the_default_is_tried() {
    let planted = [sound("default", 1.0), ("killer", 9.0, Flaw::Kills)];
    let mut rig = FakeRig { is_read_only: true, ..FakeRig::new(&planted) };
    assert_eq!(rig.winner(Effort::Quick), "default");
    assert_eq!(FakeRig::new(&planted).winner(Effort::FirstOnly), "default");
}

#[test]
fn a_flawed_default_or_champion_gives_way() {
    for flaw in [Flaw::Wrong, Flaw::FailsCheck, Flaw::FailsAfter(0), Flaw::FailsAfter(10)] {
        let record =
            FakeRig::new(&[("default", 9.0, flaw), sound("other", 1.0)]).run(Effort::Quick);
        assert_eq!(record.unwrap().kernel.as_deref(), Some("other"));
    }
    let record = FakeRig::new(&[("default", 1.0, Flaw::Wrong)]).run(Effort::Quick).unwrap();
    assert_eq!((record.flops(), record.kernel), (None, None));
}

#[test]
fn a_device_that_does_not_open_blames_nobody() {
    let mut rig = FakeRig::new(&[sound("default", 1.0), sound("fast", 2.0)]);
    let before = rig.run(Effort::Quick);
    rig.planted[1].2 = Flaw::NoDevice;
    assert_eq!(rig.run(Effort::Full), before);
}

#[test]
fn the_first_stored_format_is_read_and_written_back_whole() {
    let ledger = Ledger::parse(FIXTURE).unwrap();
    let json = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
    assert_eq!(json(&ledger.to_bytes()), json(FIXTURE));
    let [card, weak] = ledger.records() else { panic!("{ledger:?}") };
    assert_eq!((card.flops(), card.case_for_cpu()), (Some(4.5e12), None));
    let reason = "A weak GPU was measured at 180 GFLOP/s, and the CPU at 1.04 TFLOP/s";
    assert_eq!(weak.case_for_cpu().unwrap(), reason);

    let mut card = card.clone();
    card.disqualify("rolled-f16", Verdict::SlowToCompile);
    assert_eq!(card.kernel.as_deref(), Some("rolled-f32"));
    card.disqualify("rolled-f32", Verdict::Crashed { times: 1 });
    assert!(card.case_for_cpu().unwrap().contains("ended"));
    card.disqualify("rolled-f32", Verdict::SlowToCompile);
    assert!(card.case_for_cpu().unwrap().contains("did not finish"));
}

#[test]
fn damage_costs_only_what_it_touches_and_a_later_version_is_left_alone() {
    let count = |bytes: &[u8]| Ledger::parse(bytes).map(|ledger| ledger.records().len());
    for length in 0..FIXTURE.len() - 1 {
        assert_eq!(count(&FIXTURE[..length]), Some(0));
    }
    let edited = |from, to| String::from_utf8_lossy(FIXTURE).replacen(from, to, 1).into_bytes();
    assert_eq!(count(&edited("\"q4\"", "\"q5\"")), Some(1));
    assert_eq!(count(&edited("\"version\": 1", "\"version\": 2")), None);
    assert_eq!([count(b"[]"), count(b"{\"version\": 1, \"records\": 7}")], [Some(0); 2]);
}

#[test]
fn the_ledger_keeps_the_newest_records_and_one_for_each_conditions() {
    let under = |driver: usize| Conditions { driver: driver.to_string(), ..conditions() };
    let mut ledger = Ledger::default();
    for driver in (0..40).chain([20]) {
        ledger.insert(Record::new(under(driver)));
    }
    assert_eq!((ledger.records().len(), &ledger.records()[31].conditions), (32, &under(20)));
    assert!(ledger.find(&under(7)).is_none() && ledger.find(&under(8)).is_some());
}
