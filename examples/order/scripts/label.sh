country="$1"
reference="$2"

checksum=$(printf '%s' "$reference" | cksum | cut -d ' ' -f 1)
echo "$country-$checksum"
