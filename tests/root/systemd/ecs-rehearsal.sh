#!/bin/bash
# A rehearsal starts the ECS agent as late as an instance does, whether the sandbox has an agent or not.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

example=${0%/*}/../../../examples/ecs-launch-template.yaml
rehearse() { "$BINARY" rehearse --full --offline --root "$ROOT" --grace 2 -p Cluster=shop "$@"; }
sed 's/ --detach / /; s/--timeout 12m/--timeout 6/' "$example" >/run/waits.yaml

exits 0 rehearse --systemd "$example"
says 'the sandbox has no ECS agent'
not exits 0 rehearse /run/waits.yaml
says 'use cfn-boot run --detach'

# shellcheck source=tests/root/ecs.sh
. "${0%/*}/../ecs.sh"
exits 0 rehearse --systemd "$example" -- cat /joined
says '^shop$'
not exits 0 rehearse --systemd /run/waits.yaml
says 'use cfn-boot run --detach'

echo 'AWS::CloudFormation::Init: {config: {services: {systemd: {ecs: {ensureRunning: true}}}}}' >"$ROOT/init.yaml"
printf '#!/bin/sh\ncfn-boot run /init.yaml --timeout 3\n' >/run/user-data
exits 124 "$BINARY" rehearse --full --offline --systemd --root "$ROOT" /run/user-data
says 'use cfn-boot run --detach'

# A check holds the agent back if a command follows it. The failure of a detached run is shown alone.
cat >"$ROOT/init.yaml" <<'YAML'
AWS::CloudFormation::Init:
  configSets: {default: [setup, join]}
  setup: {waitFor: {cache: {file: /missing, timeout: 1}}}
  join: {commands: {release: {command: "true"}}, waitFor: {agent: {tcp: 51678}}}
YAML
sed 's|cfn-boot run --user-data|cfn-boot run /init.yaml|' "$example" >/run/gate.yaml
not exits 0 rehearse --systemd /run/gate.yaml
not says /joined
says '^error: config "setup", waitFor check "cache" failed'
not says 'user data ended|cfn-boot-resume.service has failed'
