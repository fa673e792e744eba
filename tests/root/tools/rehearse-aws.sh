#!/bin/bash
# The steps get nothing of the caller's. With --read-aws, they get what the metadata names, and still no keys.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p "$AWS/www/private" "$AWS/secrets" /root/.aws
echo real-object >"$AWS/www/private/app"
echo real-other >"$AWS/www/private/other"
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
YAML
# reads CODE FLAG...
reads() { exits "$1" cfn-boot rehearse /init.yaml --read-aws "${@:2}" -- sh -c 'cat /etc/app/? | tr -d "\n"'; }
AWS_PROFILE=work exits 1 cfn-boot rehearse /init.yaml
says 'pass --stub s3://private/app=FILE, or --read-aws'
test ! -s "$AWS/requests"
AWS_PROFILE=work reads 0
says 'The boot would signal SUCCESS and exit with 0'
says '^real-objectreal-parameterreal-userreal-password'
AWS_ACCESS_KEY_ID=keys AWS_SECRET_ACCESS_KEY=keys-secret reads 0
reads 0 --access-key keys --secret-key keys-secret
reads 0 --credential-file keys
same "$(grep -c 'GET /private/app keys' "$AWS/requests")" 4
touch "$AWS/role"
reads 0 --role app
grep -q 'GET /private/app role' "$AWS/requests"

# Stubs and the real thing, side by side.
echo local-value >stub && echo '{"user": "stub-user"}' >db.json
reads 0 --stub s3://private/app=stub --stub secretsmanager:db:SecretString:password=stub --stub ssm:/typo=stub
says '^local-valuereal-parameterreal-userlocal-value'
says 'warning: the stub for ssm:/typo was not used'
reads 1 --stub secretsmanager:db=db.json
says 'no key "password"'
rm "$AWS/secrets/key"
reads 1
says ParameterNotFound
says '^  --stub ssm:/key=FILE$'

# Nothing is fetched for a skipped step, or under an invented name.
: >"$AWS/requests"
reads 0 --skip '/etc/app/[ab]'
cat >/invented.yaml <<'YAML'
Parameters: {Bucket: {Type: String}}
Resources: {Server: {Metadata: {AWS::CloudFormation::Init: {config: {files: {/a: {source: !Sub "s3://${Bucket}/app"}}}}}}}
YAML
exits 1 cfn-boot rehearse /invented.yaml --read-aws
says 'has the invented value of Bucket'
not grep -E 'private/app|bucket-' "$AWS/requests"

# A key that is only a link in ~/.aws is hidden too.
echo key >/srv/linked && ln -s /srv/linked /root/.aws/linked
exits 0 cfn-boot rehearse /init.yaml --skip '*' -- test ! -e /srv/linked

# A command can neither read another object, nor write one. A real secret is masked.
config <<'YAML'
files: {/etc/app/a: {source: "s3://private/app"}}
commands:
  a: {command: '! curl -fsS $AWS_ENDPOINT_URL/private/other && curl -fsS -T /etc/issue $AWS_ENDPOINT_URL/private/app'}
  b: {command: 'login-tool $PW', secrets: {PW: "secretsmanager:db:SecretString:password"}}
YAML
: >"$AWS/requests"
reads 0 --fake login-tool
says '^  the upload to s3://private/app$'
not says real-password
not grep -E 'other|PUT /private' "$AWS/requests"

# No variable, argument, descriptor or file of the caller, under sudo and without root too. The test has its directory.
useradd --uid 4100 --home-dir /srv/me --create-home me
mkdir -p /srv/me/{.ssh,project} /home/other/.aws
echo keys-secret | tee /srv/me/{notes,.ssh/key} /home/other/.aws/credentials /srv/token >/dev/null
printf '#!/bin/sh\ntest ! -e ../notes && echo "tested with $MINE: $(cat /etc/stub)"\n' >/srv/me/project/test
chmod +x /srv/me/project/test
cp stub /srv/me/project && chown -R me /srv/me /home/other /srv/token
config <<'YAML'
files: {/etc/imds: {content: "http://169.254.169.254/latest"}, /etc/stub: {source: "s3://private/app"}}
commands:
  a: {command: 'test -z "$HOME$MINE" -a "$PWD" = / -a ! -e /dev/fd/7 -a -z "$(ls -A /srv/me)$(ls -A /root)"'}
  b: {command: '! grep -s "keys-secre[t]" /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep .'}
  c: {command: 'test ! -e /home/other/.aws -a ! -e /srv/token', test: 'grep -q 4294967295 /proc/self/uid_map'}
  d: {command: 'grep -q "//169[.]" /etc/imds'}
YAML
cd /srv/me/project
for caller in 'SUDO_UID=4100' 'HOME=/srv/me setpriv --reuid 4100 --regid 4100 --clear-groups'; do
  # shellcheck disable=SC2086
  exits 0 env MINE=mine AWS_SECRET_ACCESS_KEY=keys-secret AWS_WEB_IDENTITY_TOKEN_FILE=/srv/token $caller \
    cfn-boot rehearse /init.yaml --stub s3://private/app=stub --access-key keys --secret-key keys-secret -- ./test 7</srv/token
  says '^tested with mine: local-value$'
done
cd /root
test -s /srv/token -a -s /home/other/.aws/credentials

config <<<'commands: {a: {command: "true"}}'
exits 0 cfn-boot rehearse -- /init.yaml
exits 0 cfn-boot rehearse --stack web -- /init.yaml
exits 1 cfn-boot rehearse --stack web --resource Server -- false

# Signals go to the stand-in, whatever their address.
config <<YAML
commands:
  a: {command: "cfn-signal -e 0 --stack web --resource Any --url $AWS_ENDPOINT_URL"}
  b: {command: "cfn-signal -e 0 --reason done $AWS_ENDPOINT_URL/handle?Signature=s"}
YAML
exits 0 cfn-boot rehearse /init.yaml --host-network
says '^  signal SUCCESS to web/Any$'
says '^  signal SUCCESS to the wait handle handle \(done\)$'
not grep -E 'SignalResource|PUT /handle' "$AWS/requests"

# A real handle stays outside. A made-up account is not looked for in AWS, and the made-up stack is the stand-in's.
cat >/t.yaml <<'YAML'
Parameters: {Handle: {Type: String}}
Resources:
  Server:
    Metadata:
      greeting: from-the-template
      AWS::CloudFormation::Init:
        configSets: {default: [stack], account: [account]}
        stack:
          files: {/handle: {content: !Ref Handle}}
          commands: {a: {command: !Sub 'cfn-get-metadata -s ${AWS::StackName} -r Server -k greeting | grep from-the-'}}
        account: {files: {/a: {source: !Sub 's3://app-${AWS::AccountId}/key'}}}
YAML
: >"$AWS/requests"
handle=(-p 'Handle=https://cloudformation-waitcondition-x.s3.amazonaws.com/h?Signature=real')
exits 0 cfn-boot rehearse /t.yaml "${handle[@]}" -- grep Signature=rehearsal /handle
exits 1 cfn-boot rehearse /t.yaml "${handle[@]}" -c account --read-aws
says '^  --stub s3://app-123456789012/key=FILE$'
test ! -s "$AWS/requests"
