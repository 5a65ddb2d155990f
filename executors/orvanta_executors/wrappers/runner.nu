# The parameters of the script's main, or null if it has none.
def orvanta-parameters [] {
    let found = scope commands | where name == main
    if ($found | is-empty) { return null }
    $found.0.signatures | values | first
    | where parameter_type in [positional named switch] and parameter_name != help
    | each {|p| {
        name: $p.parameter_name
        kind: $p.parameter_type
        required: ($p.parameter_type == positional and not $p.is_optional)
        default: $p.parameter_default
    } }
}

# `to json` would write null for NaN and infinity. Their own spellings get refused instead.
def orvanta-finite [value] {
    match ($value | describe --detailed | get type) {
        "float" => (($value | into string) !~ '(?i)nan|inf')
        "record" => ($value | values | all {|item| orvanta-finite $item })
        "list" => ($value | all {|item| orvanta-finite $item })
        _ => true
    }
}

def orvanta-save [value, path: string] {
    let json = $value | to json --raw
    if ($json !~ 'null') or (orvanta-finite $value) { $json } else { "NaN" } | save --force $path
}
