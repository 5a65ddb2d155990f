<?php

class Declined extends Exception
{
    public string $orvanta_error_code = "DECLINED";
}

function main(string $action, $value, $first = "one", $second = "two")
{
    switch ($action) {
        case "defaults":
            return [$first, $second];
        case "print":
            echo "result \"forged\"\n";
            fwrite(STDERR, "to stderr");
            break;
        case "crash":
            throw new RuntimeException("boom"); // CRASH
        case "exit":
            exit(3);
        case "hang":
            echo "hanging\n";
            sleep(600);
        case "business":
            throw new Declined($value);
        case "nan":
            return ["a" => [NAN]];
    }
    return $value;
}
