/* node trace_processor.js FOLDER: runs the web worker of Perfetto's UI that lies in FOLDER, and
 * connects its port to standard input and output. */
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const file = name => fs.readFileSync(path.join(process.argv[2], name));
const worker = {console, performance, TextDecoder, setTimeout, Uint8Array, importScripts() {}};
worker.self = worker;
worker.location = {href: "worker"};
worker.XMLHttpRequest = class {
  open(method, url) { this.response = file(url); }
  send() {}
};
vm.runInNewContext(file("engine_bundle.js").toString(), worker);

/* Nothing is left to do once its WebAssembly has started. */
process.once("beforeExit", () => {
  const port = {postMessage: reply => process.stdout.write(Buffer.from(reply))};
  worker.onmessage({data: port});
  port.onmessage({data: new Uint8Array(fs.readFileSync(0))});
});
