#!/bin/bash
# Parameter Store and Secrets Manager.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/moto.sh
. "${0%/*}/../moto.sh"

config <<'YAML'
files:
  /parameter: {source: "ssm:/app/password"}
  /secret: {source: "secretsmanager:app/key"}
  /binary: {source: "secretsmanager:app/binary", mode: "000640"}
commands: {leak: {command: cat /parameter /secret}}
YAML
sdk <<PYTHON
client("ssm").put_parameter(Name="/app/init", Value=open("$ROOT/init.yaml").read(), Type="String")
client("ssm").put_parameter(Name="/app/password", Value="first words", Type="SecureString")
client("secretsmanager").create_secret(Name="app/key", SecretString="second words")
client("secretsmanager").create_secret(Name="app/binary", SecretBinary=bytes([0, 255]))
PYTHON
allow ssm:GetParameter secretsmanager:GetSecretValue

exits 0 inside cfn-boot run ssm:/app/init
same "$(cat "$ROOT"/{parameter,secret}) $(od -An -tx1 "$ROOT/binary")" 'first wordssecond words  00 ff'
same "$(stat -c %a "$ROOT"/{parameter,secret,binary} | xargs)" '600 600 640'
not grep -r ' words' "$ROOT"/var/{log/cfn-*,lib/cfn-*}

exits 1 inside cfn-boot run ssm:/app/absent
says ParameterNotFound
config <<<'files: {/secret: {source: "secretsmanager:absent"}}'
exits 1 inside cfn-boot run /init.yaml
says ResourceNotFoundException

config <<<'waitFor: {image: {image: "app:1", timeout: 1s}}'
exits 124 inside cfn-boot run /init.yaml
says 'allow ecr:DescribeImages'
