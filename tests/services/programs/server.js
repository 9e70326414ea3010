// A web server on one event loop. Its routes are those of the other servers.
const { execSync } = require("child_process");
const { pbkdf2, pbkdf2Sync } = require("crypto");
const http = require("http");

const STALL_MS = 300;
const waiting = new Set();
let chain;

function compute() {
  for (const deadline = Date.now() + STALL_MS; Date.now() < deadline; );
}

// Processors differ severalfold in how fast they hash.
function roundsForAStall() {
  const rounds = 20000;
  const times = [1, 2, 3].map(() => {
    const start = performance.now();
    pbkdf2Sync("word", "salt", rounds, 32, "sha256");
    return performance.now() - start;
  });
  return Math.ceil((1.5 * STALL_MS * rounds) / Math.min(...times));
}
const HASH_ROUNDS = roundsForAStall();

// One long chain cannot be marked by several threads at once.
function grow() {
  for (let i = 0; i < 8000000; i++) chain = { chain };
}

require("v8").setFlagsFromString("--expose-gc");
const collect = require("vm").runInNewContext("gc");

const routes = {
  grow: (done) => done(grow()),
  collect: (done) => done(collect()),
  fast: (done) => done(),
  compute: (done) => done(compute()),
  child: (done) => done(execSync(`sleep ${STALL_MS / 1000}`)),
  // It runs in the thread pool, while the loop is free.
  hash: (done) => pbkdf2("word", "salt", HASH_ROUNDS, 32, "sha256", done),
  later: (done) => done(setTimeout(compute, 200)),
  poll: (done) => {
    const finish = () => waiting.delete(finish) && done();
    waiting.add(finish);
    setTimeout(finish, 1500);
  },
  publish: (done) => done(waiting.forEach((finish) => finish())),
};

const server = http.createServer((request, reply) => {
  request.on("end", () => routes[request.url.slice(1)](() => reply.end("ok"))).resume();
});
// A WebSocket, as far as its timing goes: pushes and pings, and nothing in reply to a pong.
server.on("upgrade", (request, socket) => {
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
  const pings = setInterval(() => socket.write(Buffer.from([0x89, 0])), 1400);
  socket.on("close", () => clearInterval(pings)).on("error", () => {}).resume();
});
server.keepAliveTimeout = 0;
server.listen(Number(process.argv[2]), "127.0.0.1");
