# Writes packaging/hot-code.ld, from the functions that the workloads call.
# shellcheck shell=bash

# What a boot against the stand-in does not call: TLS, the SDK's endpoint rules and name lookup. The compiler's
# "unlikely" functions include those that every collection calls to grow.
UNSEEN=('*rustls' '*webpki' _ZN4ring '*LT?ring' '*zeroize' '*http*trust' '*arc_swap' '*regex_lite' '*endpoint_lib'
  '*aws_smithy_json*deserialize' '*aws_smithy*endpoint' '*cloudformation*endpoint' '*http*lookup' '*3net' unlikely)

# Without the hashes, and cut short, a name stays the same from build to build.
called_functions() {
  local workload
  for workload in "${WORKLOADS[@]}"; do
    use "$workload" 1
    rm -rf out aws/{latency-ms,bytes-per-second}
    valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file=calls.%p "${BOOT[@]}" &>said ||
      failed "$workload"
  done
  sed -nE '/^fn=_(ZN|R)/ { s/^fn=//; s/(17h[0-9a-f]{16}E|[.][0-9]+$|\x27).*//; s/Cs[0-9A-Za-z]{10,11}_/Cs*_/g; p }' calls.* |
    cut -c-60 | LC_ALL=C sort -u
}

measure_hot_code() {
  local names
  called_functions >names
  mapfile -t names <names
  if [ ${#names[@]} = 0 ]; then
    echo "$BUILT/cfn-boot has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=false" >&2
    exit 1
  fi
  echo '/* The functions that a usual boot calls. build.rs says why. Written by benches/run --hot-code. */'
  echo 'SECTIONS { .text.hot : { *('
  printf '.text.%s*\n' "${UNSEEN[@]}" "${names[@]}"
  echo ') } } INSERT BEFORE .text;'
}
