#!/bin/sh
# Replaces a program that --fake names.
printf '%s\000' "${0##*/} $*" >>/run/cfn-boot-rehearsal/calls
# A program that writes into a pipe fails if nobody reads it. An input that the caller has too may be the caller's script.
# shellcheck disable=SC3013
if [ -p /dev/stdin ] && ! [ /dev/stdin -ef /proc/$PPID/fd/0 ]; then timeout 5 cat >/dev/null 2>&1; fi
exit 0
