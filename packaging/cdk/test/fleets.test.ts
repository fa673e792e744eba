import assert from "node:assert/strict";
import { test } from "node:test";
import { aws_autoscaling as autoscaling, aws_batch as batch, aws_ec2 as ec2, aws_ecs as ecs } from "aws-cdk-lib";
import { Binary, WaitFor } from "../src";
import { boot, elf, GROUP, init, refuses, runLine, TEMPLATE, TestStack } from "./fixture";

const LAUNCH_TEMPLATES = { "@aws-cdk/aws-autoscaling:generateLaunchTemplateInsteadOfLaunchConfig": true };
const ENVIRONMENT = "AWS::Batch::ComputeEnvironment";

function providerOf(stack: TestStack, group: autoscaling.AutoScalingGroup): ecs.AsgCapacityProvider {
  return new ecs.AsgCapacityProvider(stack, "Provider", { autoScalingGroup: group });
}

function join(stack: TestStack, provider: ecs.AsgCapacityProvider): void {
  new ecs.Cluster(stack, "Cluster", { vpc: stack.vpc }).addAsgCapacityProvider(provider);
}

function environmentOf(
  stack: TestStack,
  props: Partial<batch.ManagedEc2EcsComputeEnvironmentProps> = {},
  id = "Jobs",
): batch.ManagedEc2EcsComputeEnvironment {
  return new batch.ManagedEc2EcsComputeEnvironment(stack, id, { vpc: stack.vpc, ...props });
}

const ECS_APPS: Record<string, (stack: TestStack) => void> = {
  "a provider that is in its cluster": (stack) => {
    const provider = providerOf(stack, stack.group());
    join(stack, provider);
    boot(provider);
  },
  "a group that joins later": (stack) => {
    const group = stack.group();
    boot(group);
    join(stack, providerOf(stack, group));
  },
  "a launch template": (stack) => {
    const launchTemplate = stack.launchTemplate();
    boot(launchTemplate);
    join(stack, providerOf(stack, stack.group({ launchTemplate })));
  },
  addCapacity: (stack) => {
    const cluster = new ecs.Cluster(stack, "Cluster", { vpc: stack.vpc });
    boot(cluster.addCapacity("Hosts", { instanceType: new ec2.InstanceType("t3.micro") }));
  },
};

for (const [name, build] of Object.entries(ECS_APPS)) {
  test(`ECS waits for the agent in a detached run, with ${name}`, () => {
    const stack = new TestStack(LAUNCH_TEMPLATES);
    build(stack);
    assert.match(runLine(stack.userData(TEMPLATE)), / --detach$/);
    assert.match(stack.userData(TEMPLATE), /^echo ECS_CLUSTER=<Cluster\w+> >>/m);
    const metadata = stack.only(GROUP).Metadata?.["AWS::CloudFormation::Init"] ?? stack.metadata(TEMPLATE);
    assert.equal(metadata.CfnBootAgent.waitFor["ecs-agent"].contains, "ContainerInstanceArn");
    assert.equal(metadata.CfnBootEcs, undefined);
  });
}

test("the cluster's name outlives an ecs.config in init, and gets out of a cloud-config", () => {
  const own = ec2.CloudFormationInit.fromElements(ec2.InitFile.fromString("/etc/ecs/ecs.config", "A=b"));
  for (const [props, userData] of [
    [own, undefined],
    [init(), ec2.UserData.custom("#cloud-config\npackages: [git]")],
  ] as const) {
    // Without it, an older CDK adds calls of iptables, which have no place in a cloud-config.
    const stack = new TestStack({ "@aws-cdk/aws-ecs:disableEcsImdsBlocking": true });
    const provider = providerOf(stack, stack.group({ userData }));
    join(stack, provider);
    boot(provider, { init: props, waitFor: { agent: WaitFor.tcp(51678) } });
    const { configSets, CfnBootEcs, CfnBootAgent } = stack.metadata(GROUP);
    assert.deepEqual(configSets.CfnBoot.slice(-3), ["config", "CfnBootEcs", "CfnBootAgent"]);
    assert.deepEqual(Object.keys(CfnBootEcs.commands), ["ECS_CLUSTER"]);
    assert.deepEqual(Object.keys(CfnBootAgent.waitFor), ["agent"]);
  }
});

test("a warm pool brings a launch hook, whose permissions are there before the group", () => {
  const stack = new TestStack(LAUNCH_TEMPLATES);
  const group = stack.group();
  boot(group, { binary: Binary.inImage() });
  group.addWarmPool();
  join(stack, providerOf(stack, group));
  const { id, Properties } = stack.only(GROUP);
  assert.deepEqual(Properties.LifecycleHookSpecificationList, [
    {
      DefaultResult: "ABANDON",
      HeartbeatTimeout: 900,
      LifecycleHookName: "CfnBoot",
      LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING",
    },
  ]);
  assert.match(runLine(stack.userData(TEMPLATE)), new RegExp(`--lifecycle-hook CfnBoot --signal-resource ${id} `));
  assert.match(stack.userData(TEMPLATE), /^targets='hold_ecs signal_stack signal_hook' .* hook=CfnBoot /m);
  assert.match(stack.only(TEMPLATE).DependsOn.join(), /CfnBootPolicy/);
  for (const action of ["CompleteLifecycleAction", "Heartbeat", "DescribeAutoScalingInstances", "DescribeWarmPool"]) {
    assert.ok(stack.permissions().join().includes(action), action);
  }
  assert.match(stack.metadata(GROUP).CfnBootEcs.commands.ECS_WARM_POOLS_CHECK.command, /CHECK=true/);
  assert.ok(stack.userData(TEMPLATE).length < 8000, "the size that docs/reference/cdk.md gives");
});

test("a launch hook can be the only target", () => {
  const stack = new TestStack(LAUNCH_TEMPLATES);
  boot(stack.group(), { lifecycleHook: true, signal: false });
  assert.match(runLine(stack.userData(TEMPLATE)), /--timeout 900s --lifecycle-hook CfnBoot$/);
  assert.equal(stack.only(GROUP).CreationPolicy, undefined);
});

test("Batch gets a MIME message in the latest version of a launch template", () => {
  for (const isGiven of [false, true]) {
    const stack = new TestStack();
    const launchTemplate = isGiven
      ? new ec2.LaunchTemplate(stack, "Own", { userData: ec2.UserData.forLinux() })
      : undefined;
    boot(environmentOf(stack, { launchTemplate }));
    const { id } = stack.only(TEMPLATE);
    assert.deepEqual(stack.only(ENVIRONMENT).Properties.ComputeResources.LaunchTemplate, {
      LaunchTemplateId: { Ref: id },
      Version: { "Fn::GetAtt": [id, "LatestVersionNumber"] },
    });
    assert.match(stack.userData(TEMPLATE), /^Content-Type: multipart\/mixed/);
    assert.match(runLine(stack.userData(TEMPLATE)), new RegExp(`--resource ${id} .*--no-signal$`));
    assert.deepEqual(
      stack
        .permissions()
        .map((line) => line.split(" ")[0])
        .sort(),
      ["cloudformation:DescribeStackResource", "s3:GetObject"],
    );
  }
});

test("Batch's architecture follows an instance class that is added later", () => {
  const stack = new TestStack();
  const environment = environmentOf(stack, { useOptimalInstanceClasses: false });
  boot(environment, { binary: Binary.fromFile(elf("aarch64", 183)) });
  environment.addInstanceClass(ec2.InstanceClass.M7G);
  assert.match(stack.userData(TEMPLATE), /^install_file /m);
});

refuses("a hook for an instance", /needs exactly one Auto Scaling group/, (stack) =>
  boot(stack.instance(), { lifecycleHook: true }),
);
refuses("reused instances in ECS", /remove `reuseOnScaleIn`/, (stack) => {
  const group = stack.group();
  new autoscaling.WarmPool(stack, "Pool", { autoScalingGroup: group, reuseOnScaleIn: true });
  join(stack, providerOf(stack, group));
  boot(group);
});
refuses("a signal from Batch", /takes no signal/, (stack) => boot(environmentOf(stack), { signal: true }));
refuses("Batch's launch template as the target", /give CfnBoot Stack0\/Jobs instead/, (stack) => {
  const launchTemplate = stack.launchTemplate();
  boot(launchTemplate, { signal: false });
  environmentOf(stack, { launchTemplate });
});
refuses("a launch template for two roles of Batch", /but not its instanceRole/, (stack) => {
  const launchTemplate = stack.launchTemplate();
  boot(environmentOf(stack, { launchTemplate }));
  environmentOf(stack, { launchTemplate }, "Other");
});
refuses("two cfn-hups", /sets up cfn-hup by itself/, (stack) => {
  const own = ec2.CloudFormationInit.fromElements(ec2.InitFile.fromString("/etc/cfn/cfn-hup.conf", "[main]"));
  boot(stack.instance(), { init: own, hup: true });
});
