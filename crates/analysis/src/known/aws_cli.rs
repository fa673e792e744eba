//! The IAM permissions that commands of the AWS CLI need.

use crate::read::{CommandRun, is_among};
use cfn_boot_template::shell::is_known;

/// In these services, `associate-address` needs the action AssociateAddress.
const SAME_NAME: &str = "ec2 autoscaling route53 cloudformation ssm secretsmanager ecr ecs eks rds sns sqs logs \
    cloudwatch iam dynamodb elasticache";
const OTHER_NAME: [(&str, &str); 3] =
    [("elb", "elasticloadbalancing"), ("elbv2", "elasticloadbalancing"), ("efs", "elasticfilesystem")];
/// Commands that the CLI makes from other calls.
const COMPOSED: [(&str, &str, &str); 5] = [
    ("ecr", "get-login-password", "ecr:GetAuthorizationToken"),
    ("ecr", "get-login", "ecr:GetAuthorizationToken"),
    ("eks", "update-kubeconfig", "eks:DescribeCluster"),
    ("s3api", "get-object", "s3:GetObject"),
    ("s3api", "put-object", "s3:PutObject"),
];
const WITHOUT_ACTION: &str = "wait help deploy package tail get-token generate-db-auth-token transact-write-items \
    transact-get-items execute-statement send-message-batch delete-message-batch publish-batch";
/// Without their dashes. The CLI adds the last ones to calls that have pages.
pub const GLOBAL_FLAGS: &str = "region profile output query endpoint-url color debug no-verify-ssl no-paginate no-sign-request \
    no-cli-pager cli-input-json cli-input-yaml cli-read-timeout cli-connect-timeout cli-binary-format ca-bundle max-items \
    page-size starting-token";
/// Services that need no region.
pub const GLOBAL_SERVICES: &str = "s3 s3api iam sts route53 cloudfront configure help";

/// The service, the command and the other operands.
pub fn operands<'a>(run: &CommandRun<'a>) -> Vec<&'a str> {
    run.operands().map(|word| word.text.as_str()).collect()
}

/// `None` if it is not known. The commands of `aws s3` depend on their operands, and are not covered.
pub fn action(service: &str, command: &str) -> Option<String> {
    if let Some((.., action)) = COMPOSED.iter().find(|(own, name, _)| (*own, *name) == (service, command)) {
        return Some((*action).to_owned());
    }
    let renamed = OTHER_NAME.iter().find(|(name, _)| *name == service).map(|(_, prefix)| *prefix);
    let prefix = renamed.or(is_among(service, SAME_NAME).then_some(service))?;
    let name: String = command.split('-').map(capitalised).collect();
    (is_known(command) && !is_among(command, WITHOUT_ACTION)).then(|| format!("{prefix}:{name}"))
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
