// JUEL's coercions and operators. A Java integer is a BigInt here and a double is a Number,
// because JUEL treats the two differently. Nothing here keeps state.
const $juel = (() => {
  "use strict";

  const isText = (value) => typeof value === "string";
  const isInteger = (value) => typeof value === "bigint";
  const isDouble = (value) => typeof value === "number";
  const isNumber = (value) => isInteger(value) || isDouble(value);
  const isBoolean = (value) => typeof value === "boolean";

  function kind(value) {
    if (value === null) return "null";
    if (isText(value)) return "text";
    if (isNumber(value)) return "number";
    if (isBoolean(value)) return "boolean";
    return Array.isArray(value) ? "list" : "map";
  }

  // Values stay out of messages, since a variable may hold a secret.
  function refuse(value, wanted) {
    const found = isText(value) ? "this text" : value === null ? "null" : `a ${kind(value)}`;
    throw `JUEL cannot use ${found} as ${wanted}`;
  }

  function bool(value) {
    if (isBoolean(value)) return value;
    if (value === null) return false;
    return isText(value) ? value.toLowerCase() === "true" : refuse(value, "true or false");
  }

  function integer(value) {
    if (isInteger(value)) return value;
    if (value === null || value === "") return 0n;
    if (isDouble(value) && Number.isFinite(value)) return BigInt(Math.trunc(value));
    return isText(value) && /^[+-]?\d+$/.test(value) ? BigInt(value) : refuse(value, "an integer");
  }

  function double(value) {
    if (isDouble(value)) return value;
    if (value === null || value === "") return 0;
    if (isInteger(value)) {
      if (BigInt(Number(value)) !== value) throw "an integer beyond 2^53 would be rounded";
      return Number(value);
    }
    const digits = isText(value) && /^\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)[df]?\s*$/i.exec(value);
    return digits ? Number(digits[1]) : refuse(value, "a number");
  }

  function doubleText(value) {
    if (!Number.isFinite(value)) throw `${value} cannot be written as text`;
    const size = Math.abs(value);
    if (size === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
    const plain = size >= 1e-3 && size < 1e7;
    const [digits, exponent] = (plain ? `${value}` : value.toExponential()).split("e");
    return (digits.includes(".") ? digits : `${digits}.0`) + (plain ? "" : `E${+exponent}`);
  }

  // As Java's toString writes it.
  function show(value) {
    if (isDouble(value)) return doubleText(value);
    if (Array.isArray(value)) return `[${value.map(show).join(", ")}]`;
    if (kind(value) !== "map") return `${value}`;
    return `{${Object.entries(value).map(([key, item]) => `${key}=${show(item)}`).join(", ")}}`;
  }

  const text = (value) => (value === null ? "" : show(value));

  // Java's equals, except that numbers compare by value: JSON does not keep their Java classes.
  function same(a, b) {
    if (kind(a) !== kind(b)) return false;
    if (isNumber(a)) [a, b] = numbers(a, b);
    if (a === null || typeof a !== "object") return a === b;
    const keys = Object.keys(a);
    return (
      keys.length === Object.keys(b).length &&
      keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]))
    );
  }

  // Brings two values, of which one is a number, to one type without changing their order.
  // QuickJS cannot be left to compare a BigInt with a Number: it holds that -0.5 < -2n.
  function numbers(a, b) {
    const convert = isDouble(a) || isDouble(b) ? double : integer;
    const pair = [a, b].map((value) => (isNumber(value) ? value : convert(value)));
    const whole = pair.every((value) => isInteger(value) || Number.isInteger(value));
    return pair.map(whole ? BigInt : Number);
  }

  function eq(a, b) {
    if (a === null || b === null) return a === b;
    if (isNumber(a) || isNumber(b)) return same(...numbers(a, b));
    if (isBoolean(a) || isBoolean(b)) return bool(a) === bool(b);
    return isText(a) || isText(b) ? text(a) === text(b) : same(a, b);
  }

  function ordered(a, b) {
    if (isNumber(a) || isNumber(b)) return numbers(a, b);
    if (isText(a) || isText(b)) return [text(a), text(b)];
    if (isBoolean(a) && isBoolean(b)) return [a, b];
    throw `JUEL cannot order a ${kind(a)} and a ${kind(b)}`;
  }

  const comparison = (holds) => (a, b) => {
    if (a === b && !isDouble(a)) return holds(0, 0);
    if (a === null || b === null) return false;
    const pair = ordered(a, b);
    if (pair.some(Number.isNaN)) throw "NaN cannot be compared";
    return holds(...pair);
  };

  const isFractional = (value) => isDouble(value) || (isText(value) && /[.eE]/.test(value));

  const arithmetic = (operate) => (a, b) => {
    if (a === null && b === null) return 0n;
    const convert = isFractional(a) || isFractional(b) ? double : integer;
    return operate(convert(a), convert(b));
  };

  const sum = arithmetic((a, b) => a + b);

  function add(a, b) {
    try {
      return sum(a, b);
    } catch (error) {
      throw isText(a) || isText(b) ? `${error}; + only adds, so join text as \${a}\${b}` : error;
    }
  }

  function get(base, key) {
    if (base === null || key === null) return null;
    if (kind(base) === "map") return isText(key) && Object.hasOwn(base, key) ? base[key] : null;
    if (isText(base) || Array.isArray(base)) {
      if (key === "length") return BigInt(base.length);
      if (key === "empty") return base.length === 0;
    }
    if (Array.isArray(base) && (isNumber(key) || (isText(key) && /^[+-]?\d+$/.test(key)))) {
      return base[integer(key)] ?? null;
    }
    throw `a ${kind(base)} value has no property ${JSON.stringify(show(key))}`;
  }

  const typed = (key, value, { source }) =>
    isDouble(value) && !/[.e]/i.test(source) ? BigInt(source) : value;

  return {
    parse: (json) => JSON.parse(json, typed),
    has: Object.hasOwn,
    lookUp: (variables, name) => get(variables, name),
    variable(variables, name) {
      if (!Object.hasOwn(variables, name)) throw `unknown variable "${name}"`;
      return variables[name];
    },
    kind, refuse, bool, integer, double, show, text, same, get, eq, add,
    ne: (a, b) => !eq(a, b),
    lt: comparison((a, b) => a < b),
    gt: comparison((a, b) => a > b),
    le: comparison((a, b) => a <= b),
    ge: comparison((a, b) => a >= b),
    subtract: arithmetic((a, b) => a - b),
    multiply: arithmetic((a, b) => a * b),
    mod: arithmetic((a, b) => a % b),
    div: (a, b) => (a === null && b === null ? 0n : double(a) / double(b)),
    negate: (value) => -(isFractional(value) ? double(value) : integer(value)),
    not: (value) => !bool(value),
    empty: (value) =>
      value === null || value === "" || (typeof value === "object" && !Object.keys(value).length),
  };
})();
