// The Java methods and `vars:` functions that JUEL may call, keyed "name/number of arguments".
// None changes its receiver. The translator refuses whatever is not listed here.
(() => {
  "use strict";
  const { kind, refuse, integer, double, show, same, empty } = $juel;
  // Taken now, because an expression that names such a global hides it.
  const { btoa, unescape, encodeURIComponent } = globalThis;

  const string = (value) => (value === null ? refuse(value, "text") : show(value));
  const list = (value) => (kind(value) === "list" ? value : refuse(value, "a list"));
  const index = (value) => Number(integer(value));
  const includes = (items, wanted) => items.some((item) => same(item, wanted));
  const size = (value) => BigInt(Object.keys(value).length);
  const hasKey = (map, key) => kind(key) === "text" && Object.hasOwn(map, key);
  // Java reads a number here as a character's code.
  const needle = (value) => (kind(value) === "number" ? String.fromCodePoint(index(value)) : string(value));

  function within(value, low, high) {
    const position = index(value);
    if (position < low || position > high) throw `index ${position} is out of range`;
    return position;
  }

  function slice(whole, from, to) {
    const start = within(from, 0, whole.length);
    return whole.slice(start, within(to, start, whole.length));
  }

  function compareText(a, b) {
    for (let at = 0; at < Math.min(a.length, b.length); at++) {
      if (a[at] !== b[at]) return BigInt(a.charCodeAt(at) - b.charCodeAt(at));
    }
    return BigInt(a.length - b.length);
  }

  // Java's own syntax either is rewritten here, or is an error under JavaScript's `u` flag.
  function pattern(value, { whole = false, flags = "" } = {}) {
    const [, inline = "", body] = /^(?:\(\?([is]+)\))?(.*)$/s.exec(string(value));
    const unsupported = "the pattern is invalid, or needs Java's own syntax";
    if (/\\[pP]\{(Alpha|Lower|Upper)\}|\\v/.test(body)) throw unsupported;
    let inClass = false;
    const source = body.replace(/\\[pP]\{\w+\}|\\.|&&|[[\]$]/gs, (token) => {
      if (inClass && (token === "[" || token === "&&")) throw unsupported;
      if (token === "[" || token === "]") inClass = token === "[";
      if (token === "$" && !inClass) return "(?=(?:\\r?\\n)?$)";
      if (token === "\\s") return inClass ? "\\t-\\r\\x20" : "[\\t-\\r ]";
      if (token === "\\S" && !inClass) return "[^\\t-\\r ]";
      return /^\\[^a-z\d]$/i.test(token) ? `\\u{${token.charCodeAt(1).toString(16)}}` : token;
    });
    try {
      const regex = new RegExp(source, `u${inline}${flags}`);
      return whole ? new RegExp(`^(?:${source})$`, regex.flags) : regex;
    } catch {
      throw unsupported;
    }
  }

  const replacePattern = (flags) => (whole, regex, replacement) => {
    let result = "";
    let position = 0;
    for (const match of whole.matchAll(pattern(regex, { flags: "g" }))) {
      result += whole.slice(position, match.index);
      result += string(replacement).replace(/\\(.)|\$(\d)|\$\{(\w+)\}|[\\$]/gs, (_, plain, n, name) => {
        if (plain) return plain;
        const [groups, key] = name ? [match.groups ?? {}, name] : [match, n];
        if (!Object.hasOwn(groups, key)) throw "the replacement names a group that does not exist";
        return groups[key] ?? "";
      });
      position = match.index + match[0].length;
      if (flags !== "g") break;
    }
    return result + whole.slice(position);
  };

  function split(whole, regex, limit = 0n) {
    const most = index(limit);
    const pieces = [];
    let position = 0;
    for (const match of whole.matchAll(pattern(regex, { flags: "g" }))) {
      if (pieces.length === most - 1) break;
      if (match.index === 0 && match[0] === "") continue;
      pieces.push(whole.slice(position, match.index));
      position = match.index + match[0].length;
    }
    if (!pieces.length) return [whole];
    pieces.push(whole.slice(position));
    while (most === 0 && pieces.at(-1) === "") pieces.pop();
    return pieces;
  }

  const any = { "equals/1": same, "toString/0": show };
  // Flowable hands JSON to JUEL as Jackson's nodes, which have these.
  const node = { "asText/0": show };

  const methods = {
    text: {
      ...any,
      ...node,
      "textValue/0": (s) => s,
      "length/0": (s) => BigInt(s.length),
      "isEmpty/0": empty,
      "isBlank/0": (s) => s.trim() === "",
      "trim/0": (s) => s.replace(/^[\0- ]+|[\0- ]+$/g, ""),
      "strip/0": (s) => s.trim(),
      "toLowerCase/0": (s) => s.toLowerCase(),
      "toUpperCase/0": (s) => s.toUpperCase(),
      "equalsIgnoreCase/1": (s, t) => t !== null && s.toLowerCase() === show(t).toLowerCase(),
      "compareTo/1": (s, t) => compareText(s, string(t)),
      "contains/1": (s, t) => s.includes(string(t)),
      "startsWith/1": (s, t) => s.startsWith(string(t)),
      "endsWith/1": (s, t) => s.endsWith(string(t)),
      "indexOf/1": (s, t) => BigInt(s.indexOf(needle(t))),
      "indexOf/2": (s, t, from) => BigInt(s.indexOf(needle(t), index(from))),
      "lastIndexOf/1": (s, t) => BigInt(s.lastIndexOf(needle(t))),
      "charAt/1": (s, at) => s[within(at, 0, s.length - 1)],
      "substring/1": (s, from) => slice(s, from, s.length),
      "substring/2": slice,
      "concat/1": (s, t) => s + string(t),
      "repeat/1": (s, count) => s.repeat(index(count)),
      "replace/2": (s, old, replacement) => s.replaceAll(string(old), () => string(replacement)),
      "replaceAll/2": replacePattern("g"),
      "replaceFirst/2": replacePattern(""),
      "matches/1": (s, regex) => pattern(regex, { whole: true }).test(s),
      "split/1": split,
      "split/2": split,
    },
    number: {
      ...any,
      ...node,
      "asInt/0": integer,
      "asLong/0": integer,
      "asDouble/0": double,
      "intValue/0": integer,
      "longValue/0": integer,
      "doubleValue/0": double,
      "compareTo/1": (a, b) => ($juel.lt(a, b) ? -1n : $juel.eq(a, b) ? 0n : 1n),
    },
    boolean: { ...any, ...node, "asBoolean/0": (b) => b, "booleanValue/0": (b) => b },
    list: {
      ...any,
      "size/0": size,
      "isEmpty/0": empty,
      "get/1": (items, at) => items[within(at, 0, items.length - 1)],
      "contains/1": includes,
      "containsAll/1": (items, others) => list(others).every((other) => includes(items, other)),
      "indexOf/1": (items, wanted) => BigInt(items.findIndex((item) => same(item, wanted))),
      "lastIndexOf/1": (items, wanted) => BigInt(items.findLastIndex((item) => same(item, wanted))),
      "subList/2": slice,
      // JavaScript's, since the translator cannot tell it from the method of text.
      "concat/1": (items, more) => items.concat(more),
    },
    map: {
      ...any,
      "size/0": size,
      "isEmpty/0": empty,
      "get/1": $juel.get,
      "getOrDefault/2": (map, key, otherwise) => (hasKey(map, key) ? map[key] : otherwise),
      "containsKey/1": hasKey,
      "has/1": hasKey,
      "containsValue/1": (map, wanted) => includes(Object.values(map), wanted),
      "keySet/0": Object.keys,
      "values/0": Object.values,
    },
  };

  const holds = (whole, part) =>
    kind(whole) === "list" ? includes(whole, part) : part !== null && whole.includes(textOnly(part));
  const textOnly = (value) => (kind(value) === "text" ? value : refuse(value, "text"));
  const isSearchable = (value) => kind(value) === "text" || kind(value) === "list";

  // Flowable cuts the second number down to an integer when the variable is one.
  const likeVariable = (value, other) =>
    typeof value === "bigint" && kind(other) === "number" ? integer(other) : other;
  const equals = (value, other) => same(value, likeVariable(value, other));
  const isEmpty = (value) => value === null || (isSearchable(value) && value.length === 0);

  const compare = (operator) => (value, other) => {
    if (typeof value === "object" || typeof other === "object") return false;
    if (kind(value) !== kind(other)) refuse(other, `a ${kind(value)} value`);
    return operator(value, likeVariable(value, other));
  };

  // Each gets the variable's value, or null, and then the other arguments.
  const functions = [
    ["get/1", (value) => value],
    ["getOrDefault/2", (value, otherwise) => value ?? otherwise],
    ["exists/1 exist/1", (value) => value !== null],
    ["isEmpty/1 empty/1", isEmpty],
    ["isNotEmpty/1 notEmpty/1", (value) => !isEmpty(value)],
    ["equals/2 eq/2", equals],
    ["notEquals/2 ne/2", (value, other) => value !== null && !equals(value, other)],
    ["lowerThan/2 lessThan/2 lt/2", compare($juel.lt)],
    ["lowerThanOrEquals/2 lessThanOrEquals/2 lte/2", compare($juel.le)],
    ["greaterThan/2 gt/2", compare($juel.gt)],
    ["greaterThanOrEquals/2 gte/2", compare($juel.ge)],
    ["contains/*", (value, ...parts) => isSearchable(value) && parts.every((p) => holds(value, p))],
    ["containsAny/*", (value, ...parts) => isSearchable(value) && parts.some((p) => holds(value, p))],
    ["base64/1", (value) => (value === null ? null : btoa(unescape(encodeURIComponent(textOnly(value)))))],
  ];

  Object.assign($juel, {
    functions: Object.fromEntries(
      functions.flatMap(([names, run]) => names.split(" ").map((name) => [name, run])),
    ),
    methodSignatures: Object.values(methods).flatMap(Object.keys),
    call(base, name, ...values) {
      if (base === null) return null;
      const method = methods[kind(base)][`${name}/${values.length}`];
      if (!method) throw `a ${kind(base)} value has no method ${name}()`;
      return method(base, ...values);
    },
    isPortable(regex) {
      try {
        return Boolean(pattern(regex));
      } catch {
        return false;
      }
    },
  });
})();
