//! How a part holds a unit of time, for `#[serde(with)]`.

use auxtrace_decode::TimeBase;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[expect(clippy::ref_option, clippy::trivially_copy_pass_by_ref, reason = "serde calls it so")]
pub fn serialize<S: Serializer>(base: &Option<TimeBase>, to: S) -> Result<S::Ok, S::Error> {
    base.map(|base| base == TimeBase::Nanoseconds).serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeBase>, D::Error> {
    let base = |is_ns| if is_ns { TimeBase::Nanoseconds } else { TimeBase::Ticks };
    Ok(Option::deserialize(from)?.map(base))
}
