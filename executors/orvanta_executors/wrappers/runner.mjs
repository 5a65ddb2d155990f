// Serve a JavaScript or TypeScript module on Bun or Deno.
import { Buffer } from "node:buffer";
import { writeSync } from "node:fs";
import process from "node:process";

const { parse, stringify, rawJSON } = JSON;
const deno = globalThis.Deno;
const replies = deno?.openSync("/dev/fd/4", { write: true });
const requests = deno ? deno.openSync("/dev/fd/3").readable : Bun.file(3).stream();

function send(kind, body = "{}") {
  const data = Buffer.from(`${kind} ${body}\n`);
  for (let done = 0; done < data.length; ) {
    done += replies ? replies.writeSync(data.subarray(done)) : writeSync(4, data, done);
  }
}

async function* lines() {
  let parts = [];
  for await (const chunk of requests) {
    parts.push(chunk);
    // The next request is sent only after this one's reply, so a line ends where a chunk does.
    if (chunk.at(-1) === 10) {
      yield Buffer.concat(parts).toString();
      parts = [];
    }
  }
}

// An integer that a Number would round arrives as a BigInt.
function exact(_, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (!context) throw new RangeError(`this runtime is too old to read ${value} exactly`);
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

function simplify(key, value) {
  const original = this[key];
  switch (typeof value) {
    case "number":
      if (!Number.isFinite(value)) throw new RangeError(`${value} is not a JSON number`);
      return value;
    case "bigint":
      return rawJSON(String(value));
    case "function":
    case "symbol":
      throw new TypeError(`a ${typeof value} has no JSON form`);
    case "object":
      if (original instanceof Date) return original.toISOString();
      if (original instanceof Uint8Array) return Buffer.from(original).toString("base64");
      if (value instanceof Map) return Object.fromEntries(value);
      if (value instanceof Set) return [...value];
      if (value instanceof Promise) throw new TypeError("it holds a promise that was not awaited");
      if (original?._bsontype === "Long") return rawJSON(original.toString());
      if (original?._bsontype === "Decimal128") return decimal(original.toString());
  }
  return value;
}

function decimal(text) {
  const trimmed = text.replace(/(\.\d*?)0+$/, "$1").replace(/\.$/, "");
  return Number.isFinite(Number(text)) && String(Number(text)) === trimmed ? Number(text) : text;
}

function describe(thrown) {
  const error = thrown?.errors?.[0]?.position ? thrown.errors[0] : thrown;
  const classes = [];
  if (error instanceof Object) {
    for (let p = Object.getPrototypeOf(error); p && p !== Object.prototype; p = Object.getPrototypeOf(p)) {
      if (p.constructor?.name) classes.push(p.constructor.name);
    }
  }
  const code = error?.orvanta_error_code;
  const place = error?.name === "BuildMessage" ? error.position : undefined;
  const named = typeof error?.name === "string" && error.name !== "Error";
  const stack = place ? `at ${place.file}:${place.line}:${place.column}` : String(error?.stack ?? "");
  return stringify({
    name: place ? "SyntaxError" : named ? error.name : (classes[0] ?? "Error"),
    message: String(error?.message ?? printed(error)),
    stack: stack.split("\n").filter((line) => !/\/(runner|start)\.mjs:/.test(line)).join("\n"),
    code: code == null ? null : String(code),
    classes,
    line: place?.line,
  });
}

function printed(value) {
  try {
    return typeof value === "object" ? stringify(value) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

class BusinessError extends Error {
  name = "BusinessError";
  constructor(code, message = String(code)) {
    super(message);
    this.orvanta_error_code = String(code);
  }
}

async function connect() {
  const url = process.env.ORVANTA_RESOURCE;
  if (!url) {
    throw Object.assign(new Error("a mongodb script needs a resource"), { name: "ResourceError" });
  }
  const driver = "mongodb"; // not a literal, or Deno would fetch it for every script
  const { MongoClient, ObjectId } = await import(driver);
  const client = await new MongoClient(url).connect();
  // As in the MongoDB shell, db.orders is a collection.
  const db = new Proxy(client.db(), {
    get: (target, key) =>
      key in target || typeof key !== "string" || key === "then" ? target[key] : target.collection(key),
  });
  Object.assign(globalThis, { client, db, ObjectId });
}

function limitToFetch() {
  for (const name of deno ? ["read", "write", "env", "run", "ffi", "sys"] : []) {
    deno.permissions.revokeSync({ name });
  }
  if (!deno) {
    for (const name of ["$", "file", "write", "spawn", "spawnSync", "connect", "listen", "serve"]) {
      Bun[name] = () => {
        throw new Error(`bunnative scripts are limited to fetch, and cannot use Bun.${name}`);
      };
    }
  }
}

export async function serve(load, { fetchOnly, mongodb }) {
  globalThis.throwBusinessError = (code, message) => {
    throw new BusinessError(code, message);
  };
  send("up");
  let main;
  try {
    if (fetchOnly) limitToFetch();
    if (mongodb && process.env.ORVANTA_RESOURCE) await connect();
    const module = await load();
    main = module.main ?? module.orvantaMain ?? module.default?.main ?? module.default;
    if (typeof main !== "function") throw new ReferenceError("the script defines no function main");
    send("loaded", stringify({ source: String(main) }));
  } catch (error) {
    return send("error", describe(error));
  }

  const folder = fetchOnly ? undefined : process.cwd();
  for await (const line of lines()) {
    let result;
    try {
      const [names, given] = parse(line, /\d{16}/.test(line) ? exact : undefined);
      if (mongodb) given.db = globalThis.db ?? (await connect());
      const pick = (name) => (Object.hasOwn(given, name) ? given[name] : undefined);
      result = await main(...names.map((name) => (name === null ? given : pick(name))));
      if (mongodb && typeof result?.toArray === "function") result = await result.toArray();
    } catch (error) {
      send("error", describe(error));
      continue;
    } finally {
      if (folder && process.cwd() !== folder) process.chdir(folder);
    }
    try {
      send("result", stringify(result ?? null, simplify));
    } catch (error) {
      const message = `the result is not JSON: ${error?.message}`;
      send("error", stringify({ name: "ResultError", message }));
    }
  }
}
