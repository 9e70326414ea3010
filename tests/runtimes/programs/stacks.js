// It waits or computes in nested calls, and first prints what V8 says of them.
const { writeSync } = require("fs");

const gate = new Int32Array(new SharedArrayBuffer(4));
const calls = Number(process.argv[3]);
Error.stackTraceLimit = 100;
Error.prepareStackTrace = (error, sites) =>
  sites.map((site) => [site.getFunctionName(), site.getFileName(), site.getLineNumber()]);

function wait() {
  Atomics.wait(gate, 0, 0);
}

function spin() {
  for (let value = 1; ; ) gate[0] = value = (value * 31 + String(value).length) | 0;
}

// A proxy's call is never inlined, and so its callers stay as they were compiled.
const last = new Proxy(function finish(isLast) {
  if (!isLast) return;
  const frames = new Error().stack.slice(1).filter(([, file]) => file);
  writeSync(1, JSON.stringify({ tid: process.pid, frames }) + "\n");
  (process.argv[2] === "waiter" ? wait : spin)();
}, {});

class Shop {
  order(isLast) {
    return last(isLast);
  }
}

const shop = new Shop();
const größe = (isLast) => shop.order(isLast) + 1;

function descend(depth, isLast) {
  if (depth) return descend(depth - 1, isLast) + 1;
  return größe(isLast);
}

function serve() {
  for (let i = 1; i <= calls; i++) descend(3, i === calls);
}

setImmediate(serve);
