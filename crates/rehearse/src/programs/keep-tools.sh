#!/bin/sh
# Runs a command that installs or links AWS's tools, without that part: they would replace cfn-boot, and call the real IMDS.
shared=/run/cfn-boot-rehearsal
program=$1
name=${1##*/}
call=$*
shift
dropped='' operands=0 previous=''

for word; do
  shift
  case $name:$word in
  ln:*/init/*/cfn-hup | cp:*/init/*/cfn-hup | chmod:*/init/*/cfn-hup) word=$shared/cfn-hup.init ;;
  ln:*bin/cfn-[isgh*]* | cp:*bin/cfn-[isgh*]*)
    # The links are there already.
    case "$call " in *' /opt/aws/bin'* | *' /usr/bin'* | *' /usr/local/bin'*) exit 0 ;; esac
    ;;
  mkdir:/opt/aws*) set -- "$@" -p ;;
  ln:* | cp:* | chmod:* | mkdir:*) ;;
  *:*aws-cfn-bootstrap*) dropped=yes && continue ;;
  *:-* | *:pip | *:easy_install | *:install | *:reinstall | *:localinstall | *:update | *:upgrade | *:in) ;;
  *) case $previous in --script-dir | --prefix | --target | --index-url | -i) ;; *) operands=$((operands + 1)) ;; esac ;;
  esac
  previous=$word
  set -- "$@" "$word"
done

if [ -n "$dropped" ]; then
  printf '%s\000' "$call (without aws-cfn-bootstrap)" >>$shared/calls
  # The pip of a virtual environment would put them beside itself.
  directory=$(command -v "$program" || echo "$program")
  directory=${directory%/*}
  if [ -e "$directory/activate" ]; then
    for tool in cfn-init cfn-signal cfn-get-metadata cfn-hup; do ln -sf $shared/cfn-boot "$directory/$tool"; done
  fi
  [ $operands != 0 ] || exit 0
fi
exec "$program" "$@"
