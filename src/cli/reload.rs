//! `labq reload`: has the head read its configuration again, and names the changes that need a restart.

use crate::{
    client::{Client, CommandResult, Format},
    terminal,
};

pub(super) async fn run(client: &Client, format: Format) -> CommandResult {
    let reloaded = client.reload().await?;
    terminal::print_notices(&reloaded.notices);
    format.print(&reloaded, |reloaded| {
        terminal::println("The configuration is reloaded");
        for key in reloaded.needs_restart.iter() {
            terminal::println(&format!(
                "The new `{key}` applies only after a restart of the head"
            ));
        }
    })
}
