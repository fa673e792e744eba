use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::{Format, UserData};

pub const RULE: Definition = Definition {
    reason: "Windows runs user data only between a pair of tags. The last exit code is `%errorlevel%` in `<script>`, and \
        `$LASTEXITCODE` in `<powershell>`.",
    bad: Example::Script(
        "<script>
cfn-signal.exe -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
</script>",
    ),
    good: Example::Script(
        "<script>
cfn-signal.exe -e %errorlevel% --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
</script>",
    ),
    checks: &[Check::UserData(check)],
};

/// Each tag, what does not work in it, and its own exit code.
const TAGS: [(&str, [&str; 2], &str); 2] =
    [("script", ["-e $", "--exit-code $"], "%errorlevel%"), ("powershell", ["-e %", "-e $?"], "$LASTEXITCODE")];

fn check(user_data: &UserData, lint: &mut Lint) {
    for part in user_data.parts.iter().filter(|part| matches!(part.format, Format::Windows)) {
        let text = part.place.text();
        for (tag, wrong_codes, code) in TAGS {
            let Some(start) = text.find(&format!("<{tag}>")) else { continue };
            let Some((body, _)) = text[start..].split_once(&format!("</{tag}>")) else {
                lint.report(&part.place.at(start), format!("nothing runs without </{tag}>; add it at the end"));
                continue;
            };
            let is_in_signal = |offset: &usize| {
                body[..*offset]
                    .lines()
                    .last()
                    .is_some_and(|line| line.contains("cfn-signal") && !line.contains("powershell"))
            };
            if let Some(offset) = wrong_codes.iter().filter_map(|wrong| body.find(wrong)).find(is_in_signal) {
                lint.report(
                    &part.place.at(start + offset),
                    format!("this is not an exit code in <{tag}>; write {code}"),
                );
            }
            if let Some(offset) = body.find("/opt/aws/bin/") {
                lint.report(
                    &part.place.at(start + offset),
                    "this is the path on Linux; write the name of the tool alone",
                );
            }
        }
    }
}
