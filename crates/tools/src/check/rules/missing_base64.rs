use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{PartFormat, ReadUserData};

pub const RULE: Definition = Definition {
    reason: "EC2 takes user data in base64 only, and refuses the launch otherwise.",
    frame: Frame::Server,
    bad: r##"Properties:
  UserData: "#!/bin/sh\ndate""##,
    good: Good::Replace("UserData: ", "UserData: !Base64 "),
    checks: &[ForEach::UserData(check)],
};

fn check(user_data: &ReadUserData, lint: &mut Lint) {
    let (found, kind) = (&user_data.found, user_data.owner.node.get_text("Type").unwrap_or_default());
    let is_for_ec2 = kind.starts_with("AWS::EC2::") || kind.starts_with("AWS::AutoScaling::");
    let is_script = user_data.parts.iter().any(|part| !matches!(part.format, PartFormat::Unread(_) | PartFormat::Data));
    if is_for_ec2 && is_script && !found.is_encoded && found.written.find("Fn::Base64").is_none() {
        lint.report(&user_data.place, "EC2 takes user data in base64 only; put it under Fn::Base64");
    }
}
