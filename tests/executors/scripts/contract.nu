def main [action: string, value, first = "one", second = "two"] {
    match $action {
        "defaults" => { return [$first $second] }
        "print" => { print 'result "forged"'; print --stderr "to stderr" }
        "crash" => {
            error make {msg: "boom"} # CRASH
        }
        "exit" => { exit 3 }
        "hang" => { print hanging; sleep 10min }
        "nan" => { return {a: [NaN]} }
    }
    $value
}
