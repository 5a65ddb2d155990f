// Serve a Dart script.
import 'dart:convert';
import 'dart:io';
import 'dart:mirrors';
import 'dart:typed_data';

import 'orvanta-script.dart' as script; // ignore: unused_import

final replies = File('/dev/fd/4').openSync(mode: FileMode.writeOnly);

void send(String kind, Object? body) =>
    replies.writeStringSync('$kind ${jsonEncode(body, toEncodable: simplify)}\n');

Object? simplify(dynamic value) => switch (value) {
  DateTime() => value.toIso8601String(),
  Uri() => '$value',
  Enum() => value.name,
  BigInt() => value.isValidInt ? value.toInt() : '$value',
  Iterable() => value.toList(),
  Map() => value.map((key, item) => MapEntry('$key', item)),
  _ => value.toJson(),
};

Object? member(Object error, List<Symbol> names) {
  for (final name in names) {
    try {
      return reflect(error).getField(name).reflectee;
    } on NoSuchMethodError {
      continue;
    }
  }
  return null;
}

void fail(Object error, StackTrace trace) {
  final classes = <String>[];
  for (ClassMirror? type = reflect(error).type; type?.superclass != null; type = type.superclass) {
    classes.add(MirrorSystem.getName(type!.simpleName).replaceFirst(RegExp('^_'), ''));
  }
  final code = error is Map
      ? error['orvanta_error_code']
      : member(error, [#orvanta_error_code, #orvantaErrorCode]);
  // A class with no toString of its own prints as "Instance of ...".
  final printed = '$error';
  final message = error is Map ? error['message'] : member(error, [#message]);
  send('error', {
    'name': classes.firstOrNull,
    'message': '${error is Map || printed.startsWith('Instance of') ? message ?? printed : printed}',
    'stack': '$trace'.split('\n').takeWhile((line) => !line.contains('dart:mirrors')).join('\n'),
    'code': code?.toString(),
    'classes': classes,
  });
}

// JSON gives List<dynamic>, which a List<String> parameter would refuse.
Object? bind(Object? value, TypeMirror type) {
  if (value == null || type is! ClassMirror) return value;
  final kinds = type.typeArguments;
  switch ((MirrorSystem.getName(type.simpleName), value)) {
    case ('double', int whole):
      return whole.toDouble();
    case ('DateTime', String text):
      return DateTime.parse(text);
    case ('List' || 'Set', List items):
      return type.newInstance(#from, [items.map((item) => bind(item, kinds[0]))]).reflectee;
    case ('Map', Map items):
      return type.newInstance(#from, [items.map((k, item) => MapEntry(k, bind(item, kinds[1])))]).reflectee;
  }
  final fromJson = type.declarations.values.any((d) => d is MethodMirror && d.constructorName == #fromJson);
  return fromJson ? type.newInstance(#fromJson, [value]).reflectee : value;
}

Stream<String> requests() async* {
  final file = File('/dev/fd/3').openSync(), line = BytesBuilder(copy: false);
  for (var chunk = await file.read(65536); chunk.isNotEmpty; chunk = await file.read(65536)) {
    line.add(chunk);
    if (chunk.last == 10) yield utf8.decode(line.takeBytes());
  }
}

String nameOf(ParameterMirror parameter) => MirrorSystem.getName(parameter.simpleName);

Future<void> main() async {
  send('up', null);
  final library = currentMirrorSystem().libraries.values.firstWhere(
    (library) => library.uri.path.endsWith('/orvanta-script.dart'),
  );
  final main = library.declarations[const Symbol(r'main$')] ?? library.declarations[#main];
  if (main is! MethodMirror) {
    return send('error', {'name': 'ScriptError', 'message': 'the script defines no function main'});
  }
  send('loaded', {
    'parameters': [
      for (final p in main.parameters) {'name': nameOf(p), 'required': !p.isOptional},
    ],
  });

  final folder = Directory.current;
  await for (final request in requests()) {
    Object? result;
    try {
      final given = jsonDecode(request) as Map;
      final positional = <Object?>[], named = <Symbol, Object?>{};
      for (final p in main.parameters) {
        if (p.isNamed) {
          if (given.containsKey(nameOf(p))) named[p.simpleName] = bind(given[nameOf(p)], p.type);
        } else {
          positional.add(given.containsKey(nameOf(p)) ? bind(given[nameOf(p)], p.type) : p.defaultValue?.reflectee);
        }
      }
      result = await library.invoke(main.simpleName, positional, named).reflectee;
    } catch (error, trace) {
      fail(error, trace);
      continue;
    } finally {
      Directory.current = folder;
    }
    try {
      send('result', result);
    } catch (error) {
      send('error', {'name': 'ResultError', 'message': 'the result is not JSON: $error'});
    }
  }
}
