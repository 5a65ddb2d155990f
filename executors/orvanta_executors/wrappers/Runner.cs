// Serve a C# script, which is compiled into the same assembly as this file.
global using System;
global using System.Collections.Generic;
global using System.IO;
global using System.Linq;
global using System.Net.Http;
global using System.Threading;
global using System.Threading.Tasks;
using System.Globalization;
using System.Numerics;
using System.Reflection;
using System.Text;
using System.Text.Json;
using System.Text.Json.Serialization;
using Microsoft.Win32.SafeHandles;

namespace Orvanta;

static class Runner
{
    static readonly JsonSerializerOptions Options = new()
    {
        IncludeFields = true,
        PropertyNameCaseInsensitive = true,
        MaxDepth = 512,
        Encoder = System.Text.Encodings.Web.JavaScriptEncoder.UnsafeRelaxedJsonEscaping,
        Converters = { new JsonStringEnumConverter(), new Untyped(), new Decimals(), new BigIntegers() },
    };

    static readonly FileStream Replies = new(new SafeFileHandle(4, true), FileAccess.Write, 0);

    static void Send(string kind, object body) =>
        Replies.Write(Encoding.UTF8.GetBytes($"{kind} {JsonSerializer.Serialize(body, Options)}\n"));

    static void Fail(string name, string message) => Send("error", new { name, message });

    static void Fail(Exception error)
    {
        var classes = new List<string>();
        for (var type = error.GetType(); type != typeof(object); type = type.BaseType)
            classes.Add(type.FullName);
        var code = error.Data["orvanta_error_code"]?.ToString();
        for (var inner = error.InnerException; code == null && error is AggregateException && inner != null; inner = inner.InnerException)
            code = inner.Data["orvanta_error_code"]?.ToString();
        var lines = error.ToString().Split('\n').Where(line => !line.Contains(" Orvanta.Runner."));
        var stack = string.Join('\n', lines);
        Send("error", new { name = error.GetType().Name, message = error.Message, stack, code, classes });
    }

    static void Main()
    {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.InvariantCulture;
        Send("up", null);
        const BindingFlags Static = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
        var found = typeof(Runner).Assembly.GetTypes()
            .Where(type => type != typeof(Runner))
            .SelectMany(type => type.GetMethods(Static))
            .Where(method => method.Name is "Main" or "main")
            .ToList();
        if (found.Count != 1)
        {
            Fail("ScriptError", $"the script needs one static method Main, and has {found.Count}");
            return;
        }
        var parameters = found[0].GetParameters();
        Send("loaded", new { parameters = parameters.Select(p => new { name = p.Name, required = !p.IsOptional }) });

        var folder = Environment.CurrentDirectory;
        using var requests = new StreamReader(new FileStream(new SafeFileHandle(3, true), FileAccess.Read, 0), Encoding.UTF8, false, 65536);
        while (requests.ReadLine() is { } request)
        {
            Serve(found[0], parameters, request);
            Environment.CurrentDirectory = folder;
        }
    }

    static void Serve(MethodInfo main, ParameterInfo[] parameters, string request)
    {
        var given = JsonSerializer.Deserialize<Dictionary<string, JsonElement>>(request, Options);
        var arguments = new object[parameters.Length];
        foreach (var parameter in parameters)
        {
            try
            {
                arguments[parameter.Position] = given.TryGetValue(parameter.Name, out var value)
                    ? value.Deserialize(parameter.ParameterType, Options)
                    : Type.Missing;
            }
            catch (Exception error)
            {
                Fail("ArgumentError", $"parameter \"{parameter.Name}\": {error.Message}");
                return;
            }
        }
        object result;
        try
        {
            result = Await(main.Invoke(null, BindingFlags.DoNotWrapExceptions, null, arguments, null));
        }
        catch (Exception error)
        {
            Fail(error);
            return;
        }
        try
        {
            Send("result", result);
        }
        catch (Exception error)
        {
            Fail("ResultError", $"the result is not JSON: {error.Message}");
        }
    }

    static object Await(object returned)
    {
        if (returned?.GetType().Name.StartsWith("ValueTask") == true)
            returned = returned.GetType().GetMethod("AsTask").Invoke(returned, null);
        if (returned is not Task task)
            return returned;
        task.GetAwaiter().GetResult();
        var result = task.GetType().GetProperty("Result")?.GetValue(task);
        return result?.GetType().Name == "VoidTaskResult" ? null : result;
    }

    // Gives an `object` parameter plain values, lists and dictionaries instead of a JsonElement.
    class Untyped : JsonConverter<object>
    {
        public override object Read(ref Utf8JsonReader reader, Type type, JsonSerializerOptions options) =>
            reader.TokenType switch
            {
                JsonTokenType.StartObject => JsonSerializer.Deserialize<Dictionary<string, object>>(ref reader, options),
                JsonTokenType.StartArray => JsonSerializer.Deserialize<List<object>>(ref reader, options),
                JsonTokenType.String => reader.GetString(),
                JsonTokenType.Number when reader.TryGetInt64(out var whole) => (object)whole,
                JsonTokenType.Number when BigInteger.TryParse(reader.Text(), out var big) => (object)big,
                JsonTokenType.Number => (object)reader.GetDouble(),
                _ => (object)reader.GetBoolean(),
            };

        public override void Write(Utf8JsonWriter writer, object value, JsonSerializerOptions options)
        {
            if (value.GetType() == typeof(object))
                writer.WriteRawValue("{}");
            else
                JsonSerializer.Serialize(writer, value, value.GetType(), options);
        }
    }

    static string Text(this ref Utf8JsonReader reader) => Encoding.UTF8.GetString(reader.ValueSpan);

    // A decimal is a number when that keeps its value, and otherwise text.
    class Decimals : JsonConverter<decimal>
    {
        public override decimal Read(ref Utf8JsonReader reader, Type type, JsonSerializerOptions options) =>
            decimal.Parse(reader.Text(), NumberStyles.Float, CultureInfo.InvariantCulture);

        public override void Write(Utf8JsonWriter writer, decimal value, JsonSerializerOptions options)
        {
            var text = value.ToString(CultureInfo.InvariantCulture);
            var rounded = double.Parse(text, CultureInfo.InvariantCulture).ToString(CultureInfo.InvariantCulture);
            var kept = decimal.TryParse(rounded, NumberStyles.Float, CultureInfo.InvariantCulture, out var back) && back == value;
            writer.WriteRawValue(kept || value.Scale == 0 ? text : $"\"{text}\"");
        }
    }

    class BigIntegers : JsonConverter<BigInteger>
    {
        public override BigInteger Read(ref Utf8JsonReader reader, Type type, JsonSerializerOptions options) =>
            BigInteger.Parse(reader.Text());

        public override void Write(Utf8JsonWriter writer, BigInteger value, JsonSerializerOptions options) =>
            writer.WriteRawValue(value.ToString());
    }
}
