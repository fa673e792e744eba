import assert from "node:assert/strict";
import { test } from "node:test";
import { App, Duration, aws_ec2 as ec2, aws_efs as efs, Size } from "aws-cdk-lib";
import { Binary, Mount } from "../src";
import { boot, GROUP, INSTANCE, refuses, TestStack } from "./fixture";

function volumeFor(server: ec2.Instance, id = "Data"): ec2.Volume {
  const availabilityZone = server.instanceAvailabilityZone;
  return new ec2.Volume(server.stack, id, { availabilityZone, size: Size.gibibytes(1) });
}

test("a volume is attached by the instance itself, and does not wait for it", () => {
  const stack = new TestStack();
  const server = stack.instance();
  const options = { format: "xfs", options: ["noatime", "nodev"], timeout: Duration.minutes(1) } as const;
  boot(server, { mounts: { "/data": Mount.volume(volumeFor(server), options) } });
  const [volume, { Properties, Metadata }] = [stack.only("AWS::EC2::Volume"), stack.only(INSTANCE)];
  assert.deepEqual(Properties.Volumes, [{ Device: "/dev/sdf", VolumeId: { Ref: volume.id } }]);
  assert.deepEqual(volume.Properties.AvailabilityZone, Properties.AvailabilityZone);
  assert.deepEqual(stack.metadata(INSTANCE).config.mounts, {
    "/data": { volume: { Ref: volume.id }, format: "xfs", options: "noatime,nodev", timeout: 60 },
  });
  assert.deepEqual(Metadata["cfn-lint"].config.ignore_checks, ["E3009"]);
});

test("a mount comes after its owner, and is repeated for a service of a later config", () => {
  const stack = new TestStack();
  const init = ec2.CloudFormationInit.fromConfigSets({
    configSets: { default: ["tools", "accounts", "app"] },
    configs: {
      tools: new ec2.InitConfig([ec2.InitPackage.yum("git")]),
      accounts: new ec2.InitConfig([ec2.InitUser.fromName("app")]),
      app: new ec2.InitConfig([ec2.InitService.enable("app")]),
    },
  });
  const mounts = {
    "/srv": Mount.device("/dev/sdg", { owner: "app", services: ["app"] }),
    "/scratch": Mount.instanceStore({ format: "ext4" }),
    "/other": Mount.instanceStore({ format: "ext4", number: 2, config: "app" }),
  };
  boot(stack.group(), { init, mounts });
  const { tools, accounts, app } = stack.metadata(GROUP);
  assert.deepEqual(tools.mounts, { "/scratch": { instanceStore: true, format: "ext4" } });
  assert.deepEqual(accounts.mounts, { "/srv": { device: "/dev/sdg", owner: "app" } });
  assert.deepEqual(Object.keys(app.mounts), ["/srv", "/other"]);
  assert.deepEqual(app.services.sysvinit.app.mounts, ["/srv"]);
});

test("EFS gets its mount targets first, a way to them, the role's permission and the helper", () => {
  const stack = new TestStack();
  const files = new efs.FileSystem(stack, "Files", { vpc: stack.vpc });
  const mounts = { "/shared": Mount.efs(files.addAccessPoint("App"), { readOnly: true }) };
  boot(stack.group(), { init: undefined, binary: Binary.inImage(), mounts });
  const fileSystem = stack.only("AWS::EFS::FileSystem");
  const { configSets, CfnBootMounts } = stack.metadata(GROUP);
  assert.deepEqual(configSets.CfnBoot, ["CfnBootEfs", "CfnBootMounts"]);
  assert.deepEqual(CfnBootMounts.mounts["/shared"], {
    efs: { Ref: fileSystem.id },
    accessPoint: { Ref: stack.only("AWS::EFS::AccessPoint").id },
    iam: true,
    options: "ro",
  });
  assert.ok(stack.only(GROUP).DependsOn.includes(stack.only("AWS::EFS::MountTarget").id));
  assert.equal(stack.only("AWS::EC2::SecurityGroupIngress").Properties.FromPort, 2049);
  assert.deepEqual(stack.permissions(), [
    `elasticfilesystem:ClientMount,elasticfilesystem:ClientRootAccess on <${fileSystem.id},Arn>`,
  ]);
  assert.equal(fileSystem.Properties.FileSystemPolicy, undefined);
});

test("a file system can be in another stack, and be mounted without IAM", () => {
  const stack = new TestStack();
  assert.ok(App.isApp(stack.node.root));
  const storage = new TestStack({}, stack.node.root);
  const mounts = { "/shared": Mount.efs(new efs.FileSystem(storage, "Files", { vpc: storage.vpc }), { iam: false }) };
  boot(stack.instance(), { binary: Binary.inImage(), mounts });
  assert.deepEqual(stack.metadata(INSTANCE).configSets.CfnBoot, ["config"]);
  assert.deepEqual([stack.permissions(), stack.dependencies], [[], [storage]]);
});

test("a volume on an instance that updates replace gets a warning", () => {
  const stack = new TestStack();
  const server = stack.instance({ userDataCausesReplacement: true });
  boot(server, { mounts: { "/data": Mount.volume(volumeFor(server)) } });
  assert.match(stack.warnings(), /the old one still has the volume/);
});

test("no warning suggests replacing an instance that has a volume", () => {
  for (const hup of [true, false]) {
    const stack = new TestStack();
    const server = stack.instance();
    boot(server, { mounts: { "/data": Mount.volume(volumeFor(server)) }, hup });
    assert.match(stack.warnings(), /cannot be replaced/);
    assert.doesNotMatch(stack.warnings(), /userDataCausesReplacement/);
  }
});

for (const byDevice of [false, true]) {
  refuses(
    `a VolumeAttachment for a ${byDevice ? "device" : "volume"}`,
    /only after the instance has signalled/,
    (stack) => {
      const server = stack.instance();
      const volume = volumeFor(server);
      boot(server, { mounts: { "/data": byDevice ? Mount.device("xvdh") : Mount.volume(volume) } });
      new ec2.CfnVolumeAttachment(stack, "Late", {
        instanceId: server.instanceId,
        volumeId: volume.volumeId,
        device: "/dev/sdh",
      });
    },
  );
}
refuses("two volumes under one name", /\/dev\/sdf is in use/, (stack) => {
  const server = stack.instance();
  boot(server, { mounts: { "/a": Mount.volume(volumeFor(server)), "/b": Mount.volume(volumeFor(server, "More")) } });
});
refuses("a volume for a group", /use Mount.device/, (stack) =>
  boot(stack.group(), { mounts: { "/a": Mount.volume(volumeFor(stack.instance())) } }),
);
refuses("a mount for a missing service", /add an InitService/, (stack) =>
  boot(stack.group(), { mounts: { "/a": Mount.device("sdf", { services: ["ngnix"] }) } }),
);
refuses("a mount in a missing config", /use one of: config/, (stack) =>
  boot(stack.group(), { mounts: { "/a": Mount.device("sdf", { config: "app" }) } }),
);
