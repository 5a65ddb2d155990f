// Runs one compiled expression. Gives its result as JSON text, or "!" and what went wrong.
// It is loaded into every fresh context, so it stays small.
(run, dialect, condition, text, longNumbers) => {
  "use strict";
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
      // Written out in full, it would be read back as an exact integer.
      else if (Math.abs(value) >= 2 ** 53) return rawJSON(value.toExponential());
    } else if (type === "function" || type === "symbol") kind = `a ${type}`;
    else if (value === null) kind = this[key] instanceof Date && "an invalid date";
    else if (type === "object") {
      const tag = Object.prototype.toString.call(value).slice(8, -1);
      if (tag !== "Object" && tag !== "Array") kind = `of type ${tag}`;
    }
    if (kind) throw `the result${key && ` at "${key}"`} is ${kind}, which is not a JSON value`;
    return value;
  }

  try {
    const variables = longNumbers ? parse(text, exact) : parse(text);
    let scope = Object.setPrototypeOf(variables, null);
    if (dialect !== "juel") {
      // Otherwise an absent `constructor` or `valueOf` would be found on Object.prototype.
      Object.setPrototypeOf(globalThis, null);
      if (longNumbers) BigInt.prototype.toJSON = function () { return rawJSON(`${this}`); };
      scope = { __proto__: null, get arguments() { throw 'unknown variable "arguments"'; } };
      for (const name in variables) {
        Object.defineProperty(scope, name, {
          get: () => variables[name],
          set() { throw `an expression cannot assign to "${name}"; compare with ==`; },
        });
      }
    }
    const value = run.call(scope);
    if (condition && dialect !== "javascript") return `${$juel.bool(value)}`;
    if (typeof value === "boolean") return `${value}`;
    const json = stringify(value, storable);
    if (json === undefined) return "!the result is undefined";
    return condition ? `${!!value}` : json;
  } catch (error) {
    if (error instanceof TypeError && /bigint/i.test(error.message)) {
      return `!${error} (an integer beyond 2^53 is a BigInt; Number(x) rounds it)`;
    }
    const plain = typeof error === "object" && !(error instanceof Error);
    return `!${plain ? stringify(error) : String(error)}`;
  }
};
