// Draws status.json and timeline.json. Keys, tags and errors are anyone's text, so text only ever enters the
// document as text nodes.
import { count, duration, heatMap, throughput } from "./charts.js";

const REFRESH_MS = 2000, MAX_QUEUES = 64, MAX_CASES = 20;
const TONES = {
  moving: "good", closed: "good", ready: "good", idle: "calm", hot_key: "calm", uneven: "calm",
  broker: "bad", poison_write: "bad", halted: "bad", max_held: "bad", breaker: "bad", open: "bad", no_app: "bad",
  commits: "bad", needs_person: "bad", skipped_offsets: "bad", stalled: "bad",
  stuck: "bad", stuck_app: "bad", hung_handler: "bad",
};
const tone = (word) => TONES[word] ?? "warn";
const waits = (item) => item.wait !== "moving" && item.wait !== "idle";
const age = (ms) => (ms > 0 ? duration(ms) : "–");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child));
  return node;
}

const muted = (text) => element("span", "muted", text);
const pill = (word) => element("span", `pill ${tone(word)}`, word);
const tile = (label, value, look = "") => element("div", `tile ${look}`, label, element("b", "", value));
const heading = (title, note) => element("h3", "", title, note && muted(note));

// Our own commands, between backticks, are set as code.
const finding = (look, text) =>
  element("p", `finding ${look}`, text.split(/`(mq-sidecar [a-z ]+)`/).map((part, i) => (i % 2 ? element("code", "", part) : part)));

// Each column is [heading, class, function from an item to its cell].
function table(title, note, items, columns) {
  if (!items.length) return null;
  const head = element("tr", "", columns.map(([name, look]) => element("th", look === "number" ? look : "", name)));
  const rows = items.map((item) => element("tr", "", columns.map(([, look, cell]) => element("td", look, cell(item)))));
  const grid = element("table", "", element("thead", "", head), element("tbody", "", rows));
  return element("div", "", heading(title, note), element("div", "scroll", grid));
}

function queueTable(sub) {
  const many = sub.queues.length > MAX_QUEUES;
  const worst = (a, b) => waits(b) - waits(a) || b.lag - a.lag;
  const shown = many ? [...sub.queues].sort(worst).slice(0, MAX_QUEUES) : sub.queues;
  return table("Queues", many && `the ${MAX_QUEUES} worst of ${count(sub.queues.length)}`, shown, [
    ["Queue", "", (q) => (q.topic === sub.topic ? q.name : `${q.name} (${q.topic})`)],
    ["State", "", (q) => pill(q.wait)],
    ["Lag", "number", (q) => count(q.lag)],
    ["Oldest", "number", (q) => age(q.oldest_ms)],
    ["In flight", "number", (q) => count(q.in_flight)],
    ["Held", "number", (q) => count(q.held)],
    ["Committed", "number", (q) => count(q.committed)],
    ["Lease", "", (q) => (q.leased ? "yes" : "no")],
    ["Detail", "wide", (q) => q.detail || q.commit_error],
  ]);
}

function caseTable(sub) {
  const shown = sub.cases.slice(0, MAX_CASES);
  const more = sub.open_cases > shown.length;
  return table("Open cases", more && `${shown.length} of ${count(sub.open_cases)}; poison list shows all`, shown, [
    ["Message", "id", (c) => c.id],
    ["Key", "name", (c) => c.key],
    ["Tag", "name", (c) => c.tag],
    ["Reason", "", (c) => c.reason],
    ["Age", "number", (c) => age(c.age_ms)],
    ["Held", "number", (c) => count(c.held)],
    ["State", "", (c) => [pill(c.state), c.next_replay_ms > 0 && muted(` in ${duration(c.next_replay_ms)}`)]],
    ["Error", "wide", (c) => c.detail],
  ]);
}

const appTable = (sub) =>
  table("Apps", "", sub.apps, [
    ["App", "name", (app) => app.name],
    ["State", "", (app) => pill(app.is_stuck ? "stuck" : app.stalled ? "stalled" : app.draining ? "draining" : "ready")],
    ["Process", "number", (app) => String(app.pid)],
    ["Slots", "number", (app) => count(app.slots)],
    ["In flight", "number", (app) => count(app.in_flight)],
    ["Cancelled", "number", (app) => count(app.cancelled)],
  ]);

function tiles(sub, steps) {
  const sum = (name) => steps.slice(-2).reduce((total, step) => total + step[name], 0);
  const oldest = sub.queues.reduce((most, q) => Math.max(most, q.oldest_ms), 0);
  return element("div", "tiles",
    tile("Acked a second", count((sum("acked") * 1000) / Math.max(sum("ms"), 1000))),
    tile("Lag", count(sub.lag), sub.lag > 1000 ? "warn" : ""),
    tile("Oldest unacked", age(oldest), oldest > 5000 ? "warn" : ""),
    tile("Open cases", count(sub.open_cases), sub.needs_person ? "bad" : sub.open_cases ? "warn" : ""),
    tile("Held", count(sub.held), sub.held >= 0.8 * sub.max_held ? "bad" : ""),
    tile("Breaker", sub.breaker, tone(sub.breaker)));
}

function subscription(sub, timeline) {
  const steps = timeline.subscriptions.find((track) => track.name === sub.name)?.steps ?? [];
  const stuck = [sub, ...sub.queues].find(waits);
  const moving = steps.slice(-2).some((step) => step.acked) || sub.queues.some((q) => q.wait === "moving");
  const probe = sub.next_probe_ms >= 0 ? ` Next probe in ${duration(sub.next_probe_ms)}.` : "";
  return element("section", "",
    element("div", "heading", element("h2", "", sub.name),
      pill(stuck?.wait ?? (moving ? "moving" : "idle")),
      muted(`topic ${sub.topic} · group ${sub.group} · order ${sub.order} · deadline ${duration(sub.ack_deadline_ms)}`)),
    sub.breaker !== "closed" && finding(tone(sub.breaker), `The breaker is ${sub.breaker}: ${sub.breaker_cause}.${probe}`),
    sub.findings.map((item) => finding(tone(item.kind), item.text)),
    tiles(sub, steps),
    element("div", "charts",
      element("div", "", heading("Throughput", "messages a second; failures in red"), throughput(steps)),
      element("div", "", heading("Handler time", "near or past the deadline in red"),
        heatMap(steps, timeline.bounds_us, sub.ack_deadline_ms))),
    queueTable(sub), caseTable(sub), appTable(sub));
}

function daemon({ live, alerts }) {
  const overrides = table("Overridden settings", "", live.overrides, [
    ["Setting", "id", (o) => o.setting], ["Value", "", (o) => o.value], ["From", "wide", (o) => o.source],
  ]);
  return element("div", "",
    live.error && finding("bad", `The config file is not in force: ${live.error}`),
    live.apollo_error && finding("warn", `Apollo: ${live.apollo_error}`),
    live.needs_restart.map((name) => finding("warn", `The change to ${name} needs a restart.`)),
    alerts.map((hook) => hook.error && finding("bad", `Webhook ${hook.name} fails: ${hook.error}`)),
    overrides && element("section", "", overrides));
}

function draw(status, timeline) {
  const mib = (bytes) => +(bytes / 2 ** 20).toFixed(1);
  document.getElementById("about").textContent =
    `${status.version} · ${status.broker} · ${status.client_id} · up ${duration(status.uptime_ms)} · ` +
    `buffer ${mib(status.buffer.used_bytes)} of ${mib(status.buffer.limit_bytes)} MiB`;
  document.querySelector("main").replaceChildren(daemon(status), ...status.subscriptions.map((sub) => subscription(sub, timeline)));
}

async function load(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply.json();
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    draw(await load("status.json"), await load("timeline.json"));
    offline.hidden = true;
  } catch (error) {
    offline.textContent = `The sidecar does not answer (${error.message}). What is shown is out of date.`;
    offline.hidden = false;
  }
  document.querySelector("main").classList.toggle("stale", !offline.hidden);
}

// A hidden tab costs the daemon nothing, and an id that someone is copying stays selected.
async function poll() {
  if (!document.hidden && !String(getSelection())) await refresh();
  setTimeout(poll, REFRESH_MS);
}

await refresh();
setTimeout(poll, REFRESH_MS);
