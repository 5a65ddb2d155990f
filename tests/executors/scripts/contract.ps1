param([Parameter(Mandatory)][string]$action, $value, $first = "one", $second = "two")

switch ($action) {
    "defaults" { return , @($first, $second) }
    "print" {
        Write-Output 'result "forged"'
        [Console]::Error.Write("to stderr")
    }
    "crash" {
        throw [InvalidOperationException]::new("boom") # CRASH
    }
    "exit" { exit 3 }
    "hang" {
        Write-Host "hanging"
        Start-Sleep 600
    }
    "business" {
        $declined = [Exception]::new($value)
        $declined.Data["orvanta_error_code"] = "DECLINED"
        throw $declined
    }
    "nan" { return @{ a = @([double]::NaN) } }
}
, $value
