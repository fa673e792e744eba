// What the instances of an ECS cluster need. `cfn-boot run` itself holds the agent back until the steps have succeeded.

import type { aws_autoscaling as autoscaling } from "aws-cdk-lib";
import type { IConstruct } from "constructs";
import type { AppUserData } from "./app-user-data";
import { type Config, type Entry, inOrder } from "./metadata";
import { misuse } from "./misuse";
import { hasCommands } from "./script";
import { quote } from "./shell";
import { plain } from "./target";

export const CONFIG_FILE = "/etc/ecs/ecs.config";
const AGENT_ADDRESS = /^(\w+:\/\/)?((localhost|127\.[\d.]+|\[::1\]|0\.0\.0\.0|172\.17\.0\.1):)?51678\b/;
const AGENT_FILE = /\/var\/lib\/ecs\/data\/|\/var\/log\/ecs\/ecs-/;

/** A line that CDK's `Cluster` adds to user data. */
export const ECS_SETTING =
  /^echo (ECS_(?:CLUSTER|ENABLE_SPOT_INSTANCE_DRAINING|AWSVPC_BLOCK_IMDS)=\S+) >> \/etc\/ecs\/ecs\.config$/gm;

/** Complete only at synthesis, since a group can be added to its cluster at any time. */
export function joinsCluster(app: AppUserData): boolean {
  return settingsIn(app.text).length > 0;
}

/** Follows `template::ecs`, by which a run starts the agent early for such a check. */
export function looksAtAgent({ url, tcp, unit, file, command }: Entry): boolean {
  const patterns: [unknown, RegExp][] = [
    [url ?? tcp, AGENT_ADDRESS],
    [unit, /^ecs(\.service)?$/],
    [file, AGENT_FILE],
    [command, AGENT_FILE],
    [command, /\b51678\b|\b(docker|grep)\b.*\becs-agent\b/],
    [command, /\bsystemctl\b.*\b(is-active|status)\b.*\secs(\.service)?(?![\w.-])|\bservice ecs status/],
  ];
  return patterns.some(([value, pattern]) => pattern.test(String(value)));
}

/** The check that the agent has joined the cluster, unless the app has one. */
export function agentCheck(checks: Readonly<Record<string, Entry>>): Record<string, Entry> {
  if (Object.values(checks).some((check) => AGENT_ADDRESS.test(`${check.url ?? check.tcp}`))) return {};
  return { "ecs-agent": { url: "http://localhost:51678/v1/metadata", contains: "ContainerInstanceArn" } };
}

/** A run starts the agent after the last step that is not a check. So this step makes it wait for earlier checks. */
export const RELEASE: Record<string, Entry> = { "release-ecs-agent": { command: "true" } };

/** The settings that are known at synthesis. */
export function knownSettings(app: AppUserData, pool: autoscaling.CfnWarmPool | undefined): string[] {
  // Without it, the agent takes tasks while its instance is in the pool.
  return [...settingsIn(app.text).filter(isLiteral), ...(pool ? ["ECS_WARM_POOLS_CHECK=true"] : [])];
}

/** Whether a script does more than to write settings that are known at synthesis. */
export function hasOwnCommands(script: string): boolean {
  return hasCommands(script.replace(ECS_SETTING, (line, setting) => (isLiteral(setting) ? "" : line)));
}

/** The settings that must be in ecs.config after `init`, where the app's scripts do not see to that. */
export function ecsConfig(
  scope: IConstruct,
  app: AppUserData,
  configs: readonly Config[],
  pool: autoscaling.CfnWarmPool | undefined,
): Config {
  if (plain(pool?.instanceReusePolicy)?.reuseOnScaleIn === true) {
    throw misuse(scope, "ECS does not support a warm pool that reuses instances; remove `reuseOnScaleIn`");
  }
  const isReplaced = configs.some((config) => config.files?.[CONFIG_FILE]);
  const written = isReplaced ? [] : settingsIn([...app.before, ...app.after].join("\n"));
  return { commands: commandsThatAdd(knownSettings(app, pool).filter((setting) => !written.includes(setting))) };
}

export function commandsThatAdd(settings: readonly string[], prefix = ""): Record<string, Entry> {
  const entryFor = (setting: string): [string, Entry] => [
    prefix + setting.slice(0, setting.indexOf("=")),
    // The file of `init` may have no line break at its end.
    {
      command: `printf '\\n%s\\n' ${quote(setting)} >>${CONFIG_FILE}`,
      test: `! grep -qsFx ${quote(setting)} ${CONFIG_FILE}`,
    },
  ];
  return inOrder(Object.fromEntries(settings.map(entryFor)));
}

function settingsIn(text: string): string[] {
  return Array.from(text.matchAll(ECS_SETTING), ([, setting = ""]) => setting);
}

/** Whether the shell leaves it as it is. CloudFormation fills in a token. */
function isLiteral(setting: string): boolean {
  return /^([\w=.:/-]|\$\{Token\[[^\]]+\]\})+$/.test(setting);
}
