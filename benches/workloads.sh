# Each function prints the body of a config as JSON, at $1 times its size, and prepares what it downloads.
# shellcheck shell=bash

# entries COUNT FORMAT: prints FORMAT for each number up to COUNT, with the number instead of each @.
entries() {
  local number all=()
  for number in $(seq "$1"); do all+=("${2//@/$number}"); done
  (IFS=, && echo "${all[*]}")
}

small_boot() {
  echo "\"files\": {$(entries "$1" "\"$PWD/out/@\": {\"content\": \"x\"}")},"
  echo "\"commands\": {$(entries "$1" '"c@": {"command": "true"}')}"
}

many_steps() {
  echo "\"files\": {$(entries $((1000 * $1)) "\"$PWD/out/@\": {\"content\": \"line @\", \"mode\": \"000644\"}")},"
  echo "\"commands\": {$(entries $((100 * $1)) '"c@": {"command": "true"}')}"
}

downloads() {
  echo 50 >aws/latency-ms
  head -c 20000 /dev/urandom >aws/www/file
  echo "\"files\": {$(entries $((24 * $1)) "\"$PWD/out/@\": {\"source\": \"$URL/file?@\"}")}"
}

archive() {
  mkdir tree
  head -c $((75000000 * $1)) /dev/urandom | base64 | split --bytes 20300 --suffix-length 4 - tree/
  tar --create --directory tree . | gzip -1 >aws/www/app.tgz
  rm -r tree
  echo "\"sources\": {\"$PWD/out\": \"$URL/app.tgz\"}"
}

baked_image() {
  local present
  present=$(dpkg-query -Wf '${db:Status-Status} "${Package}": []\n' | sed -n "s/^installed //p" | sort -u | sed -n "1,$((8 * $1))p")
  echo "\"packages\": {\"apt\": {$(paste -sd, <<<"$present")}}"
}

chatty_command() {
  echo "\"commands\": {\"a\": {\"command\": \"yes $(printf %0199d 0) | head -c $((20000000 * $1))\"}}"
}

# Each has other content, and all of it has to be masked.
private_files() {
  local number
  for number in $(seq $((400 * $1))); do head -c 300 /dev/urandom | base64 --wrap 64 >"aws/www/key-$number"; done
  echo "\"files\": {$(entries $((400 * $1)) "\"$PWD/out/@\": {\"source\": \"$URL/key-@\", \"mode\": \"000600\"}")}"
}

# Its ETag is an MD5, so that checking it is part of the time.
large_download() {
  echo 20 >aws/latency-ms
  echo 32000000 >aws/bytes-per-second
  mkdir -p aws/www/public
  head -c $((320000000 * $1)) /dev/urandom | tee aws/www/public/large | md5sum | sed 's/^/"/; s/ .*/"/' >aws/www/public/large.etag
  echo "\"files\": {\"$PWD/out/large\": {\"source\": \"$URL/public/large\"}}"
}

# This prints several configs: a command of 2 s and then a pinned download, twice.
whole_boot() {
  local number order=()
  echo 20 >aws/latency-ms
  echo 4000000 >aws/bytes-per-second
  mkdir -p aws/www/public
  for number in $(seq $((2 * $1))); do
    head -c 64M /dev/urandom >"aws/www/public/$number"
    printf '"get%s": {"files": {"%s": {"source": "%s", "sha256": "%.64s"}}},' \
      "$number" "$PWD/out/$number" "$URL/public/$number" "$(sha256sum <"aws/www/public/$number")"
    order+=("\"work\", \"get$number\"")
  done
  (IFS=, && echo "\"configSets\": {\"default\": [${order[*]}]},")
  echo '"work": {"commands": {"a": {"command": "sleep 2"}}}'
}

# This prints a whole template. Each file has five substitutions.
large_template() {
  local number
  printf 'Parameters: {Port: {Type: String, Default: 80}}\nResources:\n  Server:\n    Properties:\n'
  printf '      UserData: {"Fn::Base64": "#!/bin/bash\\ncfn-boot run"}\n    CreationPolicy: {ResourceSignal: {Timeout: PT5M}}\n'
  printf '    Type: AWS::EC2::Instance\n    Metadata:\n      AWS::CloudFormation::Init:\n        config:\n          files:\n'
  for number in $(seq $((300 * $1))); do
    printf '            /etc/app/%s.conf:\n              mode: "000644"\n              content: !Sub |\n' "$number"
    printf "                setting_%s = \${Port} and so on\n" 1 2 3 4 5
  done
  printf '          commands:\n'
  for number in $(seq $((30 * $1))); do
    printf '            c%03d: {command: grep -c setting /etc/app/%s.conf}\n' "$number" "$number"
  done
}

# use WORKLOAD SIZE
use() {
  local configs
  rm -f aws/{latency-ms,bytes-per-second}
  configs=$("$1" "$2")
  [ "$1" = whole_boot ] || configs="\"config\": {$configs}"
  echo "{\"AWS::CloudFormation::Init\": {$configs}}" >aws/metadata/Server
}
