//! What tuning found, and the file that keeps it.

use std::collections::BTreeMap;
use std::fmt;

use decider_kernels::{DeviceInfo, Variant};
use serde::{Deserialize, Serialize};

use super::Shape;

/// The version of the stored format.
const VERSION: u64 = 1;
/// The most records that are kept, the oldest being dropped. Each update of a driver or a browser
/// leaves a stale one behind.
const MAX_RECORDS: usize = 32;
/// The CPU must be this much faster to be preferred, since a GPU leaves the processor free.
const CPU_MARGIN: f64 = 1.1;

/// All that a measurement depends on. Under other conditions it is taken again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conditions {
    /// The adapter's name.
    pub adapter: String,
    /// The graphics API.
    pub backend: String,
    /// The driver and its version, or the browser and what it tells of the adapter.
    pub driver: String,
    /// The CPU's threads and instruction set.
    pub cpu: String,
    /// The hash of the product's shaders.
    pub shaders: String,
    /// The products that were timed.
    pub shape: Shape,
}

impl Conditions {
    /// The current conditions of `gpu`. `browser` stands in for the driver, which a browser
    /// withholds.
    pub fn of(gpu: &DeviceInfo, browser: &str, shape: Shape) -> Self {
        let cpu = DeviceInfo::cpu();
        Self {
            adapter: gpu.name.clone(),
            backend: gpu.backend.clone(),
            driver: format!("{} {browser}", gpu.driver).trim().to_owned(),
            cpu: format!("{}, {}", cpu.name, cpu.backend),
            shaders: Variant::shader_hash(),
            shape,
        }
    }
}

/// How one variant fared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It agrees with the CPU.
    Right {
        /// Its best rate, in floating-point operations a second.
        flops: f64,
    },
    /// Its results differ from the CPU's.
    Wrong {
        /// Which result differed.
        reason: String,
    },
    /// The device reported an error or was lost, or its runtime panicked.
    Failed {
        /// What was reported.
        reason: String,
    },
    /// Its shaders took too long to compile.
    SlowToCompile,
    /// The process or the worker ended while it was being tried.
    Crashed {
        /// How many times in a row.
        times: u32,
    },
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Right { flops } => formatter.write_str(&rate_text(*flops)),
            Self::Wrong { reason } => write!(formatter, "wrong: {reason}"),
            Self::Failed { reason } => write!(formatter, "failed: {reason}"),
            Self::SlowToCompile => formatter.write_str("too slow to compile"),
            Self::Crashed { .. } => formatter.write_str("the program ended while trying it"),
        }
    }
}

/// `flops` a second, for people: three digits of TFLOP/s or GFLOP/s.
pub fn rate_text(flops: f64) -> String {
    let (value, unit) = if flops >= 1e12 { (flops / 1e12, 'T') } else { (flops / 1e9, 'G') };
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$} {unit}FLOP/s")
}

/// What is known of one GPU for one shape of model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// What the figures hold for.
    pub conditions: Conditions,
    /// The winner's name, if any variant was right.
    pub kernel: Option<String>,
    /// The CPU's rate on the same products, in floating-point operations a second.
    pub cpu_flops: Option<f64>,
    /// The variant on trial. If no process is tuning, the last one ended during this trial.
    pub trying: Option<String>,
    /// Each variant that was tried, by name.
    pub verdicts: BTreeMap<String, Verdict>,
}

impl Record {
    /// A record in which nothing has been tried.
    pub fn new(conditions: Conditions) -> Self {
        Self { conditions, kernel: None, cpu_flops: None, trying: None, verdicts: BTreeMap::new() }
    }

    /// The rate of the variant called `kernel`, if it is known to be right.
    pub fn flops_of(&self, kernel: &str) -> Option<f64> {
        match self.verdicts.get(kernel)? {
            Verdict::Right { flops } => Some(*flops).filter(|&flops| flops > 0.0),
            _ => None,
        }
    }

    /// The winner's rate.
    pub fn flops(&self) -> Option<f64> {
        self.flops_of(self.kernel.as_ref()?)
    }

    /// Why the CPU is the better device, if it is.
    pub fn case_for_cpu(&self) -> Option<String> {
        let gpu = &self.conditions.adapter;
        match (self.flops(), self.cpu_flops, self.verdicts.get(Variant::CAUTIOUS.name())) {
            (Some(own), Some(cpu), _) if cpu > CPU_MARGIN * own => Some(format!(
                "{gpu} was measured at {}, and the CPU at {}",
                rate_text(own),
                rate_text(cpu)
            )),
            (None, _, Some(Verdict::Crashed { .. })) => {
                Some(format!("the program ended while it was trying {gpu}"))
            }
            (None, _, Some(Verdict::SlowToCompile)) => {
                Some(format!("{gpu} did not finish its trial"))
            }
            _ => None,
        }
    }

    /// The verdict on `kernel` after it has crashed once more.
    pub(super) fn next_crash(&self, kernel: &str) -> Verdict {
        match self.verdicts.get(kernel) {
            Some(Verdict::Crashed { times }) => Verdict::Crashed { times: times.saturating_add(1) },
            _ => Verdict::Crashed { times: 1 },
        }
    }

    /// Takes `kernel` out of use. If it was the winner, the fastest correct variant takes its
    /// place.
    pub fn disqualify(&mut self, kernel: &str, verdict: Verdict) {
        self.verdicts.insert(kernel.to_owned(), verdict);
        if self.flops().is_none() {
            let timed = self.verdicts.keys().filter_map(|name| Some((name, self.flops_of(name)?)));
            self.kernel = timed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(name, _)| name.clone());
        }
    }
}

/// The stored file: every record, the newest last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    version: u64,
    records: Vec<Record>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { version: VERSION, records: Vec::new() }
    }
}

impl Ledger {
    /// Reads the file. A damaged one counts as empty. One of a later version gives `None`, and
    /// should be left as it is for the release that wrote it.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let file: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        let records = match file["version"].as_u64() {
            Some(VERSION) => file["records"].as_array(),
            Some(version) if version > VERSION => return None,
            _ => None,
        };
        let intact = records.into_iter().flatten().filter_map(|one| Record::deserialize(one).ok());
        Some(Self { version: VERSION, records: intact.collect() })
    }

    /// The file's contents.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).unwrap_or_default()
    }

    /// Every record, the newest last.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The record that holds under `conditions`.
    pub fn find(&self, conditions: &Conditions) -> Option<&Record> {
        self.records.iter().find(|record| record.conditions == *conditions)
    }

    /// Adds `record`, in place of any other for its conditions.
    pub fn insert(&mut self, record: Record) {
        self.records.retain(|other| other.conditions != record.conditions);
        self.records.push(record);
        self.records.drain(..self.records.len().saturating_sub(MAX_RECORDS));
    }
}
