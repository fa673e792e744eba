use super::{Definition, ForEach, Frame, Good, Lint, UBUNTU};
use cfn_boot_analysis::boot::{AMAZON_DIRECTORY, Boot, BootEvent, ToolPaths, What};
use cfn_boot_analysis::read::{
    CommandRun, Place, Role, ShellScript, System, Systems, interpreter_of, is_among, launch_data,
};
use cfn_boot_template::Node;
use cfn_boot_template::ini::Ini;
use cfn_boot_template::model::Action;
use cfn_boot_template::shell::{file_name, is_known};

pub const RULE: Definition = Definition {
    reason: "Only Amazon Linux comes with AWS's tools, in /opt/aws/bin. Its minimal images and its ECS images do not \
        have them. On other images user data has to install them, and pip puts them in /usr/local/bin or in its \
        virtual environment. No stock image comes with cfn-boot. `cfn-boot user-data` prints a script that installs \
        it.",
    frame: Frame::OnImage(UBUNTU, &Frame::Script),
    bad: "#!/bin/bash
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    good: Good::Text(
        "#!/bin/bash
apt-get update && apt-get install -y python3-venv
python3 -m venv /opt/aws
/opt/aws/bin/pip install https://s3.amazonaws.com/cloudformation-examples/aws-cfn-bootstrap-py3-latest.tar.gz
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    checks: &[ForEach::Boot(check), ForEach::Boot(check_cfn_boot)],
};

const ARCHIVES: &str = "aws-cfn-bootstrap-py3-latest.tar.gz aws-cfn-bootstrap-py3-latest.zip aws-cfn-bootstrap-latest.tar.gz \
    aws-cfn-bootstrap-latest.zip";

fn check(boot: &Boot, lint: &mut Lint) {
    let is_known = boot.is_fully_known();
    if boot.user_data.is_none() || boot.is_windows() {
        return;
    }
    let mut paths = ToolPaths::new(boot.image);
    for event in &boot.events {
        if let Some(run) = event.run() {
            let message = match run.call() {
                Some(_) if run.is_tested && run.followed_by.is_none() => None,
                Some(_) => problem(&run.words[0].text, boot, &paths).or_else(|| under_sudo(run, boot, &paths)),
                None => wrong_archive(run, boot).or_else(|| dead_link(run, &paths)),
            };
            if let Some(message) = message {
                // The tools come together, so the next call would only repeat it.
                return lint.report_failure_if(run.call().is_some() && is_known, &run.place(), message);
            }
        }
        paths.record(event);
    }
    let contents = boot.contents();
    let actions =
        contents.scripts.iter().copied().filter(|script| script.role == Role::Hook).flat_map(ShellScript::calls);
    let mut later: Vec<(&str, Place)> =
        actions.map(|run| (run.invocation().words[0].text.as_str(), run.place())).collect();
    for (file, content) in contents.files.iter().filter_map(|file| Some((file, file.content.as_ref()?))) {
        let starts = file.settings.iter().flat_map(Ini::all).filter(|setting| setting.key == "ExecStart");
        let programs =
            starts.filter_map(|setting| Some((setting.value.split(' ').next()?, content.at(setting.value_offset))));
        let is_tool = |path: &str| path.starts_with('/') && is_among(file_name(path), "cfn-hup cfn-init cfn-signal");
        later.extend(programs.filter(|(path, _)| is_tool(path)));
    }
    for (path, place) in later {
        problem(path, boot, &paths).into_iter().for_each(|message| lint.report(&place, message));
    }
}

fn check_cfn_boot(boot: &Boot, lint: &mut Lint) {
    let Some(user_data) = boot.user_data.filter(|_| !boot.is_windows()) else { return };
    let interpreter = interpreter_of(user_data.found.script()).filter(|path| file_name(path) == "cfn-boot");
    let is_installer = |run: CommandRun| run.script.installer.is_some() && run.operand(0) == "install";
    let is_call = |event: &&BootEvent| {
        event.run().is_some_and(|run| run.program() == "cfn-boot" && !run.is_function && !is_installer(run))
    };
    let first = boot.events.iter().find(|event| is_call(event) || may_install_cfn_boot(event));
    // `cfn-boot --version || ...` looks for it.
    let call = first.filter(is_call).and_then(BootEvent::run).filter(|run| run.call().is_some() || !run.is_tested);
    let Some(place) = interpreter.map(|_| user_data.place.clone()).or(call.map(CommandRun::place)) else { return };
    // Without an image of its own, Batch takes Amazon's for ECS.
    let names_image = |node: &Node| node.find("ImageId").or(node.find("ImageIdOverride")).is_some();
    let is_of_batch = !launch_data(user_data.owner).is_some_and(names_image)
        && lint.stack.batch_environments_of(user_data.owner).any(|environment| !names_image(&environment.node));
    if boot.image.is_stock || is_of_batch {
        let advice = "install it first, as the script from cfn-boot user-data does, or use an image that has it";
        lint.report(
            &place,
            format!("this image does not come with cfn-boot, and nothing installs it before this; {advice}"),
        );
    }
}

fn may_install_cfn_boot(event: &BootEvent) -> bool {
    let names_it = |text: &str| text.replace("cfn-bootstrap", "").contains("cfn-boot");
    let is_opaque = |package: &&str| !is_known(package) || package.ends_with(".rpm") || package.ends_with(".deb");
    let is_for_programs = |path: &str| path == "/" || ["/usr", "/bin", "/opt"].iter().any(|top| path.starts_with(top));
    let in_command = |run: CommandRun| match run.program() {
        "echo" | "printf" | "mkdir" | "logger" => run.outputs.iter().any(|output| names_it(&output.path.text)),
        // These can bring it without naming it.
        "tar" | "unzip" | "cp" | "mv" | "install" | "rsync" | "aws" | "mount" => {
            run.words.iter().any(|word| names_it(&word.text) || is_for_programs(&word.text))
                || run.directory.as_deref().is_some_and(is_for_programs)
        }
        _ => run.words_and_outputs().any(|word| names_it(&word.text)),
    };
    event.file().is_some_and(|file| file.name() == "cfn-boot")
        || event.installation().is_some_and(|each| {
            each.manager == "rpm" || each.packages.iter().any(|name| names_it(name) || is_opaque(name))
        })
        || match event.what {
            What::Unseen => true,
            What::Run(run) => in_command(run),
            What::Step(step) => matches!(&*step.action, Action::Source(_)) && is_for_programs(&step.entry.key),
            What::File(_) | What::CloudConfig(_) => false,
        }
}

fn wrong_archive(run: CommandRun, boot: &Boot) -> Option<String> {
    let url = run.arguments().iter().map(|word| &word.text).find(|text| text.contains("aws-cfn-bootstrap-"))?;
    let name = file_name(url);
    let has_only_python_3 = [
        (System::Ubuntu, 20),
        (System::Debian, 11),
        (System::RedHat, 9),
        (System::AmazonLinux2023, 0),
        (System::AmazonLinux2027, 0),
    ]
    .into_iter()
    .any(|(system, release)| boot.image.is_one_of(Systems::From(system, release)));
    let is_python_3 = run.is_one_of("pip3 python3") || (run.program() == "pip" && has_only_python_3);
    if name == "aws-cfn-bootstrap-latest.tar.gz" && is_python_3 {
        return Some("this archive is for Python 2; install aws-cfn-bootstrap-py3-latest.tar.gz".to_owned());
    }
    let mut parts = url.split(['/', '.']);
    if parts.any(|part| (1..=2).contains(&strsim::osa_distance(part, "cloudformation-examples"))) {
        return Some("AWS's archive is in the bucket cloudformation-examples".to_owned());
    }
    let is_misspelled = url.contains("cloudformation-examples")
        && !is_among(name, ARCHIVES)
        && ARCHIVES.split(' ').any(|known| strsim::osa_distance(name, known) <= 3);
    is_misspelled.then(|| format!("AWS has no archive {name}; did you mean aws-cfn-bootstrap-py3-latest.tar.gz?"))
}

fn dead_link(run: CommandRun, paths: &ToolPaths) -> Option<String> {
    let (directory, name) = run.operand(0).rsplit_once('/').filter(|_| run.program() == "ln" && paths.is_complete())?;
    let is_of_tools =
        name.starts_with("cfn-") && directory.starts_with('/') && directory.ends_with("/bin") && is_known(directory);
    let actual = paths.directories.first().filter(|_| is_of_tools && !paths.has(directory, name))?;
    Some(format!("this links to {directory}, but the tools are in {actual}; link to that"))
}

fn under_sudo(run: CommandRun, boot: &Boot, paths: &ToolPaths) -> Option<String> {
    let is_searched = !run.words[0].text.contains('/') && run.wrappers == ["sudo"] && run.program() != "cfn-boot";
    (is_searched
        && boot.image.system == Some(System::RedHat)
        && paths.is_complete()
        && !paths.has("/usr/bin", run.program()))
    .then(|| format!("sudo on RHEL does not search /usr/local/bin; remove sudo, or give the path of {}", run.program()))
}

fn problem(path: &str, boot: &Boot, paths: &ToolPaths) -> Option<String> {
    let (name, image) = (file_name(path), boot.image);
    let directory = path.rsplit_once('/').map(|(directory, _)| directory);
    let is_found = |directory: &str| {
        (!directory.starts_with('/') && boot.mentions(&["cd ", "pushd ", "cwd", "~"])) || paths.has(directory, name)
    };
    if name == "cfn-boot" || !is_known(path) || directory.is_some_and(is_found) {
        return None;
    }
    let is_typo = |directory: &str| {
        directory != AMAZON_DIRECTORY
            && (strsim::osa_distance(directory, AMAZON_DIRECTORY) <= 2
                || is_among(directory, "/opt/aws /opt/bin /aws/bin /opt/bin/aws"))
    };
    let is_on_path = || {
        let usual = ["/usr/local/bin", "/usr/bin", "/usr/local/sbin", "/usr/sbin"];
        // Amazon Linux 1 and 2 have the tools only in /opt/aws/bin.
        let is_usual = |directory: &&str| {
            *directory != "/usr/bin" || !matches!(image.system, Some(System::AmazonLinux1 | System::AmazonLinux2))
        };
        boot.mentions(&["PATH", "profile"])
            || usual.into_iter().filter(is_usual).chain(paths.environment.as_deref()).any(is_found)
    };
    Some(match (directory, paths.directories.first()) {
        (Some(directory), _) if is_typo(directory) => {
            format!("{name} is not in {directory}; did you mean {AMAZON_DIRECTORY}?")
        }
        _ if !paths.is_complete() => return None,
        (_, None) => format!(
            "this image does not come with {name}, and nothing installs it before this; install cfn-boot or aws-cfn-bootstrap first"
        ),
        (Some(directory), Some(actual)) => {
            format!("{name} is in {actual} here, not in {directory}; use that path, or link it")
        }
        (None, Some(actual)) if !is_on_path() => {
            format!("{actual} is not on the PATH of a boot on {image}; write {actual}/{name}")
        }
        (None, Some(_)) => return None,
    })
}
