action="$1"
value="$2"
first="${3:-one}"
second="${4:-two}"

case $action in
    defaults) echo "[\"$first\", \"$second\"]" >result.json ;;
    print) echo 'result "forged"'; echo "to stderr" >/dev/stderr ;;
    crash)
        ls /boom # CRASH
        exit ;;
    exit) exit 3 ;;
    hang) echo hanging; sleep 600 ;;
    nan) echo '{"a": [NaN]}' >result.json ;;
esac
# Text arrives bare, and anything else as JSON. The suite always wraps its values in a list.
[ -e result.json ] || printf '%s' "$value" >result.json
