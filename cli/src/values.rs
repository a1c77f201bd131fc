//! Parsers for options' values, with what clap says when they fail.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::ops::{Bound, RangeBounds};

/// A whole number in `range`, which `T` can hold.
pub fn within<T: TryFrom<u64>>(
    range: impl RangeBounds<u64> + Clone,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let number = auxtrace_text::number(text).filter(|number| range.contains(number));
        let number = number.ok_or_else(|| match (range.start_bound(), range.end_bound()) {
            (Bound::Included(least), Bound::Included(most)) => {
                format!("expected a whole number from {least} to {most}")
            }
            (Bound::Included(least), _) => format!("expected a whole number of {least} or more"),
            _ => "expected a whole number".to_owned(),
        })?;
        number.try_into().or(Err("the number is too large".to_owned()))
    }
}

pub fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    within(..)(text)
}

pub fn above_zero(text: &str) -> Result<NonZeroUsize, String> {
    within::<usize>(1..)(text).map(|count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN))
}

/// A process or thread. As in perf, -1 is the unknown one.
pub fn task(text: &str) -> Result<i32, String> {
    if text.trim() == "-1" { Ok(-1) } else { number(text) }
}

#[expect(clippy::unnecessary_wraps, reason = "clap's parsers return a result")]
pub fn name(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

/// The kernel cuts a thread's name short, so it may end in a space.
#[expect(clippy::unnecessary_wraps, reason = "clap's parsers return a result")]
pub fn thread_name(text: &str) -> Result<String, Infallible> {
    Ok(text.trim_start().to_owned())
}
