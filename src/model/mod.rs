//! The words that every other part shares. Nothing here reads a clock, file, socket or database.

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
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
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

pub mod as_base64;
mod attempt;
mod charge;
mod constraint;
mod dependency;
mod diagnosis;
mod efficiency;
mod gpu;
pub mod hostlist;
mod ids;
mod index_set;
mod job;
pub mod limits;
mod node;
mod notice;
pub mod output;
pub mod paths;
mod policy;
mod reason;
mod refusal;
mod request;
mod series;
mod settings;
mod shared_shape;
pub mod signals;
mod standing;
mod state;
mod step;
mod storage;
mod time;
mod token;
pub mod units;
mod usage;

pub use attempt::*;
pub use charge::*;
pub use constraint::Constraint;
pub use dependency::*;
pub use diagnosis::diagnose;
pub use efficiency::*;
pub use gpu::*;
pub use ids::*;
pub use index_set::IndexSet;
pub use job::*;
pub use node::*;
pub use notice::*;
pub use policy::*;
pub use reason::*;
pub use refusal::*;
pub use request::*;
pub use series::*;
pub use settings::*;
pub use shared_shape::{RecentShapes, SharedShape};
pub use standing::*;
pub use state::*;
pub use step::*;
pub use storage::*;
pub use time::Time;
pub use token::*;
pub use usage::*;
