// Keeps the ECS agent's other settings when `init` writes ecs.config, which it does again in each update and retry.
//
// CDK's own settings become a part of the file. Those of the app's user data and of Batch are known only on the
// instance, so the boot saves them, and the config that writes the file puts them back.

import { CONFIG_FILE, commandsThatAdd } from "./ecs";
import type { Config, Entry } from "./metadata";

const SAVED = "/var/lib/cfn-boot-ecs";
/** The file as it was before `init`, as it was after `init`, and the lines that were added after that. */
const [BEFORE, BETWEEN, AFTER] = [`${SAVED}.before`, `${SAVED}.between`, `${SAVED}.after`];
/** Sorts before the keys that CDK gives commands. */
const FIRST = "0-";

/** For user data, since an image may have the files of the instance that it was made from. */
export const FORGET_SAVED = `rm -f ${SAVED}.*`;

/** The last of the commands before `init`. In a retry, the file has the lines of `init` too. */
export const SAVE_BEFORE: Record<string, Entry> = {
  "user-data-ecs-config": { command: copyTo(BEFORE), test: `test ! -e ${BEFORE}` },
};

/** The first and the last of the commands after `init`. */
export const SAVE_AFTER: Record<string, Entry> = {
  "ecs-config": { command: copyTo(BETWEEN) },
  "user-data-ecs-config": {
    command: `umask 077; { grep -svxFf ${BETWEEN} ${CONFIG_FILE} || true; } >>${AFTER} && rm -f ${BETWEEN}`,
  },
};

/** The agent takes the last value of a setting, so the lines keep the order of the boot. */
const RESTORE: Record<string, Entry> = {
  [`${FIRST}ecs-config`]: {
    command:
      `all=$(grep -svxFf ${CONFIG_FILE} ${BEFORE}; grep -hs '' ${CONFIG_FILE} ${AFTER}); ` +
      `printf '%s\\n' "$all" >${CONFIG_FILE}`,
    test: `grep -qsvxFf ${CONFIG_FILE} ${BEFORE} ${AFTER}`,
  },
};

export function writesEcsFile(config: Config): boolean {
  return config.files?.[CONFIG_FILE] !== undefined;
}

/** `config`, changed so that it leaves `settings` in the file, and the saved lines if there are any. */
export function keepingSettings(config: Config, settings: readonly string[], hasSaved: boolean): Config {
  const file = config.files?.[CONFIG_FILE];
  if (!file) return config;
  const isLink = String(file.mode).startsWith("120");
  const text = typeof file.content === "string" && file.encoding !== "base64" && !isLink ? file.content : undefined;
  const commands = { ...(text === undefined && commandsThatAdd(settings, FIRST)), ...(hasSaved && RESTORE) };
  const content = text !== undefined && settings.length > 0 && [text.replace(/\n$/, ""), ...settings, ""].join("\n");
  return {
    ...config,
    ...(content && { files: { ...config.files, [CONFIG_FILE]: { ...file, content } } }),
    ...(Object.keys(commands).length > 0 && { commands: { ...commands, ...config.commands } }),
  };
}

/** Only root can read the copy, since the file may hold a registry's password. */
function copyTo(path: string): string {
  return `umask 077; { grep -s . ${CONFIG_FILE} || true; } >${path}`;
}
