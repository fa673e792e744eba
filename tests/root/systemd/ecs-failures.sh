#!/bin/bash
# However a boot fails, the agent stays down until the same configs have been applied with success.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"
# shellcheck source=tests/root/ecs.sh
. "${0%/*}/../ecs.sh"

run() { on cfn-boot run --stack web --resource Server --no-signal "$@"; }
JOIN='files: {/etc/ecs/ecs.config: {content: ECS_CLUSTER=shop}}'

config <<<"$JOIN"$'\nwaitFor: {agent: {tcp: 51678}}'
user_data <<<$'#!/bin/sh\ncfn-boot run --stack web --resource Server --timeout 5'
power_on
up 1
same "$(signals)" "$FAILURE"
exits 124 on cfn-boot status
says 'use cfn-boot run --detach'
is_held_back

# shellcheck disable=SC2016
config <<<'commands: {a: {command: "kill -KILL $(cut -d\" \" -f4 /proc/$PPID/stat); sleep 100"}}'
not run
on systemctl start ecs
is_held_back
config <<<'commands: {a: {command: exit 3}}'
eventually not on pgrep -x cfn-boot
exits 3 run
says 'held the ECS agent back'
exits 3 on cfn-boot status
says 'held the ECS agent back'
on systemctl reboot || true
up 2
is_held_back

echo 'AWS::CloudFormation::Init: {config: {files: {/other: {content: x}}}}' >"$ROOT/other.yaml"
exits 0 on cfn-boot run /other.yaml
says 'stays held back'
exits 0 on cfn-boot init /other.yaml
says 'config set default of Server has failed; apply all its configs \(config\) with -c default'
exits 1 on cfn-boot run /other.yaml --stack web --signal-resource Server
says 'stays held back'
same "$(signals | tail -n1)" "$FAILURE"
is_held_back
same "$(joined)" ''

# The agent is started for the checks, and stopped when one of them fails.
config <<<"$JOIN"$'\nwaitFor: {a: {tcp: 51678, timeout: 20}, b: {file: /missing, timeout: 1}}'
exits 124 run
eventually is_held_back
same "$(joined)" shop

# As a hook of cfn-hup would.
config <<<"$JOIN"
exits 0 on cfn-boot init --stack web --resource Server
eventually has_joined 'shop shop'
