//! The list of the kinds of result that a part can hold.

use serde::{Deserialize, Serialize};

use super::PartError;
use super::ledger::{Book, Ledger};

/// Whether a kind's command prints its result, or writes it for another tool.
#[derive(PartialEq, Eq)]
pub(super) enum Use {
    Printed,
    Exported,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $usage:ident: $name:ident($kind:ty) -> $output:ty,)*) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum Body {
            $($name(Box<Ledger<$kind>>),)*
        }

        /// The result of parts that lack no shard.
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "there is only ever one")]
        pub enum Whole {
            $($(#[$doc])* $name($output),)*
        }

        $(impl From<Ledger<$kind>> for Body {
            fn from(ledger: Ledger<$kind>) -> Self {
                Self::$name(Box::new(ledger))
            }
        })*

        impl Body {
            pub(super) fn usage(&self) -> Use {
                match self {
                    $(Self::$name(_) => Use::$usage,)*
                }
            }

            pub(super) fn book(&self) -> &dyn Book {
                match self {
                    $(Self::$name(ledger) => &**ledger,)*
                }
            }

            pub(super) fn book_mut(&mut self) -> &mut dyn Book {
                match self {
                    $(Self::$name(ledger) => &mut **ledger,)*
                }
            }

            pub(super) fn is_like(&self, other: &Self) -> bool {
                match (self, other) {
                    $((Self::$name(ours), Self::$name(theirs)) => ours.is_like(theirs),)*
                    _ => false,
                }
            }

            pub(super) fn merge(&mut self, other: Self) -> Result<(), PartError> {
                match (self, other) {
                    $((Self::$name(ours), Self::$name(theirs)) => ours.merge(*theirs),)*
                    _ => unreachable!("only parts that are alike are merged"),
                }
            }

            pub(super) fn finish(self) -> Result<Whole, PartError> {
                match self {
                    $(Self::$name(ledger) => ledger.finish().map(Whole::$name),)*
                }
            }
        }
    };
}

// A file names its kind by its place in this list, so new ones go last.
kinds! {
    /// Of `stats`.
    Printed: Stats(crate::stats::Sharded) -> crate::stats::Stats,
    /// Of a flat `report`.
    Printed: Report(crate::report::flat::Sharded) -> crate::report::Report,
    /// Of `report --annotate`.
    Printed: Annotation(crate::report::annotate::Sharded) -> Result<crate::report::Annotation, crate::UnknownFunction>,
    /// Of `calls`, unless no shard has what was to be measured.
    Printed: Calls(crate::calls::sharded::Sharded) -> Result<crate::calls::Calls, crate::calls::Error>,
    /// Of `report` with call stacks.
    Printed: StackReport(crate::report::stacked::Sharded) -> crate::report::Report,
    /// Of `export` to folded stacks or a flame graph.
    Exported: Flames(crate::export::flame::sharded::Sharded) -> (crate::export::flame::Flames, crate::export::flame::Form),
    /// Of `export --format edges`, by the addresses at which they ran.
    Exported: Edges(crate::export::counts::edges::Sharded) -> crate::export::counts::Edges,
    /// Of the other exports that are made from counts.
    Exported: Counts(crate::export::counts::sharded::Sharded) -> crate::export::counts::Merged,
}
