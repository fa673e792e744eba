use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};

use super::*;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, cases: 300, ..Config::default() }
}

fn as_json(node: &Node) -> Json {
    serde_json::from_str(&node.to_json(JsonStyle::Python)).unwrap()
}

fn resolve(value: &str, inputs: &[(&str, &str)]) -> Resolved {
    let template = format!(
        "Parameters: {{Given: {{}}, Missing: {{}}, Zones: {{Type: CommaDelimitedList, Default: 'a, b'}}, Hidden: {{NoEcho: true, Default: 'p:q'}}}}
Mappings: {{Size: {{dev: {{workers: 1}}}}}}
Conditions:
  Yes: !Equals [1, '1']
  Open: !Equals [!Ref Missing, x]
  Settled: !Or [!Condition Open, !Condition Yes]
  Loop: !Not [!Condition Loop]
Resources:
  Db: {{}}
  Server: {{Metadata: {{value: {value}}}}}"
    );
    let inputs = inputs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    let document = Document::new(parse(template.as_bytes()).unwrap(), inputs).unwrap();
    document.metadata(document.resource("Server")).unwrap()
}

fn rules(resolved: &Resolved) -> Vec<&str> {
    resolved.findings.iter().map(|finding| finding.rule.name()).collect()
}

#[test]
fn functions_give_what_cloudformation_gives() {
    for (value, expected) in [
        (
            "!Sub '${AWS::Partition} ${AWS::URLSuffix} ${!Kept} ${Db.Port} $x ${'",
            json!("aws-cn amazonaws.com.cn ${Kept} 5432 $x ${"),
        ),
        ("!Sub ['${n}', {n: !FindInMap [Size, dev, workers], unused: !Ref Missing}]", json!("1")),
        ("!FindInMap [Size, prod, workers, {DefaultValue: 8}]", json!("8")),
        ("!Join ['-', [a, !Ref 'AWS::NoValue', !Select [1, !Ref Zones]]]", json!("a-b")),
        ("!Select [0, [a, !Ref Missing]]", json!("a")),
        ("!Split [':', 'a::b']", json!(["a", "", "b"])),
        ("{'Fn::Length': !Ref Zones}", json!("2")),
        ("{'Fn::Base64': !GetAtt [Db, Port]}", json!("NTQzMg==")),
        ("!ToJsonString {a: [1, true, x]}", json!(r#"{"a":[1,true,"x"]}"#)),
        ("{a: !If [Settled, 1.10, !Ref Missing], b: !If [Yes, !Ref 'AWS::NoValue', x]}", json!({"a": "1.10"})),
    ] {
        let resolved = resolve(value, &[("AWS::Region", "cn-north-1"), ("Db.Port", "5432")]);
        assert_eq!((&as_json(&resolved.metadata)["value"], rules(&resolved)), (&expected, vec![]), "{value}");
    }
}

#[test]
fn nothing_is_guessed_in_silence() {
    for (value, rule, words) in [
        ("!Sub 'a${Missing}'", "unknown-value", "-p Missing=VALUE"),
        ("!ImportValue shared", "unknown-value", "-p shared=VALUE"),
        ("!Select [0, !GetAZs '']", "unknown-value", "Fn::GetAZs"),
        ("{a: b, 'Fn::Transform': {}}", "unknown-value", "Fn::Transform"),
        ("!If [Open, a, b]", "undecided-condition", "-p Missing=VALUE"),
        ("!If [Loop, a, b]", "function", "depends on itself"),
        ("!Ref Givn", "function", "did you mean Given?"),
        ("!Select [5, [a]]", "function", "below 1"),
        ("!Join [a]", "function", "[separator, list]"),
    ] {
        let resolved = resolve(value, &[]);
        let findings = &resolved.findings;
        assert!(rules(&resolved) == [rule] && findings[0].message.contains(words), "{value}: {findings:?}");
    }
}

#[test]
fn what_functions_make_of_a_secret_is_secret() {
    let secrets = resolve("[{'Fn::Base64': !Ref Hidden}, !Split [':', !Ref Hidden]]", &[]).secrets;
    assert_eq!(Vec::from_iter(secrets), ["cDpx", "p", "p:q", "q"]);
}

#[test]
fn merge_keys_yield_to_the_maps_own() {
    let node = parse(b"a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b]}").unwrap();
    assert_eq!(as_json(&node)["c"], json!({"x": 1, "y": 3, "z": 2}));
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_place() {
    for (bytes, line, column, words) in [
        (&b"a: b\r\nc: caf\xe9"[..], 2, 7, "not UTF-8"),
        (b"# caf\xe9\na: b", 1, 6, "not UTF-8"),
        (b"\xff\xfea\0\n\0\0\xd8:\0", 2, 1, "not UTF-16LE"),
        (b"a\0:\0 \0b\0", 1, 2, "UTF-16 without a byte order mark"),
        (b"\xff\xfe\0\0a\0\0\0", 1, 1, "UTF-32"),
    ] {
        let finding = parse(bytes).unwrap_err();
        assert!(finding.position == Position { line, column } && finding.message.contains(words), "{finding:?}");
    }
    assert_eq!(decode("a\u{fffd}".as_bytes()).unwrap(), "a\u{fffd}");
}

#[test]
fn an_excerpt_of_a_long_line_is_short_and_has_its_caret_in_place() {
    let line: Vec<_> = format!("{0}X{0}", "é".repeat(100_000)).chars().collect();
    let excerpt = Position { line: 12, column: 100_001 }.excerpt(&line);
    let column_of = |wanted| excerpt.lines().find_map(|line| line.chars().position(|c| c == wanted));
    assert!(excerpt.contains("12 | ...é") && excerpt.chars().count() < 400, "{excerpt}");
    assert_eq!(column_of('^').unwrap(), column_of('X').unwrap(), "{excerpt}");
}

#[test]
fn each_limit_is_named() {
    let aliases: String =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10))).collect();
    let chain: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for (text, words) in [
        (format!("a0: &a0 x\n{aliases}"), "a million nodes"),
        (format!("a0: &a0 {}\n{aliases}", "x".repeat(100_000)), "64 MiB"),
        (format!("a0: &a0 x\n{chain}"), "128 levels"),
        ("[".repeat(100_000), "128 levels"),
        (format!("a: {}", "[".repeat(100_000)), "128 levels"),
        ("- ".repeat(100_000), "128 levels"),
    ] {
        let finding = parse(text.as_bytes()).unwrap_err();
        assert!(finding.rule == Rule::Limit && finding.message.contains(words), "{finding}");
    }
}

fn any_json(text: &'static str, keys: BoxedStrategy<String>) -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        (-3..3).prop_map(Json::from),
        text.prop_map(Json::from)
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((keys.clone(), inner), 0..3).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn json_is_read_as_serde_reads_it_and_written_back(json in any_json("(?s).{0,8}", ".{0,4}".boxed())) {
        let node = parse(format!("[{json:#}]").as_bytes()).unwrap();
        prop_assert_eq!(&as_json(&node)[0], &json);
        for style in [JsonStyle::Python, JsonStyle::PythonIndented, JsonStyle::Verbatim] {
            prop_assert_eq!(&parse(node.to_json(style).as_bytes()).unwrap(), &node);
        }
    }

    #[test]
    fn yaml_is_read_the_same_however_it_was_saved(json in any_json("[a-zé日😀 :#\n]{0,8}", "[a-z]{1,4}".boxed())) {
        let text = serde_yaml::to_string(&json!({"top": json})).unwrap();
        let windows = format!("\u{feff}# é\n{text}").replace('\n', "\r\n");
        let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [text.clone().into_bytes(), windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            prop_assert_eq!(&as_json(&parse(&bytes).unwrap())["top"], &json);
        }
    }

    #[test]
    fn a_syntax_error_points_into_the_text(text in "[a-c:\\-\\[\\]{}&*!|>'\"#,<\\\\é \n\t]{0,40}") {
        if let Err(finding) = parse(text.as_bytes()) {
            prop_assert!(finding.position.line <= text.lines().count() + 1, "{finding:?}");
            finding.position.excerpt(SourceText::new(&text).line(finding.position.line).unwrap_or_default());
        }
    }

    #[test]
    fn no_function_is_left_unresolved(json in any_json("Given|Missing|Zones|Yes|Open|Size|,|\\$\\{Given\\}", "Ref|k|Fn::(If|Sub|Join|Split|Select|FindInMap|Base64|Length)".boxed())) {
        let resolved = resolve(&json.to_string(), &[("Given", "1")]);
        let has_lone_function = |node: &Node| matches!(node.entries(), [only] if only.key.starts_with("Fn::"));
        let has_siblings = parse(format!("[{json}]").as_bytes()).unwrap().any(&|node| node.entries().len() > 1);
        prop_assert!(has_siblings || !resolved.metadata.any(&has_lone_function));
        prop_assert!(!resolved.metadata.any(&Node::is_unknown) || !resolved.findings.is_empty());
    }

    #[test]
    fn joining_undoes_splitting(text in "[ab,$ {}]{0,12}") {
        let resolved = resolve("!Join [',', !Split [',', !Sub '${Given}']]", &[("Given", &text)]);
        prop_assert_eq!(resolved.metadata.get_text("value"), Some(text.as_str()));
    }
}

fn document(text: &str) -> Document {
    Document::new(parse(text.as_bytes()).unwrap(), Inputs::new()).unwrap()
}

fn metadata_of(document: &Document, name: &str) -> Json {
    as_json(&document.metadata(document.resource(name)).unwrap().metadata)
}

#[test]
fn loose_indentation_is_read() {
    for (text, value) in [
        ("a:\n  b: [\n    c\n  ]\n", json!(["c"])),
        ("a:\n  b: \"c\nd\"\n", json!("c d")),
        ("a:\n  b: |\n    c", json!("c")),
        ("a:\n  b: |2\n    \tc", json!("\tc")),
    ] {
        assert_eq!(as_json(&parse(text.as_bytes()).unwrap())["a"]["b"], value, "{text}");
    }
}

#[test]
fn a_tab_that_is_refused_is_named() {
    for text in ["a:\n  -\tb", "a:\n\tb: c", "a: |\n  \tb", "a: b\n\t\nc: d\n\te: f"] {
        let finding = parse(text.as_bytes()).unwrap_err();
        assert!(finding.message.starts_with("a tab is not allowed"), "{text:?}: {finding}");
    }
}

#[test]
fn yes_and_off_are_booleans_in_a_template_only() {
    let template = document(
        "Parameters: {Tls: {Default: False}}\nMappings: {Port: {No: {is: 80}}}\nConditions: {On: !Equals [off, !Ref Tls]}
Resources: {A: {Metadata: {a: [yes, 'yes', True, !Ref Tls, !If [On, b, c], !FindInMap [Port, !Ref Tls, is]]}}}",
    );
    assert_eq!(metadata_of(&template, "A")["a"], json!(["true", "yes", "true", "false", "b", "80"]));
    assert_eq!(as_json(&parse(b"a: [yes, True]").unwrap())["a"], json!(["yes", true]));
}

#[test]
fn loops_are_expanded_in_keys_references_and_substitutions() {
    let template = document(
        "Parameters: {Names: {Type: CommaDelimitedList, Default: 'a-1,b'}, Open: {Type: CommaDelimitedList}}
Resources:
  Fn::ForEach::Outer:
    - N
    - !Ref Names
    - S&{N}: {Metadata: {'Fn::ForEach::Inner': [M, [x], {'${M}': [!Ref N, !Sub '${N}${M}&{N}']}]}}
  Fn::ForEach::Unknown: [N, !Ref Open, {'T${N}': {}}]",
    );
    assert_eq!(metadata_of(&template, "Sa1"), json!({"x": ["a-1", "a-1xa1"]}));
    assert!(template.resource("Sb").is_some() && template.may_add("Tc") && !template.may_add("Sc"));
}

#[test]
fn a_local_include_adds_its_entries() {
    let include =
        |location| format!("'Fn::Transform': {{Name: 'AWS::Include', Parameters: {{Location: '{location}'}}}}");
    let root = parse(format!("a: {{b: 1, {}}}\nc: {{{}}}", include("part"), include("s3://a/b")).as_bytes()).unwrap();
    let json = as_json(&with_includes(root, &|_| Some(b"d: 2".to_vec())).unwrap());
    assert_eq!(json["a"], json!({"b": 1, "d": 2}));
    assert!(json["c"]["Fn::Transform"].is_object());
}

#[test]
fn a_cdk_resource_is_chosen_by_its_construct_path_or_a_unique_prefix() {
    let resource = |id, path| format!("  {id}: {{Metadata: {{'aws:cdk:path': {path}, '{INIT_KEY}': {{}}}}}}\n");
    let resources = resource("Web1F", "App/Web/Resource") + &resource("Web2A", "App/Web2/Resource");
    let template = document(&format!("Resources:\n{resources}"));
    let chosen = |name| template.choose(Some(name)).map(|found| found.unwrap().key.to_string());
    for (name, id) in [("App/Web", "Web1F"), ("Web", "Web1F"), ("Web2", "Web2A"), ("Web1", "Web1F")] {
        assert_eq!(chosen(name).unwrap(), id);
    }
    assert!(chosen("We").unwrap_err().message.contains("Web2A (App/Web2)"));
}

#[test]
fn a_byte_of_a_computed_text_is_found_in_the_file() {
    for value in [
        "!Sub |\n      a ${AWS::Region} ${!b}\n\n      c X",
        "!Join ['', [\"a\\n\\\"\", !Ref 'AWS::Region', 'it''s X']]",
        "!Sub >-\n      a\n      b X",
        "{\"Fn::Join\": [\"\\n\", [\"é\\u003e\", \"\\tX\"]]}",
    ] {
        let text = format!("Resources:\n  A:\n    Metadata: {value}");
        let template = document(&text).read_as(Reading::Traced);
        let node = template.metadata(template.resource("A")).unwrap().metadata;
        let found = SourceText::new(&text).locate(&node, node.text().unwrap().find('X').unwrap());
        assert_eq!(found, Position::after(text.split('X').next().unwrap()), "{value}");
    }
}
