// Bun's WebSocket pub/sub is uWebSockets, and its Redis client is native too.
// Arguments: the Redis URL, the port, how many entries to read at a time, and milliseconds between reads.
const [url, port, batch, pause] = process.argv.slice(2);
const INTEGERS = new Set(["Id", "DeviceId", "Timestamp"]);

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: +port,
  routes: {
    "/ws/data/:device": (request) => void server.upgrade(request, { data: request.params.device }),
  },
  websocket: {
    open: (ws) => ws.subscribe(ws.data),
    message: () => {},
    backpressureLimit: 1 << 30, // By default it drops what a busy client cannot take at once.
  },
});

function relay(fields) {
  if (fields.length === 2) {
    server.publish(`${JSON.parse(fields[1]).DeviceId}`, fields[1]);
    return;
  }
  const device = fields[fields.indexOf("DeviceId") + 1];
  if (!server.subscriberCount(device)) return;
  const record = {};
  for (let i = 0; i < fields.length; i += 2) {
    record[fields[i]] = INTEGERS.has(fields[i]) ? +fields[i + 1] : fields[i + 1];
  }
  server.publish(device, JSON.stringify(record));
}

const client = new Bun.RedisClient(url);
let last = "0";
while (true) {
  const reply = await client.send("XREAD", ["COUNT", batch, "BLOCK", "0", "STREAMS", "DeviceData", last]);
  for (const [id, fields] of reply.DeviceData) {
    last = id;
    relay(fields);
  }
  if (+pause) await Bun.sleep(+pause);
}
