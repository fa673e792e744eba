#!/bin/bash
# Groups, users, owners and runas, through the real useradd and su.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

config <<'YAML'
groups: {web: {gid: 4100}, logs: {}}
users: {web: {uid: 4100, groups: [logs], homeDir: /srv/web}}
files:
  /srv/web/tool: {content: x, owner: web, group: logs, mode: "006750"}
commands:
  who: {command: id -un >/tmp/who, runas: web}
YAML
exits 0 boot
same "$(getent passwd web)" 'web:x:4100:4100::/srv/web:/sbin/nologin'
same "$(id -Gn web) $(cat /tmp/who)" 'web logs web'
same "$(stat -c '%U %G %a' /srv/web/tool)" 'web logs 6750'

exits 0 cfn-boot plan /init.yaml
says '1 to run, 4 unchanged'

config <<<'users: {web: {groups: [adm], homeDir: /opt/web}}'
exits 0 boot
same "$(id -Gn web) $(getent passwd web | cut -d: -f6)" 'web adm /opt/web'

config <<<'users: {web: {uid: 4200}}'
exits 1 boot
says 'exists with uid 4100'
same "$(signals)" "$SUCCESS"$'\n'"$SUCCESS"$'\n'"$FAILURE"

# An owner is looked up again after a step that may have changed it.
metadata <<'YAML'
AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {files: {/srv/before: {content: x, owner: web}}, commands: {a: {command: usermod -u 4300 web}}}
  second: {files: {/srv/after: {content: x, owner: web}}}
YAML
exits 0 boot
same "$(stat -c %u /srv/before /srv/after)" $'4100\n4300'
