# Serve a PowerShell script: runner.ps1 SCRIPT
# A script sees its caller's variables, so ours carry a prefix.
using namespace System.Management.Automation

$ErrorActionPreference = "Stop"
$ProgressPreference = "SilentlyContinue"
$orvantaScript = $args[0]
$orvantaRequests = [IO.StreamReader]::new([IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(3, $true), "Read", 0))
$orvantaReplies = [IO.StreamWriter]::new([IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(4, $true), "Write", 0))

$orvantaJson = @{ Depth = 100; Compress = $true; EnumsAsStrings = $true; WarningAction = "Stop" }

function Send-OrvantaReply($kind, $body) {
    $json = ConvertTo-Json -InputObject $body @orvantaJson
    if ($json -cmatch '"(NaN|-?Infinity)"|[\d.]{17}') {
        $json = ConvertTo-Json -InputObject (Get-OrvantaExact $body) @orvantaJson
    }
    $orvantaReplies.Write("$kind $json`n")
    $orvantaReplies.Flush()
}

# ConvertTo-Json writes NaN as text, and a long decimal as a number that would then be rounded.
function Get-OrvantaExact($value) {
    if (($value -is [double] -or $value -is [float]) -and -not [double]::IsFinite($value)) {
        throw "$value is not a JSON number"
    }
    if ($value -is [decimal] -and $value.Scale -and [decimal][double]$value -ne $value) { return "$value" }
    if ($value -is [Collections.IList]) {
        $items = [Collections.Generic.List[object]]::new()
        foreach ($item in $value) { $items.Add((Get-OrvantaExact $item)) }
        return , $items
    }
    $members = [OrderedHashtable]::new()
    if ($value -is [Collections.IDictionary]) {
        foreach ($entry in $value.GetEnumerator()) { $members[$entry.Key] = Get-OrvantaExact $entry.Value }
    } elseif ($value -is [System.Management.Automation.PSCustomObject]) {
        foreach ($property in $value.PSObject.Properties) { $members[$property.Name] = Get-OrvantaExact $property.Value }
    } else {
        return , $value
    }
    $members
}

function Send-OrvantaFailure([ErrorRecord]$record) {
    $exception = $record.Exception
    if ($exception -is [MethodInvocationException] -and $exception.InnerException) { $exception = $exception.InnerException }
    $thrown = if ($exception.WasThrownFromThrowStatement) { $record.TargetObject }
    $classes = for ($type = $exception.GetType(); $type -ne [object]; $type = $type.BaseType) { $type.FullName }
    $code = $thrown.orvanta_error_code ?? $exception.orvanta_error_code ?? $exception.Data["orvanta_error_code"]
    $stack = "$($record.ScriptStackTrace)" -split "`n" | Where-Object { -not $_.Contains($PSCommandPath) }
    Send-OrvantaReply error @{
        name = $exception.GetType().Name
        message = "$($thrown.message ?? $exception.Message)"
        stack = $stack -join "`n"
        code = "$code"
        classes = @($classes)
    }
}

# Gives the command to call, and the declarations of its parameters.
function Get-OrvantaMain {
    $problems = $null
    $tree = [Language.Parser]::ParseFile($orvantaScript, [ref]$null, [ref]$problems)
    if ($problems) {
        $line = $problems[0].Extent.StartLineNumber
        Send-OrvantaReply error @{ name = "SyntaxError"; message = $problems[0].Message; stack = "${orvantaScript}:$line"; line = $line }
        exit
    }
    $main = $tree.EndBlock.Statements | Where-Object { $_ -is [Language.FunctionDefinitionAst] -and $_.Name -eq "main" }
    if ($tree.ParamBlock -or -not $main) { return $orvantaScript, $tree.ParamBlock.Parameters }
    return "main", ($main.Parameters ?? $main.Body.ParamBlock.Parameters)
}

$orvantaMain, $orvantaDeclared = Get-OrvantaMain
Send-OrvantaReply up $null
try {
    if ($orvantaMain -eq "main") { . $orvantaScript | Out-Host }
    $orvantaMain = Get-Command $orvantaMain
    Send-OrvantaReply loaded @{
        ignores_case = $true
        parameters = @(foreach ($orvantaName in $orvantaDeclared.Name.VariablePath.UserPath) {
            @{ name = $orvantaName; required = $orvantaMain.Parameters[$orvantaName].Attributes.Mandatory -contains $true }
        })
    }
} catch {
    Send-OrvantaFailure $_
    exit
}

$orvantaFolder = $PWD.Path
$orvantaOutput = [Collections.Generic.List[object]]::new()
# Without this, which PowerShell has from 7.5 on, text that looks like a date becomes one.
$orvantaDates = (Get-Command ConvertFrom-Json).Parameters.DateKind ? @{ DateKind = "String" } : @{}
while ($null -ne ($orvantaRequest = $orvantaRequests.ReadLine())) {
    $orvantaFailure = $null
    $orvantaOutput.Clear()
    $global:LASTEXITCODE = 0
    try {
        $orvantaGiven = ConvertFrom-Json -InputObject $orvantaRequest -AsHashtable @orvantaDates
        # Each output is the result until another follows it, and then goes to the log.
        & $orvantaMain @orvantaGiven | . { process {
            if ($orvantaOutput.Count) { Out-Host -InputObject $orvantaOutput[0]; $orvantaOutput.Clear() }
            $orvantaOutput.Add($_)
        } }
        $orvantaExited = -not $? -and $LASTEXITCODE
    } catch {
        $orvantaFailure = $_
    }
    if ($PWD.Path -ne $orvantaFolder) { Set-Location -LiteralPath $orvantaFolder }
    if ($orvantaFailure -or $orvantaExited) {
        if ($orvantaOutput.Count) { Out-Host -InputObject $orvantaOutput[0] }
        if ($orvantaFailure) { Send-OrvantaFailure $orvantaFailure }
        else { Send-OrvantaReply error @{ name = "ExitError"; message = "the script exited with status $LASTEXITCODE" } }
        continue
    }
    try {
        if ($orvantaOutput.Count) { Send-OrvantaReply result $orvantaOutput[0] } else { Send-OrvantaReply result $null }
    } catch {
        Send-OrvantaReply error @{ name = "ResultError"; message = "the result is not JSON: $($_.Exception.Message)" }
    }
}
