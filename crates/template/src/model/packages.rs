//! The `packages` section.

use super::reader::ModelReader;
use super::{Action, Item, PackageManager, Packages, Section, keys};
use crate::{Entry, Node};

pub fn read(reader: &mut ModelReader, section: &Node) -> Vec<Item> {
    reader.attributes_with_hint(section, &keys::packages(), |entry| {
        (!entry.node.is_map())
            .then(|| "a package belongs one level down, under its manager, such as yum or apt".to_owned())
    });
    let filled = |key| section.entry(key).filter(|entry| !entry.node.is_empty());
    let mut items = Vec::new();
    if let Some(entry) = filled("msi") {
        items.push(reader.item(Section::Packages, entry, |reader| Some(reader.windows(Section::Packages, entry))));
    }
    for (key, manager) in PackageManager::by_key() {
        let Some(entry) = filled(key) else { continue };
        items.push(reader.item(Section::Packages, entry, |reader| read_manager(reader, manager, &entry.node)));
    }
    items
}

fn read_manager(reader: &mut ModelReader, manager: PackageManager, node: &Node) -> Option<Action> {
    if !node.is_map() {
        return reader.invalid(node, "expected a map of names to versions, such as {nginx: []}");
    }
    let package = |entry: &Entry| {
        reader.within(entry, |reader, versions| {
            // Under rpm the key is only a label.
            let name = if manager == PackageManager::Rpm { entry.key.to_string() } else { reader.name(entry)? };
            if versions.is_map() && !versions.is_empty() {
                return reader.invalid(versions, "expected a version or a list of versions, but this is a map");
            }
            Some((name, reader.texts(versions)?))
        })
    };
    let wanted: Vec<_> = node.entries().iter().map(package).collect();
    Some(Action::Packages(Packages { manager, wanted: wanted.into_iter().collect::<Option<_>>()? }))
}
