use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::UserData;
use cfn_boot_runtime::origin::user_data::LARGEST_USER_DATA;

pub const RULE: Definition = Definition {
    reason: "EC2 refuses more than 16 KB of user data, counted before base64.",
    bad: Example::Script(
        "#!/bin/bash
[17 KB of script]",
    ),
    good: Example::Script(
        "#!/bin/bash
cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m",
    ),
    checks: &[Check::UserData(check)],
};

fn check(user_data: &UserData, lint: &mut Lint) {
    let size = user_data.found.script().len();
    if size > LARGEST_USER_DATA {
        lint.report(
            &user_data.place,
            format!("user data has {size} bytes, and EC2 takes {LARGEST_USER_DATA}; move the work into metadata or S3"),
        );
    }
}
