//! What `cargo fuzz` calls. The `project` test includes it too, to replay the seeds. See `docs/testing.md`.

use std::io::Write;
use std::path::Path;

use cfn_boot_agent::apply::packages::Package;
use cfn_boot_agent::apply::packages::dpkg_database::DpkgDatabase;
use cfn_boot_agent::host::archive::{self, TopDirectory};
use cfn_boot_agent::host::disks::{Hardware, blank, content, nvme};
use cfn_boot_agent::host::durability::Unsynced;
use cfn_boot_agent::host::fstab::Fstab;
use cfn_boot_agent::host::mount_table::MountTable;
use cfn_boot_agent::host::programs::ProgramOutput;
use cfn_boot_agent::install;
use cfn_boot_agent::journal::versioned::Stored;
use cfn_boot_agent::journal::{self, RunStatus, pending};
use cfn_boot_agent::signal::WaitHandle;
use cfn_boot_analysis::versions::Selections;
use cfn_boot_fake_aws::{ApiError, Incoming, imds, s3, server};
use cfn_boot_rehearse::{self as rehearse, CloudInit, Stubs};
use cfn_boot_runtime::origin::{Input, Selection, Text, user_data};
use cfn_boot_runtime::{aws, evidence, fetch, log};
use cfn_boot_template::ini::{Dialect, Ini};
use cfn_boot_template::model::{self, Location, SecretReference};
use cfn_boot_template::{self as template, Document, Inputs, JsonStyle, Resolved, plan};
use cfn_boot_tools::check;
use cfn_boot_tools::predict::Secrecy;
use cfn_boot_tools::update::{Update, Version};

/// Runs the parser that has the name of this directory of seeds. None runs a command or opens a connection.
pub fn feed(parser: &str, bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    match parser {
        "template" => template(bytes),
        "intrinsics" => intrinsics(bytes),
        "metadata" => metadata(bytes),
        "ini" => _ = [Dialect::Python, Dialect::Systemd].map(|dialect| Ini::new(text, dialect)),
        "user-data" => user_data(bytes),
        "checksums" => text.lines().for_each(|line| _ = cfn_boot_tools::user_data::ListedTarball::parse(line)),
        "terraform" => terraform(bytes),
        "shell" => _ = template::shell::trace(text),
        "boot" => boot(bytes),
        "update" => _ = update(bytes),
        "evidence" => evidence(bytes),
        "assets" => assets(bytes),
        "sparse" => sparse(bytes),
        "mount-tables" => mount_tables(bytes),
        "disk" => disk(bytes),
        "blkid" => blkid(text),
        "nvme" => nvme(bytes),
        "dpkg" => dpkg(text),
        "journal" => journal(bytes),
        "archive" => archive(bytes),
        "compressed" => {
            drop(archive::unpack(&mut &bytes[..], &Default::default(), tempfile::tempdir().unwrap().path()))
        }
        "layer" => _ = rehearse::apply_layer(bytes, tempfile::tempdir().unwrap().path()),
        "request" => request(bytes),
        "dns" => _ = rehearse::answer_dns_query(bytes, |_| vec![[192, 0, 2, 1].into()]),
        "cloud-init" => cloud_init(bytes),
        "project" => project(text),
        "answer" => answer(text),
        "location" => location(text),
        "output" => output(bytes),
        "records" => records(bytes),
        _ => panic!("there is no parser {parser}"),
    }
}

fn mount_tables(bytes: &[u8]) {
    MountTable::parse(bytes);
    let fstab = Fstab(bytes.to_vec());
    if let Some(last) = fstab.entries().last() {
        fstab.with(&last, &last.directory);
    }
}

/// The bytes of a disk. Except on EC2's own disks, only zeros are blank.
fn disk(bytes: &[u8]) {
    let mut disk = tempfile::tempfile().unwrap();
    disk.write_all(bytes).unwrap();
    let [.., other] = [Hardware::Ebs, Hardware::Xen, Hardware::InstanceStore, Hardware::Other]
        .map(|hardware| blank::first_data(&disk, bytes.len() as u64, hardware).unwrap());
    assert_eq!(other.is_none(), bytes.iter().all(|byte| *byte == 0));
}

/// What blkid prints. A disk with a signature must never count as one without, since that may be formatted.
fn blkid(text: &str) {
    let found = content::interpret(&ProgramOutput { code: Some(0), text: text.to_owned(), stderr: String::new() });
    let has_signature = text.lines().any(|line| line.starts_with("TYPE=") || line.starts_with("PTTYPE="));
    assert!(!has_signature || found != Ok(None));
}

/// An NVMe controller's answer. The input is repeated, so that a short one reaches every field.
fn nvme(bytes: &[u8]) {
    let mut repeated = bytes.iter().copied().cycle();
    nvme::name_in(&std::array::from_fn(|_| repeated.next().unwrap_or_default()));
}

/// A package and its version on the first line, and then what dpkg-query prints.
fn dpkg(text: &str) {
    let (wanted, listing) = text.split_once('\n').unwrap_or_default();
    let (name, version) = wanted.split_once(' ').map_or((wanted, None), |(name, version)| (name, Some(version)));
    let database = DpkgDatabase::parse(listing);
    assert!(!database.has(&Package { name, version }) || database.has(&Package { name, version: None }));
    database.has_provider(name);
}

/// A resumed run reads the metadata back from the journal, and must find the same.
fn template(bytes: &[u8]) {
    template::yaml_problem(&String::from_utf8_lossy(bytes));
    let Ok(node) = template::parse(bytes) else { return };
    let stored = format!("[{}]", node.to_json(JsonStyle::Verbatim));
    match template::parse_text(&stored) {
        Ok(read) => assert_eq!(read.to_json(JsonStyle::Verbatim), stored),
        Err(finding) => assert_eq!(finding.rule, template::Rule::Limit),
    }
}

fn intrinsics(bytes: &[u8]) {
    let Ok(text) = Text::new("input", bytes) else { return };
    if let Some(document) = text.parse().ok().and_then(|root| Document::new(root, Inputs::new()).ok()) {
        check::document(&document, &text.source, &mut check::Examined::default())
            .iter()
            .for_each(|finding| _ = text.describe(finding));
        _ = text.load(&Selection::default()).map(|loaded| plan::build(&loaded.resolved, &loaded.config_sets));
    }
}

fn metadata(bytes: &[u8]) {
    let Ok(resolved) = template::parse(bytes).map(Resolved::as_delivered) else { return };
    plan::build_all(&resolved);
    plan::build(&resolved, &[]).plan.labels();
}

fn user_data(bytes: &[u8]) {
    _ = (user_data::document_in(bytes), user_data::calls(bytes), Text::new("input", bytes));
    if let Ok(Input::UserData(file)) = Input::read("user-data", bytes)
        && let Ok(template) = Document::new(file.as_template(), Inputs::new())
    {
        check::user_data(&file, &template, &mut check::Examined::default());
    }
}

/// A plan, or else a template for `templatefile`.
fn terraform(bytes: &[u8]) {
    match Input::read("input.tftpl", bytes) {
        Ok(Input::TerraformPlan(plan)) => {
            for file in &plan.files {
                let loaded = file.text().and_then(|text| text.load(&Selection::default()));
                if let (Some(document), Some(resource)) = (loaded.ok().and_then(|it| it.document), &file.terraform) {
                    check::chosen_sets(&document, &resource.applying_calls());
                }
            }
        }
        Ok(Input::TerraformTemplate(file)) => {
            for rendering in file.renderings {
                _ = rendering
                    .read("input")
                    .map(|read| rendering.in_file(template::Position::after(&read.text().source)));
            }
        }
        _ => {}
    }
}

/// The input is an instance's user data, so that every input reaches the linter's shell, cloud-config and MIME readers.
fn boot(bytes: &[u8]) {
    let properties = serde_json::json!({"UserData": {"Fn::Base64": String::from_utf8_lossy(bytes)}});
    let metadata = serde_json::json!({template::INIT_KEY: {"config": {"files": {"/a": {"content": "x"}}}}});
    let server = serde_json::json!({"Type": "AWS::EC2::Instance", "Properties": properties, "Metadata": metadata});
    intrinsics(serde_json::json!({"Resources": {"Server": server}}).to_string().as_bytes());
}

/// An old version and a new one, with a line of `===` between them.
fn update(bytes: &[u8]) -> Option<()> {
    let (old, new) = str::from_utf8(bytes).ok()?.split_once("\n===\n")?;
    let (old, new) = (Text::new("old", old.as_bytes()).ok()?, Text::new("new", new.as_bytes()).ok()?);
    let selections = Selections::new(&old, &new, &Selection::default(), &Inputs::new());
    let old_loaded = selections.old.as_ref().map(|selection| old.load(selection)).transpose().ok()?;
    let new_loaded = new.load(&selections.new).ok()?;
    let old = Version::new(&old, &selections.old.unwrap_or_default(), old_loaded.as_ref()).ok()?;
    let new = Version::new(&new, &selections.new, Some(&new_loaded)).ok()?;
    let update = Update::new(&old, &new, &[], &Secrecy::Open);
    assert_eq!(update.plan.steps.len(), update.predictions.len());
    Some(())
}

/// What `why` reads: console output, log events and reports.
fn evidence(bytes: &[u8]) {
    evidence::marker::Marker::from_line(&String::from_utf8_lossy(bytes));
    evidence::console::read(&String::from_utf8_lossy(bytes));
    _ = evidence::report::Report::parse(bytes).map(|report| report.cause());
}

/// The manifest that CDK writes beside a template.
fn assets(bytes: &[u8]) {
    let directory = tempfile::tempdir().unwrap();
    let manifest = directory.path().join("a.assets.json");
    std::fs::write(&manifest, bytes).unwrap();
    let mut stubs = Stubs::default();
    stubs.add_assets(&manifest);
    stubs.for_object("bucket", "key");
}

/// Lines of `KEY=VALUE` for a member's `GNU.sparse.` records, then an empty line and its data.
fn sparse(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (records, data) = text.split_once("\n\n").unwrap_or((&text, ""));
    let records = records.lines().filter_map(|line| line.split_once('='));
    let records: Vec<_> = records.map(|(key, value)| (format!("GNU.sparse.{key}"), value)).collect();
    let mut data = data.as_bytes().to_vec();
    data.resize(data.len().next_multiple_of(512) + 512, 0);
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(data.len() as u64);
    builder.append_pax_extensions(records.iter().map(|(key, value)| (key.as_str(), value.as_bytes()))).unwrap();
    builder.append_data(&mut header, "member", &data[..]).unwrap();
    let directory = tempfile::tempdir().unwrap();
    drop(archive::unpack(&mut &builder.into_inner().unwrap()[..], &Default::default(), directory.path()));
}

fn journal(bytes: &[u8]) {
    if let Ok(Some(run)) = journal::parse(bytes, Path::new("input")) {
        _ = (RunStatus::of(&run).to_json(), run.summary(), run.starting_point(), run.time_left(), run.interruptions());
    }
}

/// The stored records other than the journal.
fn records(bytes: &[u8]) {
    _ = serde_json::from_slice::<install::record::InstallRecord>(bytes);
    if let Ok(next) = serde_json::from_slice::<pending::NextLaunch>(bytes) {
        _ = next.checks.checks_only();
    }
    if let Ok(Stored::Found(work)) = pending::parse(bytes, Path::new("input")) {
        work.unsignalled_runs().iter().for_each(|run| _ = RunStatus::of(run).to_json());
    }
}

/// A connection to the stand-in for AWS.
fn request(bytes: &[u8]) {
    let answer = |request: Incoming| {
        assert!(request.body.len() <= bytes.len());
        imds::path_in(&request.path());
        Ok::<_, ()>(match request.action() {
            Some(action) => ApiError::validation(action).answer(&request),
            None => s3::get(&request, std::io::Cursor::new("object"), 6, Some("tag")),
        })
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(server::converse(tokio::io::join(bytes, tokio::io::sink()), answer));
}

/// User data, as a rehearsal reads and rewrites it.
fn cloud_init(bytes: &[u8]) {
    let Ok(mut actions) = CloudInit::read(bytes) else { return };
    actions.rewrite();
    for script in [actions.early, actions.per_boot, actions.scripts].into_iter().flatten() {
        assert!(!script.name.contains('/') && script.name != "..");
        rehearse::as_written(&script.text);
    }
}

fn project(text: &str) {
    // Text in place of the parameters names a file, which could be any on this machine.
    if !template::parse_text(text).is_ok_and(|root| root.get_text("parameters").is_some()) {
        _ = cfn_boot::ProjectSettings::read(text, Path::new(""));
    }
}

/// What a server sends: a header's value, or XML.
fn answer(text: &str) {
    _ = (fetch::parse_content_range(text), aws::clock::parse_date(text));
    _ = aws::read_xml(text, |root| root.result_of("")?.members("List").map(|item| item.time_of("Time")).max());
}

/// The short texts of flags and metadata.
fn location(text: &str) {
    _ = Location::parse(text).map(|location| (location.json_key().is_some(), location.to_string()));
    _ = (SecretReference::parse(text), model::parse_duration(text), text.parse::<WaitHandle>());
}

/// What is searched for secrets and error lines: private files, scripts, and a command's output.
fn output(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = (log::in_private_text(&text), log::passwords_in(&text));
    log::excerpt(&text.lines().map(log::without_colours).collect::<Vec<_>>());
    let (mut stream, mut errors) = (log::MaskedStream::from_bytes(bytes), log::ErrorLines::default());
    stream.unfinished_line();
    bytes.chunks(100).for_each(|chunk| errors.scan(&stream.push(chunk)));
    stream.finish();
}

/// Each line is `TYPE NAME [LINK]`, since a fuzzer seldom gets a tar checksum right. Nothing may leave the directory.
fn archive(bytes: &[u8]) {
    let top = tempfile::tempdir().unwrap();
    let (directory, outside) = (top.path().join("a/b/directory"), top.path().join("a/b/outside"));
    [&directory, &outside].iter().for_each(|each| std::fs::create_dir_all(each).unwrap());
    let mut tar = Vec::new();
    for line in String::from_utf8_lossy(bytes).replace('@', outside.to_str().unwrap()).lines().take(12) {
        let (mut header, mut words) = (tar::Header::new_gnu(), line.split(' ').map(str::as_bytes));
        let raw = header.as_old_mut();
        for field in [&mut raw.linkflag[..], &mut raw.name, &mut raw.linkname] {
            field.iter_mut().zip(words.next().unwrap_or_default()).for_each(|(to, from)| *to = *from);
        }
        header.set_mode(0o700);
        header.set_size(0);
        header.set_cksum();
        tar.extend(header.as_bytes());
    }
    let mode = |path: &Path| path.metadata().unwrap().permissions();
    let mode_before = mode(&outside);
    _ = archive::unpack(&mut &tar[..], &Default::default(), &directory)
        .and_then(|stage| stage.commit(TopDirectory::Keep, &mut Unsynced::default()));
    let entries = ["", "a", "a/b", "a/b/outside"].map(|each| top.path().join(each).read_dir().unwrap().count());
    assert_eq!((entries, mode(&outside)), ([1, 1, 2, 0], mode_before));
}

#[test]
fn no_seed_causes_a_panic() {
    let listed = |directory: &Path| directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut fed = 0;
    for parser in listed(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/seeds")) {
        for seed in listed(&parser) {
            feed(parser.file_name().unwrap().to_str().unwrap(), &std::fs::read(seed).unwrap());
            fed += 1;
        }
    }
    assert!(fed >= 14);
}
