// The part of AWS::CloudFormation::Init that the construct reads or adds to.

import { type CfnResource, aws_ec2 as ec2, type aws_iam as iam } from "aws-cdk-lib";
import type { IConstruct } from "constructs";
import { misuse } from "./misuse";

export const INIT_KEY = "AWS::CloudFormation::Init";

/** One entry of a section, such as a file or a check. */
export type Entry = Record<string, unknown>;

export interface Config {
  groups?: Record<string, Entry>;
  users?: Record<string, Entry>;
  mounts?: Record<string, Entry>;
  files?: Record<string, Entry>;
  commands?: Record<string, Entry>;
  /** By their manager. */
  services?: Record<string, Record<string, Entry>>;
  waitFor?: Record<string, Entry>;
}

export interface Metadata {
  readonly configSets: Record<string, string[]>;
  readonly configs: Record<string, Config>;
}

/** Lets CDK render `init` and add its assets, without the cfn-init and cfn-signal lines or their IAM permissions. */
export function attach(init: ec2.CloudFormationInit, resource: CfnResource, role: iam.IRole): Metadata {
  init.attach(resource, {
    platform: ec2.OperatingSystemType.LINUX,
    instanceRole: withoutStackPermissions(role),
    userData: ec2.UserData.forLinux(),
  });
  const { configSets, ...configs } = resource.getMetadata(INIT_KEY);
  return { configSets, configs };
}

/** The commands of all `groups`, written in the order in which they run. */
export function inOrder(...groups: (Record<string, Entry> | false | undefined)[]): Record<string, Entry> {
  const commands = groups.flatMap((group) => Object.entries(group || {}));
  return Object.fromEntries(commands.sort(([a], [b]) => Number(a > b) - Number(a < b)));
}

export function isEmpty(config: Config): boolean {
  return Object.values(config).every((section) => Object.keys(section).length === 0);
}

/** The names of the configs in `sets`, in order. */
export function configsOf(
  scope: IConstruct,
  { configSets }: Metadata,
  sets: readonly string[] = ["default"],
): string[] {
  const missing = sets.find((name) => !Object.hasOwn(configSets, name));
  const advice = `set \`configSets\` to some of: ${Object.keys(configSets).join(", ")}`;
  if (missing !== undefined) throw misuse(scope, `cannot run the config set ${JSON.stringify(missing)}; ${advice}`);
  if (sets.length === 0) throw misuse(scope, `there is no config set to run; ${advice}`);
  return sets.flatMap((name) => configSets[name] ?? []);
}

/** cfn-lint knows only AWS's keys, so it would reject `secrets` and `mounts`. Settings that the app has made are kept. */
export function allowOwnKeys(resource: CfnResource): void {
  const settings = resource.getMetadata("cfn-lint");
  const ignored = [...(settings?.config?.ignore_checks ?? []), "E3009"];
  resource.addMetadata("cfn-lint", { ...settings, config: { ...settings?.config, ignore_checks: ignored } });
}

/** An instance reads its own stack and signals it with its identity, which needs no IAM permission. */
function withoutStackPermissions(role: iam.IRole): iam.IRole {
  const addToPrincipalPolicy = (statement: iam.PolicyStatement): iam.AddToPrincipalPolicyResult =>
    statement.actions.every((action) => action.startsWith("cloudformation:"))
      ? { statementAdded: true }
      : role.addToPrincipalPolicy(statement);
  return new Proxy(role, {
    get: (real, key) => (key === "addToPrincipalPolicy" ? addToPrincipalPolicy : Reflect.get(real, key)),
  });
}
