//! The `groups` and `users` sections.

use super::reader::Reader;
use super::{Action, Group, User};
use crate::Entry;

pub fn read_group(reader: &mut Reader, entry: &Entry) -> Option<Action> {
    // cfn-init makes the group whatever its value is, as in `docker: "true"`.
    reader.leniently(|reader| reader.attributes(&entry.node, &["gid"]));
    Some(Action::Group(Group { name: reader.name(entry)?, gid: reader.optional(&entry.node, "gid", Reader::number) }))
}

pub fn read_user(reader: &mut Reader, entry: &Entry) -> Option<Action> {
    let node = &entry.node;
    reader.attributes(node, &["uid", "groups", "homeDir"])?;
    Some(Action::User(User {
        name: reader.name(entry)?,
        uid: reader.optional(node, "uid", Reader::number),
        groups: reader.optional(node, "groups", Reader::texts).unwrap_or_default(),
        home: reader.optional(node, "homeDir", Reader::text),
    }))
}
