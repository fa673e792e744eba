//! What AWS's managed policies may allow. Each list is a little wider than the policy, never narrower.

const POLICIES: [(&str, &str); 17] = [
    ("AmazonSSMManagedInstanceCore", "ssm:* ssmmessages:* ec2messages:*"),
    ("AmazonEC2RoleforSSM", "ssm* ec2messages:* cloudwatch:Put* ec2:Describe* ds:* logs:* s3:*"),
    ("AmazonSSMReadOnlyAccess", "ssm:Describe* ssm:Get* ssm:List*"),
    (
        "CloudWatchAgentServerPolicy",
        "cloudwatch:Put* ec2:DescribeVolumes ec2:DescribeTags logs:* xray:* ssm:GetParameter",
    ),
    ("CloudWatchAgentAdminPolicy", "cloudwatch:Put* ec2:DescribeTags logs:* xray:* ssm:GetParameter ssm:PutParameter"),
    ("CloudWatchLogsFullAccess", "logs:* cloudwatch:Generate*"),
    ("CloudWatchReadOnlyAccess", "autoscaling:Describe* cloudwatch:* logs:* sns:Get* sns:List* iam:Get*"),
    ("AmazonEC2ContainerServiceforEC2Role", "ec2:DescribeTags ecs:* ecr:* logs:*"),
    ("AmazonEC2ContainerRegistryReadOnly", "ecr:*"),
    ("AmazonEC2ContainerRegistryPowerUser", "ecr:*"),
    (
        "AmazonEC2ReadOnlyAccess",
        "ec2:Describe* ec2:Get* elasticloadbalancing:Describe* cloudwatch:* autoscaling:Describe*",
    ),
    ("AmazonEC2RoleforAWSCodeDeploy", "s3:Get* s3:List*"),
    ("AmazonS3ReadOnlyAccess", "s3:Get* s3:List* s3:Describe*"),
    ("AmazonS3FullAccess", "s3:*"),
    ("AmazonSQSFullAccess", "sqs:*"),
    ("AmazonElasticFileSystemClientReadWriteAccess", "elasticfilesystem:*"),
    ("AWSXRayDaemonWriteAccess", "xray:*"),
];

/// The patterns of the actions. `None` for a policy that is not known, which may allow anything.
pub fn actions_of(arn: &str) -> Option<impl Iterator<Item = &'static str>> {
    let (_, name) = arn.split_once(":iam::aws:policy/")?;
    let name = name.rsplit('/').next()?;
    POLICIES.iter().find(|(known, _)| *known == name).map(|(_, actions)| actions.split(' '))
}
