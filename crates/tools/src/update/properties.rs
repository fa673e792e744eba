//! What a change to a property does to its resource, from AWS's template reference and resource schemas.

use cfn_boot_analysis::read::{GROUP, INSTANCE, LAUNCH_TEMPLATE};

/// Those of an instance that stop and start it. They would replace one whose root volume is not on EBS.
pub const RESTARTING: &str =
    "UserData InstanceType Affinity EbsOptimized HostId KernelId PrivateDnsNameOptions RamdiskId";

/// Those of a group that start its update policy.
pub const ROLLING: &str = "LaunchTemplate LaunchConfigurationName VPCZoneIdentifier PlacementGroup";

/// Those that always replace the resource. `None` for a type that instances seldom refer to.
pub fn replacing(resource_type: &str) -> Option<&'static str> {
    Some(match resource_type {
        INSTANCE => {
            "ImageId LaunchTemplate AvailabilityZone CpuOptions ElasticGpuSpecifications ElasticInferenceAccelerators \
             EnclaveOptions HibernationOptions HostResourceGroupArn Ipv6AddressCount Ipv6Addresses KeyName \
             LicenseSpecifications NetworkInterfaces PlacementGroupName PrivateIpAddress SecurityGroups SubnetId"
        }
        GROUP => "AutoScalingGroupName InstanceId",
        LAUNCH_TEMPLATE => "LaunchTemplateName",
        "AWS::EC2::SecurityGroup" => "GroupDescription GroupName VpcId",
        "AWS::EC2::Subnet" => {
            "AvailabilityZone AvailabilityZoneId CidrBlock Ipv4IpamPoolId Ipv4NetmaskLength Ipv6IpamPoolId Ipv6Native \
             Ipv6NetmaskLength OutpostArn VpcId"
        }
        "AWS::IAM::InstanceProfile" => "InstanceProfileName Path",
        "AWS::IAM::Role" => "RoleName Path",
        "AWS::Logs::LogGroup" => "LogGroupName",
        _ => return None,
    })
}
