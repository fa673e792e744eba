# The helper functions for cases. The first command that fails ends the case.
# shellcheck shell=bash
set -Eeuo pipefail
trap 'echo "failed at line $LINENO, called from ${BASH_LINENO[*]}: $BASH_COMMAND"' ERR

AWS=${ROOT-}/aws
export SUCCESS='SUCCESS web/Server i-1' FAILURE='FAILURE web/Server i-1'

# exits CODE COMMAND...: its output is kept for `says`.
exits() {
  local code=0
  said=$("${@:2}" 2>&1) || code=$?
  echo "$said"
  same "$code" "$1"
}

says() {
  grep -qE -- "$1" <<<"$said"
}

same() {
  [ "$1" = "$2" ] || {
    printf 'expected: %s\n     got: %s\n' "$2" "$1"
    return 1
  }
}

# A plain ! would not end the case.
not() {
  ! "$@"
}

# The timeout is reached only if the case has failed.
eventually() {
  local limit=$((SECONDS + 90))
  until "$@" &>/dev/null; do
    [ $SECONDS -lt $limit ] || return 1
    sleep 0.1
  done
}

signals() {
  cat "$AWS/signals" 2>/dev/null || true
}

# Takes YAML, which becomes the Server's metadata, and /init.yaml.
metadata() {
  cat >"${ROOT-}/init.yaml"
  "${ROOT-}/usr/local/bin/cfn-boot" get-metadata "${ROOT-}/init.yaml" >"$AWS/draft"
  mv "$AWS/draft" "$AWS/metadata/Server"
}

# The same, for the body of one config.
config() {
  {
    printf 'AWS::CloudFormation::Init:\n  config:\n'
    sed 's/^/    /'
  } | metadata
}

boot() {
  cfn-boot run --stack web --resource Server "$@"
}
