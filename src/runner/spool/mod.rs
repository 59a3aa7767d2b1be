//! An attempt's folder on a node, which the worker and the supervisors share. Supervisors outlive upgrades, so every
//! released [`FORMAT`] must stay readable.
//!
//! Making the folder claims the attempt. It holds:
//!
//! | File | What it is |
//! |---|---|
//! | `spec` | The [`Spec`], which says what to run |
//! | `control` | The supervisor's socket, which takes one `Control` a line |
//! | `started` | A [`JobStart`], once the job may have run |
//! | `outcome` | The outcome, until the head has committed it. During the clean-up after a job, an early one |
//! | `step-N` | What step N is to run, until its supervisor has read that |
//! | `step-N.running` | From then on, a [`RunningStep`] |
//! | `step-N.socket` | The socket of the step's supervisor |
//! | `step-N.outcome` | The step's outcome, until the head has committed it |
//!
//! Output that no client had fetched when a step's supervisor left lies beside the folder, in `unread-ATTEMPT/N`, since
//! it outlasts the claim. So does `login-JOB-USER`, the login environment that an array's tasks share.

mod claim;
mod forwarder;
mod job_start;
mod spec;

pub use claim::{Claim, RunningStep, UNREAD_PREFIX, VARIABLE};
pub use forwarder::ForwarderPlan;
pub use job_start::JobStart;
pub use spec::{FORMAT, Spec, SpecError};
