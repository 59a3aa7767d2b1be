//! The types that every other folder shares: ids, requests, states, causes, nodes and units.
//!
//! Nothing here reads a clock, file, socket or database. Types that derive `Serialize` are stored or sent, so their JSON
//! must stay readable by later releases.

/// Makes a type with `Display` and `FromStr` a plain string in JSON and in the OpenAPI document.
macro_rules! serialize_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                <String as utoipa::PartialSchema>::schema()
            }
        }
        impl utoipa::ToSchema for $name {}
    };
}

#[macro_use]
mod sparse;

mod actor;
mod allocation;
mod array_failures;
pub mod as_base64;
mod attempt;
mod capability;
mod capacity;
mod cause;
mod change;
mod charge;
mod constraint;
mod container;
mod control;
mod dependency;
mod efficiency;
mod event;
mod exit;
mod forward;
mod gpu;
pub mod hostlist;
mod ids;
mod index_set;
mod job;
mod layout;
pub mod limits;
mod node;
mod node_state;
mod notice;
mod outcome;
pub mod output;
pub mod paths;
pub mod placeholders;
mod policy;
mod reason;
mod refusal;
mod remote;
mod remote_job;
mod request;
mod resources;
mod series;
mod settings;
mod shared_resources;
pub mod signals;
mod snapshot;
mod state;
mod step;
mod storage;
mod sweep;
mod task;
mod time;
mod token;
mod ulimits;
pub mod units;
mod usage;

pub use actor::*;
pub use allocation::*;
pub use array_failures::*;
pub use attempt::*;
pub use capability::*;
pub use capacity::*;
pub use cause::*;
pub use change::*;
pub use charge::*;
pub use constraint::Constraint;
pub use container::{BindMount, Container, Runtime};
pub use control::*;
pub use dependency::*;
pub use efficiency::*;
pub use event::*;
pub use exit::*;
pub use forward::*;
pub use gpu::*;
pub use ids::*;
pub use index_set::IndexSet;
pub use job::*;
pub use layout::{Distribution, GpuBinding};
pub use node::*;
pub use node_state::*;
pub use notice::*;
pub use outcome::*;
pub use policy::*;
pub use reason::*;
pub use refusal::*;
pub use remote::*;
pub use remote_job::*;
pub use request::*;
pub use resources::*;
pub use series::*;
pub use settings::*;
pub use shared_resources::{RecentResources, SharedResources};
pub use snapshot::*;
pub use sparse::is_default;
pub use state::*;
pub use step::*;
pub use storage::*;
pub use sweep::*;
pub use task::*;
pub use time::Time;
pub use token::*;
pub use ulimits::{Propagate, ULIMIT_PREFIX, ULIMITS};
pub use usage::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
