//! What docs/security.md and docs/limits.md promise.

mod wire;

mod credentials;
mod identity;
mod limits;
mod parsers;
mod routes;
mod secrets;

use crate::lab::Lab;
use std::process::Command;

/// The header that shows a new token of this user's.
fn token_of(lab: &Lab, user: &str) -> String {
    wire::bearer(lab.labq(&format!("token create --user {user}")).ok().trim())
}

fn node_secret(lab: &Lab, node: &str) -> String {
    let membership: serde_json::Value =
        serde_json::from_str(&lab.read(&format!("../{node}/worker/membership.json"))).unwrap();
    membership["credential"]["secret"]
        .as_str()
        .unwrap()
        .to_string()
}

/// The same command, started by a shell that has done something first.
fn after(lab: &Lab, preparation: &str, command: &Command) -> Command {
    let mut shell = lab.command("bash");
    shell.args(["-c", &format!("{preparation}; exec \"$@\""), "bash"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}
