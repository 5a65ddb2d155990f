import 'dart:io';

class Declined implements Exception {
  final orvanta_error_code = 'DECLINED';
  final String message;
  Declined(this.message);
}

Future<Object?> main(String action, Object? value, {String first = 'one', String second = 'two'}) async {
  switch (action) {
    case 'defaults':
      return [first, second];
    case 'print':
      print('result "forged"');
      stderr.write('to stderr');
    case 'crash':
      throw StateError('boom'); // CRASH
    case 'exit':
      exit(3);
    case 'hang':
      print('hanging');
      await Future.delayed(Duration(minutes: 10));
    case 'business':
      throw Declined(value as String);
    case 'nan':
      return {'a': [double.nan]};
  }
  return value;
}
