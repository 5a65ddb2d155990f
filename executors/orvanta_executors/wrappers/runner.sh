# Run one job of a shell script: runner.sh SCRIPT ARGUMENTS PLACE
# The arguments come in a file, each ended by NUL, since a command line holds too little.
__orvanta_script=$1 __orvanta_arguments=$2 __orvanta_place=$3
set --
while IFS= read -r -d '' __orvanta_word; do
    set -- "$@" "$__orvanta_word"
done <"$__orvanta_arguments"
BASH_ARGV0=$__orvanta_script

# Note the last command that failed, which is all the stack that a shell has.
set -o errtrace
trap '[[ ${BASH_SOURCE[0]} != "$__orvanta_script" ]] || echo "$__orvanta_script:$LINENO: $BASH_COMMAND" >|"$__orvanta_place"' ERR
. "$__orvanta_script"
