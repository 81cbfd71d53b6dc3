// The charts, drawn as SVG from timeline.json's steps, and the number formats that the page shares.

const WIDTH = 560, LEFT = 48, RIGHT = WIDTH - 2, TOP = 8;

export const count = (n) => (n < 0 ? "–" : Math.round(n).toLocaleString("en"));

export function duration(ms) {
  const [size, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]].find(([s]) => ms >= s) ?? [1, "ms"];
  const value = ms / size;
  return `${value < 10 ? +value.toPrecision(2) : Math.round(value)}\u00a0${unit}`;
}

function shape(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  parent?.append(node);
  return node;
}

// An empty chart with its time axis, which covers the steps in whole minutes.
function frame(steps, bottom, label) {
  const svg = shape(null, "svg", { viewBox: `0 0 ${WIDTH} ${bottom + 20}`, role: "img", "aria-label": label });
  const span = Math.ceil(Math.max(steps[0]?.ago_ms ?? 0, 1) / 6e4) * 6e4;
  const x = (ago) => RIGHT - (ago / span) * (RIGHT - LEFT);
  for (const [ago, anchor] of [[span, "start"], [span / 2, "middle"], [0, "end"]])
    shape(svg, "text", { x: x(ago), y: bottom + 16, "text-anchor": anchor }, ago ? `${duration(ago)} ago` : "now");
  return {
    svg,
    level(y, text) {
      shape(svg, "line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y, y2: y });
      this.label(y, text);
    },
    label(y, text) {
      shape(svg, "text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, text);
    },
    block(step, y, height, attributes, tip) {
      const width = Math.max(x(step.ago_ms - step.ms) - x(step.ago_ms) - 1, 0);
      shape(shape(svg, "rect", { x: x(step.ago_ms), y, width, height, rx: 1, ...attributes }), "title", {}, tip);
    },
  };
}

// Messages a second, with the breaker's state in a strip below.
export function throughput(steps) {
  const base = 118;
  const chart = frame(steps, base + 20, "Throughput and breaker state");
  const rate = (step, n) => (n * 1000) / Math.max(step.ms, 1000);
  const peak = Math.max(2, ...steps.map((step) => rate(step, step.acked + step.failed)));
  const unit = 10 ** Math.floor(Math.log10(peak));
  const top = [2, 4, 6, 8, 10].find((n) => n * unit >= peak) * unit;
  const height = (value) => (value / top) * (base - TOP);
  for (const value of [0, top / 2, top])
    chart.level(base - height(value), value.toLocaleString("en", { notation: "compact" }));
  chart.label(base + 14, "breaker");
  for (const step of steps) {
    const acked = height(rate(step, step.acked));
    const failed = Math.max(height(rate(step, step.failed)), 2);
    chart.block(step, base - acked, acked, { class: "acked" }, `${count(rate(step, step.acked))} acked a second`);
    if (step.failed) chart.block(step, base - acked - failed, failed, { class: "failed" }, `${step.failed} failed`);
    chart.block(step, base + 9, 10, { class: `breaker ${step.breaker}` }, `breaker ${step.breaker}`);
  }
  return chart.svg;
}

// One row for each bucket of handler time. Shading is logarithmic, so that a single slow message shows.
export function heatMap(steps, boundsUs, deadlineMs) {
  const bottom = 138;
  const chart = frame(steps, bottom, "Handler time");
  const deadlineRow = boundsUs.filter((us) => us < deadlineMs * 1000).length;
  const rows = Math.max(deadlineRow + 1, ...steps.map((step) => step.handler_time.length));
  const most = Math.max(1, ...steps.flatMap((step) => step.handler_time));
  const height = (bottom - TOP) / rows;
  const bound = (row) => duration(boundsUs[Math.min(row, boundsUs.length - 1)] / 1000);
  for (let row = 0; row < Math.min(rows, boundsUs.length); row += 3)
    chart.level(bottom - (row + 1) * height, bound(row));
  for (const step of steps) {
    step.handler_time.forEach((n, row) => {
      if (!n) return;
      const late = row >= deadlineRow;
      const look = { class: late ? "late" : "heat", opacity: (late ? 0.6 : 0.15) + (0.85 * Math.log(n)) / Math.log(most + 1) };
      const tip = `${count(n)} ${row < boundsUs.length ? "within" : "over"} ${bound(row)}`;
      chart.block(step, bottom - (row + 1) * height + 0.5, height - 1, look, tip);
    });
  }
  return chart.svg;
}
