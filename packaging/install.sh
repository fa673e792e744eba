#!/bin/sh
# Downloads cfn-boot for this machine, verifies it, and runs `cfn-boot install`.
# Usage: install.sh BASE_URL [--stack STACK --resource RESOURCE] [FLAGS OF cfn-boot install]
#
# BASE_URL is where you have put the files that packaging/build makes: an https URL, or s3://BUCKET/PREFIX. SHA256SUMS
# comes from the same place, so it detects only corruption. To pin the content as well, set CFN_BOOT_SHA256 to the
# tarball's checksum.
#
# With --stack and --resource, a failure is written to the console and signalled to that resource. As with
# `cfn-boot run`, --signal-resource names another one to signal, and --region another region than the instance's.

# Patterns are off, and words without spaces have no quotes, because the shared part has to be small.
# shellcheck disable=SC2086,SC2046,SC2015,SC1007,SC2119,SC2120,SC2004,SC2154

# BEGIN SHARED
# `cfn-boot user-data` and the CDK construct put these functions into user data, without comments and indentation.
# - They use only curl, tar, gzip, sed, grep and coreutils.
# - Neither a dollar nor a percent sign may come before a brace, since Fn::Sub and Terraform would take those.
# - A credential is passed only to functions and built-in commands, so that no process has one as an argument.
# - A function starts and ends in the first column. Those that nothing names are left out.
# - The generator shortens names, and removes the spaces around &&, || and |. So a function's name is never another word
#   of this text, and a variable appears only as $name, name= or `for name`.

# Call it first, and then set what applies:
#   from      https://HOST/PATH or s3://BUCKET/PREFIX, with no slash at the end
#   get       the function that downloads from there: get_url or get_object
#   targets   the functions that pass a failure on, in order: hold_ecs, and those that start with signal_
#   stack, resource, handle, hook, region   as the flags of `cfn-boot run`
#   patience  the seconds after which a download is not tried again
begin() {
  set +aeux -f
  work= file= output= stack= resource= region= console=/dev/console patience=180
  trap 'fail interrupted' HUP INT TERM
}

# fail CAUSE also shows $output. Nothing on this path writes a file, since the disk may be full.
fail() {
  trap - EXIT
  rm -rf $work
  cause=$(echo "cannot install cfn-boot: $1" | sed 's|//[^/]*@|//|') patience=180
  report "$cause" '  step: install cfn-boot\n  exit code: 1'
  for target in $targets; do
    retry $target || report "FAILURE was not signalled ($target)"
  done
  exit 1
}

# report MESSAGE [LAST_LINES]. The console gets the form that `cfn-boot why` reads.
report() {
  text=$(echo "error: $1"; echo "$output" | tail -n20 | sed -n 's/./  |\ &/p'; printf %b "$2")
  echo "$text" | sed 's/^/cfn-boot: /' >>$console
  echo "$text" >&2
}

# retry COMMAND... leaves what the last try printed in $output. It waits 3 minutes for the network, and about 40 seconds
# for an answer to change, as it does for a new role. A full disk and a missing file are final.
retry() {
  end=$(($(date +%s)+$patience)) left=61
  until output=$("$@" 2>&1); do
    case $?:$output in
    [67]:* | 28:*) left=$(($left-1)) ;;
    23:* | *' 404'*) left=0 ;;
    *) left=$(($left-7)) ;;
    esac
    [ $left -gt 0 ] && [ $(date +%s) -lt $end ] && sleep 4 || return
  done
}

# request FLAG [OPTION VALUE]... gives the options to curl through its input.
request() {
  flag=$1
  shift
  printf '%s "%s"\n' "$@" | curl -gsS --connect-timeout 9 -y20 -m300 -K- "$flag"
}

# The same for AWS. Of an error it prints only a few fields, because S3 repeats the request's token in others.
ask() {
  reply=$(request "$@" -D -) || return
  echo "$reply" | grep ^HTTP/ | tail -n1 | grep -q ' 200' && echo "$reply" && return
  echo "$reply" | cat - $file 2>&1 | grep -aioE '^HTTP/.*|bucket-region.*|[<"](Code|Message|Region)[>"][^<}]*' |
    sed 's/>/: /;s/[<\r]//'
  false
}

# The first of its words that is not empty, without a slash at the end.
first() {
  echo $1 | sed 's|/$||'
}

# imds PATH. Without a token, curl leaves the header out, which makes it an IMDSv1 request. Its 404 is
# not shown, because a role may come late.
imds() {
  hosts=$(first $AWS_EC2_METADATA_SERVICE_ENDPOINT) name=X-aws-ec2-metadata-token
  [ $hosts ] || hosts='169.254.169.254 [fd00:ec2::254]'
  for host in $hosts; do
    token=$(request -fm2 noproxy \* -X PUT -H $name-ttl-seconds:60 url $host/latest/api/token)
    request -fm2 noproxy \* -H $name:$token url $host/latest/$1 2>/dev/null && return
  done
  echo IMDS did not give $1 >&2
  false
}

# field NAME TEXT, of JSON or XML.
field() {
  echo $2 | sed -n "s/.*[\"<]$1[\">][ :\"]*\([^\"<]*\).*/\1/p"
}

# Sets $id, $document, and $region unless it is given.
identify() {
  identity=dynamic/instance-identity
  document=$(imds $identity/document) || return
  id=$(field instanceId "$document") region=$(first $region $(field region "$document"))
}

# endpoint SERVICE ID, where ID is the end of the variable that overrides it. IMDS knows the domains of the rare partitions.
endpoint() {
  domain=amazonaws.com
  case $region in
  cn-*) domain=$domain.cn ;;
  *-iso* | eusc-*) domain=$(imds meta-data/services/domain) ;;
  esac
  first $(eval echo \$AWS_ENDPOINT_URL_$2) $AWS_ENDPOINT_URL https://$1.$region.$domain
}

hex() {
  printf %s "$1" | od -An -vtx1
}

# bytes HEX MASK
bytes() {
  for n in $(echo $1 | sed 's/\w\w/ 0x&/g'); do
    n=$((n^$2))
    # shellcheck disable=SC2059
    printf \\$((n/64))$((n/8%8))$((n%8))
  done
}

# As a signature needs it: all but letters, digits and -._~
escape() {
  for n in $(hex "$1"); do
    case $n in
    2[de] | 3[0-9] | [46][!0] | [57][0-9a] | 5f | 7e) bytes $n 0 ;;
    *) printf %%%02X 0x$n ;;
    esac
  done
}

sha() {
  sha256sum | cut -c-64
}

# hmac TEXT replaces $key, which is in hexadecimal. openssl takes a key only as an argument.
hmac() {
  key=$(printf %-128s $key | tr ' ' 0)
  key=$({ bytes $key 92; bytes $({ bytes $key 54; printf %s "$1"; } | sha) 0; } | sha)
}

# signed SERVICE ID PATH QUERY FLAG: a GET with the instance's role. An older curl cannot sign, or does it wrongly.
signed() {
  keys=meta-data/iam/security-credentials/
  role=$(imds $keys) && keys=$(imds $keys$role) || return
  url=$(endpoint $1 $2)$3 now=$(date -u +%Y%m%dT%H%M%SZ) empty=$(: | sha)
  scope=$(echo $now | cut -c-8)/$region/$1/aws4_request
  headers="host:$(echo $url | cut -d/ -f3) x-amz-content-sha256:$empty x-amz-date:$now x-amz-security-token:$(field Token "$keys")"
  names=$(echo $headers | sed 's/:[^ ]*//g;y/ /;/')
  canonical=$(printf '%s\n' GET $3 "$4" $headers '' $names)
  key=$(hex AWS4$(field SecretAccessKey "$keys") | tr -d ' \n')
  for part in $(echo $scope | tr / ' '); do hmac $part; done
  scheme=AWS4-HMAC-SHA256
  hmac "$(printf '%s\n' $scheme $now $scope $(printf '%s\n%s' "$canonical" $empty | sha))"
  ask $5 url $url?$4 $(printf ' -H %s' $headers) \
    -H "Authorization:$scheme Credential=$(field AccessKeyId "$keys")/$scope,SignedHeaders=$names,Signature=$key"
}

# get_url NAME saves it as $file.
get_url() {
  request -fL -o $file url "$from/$(escape $1)"
}

# The same from S3. The bucket is in the path, where it may have dots. If it is in another region, the error names that.
get_object() {
  identify || return
  path=$(escape "$from/$1" | sed -E 's|(%2F)+|/|g;s|s3%3A||')
  for _ in 1 2; do
    answer=$(signed s3 S3 $path '' -o$file) && return
    code=$? region=$(first $(echo "$answer" | sed -nE 's/.*region: ([a-z0-9-]+)$/\1/Ip'))
    [ $region ] || break
  done
  echo "$answer"
  return $code
}

# The same request as cfn-boot's own, signed by the instance's identity, so it needs no IAM permission.
signal_stack() {
  identify && proof=$(imds $identity/signature) || return
  proof=$(printf %s "$document" | base64 -w0):$(echo $proof | tr -d ' \r')
  answer=$(ask -m20 -H "Authorization:CFN_V1 $proof" \
    url "$(endpoint cloudformation CLOUDFORMATION)/?Action=$(failure_query)&Version=2010-05-15&ContentType=JSON")
  is_signalled
}

# Its keys are sorted, for a signature.
failure_query() {
  echo "SignalResource&LogicalResourceId=$resource&StackName=$(escape "$stack")&Status=FAILURE&UniqueId=$id"
}

# After a request that set $answer. A stack that is not waiting, as when a group scales out, will not start to.
is_signalled() {
  code=$?
  echo "$answer"
  case $answer in *'state and cannot be'* | *'already exists'*) ;; *) return $code ;; esac
}

# ask_cloudformation ACTION&PARAMETERS
ask_cloudformation() {
  signed cloudformation CLOUDFORMATION / "Action=$1&Version=2010-05-15" -m20
}

# For `--role`, with which the stack may be another than the instance's own.
signal_as_role() {
  signal_stack || { answer=$(ask_cloudformation "$(failure_query)"); is_signalled; }
}

# For a command line that leaves the stack or the resource to the instance: its tags have them, or else its role may ask.
signal_own_stack() {
  identify || return
  tag=meta-data/tags/instance/aws:cloudformation
  own=$(imds $tag:stack-name && echo && imds $tag:logical-id || owner_of $id || { find_group >&2 && owner_of $group; }) || return
  set $own
  stack=$(first $stack $1) resource=$(first $resource $2)
  signal_stack
}

# owner_of PHYSICAL_ID prints its stack and its logical id.
owner_of() {
  answer=$(ask_cloudformation "DescribeStackResources&PhysicalResourceId=$1") || echo "$answer" >&2
  answer=$(echo $answer | sed 's/<member>/\n/g' | grep ">$1<") &&
    field StackName "$answer" && field LogicalResourceId "$answer"
}

# The URL may be in base64, and was signed for no content type.
signal_handle() {
  identify || id=$(uname -n)
  case $handle in http*) ;; *) handle=$(echo $handle | base64 -di) ;; esac
  ask '-d{"Status":"FAILURE","Data":"","UniqueId":"'$id'","Reason":"'"$(echo $cause | tr -d '\\"')"'"}' \
    -X PUT -H Content-Type: url $handle
}

# ask_autoscaling ACTION&PARAMETERS
ask_autoscaling() {
  signed autoscaling AUTO_SCALING / "Action=$1&Version=2011-01-01" -m20
}

# Sets $group, escaped.
find_group() {
  answer=$(ask_autoscaling "DescribeAutoScalingInstances&InstanceIds.member.1=$id")
  group=$(escape "$(field AutoScalingGroupName "$answer")")
  [ $group ] || ! echo "$answer"
}

# ABANDON ends the instance, so it is the last of the targets.
signal_hook() {
  identify && find_group &&
    ask_autoscaling "CompleteLifecycleAction&AutoScalingGroupName=$group&InstanceId=$id&LifecycleActionResult=ABANDON&LifecycleHookName=$(escape $hook)"
}

# The ECS agent starts when user data ends, and would take tasks on an instance that was never configured. This is
# the drop-in that `cfn-boot run` writes, and that a successful run removes. On a full disk, its start is cancelled.
hold_ecs() {
  set /etc/systemd/system/ecs.service.d systemctl
  $2 cat ecs || return 0
  mkdir -p $1
  printf '[Unit]\nConditionPathExists=/run/cfn-boot/ecs-may-start\n' >$1/cfn-boot-hold.conf && $2 daemon-reload || $2 stop ecs
}

# has FILE SHA256, which may be only its start.
has() {
  sha256sum "$1" 2>&1 | grep -q ^$2
}

# download NAME saves it as $file. Not in /tmp, which hardened images mount with noexec.
download() {
  [ $work ] || work=$(mktemp -d /usr/local/cfn-boot.XXXXXX || mktemp -d) ||
    fail 'no temporary directory; check the free disk space'
  file=$work/file
  retry $get $1 && output= && return
  # Without s3:ListBucket, S3 answers 403 for a missing file too.
  case $output in
  *' 404'*) cause='upload it' ;;
  *' 403'*) cause='upload it, and allow s3:GetObject' ;;
  *) cause='check the route, role and free disk space' ;;
  esac
  fail "$from/$1 cannot be downloaded; $cause"
}

# verified NAME SHA256
verified() {
  download $1
  has $file $2 || fail "$from/$1 does not have the expected checksum; upload it again"
}

# unpack NAME SHA256 sets $binary.
unpack() {
  verified $1 $2
  output=$(tar -xzf $file -C $work bin/cfn-boot 2>&1) || fail "$1 cannot be unpacked; check the free disk space"
  binary=$work/bin/cfn-boot
}

# check_binary BINARY ADVICE. The shell runs an empty file with success, so it is the output that counts.
check_binary() {
  output=$("$1" --version 2>&1)
  case $output in 'cfn-boot '*) ;; *) fail "it does not run on this $(uname -m) machine; $2" ;; esac
}

# install_binary [FLAGS]
install_binary() {
  check_binary "$binary" 'check for noexec'
  output=$("$binary" install "$@" 2>&1) || fail "cfn-boot install exited with $?"
  echo "$output"
  rm -rf $work
}

# install_release NAME SHA256 BINARY_SHA256, for a tarball. Afterwards /usr/bin/cfn-boot is that binary.
install_release() {
  has /usr/bin/cfn-boot $3 && return
  binary=$(command -v cfn-boot)
  has "$binary" $3 || unpack $1 $2
  install_binary
}

# install_file NAME SHA256 does the same for a binary by itself.
install_file() {
  has /usr/bin/cfn-boot $2 && return
  verified $1 $2
  binary=$file
  chmod +x $binary
  install_binary
}

# END SHARED

# The same requests for an image that has only wget. The signal needs GNU's, and not BusyBox's.
if ! command -v curl >/dev/null; then
  request() {
    flag=$1 saved=- options='-T 20' settings=
    shift
    case $flag in -fm2) options='-q -T 2' ;; -o*) saved=${flag#-o} ;; esac
    while [ $# -gt 0 ]; do
      case $1:$2 in
      url:*) address=$2 ;;
      -o:*) saved=$2 ;;
      -X:*) options="$options --method $2" ;;
      -D:*) options="$options -S --content-on-error --max-redirect 0" ;;
      noproxy:*) options="$options --no-proxy" ;;
      -H:*:) ;;
      -H:*) settings=$(printf '%s\nheader=%s' "$settings" "$2") ;;
      esac
      shift 2
    done
    # wget reads no settings from a pipe. This file is in memory, since the disk may be full.
    config=$(mktemp -p /dev/shm) && echo "$settings" >$config || return
    answer=$(wget --config $config -nv -t 1 $options -O $saved -- "$address" 2>&1)
    code=$?
    rm $config
    # It indents the headers of an answer.
    printf %s "$answer" | sed 's/^  HTTP/HTTP/'
    case $code:$options in
    0:* | 8:*-S*) ;;
    4:*) echo 'wget got no answer' >&2 && return 7 ;;
    *) return 1 ;;
    esac
  }
fi

# A function, so that a partly downloaded script that is piped into sh does nothing.
main() {
  begin
  targets= signal_resource= flag=
  trap 'fail "install.sh ended early, with exit code $?"' EXIT

  # Takes this script's own flags out of the arguments.
  for word; do
    shift
    case $flag:$word in
    :--stack | :--resource | :--signal-resource | :--region) flag=$word && continue ;;
    :--stack=* | :--resource=* | :--signal-resource=* | :--region=*) flag=${word%%=*} word=${word#*=} ;;
    esac
    case $flag in
    --stack) stack=$word ;;
    --resource) resource=$word ;;
    --signal-resource) signal_resource=$word ;;
    --region) region=$word ;;
    *) set -- "$@" "$word" ;;
    esac
    flag=''
  done
  resource=${signal_resource:-$resource}
  [ -n "$stack" ] || console=/dev/null
  [ -z "$stack" ] || [ -z "$resource" ] || targets=signal_stack
  [ -z "$flag" ] || fail "$flag needs a value"
  [ "${stack:+given}" = "${resource:+given}" ] || fail 'give both --stack and --resource, or neither'
  [ -n "$1" ] || fail 'give the base URL as the first argument'
  from=${1%/}
  shift
  case $from in s3://*) get=get_object ;; *) get=get_url ;; esac

  download SHA256SUMS
  line=$(grep -E -m1 "^[0-9a-f]{64}  cfn-boot-[0-9A-Za-z.+-]+-$(uname -m)\.tar\.gz\$" $file) ||
    fail "$from/SHA256SUMS lists no tarball for $(uname -m); build one, or use another instance type"
  sha256=$(echo "${CFN_BOOT_SHA256:-${line%% *}}" | tr A-F a-f | grep -xE '[0-9a-f]{64}') ||
    fail 'CFN_BOOT_SHA256 is not a checksum; give 64 hexadecimal digits'
  unpack "${line##* }" $sha256
  install_binary "$@"
  trap - EXIT
}

main "$@"
