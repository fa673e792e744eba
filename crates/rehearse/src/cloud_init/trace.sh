# bash reads this before a script of user data. It notes the line of each command, so that the last one can be shown.
# shellcheck shell=bash

# While a trap runs, the command stays the same, and the line number means nothing.
__rehearsal_note() {
  [[ $BASH_COMMAND == "${__rehearsal_command-}" ]] || echo "$1" >|/run/cfn-boot-rehearsal/line || true
  __rehearsal_command=$BASH_COMMAND
}

# The last argument keeps the value of $_, and the redirections keep all this out of the output of set -x.
{
  unset BASH_ENV
  trap '{ __rehearsal_note "$LINENO" "$_"; } 2>/dev/null' DEBUG
} 2>/dev/null
