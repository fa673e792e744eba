//! The `groups` and `users` sections.

use super::reader::ModelReader;
use super::{Action, Group, User, keys};
use crate::Entry;

pub fn read_group(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    // cfn-init makes the group whatever its value is, as in `docker: "true"`.
    reader.leniently(|reader| reader.attributes(&entry.node, keys::GROUP));
    let name = reader.name(entry)?;
    Some(Action::Group(Group { name, gid: reader.optional(&entry.node, "gid", ModelReader::number) }))
}

pub fn read_user(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    let node = &entry.node;
    reader.attributes(node, keys::USER)?;
    Some(Action::User(User {
        name: reader.name(entry)?,
        uid: reader.optional(node, "uid", ModelReader::number),
        groups: reader.optional(node, "groups", ModelReader::texts).unwrap_or_default(),
        home: reader.optional(node, "homeDir", ModelReader::text),
    }))
}
