//! Translates between user names and numbers. labq knows users by name, so the numbers that these commands show are
//! those of the box that they run on.

use super::arguments::items;
use crate::sys::places;
use nix::unistd::{Group, Uid, User};
use std::{cell::RefCell, collections::HashMap, rc::Rc};

/// For a user who has no account on this box.
const NOBODY: u32 = 65_534;

pub struct UserIds {
    pub uid: u32,
    pub gid: u32,
    pub group: String,
}

thread_local! {
    /// A look-up may go to a directory server, and a listing asks once a row.
    static KNOWN: RefCell<HashMap<String, Rc<UserIds>>> = RefCell::default();
}

pub fn find(name: &str) -> Rc<UserIds> {
    KNOWN.with_borrow_mut(|known| {
        known
            .entry(name.to_string())
            .or_insert_with(|| Rc::new(look_up(name)))
            .clone()
    })
}

fn look_up(name: &str) -> UserIds {
    let Ok(Some(user)) = User::from_name(name) else {
        return UserIds {
            uid: name.parse().unwrap_or(NOBODY),
            gid: NOBODY,
            group: "nogroup".to_string(),
        };
    };
    let group = Group::from_gid(user.gid)
        .ok()
        .flatten()
        .map_or_else(|| user.gid.to_string(), |group| group.name);
    UserIds {
        uid: user.uid.as_raw(),
        gid: user.gid.as_raw(),
        group,
    }
}

/// `alice(1000)`.
pub fn with_uid(name: &str) -> String {
    format!("{name}({})", find(name).uid)
}

/// A list of names and numbers, as names.
pub fn names(list: &str) -> String {
    let name = |item: &str| {
        item.parse().map_or_else(
            |_| item.to_string(),
            |uid| places::user_name(Uid::from_raw(uid)),
        )
    };
    items(list).map(name).collect::<Vec<_>>().join(",")
}
