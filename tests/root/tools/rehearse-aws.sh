#!/bin/bash
# Without --full or --offline, whatever has no stub comes from the caller's AWS. Signals never go there.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p "$AWS/www/private" "$AWS/secrets" /root/.aws
echo real-object >"$AWS/www/private/app"
printf real-parameter >"$AWS/secrets/key"
printf '{"user": "real-user", "password": "real-password"}' >"$AWS/secrets/db"
printf '[work]\naws_access_key_id=keys\naws_secret_access_key=keys-secret\n' >/root/.aws/credentials
(umask 077 && printf 'AWSAccessKeyId=keys\nAWSSecretKey=keys-secret\n' >keys)

config <<'YAML'
files:
  /etc/app/a: {source: "s3://private/app"}
  /etc/app/b: {source: "ssm:/key"}
  /etc/app/c: {source: "secretsmanager:db:SecretString:user"}
  /etc/app/d: {source: "secretsmanager:db:SecretString:password"}
commands: {a: {command: 'test "$(cat /etc/app/? | tr -d "\n")" = "$WANTED"'}}
YAML
export WANTED=real-objectreal-parameterreal-userreal-password
AWS_PROFILE=work exits 0 cfn-boot rehearse /init.yaml
says 'The boot would signal SUCCESS and exit with 0'
AWS_ACCESS_KEY_ID=keys AWS_SECRET_ACCESS_KEY=keys-secret exits 0 cfn-boot rehearse /init.yaml
exits 0 cfn-boot rehearse /init.yaml --access-key keys --secret-key keys-secret
exits 0 cfn-boot rehearse /init.yaml --credential-file keys
same "$(grep -c 'GET /private/app keys' "$AWS/requests")" 4
touch "$AWS/role"
exits 0 cfn-boot rehearse /init.yaml --role app
grep -q 'GET /private/app role' "$AWS/requests"

# Stubs and the real thing, side by side.
echo local-value >stub && echo '{"user": "stub-user"}' >db.json
WANTED=local-valuereal-parameterreal-userlocal-value exits 0 cfn-boot rehearse /init.yaml \
  --stub s3://private/app=stub --stub secretsmanager:db:SecretString:password=stub --stub ssm:/typo=stub
says 'warning: the stub for ssm:/typo was not used'
exits 1 cfn-boot rehearse /init.yaml --stub secretsmanager:db=db.json
says 'the stub has no key "password"'
rm "$AWS/secrets/key"
exits 1 cfn-boot rehearse /init.yaml
says ParameterNotFound
says '^  --stub ssm:/key=FILE$'

# Commands have the caller's variables, files and hosts, and what the template wrote is not changed.
config <<'YAML'
files: {/etc/imds: {content: "http://169.254.169.254/latest"}}
commands:
  a: {command: 'test "$AWS_PROFILE" = work -a -s /root/.aws/credentials -a -x /opt/aws/bin/cfn-boot'}
  b: {command: '! grep -q amazonaws /etc/hosts', test: 'test -z "$OFFLINE"'}
  c: {command: 'test -z "$AWS_ENDPOINT_URL" && grep -q "//169[.]" /etc/imds', env: {A: b}, test: 'test -z "$OFFLINE"'}
YAML
AWS_PROFILE=work exits 0 cfn-boot rehearse /init.yaml
AWS_PROFILE=work exits 0 cfn-boot rehearse /init.yaml --offline --skip c
echo '{"greeting": "from-the-stack"}' >"$AWS/metadata/Other"
config <<<'commands: {a: {command: "cfn-get-metadata --stack web --resource Other | grep from-the-stack"}}'
exits 0 cfn-boot rehearse -- /init.yaml
exits 0 cfn-boot rehearse --stack web -- /init.yaml
exits 1 cfn-boot rehearse --stack web --resource Server -- false

config <<YAML
commands:
  a: {command: "cfn-signal -e 0 --stack other --resource Any --url $AWS_ENDPOINT_URL"}
  b: {command: "cfn-signal -e 0 --reason done $AWS_ENDPOINT_URL/handle"}
  c: {command: "cfn-boot run --stack web --resource Other --lifecycle-hook launch || true"}
YAML
exits 0 cfn-boot rehearse /init.yaml --stack web
says '^  signal SUCCESS to other/Any$'
says '^  signal SUCCESS to the wait handle done$'
says '^  signal [A-Z]+ to the lifecycle hook launch'
not grep -E 'SignalResource|CompleteLifecycleAction|PUT /handle' "$AWS/requests"

# This plays AWS's CLI, as far as where it would send a call.
printf '#!/bin/sh\necho "$AWS_ENDPOINT_URL" >>/endpoints\n[ "$1" != sts ]\n' >/usr/local/bin/aws && chmod +x /usr/local/bin/aws
config <<'YAML'
commands:
  a: {command: aws s3 cp s3://private/app .}
  b: {command: aws s3 cp s3://private/other .}
  c: {command: [aws, cloudformation, signal-resource]}
YAML
exits 0 cfn-boot rehearse /init.yaml --stub s3://private/app=stub -- grep -nxF "$AWS_ENDPOINT_URL" /endpoints
same "$(grep -E '^[0-9]:' <<<"$said")" "2:$AWS_ENDPOINT_URL"
config <<<'commands: {a: {command: aws sts get-caller-identity}}'
exits 1 cfn-boot rehearse /init.yaml
says 'pass --stub for what it reads, or --fake aws'

# A made-up account is not looked for in AWS, and the made-up stack is the stand-in's.
cat >/t.yaml <<'YAML'
Resources:
  Server:
    Metadata:
      greeting: from-the-template
      AWS::CloudFormation::Init:
        configSets: {default: [stack], account: [account]}
        stack: {commands: {a: {command: !Sub 'cfn-get-metadata -s ${AWS::StackName} -r Server -k greeting | grep from-the-'}}}
        account: {files: {/a: {source: !Sub 's3://app-${AWS::AccountId}/key'}}}
YAML
: >"$AWS/requests"
exits 0 cfn-boot rehearse /t.yaml
exits 1 cfn-boot rehearse /t.yaml -c account
says '^  --stub s3://app-123456789012/key=FILE$'
test ! -s "$AWS/requests"
