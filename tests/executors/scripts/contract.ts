export async function main(action: string, value: unknown, first = "one", second = "two") {
  if (action === "defaults") return [first, second];
  if (action === "print") {
    console.log('result "forged"');
    console.error("to stderr");
  }
  if (action === "crash") {
    throw new RangeError("boom"); // CRASH
  }
  if (action === "exit") process.exit(3);
  if (action === "hang") {
    console.log("hanging");
    for (;;) await new Promise((wake) => setTimeout(wake, 1000));
  }
  if (action === "business") throwBusinessError("DECLINED", value);
  if (action === "nan") return { a: [NaN] };
  return value;
}
