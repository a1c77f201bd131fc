//! The JSON that describes a bundle.

use std::path::PathBuf;

use auxtrace_text::{decode, number};
use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bundle {
    #[serde(rename = "type")]
    pub kind: String,
    pub cpu_info: Option<CpuInfo>,
    pub processes: Option<Vec<Process>>,
    pub cpus: Option<Vec<Cpu>>,
    pub tsc_perf_zero_conversion: Option<Conversion>,
    pub kernel: Option<Kernel>,
}

#[derive(Deserialize)]
pub(super) struct CpuInfo {
    pub vendor: Option<String>,
    pub family: Number<u16>,
    pub model: Number<u8>,
    pub stepping: Number<u8>,
}

#[derive(Deserialize)]
pub(super) struct Process {
    pub pid: Number<i32>,
    pub threads: Option<Vec<Thread>>,
    pub modules: Option<Vec<Module>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thread {
    pub tid: Number<i32>,
    pub ipt_trace: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Module {
    pub system_path: PathBuf,
    /// A copy of the file.
    pub file: Option<PathBuf>,
    pub load_address: Number<u64>,
    pub uuid: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cpu {
    pub id: Number<u32>,
    pub ipt_trace: PathBuf,
    pub context_switch_trace: Option<PathBuf>,
}

#[derive(Deserialize)]
pub(super) struct Conversion {
    #[serde(rename = "timeMult")]
    pub mult: Number<u32>,
    #[serde(rename = "timeShift")]
    pub shift: Number<u16>,
    #[serde(rename = "timeZero")]
    pub zero: Number<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Kernel {
    pub file: PathBuf,
    pub load_address: Option<Number<u64>>,
}

/// An integer, or a string that holds one: not every JSON writer can keep 64 bits.
#[derive(Clone, Copy)]
pub(super) struct Number<T>(pub T);

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let bits = match &value {
            Value::String(text) => number(text),
            // A writer with only signed integers gives large addresses as negative.
            other => other.as_u64().or(other.as_i64().map(i64::cast_unsigned)),
        };
        bits.and_then(|bits| bits.try_into().ok()).map(Self).ok_or_else(|| {
            let expected = "an integer in range, or a string with one in decimal or 0x hex";
            D::Error::invalid_value(Unexpected::Other(&value.to_string()), &expected)
        })
    }
}

impl Bundle {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bundle: Self = serde_json::from_str(&decode(bytes))
            .map_err(|error| format!("in its JSON, {error}"))?;
        if bundle.kind != "intel-pt" {
            return Err(format!("its type is \"{}\", not \"intel-pt\"", bundle.kind));
        }
        Ok(bundle)
    }
}

/// Whether the JSON parser's complaint would be the most helpful thing to say of `bytes`.
pub(in crate::input) fn resembles_bundle(bytes: &[u8]) -> bool {
    const ENOUGH: usize = 4096;
    let start = decode(&bytes[..bytes.len().min(ENOUGH)]);
    start.trim_start().starts_with('{') || start.contains("\"intel-pt\"")
}
