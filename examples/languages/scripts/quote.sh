quantity="$1"
cents="${2:-250}"

# Arithmetic would run a command hidden in text, so make sure that these are numbers.
[[ $quantity$cents =~ ^[0-9]+$ ]] || { echo "expected whole numbers" >&2; exit 1; }
echo $((quantity * cents)) >result.json
