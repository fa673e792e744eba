# A function for each part of the figures in docs/performance.md.
# shellcheck shell=bash

WORKLOADS=(whole_boot small_boot many_steps downloads private_files large_download archive baked_image chatty_command)
declare -A TITLES=(
  [whole_boot]='Two commands of 2 s, each before a pinned 64 MiB at 4 MB/s a connection'
  [small_boot]='A file and a command'
  [many_steps]='1,000 files and 100 commands'
  [downloads]='24 downloads, 50 ms away'
  [private_files]='400 private downloads, each of which is masked'
  [large_download]='320 MB from S3, 20 ms away, at 32 MB/s a connection'
  [archive]='A .tgz of 100 MB in 5,000 files'
  [baked_image]='8 apt packages that are already installed'
  [chatty_command]='A command that prints 20 MB'
)
BOOT=(cfn-boot run --stack web --resource Server)

# timed RUNS COMMAND...: the median wall time, and that run's peak memory in its largest process.
timed() {
  local start
  for _ in $(seq "$1"); do
    rm -rf out
    sync --file-system .
    start=${EPOCHREALTIME/./}
    /usr/bin/time --format %M --output peak "${@:2}" &>said || failed "${@:2}"
    echo "$(((${EPOCHREALTIME/./} - start + 500) / 1000)) ms, $((($(<peak) + 512) / 1024)) MiB"
  done | sort -n | sed -n "$((($1 + 1) / 2))p"
}

failed() {
  echo "failed with $?: $*" | cat - said >&2
  exit 1
}

# ratio FIGURE FIGURE: of the numbers that they start with.
ratio() {
  awk -v a="${1%% *}" -v b="${2%% *}" 'BEGIN { printf(a < 20 * b ? "%.1f" : "%.0f", a / b) }'
}

is_installed() {
  command -v "$1" >/dev/null
}

# Times get commas between their thousands.
row() {
  printf '| %s ' "$@" | sed -E 's/([0-9])([0-9]{3} ms)/\1,\2/g'
  echo '|'
}

# table HEADING...: starts a table, unless the last row was in the same one.
table() {
  [ "${current_table-}" != "$*" ] || return 0
  current_table=$*
  echo
  row "$@"
  printf '|---%.0s' "$@"
  echo '|'
}

measure_machine() {
  printf '\nMeasured on %s cores (%s) with %.0f GiB and %s, under Linux %s. The binary has %.1f MB.\n' \
    "$(nproc)" "$(lscpu | sed -n 's/^Model name: *//p')" "$(awk '/^MemTotal/ { print $2 / 2^20 }' /proc/meminfo)" \
    "$(findmnt --noheadings --output FSTYPE --target .)" "$(uname -r | cut -d- -f1)" "$(stat -c %s "$BUILT/cfn-boot")e-6"
}

measure_boots() {
  local workload
  for workload in "${WORKLOADS[@]}"; do measure_workload "$workload"; done
}

measure_workload() {
  local flags="--stack web --resource Server --url $URL" ours theirs='not run' faster='' syncs requests larger runs=3
  table Boot cfn-boot "AWS's tools" 'Times as fast' Syncs Requests 'cfn-boot at ten times the size'
  use "$1" 1
  ours=$(timed 7 "${BOOT[@]}")
  # A long boot varies little.
  [ "${ours%% *}" -lt 1200 ] || runs=1
  if [ -n "$AWS_TOOLS" ]; then
    # Old releases do not support IMDSv2, and all releases retry for minutes if there is no IMDS.
    touch aws/imds-v1
    theirs=$(timed "$runs" timeout 120 sh -c "'$AWS_TOOLS/cfn-init' $flags && '$AWS_TOOLS/cfn-signal' $flags")
    faster=$(ratio "$theirs" "$ours")
    rm aws/imds-v1
  fi
  rm -rf out aws/requests
  strace --follow-forks --seccomp-bpf --output calls --trace fsync,fdatasync,syncfs "${BOOT[@]}" &>said
  syncs=$(grep -cE '(fsync|fdatasync|syncfs)\(' calls)
  requests=$(grep -vc ' /latest/' aws/requests)
  use "$1" 10
  larger=$(timed "$runs" "${BOOT[@]}")
  row "${TITLES[$1]}" "$ours" "$theirs" "$faster" "$syncs" "$requests" "$larger"
  rm -rf out aws/www/*
}

# download_with TITLE RUNS SCRIPT: cfn-boot syncs the file, so the others are followed by a sync too.
download_with() {
  local figures
  figures=$(timed "$2" sh -c "$3 && sync out/large")
  cmp out/large aws/www/public/large
  row "$1" "$figures"
}

measure_download() {
  local rclone="rclone --config= --s3-provider Other --s3-endpoint $URL copyto :s3:public/large out/large"
  use large_download 1
  table 'The download of 320 MB' Time
  download_with "\`cfn-boot run\`" 5 "${BOOT[*]}"
  if is_installed aws; then
    download_with "\`aws s3 cp\` $(aws --version | sed 's/ .*//; s/.*\///')" 3 \
      "aws s3 cp --no-sign-request --endpoint-url $URL s3://public/large out/large"
  fi
  if is_installed rclone; then
    download_with "rclone $(rclone version | sed -nE '1s/rclone v([0-9.]+).*/\1/p')" 3 "$rclone"
    download_with 'rclone with 16 streams' 3 "$rclone --multi-thread-streams 16 --multi-thread-chunk-size 20M"
  fi
  download_with 'curl, on one connection' 1 "curl --fail --create-dirs --output out/large $URL/public/large"
  rm -rf out aws/www/*
}

# cpu_time RUNS COMMAND...: the median. Findings make both linters exit with a code other than 0.
cpu_time() {
  local TIMEFORMAT='%3U %3S'
  for _ in $(seq "$1"); do
    { time "${@:2}" &>said || [ $? -lt 124 ]; } 2>cpu || failed "${@:2}"
    awk '{ printf "%d ms\n", ($1 + $2) * 1000 }' cpu
  done | sort -n | sed -n "$((($1 + 1) / 2))p"
}

measure_check() {
  local files ours theirs
  mapfile -t files < <(grep -rlE --include '*.yaml' --include '*.yml' --include '*.json' --include '*.template' \
    --exclude-dir node_modules '^\s*"?Resources"? *:' "$TEMPLATES")
  table 'CPU time' "\`cfn-boot check\`" "$(cfn-lint --version)" 'Times as fast'
  ours=$(cpu_time 7 cfn-boot check --ignore shellcheck "${files[@]}")
  theirs=$(cpu_time 1 cfn-lint -- "${files[@]}")
  row "${#files[@]} templates, of $(($(cat "${files[@]}" | wc -c) / 1000)) kB together" "$ours" "$theirs" \
    "$(ratio "$theirs" "$ours")"
}

measure_templates() {
  local command small large
  table 'One large template' '300 files and 30 commands' 'Ten times the size'
  large_template 1 >small.yaml
  large_template 10 >large.yaml
  for command in check plan; do
    small=$(timed 7 cfn-boot "$command" small.yaml)
    large=$(timed 7 cfn-boot "$command" large.yaml)
    row "\`$command\`" "$small" "$large"
  done
}

measure_rehearse() {
  local line command figures plain
  table 'A template with a file and a command' Time Overhead
  use small_boot 1
  printf '{"Resources": {"Server": {"Metadata": %s, "Properties": {"UserData": {"Fn::Base64": "%s"}}}}}' \
    "$(<aws/metadata/Server)" "#!/bin/bash\n${BOOT[*]}" >template.json
  plain=$(timed 11 cfn-boot run template.json)
  row "\`run\`" "$plain" ''
  for line in rehearse 'rehearse --full' 'rehearse --full --systemd'; do
    [[ $line != *systemd ]] || is_installed systemd-nspawn || continue
    read -ra command <<<"$line"
    figures=$(timed 7 cfn-boot "${command[@]}" template.json)
    row "\`$line\`" "$figures" "$((${figures%% *} - ${plain%% *})) ms"
  done
}

measure_hup() {
  table 'The rest' Figure
  use small_boot 1
  mkdir -p hup
  printf '[main]\nstack=web\n' >hup/cfn-hup.conf
  printf '[a]\ntriggers=post.add\npath=Resources.Server.Metadata\naction=touch %s/polled\n' "$PWD" >hup/hooks.conf
  cfn-boot hup --foreground --config hup &>said &
  until [ -e polled ]; do sleep 0.1; done
  sleep 1
  row 'cfn-hup, idle after a poll' "$(awk '/^VmRSS/ { printf "%.1f", $2 / 1024 }' /proc/$!/status) MiB resident"
  kill $!
}

# Each agent makes two calls, and the first twenty calls need not wait.
measure_fleet() {
  local number start agents=()
  table 'The rest' Figure
  echo '{"AWS::CloudFormation::Init": {"config": {"commands": {"a": {"command": "true"}}}}}' >aws/metadata/Server
  rm -f aws/{signals,latency-ms,bytes-per-second}
  echo 20 >aws/rate
  start=$EPOCHSECONDS
  for number in $(seq 200); do
    CFN_BOOT_STATE_DIR=/run/agent-$number "${BOOT[@]}" &>/dev/null &
    agents+=($!)
  done
  wait "${agents[@]}"
  rm aws/rate
  row '200 instances that start together, with CloudFormation admitting 20 calls a second' \
    "$(grep -c SUCCESS aws/signals) signal, the last after $(($(date -r aws/signals +%s) - start)) s; the minimum possible is 19 s"
}
