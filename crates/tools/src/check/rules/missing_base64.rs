use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::{Format, UserData};

pub const RULE: Definition = Definition {
    reason: "EC2 takes user data in base64 only, and refuses the launch otherwise.",
    bad: Example::Server(
        r##"Properties:
  UserData: "#!/bin/sh\ndate""##,
    ),
    good: Example::Server(
        r##"Properties:
  UserData: !Base64 "#!/bin/sh\ndate""##,
    ),
    checks: &[Check::UserData(check)],
};

fn check(user_data: &UserData, lint: &mut Lint) {
    let (found, kind) = (&user_data.found, user_data.owner.node.get_text("Type").unwrap_or_default());
    let is_for_ec2 = kind.starts_with("AWS::EC2::") || kind.starts_with("AWS::AutoScaling::");
    let is_script = user_data.parts.iter().any(|part| !matches!(part.format, Format::Unread(_) | Format::Data));
    if is_for_ec2 && is_script && !found.is_encoded && found.written.find("Fn::Base64").is_none() {
        lint.report(&user_data.place, "EC2 takes user data in base64 only; put it under Fn::Base64");
    }
}
