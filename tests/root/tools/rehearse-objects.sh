#!/bin/bash
# A rehearsal of user data that applies a document in S3: the object of a Terraform plan, a stub, and their warnings.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

# state CONTENT [MARKS]
state() {
  cat >state.json <<JSON
{"format_version": "1.0", "values": {"root_module": {"resources": [
  {"address": "aws_instance.a", "type": "aws_instance",
   "values": {"user_data": "#!/bin/sh\ncfn-boot run s3://private/init.yaml --no-signal\n"}},
  {"address": "aws_s3_object.a", "type": "aws_s3_object", "sensitive_values": {"content": ${2-false}},
   "values": {"bucket": "private", "key": "init.yaml", "content": "$1"}}]}}}
JSON
  echo "$1" >init.yaml
}
rehearse() { cfn-boot rehearse --offline --grace 1s "$@"; }
cd "$(mktemp -d)"

state 'AWS::CloudFormation::Init: {config: {files: {/etc/a: {content: from-plan}}}}'
exits 0 rehearse --full --strict state.json -- grep from-plan /etc/a
not says 'CloudFormation,|stub'
exits 0 rehearse --strict state.json -- grep from-plan /etc/a
says 'user data and its signal'
exits 0 rehearse state.json --from state.json
exits 1 rehearse --full state.json --from state.json
says 'does not run user data again.* without --full for the steps of s3://private/init.yaml'
sed -i s/from-plan/from-stub/ init.yaml
exits 0 rehearse --full --strict state.json --stub s3://private/init.yaml=init.yaml -- grep from-stub /etc/a

state 'AWS::CloudFormation::Init: {config: {commands: {a: {command: echo zebra; false}}}}' true
exits 1 rehearse --full state.json
not says zebra
exits 1 rehearse --full state.json --show-sensitive
says zebra

# A warning about the metadata fails --strict, unless the project ignores its rule.
state 'AWS::CloudFormation::Init: {config: {files: {/etc/a: {content: a}}, comands: {a: {command: date}}}}'
for arguments in init.yaml '--full state.json'; do
  read -ra words <<<"$arguments"
  exits 0 rehearse "${words[@]}"
  exits 1 rehearse --strict "${words[@]}"
  says 'comands is ignored'
  says 'with 1 warning'
  echo 'ignore: [unknown-key]' >.cfn-boot.yaml
  exits 0 rehearse --strict "${words[@]}"
  rm .cfn-boot.yaml
done

# --read-aws fetches what the document names, wherever the document comes from.
mkdir -p "$AWS/secrets" && printf real-parameter >"$AWS/secrets/key"
state "AWS::CloudFormation::Init: {config: {files: {/etc/a: {source: 'ssm:/key'}}}}"
for arguments in state.json 'state.json --stub s3://private/init.yaml=init.yaml'; do
  read -ra words <<<"$arguments"
  exits 0 cfn-boot rehearse --full --read-aws --access-key keys --secret-key keys-secret "${words[@]}" -- \
    grep -q real-parameter /etc/a
done
{
  printf 'Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\n'
  printf '#!/bin/sh\ncfn-boot run --user-data --no-signal\n--B\nContent-Type: text/x-cfn-init\n\n%s\n--B--\n' "$(cat init.yaml)"
} >user-data
exits 0 cfn-boot rehearse --full --read-aws --access-key keys --secret-key keys-secret user-data -- grep -q real-parameter /etc/a

# The flag for a long key is shown once.
key=$(printf %064d 0).yaml
printf '#!/bin/sh\ncfn-boot run s3://private/%s --no-signal\n' "$key" >user-data
exits 1 rehearse --full user-data
same "$(grep -c -- "--stub s3://private/$key=FILE" <<<"$said")" 1
