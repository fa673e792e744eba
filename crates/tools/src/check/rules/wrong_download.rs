use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, ShellScript, WrittenStep, is_among};
use cfn_boot_template::UNKNOWN_MARK;
use cfn_boot_template::model::{Action, Content, PackageManager};
use cfn_boot_template::shell::{Argument, file_name, is_known};

pub const RULE: Definition = Definition {
    reason: "`sources` unpacks only tar and zip archives, and `rpm` needs the URL of a package. The page that GitHub \
        or the S3 console shows for a file is HTML. curl saves a file only with `-o` or `-O`. In wget, `-o` names the \
        log file.",
    frame: Frame::Config,
    bad: r#"sources: {/opt/app: "https://example.com/setup.sh"}"#,
    good: Good::Text(r#"files: {/opt/app/setup.sh: {source: "https://example.com/setup.sh"}}"#),
    checks: &[ForEach::Step(check), ForEach::Script(commands), ForEach::Boot(only_in_cfn_boot)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let location = step.action.download().map(|download| download.location.to_string()).unwrap_or_default();
    let extension = file_name(&location).rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_on_github = location.contains("github.com/") && location.contains("/blob/") && !location.contains('?');
    let has_source = step.get("source").is_some_and(|source| !source.is_empty());
    let message = match &*step.action {
        _ if is_on_github || location.contains("console.aws.amazon.com") => {
            "this URL gives a web page about the file; use the URL of the raw file".to_owned()
        }
        Action::Source(_) if is_among(extension, "sh py rpm deb json yaml yml conf txt html php git") => {
            format!("a .{extension} file is not an archive; download it with files")
        }
        Action::Source(_) if location.contains(".amazonaws.com/") && location.ends_with('/') => {
            "this URL is a prefix in S3, and not an archive; name the archive, or use aws s3 sync".to_owned()
        }
        Action::File(file) if matches!(file.content, Content::Inline(_)) && has_source => {
            "the file has content, so its source is ignored; remove one".to_owned()
        }
        Action::Packages(packages) => {
            let is_address = |text: &String| match text.split_once(':') {
                _ if text.starts_with(UNKNOWN_MARK) => true,
                Some((scheme, rest)) if !scheme.contains(['/', '<']) => {
                    is_among(scheme, "http https ftp s3 file") && rest.starts_with("//")
                }
                _ => text.contains('/') || !is_known(text),
            };
            let wrong = packages.wanted.iter().find(|(name, given)| match packages.manager {
                PackageManager::Rpm => !given.iter().any(|text| is_address(text) && !text.ends_with(".deb")),
                PackageManager::Yum | PackageManager::Apt => {
                    name.contains([' ', ',']) && !name.starts_with('@')
                        || given.iter().any(|version| version == "latest" || version.contains("://"))
                }
                _ => false,
            });
            match wrong {
                Some((name, _)) if packages.manager == PackageManager::Rpm => {
                    format!("rpm needs the URL or path of an .rpm file for {name}; give it, or use yum")
                }
                Some((name, _)) => format!(
                    "there is no such package or version as {name} asks for; write one name, and [] for the latest version"
                ),
                None => return,
            }
        }
        _ => return,
    };
    lint.report(&step.place, message);
}

/// Addresses that AWS's cfn-init cannot read. An image that is not the vendor's may have cfn-boot under that name.
fn only_in_cfn_boot(boot: &Boot, lint: &mut Lint) {
    let is_from_aws = (boot.image.is_stock || boot.mentions(&["aws-cfn-bootstrap"]))
        && boot.calls().any(|(run, _)| run.program() == "cfn-init")
        && !boot.mentions(&["cfn-boot ", "cfn-boot/", "cfn-boot-", "cfn-boot_", "install.sh"]);
    let is_new = |step: &&WrittenStep| {
        let node = &step.entry.node;
        let address = node.get_text("source").or(node.text()).and_then(|text| text.split_once(':'));
        address.is_some_and(|(scheme, _)| is_among(scheme, "s3 ssm ssm-secure secretsmanager"))
    };
    for step in boot.steps().filter(|step| is_from_aws && is_new(step)) {
        let message = "AWS's cfn-init does not read this kind of URL; write an https URL, or use cfn-boot";
        lint.report(&step.place, message);
    }
}

fn commands(script: &ShellScript, lint: &mut Lint) {
    const PROBLEMS: [fn(CommandRun) -> Option<String>; 4] = [wrong_format, wrong_address, not_saved, closed_repository];
    script.runs().for_each(|run| lint.report_command(run, PROBLEMS.iter().find_map(|problem| problem(run))));
}

fn closed_repository(run: CommandRun) -> Option<String> {
    const CLOSED: [&str; 3] =
        ["//apt.kubernetes.io", "//yum.kubernetes.io", "//packages.cloud.google.com/yum/repos/kubernetes"];
    let mut texts = run.words.iter().chain(&run.input_text).filter(|_| !run.is_one_of("sed grep tee"));
    texts
        .any(|word| CLOSED.iter().any(|address| word.text.contains(address)))
        .then(|| "this repository of Kubernetes was closed in 2024; use pkgs.k8s.io".to_owned())
}

fn wrong_address(run: CommandRun) -> Option<String> {
    let program = run.program();
    let needs_scheme = is_among(run.family(), "rpm yum pip");
    run.operands().filter(|_| needs_scheme || is_among(program, "curl wget")).find_map(|word| {
        let (start, rest) = word.text.split_once('/')?;
        let is_misspelled =
            |scheme: &str| !is_among(scheme, "http https ftp ftps sftp") && strsim::osa_distance(scheme, "https") <= 2;
        let is_host = start.ends_with(".com") || start.ends_with(".org");
        let why = match start.strip_suffix(':') {
            Some("s3") => "does not read s3:// URLs; use aws s3 cp, or the https URL",
            Some("http" | "https") if !rest.starts_with('/') && needs_scheme => {
                "cannot read this URL; write two slashes after the colon"
            }
            Some(scheme) if rest.starts_with('/') && is_misspelled(scheme) => {
                "does not know this scheme; start the URL with https://, and nothing before that"
            }
            None if needs_scheme && is_host && !start.contains(['@', ':', '=']) => {
                "reads this as a local file; write https:// before it"
            }
            _ => return None,
        };
        Some(format!("{program} {why}"))
    })
}

fn wrong_format(run: CommandRun) -> Option<String> {
    let others: &[&str] = match run.family() {
        "rpm" | "yum" | "zypper" => &[".deb", ".msi", ".tar.gz"],
        "dpkg" | "apt-get" => &[".rpm", ".msi", ".tar.gz"],
        "unzip" => &[".tar.gz", ".tgz", ".tar"],
        "tar" if run.has(&["-x"]) => &[".zip"],
        _ => return None,
    };
    let is_query = run.has_short('q') && run.program() == "rpm" || run.has(&["provides", "-S"]);
    let file = run
        .value_of(&["--file"])
        .into_iter()
        .chain(run.operands().take(2))
        .find(|word| word.text.contains('.'))
        .filter(|_| !is_query)?;
    if run.program() == "dpkg" && file.text.contains("://") {
        return Some("dpkg cannot download; save the file with curl or wget first".to_owned());
    }
    let extension = others.iter().find(|extension| file.text.ends_with(*extension))?;
    Some(format!("{} cannot read a {extension} file; get the file in its own format", run.program()))
}

fn not_saved(run: CommandRun) -> Option<String> {
    const SAVED: &str = "rpm deb gz tgz zip jar phar py sh whl";
    let extension =
        |path: &str| file_name(path).rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, SAVED));
    let is_curl = run.family() == "curl";
    let Some(url) = run.operands().find(|word| word.text.contains("://")).filter(|_| run.is_one_of("curl wget")) else {
        let is_taken = is_curl && run.matches("$") && run.value_of(&["-o"])?.text.contains("://");
        return is_taken.then(|| "curl's -o takes a file name, so no URL is left; write -O".to_owned());
    };
    let saves = run.has(&["-o", "-O", "--remote-name-all"]) || !run.outputs.is_empty();
    let names_it = |text: &str| !text.contains("://") && file_name(text) == file_name(&url.text);
    let is_used_later =
        || run.later().take(10).any(|later| later.words.iter().chain(later.values()).any(|word| names_it(&word.text)));
    // A function's output goes where its call sends it.
    let is_redirected = || {
        let mut earlier = run.script.trace.invocations[..run.index].iter().rev().take(100);
        run.is_in_function && earlier.any(|call| call.is_function && !call.outputs.is_empty())
    };
    let is_lost = || {
        let is_read = run.is_piped || is_redirected() || run.later().next().is_some_and(|next| next.has_input);
        let is_upload = run.has(&["-T", "-X", "-I"]);
        !is_read && !is_upload && !run.may_hide_flags() && !url.text.ends_with(".sh") && !url.text.ends_with(".py")
    };
    let is_a_path = |word: &Argument| !word.text.contains("://") && extension(&word.text);
    let why = if !is_curl && run.value_of(&["-o"]).is_some_and(is_a_path) {
        "-o names wget's log, so this file does not get the download; write -O"
    } else if is_curl && run.has(&["-O"]) && run.operands().any(is_a_path) {
        "curl's -O takes no file name, so this file does not get the download; write -o"
    } else if is_curl && !saves && extension(&url.text) && !run.is_in_subshell && (is_used_later() || is_lost()) {
        "curl prints this file and does not save it; add -O"
    } else if is_curl
        && url.text.contains("://github.com/")
        && ["/releases/", "/archive/", "/raw/"].iter().any(|part| url.text.contains(part))
        && !run.has(&["-L", "-I", "-w"])
    {
        "GitHub answers with a redirect, which curl does not follow; add -L"
    } else {
        return None;
    };
    Some(why.to_owned())
}
