//! Input past a limit gets a refusal that names it, and input below one takes little memory, with every command.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::machine::{Machine, Ran};

const INIT: &str = "AWS::CloudFormation::Init";
const READERS: [&str; 5] =
    ["check t", "plan --fresh t -r R0", "plan t --from t -r R0", "run t -r R0", "get-metadata t -r R0"];

fn in_a_gigabyte(m: &Machine, command: &str) -> Ran {
    m.sh(&format!("ulimit -v 1000000; ulimit -t 100; cfn-boot {command}"))
}

fn assert_refused(document: &str, commands: &[&str], limit: &str) {
    let m = Machine::new();
    m.write_bytes("t", document.as_bytes());
    for command in commands {
        let command = if document.contains("R0") { (*command).to_owned() } else { command.replace(" -r R0", "") };
        in_a_gigabyte(&m, &command).exits(1).says(limit);
    }
}

fn many(count: usize, entry: impl Fn(usize) -> (String, Value)) -> Value {
    Map::from_iter((0..count).map(entry)).into()
}

fn resources(count: usize, config: &Value) -> Value {
    many(count, |index| (format!("R{index}"), json!({"Metadata": {INIT: {"config": config}}})))
}

fn with_user_data(script: &str) -> String {
    json!({"Resources": {"R0": {"Type": "AWS::EC2::Instance", "Properties": {"UserData": {"Fn::Base64": script}}}}})
        .to_string()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// It renders to 10 MB.
fn large_file() -> Value {
    json!({"content": "{{#l}}".repeat(3) + &"x".repeat(10_000) + &"{{/l}}".repeat(3), "context": {"l": vec!["a"; 10]}})
}

#[test]
fn mustache_is_counted_over_all_files_and_resources() {
    let files = |count| json!({"files": many(count, |index| (format!("/proc/none/{index}"), large_file()))});
    let commands = [&READERS[..4], &["init t", "rehearse t"]].concat();
    assert_refused(&json!({INIT: {"config": files(200)}}).to_string(), &commands, "limit of 64 MiB");
    let template = json!({"Resources": resources(200, &files(1))}).to_string();
    assert_refused(&template, &["check t"], "limit of 64 MiB");
    let m = Machine::new();
    m.write_bytes("t", template.as_bytes());
    in_a_gigabyte(&m, "plan t --from t -r R199").exits(0);
}

#[test]
fn functions_are_counted_over_all_resources() {
    let (large, hundred) = ("x".repeat(100_000), vec!["a"; 100]);
    for value in [
        json!({"Fn::Sub": "${Large}".repeat(100)}),
        json!({"Fn::Join": [{"Ref": "Large"}, hundred]}),
        (0..15).fold(json!({"Ref": "Large"}), |inner, _| json!({"Fn::Base64": inner})),
        (0..30).fold(json!({"Ref": "Large"}), |inner, _| json!({"Fn::Join": ["", [inner]]})),
        json!(vec![json!({"Fn::FindInMap": ["M", "a", "b"]}); 100]),
        json!({"Fn::ForEach::A": ["A", hundred, {"Fn::ForEach::B": ["B", {"Fn::Split": [",", {"Ref": "Large"}]}, {"${A}": {"Ref": "B"}}]}]}),
    ] {
        let template = json!({
            "Parameters": {"Large": {"Default": large}},
            "Mappings": {"M": {"a": {"b": {&large: "a key counts too"}}}},
            "Resources": resources(200, &json!({"files": {"/proc/none": {"content": value}}})),
        });
        assert_refused(&template.to_string(), &READERS, "limit of 64 MiB");
    }
}

#[test]
fn includes_are_counted_together() {
    let m = Machine::new();
    let include = json!({"Fn::Transform": {"Name": "AWS::Include", "Parameters": {"Location": "part"}}});
    m.write("part", &json!({"x".repeat(4 << 20): "a"}).to_string())
        .write("t", &json!({INIT: vec![include; 1000]}).to_string());
    in_a_gigabyte(&m, "check t").exits(1).says("limit of 64 MiB");
}

#[test]
fn check_counts_the_steps_of_each_set_and_of_each_call() {
    let config = json!({"commands": many(400, |index| (format!("c{index:03}"), json!({"command": "true"})))});
    let document = json!({INIT: {"configSets": {"default": vec!["c"; 400]}, "c": config}});
    assert_refused(&document.to_string(), &[&READERS[..4], &["init t"]].concat(), "limit of 100,000 steps");
    let init = json!({"configSets": {"a": vec!["c"; 200], "b": vec!["c"; 200]}, "c": config});
    let mut template: Value = serde_json::from_str(&with_user_data("#!/bin/sh\ncfn-boot run -c a,b")).unwrap();
    template["Resources"]["R0"]["Metadata"] = json!({INIT: init});
    assert_refused(&template.to_string(), &["check t"], "limit of 100,000 steps");
    Machine::new().write("t", &json!({INIT: init}).to_string()).sh("cfn-boot check t").exits(0);
    let long_name = json!({"commands": {"n".repeat(100_000): {"command": "true"}}});
    let document = json!({INIT: {"configSets": {"default": vec!["c"; 20_000]}, "c": long_name}});
    assert_refused(&document.to_string(), &READERS[..4], "limit of 16 MiB");
}

#[test]
fn a_config_that_is_listed_many_times_is_not_copied() {
    let m = Machine::new();
    let text = "x".repeat(300_000);
    let config = json!({
        "files": {m.path("f").to_str().unwrap(): {"content": text, "mode": "600"}},
        "commands": {"a": {"command": format!("exit 7 # {}", &text[..100_000]), "test": format!("true # {}", &text[..100_000])}},
    });
    let sets = json!({"default": vec!["c"; 5000]});
    m.write("t", &json!({INIT: {"configSets": sets, "c": config}}).to_string());
    for command in ["check t", "plan --fresh t", "plan --fresh t --json", "plan t --from t"] {
        assert!(in_a_gigabyte(&m, command).exits(0).stdout.len() < 5 << 20, "{command}");
    }
    in_a_gigabyte(&m, "run t").exits(7);
    m.sh("test $(du -sk state | cut -f1) -lt 5000").exits(0);
}

#[test]
fn user_data_that_multiplies_is_checked_in_little_memory() {
    let many = |text: &str| text.repeat(2000);
    let doubling: String = (1..40).map(|level| format!("f{level}() {{ f{0} $@ $@; f{0}; }}\n", level - 1)).collect();
    let aliases: String =
        (1..9).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10))).collect();
    for script in [
        format!("#!/bin/bash\nf() {{ echo {}; }}\n{}", many("a a "), many("f\nf\n")),
        format!("#!/bin/bash\nf() {{ g {}; }}\nf {}", many("$@ "), many("a ")),
        format!("#!/bin/bash\n{doubling}f39 a"),
        format!("#!/bin/bash\ncat >/a <<E\n#!/bin/sh\nrm {}\nE\n{}", many("/b "), many("sh /a\n")),
        format!("#!/bin/bash\na='bash -c \"$a; $a\"'\nbash -c \"$a\"\n{}", many("$(")),
        format!("#!/bin/bash\nf() {{ cat >/a.sh <<E\ng() {{ a a a a; }}\n{}E\n}}\n{}", many("g\n"), many("f\n")),
        format!("#cloud-config\na0: &a0 x\n{aliases}"),
    ] {
        let m = Machine::new();
        m.write_bytes("t", with_user_data(&script).as_bytes());
        m.sh("ulimit -v 400000; ulimit -t 100; cfn-boot check t --ignore user-data-size,shellcheck")
            .exits(0)
            .says("not fully checked");
    }
}

#[test]
fn everything_that_nests_has_a_limit() {
    let content = "{{#a}}".repeat(100_000);
    let mustache = json!({INIT: {"config": {"files": {"/proc/none": {"content": content, "context": {}}}}}});
    let sets = many(20_000, |level| (format!("s{level}"), json!({"ConfigSet": format!("s{}", level + 1)})));
    let conditions = many(20_000, |level| (format!("C{level}"), json!({"Condition": format!("C{}", level + 1)})));
    let conditional = resources(1, &json!({"Fn::If": ["C0", {}, {}]}));
    for document in [mustache, json!({INIT: {"configSets": sets}})] {
        assert_refused(&document.to_string(), &[&READERS[..4], &["init t"]].concat(), "limit of 128 levels");
    }
    for document in [
        json!({"Conditions": conditions, "Resources": conditional}).to_string(),
        "{\"a\":".repeat(100_000),
        "- ".repeat(100_000),
    ] {
        assert_refused(&document, &READERS, "limit of 128 levels");
    }
    let nested = "Content-Type: message/rfc822\n\n".repeat(100_000);
    assert_refused(&nested, &[&READERS[..], &["init t"]].concat(), "limit of 500 Content-Type headers");
    let hidden = format!(
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-cfn-init\n\n{INIT}: {{}}\n\
         --B\nContent-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{}\n--B--\n",
        BASE64_STANDARD.encode(&nested[..nested.len() / 2])
    );
    Machine::new().write("t", &hidden).sh("cfn-boot check t --ignore user-data-size").exits(0);
}

#[test]
fn compressed_parts_are_counted_together() {
    let bomb = BASE64_STANDARD.encode(gzipped(&vec![b'#'; 15 << 20]));
    let part = format!("--B\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n{bomb}\n");
    let message = format!("Content-Type: multipart/mixed; boundary=B\n\n{}--B--\n", part.repeat(100));
    assert_refused(&message, &READERS, "limit of 64 MiB");
    let m = Machine::new();
    m.write_bytes("aws/user-data", &gzipped(message.as_bytes()));
    in_a_gigabyte(&m, "run --user-data --no-signal").exits(1).says("limit of 64 MiB");
}
