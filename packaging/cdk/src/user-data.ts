// The user data that replaces CDK's: it installs the binary, saves the app's own scripts, and calls `cfn-boot run`.

import { Aws } from "aws-cdk-lib";
import type { AppUserData } from "./app-user-data";
import type { Download } from "./binary";
import { FORGET_SAVED } from "./ecs-file";
import type { Config } from "./metadata";
import { join, needsEncoding, newPart } from "./mime";
import { commandFor, STATE_PATH } from "./script";
import { functionsFor, quote } from "./shell";

export interface Boot {
  readonly fingerprint: string | undefined;
  readonly download: Download | undefined;
  readonly app: AppUserData;
  /** The logical id to signal. */
  readonly waiter: string | undefined;
  /** The name of the lifecycle hook to complete. */
  readonly hook: string | undefined;
  /** The command line of `cfn-boot run`. */
  readonly run: string;
  /** Whether it must be a MIME message, even with one part. */
  readonly needsMime: boolean;
  readonly savesEcsSettings: boolean;
}

/** cloud-init runs its scripts in the order of their names, and the signal must come last. */
const PART_HEADERS = [
  'Content-Type: text/x-shellscript; charset="utf-8"',
  'Content-Disposition: attachment; filename="zz-cfn-boot"',
];

export function render(boot: Boot): string {
  const { app, needsMime } = boot;
  const script = renderScript(boot);
  if (!needsMime && !app.isMime && app.otherParts.length === 0) return script;
  // Our own tokens are ASCII, and encoding takes a third more room.
  const isEncoded = [...app.before, ...app.after].some(needsEncoding);
  return join([...app.otherParts, newPart(PART_HEADERS, script, isEncoded)]);
}

/** The configs that run the saved scripts. They are steps, and not the command after `--`, so that checks can follow. */
export function scriptConfigs(app: AppUserData): [before: Config, after: Config] {
  const commandsFor = (scripts: readonly string[], first: number): Config["commands"] =>
    Object.fromEntries(
      scripts.map((text, index) => [
        index === 0 ? "user-data" : `user-data-${String(index + 1).padStart(2, "0")}`,
        { command: commandFor(text, pathOf(first + index)) },
      ]),
    );
  const cleanup = hasState(app) && { "user-data-cleanup": { command: `rm -f ${STATE_PATH}` } };
  return [
    { commands: commandsFor(app.before, 0) },
    { commands: { ...commandsFor(app.after, app.before.length), ...cleanup } },
  ];
}

function renderScript({ fingerprint, download, app, waiter, hook, run, savesEcsSettings }: Boot): string {
  const targets = ["hold_ecs", ...(waiter ? ["signal_stack"] : []), ...(hook ? ["signal_hook"] : [])];
  const variables = {
    targets: targets.join(" "),
    stack: Aws.STACK_NAME,
    resource: waiter,
    hook,
    region: Aws.REGION,
    ...(download && { from: `s3://${download.bucket}`, get: "get_object" }),
  };
  const calls = [
    "begin",
    Object.entries(variables)
      .flatMap(([name, value]) => (value ? `${name}=${quote(value)}` : []))
      .join(" "),
    download
      ? `install_file ${quote(download.key)} ${download.sha256}`
      : "check_binary cfn-boot 'put it in the image, or use Binary.fromRelease'",
  ];
  return [
    "#!/bin/bash",
    ...(fingerprint ? [`# fingerprint: ${fingerprint}`] : []),
    functionsFor(calls.join("\n")),
    ...calls,
    ...(savesEcsSettings ? [FORGET_SAVED] : []),
    ...(hasState(app) ? [create(STATE_PATH)] : []),
    ...[...app.before, ...app.after].flatMap((text, index) => save(text, pathOf(index))),
    // From here on, only the run signals.
    "trap - HUP INT TERM",
    run,
    "",
  ].join("\n");
}

/** Not in /run or /tmp, since a run goes on after a reboot. */
function pathOf(index: number): string {
  return `/var/lib/cfn-boot-user-data${index === 0 ? "" : `-${index + 1}`}`;
}

function hasState(app: AppUserData): boolean {
  return app.before.some((text) => text.includes(STATE_PATH));
}

const FAIL_TO_SAVE = "output='' fail 'the commands of user data cannot be saved; check the free disk space'";

function create(path: string): string {
  return `install -m 600 /dev/null ${path} || ${FAIL_TO_SAVE}`;
}

/** A quoted here-document keeps the text as it is, also where CloudFormation fills in a value. */
function save(text: string, path: string): string[] {
  let end = "CFN_BOOT_USER_DATA";
  while (text.includes(end)) end += "_";
  return [`install -m 600 /dev/null ${path} && cat >${path} <<'${end}' || ${FAIL_TO_SAVE}`, text, end];
}
