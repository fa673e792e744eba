import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { test } from "node:test";
import {
  assertions,
  aws_autoscaling as autoscaling,
  Duration,
  aws_ec2 as ec2,
  aws_ecr as ecr,
  aws_kms as kms,
  aws_logs as logs,
  aws_secretsmanager as secretsmanager,
  aws_ssm as ssm,
} from "aws-cdk-lib";
import { Binary, type CfnBootProps, Secret, Secrets, WaitFor } from "../src";
import { sha256 } from "../src/binary";
import { boot, directory, elf, flatten, GROUP, INSTANCE, init, runLine, TEMPLATE, TestStack } from "./fixture";

const INIT = "AWS::CloudFormation::Init";

test("an instance runs once, below its creation policy, and may read only the binary", () => {
  const stack = new TestStack();
  boot(stack.instance());
  const { id, CreationPolicy } = stack.only(INSTANCE);
  assert.equal(
    runLine(stack.userData(INSTANCE)),
    `cfn-boot run --stack <AWS::StackName> --resource ${id} --region <AWS::Region> --configsets CfnBoot --timeout 720s`,
  );
  assert.deepEqual(CreationPolicy, { ResourceSignal: { Count: 1, Timeout: "PT15M" } });
  assert.match(stack.permissions().join("\n"), /^s3:GetObject on arn:[^*\n]+\/[0-9a-f.]{64,}$/);
  assert.ok(stack.userData(INSTANCE).length < 7000, "the size that docs/reference/cdk.md gives");
});

test("with the image's binary there is no asset and no IAM permission", () => {
  const stack = new TestStack();
  boot(stack.instance({ instanceType: new ec2.InstanceType("u-6tb1.metal") }), { binary: Binary.inImage() });
  assert.deepEqual(stack.permissions(), []);
  assert.doesNotMatch(stack.userData(INSTANCE), /install_file|get_object/);
});

for (const [launcher, generated] of [
  ["AWS::AutoScaling::LaunchConfiguration", false],
  [TEMPLATE, true],
] as const) {
  test(`a group with an ${launcher} waits for each instance, also in an update`, () => {
    const stack = new TestStack({ "@aws-cdk/aws-autoscaling:generateLaunchTemplateInsteadOfLaunchConfig": generated });
    boot(stack.group({ minCapacity: 2, desiredCapacity: 3, requireImdsv2: true }), { timeout: Duration.minutes(30) });
    const { id, CreationPolicy, UpdatePolicy, Metadata } = stack.only(GROUP);
    assert.match(runLine(stack.userData(launcher)), new RegExp(`--resource ${id} .*--timeout 1500s$`));
    assert.deepEqual(CreationPolicy, { ResourceSignal: { Count: 3, Timeout: "PT30M" } });
    assert.equal(UpdatePolicy.AutoScalingRollingUpdate.WaitOnResourceSignals, true);
    assert.equal(UpdatePolicy.AutoScalingRollingUpdate.PauseTime, "PT30M");
    assert.ok(Metadata[INIT].config);
  });
}

test("a group's own policies are kept, and the deadline is below the shorter wait", () => {
  const stack = new TestStack();
  const signals = autoscaling.Signals.waitForCount(4, { timeout: Duration.minutes(20), minSuccessPercentage: 50 });
  const updatePolicy = autoscaling.UpdatePolicy.rollingUpdate({ pauseTime: Duration.minutes(10), maxBatchSize: 2 });
  boot(stack.group({ signals, updatePolicy, launchTemplate: stack.launchTemplate() }));
  const { CreationPolicy, UpdatePolicy } = stack.only(GROUP);
  assert.deepEqual(CreationPolicy, {
    AutoScalingCreationPolicy: { MinSuccessfulInstancesPercent: 50 },
    ResourceSignal: { Count: 4, Timeout: "PT20M" },
  });
  assert.equal(UpdatePolicy.AutoScalingRollingUpdate.MaxBatchSize, 2);
  assert.match(runLine(stack.userData(TEMPLATE)), /--timeout 480s$/);
  assertions.Annotations.fromStack(stack).hasWarning("*", assertions.Match.stringLikeRegexp("must end within 480 s"));

  const replacing = new TestStack();
  boot(replacing.group({ updatePolicy: autoscaling.UpdatePolicy.replacingUpdate() }));
  assert.equal(replacing.only(GROUP).UpdatePolicy.AutoScalingRollingUpdate, undefined);
});

test("a launch template signals the group that is made later, for a failed install too", () => {
  for (const mixed of [false, true]) {
    const stack = new TestStack();
    const launchTemplate = stack.launchTemplate();
    boot(launchTemplate);
    stack.group(mixed ? { mixedInstancesPolicy: { launchTemplate } } : { launchTemplate });
    const [template, group, userData] = [stack.only(TEMPLATE), stack.only(GROUP), stack.userData(TEMPLATE)];
    assert.match(runLine(userData), new RegExp(`--resource ${template.id} .*--signal-resource ${group.id}$`));
    assert.match(userData, new RegExp(`^targets=.*signal_stack.* resource='?${group.id}\\b`, "m"));
    assert.equal(group.CreationPolicy.ResourceSignal.Count, 1);
    assert.ok(template.Metadata[INIT].config);
  }
});

test("a launch template for other instances signals nobody, and may read its metadata", () => {
  const stack = new TestStack();
  boot(stack.launchTemplate(), { signal: false, binary: Binary.inImage(), detach: true });
  assert.match(runLine(stack.userData(TEMPLATE)), /--timeout 900s --no-signal --detach$/);
  assert.deepEqual(stack.permissions(), ["cloudformation:DescribeStackResource on <AWS::StackId>"]);
});

test("a release gives the binary of the instance type's architecture, and is verified", () => {
  const release = `${directory}/release`;
  const sums = [["x86_64", 62] as const, ["aarch64", 183] as const].map(([machine, number]) => {
    const name = `cfn-boot-1.0.0-${machine}.tar.gz`;
    elf("release/bin/cfn-boot", number);
    execFileSync("tar", ["-czf", name, "bin"], { cwd: release });
    return `${sha256(fs.readFileSync(`${release}/${name}`))}  ${name}\n`;
  });
  fs.writeFileSync(`${release}/SHA256SUMS`, sums.join(""));
  const userData = (type: string): string => {
    const stack = new TestStack();
    boot(stack.instance({ instanceType: new ec2.InstanceType(type) }), { binary: Binary.fromRelease(release) });
    return stack.userData(INSTANCE);
  };
  assert.match(userData("t4g.micro"), new RegExp(` ${sha256(fs.readFileSync(elf("arm", 183)))}\n`));
  assert.match(userData("t3.micro"), new RegExp(` ${sha256(fs.readFileSync(elf("intel", 62)))}\n`));
  fs.appendFileSync(`${release}/cfn-boot-1.0.0-x86_64.tar.gz`, "?");
  assert.throws(() => userData("t3.micro"), /does not have the checksum/);
});

test("secrets, checks and the log group get their metadata and their permissions", () => {
  const stack = new TestStack();
  const key = kms.Key.fromKeyArn(stack, "Key", "arn:aws:kms:us-east-1:123456789012:key/k");
  const token = ssm.StringParameter.fromSecureStringParameterAttributes(stack, "Token", {
    parameterName: "/app/token",
  });
  const database = secretsmanager.Secret.fromSecretNameV2(stack, "Database", "app/db");
  boot(stack.instance(), {
    binary: Binary.inImage(),
    logGroup: true,
    secrets: [
      Secrets.inFile("/etc/app.conf", { PASSWORD: Secret.fromSecretsManager(database, "password") }),
      Secrets.inCommand("start", { TOKEN: Secret.fromParameter(token, key) }),
    ],
    waitFor: {
      port: WaitFor.tcp(80, { timeout: Duration.minutes(1) }),
      image: WaitFor.image(ecr.Repository.fromRepositoryName(stack, "Repository", "app"), "v1"),
    },
  });
  const { config, CfnBootChecks: own } = stack.only(INSTANCE).Metadata[INIT];
  assert.match(
    flatten(config.files["/etc/app.conf"].secrets.PASSWORD),
    /^secretsmanager:arn:.*:app\/db:SecretString:password$/,
  );
  assert.equal(config.files["/etc/app.conf"].mode, "000600");
  assert.deepEqual(config.commands.start.secrets, { TOKEN: "ssm:/app/token" });
  assert.deepEqual(own.waitFor.port, { tcp: 80, timeout: 60 });
  assert.match(flatten(own.waitFor.image.image), /\/app:v1$/);
  const log = stack.only("AWS::Logs::LogGroup").id;
  assert.match(runLine(stack.userData(INSTANCE)), new RegExp(`--log-group=<${log}>$`));
  assert.deepEqual(
    stack.permissions().map((line) => line.replace(/arn:.*:/, "")),
    [
      "secretsmanager:GetSecretValue on app/db-??????",
      "ssm:GetParameter on parameter/app/token",
      "kms:Decrypt on key/k",
      "ecr:DescribeImages on repository/app",
      `logs:CreateLogStream,logs:PutLogEvents on <${log},Arn>`,
    ],
  );
});

test("a change to the metadata can replace an instance", () => {
  const made = (props: Partial<CfnBootProps>): { id: string; userData: string } => {
    const stack = new TestStack();
    boot(stack.instance({ userDataCausesReplacement: true }), props);
    const { id } = stack.only(INSTANCE);
    assert.match(runLine(stack.userData(INSTANCE)), new RegExp(`--resource ${id} `));
    assert.equal(stack.warnings(), "");
    return { id, userData: stack.userData(INSTANCE) };
  };
  assert.deepEqual(made({}), made({}));
  assert.notEqual(made({}).id, made({ init: init("date") }).id);
  assert.deepEqual(made({ embedFingerprint: false }), made({ embedFingerprint: false, init: init("date") }));
  assert.deepEqual(made({ hup: true }), made({ hup: true, init: init("date") }));
  assert.notEqual(made({ hup: true }).id, made({ hup: true, binary: Binary.inImage() }).id);
});

test("a cfn-hup hook, a log's name and a comment are not calls", () => {
  const stack = new TestStack();
  const server = stack.instance();
  boot(server);
  server.addUserData("# no cfn-signal", "cat /var/log/cfn-init.log - <<END", "action=/opt/aws/bin/cfn-init -v", "END");
  assert.match(stack.userData(INSTANCE), /^action=/m);
});

test("a name reaches cfn-boot as one word, whatever is in it", () => {
  const stack = new TestStack();
  const name = `it's "$(id)" $'; exit 3`;
  const logGroup = logs.LogGroup.fromLogGroupName(stack, "Log", name);
  boot(stack.instance(), { logGroup });
  const line = stack.userData(INSTANCE).replace(/^[\s\S]*\/cfn-boot run /, "printf '%s\\n' ");
  assert.ok(execFileSync("bash", ["-c", line], { encoding: "utf8" }).includes(`\n--log-group=${name}\n`));
});

test("a change to the metadata neither stops an instance nor passes without a warning", () => {
  const made = (props: Partial<CfnBootProps>): TestStack => {
    const stack = new TestStack();
    boot(stack.instance(), props);
    return stack;
  };
  const sets = init("date");
  sets.addConfigSet("other", ["config"]);
  const changed = { init: sets, configSets: ["other"], waitFor: { port: WaitFor.tcp(80) } };
  const { Properties, id } = made({}).only(INSTANCE);
  for (const props of [changed, { ...changed, hup: true }, { ...changed, embedFingerprint: true }]) {
    const instance = made(props).only(INSTANCE);
    assert.deepEqual([instance.id, instance.Properties], [id, Properties]);
  }
  assert.match(made({}).warnings(), /a later change has no effect/);
  const ownHup = ec2.CloudFormationInit.fromElements(ec2.InitFile.fromString("/etc/cfn/cfn-hup.conf", "[main]"));
  for (const props of [{ hup: true }, { embedFingerprint: false }, { init: ownHup }]) {
    assert.equal(made({ ...props, binary: Binary.inImage() }).warnings(), "");
  }
});

test("what would stop an instance in vain has a warning, also with cfn-hup", () => {
  const warnings = (props: Partial<CfnBootProps>, instance: Partial<ec2.InstanceProps> = {}): string => {
    const stack = new TestStack();
    boot(stack.instance(instance), { hup: true, ...props });
    return stack.warnings();
  };
  assert.match(warnings({}), /stops and starts/);
  const userData = ec2.UserData.custom("#!/bin/sh\ndate");
  assert.match(warnings({ binary: Binary.inImage() }, { userData }), /stops and starts/);
  assert.equal(warnings({}, { userDataCausesReplacement: true }), "");
  assert.equal(warnings({ embedFingerprint: false }), "");
});

test("cfn-hup applies a change in place, without the commands of user data", () => {
  const made = (command: string): TestStack => {
    const stack = new TestStack();
    const group = stack.group({ launchTemplate: stack.launchTemplate() });
    group.addUserData("echo once");
    boot(group, { init: init(command), hup: { interval: Duration.seconds(90) }, waitFor: { port: WaitFor.tcp(80) } });
    return stack;
  };
  const stack = made("true");
  assert.equal(stack.userData(TEMPLATE), made("date").userData(TEMPLATE));
  const { configSets, CfnBootHup: hup } = stack.metadata(GROUP);
  assert.deepEqual(configSets.CfnBoot, ["CfnBootBefore", "config", "CfnBootHup", "CfnBootChecks"]);
  assert.deepEqual(configSets.CfnBootUpdate, ["config", "CfnBootHup", "CfnBootChecks"]);
  assert.match(flatten(hup.files["/etc/cfn/cfn-hup.conf"].content), /^interval=1.5$/m);
  assert.match(
    flatten(hup.files["/etc/cfn/hooks.d/cfn-boot.conf"].content),
    new RegExp(`^path=Resources.${stack.only(GROUP).id}.Metadata.*\naction=.* CfnBootUpdate .*--no-signal$`, "m"),
  );
});
