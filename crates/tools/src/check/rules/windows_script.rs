use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{PartFormat, ReadUserData};
use cfn_boot_template::Severity;

pub const RULE: Definition = Definition {
    reason: "Windows runs user data only between a pair of tags. The last exit code is `%errorlevel%` in `<script>`, and \
        `$LASTEXITCODE` in `<powershell>`.",
    frame: Frame::Script,
    bad: "<script>
cfn-signal.exe -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
</script>",
    good: Good::Replace("$?", "%errorlevel%"),
    checks: &[ForEach::UserData(check)],
};

/// Each tag, what does not work in it, and its own exit code.
const TAGS: [(&str, [&str; 2], &str); 2] =
    [("script", ["-e $", "--exit-code $"], "%errorlevel%"), ("powershell", ["-e %", "-e $?"], "$LASTEXITCODE")];

fn check(user_data: &ReadUserData, lint: &mut Lint) {
    for part in user_data.parts.iter().filter(|part| matches!(part.format, PartFormat::Windows)) {
        let text = part.place.text();
        for (tag, wrong_codes, code) in TAGS {
            let Some(start) = text.find(&format!("<{tag}>")) else { continue };
            let Some((body, _)) = text[start..].split_once(&format!("</{tag}>")) else {
                lint.report_as(
                    Severity::Error,
                    &part.place.at(start),
                    format!("nothing runs without </{tag}>; add it at the end"),
                );
                continue;
            };
            let is_in_signal = |offset: &usize| {
                let line = body[..*offset].lines().last().unwrap_or_default();
                line.contains("cfn-signal") && !line.contains("powershell")
            };
            if let Some(offset) = wrong_codes.iter().filter_map(|wrong| body.find(wrong)).find(is_in_signal) {
                let message = format!("this is not an exit code in <{tag}>; write {code}");
                lint.report(&part.place.at(start + offset), message);
            }
            if let Some(offset) = body.find("/opt/aws/bin/") {
                let message = "this is the path on Linux; write the name of the tool alone";
                lint.report(&part.place.at(start + offset), message);
            }
        }
    }
}
