use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::ReadUserData;
use cfn_boot_runtime::origin::user_data::LARGEST_USER_DATA;
use cfn_boot_template::UNKNOWN_MARK;

pub const RULE: Definition = Definition {
    reason: "EC2 refuses more than 16 KB of user data, counted before base64.",
    frame: Frame::Script,
    bad: "#!/bin/bash
[17 KB of script]",
    good: Good::Replace("[17 KB of script]", "cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m"),
    checks: &[ForEach::UserData(check)],
};

fn check(user_data: &ReadUserData, lint: &mut Lint) {
    let text = user_data.found.script();
    let size = text.len();
    if size > LARGEST_USER_DATA {
        let message =
            format!("user data has {size} bytes, and EC2 takes {LARGEST_USER_DATA}; move the work into metadata or S3");
        // A placeholder may be longer than its value.
        let placeholders: usize = text
            .split(UNKNOWN_MARK)
            .skip(1)
            .map(|rest| UNKNOWN_MARK.len() + rest.find('>').map_or(0, |end| end + 1))
            .sum();
        lint.report_sure_if(size - placeholders > LARGEST_USER_DATA, &user_data.place, message);
    }
}
