//! Serves links to the web servers in jobs. docs/security.md says what this defends against.
//!
//! A job's pages must not share an origin with labq's page or with another person's, so each user has a port of their
//! own (`ports`). Browsers send cookies to every port of a host, so a link's cookie is bound to a secret path (`proxy`).
//! `headers` keeps the job's server from seeing or setting anything beyond that path.

mod headers;
mod ports;
mod proxy;
mod server;

pub use ports::{port_of, reopen_ports};
pub use proxy::{CODE_PARAMETER, new_path};
pub use server::connect;
