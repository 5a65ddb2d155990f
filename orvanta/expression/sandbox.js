// Gives a function that runs one compiled expression, and returns its result as JSON text, or
// "!" and what went wrong. It is loaded into every fresh context, so it stays small.
"use strict";

// Otherwise an absent `constructor` or `valueOf` would be found on Object.prototype.
Object.setPrototypeOf(globalThis, null);

(run, dialect, condition, document, longNumbers) => {
  const { parse, stringify, rawJSON } = JSON;

  // Integers that a Number would round are BigInts.
  const exact = (key, value, { source }) =>
    typeof value === "number" && Math.abs(value) >= 2 ** 53 && !/[.e]/i.test(source)
      ? BigInt(source)
      : value;

  function storable(key, value) {
    const type = typeof value;
    let kind;
    if (type === "bigint") return rawJSON(`${value}`);
    if (type === "number") {
      if (value - value !== 0) kind = `${value}`;
      // Written out in full, these would be read back as exact integers.
      else if (dialect === "juel" || Math.abs(value) >= 2 ** 53) return rawJSON(value.toExponential());
    } else if (type === "function" || type === "symbol") kind = `a ${type}`;
    else if (value === null) kind = this[key] instanceof Date && "an invalid date";
    else if (type === "object") {
      const tag = Object.prototype.toString.call(value).slice(8, -1);
      if (tag !== "Object" && tag !== "Array") kind = `of type ${tag}`;
    }
    if (kind) throw `the result${key && ` at "${key}"`} is ${kind}, which is not a JSON value`;
    return value;
  }

  function encode(value) {
    const json = stringify(value, storable);
    if (json === undefined) throw "the result is undefined";
    return json;
  }

  // A JavaScript part of mixed text.
  function text(value) {
    const json = encode(value);
    return json[0] === '"' ? parse(json) : value === null ? "" : json;
  }

  function scope() {
    const variables = longNumbers ? parse(document, exact) : parse(document);
    if (longNumbers) BigInt.prototype.toJSON = function () { return rawJSON(`${this}`); };
    const names = { __proto__: null, get arguments() { throw 'unknown variable "arguments"'; } };
    for (const name in variables) {
      Object.defineProperty(names, name, {
        get: () => variables[name],
        set() { throw `an expression cannot assign to "${name}"; compare with ==`; },
      });
    }
    return names;
  }

  try {
    let value;
    if (dialect === "juel") value = run($juel.parse(document));
    else if (dialect === "mixed") value = run.call(scope(), $juel.parse(document), text);
    else value = run.call(scope());
    if (typeof value === "boolean") return `${value}`;
    if (condition && dialect === "juel") return `${$juel.bool(value)}`;
    const json = encode(value);
    return condition ? `${!!value}` : json;
  } catch (error) {
    if (error instanceof TypeError && /bigint/i.test(error.message)) {
      return `!${error} (an integer beyond 2^53 is a BigInt; Number(x) rounds it)`;
    }
    const plain = typeof error === "object" && !(error instanceof Error);
    return `!${plain ? stringify(error) : String(error)}`;
  }
};
