//! The documents for links to the web servers in a job.

use serde::{Deserialize, Serialize};
use std::num::NonZeroU16;
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ForwardQuery {
    /// Where a process of the job listens. Without one, the link leads to the job's notebook.
    #[param(value_type = Option<u16>, minimum = 1)]
    pub port: Option<NonZeroU16>,
    /// By default the job's first.
    pub node: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ForwardLink {
    /// It lets one browser or cookie jar in, if it is opened within an hour.
    pub url: String,
    pub notices: Vec<String>,
}
