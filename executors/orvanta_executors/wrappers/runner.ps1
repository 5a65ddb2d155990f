# Serve a PowerShell script: runner.ps1 SCRIPT
# A script sees its caller's variables, so ours carry a prefix.
using namespace System.Management.Automation

$ErrorActionPreference = "Stop"
$ProgressPreference = "SilentlyContinue"
$orvantaScript = $args[0]
$orvantaRequests = [IO.StreamReader]::new([IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(3, $true), "Read", 0))
$orvantaReplies = [IO.StreamWriter]::new([IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(4, $true), "Write", 0))

function Send-OrvantaReply($kind, $body) {
    $json = ConvertTo-Json -InputObject $body -Depth 100 -Compress -EnumsAsStrings -WarningAction Stop
    if ($json -cmatch '"(NaN|-?Infinity)"') { Assert-OrvantaFinite $body }
    $orvantaReplies.Write("$kind $json`n")
    $orvantaReplies.Flush()
}

# ConvertTo-Json writes NaN as text.
function Assert-OrvantaFinite($value) {
    if ($value -is [double] -or $value -is [float]) {
        if (-not [double]::IsFinite($value)) { throw "$value is not a JSON number" }
    } elseif ($value -is [Collections.IDictionary]) {
        foreach ($item in $value.psbase.Values) { Assert-OrvantaFinite $item }
    } elseif ($value -is [Collections.IList]) {
        foreach ($item in $value) { Assert-OrvantaFinite $item }
    } elseif ($value -is [PSCustomObject]) {
        foreach ($property in $value.PSObject.Properties) { Assert-OrvantaFinite $property.Value }
    }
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
