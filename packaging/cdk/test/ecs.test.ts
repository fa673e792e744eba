import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { test } from "node:test";
import { aws_batch as batch, aws_ec2 as ec2, aws_ecs as ecs } from "aws-cdk-lib";
import { WaitFor } from "../src";
import { boot, directory, flatten, GROUP, refuses, runLine, TEMPLATE, TestStack } from "./fixture";

const FILE = "/etc/ecs/ecs.config";

function cluster() {
  const stack = new TestStack({
    "@aws-cdk/aws-autoscaling:generateLaunchTemplateInsteadOfLaunchConfig": true,
    "@aws-cdk/aws-ecs:disableEcsImdsBlocking": true,
  });
  const group = stack.group();
  const provider = new ecs.AsgCapacityProvider(stack, "Provider", { autoScalingGroup: group });
  new ecs.Cluster(stack, "Cluster", { vpc: stack.vpc }).addAsgCapacityProvider(provider);
  return { stack, group };
}

function writing(file: ec2.InitFile = ec2.InitFile.fromString(FILE, "A=init")): { init: ec2.CloudFormationInit } {
  return { init: ec2.CloudFormationInit.fromElements(file) };
}

test("the agent starts after the app's checks, except for those that need it", () => {
  const { stack, group } = cluster();
  const waitFor = {
    cache: WaitFor.url("http://localhost:8125/51678"),
    exporter: WaitFor.command("systemctl is-active ecs-exporter"),
    daemon: WaitFor.tcp(8126, { needsEcsAgent: true }),
    unit: WaitFor.unit("ecs"),
  };
  boot(group, { waitFor, hup: true });
  const { configSets, CfnBootChecks, CfnBootAgent } = stack.metadata(GROUP);
  for (const set of [configSets.CfnBoot, configSets.CfnBootUpdate]) {
    assert.deepEqual(set.slice(-2), ["CfnBootChecks", "CfnBootAgent"]);
  }
  assert.deepEqual(Object.keys(CfnBootChecks.waitFor), ["cache", "exporter"]);
  assert.deepEqual(Object.keys(CfnBootAgent.commands), ["release-ecs-agent"]);
  assert.deepEqual(Object.keys(CfnBootAgent.waitFor), ["ecs-agent", "daemon", "unit"]);
});

test("a check that needs the agent detaches the run of Batch", () => {
  const stack = new TestStack();
  const environment = new batch.ManagedEc2EcsComputeEnvironment(stack, "Jobs", { vpc: stack.vpc });
  boot(environment, { ...writing(), waitFor: { daemon: WaitFor.tcp(8126, { needsEcsAgent: true }) } });
  assert.match(runLine(stack.userData(TEMPLATE)), / --detach$/);
  assert.deepEqual(Object.keys(stack.metadata(TEMPLATE).config.commands), ["0-ecs-config"]);
});

refuses("a check that needs the agent in user data", /remove `detach: false`/, (stack) =>
  boot(stack.group(), { detach: false, waitFor: { daemon: WaitFor.tcp(1, { needsEcsAgent: true }) } }),
);

test("the cluster's name is a part of the ecs.config that init writes", () => {
  const { stack, group } = cluster();
  boot(group, writing());
  const { config } = stack.metadata(GROUP);
  assert.match(flatten(config.files[FILE].content), /^A=init\nECS_CLUSTER=<Cluster\w+>\n$/);
  assert.equal(config.commands, undefined);
});

test("a downloaded ecs.config gets the cluster's name in the same config", () => {
  const { stack, group } = cluster();
  boot(group, writing(ec2.InitFile.fromUrl(FILE, "https://example.com/ecs.config")));
  assert.deepEqual(Object.keys(stack.metadata(GROUP).config.commands), ["0-ECS_CLUSTER"]);
});

test("the lines of user data outlive init, an update and a retry", () => {
  const { stack, group } = cluster();
  group.addUserData(`echo ECS_AWSVPC_BLOCK_IMDS=$BLOCK >> ${FILE}`);
  boot(group, writing());
  group.addUserData("later");
  const metadata = stack.metadata(GROUP);
  assert.doesNotMatch(JSON.stringify(metadata), /BLOCK/);

  // Plays the configs in a directory, with these lines in place of the scripts.
  const root = fs.mkdtempSync(`${directory}/`);
  const file = `${root}/ecs.config`;
  const lines: Record<string, string> = { CfnBootBefore: "A=early\nB=early\n", CfnBootAfter: "C=late\n" };
  const passes = (script: string): boolean =>
    spawnSync("sh", ["-c", script.replaceAll(/\/etc\/ecs|\/var\/lib/g, root)]).status === 0;
  const apply = (content: string, ...names: string[]): Record<string, string> => {
    for (const name of names) {
      if (name === "config") fs.writeFileSync(file, content);
      for (const key of Object.keys(metadata[name].commands)) {
        const { command, test } = metadata[name].commands[key];
        if (key === "user-data") fs.appendFileSync(file, lines[name] ?? "");
        else if (!test || passes(test)) assert.ok(passes(command), command);
      }
    }
    const settings = fs.readFileSync(file, "utf8").trim().split("\n");
    return Object.fromEntries(settings.map((line) => line.split("=")));
  };
  const all = ["CfnBootBefore", "config", "CfnBootAfter"];
  assert.deepEqual(apply("A=init\nC=init\nD=init", ...all), { A: "init", B: "early", C: "late", D: "init" });
  assert.deepEqual(apply("C=new\n", "config"), { A: "early", B: "early", C: "late" });
  assert.deepEqual(apply("A=new\n", ...all), { A: "new", B: "early", C: "late" });
  assert.equal(fs.statSync(`${root}/cfn-boot-ecs.before`).mode & 0o777, 0o600);
});
