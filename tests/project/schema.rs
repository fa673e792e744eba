//! The JSON Schema has the keys that the reader takes. tests/integrations tries it with a real validator.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::machine::Machine;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cfn-boot.schema.json");
const PROBE: &str = "zzzzzzzzzzzz";

#[test]
fn the_file_is_what_the_command_prints() {
    let printed = Machine::new().sh("cfn-boot schema").exits(0).stdout;
    assert!(std::fs::read_to_string(FILE).unwrap() == printed, "run: cargo run -- schema >cfn-boot.schema.json");
}

/// Adds each place that takes a fixed set of keys, by its path, with those keys.
fn collect(schema: &Value, part: &Value, path: &[String], places: &mut Vec<(Vec<String>, BTreeSet<String>)>) {
    let Some(reference) = part["$ref"].as_str().or(part["allOf"][0]["$ref"].as_str()) else { return };
    let definition = schema.pointer(&reference[1..]).unwrap();
    let below = |key: &str| [path, &[key.to_owned()]].concat();
    collect(schema, &definition["additionalProperties"], &below("name"), places);
    let Some(properties) = definition["properties"].as_object() else { return };
    for (key, property) in properties {
        assert!(property["description"].as_str().is_some_and(|text| text.ends_with('.')), "{key} has no description");
        collect(schema, property, &below(key), places);
    }
    if definition["additionalProperties"] == false {
        places.push((path.to_vec(), properties.keys().cloned().collect()));
    }
}

#[test]
fn the_reference_names_each_key() {
    let (schema, mut places) = (Machine::new().sh("cfn-boot schema").json(), Vec::new());
    collect(&schema, &schema, &[], &mut places);
    let manual = include_str!("../../docs/reference/metadata.md");
    let code = manual.split('`').skip(1).step_by(2).chain(manual.lines().filter(|line| line.starts_with("## ")));
    let words: BTreeSet<_> = code.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric())).collect();
    let missing: BTreeSet<_> =
        places.iter().flat_map(|(_, keys)| keys).filter(|key| !words.contains(&***key)).collect();
    assert!(missing.is_empty(), "describe {missing:?} in docs/reference/metadata.md");
}

#[test]
fn each_place_has_the_keys_that_the_reader_lists_there() {
    let m = Machine::new();
    let (schema, mut places) = (m.sh("cfn-boot schema").json(), Vec::new());
    collect(&schema, &schema, &[], &mut places);
    // The reader lists no keys for these: a set's member has one, and Windows services are not read.
    places.retain(|(path, _)| !path.iter().any(|key| key == "configSets" || key == "windows"));
    assert!(places.len() >= 14, "{places:?}");
    for (path, in_schema) in places {
        let mut probe = json!({PROBE: {}});
        // Without this key, a map is not read as a source.
        if path.iter().any(|key| key == "sources") {
            probe["source"] = "/a.tgz".into();
        }
        let mut document = path.iter().rfold(probe, |inner, key| json!({key: inner}));
        document["AWS::CloudFormation::Init"]["config"] = json!({});
        let report = m.write("probe.json", &document.to_string()).sh("cfn-boot check probe.json --format json").json();
        let listed = report["findings"].as_array().unwrap().iter().find_map(|finding| {
            finding["message"].as_str()?.strip_prefix(PROBE)?.split_once("the keys here are ").map(|(_, keys)| keys)
        });
        let listed = listed.unwrap_or_else(|| panic!("no keys are listed for {path:?}: {report:#}"));
        assert_eq!(listed.split(", ").map(str::to_owned).collect::<BTreeSet<_>>(), in_schema, "at {path:?}");
    }
}
