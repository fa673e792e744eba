//! What `cfn-boot user-data` prints and refuses, and how `check` reads it. The root suite runs the script.

use crate::machine::Machine;

const GENERATE: &str = "cfn-boot user-data --release dist --from";
const RUN: &str = "run --stack '${AWS::StackName}' --resource Server --timeout 8m";

/// A release for both architectures in `dist`.
fn with_release() -> Machine {
    let m = Machine::new();
    m.sh(concat!(
        "mkdir dist bin.d bin.d/bin; for machine in x86_64 aarch64; do echo $machine >bin.d/bin/cfn-boot
         tar -C bin.d -czf dist/cfn-boot-",
        env!("CARGO_PKG_VERSION"),
        "-$machine.tar.gz bin; done; cd dist; shasum -a 256 *.gz >SHA256SUMS"
    ))
    .exits(0);
    m
}

fn script(m: &Machine, from: &str, command: &str) -> String {
    m.sh(&format!("{GENERATE} {from} -- {command}")).exits(0).stdout
}

#[test]
fn the_script_is_small_has_the_digests_and_leaves_braces_to_the_template() {
    let m = with_release();
    let handle = format!("--wait-handle 'https://example.com/h?Signature={}'", "x".repeat(200));
    for flags in [
        "--no-signal",
        "",
        "--signal-resource Group --lifecycle-hook ready",
        "--signal-resource Group --wait-handle https://example.com/h --lifecycle-hook ready",
        &format!("--stack web --resource Template --signal-resource Group {handle} --lifecycle-hook ready"),
    ] {
        for from in ["s3://amzn-s3-demo-bucket/cfn-boot/", "https://example.com/cfn-boot"] {
            let script = script(&m, from, &format!("run {flags} --timeout 12m"));
            assert!(script.len() <= 6300, "{} bytes for {flags}", script.len());
            assert!(!script.contains("${") && !script.contains("%{"), "{script}");
            assert!(m.lines("dist/SHA256SUMS").iter().all(|line| script.contains(&line[..64])));
            m.write_bytes("script", script.as_bytes()).sh("sh -n script && bash -n script").exits(0);
        }
    }
}

#[test]
fn a_failed_download_gets_advice_that_fits() {
    let m = with_release();
    // The script keeps away from this machine's console, /usr/local and ECS agent.
    let script = script(&m, "https://example.com/boot", "run --no-signal")
        .replace("/dev/console", "/dev/null")
        .replace("/usr/local/", "./")
        .replace("/etc/systemd/", "./");
    m.write_bytes("script", script.as_bytes());
    m.stub("sleep", "");
    m.stub("systemctl", "exit 1");
    for (curl, advice) in [
        ("echo returned error: 404; exit 22", "upload it\n"),
        ("echo returned error: 403; exit 22", "upload it, and allow s3:GetObject\n"),
        ("echo Failure writing output; exit 23", "check the route, role and free disk space\n"),
    ] {
        m.stub("curl", curl).sh("sh script").exits(1).says(&format!(".tar.gz cannot be downloaded; {advice}"));
    }
}

#[test]
fn arguments_stay_text_and_placeholders_stay_whole() {
    let m = with_release();
    let words = r#"'' 'a b' "it's" '$(touch x)' '`id`' '"' '\' '*' '~' '#' '%{http_code}' '${a["b"]}' é 'x
y' --"#;
    let script = script(&m, "'s3://${Bucket}/a b'", &format!("run --timeout '${{Time}}' -p'${{P}}' -- echo {words}"));
    assert!(script.contains("'${Time}'") && script.contains(r#"${a["b"]}"#) && !script.contains("%{"), "{script}");
    let (_, given) = script.split_once(" -- echo ").unwrap();
    m.write_bytes("given", format!("printf '<%s>' {given}").as_bytes());
    assert_eq!(m.sh("sh given").exits(0).stdout, m.sh(&format!("printf '<%s>' {words}")).stdout);
}

#[test]
fn failure_goes_to_whom_the_run_would_signal() {
    let m = with_release();
    for (command, expected) in [
        ("run -s web -r Server", "signal_stack' stack=web resource=Server"),
        ("run --sta=web -rA --signal-resource B --region eu-west-1", "signal_stack' stack=web resource=B "),
        ("run -s web -r Server --role app", "signal_as_role' stack=web resource=Server"),
        ("run -r Template", "signal_own_stack'\n"),
        ("run -s web -r Server --lifecycle-hook h", " signal_hook' hook=h"),
        ("run -s web -r A --wait-handle '${H}' --signal-resource B", "signal_stack signal_handle'"),
        ("init -s web -r Server", "signal_stack' stack=web resource=Server"),
    ] {
        let script = script(&m, "s3://b", command);
        assert!(script.contains(expected), "{command}: {script}");
    }
    for command in ["run -s web -r Server --no-signal", "run init.yaml", "run --user-data", "install --first-boot"] {
        assert!(!script(&m, "s3://b", command).contains("signal_"), "{command}");
    }
}

#[test]
fn keys_that_only_the_run_uses_are_pointed_out() {
    let m = with_release();
    for keys in ["--access-key AKIA --secret-key hunter2", "-f /etc/keys"] {
        let ran = m.sh(&format!("{GENERATE} s3://b -- {RUN} {keys}")).exits(0).says("does not use the keys");
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn a_bad_command_line_is_refused() {
    let m = with_release();
    for (rest, why) in [
        ("s3://b", "ARGUMENTS"),
        ("s3://b -- rnu", "run"),
        ("s3://b -- cfn-boot run", "make `run` the first word"),
        ("s3://b -- run --stak web", "did you mean --stack"),
        ("s3://b -- run --timeout soon", "soon"),
        ("s3://b -- run --timeout '${T}' --report here", "s3://BUCKET"),
        ("s3://b -- run --once --detach", "cannot be used with"),
        ("s3://b -- run --stack '' --resource Server", "single quotes"),
        ("s3://b -- run --wait-handle Handle", "https URL"),
        ("s3://b -- run -", "standard input"),
        ("s3://b -- run --help", "only prints"),
        ("s3://b -- why web", "does not configure"),
        ("s3://b -- run -- echo $(seq 9999)", "EC2 refuses"),
        ("bucket/prefix -- run", "expected s3://"),
        ("s3:// -- run", "expected s3://"),
        ("http://example.com -- run", "expected s3://"),
        ("'https://example.com/a?Signature=1' -- run", "query"),
        ("s3://b/cfn-boot-1-x86_64.tar.gz -- run", "directory"),
    ] {
        assert_eq!(m.sh(&format!("{GENERATE} {rest}")).exits(2).says(why).stdout, "", "{rest}");
    }
}

#[test]
fn a_damaged_release_is_refused() {
    let relist = "shasum -a 256 *.gz >SHA256SUMS";
    for (damage, why) in [
        ("rm SHA256SUMS", "SHA256SUMS"),
        (": >SHA256SUMS", "lists no"),
        ("rm *.gz", "not beside it"),
        ("echo >>$(ls *x86_64*)", "checksum"),
        (&format!("cp *x86_64* cfn-boot-9-x86_64.tar.gz; {relist}"), "lists both"),
        (&format!("tar -czf *x86_64* SHA256SUMS; {relist}"), "has no bin/cfn-boot"),
        (&format!("echo text >$(ls *x86_64*); {relist}"), "cannot read"),
    ] {
        let ran = with_release().sh(&format!("(cd dist; {damage}); {GENERATE} s3://b -- run"));
        assert_eq!(ran.exits(1).says(why).stdout, "", "{damage}");
    }
}

#[test]
fn checksums_are_read_as_people_save_them() {
    let m = with_release();
    let (clean, sums) = (script(&m, "s3://b", "run"), m.read("dist/SHA256SUMS"));
    let tagged: String = sums.lines().map(|line| format!("SHA256 ({}) = {}\n", &line[66..], &line[..64])).collect();
    let wide = format!("\u{feff}{}", sums.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [sums.replace("  ", " *").into(), sums.replace("  ", "  ./").into(), tagged.into_bytes(), wide] {
        assert_eq!(script(m.write_bytes("dist/SHA256SUMS", &saved), "s3://b", "run"), clean);
    }
    let partial = m.sh(&format!("rm dist/*aarch64*; {GENERATE} s3://b -- run")).exits(0).says("fails on aarch64");
    assert!(!partial.stdout.contains("aarch64"));
}

/// A stock image, whose role may read `allowed`.
fn template(user_data: &str, allowed: &str) -> String {
    format!(
        "Parameters:
  Bucket: {{Type: String}}
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      Policies: [{{PolicyDocument: {{Statement: [{{Effect: Allow, Action: 's3:GetObject', Resource: !Sub 'arn:aws:s3:::{allowed}'}}]}}}}]
  Profile: {{Type: AWS::IAM::InstanceProfile, Properties: {{Roles: [!Ref Role]}}}}
  Server:
    Type: AWS::EC2::Instance
    CreationPolicy: {{ResourceSignal: {{Timeout: PT10M}}}}
    Metadata: {{AWS::CloudFormation::Init: {{config: {{files: {{/etc/made: {{content: hello}}}}}}}}}}
    Properties:
      ImageId: !Ref Image
      IamInstanceProfile: !Ref Profile
      UserData:
        Fn::Base64: !Sub |
          {}
",
        user_data.replace('\n', "\n          ")
    )
}

#[test]
fn check_and_plan_read_the_script_wherever_it_is_pasted() {
    let m = with_release();
    let script = script(&m, "'s3://${Bucket}/boot'", RUN);
    let message = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\n{script}--B--\n"
    );
    let item = format!("#cloud-config\nruncmd:\n- |\n  {}", script.replace('\n', "\n  "));
    for user_data in [&script, &message, &item, &script.replace("#!/bin/sh", "#!/bin/bash\nset -eux")] {
        m.write_bytes("t.yaml", template(user_data, "${Bucket}/boot/*").as_bytes());
        m.sh("cfn-boot check --strict t.yaml").exits(0);
        m.sh("cfn-boot plan --fresh t.yaml").exits(0).says("/etc/made");
    }
}

#[test]
fn check_finds_what_would_make_the_script_fail() {
    let m = with_release();
    let check = |template: String| m.write_bytes("t.yaml", template.as_bytes()).sh("cfn-boot check --strict t.yaml");
    let script = script(&m, "s3://releases/boot", RUN);
    check(template(&script, "releases/boot/*x86_64.tar.gz")).exits(0);
    check(template(&script, "releases/other/*")).exits(1).says("allow it on releases/boot/*");
    let good = template(&script, "releases/*");
    check(good.replace("IamInstanceProfile:", "KeyName:")).exits(1).says("no IamInstanceProfile");
    check(good.replace("run --stack '${AWS::StackName}' --resource Server", "run -s '${AWS::StackName}' -r Other"))
        .exits(1);
    m.sh("rm dist/*x86_64*").exits(0);
    check(template(&self::script(&m, "s3://releases", RUN), "releases/*")).exits(1).says("no tarball for it");
}

#[test]
fn the_examples_have_todays_script() {
    let (m, examples) = (with_release(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
    for name in ["instance", "rolling-update", "batch", "ecs-launch-template"] {
        let path = format!("{examples}/{name}.yaml");
        let made = m.sh(&format!("{examples}/with-release {path} dist")).exits(0).stdout;
        let tarballs = made.lines().filter(|line| line.contains(") install_release "));
        let digests = tarballs
            .flat_map(|line| line.split([' ', ';']))
            .filter(|word| word.len() >= 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let wanted = digests.fold(made.clone(), |text, digest| text.replace(digest, &"0".repeat(digest.len())));
        assert_ne!(wanted, made);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &wanted).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == wanted, "{path} is old; run this test with UPDATE_DOCS=1");
    }
}
