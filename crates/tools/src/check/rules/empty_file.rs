use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_template::Node;
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "AWS's cfn-init treats empty content as missing, and fails with \"File specified without source or \
        content\". cfn-boot writes the empty file, so the rule applies only where user data runs AWS's tool.",
    frame: Frame::Server,
    bad: r#"Metadata:
  AWS::CloudFormation::Init:
    config: {files: {/srv/ready: {content: ""}}}
Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      /opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}"#,
    good: Good::Replace(r#"""}}}"#, r#""\n"}}}"#),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    if !boot.runs_cfn_init_of_aws() {
        return;
    }
    for step in boot.steps().filter(|step| matches!(*step.action, Action::File(_))) {
        let is_empty = |key| step.get(key).is_none_or(Node::is_empty);
        if is_empty("content") && is_empty("source") {
            let message =
                "AWS's cfn-init fails on a file with empty content; give it a line break, or create it with touch";
            lint.report_failure(&step.place_of("content"), message);
        }
    }
}
