//! The commands of the AWS CLI that boots often use. The flags are the members of each call in botocore's models.

/// The service, the command, the flags that it needs, and its other flags.
pub const COMMANDS: &[(&str, &str, &str, &str)] = &[
    (
        "ec2",
        "associate-address",
        "",
        "allocation-id instance-id public-ip dry-run network-interface-id private-ip-address allow-reassociation",
    ),
    ("ec2", "attach-volume", "device instance-id volume-id", "ebs-card-index dry-run"),
    (
        "ec2",
        "attach-network-interface",
        "network-interface-id instance-id device-index",
        "network-card-index ena-srd-specification ena-queue-count dry-run",
    ),
    ("ec2", "create-tags", "resources tags", "dry-run"),
    (
        "ec2",
        "create-route",
        "route-table-id",
        "destination-prefix-list-id vpc-endpoint-id transit-gateway-id local-gateway-id carrier-gateway-id \
        core-network-arn odb-network-arn dry-run destination-cidr-block gateway-id destination-ipv6-cidr-block \
        egress-only-internet-gateway-id instance-id network-interface-id vpc-peering-connection-id \
        nat-gateway-id",
    ),
    (
        "ec2",
        "replace-route",
        "route-table-id",
        "destination-prefix-list-id vpc-endpoint-id local-target transit-gateway-id local-gateway-id \
        carrier-gateway-id core-network-arn odb-network-arn dry-run destination-cidr-block gateway-id \
        destination-ipv6-cidr-block egress-only-internet-gateway-id instance-id network-interface-id \
        vpc-peering-connection-id nat-gateway-id",
    ),
    ("ec2", "describe-instances", "", "instance-ids include-managed-resources dry-run filters next-token max-results"),
    ("ec2", "describe-tags", "", "dry-run filters max-results next-token"),
    ("ec2", "describe-volumes", "", "volume-ids include-managed-resources dry-run filters next-token max-results"),
    (
        "ec2",
        "modify-instance-attribute",
        "instance-id",
        "source-dest-check enclave-options disable-api-stop dry-run attribute value block-device-mappings \
        disable-api-termination instance-type kernel ramdisk user-data instance-initiated-shutdown-behavior \
        groups ebs-optimized sriov-net-support ena-support",
    ),
    (
        "autoscaling",
        "complete-lifecycle-action",
        "lifecycle-hook-name auto-scaling-group-name lifecycle-action-result",
        "lifecycle-action-token instance-id",
    ),
    (
        "autoscaling",
        "describe-auto-scaling-groups",
        "",
        "auto-scaling-group-names include-instances include-managed-resources next-token max-records filters",
    ),
    (
        "autoscaling",
        "describe-auto-scaling-instances",
        "",
        "instance-ids include-managed-resources max-records next-token",
    ),
    ("autoscaling", "set-instance-health", "instance-id health-status", "should-respect-grace-period"),
    ("cloudformation", "signal-resource", "stack-name logical-resource-id unique-id status", ""),
    ("cloudformation", "describe-stacks", "", "stack-name next-token"),
    ("cloudformation", "describe-stack-resource", "stack-name logical-resource-id", ""),
    ("elb", "describe-instance-health", "load-balancer-name", "instances"),
    ("elb", "register-instances-with-load-balancer", "load-balancer-name instances", ""),
    ("elbv2", "describe-target-health", "target-group-arn", "targets include"),
    ("elbv2", "register-targets", "target-group-arn targets", ""),
    ("ssm", "get-parameter", "name", "with-decryption"),
    ("ssm", "get-parameters", "names", "with-decryption"),
    ("ssm", "get-parameters-by-path", "path", "recursive parameter-filters with-decryption max-results next-token"),
    (
        "ssm",
        "put-parameter",
        "name value",
        "description type key-id overwrite allowed-pattern tags tier policies data-type",
    ),
    ("secretsmanager", "get-secret-value", "secret-id", "version-id version-stage"),
    ("route53", "change-resource-record-sets", "hosted-zone-id change-batch", ""),
    (
        "sns",
        "publish",
        "message",
        "topic-arn target-arn phone-number subject message-structure message-attributes message-deduplication-id \
        message-group-id",
    ),
    (
        "sqs",
        "send-message",
        "queue-url message-body",
        "delay-seconds message-attributes message-system-attributes message-deduplication-id message-group-id",
    ),
    ("iam", "list-users", "", "path-prefix marker max-items"),
    ("iam", "list-ssh-public-keys", "", "user-name marker max-items"),
    ("iam", "get-ssh-public-key", "user-name ssh-public-key-id encoding", ""),
];
