//! Flow from constructed traces. Expectations follow the Intel SDM's chapter on Processor Trace,
//! Intel's specification updates, or a model processor.

mod arm;
mod branches;
mod builder;
mod damage;
mod errata;
mod events;
mod guests;
mod model;
mod periods;
mod recorder;
mod snapshots;
mod time;
mod twins;
