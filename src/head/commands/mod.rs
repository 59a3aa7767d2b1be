//! Every command that the head's loop takes. Nothing else changes the cluster or writes the database.
//!
//! Most are a `cluster::Command` as it is. The others add what the cluster knows nothing of: links to workers, tokens,
//! the outbox and files. Rules about jobs and nodes belong in `cluster/`, where the simulation reaches them.

mod cluster;
mod forward;
mod nodes;
mod outbox;
mod retention;
mod snapshots;
mod tokens;

pub use cluster::{Reconfigure, StartStepIfFree, Submit};
pub use forward::{RecordForwardPort, RedeemForwardLink, link_code_secret, link_cookie_secret};
pub use nodes::{ConnectWorker, DisconnectWorker, HearWorker, RemoveNode, SendToWorker};
pub use outbox::ChangeOutbox;
pub use retention::{Expire, ExpireUploads};
pub use snapshots::{StoreSnapshot, not_stored, over_cap};
pub use tokens::{
    CreateToken, EnrolNode, JoinNode, OpenSession, RedeemLoginLink, RetireToken, RevokeToken,
    SESSION_SECONDS, SINGLE_USE_SECONDS, session_secret, spent_join_token,
};
