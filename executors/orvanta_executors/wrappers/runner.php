<?php
// Serve a PHP script: runner.php SCRIPT

namespace Orvanta;

function send(string $kind, mixed $body, int $flags = 0): void
{
    static $replies;
    $replies ??= fopen("php://fd/4", "w");
    $flags |= JSON_THROW_ON_ERROR | JSON_UNESCAPED_UNICODE | JSON_PRESERVE_ZERO_FRACTION;
    fwrite($replies, "$kind " . json_encode($body, $flags) . "\n");
}

function fail(\Throwable $error, string $script): void
{
    $code = property_exists($error, "orvanta_error_code")
        ? new \ReflectionProperty($error, "orvanta_error_code")
        : null;
    $code = $code?->isInitialized($error) ? $code->getValue($error) : null;
    $lines = array_filter(explode("\n", (string) $error), fn($line) => !str_contains($line, __FILE__));
    send("error", [
        "name" => (new \ReflectionClass($error))->getShortName(),
        "message" => $error->getMessage(),
        "stack" => implode("\n", $lines),
        "code" => $code instanceof \BackedEnum ? $code->value : $code,
        "classes" => [$error::class, ...array_values(class_parents($error))],
        "line" => $error->getFile() === $script ? $error->getLine() : null,
    ], JSON_INVALID_UTF8_SUBSTITUTE);
}

function simplify(mixed $value): mixed
{
    return match (true) {
        $value instanceof \JsonSerializable => $value,
        $value instanceof \DateTimeInterface => $value->format(DATE_RFC3339_EXTENDED),
        $value instanceof \Closure => throw new \JsonException("a closure has no JSON form"),
        $value instanceof \Traversable => simplify(iterator_to_array($value)),
        is_array($value) => array_map(simplify(...), $value),
        default => $value,
    };
}

function serve(string $script): void
{
    $main = null;
    foreach (get_defined_functions()["user"] as $name) {
        if (preg_match('/(^|\\\\)main$/', $name)) {
            $main ??= new \ReflectionFunction($name);
        }
    }
    if (!$main) {
        send("error", ["name" => "ScriptError", "message" => "the script defines no function main"]);
        return;
    }
    $named = array_filter($main->getParameters(), fn($parameter) => !$parameter->isVariadic());
    send("loaded", [
        "parameters" => array_map(fn($p) => ["name" => $p->name, "required" => !$p->isOptional()], $named),
        "takes_rest" => $main->isVariadic(),
    ]);

    $folder = getcwd();
    $requests = fopen("php://fd/3", "r");
    while (($request = fgets($requests)) !== false) {
        try {
            $result = $main->invokeArgs(json_decode($request, true, flags: JSON_THROW_ON_ERROR));
        } catch (\Throwable $error) {
            fail($error, $script);
            continue;
        } finally {
            chdir($folder);
        }
        try {
            send("result", simplify($result));
        } catch (\Throwable $error) {
            $message = "the result is not JSON: {$error->getMessage()}";
            send("error", ["name" => "ResultError", "message" => $message], JSON_INVALID_UTF8_SUBSTITUTE);
        }
    }
}

ini_set("serialize_precision", "-1");
send("up", null);
try {
    require $argv[1]; // here, so that the script's top-level variables are global
} catch (\Throwable $error) {
    fail($error, $argv[1]);
    exit();
}
serve($argv[1]);
