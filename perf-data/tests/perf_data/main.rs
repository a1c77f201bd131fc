//! The reader and the writer against each other, the format's definition, and other tools.

mod coresight;
mod corpus;
mod damage;
mod fixture;
mod layouts;
mod peer;
mod perf;
mod round_trip;
mod stored;
